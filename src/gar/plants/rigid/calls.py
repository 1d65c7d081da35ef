"""What crosses into the rollout kernels, and how a batch is shared between threads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gar import _checks, _parallel
from gar._checks import Array

CHUNK_WORK = 300_000  # two-link steps: most of a millisecond, which repays starting a thread
_BLOCK = 64  # rollouts that fill the lanes of any build


class Feedback(NamedTuple):
    """A joint controller, as `Feedback` in _core/control.pxd describes it."""

    kp: Array  # (R, n), or (R, n * n) for matrices
    kd: Array
    delay: float = 0.0  # in steps
    lower: Array | None = None
    upper: Array | None = None
    added_inertia: Array | None = None


class Call(NamedTuple):
    """One batch of rollouts. The kernel finds its inputs and outputs in `arrays`, by name."""

    rows: int
    steps: int
    dt: float
    arrays: dict[str, Array]
    feedback: Feedback | None = None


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


def seeds(seed: Any, rows: int) -> Array:
    """A key for each rollout's noise, from one seed for the batch or from one for each."""
    if np.ndim(seed) == 0:
        return np.random.default_rng(seed).integers(2**63, size=rows, dtype=np.uint64)
    keys = np.asarray(seed)
    if keys.dtype.kind not in "iu" or keys.shape != (rows,):
        raise ValueError(
            f"seed must be a whole number, or one for each of the {rows} rollouts; got "
            f"{keys.dtype} of shape {keys.shape}"
        )
    return np.ascontiguousarray(keys, np.uint64)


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
    for name, rank in ranks.items():
        values = call.arrays.get(name)
        if values is None or np.isfinite([values.min(), values.max()]).all():
            continue
        if values.ndim == rank:
            excused = lost if len(values) == call.rows else lost.all(keepdims=True)
            values = np.where(excused.reshape(-1, *[1] * (rank - 1)), 0, values)
        _checks.finite(commands_name if name == "commands" else name, values)
