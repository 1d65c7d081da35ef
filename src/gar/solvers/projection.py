"""The careful step: least squares on each sequence's predicted response along one movement.

It costs a linear solve for each task, so it is kept for tasks that the shared projection of
`Basis` does not serve: those that stall, meet the torque limit, or ask for sparsity or low effort.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gar import _core
from gar._checks import Array
from gar.solvers.basis import Basis, mean_inertia
from gar.solvers.bounded import minimise_within
from gar.solvers.identification import Fit
from gar.solvers.problem import Options
from gar.solvers.selection import forward_selection

_MOST_GROWTH = 100


class Step(NamedTuple):
    coordinates: Array  # (B, R)
    coefficients: Array  # (B, K)
    miss: Array  # (B, T, n): the predicted error in joint space
    floor: Array  # (B,): its RMSE in the space of the task
    growth: Array  # (B,): how much larger the responses are than a free mass's


def node_states(states: Array) -> Array:
    """(3, B, T, n) states at evenly spread nodes, averaged so that fast wiggles do not alias."""
    steps = states.shape[2]
    count = min(max(steps // 4, 20), 400, steps)
    half = int(0.5 * steps / count)
    middles = np.linspace(0, steps - 1, count).round().astype(int)
    first, last = np.maximum(middles - half, 0), np.minimum(middles + half + 1, steps)
    sums = np.insert(states.cumsum(axis=2), 0, 0, axis=2)
    return (sums[:, :, last] - sums[:, :, first]) / (last - first)[:, None]


def transitions(impedance: Array, fit: Fit, dt: float, feedback: Array | None) -> Array:
    """The nodes of `_core.response.respond`, from (3, B, S, n, n) stiffness, damping and mass."""
    stiffness, damping, mass = np.clip(np.nan_to_num(impedance), -1e30, 1e30)
    # Far from its data the fit may lose the mass; keep at least a trace of the mean.
    typical = mean_inertia(fit, dt)
    relative = np.linalg.inv(typical) @ (mass + 0.5 * dt * damping)
    least = np.linalg.eigvals(relative).real.min(axis=-1)
    mass = (mass + np.maximum(0.02 - least, 0)[..., None, None] * typical) / dt**2
    if feedback is not None:
        # The controller acts half a step late, on average.
        kp, kd = map(np.diag, feedback)
        stiffness, damping = stiffness + kp, damping + kd - 0.5 * dt * kp
    drag = damping / (2 * dt)
    mobility = np.linalg.inv(mass + drag)
    return np.concatenate(
        [mobility @ (2 * mass - stiffness), mobility @ (drag - mass), mobility], -1
    )


def project(
    basis: Basis,
    nodes: Array,
    wanted: Array,
    shortfall: Array | float,
    base: Array,
    jacobians: Array | None,
    ridge: float,
    options: Options,
) -> Step:
    """The combination whose response is nearest that of `wanted` knot torques, plus `shortfall`.

    `base` is the (B, T, n) torque that it will be added to, for the effort and the limit.
    """
    batch, steps, n = wanted.shape
    responses = _core.response.respond(nodes, basis.knots, wanted)
    responses[..., -1] += shortfall
    if not -1e60 < responses.min() <= responses.max() < 1e60:
        responses = np.clip(np.nan_to_num(responses), -1e60, 1e60)
    swell = np.einsum("btjr,btjr->bt", responses[..., :-1], responses[..., :-1])
    swell = np.sqrt(swell / (n * np.sum(basis.gains**2)))
    growth = np.sqrt(np.mean(swell**2, axis=1))
    # Where errors explode, the linear prediction is worthless and would swamp the rest.
    if swell.max() > _MOST_GROWTH:
        excess = np.maximum.accumulate(swell, axis=1) / _MOST_GROWTH
        responses /= np.maximum(excess, 1)[:, :, None, None]
    seen = responses
    if jacobians is not None:
        # A trace of the joint error keeps a redundant arm from drifting.
        seen = np.concatenate([jacobians @ responses, 0.02 * responses], axis=2)
    size = steps * (n if jacobians is None else jacobians.shape[2])
    flat = seen.reshape(batch, -1, responses.shape[3])
    products = flat.swapaxes(1, 2) @ flat / size
    gram, moment = products[:, :-1, :-1], products[:, :-1, -1:]
    power = np.trace(gram, axis1=1, axis2=2)
    np.einsum("bii->bi", gram)[...] += (ridge + 1e-15 * power)[:, None]
    if options.effort:
        gram += options.effort / size * (basis.sequences @ basis.sequences.T)
        moment -= options.effort / size * (basis.sequences @ base.reshape(batch, -1, 1))

    span = _sparse_span(basis, gram, moment, options.max_primitives)
    solution = _within_limit(basis, gram, moment, span, base, options.limit)
    if span is None:
        coordinates = solution
        coefficients = (coordinates[:, None] @ basis.to_coefficients)[:, 0]
    else:
        coordinates = (solution[:, None] @ span.coordinates)[:, 0]
        coefficients = np.zeros((batch, len(basis.primitives)))
        np.add.at(coefficients, (np.arange(batch)[:, None], span.chosen), solution)
    mix = np.append(coordinates, np.full((batch, 1), -1.0), axis=1)[:, :, None]
    miss = (responses.reshape(batch, steps * n, -1) @ mix).reshape(batch, steps, n)
    seen_miss = miss if jacobians is None else (jacobians @ miss[..., None])[..., 0]
    floor = np.sqrt(np.square(seen_miss).sum(axis=(1, 2)) / size)
    return Step(coordinates, coefficients, miss, floor, growth)


class _Span(NamedTuple):
    chosen: Array  # (B, m) primitives
    coordinates: Array  # (B, m, R)


def _sparse_span(basis: Basis, gram: Array, moment: Array, most: int | None) -> _Span | None:
    atoms = basis.primitives
    if most is None or most >= len(atoms):
        return None
    picks = list(forward_selection(atoms @ gram @ atoms.T, atoms @ moment, most))
    chosen, gains = (np.transpose(column) for column in zip(*picks, strict=True))
    return _Span(chosen, atoms[chosen] * (gains > 0)[:, :, None])


def _within_limit(
    basis: Basis, gram: Array, moment: Array, span: _Span | None, base: Array, limit: Array
) -> Array:
    """The best coordinates, or the best weights on a sparse span."""
    sequences = basis.sequences[None]
    if span is not None:
        gram = span.coordinates @ gram @ span.coordinates.swapaxes(1, 2)
        diagonal = np.einsum("bii->bi", gram)
        diagonal += 1e-13 * diagonal + (diagonal == 0)
        moment, sequences = span.coordinates @ moment, span.coordinates @ sequences
    offset = base.reshape(len(base), -1)
    return minimise_within(gram, moment, sequences, offset, np.tile(limit, base.shape[1]))
