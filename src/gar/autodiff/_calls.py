"""Users' rollouts and steps as calls of the kernel, whichever library holds the arrays."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gar import _checks, _core, _parallel
from gar.plants.rigid import calls
from gar.plants.rigid.stepping import SteppingArm

Names = tuple[str, ...]

_MUSCLE_OUTPUTS = ("a", "muscle_lengths", "muscle_velocities", "muscle_forces")
# The outputs that a pullback reads.
RECORD = frozenset({"positions", "velocities", "activations", "applied", "q", "v", "a"})


class Framework(NamedTuple):
    leading: Callable[[Any], Any]  # as an array of float32 or float64, whichever is nearer
    like: Callable[[Any, Any], Any]  # the first as an array of the second's type
    broadcast: Callable[[Any, tuple[int, ...]], Any]
    # Takes the arm, dt, the inputs by name, the outputs that are wanted, all that a pullback may
    # need, and the workers. Returns the wanted outputs.
    run: Callable[[SteppingArm, float, dict[str, Any], Names, Names, int | None], Any]
    counters: Callable[[Any, tuple[int, ...]], Any]  # from a seed, for a batch of this shape


def rollout(
    framework: Framework,
    arm: Any,
    q0: Any,
    commands: Any,
    dt: float,
    *,
    seed: Any = None,
    velocities: bool = False,
    activations: bool = False,
    workers: int | None = None,
    **given: Any,
) -> Any:
    _require_arm(arm)
    known = ("v0", "tip_force", "reference", "gains", "nominal", *["a0"] * bool(arm._muscles))
    for name in [*given, *["activations"] * (activations and not arm._muscles)]:
        if name not in known:
            raise TypeError(f"the rollout of a {type(arm).__name__} takes no {name}=")
    if workers is not None:
        _parallel.worker_count(workers)
    arm._require_controller(given.get("reference"))
    commands = framework.leading(commands)
    steps = arm._shape.steps_in("commands", commands.shape, most_axes=32)
    given = {"q0": q0, "commands": commands} | given
    given = {name: framework.like(x, commands) for name, x in given.items() if x is not None}
    arrays, tails = arm._shape.arranged(given, steps, 32), arm._shape.of_inputs(steps)
    lead = _common([tuple(x.shape[: -len(tails[k])]) for k, x in arrays.items()], arm.batch_size)
    if arm._noisy:
        arrays["counter0"] = framework.like(framework.counters(seed, lead), commands)
    arrays = {name: framework.broadcast(x, (*lead, *tails[name])) for name, x in arrays.items()}
    wanted = ("positions", *["velocities"] * bool(velocities), *["activations"] * bool(activations))
    record = ("positions", "velocities", *["activations"] * bool(arm._muscles))
    record += ("applied",) * (arm._noisy or arm._has_feedback or "gains" in arrays)
    results = framework.run(arm, _checks.time_step(dt), arrays, wanted, record, workers)
    return tuple(results) if len(wanted) > 1 else results[0]


def counters(seed: Any, lead: tuple[int, ...]) -> Any:
    return calls.counters(seed, math.prod(lead), np.float32).reshape(*lead, calls.COUNTER_DIGITS)


def _common(leads: list[tuple[int, ...]], batch_size: int | None) -> tuple[int, ...]:
    """The broadcast of these shapes, in plain Python, which `torch.compile` can follow."""
    common = [batch_size] if batch_size else []
    for lead in leads:
        common = [1] * (len(lead) - len(common)) + common
        for axis in range(-len(lead), 0):
            if common[axis] == 1:
                common[axis] = lead[axis]
            elif lead[axis] != 1 and lead[axis] != common[axis]:
                each = f", for an arm with {batch_size} rollouts" if batch_size else ""
                raise ValueError(f"batch sizes differ: {', '.join(map(str, leads))}{each}")
    return tuple(common)


def step(
    framework: Framework,
    arm: Any,
    state: Any,
    commands: Any,
    dt: float,
    reference: Any,
    tip_force: Any,
) -> Any:
    _require_arm(arm)
    arm._require_state(state)
    q = framework.leading(state.q)
    given = {"commands": framework.like(commands, q)}
    if reference is not None:
        given["reference"] = framework.like(reference, q)
    if tip_force is not None:
        given["tip_force"] = framework.like(tip_force, q)
    lead, arrays = tuple(q.shape[:-1]), {}
    for name, (array, tail) in arm._step_inputs(state, given, 32).items():
        array = framework.like(array, q)
        shape = (*lead, *tail)
        arrays[name] = array if array.shape == shape else framework.broadcast(array, shape)
    counts = "counter0" in arrays
    wanted = ("q", "v", "tip", "tip_velocity", *["counter"] * counts)
    wanted += _MUSCLE_OUTPUTS if arm._muscles else ("memory",) * arm._has_feedback
    record = (*wanted, *["applied"] * counts)
    fields = list(framework.run(arm, _checks.time_step(dt), arrays, wanted, record, 1))
    if not counts:
        fields.insert(4, framework.like(state.counter, q))
    if len(fields) == 5:
        fields.append(framework.like(state.memory, q))
    return arm._STATE(*fields)


def _require_arm(arm: Any) -> None:
    if not isinstance(arm, SteppingArm):
        raise TypeError(
            f"gradients need a TwoLinkArm, Robot or MuscleArm, got {type(arm).__name__}"
        )


def pullback_names(
    inputs: Names, outputs: Names, given: list[bool], needed: list[bool]
) -> tuple[Names, Names]:
    """The cotangents of the outputs that are `given`, and the inputs that are `needed`."""
    return _cotangents(outputs, given), _cotangents(inputs, needed)


def _cotangents(names: Names, chosen: list[bool]) -> Names:
    return tuple(
        name + "_bar"
        for name, flag in zip(names, chosen, strict=True)
        if flag and name not in ("counter0", "counter", "applied")
    )


def _extent(inputs: dict[str, tuple[int, ...]]) -> tuple[int, int]:
    """The steps, and the rows of the controller's memory."""
    commands = inputs["commands"][len(inputs["q0"]) - 1 :]
    return commands[0] if len(commands) == 2 else 1, inputs.get("memory0", (0, 0))[-2]


def output_shapes(
    arm: SteppingArm, inputs: dict[str, tuple[int, ...]], outputs: Names
) -> list[tuple[int, ...]]:
    (steps, memory), (n, m, muscles, d) = _extent(inputs), arm._shape
    tails = dict.fromkeys(_MUSCLE_OUTPUTS, (muscles,)) | {
        **dict.fromkeys(("positions", "velocities"), (steps + 1, n)),
        **dict.fromkeys(("tip", "tip_velocity"), (*arm._tip_axes, d)),
        **dict.fromkeys(("q", "v"), (n,)),
        "activations": (steps + 1, muscles),
        "applied": (steps, m),
        "memory": (memory, n),
        "counter": (calls.COUNTER_DIGITS,),
    }
    return [
        inputs[name.removesuffix("_bar")]
        if name.endswith("_bar")
        else (*inputs["q0"][:-1], *tails[name])
        for name in outputs
    ]


class Program(NamedTuple):
    kernel: Any
    code: bytes
    shapes: list[tuple[int, ...]]  # of the outputs
    threads: int  # that are worth starting
    arm: SteppingArm  # which must outlive a compiled graph's pullback


@functools.lru_cache(maxsize=32)
def program(
    arm: SteppingArm,
    single: bool,
    dt: float,
    inputs: Names,
    shapes: tuple[tuple[int, ...], ...],
    outputs: Names,
    workers: int | None,
) -> Program:
    """What the kernel needs to fill these outputs from inputs of these names and shapes."""
    given = dict(zip(inputs, map(tuple, shapes), strict=True))
    steps, memory = _extent(given)
    model = arm._model(_checks.FLOAT32 if single else _checks.FLOAT64)
    each = steps * arm._work(model, dt) * (3 if outputs[0].endswith("_bar") else 1)
    if "memory0" in given:
        arm._require_memory(model, memory, dt)
    made, batch = output_shapes(arm, given, outputs), len(given["q0"]) - 1
    share = math.ceil(calls.CHUNK_WORK / each) * math.prod(made[-1][batch:])
    threads = _parallel.worker_count(workers)
    return Program(
        _core.dynamics32 if single else _core.dynamics64,
        model.program(dt, steps, memory, inputs + outputs, threads, share),
        made,
        min(threads, math.prod(made[-1]) // share),
        arm,
    )
