"""Batches of quadratic programs whose torques are bounded."""

from __future__ import annotations

import numpy as np

from gar._checks import Array

_ITERATIONS = 18


def minimise_within(gram: Array, moment: Array, rows: Array, offset: Array, bound: Array) -> Array:
    """Minimise ``x' gram x / 2 - moment' x`` with ``|offset + rows' x| <= bound``.

    Shapes are (B, R, R), (B, R, 1), (B or 1, R, N), (B, N) and (N,). This is a primal-dual interior
    point method. Its bounds are very stiff springs, so it has an answer even if none can be met.
    SciPy's solvers take one problem at a time, at many times the cost.
    """
    x = np.linalg.solve(gram, moment)
    broken = np.flatnonzero((np.abs(offset + _apply(rows, x)) > bound).any(axis=1))
    if not broken.size:
        return x[:, :, 0]
    bounded = np.isfinite(bound)
    unit = np.where(bound > 0, bound, bound[bounded].max() or 1.0)[bounded]
    rows = (rows if len(rows) == 1 else rows[broken])[:, :, bounded] / unit
    sides = np.array([1.0, -1.0])[:, None, None]
    room = (bound[bounded] - sides * offset[broken][:, bounded]) / unit
    # The objective is scaled to fall by one without the bounds.
    size = np.abs(np.sum(x * moment, axis=1, keepdims=True))[broken] + 1e-30
    gram, moment = gram[broken] / size, moment[broken] / size

    y = np.zeros_like(moment)
    slack = np.maximum(room, 0.5)
    force = 1 / (slack * len(unit))
    for _ in range(_ITERATIONS):
        centre = 0.2 * np.mean(slack * force, axis=(0, 2), keepdims=True) + 1e-14
        stiffness = 1 / (slack / force + 1e-4)
        excess = sides * _apply(rows, y) - room - 1e-4 * force + centre / force
        push = (sides * (force + stiffness * excess)).sum(axis=0)
        step = np.linalg.solve(
            gram + (rows * stiffness.sum(axis=0)[:, None]) @ rows.swapaxes(1, 2),
            moment - gram @ y - rows @ push[:, :, None],
        )
        force_step = stiffness * (excess + sides * _apply(rows, step))
        slack_step = (centre - slack * force_step) / force - slack
        shrink = np.maximum(-slack_step / slack, -force_step / force).max(axis=(0, 2))
        length = (0.99 / np.maximum(shrink, 0.99))[:, None]
        y += length[:, :, None] * step
        slack += length * slack_step
        force += length * force_step
    x[broken] = y
    return x[:, :, 0]


def _apply(rows: Array, x: Array) -> Array:
    return (x.swapaxes(1, 2) @ rows)[:, 0]
