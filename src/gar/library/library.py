"""What has been learned about one plant."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gar import _checks, _files, signals
from gar._checks import Array
from gar._files import PathLike
from gar._parallel import single_threaded_blas
from gar.errors import PlantMismatchError
from gar.library import file, migrations
from gar.models.inverse import InverseModel, fit_inverse
from gar.plants.description import Description, describe
from gar.plants.protocol import movements as checked_movements
from gar.prefilter import Prefilter, design
from gar.settings import SETTINGS
from gar.trials import Group, Record, Role, as_torques, groups

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_CACHED = 16
_UNTAUGHT = "saturated", "no_response"  # verdicts
_LOGGED = 256  # the newest records that are kept beside the primitives
# A command that is stretched in time scales as this power of the speed.
_SPEED_POWER = {"torque": 2, "velocity": 1, "position": 0, "signal": 0}

Derived = TypeVar("Derived")


class Library:
    """A log of trials, the model of the plant that they teach, and a set of primitives.

    A `Learner` fills a library, and so does `add`, from recordings. The default method uses the
    model. The paper's methods combine the primitives: command sequences that made a movement well.

    Parameters
    ----------
    capacity : int, optional
        Once there are this many primitives, each newcomer replaces the least active. The default
        is no limit.
    dt : float, optional
        The default time step of `add`.
    joint_names, joint_types : sequences of str, optional
        A type is "revolute" or "prismatic".
    gravity : "none", "on", "compensated" or "unknown"
    command : "torque", "position", "velocity" or "signal"

    Attributes
    ----------
    plant : Description
        What is known of the plant.
    log, primitives : tuples of Record, oldest first
        The log holds the primitives and the newest 256 other trials.
    activation : (K,) array
        Each primitive's absolute coefficients, summed over the training tasks.
    tasks_seen : int
    dt, steps : the timing of the first primitive, at which `commands` presents them all
    scatter : float
        The RMS difference that chance makes to a trial, or NaN if no trial has been repeated.
    wander, repeats
        The part of that which is slow within a trial, and the number of repeats that measured it.

    Examples
    --------
    >>> library = Library()
    >>> _ = library.add(np.ones((50, 1)), np.linspace(0, 1, 51)[:, None] ** 2, dt=0.02)
    >>> library.commands.shape
    (1, 50, 1)
    """

    def __init__(
        self,
        capacity: int | None = None,
        *,
        dt: float | None = None,
        joint_names: Sequence[str] = (),
        joint_types: Sequence[str] = (),
        gravity: str = "unknown",
        command: str = "torque",
    ) -> None:
        self.capacity = None if capacity is None else _checks.count("capacity", capacity)
        self.dt = None if dt is None else _checks.time_step(dt)
        self.steps = self.tasks_seen = 0
        names, types = tuple(map(str, joint_names)), tuple(joint_types)
        self.plant = Description(command, len(names or types), 0, names, types, gravity)
        self.log: tuple[Record, ...] = ()
        self.primitives: tuple[Record, ...] = ()
        self.activation = np.zeros(0)
        self.evictions: dict[int, int] = {}  # of logged primitives: from serial to training task
        self.scatter = self.wander = np.nan
        self.repeats = 0
        self._derived = _Cache()

    @classmethod
    def for_plant(cls, plant: Any, capacity: int | None = None) -> Library:
        """An empty library that records what `plant` states about itself.

        Parameters
        ----------
        plant : Plant
        capacity : int, optional
            Primitives to keep.
        """
        library = cls(capacity)
        library.plant = describe(plant)[0]
        return library

    def __len__(self) -> int:
        return len(self.primitives)

    @property
    def n_joints(self) -> int:
        """Zero while nothing has told it."""
        return self.plant.n_joints

    @property
    def joint_names(self) -> tuple[str, ...]:
        return self.plant.joint_names

    @property
    def joint_types(self) -> tuple[str, ...]:
        return self.plant.joint_types

    @property
    def gravity(self) -> str:
        return self.plant.gravity

    @property
    def command(self) -> str:
        return self.plant.command

    @property
    def lessons(self) -> tuple[Record, ...]:
        """The log, without the movements on which the plant was saturated or did not respond."""
        return self.derived(
            "lessons", lambda: tuple(x for x in self.log if x.verdict not in _UNTAUGHT)
        )

    @property
    def model(self) -> InverseModel | None:
        """The inverse model that the log teaches, or None if it can teach none."""
        if not (self.lessons and self.plant.invertible):
            return None
        with single_threaded_blas():
            return self.derived("model", lambda: fit_inverse(self.lessons, self.plant))

    @property
    def founded(self) -> bool:
        """Whether the inverse model rests on so many movements that one trial should not move it.

        A surprise is then a change of the plant, which a task's own correction follows better.
        """
        enough = SETTINGS.founded_movements
        return len(self) >= enough and self.model is not None and self.model.movements >= enough

    @property
    def unaided_stray(self) -> Array | float:
        """(n,): how far the plant has left its path under its controller or rest alone."""

        def strays(record: Record) -> Array:
            path = record.movement[:1] if record.reference is None else record.reference
            path = np.vstack([path, record.commands]) if self.command == "position" else path
            return np.abs(record.movement - record.movement.clip(path.min(0), path.max(0))).max(0)

        def furthest() -> Array | float:
            held = (x for x in self.lessons if self.command != "velocity")
            found = [
                strays(x)
                for x in held
                if x.role == Role.PLAIN or (x.role == Role.PROBE and x.rest is not None)
            ]
            return np.max(found, axis=0) if found else 0.0

        return self.derived("unaided", furthest)

    def require_one_unit(self) -> None:
        """Refuse setpoints that are many times their positions, or a small part of them."""

        def ratios() -> list[float]:
            logs = [x for x in self.log if x.role == Role.RECORDED]
            sent, moved = (
                sum(getattr(x, k).var(axis=0) for x in logs) for k in ("commands", "movement")
            )
            return (
                np.sqrt(
                    np.divide(
                        sent, moved, where=np.minimum(sent, moved) > 0, out=np.ones(np.shape(sent))
                    )
                )
                .ravel()
                .tolist()
            )

        found = self.derived("units", ratios) if self.command == "position" else []
        if (
            found
            and not 1 / SETTINGS.other_unit < (ratio := np.median(found)) < SETTINGS.other_unit
        ):
            raise PlantMismatchError(
                f"the library's setpoints move {ratio:.3g} times as far as its positions, so they "
                "seem to be in another unit; record both in the same one"
            )

    @property
    def commands(self) -> Array:
        """The (K, T, m) primitives at the library's own timing."""
        return self.sequences(self.steps, self.dt or 1.0)

    @property
    def torques(self) -> Array:
        """The commands, where they are torques."""
        return as_torques(self.commands, self.command)

    @property
    def starts(self) -> Array:
        """The (K, n) postures from which the primitives were learned."""
        return np.array([p.movement[0] for p in self.primitives]).reshape(len(self), self.n_joints)

    @property
    def movements(self) -> Array:
        """The (K, T + 1, n) movements that they produced, at the library's number of steps."""
        paths = np.empty((len(self), self.steps + 1, self.n_joints))
        for group in groups(self.primitives):
            paths[group.indices] = signals.resample(group.stack("movement"), self.steps)
        return paths

    def sequences(self, steps: int, dt: float) -> Array:
        """The (K, steps, m) commands that make the primitives' movements over another duration.

        Parameters
        ----------
        steps : int
        dt : float
            The time for which each command is held (s).
        """
        sequences = np.empty((len(self), steps, self.plant.n_commands or self.n_joints))
        for group in groups(self.primitives):
            sequences[group.indices] = self.retime(group, group.stack("commands"), steps, dt)
        return sequences

    def retime(self, group: Group, commands: Array, steps: int, dt: float) -> Array:
        speed = group.steps * group.dt / (steps * dt)
        return speed ** _SPEED_POWER[self.command] * signals.resample_held(commands, steps)

    def add(
        self,
        commands: ArrayLike,
        movements: ArrayLike,
        dt: float | None = None,
        *,
        v0: ArrayLike = 0.0,
        responses: ArrayLike | None = None,
    ) -> Library:
        """Store recordings, as primitives: any commands that were sent, and what followed.

        Parameters
        ----------
        commands : (B, T, m) or (T, m) array
            Under joint feedback, the total. One may be a whole raw log: long, noisy, at times idle.
        movements : (B, T + 1, n) or (T + 1, n) array
        dt : float, optional
            The default is the library's.
        v0 : (B, n) or (n,) array
            Velocities at the start.
        responses : (B, T, n) array, optional
            Displacements from a common posture, which additive regression correlates. The default
            is each movement's own.
        """
        given = _checks.finite_array("commands", commands)
        batch, m = given[None] if given.ndim == 2 else given, self.plant.n_commands
        if batch.ndim != 3 or not batch.size or batch.shape[2] != (m or batch.shape[2]):
            raise ValueError(
                f"commands must have shape (recordings, steps, {m or 'commands'}), "
                f"got {given.shape}"
            )
        _checks.count("the number of steps", batch.shape[1], most=_checks.MAX_STEPS)
        paths = _checks.finite_array("movements", movements)
        n = self.n_joints or (np.atleast_1d(paths).shape[-1] if self.command != "position" else m)
        paths = checked_movements("movements", paths, (*batch.shape[:2], n or batch.shape[2]))
        if dt is None and self.dt is None:
            raise ValueError("the library has no time step yet; pass dt=")
        dt = _checks.time_step(self.dt if dt is None else dt)
        speeds = _checks.broadcast("v0", _checks.finite_array("v0", v0), paths[:, 0].shape)
        shifts = paths[:, 1:] - paths[:, :1]
        if responses is not None:
            shifts = _checks.broadcast(
                "responses", _checks.finite_array("responses", responses), shifts.shape
            )
        self.plant = self.plant.sized(paths.shape[2], batch.shape[2])
        self.extend(
            Record(u, q, v, dt, response=shift, role=Role.RECORDED)
            for u, q, v, shift in zip(batch, paths, speeds, shifts, strict=True)
        )
        self.trim()
        return self

    def prediction_error(
        self, commands: ArrayLike, movements: ArrayLike, dt: float, part: slice = slice(None)
    ) -> Array:
        """How well the model predicts a recording's commands from its movement.

        For each joint it is the RMS error over the command's standard deviation: 0 is exact, and 1
        is no better than a constant. Test on a recording that was not added.

        Parameters
        ----------
        commands : (B, T, m) or (T, m) array
        movements : (B, T + 1, n) or (T + 1, n) array
            They may be noisy, and may start in motion.
        dt : float
        part : slice
            The steps to test. The spread is still that of the whole recording.
        """
        if (model := self.model) is None:
            raise ValueError("the library is empty, so it predicts nothing")
        recorded = Library(command=self.command)
        recorded.plant = self.plant
        [group] = groups(recorded.add(commands, movements, dt).log)
        paths = signals.smooth(group.stack("movement"), model.smoothing / group.dt)
        efforts = model.efforts_of(group.stack("commands"))
        misses = model.efforts(paths, (paths[:, 1] - paths[:, 0]) / group.dt, group.dt) - efforts
        with np.errstate(divide="ignore", invalid="ignore"):
            return signals.rms(misses[:, part], (0, 1)) / efforts.std(axis=(0, 1))

    def prefilter(
        self, dt: float, at: ArrayLike | None = None, *, tol: ArrayLike | None = None
    ) -> Prefilter:
        """The learned feedforward as a linear filter, for a controller that runs without gar.

        Where such a filter would mislead, a `ValueError` names the cause.

        Parameters
        ----------
        dt : float
            The controller's sample time (s).
        at : (n,) array, optional
            The outputs about which it is linearised. The default is the middle of the log.
        tol : float or (n,) array, optional
            The RMSE within which a linear model must predict the log. The default is 3% of the
            outputs' standard deviation, and a quarter of the error without feedforward.
        """
        with single_threaded_blas():
            return design(self.lessons, self.plant, dt, at, tol)

    def extend(self, records: Iterable[Record], task: int = -1) -> None:
        """Log records of a training task, or of none. Those with a response become primitives."""
        for given in records:
            arrays: dict[str, Any] = {
                k: _checks.frozen(x) for k, x in vars(given).items() if isinstance(x, np.ndarray)
            }
            serial = self.log[-1].serial + 1 if self.log else 0
            record = dataclasses.replace(
                given, **arrays, serial=serial, task=task, command=self.command
            )
            self.log += (record,)
            self._derived = _Cache()
            if record.response is None:
                continue
            # Without credit, a newcomer would always be the next to go.
            credit = np.median(self.activation) if self.primitives else 0.0
            if not self.primitives:
                self.steps, self.dt = len(record.commands), self.dt or record.dt
            if self.capacity is not None:
                self.keep_most_active(self.capacity - 1, task)
            self.primitives += (record,)
            self.activation = np.append(self.activation, credit)

    def keep_most_active(self, count: int, task: int = -1) -> None:
        """Evict all but `count` primitives. Of two that are equally active, the older goes."""
        if len(self) > count:
            evicted, kept = np.split(
                np.argsort(self.activation, kind="stable"), [len(self) - count]
            )
            self.evictions = self.evictions | {self.primitives[k].serial: task for k in evicted}
            self.primitives = tuple(self.primitives[k] for k in np.sort(kept))
            self.activation = self.activation[np.sort(kept)]
            self._derived = _Cache()

    def trim(self) -> None:
        """Forget the oldest records that are not primitives."""
        serials = {primitive.serial for primitive in self.primitives}
        spare = [record.serial for record in self.log if record.serial not in serials]
        if len(spare) > _LOGGED:
            serials.update(spare[-_LOGGED:])
            self.log = tuple(record for record in self.log if record.serial in serials)
            self.evictions = {k: task for k, task in self.evictions.items() if k in serials}
            self._derived = _Cache()

    def before(self, task: int) -> Library:
        """The library as it stood when training reached this task, but for its activation."""
        past = self.copy()
        past.log = tuple(record for record in self.log if record.task < task)
        if len(past.log) < len(self.log):
            serials = {primitive.serial for primitive in self.primitives}
            serials.update(k for k, when in self.evictions.items() if when >= task)
            past.primitives = tuple(record for record in past.log if record.serial in serials)
            past.activation = np.zeros(len(past))
            past._derived = self.derived(("before", task), _Cache)
        return past

    def derived(self, key: Hashable, compute: Callable[[], Derived]) -> Derived:
        """Something computed from the log or the primitives, kept until they change."""
        return self._derived.get(key, compute)

    def copy(self) -> Library:
        """An independent library with the same contents."""
        twin = object.__new__(Library)
        twin.__dict__.update(self.__dict__, activation=self.activation.copy())
        return twin

    def save(self, path: PathLike) -> None:
        """Write an `.npz` file at exactly `path`, whole or not at all.

        Parameters
        ----------
        path : str or path
        """
        _files.write_archive(path, "library", file.FORMAT_VERSION, self.to_arrays())

    @classmethod
    def load(cls, path: PathLike) -> Library:
        """Read a file that this or any earlier gar wrote.

        Parameters
        ----------
        path : str or path
        """
        with _files.read_archive(path, "library", file.FORMAT_VERSION) as arrays:
            return cls.from_arrays(arrays, int(arrays["format_version"]))

    def to_arrays(self) -> dict[str, Any]:
        return file.to_arrays(self)

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], version: int = file.FORMAT_VERSION) -> Library:
        return file.fill(cls(), migrations.upgraded(arrays, version))

    def __repr__(self) -> str:
        return (
            f"<Library: {len(self)} primitives for {self.n_joints} joints, "
            f"from {self.tasks_seen} tasks>"
        )


class _Cache:
    """The model and a few other derived values, computed once even if threads ask together."""

    def __init__(self, values: dict[Hashable, Any] | None = None) -> None:
        self._lock = threading.RLock()
        self._values = values or {}

    def get(self, key: Hashable, compute: Callable[[], Derived]) -> Derived:
        with self._lock:
            value = self._values.pop(key) if key in self._values else compute()
            self._values[key] = value
            if len(self._values) > _CACHED:
                del self._values[next(old for old in self._values if old != "model")]
            return value

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return _Cache, ({key: value for key, value in self._values.items() if key == "model"},)
