"""What crosses into the rollout kernels, and how a batch is shared between threads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gar import _checks, _parallel
from gar._checks import Array

CHUNK_WORK = 300_000  # two-link steps: most of a millisecond, which repays starting a thread
_BLOCK = 64  # rollouts that fill the lanes of any build
_KEY_SHIFTS = np.array([0, 22, 44], np.uint64)  # as in _core/job.pxd
COUNTER_DIGITS = 5


class Call(NamedTuple):
    """One batch of rollouts. The kernel finds its inputs and outputs in `arrays`, by name."""

    rows: int
    steps: int
    dt: float
    arrays: dict[str, Array]


class Sizes(NamedTuple):
    joints: int
    commands: int
    muscles: int
    dimensions: int  # of a tip

    def of_inputs(self, steps: int) -> dict[str, tuple[int, ...]]:
        """The shape of each array that one rollout may take, as the kernel has it."""
        n, m, states = self.joints, self.commands, 2 * self.joints + self.muscles
        return {
            "q0": (n,),
            "v0": (n,),
            "a0": (self.muscles,),
            "counter0": (COUNTER_DIGITS,),
            "commands": (steps, m),
            "reference": (steps + 1, n),
            "tip_force": (steps, self.dimensions),
            "gains": (steps, m * states),
            "nominal": (steps, states),
        }

    def steps_in(self, name: str, shape: tuple[int, ...], most_axes: int = 3) -> int:
        m = self.commands
        if not 2 <= len(shape) <= most_axes or shape[-1] != m or not shape[-2]:
            raise ValueError(
                f"{name} must have shape (batch, steps, {m}) or (steps, {m}) with at least one "
                f"step, got {tuple(shape)}"
            )
        if shape[-2] > _checks.MAX_STEPS:
            raise ValueError(f"{shape[-2]} steps is past the limit of {_checks.MAX_STEPS}")
        return shape[-2]

    def arranged(self, given: dict[str, Any], steps: int, batch_axes: int = 1) -> dict[str, Any]:
        """A rollout's inputs, of any array library, checked and in the kernel's shapes.

        One that is the same at every step keeps a single row.
        """
        if ("gains" in given) != ("nominal" in given):
            raise ValueError("give gains= and nominal= together")
        tails, arrays = self.of_inputs(steps), {}
        for name, array in given.items():
            shape, tail = tuple(array.shape), tails[name]
            timed = len(tail) == 2
            if name == "gains":
                tail = (steps, self.commands, tail[1] // self.commands)
            if timed and len(shape) == len(tail) - 1:
                array = array[None]
            if name == "nominal" and array.shape[-2:-1] == (steps + 1,):
                array = array[..., :-1, :]
            lead, own = array.shape[: -len(tail)], tuple(array.shape[-len(tail) :])
            if len(lead) > batch_axes or not (own == tail or (timed and own == (1, *tail[1:]))):
                each = ", ".join(map(str, tail))
                raise ValueError(f"{name} must have shape (batch, {each}) or {tail}, got {shape}")
            arrays[name] = array.reshape(*lead, own[0], -1) if name == "gains" else array
        return arrays


def in_chunks(work: Callable[[int, int], Any], rows: int, each: int, workers: int | None) -> list:
    """The results of `work(first, last)` over `rows` rollouts, which cost `each` two-link steps."""
    if rows * each <= CHUNK_WORK:
        if workers is not None and workers != 1:
            _parallel.worker_count(workers)
        return [work(0, rows)]
    threads, results = _parallel.worker_count(workers), []
    # Threads that start in one huge page of the output would wait on each other's fault.
    share = min(max(rows * each // (8 * threads), CHUNK_WORK // 2), 2**23)
    size = rows if threads == 1 else max(share // (each * _BLOCK), 1) * _BLOCK
    _parallel.for_each(
        lambda first: results.append(work(first, min(first + size, rows))),
        range(0, rows, size),
        threads,
    )
    return results


def counters(seed: Any, rows: int, real: Any) -> Array:
    """Each rollout's counter at its start, from one seed for the batch or from one for each."""
    keys = np.asarray(seed)
    if keys.ndim == 0:
        keys = np.random.default_rng(seed).integers(2**63, size=rows, dtype=np.uint64)
    elif keys.dtype.kind not in "iu" or keys.shape != (rows,):
        raise ValueError(
            f"seed must be a whole number, or one for each of the {rows} rollouts; got "
            f"{keys.dtype} of shape {keys.shape}"
        )
    digits = np.zeros((rows, COUNTER_DIGITS), real)
    digits[:, :3] = keys.astype(np.uint64)[:, None] >> _KEY_SHIFTS & np.uint64(2**22 - 1)
    return digits


def blame_inputs(call: Call, commands_name: str) -> None:
    """Bad input always looks like divergence, so only after one is it worth a pass to find it.

    A row of a batch that starts as NaN is no fault: it diverged in an earlier call.
    """
    lost = np.zeros(call.rows, bool)
    for name in "q0", "v0", "a0":
        state = call.arrays.get(name)
        if state is not None and state.ndim == 2:
            lost |= np.isnan(state).any(axis=1)
    ranks = {"q0": 2, "v0": 2, "a0": 2, "commands": 3, "tip_force": 3, "reference": 3}
    for name, rank in (ranks | {"gains": 3, "nominal": 3}).items():
        values = call.arrays.get(name)
        if values is None or np.isfinite([values.min(), values.max()]).all():
            continue
        if values.ndim == rank:
            excused = lost if len(values) == call.rows else lost.all(keepdims=True)
            values = np.where(excused.reshape(-1, *[1] * (rank - 1)), 0, values)
        _checks.finite(commands_name if name == "commands" else name, values)
