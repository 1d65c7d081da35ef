"""Keeping the work of a command that is interrupted, or whose plant fails."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from gar import Result
from gar.cli.messages import note

Writers = dict[str, Callable[[str], object]]


@contextlib.contextmanager
def keeping_work(writers: Callable[[Result | None], Writers]) -> Iterator[None]:
    """On any exception, write what there is under new names, such as `out.partial.csv`.

    `writers` gets the trials so far, if the exception has any. Nothing is replaced, and nothing
    unfinished can be taken for the file that was asked for.
    """
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        for path, write in writers(getattr(error, "result", None)).items():
            target = _unused_name(Path(path))
            write(target)
            note(f"the work so far is in {target}")
        if isinstance(error, RuntimeError):
            raise ValueError(f"the plant failed: {error}") from None
        raise


def _unused_name(path: Path) -> str:
    marks = (f".partial{k if k > 1 else ''}" for k in itertools.count(1))
    candidates = (str(path.with_name(path.stem + mark + path.suffix)) for mark in marks)
    return next(name for name in candidates if not os.path.lexists(name))
