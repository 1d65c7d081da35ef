"""An arm's parameters, for all rollouts or for each, and the kernels that take them."""

from __future__ import annotations

import copy
import functools
import math
import uuid
import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from gar import _checks, _core
from gar._checks import FLOAT32, FLOAT64, Array
from gar.errors import InputError
from gar.plants.rigid import calls, parameters, stiffness
from gar.plants.rigid.calls import Call, Sizes
from gar.plants.rigid.gradients import Pullback
from gar.plants.rigid.untraced import untraced

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from gar._core.dynamics import Model

MAX_STIFF_SUBSTEPS = 500
MAX_SUBSTEPS = 100_000

_DECAY_PER_STEP = 1.5  # time constants in one RK4 step: it errs by 5% there, and fails at 2.78
_RUN = 16  # consecutive samples that a lane takes, which lets whole vectors be moved

# Every living arm, for the operators of PyTorch, which take only plain values.
ARMS: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


class BatchedArm:
    """Base of the arms that gar's kernels simulate. They are immutable, so safe to share."""

    joint_names: tuple[str, ...]
    joint_types: tuple[str, ...]
    gravity: str
    payload: float | Array
    field: Array | None
    stiffness: Array | None
    anchor: Array | None
    stops: bool
    noise: float | Array
    feedback_delay: float = 0.0
    home: Array
    dt: float
    batch_size: int | None  # the number of rollouts, if a parameter differs between them
    thread_safe = simulated = True

    # The attributes that may have an axis of rollouts, and how many axes each has without it.
    _RANKS: ClassVar[Mapping[str, int]] = {
        "payload": 0,
        "field": 2,
        "stiffness": 2,
        "anchor": 1,
        "noise": 0,
    }
    _DIFFERENTIABLE: ClassVar[tuple[str, ...]]  # the parameters that have gradients
    _GEOMETRY: ClassVar[tuple[str, ...]]  # the parameters that kinematics uses
    _LONGEST_STEP = 0.02  # s; RK4 then errs by well under a milliradian at an arm's speeds

    _kind: str
    _dimensions = 2
    _muscles = 0
    _step_work = 1  # in two-link steps
    _structure: Any = None
    _tip_axes: tuple[int, ...] = ()
    # The kernel's parameters without the payload, and what each kilogram adds. Each has a leading
    # axis of 1 or `batch_size`.
    _parameters: dict[str, Array]
    _per_kilogram: dict[str, Array]
    _models: dict[tuple[int, bool], Model]
    _noisy: bool
    _has_feedback = False
    _shape: Sizes
    _key: str  # in `ARMS`

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{name} is read-only: use replace({name}=...) for another arm")

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name not in ("_models", "_double")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)
        self._count_rollouts()

    def _set(self, **attributes: object) -> None:
        self.__dict__.update(attributes)

    @property
    def repeatable(self) -> bool:
        """Whether it has no noise."""
        return not self._noisy

    @property
    def n_joints(self) -> int:
        return len(self.joint_names)

    def _set_surroundings(self, field: Any, spring: Any, anchor: Any, noise: ArrayLike) -> None:
        d, n = self._dimensions, self.n_joints
        if field is not None:
            field = parameters.matrix("field", field, d, signed=True)
        if (spring is None) != (anchor is None):
            raise ValueError("give stiffness= and anchor= together")
        if spring is not None:
            spring = parameters.matrix("stiffness", spring, d, signed=True)
            anchor = parameters.parameter("anchor", anchor, (d,), signed=True)
        level = parameters.parameter("noise", noise, ())
        self._set(
            field=field,
            stiffness=spring,
            anchor=anchor,
            noise=level if level.ndim else float(level),
            payload=0.0,
            _noisy=bool(level.any()),
            _shape=Sizes(n, self._muscles or n, self._muscles, d),
        )
        self._count_rollouts()

    def _set_parameters(self, unloaded: dict[str, Array], per_kilogram: dict[str, Array]) -> None:
        common = {"noise": np.reshape(self.noise, -1), "longest_step": np.ones(1)}
        if self.stiffness is not None and self.anchor is not None:
            common["stiffness"] = parameters.spatial_columns(self.stiffness)
            common["anchor"] = parameters.by_rollout(self.anchor, 1)
        self._set(_parameters=unloaded | common, _per_kilogram=per_kilogram)
        self._count_rollouts()

    def _set_steps_and_stops(self, postures: Array, stops: Any, limits: Array) -> None:
        """Keep RK4 steps short beside the fastest motion at these postures, with no payload."""
        states = {"q": postures[None], "activations": np.ones(self._muscles)}
        rate = self._evaluate("decay_rate", states, ()).max(axis=1)
        with np.errstate(divide="ignore"):
            longest = np.fmin(_DECAY_PER_STEP / rate, self._LONGEST_STEP)
        if self.stiffness is not None:
            longest = np.fmin(longest, stiffness.step_for_spring(self, postures))
        found = {"decay_rate": rate}
        if not isinstance(stops, bool | np.bool_):
            stops, limits = True, parameters.joint_range("stops", stops, self.n_joints)
        if stops:
            longest = np.fmin(longest, stiffness.STOP_STEP)
            found["stops"] = stiffness.stops(self, postures, limits)
            self._set(joint_limits=limits)
        for name, value in (found | {"longest_step": longest}).items():
            self._parameters[name] = value[:1] if (value == value[0]).all() else value
        self._set(stops=bool(stops))
        self._count_rollouts()

    def _set_payload(self, payload: ArrayLike) -> None:
        masses = _checks.finite_array("payload", payload)
        if masses.ndim > 1 or not masses.size or (masses < 0).any():
            raise ValueError(f"payload must be a mass in kg, or one per rollout; got {masses}")
        self._set(payload=_checks.frozen(masses) if masses.ndim else float(masses))
        self._count_rollouts()

    def _sizes(self) -> dict[str, int]:
        values = {name: self.__dict__.get(name) for name in self._RANKS}
        return {
            name: len(value)
            for name, value in values.items()
            if isinstance(value, np.ndarray) and value.ndim > self._RANKS[name]
        }

    def _count_rollouts(self) -> None:
        rows = parameters.batch_size(self._sizes())
        self._set(batch_size=rows if rows > 1 else None, _models={}, _key=uuid.uuid4().hex)
        self.__dict__.pop("_double", None)
        ARMS[self._key] = self

    def _options(self) -> dict[str, Any]:
        """The keywords that would build this arm again."""
        options = {name: getattr(self, name) for name in self._RANKS if name[0] != "_"}
        return options | {"stops": self.stops and getattr(self, "joint_limits", False)}

    def _build(self, options: dict[str, Any]) -> None:
        raise NotImplementedError

    @untraced
    def replace(self, **changes: Any) -> Self:
        """The same arm, with other values of some parameters. Joint gains stay as they are.

        Parameters
        ----------
        **changes
            Keywords of the arm's class, such as ``masses=``.
        """
        options = self._options()
        for name in sorted(changes.keys() - options.keys()):
            raise TypeError(f"{name!r} is not a parameter; those are {', '.join(sorted(options))}")
        arm = object.__new__(type(self))
        arm._build(options | changes)
        return arm

    @untraced
    def with_payload(self, payload: ArrayLike) -> Self:
        """The same arm with another point mass at its tip.

        Parameters
        ----------
        payload : float or (B,) array
            In kg, for all rollouts or for each.
        """
        arm = copy.copy(self)
        arm._set_payload(payload)
        return arm

    @untraced
    def select(self, indices: Any) -> Self:
        """The arm that some rollouts of a batch see.

        Parameters
        ----------
        indices : int, slice or array
            Of the rollouts.
        """
        if self.batch_size is None:
            return self
        rows = np.arange(self.batch_size)[indices].reshape(-1)
        if not rows.size:
            raise ValueError("select needs at least one rollout")
        arm = copy.copy(self)
        for name, size in self._sizes().items():
            if name in self._RANKS and size > 1:
                value = _checks.frozen(self.__dict__[name][rows if len(rows) > 1 else rows[0]])
                arm._set(**{name: value if value.ndim else float(value)})
        for name in "_parameters", "_per_kilogram":
            arm._set(
                **{name: {k: x[rows] if len(x) > 1 else x for k, x in vars(self)[name].items()}}
            )
        arm._count_rollouts()
        return arm

    def _model(self, real: np.dtype, *, geometry_only: bool = False) -> Model:
        """The kernel's copy of the parameters, made on first use."""
        model = self._models.get((real.itemsize, geometry_only))
        if model is not None:
            return model
        values = dict(self._parameters)
        if geometry_only:
            values = {k: x if k in self._GEOMETRY else x[:1] for k, x in values.items()}
        elif np.any(self.payload):
            for name, each in self._per_kilogram.items():
                payload = np.reshape(self.payload, (-1, *[1] * (each.ndim - 1)))
                values[name] = values[name] + payload * each
        kernel = _core.dynamics32 if real == FLOAT32 else _core.dynamics64
        rows = max(map(len, values.values()))
        with np.errstate(over="ignore"):
            model = kernel.Model(
                self._kind, values, rows, self._dimensions, self._structure, self.feedback_delay
            )
        self._models[real.itemsize, geometry_only] = model
        return model

    @functools.cached_property
    def _double(self) -> Model:
        return self._model(FLOAT64)

    def _work(self, model: Model, dt: float) -> int:
        """The cost of one command, in two-link steps. Refuses one that needs too many RK4 steps."""
        if dt <= model.shortest_step:
            return self._step_work
        count = int(min(model.substeps(dt), 1e18))
        if min(dt, self._LONGEST_STEP) > MAX_STIFF_SUBSTEPS * model.shortest_step:
            spring = " or {stiffness}" * (self.stiffness is not None)
            raise InputError(
                None,
                f"the damping is so stiff for the lightest joint's inertia that each step of "
                f"{dt:g} s needs {count} substeps",
                "give the motors' inertia, as in {armature:0.01}, or lower {damping}" + spring,
            )
        if count > MAX_SUBSTEPS:
            raise ValueError(
                f"a step of {dt:g} s needs {count} substeps, past the limit of {MAX_SUBSTEPS}; "
                "dt is in seconds"
            )
        return count * self._step_work

    def _call(
        self, q0: Any, commands: Any, dt: Any, optional: dict[str, Any], name: str
    ) -> tuple[Call, bool]:
        """A rollout's checked inputs, and whether any is a batch. `name` is that of `commands`."""
        if type(dt) is not float or not 1e-30 < dt < 1e300:
            dt = max(_checks.positive("dt", dt), 1e-30)
        real = FLOAT32 if getattr(commands, "dtype", None) == FLOAT32 else FLOAT64
        commands = _checks.real_array(name, commands, real)
        steps, m = self._shape.steps_in(name, commands.shape), self._shape.commands
        self._require_controller(optional.get("reference"))
        given = {"q0": q0} | {key: x for key, x in optional.items() if x is not None}
        given = {key: _checks.real_array(key, x, real) for key, x in given.items()}
        arrays, tails = self._shape.arranged(given, steps), self._shape.of_inputs(steps)
        sizes = {name: len(commands)} if commands.ndim == 3 else {}
        sizes |= {key: len(x) for key, x in arrays.items() if x.ndim > len(tails[key])}
        if self.batch_size:
            sizes |= self._sizes()
        rows, batched = parameters.batch_size(sizes), bool(sizes)
        if "a0" in arrays:
            parameters.activations("a0", arrays["a0"])
        arrays["commands"] = commands
        if rows * steps * m > _checks.MAX_VALUES:
            _checks.size_within_limit("the rollout", (rows, steps, m))
        return Call(rows, steps, dt, arrays), batched

    def _require_controller(self, reference: Any) -> None:
        if reference is not None and not self._has_feedback:
            raise ValueError("reference= needs an arm with joint feedback (feedback=)")

    def _run(self, call: Call, outputs: tuple[str, ...], seed: Any, workers: int | None) -> bool:
        """Add these outputs to the call's arrays, and say whether any rollout diverged.

        A `seed` of False leaves the noise out.
        """
        rows, steps, dt, arrays = call
        real = arrays["commands"].dtype
        model = self._model(real)
        each = steps * self._work(model, dt)
        for name in outputs:
            if name == "applied":
                arrays[name] = np.empty((rows, steps, self._muscles or self.n_joints), real)
            else:
                width = self._muscles if name == "activations" else len(self.joint_names)
                arrays[name] = np.empty((rows, steps + 1, width), real)
        if self._noisy and seed is not False:
            arrays["counter0"] = calls.counters(seed, rows, real)
        return any(
            calls.in_chunks(
                lambda first, last: model.rollout(call, first, last), rows, each, workers
            )
        )

    def _rollout(
        self, call: Call, batched: bool, outputs: tuple[str, ...], seed: Any, workers: int | None
    ) -> Any:
        if self._run(call, outputs, seed, workers):
            calls.blame_inputs(call, "commands" if self._muscles else "torques")
        if len(outputs) == 1:
            return call.arrays["positions"] if batched else call.arrays["positions"][0]
        return tuple(call.arrays[name] if batched else call.arrays[name][0] for name in outputs)

    def _rollout_vjp(
        self,
        given: dict[str, Any],
        dt: float,
        outputs: tuple[str, ...],
        seed: Any,
        wanted: Iterable[str],
        workers: int | None,
    ) -> tuple[Any, Pullback]:
        wanted = (wanted,) if isinstance(wanted, str) else tuple(wanted)
        for name in wanted:
            _checks.choice("each of parameters", name, self._DIFFERENTIABLE)
            if getattr(self, name) is None:
                raise ValueError(f"parameters= names {name}, which this arm does not have")
        shapes = {name: np.shape(x) for name, x in given.items() if x is not None}
        call, batched = self._call(given.pop("q0"), given.pop("commands"), dt, given, "commands")
        arrays, start = call.arrays, shapes["q0"]
        shapes.setdefault("v0", start)
        if self._muscles:
            shapes.setdefault("a0", (*start[:-1], self._muscles))
        record = ("positions", "velocities", "applied", "activations")[: 4 if self._muscles else 3]
        if self._run(call, record, seed, workers):
            calls.blame_inputs(call, "commands")
        # The caller may change its own arrays before it calls the pullback.
        for name in arrays.keys() & {"tip_force", "gains", "nominal"}:
            arrays[name] = arrays[name].copy()
        results = tuple(
            arrays[name].copy() if batched else arrays[name][0].copy() for name in outputs
        )
        pullback = Pullback(self, call, outputs, shapes, wanted, batched, workers)
        return results if len(results) > 1 else results[0], pullback

    def _terms_of(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """The kernel's terms that gradients in these parameters need, even where they are zero."""
        return ()

    def _pull_parameters(self, bars: dict[str, Array]) -> dict[str, Array]:
        """(R, ...) gradients in the arm's parameters, from those in the kernel's."""
        if "stiffness" not in bars:
            return {}
        d = self._dimensions
        return {"stiffness": bars["stiffness"][:, :d, :d].swapaxes(1, 2), "anchor": bars["anchor"]}

    def _linearise(
        self, states: dict[str, Array], dt: float, workers: int | None
    ) -> tuple[Array, Array]:
        dt, size = _checks.time_step(dt), 2 * self.n_joints + self._muscles
        shape = size, size + (self._muscles or self.n_joints)
        work = size * self._work(self._model(FLOAT64), dt)
        both = self._evaluate("step_jacobian", states, shape, dt=dt, work=work, workers=workers)
        return both[..., :size], both[..., size:]

    def _state(self, name: str, value: ArrayLike, width: int | None = None) -> Array:
        return _checks.finite(name, _checks.coordinates(name, value, width or self.n_joints))

    def _evaluate(
        self,
        quantity: str,
        states: dict[str, Array],
        shape: tuple[int, ...],
        *,
        geometry_only: bool = False,
        dt: float = 0.0,
        work: int = 1,
        workers: int | None = 1,
        constants: dict[str, Array] | None = None,
    ) -> Array:
        """A quantity of this `shape` at each state. Rollouts that differ are the first axis."""
        real = states["q"].dtype
        model = self._model(real, geometry_only=geometry_only)
        states = {name: array for name, array in states.items() if array.shape[-1]}
        leads = [array.shape[:-1] for array in states.values()]
        if (not geometry_only and self.batch_size) or model.rows > 1:
            leads.append((self.batch_size or 1, *[1] * (max(map(len, leads)) - 1)))
        try:
            lead = leads[0] if len(leads) == 1 else np.broadcast_shapes(*leads)
        except ValueError:
            shapes = ", ".join(str(array.shape) for array in states.values())
            each = f", for {self.batch_size} rollouts" if self.batch_size else ""
            raise ValueError(f"shapes do not match: {shapes}{each}") from None
        _checks.size_within_limit("the result", (*lead, *shape))
        count = math.prod(lead)
        out = np.empty((count, math.prod(shape)), real)
        flat = {
            name: _checks.broadcast(name, array, (*lead, array.shape[-1])).reshape(
                -1, array.shape[-1]
            )
            for name, array in states.items()
        }

        def fill(part: slice, samples: int) -> None:
            arrays = {k: x[part].reshape(-1, samples, x.shape[-1]) for k, x in flat.items()}
            arrays |= constants or {}
            result = out[part].reshape(-1, samples, out.shape[-1])
            calls.in_chunks(
                lambda first, last: model.evaluate(quantity, arrays, result, dt, first, last),
                len(result),
                samples * work,
                workers,
            )

        whole = count if model.rows > 1 else count - count % _RUN if count > 64 * _RUN else 0
        if whole:
            fill(slice(whole), count // model.rows if model.rows > 1 else _RUN)
        if whole < count:
            fill(slice(whole, None), 1)
        return out.reshape(*lead, *shape)

    def _locate(self, quantity: str, q: ArrayLike, shape: tuple[int, ...]) -> Array:
        real = FLOAT32 if getattr(q, "dtype", None) == FLOAT32 else FLOAT64
        q = _checks.real_array("q", q, real)
        if q.shape[-1:] != (self.n_joints,):
            raise ValueError(f"q must have shape (..., {self.n_joints}), got {q.shape}")
        return self._evaluate(quantity, {"q": q}, shape, geometry_only=True)

    def tip(self, q: ArrayLike) -> Array:
        """The (..., d) position of the tip (m), where d is 2 for a planar arm and otherwise 3.

        A robot with several tips gives (..., tips, 3), here and in `jacobian` and `pose`.

        Parameters
        ----------
        q : (..., n) array
            float32 positions select float32 arithmetic.
        """
        found = self._double.small_evaluation("tip", q)
        if found is None:
            return self._locate("tip", q, (*self._tip_axes, self._dimensions))
        return found

    def jacobian(self, q: ArrayLike) -> Array:
        """The (..., d, n) derivative of `tip`: the tip's velocity is ``jacobian(q) @ v``.

        Parameters
        ----------
        q : (..., n) array
        """
        found = self._double.small_evaluation("jacobian", q)
        if found is None:
            return self._locate("jacobian", q, (*self._tip_axes, self._dimensions, self.n_joints))
        return found

    def joint_positions(self, q: ArrayLike) -> Array:
        """The (..., links + 1, d) positions of each joint and of the first tip (m), for drawing.

        Parameters
        ----------
        q : (..., n) array
        """
        links = len(self._structure.parents) if self._structure else self.n_joints
        return self._locate("skeleton", q, (links + 1, self._dimensions))
