"""Sparse regression of torque on movement.

Each term is a function of motion (an acceleration, a velocity, a product of two, a direction, or
one) times a product of sines and cosines. That family holds the rigid-body dynamics of any chain,
with gravity, springs and friction. Terms are grown a factor at a time and kept greedily.
"""

from __future__ import annotations

import itertools

import numpy as np

from gar._checks import Array
from gar.solvers.samples import Samples
from gar.solvers.selection import forward_selection
from gar.solvers.torque_model import Kind, Term, variable

_TERMS_PER_JOINT = 60
_EXPLAINED = 2e-3  # relative error at which the sampling of the movement dominates
_RIDGE = 0.1  # times the unexplained share


def regress(
    samples: Samples, inertia: Array, joint_types: tuple[str, ...]
) -> tuple[list[Term], Array]:
    """The chosen terms, and their (F, n) weights. `inertia` is a rough mass matrix."""
    count, each, n = samples.torques.shape
    # Errors are weighed as accelerations, so that light directions are fitted as well as heavy,
    # and relative to each movement's size, so that brisk ones do not drown out gentle ones.
    size = np.sqrt(np.mean(samples.states[2] ** 2, axis=(1, 2)))
    row_weights = np.repeat(1 / (size + np.median(size) + 1e-9), each)
    target = samples.torques.reshape(-1, n) @ np.linalg.inv(inertia).T * row_weights[:, None]
    unit = np.abs(target).max() or 1.0
    target /= unit
    total = np.square(target).sum() + 1e-300
    independent = 9 * count  # neighbouring samples of a movement share their errors
    most = min(_TERMS_PER_JOINT * n, max(3 * n, independent // 4))
    seeds = _seed_terms(n)
    postures = [
        variable(kind, j, n)
        for j in range(n)
        for kind in (
            [Kind.POSITION] if joint_types[j : j + 1] == ("prismatic",) else [Kind.COS, Kind.SIN]
        )
    ]
    motion_power = dict(
        zip(seeds, np.square(samples.terms(seeds) * row_weights).sum(axis=1), strict=True)
    )
    essential = [(variable(Kind.ACCELERATION, j, n),) for j in range(n)]
    terms: list[Term] = []
    pool, error = seeds, total
    for attempt in range(10):
        pool = list(dict.fromkeys(essential + terms + pool))
        design = samples.terms(pool)
        design *= row_weights
        gram, moment = design @ design.T, design @ target
        # Sines and cosines are bounded, so small weights keep the fit sane far from its data.
        motions = (tuple(factor for factor in term if factor not in postures) for term in pool)
        ridge = _RIDGE * error / total * bool(attempt)
        gram[np.diag_indices_from(gram)] += [ridge * motion_power[motion] for motion in motions]
        kept = _select(gram, moment, total, most, n, 4 / independent)
        terms = [pool[k] for k in kept]
        fitted = _solve(gram[np.ix_(kept, kept)], moment[kept])
        residual = target - design[kept].T @ fitted
        before, error = error, np.square(residual).sum()
        if error < _EXPLAINED**2 * total or (attempt and error > 0.85 * before):
            break
        residual *= row_weights[:, None] / row_weights.max()
        pool = _promising(samples, residual, terms, seeds, postures, _TERMS_PER_JOINT * n)
    return terms, unit * fitted @ inertia.T


class RoughFit:
    """A constant linear relation of torque and acceleration, once speed and posture are taken out.

    It is enough to compare actuators and to find the inertia.
    """

    def __init__(self, samples: Samples) -> None:
        n = samples.q0.shape[1]
        kinds = Kind.VELOCITY, Kind.COS, Kind.SIN
        self._others = samples.terms([(), *((variable(k, j, n),) for k in kinds for j in range(n))])
        # It holds best for small movements.
        travel = np.ptp(samples.states[0], axis=1).max(axis=1)
        self._weights = np.repeat(1 / (travel + 0.05), samples.states.shape[2]) ** 2
        self._others *= self._weights
        self._solver = _solve(self._others @ self._others.T, self._others)
        self._accelerations = self._remainder(samples.states[2])

    def _remainder(self, values: Array) -> Array:
        flat = values.reshape(-1, values.shape[2]) * self._weights[:, None]
        return flat - self._others.T @ (self._solver @ flat)

    def misfit(self, torques: Array) -> float:
        """The mean share of each joint's acceleration that the torques leave unexplained."""
        design, a = self._remainder(torques), self._accelerations
        left = a - design @ _solve(design.T @ design, design.T @ a)
        return float(np.mean(np.square(left).sum(axis=0) / (np.square(a).sum(axis=0) + 1e-200)))

    def inertia(self, torques: Array) -> Array:
        a = self._accelerations
        return _solve(a.T @ a, a.T @ self._remainder(torques)).T


def _seed_terms(n: int) -> list[Term]:
    kinds = Kind.ACCELERATION, Kind.VELOCITY, Kind.DIRECTION, Kind.POSITION, Kind.TRAVEL
    singles: list[Term] = [(variable(kind, j, n),) for kind in kinds for j in range(n)]
    speeds = [variable(Kind.VELOCITY, j, n) for j in range(n)]
    return [(), *singles, *itertools.combinations_with_replacement(speeds, 2)]


def _solve(gram: Array, moment: Array) -> Array:
    return np.linalg.solve(gram + np.diag(1e-13 * np.diag(gram) + 1e-200), moment)


def _select(
    gram: Array, moment: Array, total: float, most: int, forced: int, least_gain: float
) -> list[int]:
    """Forward selection, then removal of what later choices made needless."""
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
    return list(itertools.compress(kept, alive))


def _promising(
    samples: Samples,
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
