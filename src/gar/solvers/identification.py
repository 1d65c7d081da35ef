"""Fits a `TorqueModel` to a library's own torques and movements. No plant parameter is read.

Each term is a function of motion (an acceleration, a velocity, a product of two, a direction, or
one) times a product of sines and cosines. That family holds the rigid-body dynamics of any chain,
with gravity, springs and friction. Terms are grown a factor at a time and kept greedily.
"""

from __future__ import annotations

import dataclasses
import itertools

import numpy as np

from gar import _core
from gar._checks import Array
from gar.library import Group, Library
from gar.solvers.selection import forward_selection
from gar.solvers.torque_model import (
    Kind,
    Term,
    TorqueModel,
    factor_table,
    knot_torques,
    linearise,
    variable,
)

_SAMPLES_EACH = 16
_MOST_SAMPLES = 6000
_TERMS_PER_JOINT = 60
_EXPLAINED = 2e-3  # relative error at which the sampling of the movement dominates
_OLD_WEIGHT = 1e-3  # of samples from before the plant changed
_NOISE_SHARE = 0.02  # of the accelerations, that smoothing may leave


@dataclasses.dataclass(frozen=True)
class Fit:
    """What a library says about its plant."""

    model: TorqueModel
    error: float  # relative to the torques
    holds: bool  # whether posture alone accounts for a real share of the torque
    impedance: Array  # (3, n, n): the mean stiffness, damping and mass
    torque_scale: Array  # (n,)
    correction_factors: Array  # the terms that each task may reweigh from its own trials
    correction_scale: Array  # (F,): their typical sizes

    @property
    def doubt(self) -> float:
        """From 0 to 1: how little the model can be trusted away from its data."""
        return min(100 * self.error, 1.0) + 0.01


def identify(library: Library) -> Fit:
    return library.derived("fit", lambda: _identify(library))


def holding_model(library: Library) -> TorqueModel | None:
    """The fitted model, if the plant needs torque to stay still."""
    if library.gravity == "none":
        return None
    fit = identify(library)
    return fit.model if fit.holds else None


@dataclasses.dataclass(frozen=True)
class _Samples:
    states: Array  # (3, K, S, n), for K primitives in order of age
    q0: Array
    torques: Array  # (K, S, n)

    def terms(self, terms: list[Term]) -> Array:
        """(F, K * S) values."""
        values = _core.response.terms(self.states, self.q0, factor_table(terms))
        return values.swapaxes(0, 1).reshape(len(terms), -1)


def _identify(library: Library) -> Fit:
    n = library.n_joints
    samples = _sample(library)
    scale = _rms(samples.torques, (0, 1))
    scale = np.maximum(scale, 1e-3 * scale.max() or 1.0)
    size = _rms(samples.torques / scale, (1, 2))
    # Brisk movements should not drown out gentle ones.
    weights = 1 / (size + np.median(size) + 1e-9)
    model = _regress(samples, scale, weights, library.joint_types)
    if changed := _change_point(model(samples.states, samples.q0), samples.torques):
        weights[:changed] *= np.sqrt(_OLD_WEIGHT)
        model = _regress(samples, scale, weights, library.joint_types)

    at_rest = samples.states * np.array([1.0, 0, 0])[:, None, None, None]
    holds = _rms(model(at_rest, samples.q0) / scale, None) > 0.05
    recent = slice(max(changed, len(weights) - 32), None)
    impedance = linearise(model, samples.states[:, recent, ::4], samples.q0[recent])
    kinds = Kind.ACCELERATION, Kind.VELOCITY, Kind.TRAVEL, Kind.DIRECTION
    adjustable: list[Term] = [*((variable(kind, j, n),) for kind in kinds for j in range(n)), ()]
    return Fit(
        model,
        float(_rms((model(samples.states, samples.q0) - samples.torques)[changed:] / scale, None)),
        bool(holds),
        impedance.mean(axis=(1, 2)),
        scale,
        factor_table(adjustable),
        _rms(samples.terms(adjustable), 1) + 1e-3,
    )


def _rms(values: Array, axis: int | tuple[int, ...] | None) -> Array:
    return np.sqrt(np.mean(values**2, axis))


def _sample(library: Library) -> _Samples:
    n, count = library.n_joints, len(library)
    each = max(_SAMPLES_EACH, min(100, 1000 // count))
    states, torques = np.empty((3, count, each, n)), np.empty((count, each, n))
    for group in library.groups():
        q, u = _smoothed(group)
        motion = _core.response.differentiate(q, group.stack("v0"), group.dt)
        # Each primitive is sampled at other moments. A first step is left out if there are more.
        first = min(1, u.shape[1] - 1)
        phase = (np.arange(each) + (0.618 * group.indices % 1)[:, None]) / each
        at = np.arange(len(q))[:, None], first + (phase * (u.shape[1] - first)).astype(int)
        states[:, group.indices] = motion[:, at[0], at[1]]
        torques[group.indices] = knot_torques(u)[at]
    newest = slice(-(_MOST_SAMPLES // each), None)
    return _Samples(states[:, newest], library.starts[newest], torques[newest])


def _smoothed(group: Group) -> tuple[Array, Array]:
    """Movements and torques through one binomial filter, as wide as the noise demands."""
    q, u = group.stack("movement"), group.stack("torques")
    if group.steps < 16:
        return q, u
    for _ in range(min(group.steps // 8, 400)):
        curvature = np.diff(q, 2, axis=1)
        # Noise dominates the differences of what a smooth movement makes of its accelerations.
        roughness = np.median(np.abs(np.diff(curvature, 2, axis=1)))
        if roughness <= _NOISE_SHARE * np.median(np.abs(curvature)):
            break
        q, u = (0.25 * (x[:, 2:] + x[:, :-2]) + 0.5 * x[:, 1:-1] for x in (q, u))
    return q, u


def _change_point(predicted: Array, torques: Array) -> int:
    """The first primitive learned since the plant last changed clearly, or zero."""
    wanted, given = np.square(torques).sum(axis=1), np.square(predicted).sum(axis=1)
    balance = (wanted - given) / (wanted + given + 1e-300)
    start = 0
    while len(balance) - start >= 8:
        recent = balance[start:] - balance[start:].mean(axis=0)
        count = len(recent)
        before = np.arange(1, count)[:, None]
        between = np.cumsum(recent, axis=0)[:-1] ** 2 * count / (before * (count - before))
        within = ((recent**2).sum(axis=0) - between) / (count - 2) + 0.01**2
        # The newest two are too few to tell a change from an unusual movement.
        evidence = (between / within).max(axis=1)[:-2]
        if evidence.max() < 50:
            break
        start += 1 + int(evidence.argmax())
    return start


def _regress(
    samples: _Samples, scale: Array, weights: Array, joint_types: tuple[str, ...]
) -> TorqueModel:
    count, each, n = samples.torques.shape
    row_weights = np.repeat(weights, each)
    # Errors are weighed as accelerations, so that light directions are fitted as well as heavy.
    inertia = _rough_inertia(samples, scale)
    target = (samples.torques / scale).reshape(-1, n) @ np.linalg.inv(inertia)
    target *= row_weights[:, None]
    total = np.square(target).sum() + 1e-300
    # Neighbouring samples of a movement share their errors.
    independent = 8 * np.sum(weights > 0.1 * weights.max()) + count
    most = int(min(_TERMS_PER_JOINT * n, max(3 * n, independent / 4)))
    seeds = _seed_terms(n)
    postures = [
        variable(kind, j, n)
        for j in range(n)
        for kind in (
            [Kind.POSITION] if joint_types[j : j + 1] == ("prismatic",) else [Kind.COS, Kind.SIN]
        )
    ]
    essential = [(variable(Kind.ACCELERATION, j, n),) for j in range(n)]
    terms: list[Term] = []
    pool, error = seeds, total
    for _ in range(10):
        pool = list(dict.fromkeys(essential + terms + pool))
        design = samples.terms(pool) * row_weights
        gram, moment = design @ design.T, design @ target
        kept, left = _select(gram, moment, total, most, n, 4 / independent)
        terms = [pool[k] for k in kept]
        fitted = _solve(gram[np.ix_(kept, kept)], moment[kept])
        if left < _EXPLAINED**2 * total or left > 0.85 * error:
            break
        error = left
        residual = (target - design[kept].T @ fitted) * row_weights[:, None]
        pool = _promising(samples, residual, terms, seeds, postures, _TERMS_PER_JOINT * n)
    return TorqueModel(factor_table(terms), np.ascontiguousarray(fitted @ inertia * scale))


def _rough_inertia(samples: _Samples, scale: Array) -> Array:
    """The (n, n) scaled torques per acceleration of a constant fit, kept well invertible."""
    n = len(scale)
    kinds = Kind.ACCELERATION, Kind.VELOCITY, Kind.COS, Kind.SIN
    design = samples.terms([*((variable(kind, j, n),) for kind in kinds for j in range(n)), ()])
    slopes = _solve(design @ design.T, design @ (samples.torques / scale).reshape(-1, n))
    return well_conditioned(slopes[:n])


def well_conditioned(matrix: Array) -> Array:
    left, sizes, right = np.linalg.svd(matrix)
    return left * np.maximum(sizes, 1e-3 * sizes[0] or 1.0) @ right


def _seed_terms(n: int) -> list[Term]:
    kinds = Kind.ACCELERATION, Kind.VELOCITY, Kind.DIRECTION, Kind.POSITION, Kind.TRAVEL
    singles: list[Term] = [(variable(kind, j, n),) for kind in kinds for j in range(n)]
    speeds = [variable(Kind.VELOCITY, j, n) for j in range(n)]
    return [(), *singles, *itertools.combinations_with_replacement(speeds, 2)]


def _solve(gram: Array, moment: Array) -> Array:
    return np.linalg.solve(gram + np.diag(1e-13 * np.diag(gram) + 1e-200), moment)


def _select(
    gram: Array, moment: Array, total: float, most: int, forced: int, least_gain: float
) -> tuple[list[int], float]:
    """Forward selection, then removal of what later choices made needless; and the error left."""
    kept: list[int] = []
    left = total
    floor = _EXPLAINED**2 * total
    for column, gain in forward_selection(gram[None], moment[None], most + most // 4, forced):
        if len(kept) >= forced and gain[0] <= 0.25 * least_gain * max(left, floor):
            break
        kept.append(int(column[0]))
        left -= gain[0]
    inverse = _solve(gram[np.ix_(kept, kept)], np.eye(len(kept)))
    fitted = inverse @ moment[kept]
    alive = np.ones(len(kept), bool)
    while alive.sum() > forced:
        losses = np.full(len(kept), np.inf)
        np.divide(np.square(fitted).sum(axis=1), np.diag(inverse), out=losses, where=alive)
        k = forced + int(losses[forced:].argmin())
        if alive.sum() <= most and losses[k] > least_gain * max(left, 10 * floor):
            break
        share = inverse[:, k] / inverse[k, k]
        fitted -= np.outer(share, fitted[k])
        inverse -= np.outer(share, inverse[k])
        alive[k] = False
        left += losses[k]
    return list(itertools.compress(kept, alive)), left


def _promising(
    samples: _Samples,
    residual: Array,
    terms: list[Term],
    seeds: list[Term],
    postures: list[int],
    count: int,
) -> list[Term]:
    """Untried terms that correlate with the residual: a known term times one more factor."""
    shortened = [
        term[:k] + term[k + 1 :] for term in terms for k in range(len(term)) if term[k] in postures
    ]
    parents = list(dict.fromkeys(seeds + terms + shortened))
    values = samples.terms(parents).astype(np.float32)
    factors = samples.terms([(factor,) for factor in postures]).astype(np.float32).T
    factors -= factors.mean(axis=0)
    pulls = (factors[:, :, None] * residual[:, None].astype(np.float32)).reshape(len(factors), -1)
    correlation = np.square((values @ pulls).reshape(len(parents), len(postures), -1)).sum(axis=2)
    scores = correlation / (np.square(values) @ np.square(factors) + 1e-30)
    found = dict.fromkeys(seeds + shortened[: count // 2])
    wanted = len(found) + count
    for flat in np.argsort(-scores, axis=None, kind="stable"):
        parent, factor = parents[flat // len(postures)], postures[flat % len(postures)]
        if parent.count(factor) < 2:
            found[tuple(sorted((*parent, factor)))] = None
        if len(found) == wanted:
            break
    return list(found)
