"""Errors that a program may want to tell apart. Each carries its facts as attributes."""

from __future__ import annotations


class TargetError(ValueError):
    """A wanted movement passes a limit, so no trial was run.

    Parameters
    ----------
    message : str
    limit : "position" or "velocity"
    task, joint : int
        Indices.
    time : float
        In seconds.
    """

    def __init__(self, message: str, limit: str, task: int, joint: int, time: float) -> None:
        super().__init__(message, limit, task, joint, time)
        self.limit, self.task, self.joint, self.time = limit, task, joint, time

    def __str__(self) -> str:
        return str(self.args[0])


class MeasurementError(ValueError):
    """What `Search.tell` was given is plainly a mistake. The search is unchanged."""


class PlantMismatchError(ValueError):
    """A library was learned on a plant of another structure."""
