"""What a plant states about itself and its limits, as a typed record."""

import dataclasses
import functools
import inspect
import json
from annotationlib import Format
from typing import Any

import numpy as np

from gar import _checks, signals
from gar._checks import Array
from gar.errors import PlantMismatchError
from gar.limits import Limits

COMMANDS = ("torque", "position", "velocity", "signal")
GRAVITY_MODES = ("none", "on", "compensated", "unknown")
JOINT_TYPES = ("revolute", "prismatic")

_PARAMETERS = ("payload", "armature", "damping", "friction", "masses", "inertias")
_OTHER_BUILD = 0.2  # the share by which link lengths may differ on what is still one machine


@dataclasses.dataclass(frozen=True, eq=False)
class Description:
    """A plant as far as it is known. Zero, empty, None and "unknown" stand for what is not."""

    command: str = "torque"
    n_joints: int = 0
    n_commands: int = 0
    joint_names: tuple[str, ...] = ()
    joint_types: tuple[str, ...] = ()
    gravity: str = "unknown"
    feedback: Array | None = None  # (2, n, n): kp and kd of its own joint controller
    feedback_delay: float = 0.0  # s
    sampled_feedback: bool = False  # the controller runs once a step, and not continuously
    controlled: bool = False  # it takes a reference, whether or not it states its gains
    simulated: bool = False  # it cannot break
    repeatable: bool = False  # the same commands always give the same movement
    link_lengths: tuple[float, ...] = ()
    parameters: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    recipe: str = ""  # how the command line builds it

    def __post_init__(self) -> None:
        _checks.choice("command", self.command, COMMANDS)
        _checks.choice("gravity", self.gravity, GRAVITY_MODES)
        for kind in self.joint_types:
            _checks.choice("joint_types", kind, JOINT_TYPES)
        if len({self.n_joints, len(self.joint_names), len(self.joint_types)} - {0}) > 1:
            raise ValueError("n_joints, joint_names and joint_types disagree on the joints' number")
        if self.feedback is not None:
            object.__setattr__(self, "controlled", True)

    @property
    def closed_loop(self) -> bool:
        """Whether it follows a path by itself, at least roughly."""
        return self.controlled or self.command in ("position", "velocity")

    @property
    def invertible(self) -> bool:
        """Whether each output has a command to move it, of which all is known."""
        return self.n_commands >= self.n_joints and self.controlled == (self.feedback is not None)

    @property
    def unloaded(self) -> bool:
        """Whether it is known to stand still under no command."""
        return self.command == "torque" and self.gravity in ("none", "compensated")

    @property
    def unit(self) -> str:
        """That of its joints, or empty if it does not say."""
        kinds = dict(zip(JOINT_TYPES, ("rad", "m"), strict=True))
        return " or ".join(unit for kind, unit in kinds.items() if kind in self.joint_types)

    def setpoints(self, paths: Array, dt: float) -> Array | float:
        """The commands with which a servo is told to follow (B, T + 1, n) paths."""
        if self.command == "position":
            return paths[:, 1:]
        return np.diff(paths, axis=1) / dt if self.command == "velocity" else 0.0

    def feedback_effort(self, lag: Array, dt: float) -> Array:
        """What the joint controller adds in each step, for a (B, T + 1, n) lag behind its path."""
        assert self.feedback is not None
        if np.isnan(lag[:, -1]).any():  # NaN must not reach the step before an abort
            lost = np.isnan(lag)
            return np.where(lost[:, 1:], np.nan, self.feedback_effort(np.where(lost, 0, lag), dt))
        late = self.feedback_delay / dt + 0.5 * self.sampled_feedback
        speed = np.insert(np.diff(lag, axis=1) / dt, 0, 0, axis=1)
        steps = np.arange(lag.shape[1] - 1)
        position = signals.interpolate(lag, np.maximum(steps + 0.5 - late, 0))
        velocity = signals.interpolate(speed, np.where(steps >= late, steps + 1 - late, 0))
        return position @ self.feedback[0].T + velocity @ self.feedback[1].T

    def sized(self, n_joints: int, n_commands: int) -> Description:
        """With the numbers of joints and commands that its tasks or recordings show."""
        if (n_joints, n_commands) == (self.n_joints, self.n_commands):
            return self
        paired = self.feedback is not None or self.command in ("position", "velocity")
        if paired and n_commands != n_joints:
            raise ValueError(
                f"there are {n_commands} commands for {n_joints} joints, but setpoints and "
                "feedback "
                'gains need one for each; any other outputs need command="signal"'
            )
        feedback = gain_matrices(self.feedback, n_joints)
        return dataclasses.replace(
            self, n_joints=n_joints, n_commands=n_commands, feedback=feedback
        )

    def filled_from(self, other: Description) -> Description:
        """This description, with `other`'s facts wherever it has none."""
        names = "n_joints", "n_commands", "joint_names", "joint_types", "link_lengths", "recipe"
        facts = {name: getattr(self, name) or getattr(other, name) for name in names}
        facts["gravity"] = other.gravity if self.gravity == "unknown" else self.gravity
        facts["parameters"] = self.parameters or other.parameters
        return dataclasses.replace(self, **facts)

    def require_fit(self, plant: Description, owner: str = "the plant") -> None:
        """Refuse a plant that a library of this description would drive wrongly.

        Changed dynamics are what a library is for, so they pass.
        """
        for name, ours, theirs in (
            ("joints", self.n_joints, plant.n_joints),
            ("commands", self.n_commands, plant.n_commands),
        ):
            if ours and theirs and ours != theirs:
                raise PlantMismatchError(
                    f"the library is for {ours} {name}, but {owner} has {theirs}"
                )
        problem = None
        gravities = {self.gravity, plant.gravity}
        if self.command != plant.command:
            problem = f"{self.command} commands, but {owner} takes {plant.command} commands"
        elif self.joint_types and plant.joint_types not in ((), self.joint_types):
            problem = f"joints of types {self.joint_types}, but {owner} has {plant.joint_types}"
        elif self.joint_names != plant.joint_names and {*self.joint_names} == {*plant.joint_names}:
            problem = f"joints in the order {self.joint_names}, but {owner} has {plant.joint_names}"
        elif "on" in gravities and gravities - {"on", "unknown"}:
            problem = f"gravity {self.gravity!r}, but {owner} has gravity {plant.gravity!r}"
        elif self.controlled and not plant.controlled:
            problem = f"a plant with joint feedback, but {owner} states no feedback"
        elif self.link_lengths and len(self.link_lengths) == len(plant.link_lengths):
            gaps = np.abs(np.subtract(self.link_lengths, plant.link_lengths))
            if gaps.sum() > _OTHER_BUILD * sum(self.link_lengths):
                problem = (
                    f"links of {np.round(self.link_lengths, 3).tolist()} m, but {owner} has "
                    f"{np.round(plant.link_lengths, 3).tolist()} m"
                )
        if problem:
            raise PlantMismatchError(f"the library is for {problem}; learn a library on this plant")

    def differences(self, plant: Description) -> dict[str, tuple[Any, Any]]:
        """The facts that both state and that differ, each as (ours, theirs)."""
        ours, theirs = self._facts(), plant._facts()
        return {k: (x, theirs[k]) for k, x in ours.items() if theirs.get(k, x) != x}

    def _facts(self) -> dict[str, Any]:
        facts = {"joint_names": list(self.joint_names), "link_lengths": list(self.link_lengths)}
        facts = {name: value for name, value in (facts | self.parameters).items() if value}
        gravity = {} if self.gravity == "unknown" else {"gravity": self.gravity}
        gains = None if self.feedback is None else np.diagonal(self.feedback, 0, 1, 2).tolist()
        return facts | gravity | {"feedback": gains}

    def to_text(self) -> str:
        return json.dumps(vars(self), default=np.ndarray.tolist)

    @classmethod
    def from_text(cls, text: str) -> Description:
        fields = json.loads(text)
        fields |= {name: tuple(x) for name, x in fields.items() if isinstance(x, list)}
        fields["feedback"] = gain_matrices(fields["feedback"], fields["n_joints"])
        return cls(**{f.name: fields[f.name] for f in dataclasses.fields(cls) if f.name in fields})


def describe(plant: Any) -> tuple[Description, Limits]:
    """All that a plant, or a `kinematics=` object, states."""
    ours = is_built_in(plant)
    if ours and "_described" in vars(plant) and vars(plant)["_described"][0] is plant:
        return vars(plant)["_described"][1:]
    names = tuple(map(str, _stated(plant, "joint_names", ())))
    types = tuple(_stated(plant, "joint_types", ()))
    n = _checks.count("n_joints", _stated(plant, "n_joints", len(names or types)), 0)
    command, gravity = _stated(plant, "command", "torque"), _stated(plant, "gravity", "unknown")
    limits = _stated(plant, "limits", None)
    limits = (limits if isinstance(limits, Limits) else Limits()).over(_limits(plant, command))
    rollout = _stated(plant, "rollout", None)
    gains: Any = _stated(plant, "feedback", None) if takes(rollout, "reference") else None
    # `feedback = None` states that there is no controller, though `rollout` could take a reference.
    controlled = gains is True or (
        callable(rollout) and "reference" in keywords(rollout) and not hasattr(plant, "feedback")
    )
    if getattr(plant, "batch_size", None) and np.ndim(gains) == 4:
        raise ValueError("to solve or learn, all rollouts must share their feedback gains")
    arm = ours and hasattr(plant, "track")
    description = Description(
        command,
        n,
        limits.command_count(),
        names,
        types,
        gravity if isinstance(gravity, str) and gravity in GRAVITY_MODES else "unknown",
        None if controlled else gain_matrices(gains, n),
        _checks.positive("feedback_delay", _stated(plant, "feedback_delay", 0.0), zero=True),
        arm,
        controlled,
        _vouched(plant, "simulated"),
        _vouched(plant, "repeatable"),
        _link_lengths(plant, n) if ours and hasattr(plant, "joint_positions") else (),
        {
            name: np.ravel(getattr(plant, name)).tolist()
            for name in _PARAMETERS
            if arm and not plant.batch_size and hasattr(plant, name)
        },
    )
    if arm:  # immutable, and described on every call of `solve`
        vars(plant)["_described"] = plant, description, limits
    return description, limits


def _stated(plant: Any, name: str, default: Any) -> Any:
    value = getattr(plant, name, None)
    return default if value is None else value


def _vouched(plant: Any, name: str) -> bool:
    """What gar's own plants state of their `rollout` does not hold for an override of it."""
    holders = plant, *type(plant).__mro__
    holder = next((x for x in holders if name in getattr(x, "__dict__", ())), None)
    inherited = isinstance(holder, type) and holder.__module__.startswith("gar.plants.")
    return bool(_stated(plant, name, False)) and (not inherited or is_built_in(plant))


def _limits(plant: Any, command: str) -> Limits:
    bounds, strongest = _stated(plant, "command_limits", None), _stated(plant, "torque_limit", None)
    if bounds is None and strongest is not None and command == "torque":
        bounds = Limits.given(None, strongest).command
    speeds = _stated(plant, "velocity_limit", None)
    return Limits(
        command=bounds,
        position=_stated(plant, "joint_limits", None),
        # Robot files write zero for a speed that they do not know.
        velocity=None if speeds is None else np.where(np.equal(speeds, 0), np.inf, speeds),
    )


def _link_lengths(plant: Any, n: int) -> tuple[float, ...]:
    """Between one joint and the next, so that a change of tool does not count."""
    if getattr(plant, "batch_size", None):
        plant = plant.select([0])
    points = plant.joint_positions(np.zeros(n))
    joints = points.reshape(-1, points.shape[-1])[:-1]
    return tuple(np.linalg.norm(np.diff(joints, axis=0), axis=1).round(9).tolist())


def gain_matrices(gains: Any, n: int) -> Array | None:
    """(kp, kd), each a number, a value for each joint or a matrix, as a (2, n, n) array."""
    if gains is None:
        return None
    if not isinstance(gains, tuple | list | np.ndarray) or len(gains) != 2:
        raise ValueError(f"feedback must be a pair (kp, kd), got {gains!r}")
    pair = [_checks.finite_array("feedback", gain) for gain in gains]
    n = n or max(len(np.atleast_1d(gain)) for gain in pair)
    if any(gain.shape == (1, 1) or gain.ndim < 2 for gain in pair):
        pair = [
            gain
            if gain.size == n * n > 1
            else np.diag(_checks.per_joint("feedback", gain.ravel(), n))
            for gain in pair
        ]
    return _checks.frozen(np.array([_checks.broadcast("feedback", g, (n, n)) for g in pair]))


def is_built_in(plant: Any) -> bool:
    """Whether `rollout` is gar's own simulation, and not a user's code or an override of it."""
    method = getattr(getattr(plant, "rollout", None), "__func__", None)
    module = getattr(method, "__module__", None) or ""
    return module.startswith("gar.plants.") and not hasattr(plant, "function")


def takes(function: Any, keyword: str) -> bool:
    return callable(function) and bool(keywords(function) & {keyword, "**"})


def keywords(function: Any) -> frozenset[str]:
    """The names of a callable's parameters, with "**" if it takes any other."""
    if inspect.ismethod(function):
        return _method_keywords(function.__func__)
    try:
        parameters = inspect.signature(
            function, annotation_format=Format.STRING
        ).parameters.values()
    except ValueError:  # compiled code with no signature
        return frozenset({"**"})
    return frozenset("**" if p.kind is p.VAR_KEYWORD else p.name for p in parameters)


_method_keywords = functools.lru_cache(maxsize=64)(keywords)
