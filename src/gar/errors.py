"""The kinds of `ValueError` that a program may want to tell apart."""

import ast
import string
from collections.abc import Callable, Sequence
from typing import Any


class InputError(ValueError):
    """A file or an option is wrong, or leaves something in doubt.

    Parameters
    ----------
    path : str or None
        The file, if one is at fault.
    cause : str
        What is wrong with it.
    advice : str
        The way on, with each option in braces: ``{max_gap}``, or with a value ``{footer:1}``.
    row, column : str, optional
        Where in the file, as in "row 12" and "'q1'".
    names : sequence of str
        The file's columns, if the choice among them is in doubt.
    **values
        Those that the advice proposes for its options.

    Attributes
    ----------
    options : dict
        Each option that the advice names, with the first value proposed for it, or None.
    """

    _AFTER_PATH = ""  # the path is the subject of the cause

    def __init__(
        self,
        path: str | None,
        cause: str,
        advice: str = "",
        *,
        row: str | None = None,
        column: str | None = None,
        names: Sequence[str] = (),
        **values: Any,
    ) -> None:
        super().__init__(path, cause)
        self.path, self.cause, self.advice = path, cause, advice
        self.row, self.column, self.names, self._values = row, column, tuple(names), values

    @property
    def options(self) -> dict[str, Any]:
        return {name: value for _, name, value in reversed(self._advice_parts()) if name}

    def worded(self, spell: Callable[[str, Any], str]) -> str:
        """The message, for a program whose options are not Python's keywords.

        Parameters
        ----------
        spell : function
            From an option's name and its value, or None, to what the user would type.
        """
        place = [self.path, self.row, self.column and f"column {self.column}"]
        subject = ", ".join(filter(None, place))
        subject += ":" if any(place[1:]) else self._AFTER_PATH * bool(subject)
        parts = self._advice_parts()
        advice = "".join(text + (spell(name, value) if name else "") for text, name, value in parts)
        return "; ".join(filter(None, [f"{subject} {self.cause}".strip(), advice]))

    def _advice_parts(self) -> list[tuple[str, str | None, Any]]:
        return [
            (text, name, ast.literal_eval(value) if value else self._values.get(name or ""))
            for text, name, value, _ in string.Formatter().parse(self.advice)
        ]

    def __str__(self) -> str:
        return self.worded(lambda name, value: f"{name}={'' if value is None else repr(value)}")


class ModelFileError(InputError):
    """A robot's file does not describe what was asked for. Its reader fills in the path."""

    _AFTER_PATH = ":"

    def __init__(self, cause: str, advice: str = "", **values: Any) -> None:
        super().__init__(None, cause, advice, **values)


class UnreachableError(ValueError):
    """No posture within the joint limits puts the tip at a wanted point or pose.

    Parameters
    ----------
    message : str
    target : tuple of float
        The point or pose.
    index : tuple of int
        Its place among those that were asked for, as (task, row) in a batch of paths.
    distance : float
        By how much the tip misses it, in m.
    """

    def __init__(
        self, message: str, target: tuple[float, ...], index: tuple[int, ...], distance: float
    ) -> None:
        super().__init__(message, target, index, distance)
        self.target, self.index, self.distance = target, index, distance

    def __str__(self) -> str:
        return str(self.args[0])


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
