"""Trials as data: what is asked for, and what is kept once it has run."""

import dataclasses
import enum
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gar._checks import Array


class Role(enum.StrEnum):
    """What a trial was run for."""

    STEP = enum.auto()  # to solve the task
    PARTIAL = enum.auto()  # a shortened or scaled step
    PLAIN = enum.auto()  # the plant's own controller, with nothing added
    PROBE = enum.auto()  # to see how the plant answers
    REPEAT = enum.auto()  # the best commands again, to tell luck from skill
    GIVEN = enum.auto()  # commands that the user chose
    RECORDED = enum.auto()  # by the user, and so not made to be learned from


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
    roles : (A,) array of str
        What each task's trial is for: "step", "partial", "plain", "probe", "repeat" or "given".
    rest_command : (A, m) array or None
        What to send once the trial has ended or is aborted, if the search was told it.
    joint_names : tuple of str
        The plant's or the tasks', if either has any.
    """

    indices: Array
    q0: Array
    v0: Array
    dt: float
    commands: Array
    expected: Array
    reference: Array | None
    command: str
    roles: Array
    rest_command: Array | None
    joint_names: tuple[str, ...]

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
    role: str = Role.STEP
    verdict: str = ""  # the status with which its movement ended
    periodic: bool = False
    start: Array | None = None  # (n,): where it was meant to start
    rest: Array | None = None  # (m,): the command in force before it
    reference: Array | None = None  # (T + 1, n): what the plant's own controller was given
    feedforward: Array | None = None  # (T, m): what was sent beside that
    # By how many tolerances each model, which had not yet seen this trial, missed it.
    misses: Mapping[str, float] = dataclasses.field(default_factory=dict)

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
