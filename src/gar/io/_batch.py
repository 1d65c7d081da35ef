"""Gathering the movements of several files, with the same coordinates in the same order."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gar._checks import Array
from gar.io._columns import Column, listing
from gar.io._meaning import pose_columns
from gar.io._options import Options
from gar.io._recordings import WHOLE, Reader, Window
from gar.io._sampling import Recording


@dataclass
class Batch:
    options: Options
    columns: list[Column]
    space: str | None
    window: Window
    dt: float | None
    duration: float | None
    skip_unreadable: bool
    recordings: list[Recording] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    timed: bool = False

    def read(self, files: list[str]) -> Reader:
        """Read every file. The first one's reader tells the coordinates' names and units."""
        stems = [Path(path.removesuffix(".gz")).stem for path in files]
        labels = stems if len(set(stems)) == len(stems) else files
        first = None
        for path, label in zip(files, labels, strict=True):
            with self._one_of(len(files)):
                reader = Reader(path, self.options, self.columns, raw=False)
                evident = self.space is None and pose_columns(reader.table, self.columns)
                if self.space == "pose" or evident:
                    reader.choose_pose(self.columns)
                else:
                    reader.choose(self.columns, "columns")
                self._align(reader, first or reader)
                movements = reader.movements()
                for name, rows in movements.items():
                    with self._one_of(len(movements), len(files)):
                        self.recordings.append(self._movement(reader, name, rows))
                        parts = [label] if files[1:] or not name else []
                        self.names.append(":".join([*parts, name]).removesuffix(":"))
                        first, self.timed = first or reader, self.timed or reader.timed
        if first is None:
            raise ValueError(f"no movement could be read from {listing(files)}")
        return first

    @contextlib.contextmanager
    def _one_of(self, count: int, outer: int = 1) -> Iterator[None]:
        """Skip one of `count` things that cannot be read, or say that it could be skipped."""
        try:
            yield
        except (ValueError, OSError) as error:
            if self.skip_unreadable:
                warnings.warn(f"skipped: {error}", stacklevel=5)
            elif count > 1 and outer == 1 and isinstance(error, ValueError):
                raise ValueError(f"{error}. skip_unreadable=True goes on without it") from None
            else:
                raise

    def _movement(self, reader: Reader, name: str, rows: Array) -> Recording:
        path, duration = reader.table.path, self.duration
        if self.window != WHOLE:
            if duration is not None and not reader.timed:
                raise ValueError(f"{path} has no times for window=; give dt=, not duration=")
            duration = None
        origin = f"{path}, movement {name}" if name else path
        recording = reader.recording(origin, reader.times(rows, self.dt, duration), self.window)
        if not reader.timed and (reader.keys or self.options.group is None):
            _check_single(reader, rows)
        return recording

    def _align(self, reader: Reader, first: Reader) -> None:
        """Put a file's coordinates in the order of the first file's, or refuse other ones."""
        ours, theirs = ([r.table.stems[at] for at in r.chosen] for r in (first, reader))
        if sorted(ours) == sorted(theirs) and len(set(ours)) == len(ours):
            reader.reorder([theirs.index(stem) for stem in ours])
            theirs = ours
        renamed = not self.columns and all(ours) and all(theirs) and ours != theirs
        if renamed or not np.array_equal(first.angles, reader.angles):
            described = (
                f"{r.table.path} has {listing(map(r.table.label, r.chosen))} in {listing(r.units)}"
                for r in (first, reader)
            )
            raise ValueError(f"{' but '.join(described)}; choose the same ones with columns=")


def _check_single(reader: Reader, rows: Array) -> None:
    """Without times, only a leap where some label changes shows that a new movement began."""
    table, values = reader.table, reader.positions(rows)
    steps = np.linalg.norm(np.diff(values, axis=0), axis=1)
    around = np.maximum(steps[:-2], steps[2:])
    extent = np.linalg.norm(np.nanmax(values, axis=0) - np.nanmin(values, axis=0))
    for leap in np.flatnonzero(steps[1:-1] > np.maximum(4 * around, extent / 4))[:1]:
        near = rows[leap : leap + 4]
        for column in sorted(set(range(len(table.names))) - {*reader.taken, *reader.chosen}):
            cells = table.cells(column)
            if cells[near[0]] == cells[near[1]] != cells[near[2]] == cells[near[3]]:
                raise ValueError(
                    f"{table.where(near[2], column)}: another movement seems to start here; list "
                    "the columns that tell movements apart in group=, or give group=[] if it is one"
                )
