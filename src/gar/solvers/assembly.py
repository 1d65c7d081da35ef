"""The results of parts of a batch, gathered into one."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.library import Library
from gar.paper.primitives import nearest_coefficients
from gar.solvers.options import Options
from gar.solvers.result import STATUSES, Result, Status
from gar.tasks import Tasks


def as_slice(indices: Array) -> Array | slice:
    """Ascending indices as a slice if they have no gap, which spares copies and the GIL."""
    first, last = indices[0], indices[-1]
    return slice(first, last + 1) if last - first + 1 == len(indices) else indices


class Assembly:
    """A task that no part has covered is still running, with no trials."""

    def __init__(self, tasks: Tasks, library: Library, options: Options) -> None:
        self._tasks, self._library = tasks, library
        self._combined = options.combines_primitives
        _checks.size_within_limit("the coefficients", (len(tasks), len(library) * self._combined))
        self._whole: Result | None = None
        self._errors: list[tuple[Array, Array]] = []
        self._missing = np.ones(len(tasks), bool)
        self._lock = threading.Lock()

    def fill(self, indices: Array, part: Result) -> None:
        self._missing[indices] = False
        if len(indices) == len(self._tasks):
            self._whole = part
            return
        with self._lock:
            self._whole = self._whole or self._blank(part)
        self._errors.append((indices, part.errors))
        rows = as_slice(indices)
        for name, values in _arrays(part).items():
            whole = getattr(self._whole, name)
            if values.ndim == 3:
                whole[rows, values.shape[1] :] = np.nan
                whole = whole[:, : values.shape[1]]
            whole[rows] = values

    def _blank(self, part: Result) -> Result:
        longer = self._tasks.targets.shape[1] - part.trajectories.shape[1]
        arrays: dict[str, Any] = {}
        for name, values in _arrays(part).items():
            shape = [len(self._tasks), *values.shape[1:]]
            if values.ndim == 3:
                shape[1] += longer
            arrays[name] = np.empty(shape, values.dtype)
        return dataclasses.replace(part, **arrays)

    @property
    def started(self) -> bool:
        return self._whole is not None

    def result(self) -> Result:
        whole, missing = self._whole, self._missing
        assert whole is not None
        if not self._combined:
            nearest = functools.partial(nearest_coefficients, self._library.copy())
            whole = dataclasses.replace(whole, _coefficients=nearest)
        if not self._errors:
            return whole
        if missing.any():
            for values in _arrays(whole).values():
                values[missing] = np.nan if values.dtype.kind == "f" else 0
            whole.rmse[missing] = whole.cost[missing] = np.inf
            whole.status[missing] = STATUSES[[Status.RUNNING.code]]
            whole.steps[:] = self._tasks.steps
        errors = np.full((len(whole), whole.trials.max()), np.nan)
        for indices, part in self._errors:
            errors[indices, : part.shape[1]] = part
        return dataclasses.replace(whole, errors=errors)


def _arrays(result: Result) -> dict[str, Array]:
    values = ((field.name, getattr(result, field.name)) for field in dataclasses.fields(result))
    return {name: x for name, x in values if isinstance(x, np.ndarray) and name != "errors"}


@contextlib.contextmanager
def keeping_trials(assembly: Assembly) -> Iterator[None]:
    """Give any exception, Ctrl-C included, the trials that were run before it."""
    try:
        yield
    except BaseException as error:
        if assembly.started and (result := assembly.result()).trials.any():
            vars(error)["result"] = result
            error.add_note(
                f"The {result.trials.sum()} trials so far are in this exception's `result`."
            )
        raise
