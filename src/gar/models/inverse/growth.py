"""Products of motion and posture, grown a factor at a time and kept greedily.

Accelerations, products of two speeds and the constant, each times sines and cosines of the joints,
hold the rigid-body dynamics of any chain.
"""

import itertools

import numpy as np

from gar import _core
from gar._checks import Array
from gar.models.inverse.samples import Samples
from gar.models.inverse.terms import Family, Term, Vocabulary, factor_table
from gar.settings import SETTINGS

_NEW_SHARE = 1e-11  # of a term's power, that those before it must leave unexplained
_RIDGE = 0.02  # times the unexplained share: small weights keep the fit sane far from its data
_LEAST_GAIN = 4  # in independent samples' worth of the error, that a term must remove
_SLOW = 0.85  # growth ends once a round leaves this share of the error


def grow(samples: Samples, vocabulary: Vocabulary, targets: Array, weights: Array) -> list[Term]:
    """The terms that explain (rows, n) targets under row weights."""
    n, postures = vocabulary.n, vocabulary.of(Family.POSTURE)
    essential = vocabulary.singles(Family.ACCELERATION)
    seeds = (
        vocabulary.singles(Family.CONSTANT, Family.POSITION, Family.VELOCITY, Family.DIRECTION)
        + essential
    )
    seeds += itertools.combinations_with_replacement(vocabulary.of(Family.VELOCITY), 2)
    most = int(min(SETTINGS.terms_per_joint * n, max(3 * n, samples.independent / 4)))
    cache: dict[Term, Array] = {}

    def values(terms: list[Term]) -> Array:
        if new := [term for term in terms if term not in cache]:
            factors = factor_table(new)
            rows = samples.terms(vocabulary.variables, factors)
            rows *= weights
            rows /= vocabulary.sizes[factors].prod(axis=1)[:, None]
            cache.update(zip(new, rows, strict=True))
        return np.array([cache[term] for term in terms])

    targets = targets * weights[:, None]
    total = error = np.square(targets).sum() + 1e-300
    motion_power = dict(zip(seeds, np.square(values(seeds)).sum(axis=1), strict=True))
    factors = samples.terms(vocabulary.variables, factor_table(vocabulary.singles(Family.POSTURE)))
    terms: list[Term] = []
    pool = seeds
    for attempt in range(SETTINGS.growth_rounds):
        pool = list(dict.fromkeys(essential + terms + pool))
        design = values(pool)
        gram, moment = design @ design.T, design @ targets
        motions = (tuple(factor for factor in term if factor not in postures) for term in pool)
        ridge = _RIDGE * error / total * bool(attempt)
        gram[np.diag_indices_from(gram)] += [ridge * motion_power[motion] for motion in motions]
        kept = _select(gram, moment, total, most, n, _LEAST_GAIN / samples.independent)
        terms = [pool[k] for k in kept]
        residual = targets - design[kept].T @ _solve(gram[np.ix_(kept, kept)], moment[kept])
        before, error = error, np.square(residual).sum()
        if error < (2 * SETTINGS.explained) ** 2 * total or (attempt and error > _SLOW * before):
            break
        # Candidates are a known term, or one a factor shorter, times one more factor.
        shorter = [t[:k] + t[k + 1 :] for t in terms for k in range(len(t)) if t[k] in postures]
        parents = list(dict.fromkeys(seeds + terms + shorter))
        pool = seeds + shorter[: most // 2]
        wanted = len(pool) + max(most, 8 * n)
        for flat in _by_promise(values(parents), factors, residual):
            parent, factor = parents[flat // len(postures)], postures[flat % len(postures)]
            if parent.count(factor) < 2:
                pool.append(tuple(sorted((*parent, factor))))
            if len(pool) == wanted:
                break
        for term in cache.keys() - {*parents, *pool}:
            del cache[term]
    return terms


def _by_promise(parents: Array, factors: Array, residual: Array) -> Array:
    """Flat (parent, factor) indices, from the product that correlates most with the residual."""
    parents, centred = (
        parents.astype(np.float32),
        (factors.T - factors.mean(axis=1)).astype(np.float32),
    )
    pulls = (centred[:, :, None] * residual[:, None].astype(np.float32)).reshape(len(centred), -1)
    correlation = np.square((parents @ pulls).reshape(len(parents), len(factors), -1)).sum(axis=2)
    scores = correlation / (np.square(parents) @ np.square(centred) + 1e-30)
    return np.argsort(-scores, axis=None, kind="stable")


def _solve(gram: Array, moment: Array) -> Array:
    return np.linalg.solve(gram + np.diag(1e-13 * np.diag(gram) + 1e-200), moment)


def _select(
    gram: Array, moment: Array, total: float, most: int, forced: int, least_gain: float
) -> list[int]:
    """Forward selection, then removal of what later choices made needless."""
    floor = (2 * SETTINGS.explained) ** 2 * total
    (columns,), (gains,) = _core.planning.forward_selection(
        gram[None], moment[None], most + most // 4, forced, _NEW_SHARE
    )
    lefts = total - np.append(0, gains.cumsum())
    idle = gains <= 0.25 * least_gain * np.maximum(lefts[:-1], floor)
    count = forced + int(np.append(idle[forced:], True).argmax())
    kept, left = columns[:count].tolist(), lefts[count]
    inverse = _solve(gram[np.ix_(kept, kept)], np.eye(count))
    fitted = inverse @ moment[kept]
    alive, diagonal = np.ones(count, bool), np.diag(inverse).copy()
    removed = np.empty((count, count))  # the inverse is that above, less removed.T @ removed
    for gone in range(count - forced):
        losses = np.full(count, np.inf)
        np.divide(np.square(fitted).sum(axis=1), diagonal, out=losses, where=alive)
        k = forced + int(losses[forced:].argmin())
        if count - gone <= most and losses[k] > least_gain * max(left, 10 * floor):
            break
        column = inverse[k] - removed[:gone, k] @ removed[:gone]
        fitted -= np.outer(column / column[k], fitted[k])
        removed[gone] = column / np.sqrt(abs(column[k]))
        diagonal -= removed[gone] ** 2
        alive[k] = False
        left += losses[k]
    return list(itertools.compress(kept, alive))
