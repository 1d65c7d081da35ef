"""Trials as data: what is asked for, and what is kept once it has run."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gar._checks import Array


def as_torques(commands: Array, command: str) -> Array:
    if command != "torque":
        raise AttributeError(f"these are {command} commands and not torques; read `commands`")
    return commands


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """What to run next, with a row for each unfinished task.

    Attributes
    ----------
    indices : (A,) array
        The tasks' places in the search.
    q0, v0 : (A, n) arrays
        The state to start from.
    dt : float
        How long each command is held, in seconds.
    commands : (A, T, m) array
        Early trials of a machine with no controller of its own are shorter than the task.
    expected : (A, T + 1, n) array
        The movement that the commands are meant to make.
    reference : (A, T + 1, n) array or None
        The path to give the machine's joint controller, if the search has `feedback`.
    command : str
        The kind of the commands.
    """

    indices: Array
    q0: Array
    v0: Array
    dt: float
    commands: Array
    expected: Array
    reference: Array | None
    command: str

    @property
    def torques(self) -> Array:
        """The commands, where they are torques."""
        return as_torques(self.commands, self.command)


@dataclasses.dataclass(frozen=True, eq=False)
class Record:
    """One trial or recording in a library's log."""

    commands: Array  # (T, m), with whatever joint feedback added
    movement: Array  # (T + 1, n)
    v0: Array
    dt: float
    retry: bool = False  # whether the record before it is a trial of the same movement
    response: Array | None = None  # of a primitive: the (T, n) displacement that is correlated
    serial: int = 0
    task: int = -1  # the training task that it came from, if any
    command: str = "torque"
    recorded: bool = False  # by the user, and so not made to be learned from

    @property
    def torques(self) -> Array:
        return as_torques(self.commands, self.command)


class Group(NamedTuple):
    """Records of one timing, and their places among those that were grouped."""

    indices: Array
    records: list[Record]
    steps: int
    dt: float

    def stack(self, field: str) -> Array:
        return np.array([getattr(record, field) for record in self.records])


def groups(records: Sequence[Record]) -> Iterator[Group]:
    members: dict[tuple[int, float], list[int]] = {}
    for k, record in enumerate(records):
        members.setdefault((len(record.commands), record.dt), []).append(k)
    for (steps, dt), indices in members.items():
        yield Group(np.array(indices), [records[k] for k in indices], steps, dt)
