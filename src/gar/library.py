"""The library of learned torque sequences, and its file."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gar import _checks, _files
from gar._checks import Array
from gar._files import PathLike
from gar.plants.protocol import movements as checked_movements

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

FORMAT_VERSION = 1
GRAVITY_MODES = ("none", "on", "compensated", "unknown")
_CACHED = 8

Derived = TypeVar("Derived")


@dataclasses.dataclass(frozen=True, eq=False)
class Primitive:
    """A torque sequence at the timing it was learned with, and what it did."""

    torques: Array  # (T, n)
    movement: Array  # (T + 1, n), from its own start
    response: Array  # (T, n): the displacement that additive regression correlates
    v0: Array
    dt: float
    serial: int


class Library:
    """Torque sequences, each with the movement it produced and how much it has been used.

    A `Learner` fills a library, and so does `add`, from recordings. Once `capacity` is reached,
    each newcomer replaces the primitive with the least activation. The default is no limit.

    Attributes
    ----------
    primitives : tuple of Primitive, oldest first
    activation : (K,) array
        Each primitive's absolute coefficients, summed over the training tasks.
    tasks_seen : int
    dt, steps : the timing of the first primitive, at which `torques` presents them all
    joint_names, joint_types, gravity : what is known of the plant

    Examples
    --------
    >>> library = Library()
    >>> _ = library.add(np.ones((50, 1)), np.linspace(0, 1, 51)[:, None] ** 2, dt=0.02)
    >>> library.torques.shape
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
    ) -> None:
        self.capacity = None if capacity is None else _checks.count("capacity", capacity)
        self.dt = None if dt is None else _checks.time_step(dt)
        self.steps = 0
        self.joint_names = tuple(map(str, joint_names))
        self.joint_types = tuple(
            _checks.choice("joint_types", kind, ("revolute", "prismatic")) for kind in joint_types
        )
        if self.joint_names and self.joint_types and len(joint_names) != len(joint_types):
            raise ValueError("joint_names and joint_types differ in length")
        self.gravity = _checks.choice("gravity", gravity, GRAVITY_MODES)
        self.primitives: tuple[Primitive, ...] = ()
        self.activation = np.zeros(0)
        self.tasks_seen = 0
        # The library as it stood when an unfinished block of training began.
        self.block_start: Library | None = None
        self._derived = _Cache()

    @classmethod
    def for_plant(cls, plant: Any, capacity: int | None = None) -> Library:
        """An empty library that records the joints and gravity mode that `plant` states."""
        gravity = getattr(plant, "gravity", None)
        return cls(
            capacity,
            joint_names=getattr(plant, "joint_names", ()),
            joint_types=getattr(plant, "joint_types", ()),
            gravity=gravity if isinstance(gravity, str) and gravity in GRAVITY_MODES else "unknown",
        )

    def __len__(self) -> int:
        return len(self.primitives)

    @property
    def n_joints(self) -> int:
        """Zero while nothing has told it."""
        if self.primitives:
            return len(self.primitives[0].v0)
        return len(self.joint_names or self.joint_types)

    @property
    def torques(self) -> Array:
        """The (K, T, n) sequences at the library's own timing."""
        return self.sequences(self.steps, self.dt or 1.0)

    @property
    def starts(self) -> Array:
        """The (K, n) postures from which the primitives were learned."""
        return np.array([p.movement[0] for p in self.primitives]).reshape(len(self), self.n_joints)

    @property
    def movements(self) -> Array:
        """The (K, T + 1, n) movements that they produced, at the library's number of steps."""
        paths = np.empty((len(self), self.steps + 1, self.n_joints))
        for group in self.groups():
            paths[group.indices] = resample(group.stack("movement"), self.steps)
        return paths

    def sequences(self, steps: int, dt: float) -> Array:
        """The (K, steps, n) torques that make the same movements over another duration."""
        sequences = np.empty((len(self), steps, self.n_joints))
        for group in self.groups():
            sequences[group.indices] = group.retime(group.stack("torques"), steps, dt)
        return sequences

    def groups(self) -> Iterator[Group]:
        """The primitives, in sets that share a timing."""
        members: dict[tuple[int, float], list[int]] = {}
        for k, primitive in enumerate(self.primitives):
            members.setdefault((len(primitive.torques), primitive.dt), []).append(k)
        for (steps, dt), indices in members.items():
            yield Group(np.array(indices), [self.primitives[k] for k in indices], steps, dt)

    def add(
        self,
        torques: ArrayLike,
        movements: ArrayLike,
        dt: float | None = None,
        *,
        v0: ArrayLike = 0.0,
        responses: ArrayLike | None = None,
    ) -> Library:
        """Store (B, T, n) torques with the (B, T + 1, n) movements that they produced.

        One recording may drop the first axis. `dt` defaults to the library's. `responses` are the
        (B, T, n) displacements from a common posture, and default to each movement's own.
        """
        given = _checks.finite_array("torques", torques)
        batch = given[None] if given.ndim == 2 else given
        if batch.ndim != 3 or not batch.size or batch.shape[2] != (self.n_joints or batch.shape[2]):
            raise ValueError(
                f"torques must have shape (recordings, steps, {self.n_joints or 'joints'}), "
                f"got {given.shape}"
            )
        paths = checked_movements(
            "movements", _checks.finite_array("movements", movements), batch.shape
        )
        if dt is None and self.dt is None:
            raise ValueError("the library has no time step yet; pass dt=")
        dt = _checks.time_step(self.dt if dt is None else dt)
        speeds = _checks.broadcast("v0", _checks.finite_array("v0", v0), paths[:, 0].shape)
        shifts = paths[:, 1:] - paths[:, :1] if responses is None else responses
        shifts = _checks.broadcast(
            "responses", _checks.finite_array("responses", shifts), batch.shape
        )
        for arrays in zip(batch, paths, shifts, speeds, strict=True):
            self._admit(arrays, dt)
        self.block_start = None
        return self

    def _admit(self, arrays: Sequence[Array], dt: float) -> None:
        torques, movement, response, v0 = map(_checks.frozen, arrays)
        serial = self.primitives[-1].serial + 1 if self.primitives else 0
        # Without credit, a newcomer would always be the next to go.
        credit = np.median(self.activation) if self.primitives else 0.0
        if not self.primitives:
            self.steps, self.dt = len(torques), self.dt or dt
        if self.capacity is not None:
            self.keep_most_active(self.capacity - 1)
        self.primitives += (Primitive(torques, movement, response, v0, dt, serial),)
        self.activation = np.append(self.activation, credit)
        self._derived = _Cache()

    def keep_most_active(self, count: int) -> None:
        """Evict all but `count` primitives. Of two that are equally active, the older goes."""
        if len(self) > count:
            kept = np.sort(np.argsort(self.activation, kind="stable")[len(self) - count :])
            self.primitives = tuple(self.primitives[k] for k in kept)
            self.activation = self.activation[kept]
            self._derived = _Cache()

    def require_joints(self, n_joints: int, owner: str, plant: Any = None) -> None:
        """Refuse a structural mismatch. Changed dynamics are what a library is for."""
        if self.n_joints not in (0, n_joints):
            raise ValueError(f"the library is for {self.n_joints} joints, but {owner} {n_joints}")
        theirs = tuple(getattr(plant, "joint_types", ()))
        if theirs and self.joint_types and theirs != self.joint_types:
            raise ValueError(
                f"the library is for joints of types {self.joint_types}, "
                f"but the plant's are {theirs}"
            )
        names = tuple(getattr(plant, "joint_names", ()))
        if names != self.joint_names and sorted(names) == sorted(self.joint_names):
            raise ValueError(
                f"the library lists its joints as {self.joint_names}, but the plant as {names}"
            )

    def derived(self, key: Hashable, compute: Callable[[], Derived]) -> Derived:
        """Something computed from the primitives, kept until they change."""
        return self._derived.get(key, compute)

    def copy(self) -> Library:
        """An independent library with the same contents."""
        twin = object.__new__(Library)
        twin.__dict__.update(self.__dict__, activation=self.activation.copy())
        return twin

    def save(self, path: PathLike) -> None:
        """Write an `.npz` file at exactly `path`, whole or not at all."""
        _files.write_archive(path, "library", FORMAT_VERSION, self.to_arrays())

    @classmethod
    def load(cls, path: PathLike) -> Library:
        with _files.read_archive(path, "library", FORMAT_VERSION) as arrays:
            return cls.from_arrays(arrays)

    def to_arrays(self, prefix: str = "") -> dict[str, Any]:
        """The arrays of a library file. Sequences of any lengths are joined end to end."""

        def joined(field: str) -> Array:
            parts = [getattr(primitive, field) for primitive in self.primitives]
            return np.vstack([np.empty((0, self.n_joints)), *parts])

        arrays: dict[str, Any] = {
            "capacity": self.capacity or 0,
            "dt": self.dt or 0.0,
            "steps": self.steps,
            "joint_names": np.array(self.joint_names, str),
            "joint_types": np.array(self.joint_types, str),
            "gravity": self.gravity,
            "tasks_seen": self.tasks_seen,
            "activation": self.activation,
            "serials": np.array([p.serial for p in self.primitives], np.int64),
            "lengths": np.array([len(p.torques) for p in self.primitives], np.int64),
            "time_steps": np.array([p.dt for p in self.primitives], float),
            "torques": joined("torques"),
            "movements": joined("movement"),
            "responses": joined("response"),
            "v0": joined("v0"),
        }
        if self.block_start is not None:
            arrays |= self.block_start.to_arrays("block_start.")
        return {prefix + name: value for name, value in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], prefix: str = "") -> Library:
        def read(name: str) -> Any:
            return arrays[prefix + name].tolist()

        def floats(name: str, *shape: int) -> Array:
            array = _checks.finite_array(name, arrays[prefix + name])
            if array.shape != shape:
                raise ValueError(f"{name} has shape {array.shape}, not {shape}")
            return _checks.frozen(array)

        library = cls(
            read("capacity") or None,
            dt=read("dt") or None,
            joint_names=read("joint_names"),
            joint_types=read("joint_types"),
            gravity=read("gravity"),
        )
        lengths = [_checks.count("lengths", length) for length in read("lengths")]
        count, total = len(lengths), sum(lengths)
        n = library.n_joints or arrays[prefix + "v0"].shape[1]
        ends = np.cumsum(lengths, dtype=int)
        columns = (
            np.split(floats("torques", total, n), ends)[:-1],
            np.split(floats("movements", total + count, n), ends + np.arange(1, count + 1))[:-1],
            np.split(floats("responses", total, n), ends)[:-1],
            floats("v0", count, n),
            [_checks.time_step(dt) for dt in read("time_steps")],
            [_checks.count("serials", serial, 0, 2**62) for serial in read("serials")],
        )
        library.primitives = tuple(Primitive(*fields) for fields in zip(*columns, strict=True))
        library.activation = floats("activation", count).copy()
        library.steps = _checks.count("steps", read("steps"), min(count, 1), _checks.MAX_STEPS)
        library.tasks_seen = _checks.count("tasks_seen", read("tasks_seen"), 0, 2**62)
        if prefix + "block_start.steps" in arrays:
            library.block_start = cls.from_arrays(arrays, prefix + "block_start.")
        return library

    def __repr__(self) -> str:
        return (
            f"<Library: {len(self)} primitives for {self.n_joints} joints, "
            f"from {self.tasks_seen} tasks>"
        )


@dataclasses.dataclass(frozen=True)
class Group:
    """Primitives of one timing, and their places in the library."""

    indices: Array
    primitives: list[Primitive]
    steps: int
    dt: float

    def stack(self, field: str) -> Array:
        return np.array([getattr(primitive, field) for primitive in self.primitives])

    def retime(self, torques: Array, steps: int, dt: float) -> Array:
        """Held torques of this timing at another, scaled as inertial torques scale."""
        scale = (self.steps * self.dt / (steps * dt)) ** 2
        if steps == self.steps:
            return scale * torques
        if steps > self.steps:
            centres = (np.arange(steps) + 0.5) * self.steps / steps - 0.5
            return scale * _interpolate(torques, np.clip(centres, 0, self.steps - 1))
        # Longer steps take the mean of those that they cover, which keeps every impulse.
        impulse = np.insert(np.cumsum(torques, axis=1), 0, 0, axis=1)
        return scale * np.diff(resample(impulse, steps), axis=1) * (steps / self.steps)


def resample(paths: Array, steps: int) -> Array:
    """(K, T + 1, n) paths at `steps` + 1 even samples."""
    return _interpolate(paths, np.linspace(0, paths.shape[1] - 1, steps + 1))


def _interpolate(values: Array, rows: Array) -> Array:
    below = rows.astype(int)
    above = np.minimum(below + 1, values.shape[1] - 1)
    return values[:, below] + (rows - below)[:, None] * (values[:, above] - values[:, below])


class _Cache:
    """The last few derived values, computed once even if threads ask together. Never pickled."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._values: dict[Hashable, Any] = {}

    def get(self, key: Hashable, compute: Callable[[], Derived]) -> Derived:
        with self._lock:
            value = self._values.pop(key) if key in self._values else compute()
            self._values[key] = value
            if len(self._values) > _CACHED:
                del self._values[next(iter(self._values))]
            return value

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Cache, ()
