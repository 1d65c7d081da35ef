"""The rigid-body dynamics of a chain of revolute joints, from a log alone.

Fix two unit vectors in each link, across its axis. Whatever the lengths and masses, the kinetic
energy is a quadratic form in their velocities, and the potential is linear in them. So only the
`joints` need a search. Each is a zero and a twist, as in Denavit and Hartenberg, and the logarithm
of a gain, since a log may hold motor currents.
"""

import itertools

import numpy as np

from gar._checks import Array
from gar.models.inverse.terms import Family, Term, Vocabulary
from gar.settings import SETTINGS

LONGEST = 7  # joints: each one more makes five times the products
_MOST_TERMS = 2000  # which bounds the time of a prediction
_ROWS = 200  # at most, on which the axes are searched
_BEAM = 3  # chains that stay in the search at each link
_RIDGE = 1e-5  # of the mean power of a term
# The next axis is parallel to a joint's own, opposed, or square to it.
_TURNS = [(0, 0), (0, np.pi), *((zero, np.pi / 2) for zero in np.arange(8) * np.pi / 4)]
# The waves 1, cos, sin, cos sin and sin sin: their rough sizes, and their derivatives among them.
_SIZES = np.sqrt(0.5) ** np.array([0, 1, 1, 2, 2])
_RATES = np.array([[0] * 5, [0, 0, -1, 0, 0], [0, 1, 0, 0, 0], [1, 0, 0, 0, -2], [0, 0, 0, 2, 0]])


def _links(joints: Array, q: Array) -> tuple[Array, Array]:
    """The links' (rows, 2 n, 3) vectors and (rows, n, 1, 3) axes."""
    x, y, z = np.eye(3)[:, :, None] * np.ones(len(q))
    frames = []
    for angle, (zero, twist, _) in zip(q.T, joints, strict=False):
        cos, sin = np.cos(angle - zero), np.sin(angle - zero)
        x, y = cos * x + sin * y, cos * y - sin * x
        frames.append((x, y, z))
        y, z = np.cos(twist) * y + np.sin(twist) * z, np.cos(twist) * z - np.sin(twist) * y
    axes = np.transpose(frames, (3, 0, 1, 2))
    return axes[:, :, :2].reshape(len(q), -1, 3), axes[:, :, 2:]


def _slopes(vectors: Array, axes: Array) -> Array:
    """(rows, n, 2 n, 3): how each joint moves each vector."""
    moved = np.tri(axes.shape[1]).repeat(2, 0).T[..., None]
    return vectors[:, None] @ np.cross(axes, np.eye(3)) * moved


def _torques(joints: Array, q: Array, v: Array, a: Array) -> Array:
    """(rows, n, K): of each pair's kinetic energy, and then of each vector's potential."""
    n, h = len(joints), 1e-4
    before, now, after = (_links(joints, q + t * v + t * t / 2 * a) for t in (-h, 0, h))
    slopes = _slopes(*now)
    pairs = slopes @ (before[0] - 2 * now[0] + after[0]).swapaxes(1, 2)[:, None] / h**2
    i, k = np.triu_indices(2 * n)
    return np.dstack([pairs[..., i, k] + pairs[..., k, i], 9.81 * slopes.reshape(len(q), n, -1)])


def fit_chain(states: Array, own: Array, efforts: Array, trust: Array) -> tuple[Array, Array]:
    """The (n, 3) joints and the weights of `_torques` that explain (rows, n) efforts.

    `states` is (3, rows, n), and `own` holds the (rows, n, K) terms that each joint has to itself.
    """
    n, sparse = efforts.shape[1], -(-len(efforts) // _ROWS)

    def fit(joints: Array, step: int = sparse) -> tuple[Array, Array]:
        used = np.s_[::step, : len(joints), None]
        basis = np.linalg.qr((own[used[:2]] * trust[used]).swapaxes(0, 1))[0]
        torques = _torques(joints, *states[:, ::step]) * np.exp(joints[:, 2:])
        both = (np.dstack([torques, efforts[used]]) * trust[used]).swapaxes(0, 1)
        both = np.vstack(both - basis @ (basis.swapaxes(1, 2) @ both))
        gram = both[:, :-1].T @ both
        ridge = (_RIDGE * np.diag(gram).mean() + 1e-200) * np.eye(len(gram))
        weights = np.linalg.solve(gram[:, :-1] + ridge, gram[:, -1])
        return both @ np.append(weights, -1), weights

    beam = [np.zeros((1, 3))]
    # The first zero would only turn gravity, whose direction is free.
    for options in [_TURNS[:3], *[_TURNS] * (n - 2)]:
        longer = [np.insert(joints, -1, (*turn, 0), 0) for joints in beam for turn in options]
        beam = sorted(longer, key=lambda joints: np.square(fit(joints)[0]).sum())[:_BEAM]

    def misses(change: Array) -> Array:
        # The change is a miss too, so that what the log leaves open stays as it is.
        return np.append(fit(beam[0] + change.reshape(n, 3))[0], change)

    from scipy.optimize import least_squares

    change = least_squares(misses, np.zeros(3 * n), ftol=0.01, max_nfev=15).x
    joints = beam[0] + change.reshape(n, 3)
    return joints, fit(joints, 1)[1]


def _series(joints: Array, weights: Array) -> tuple[Array, Array]:
    """(motions, n, waves of each joint...) weights: of gravity, and of inertia."""
    n = len(joints)

    def slopes(counts: list[int]) -> Array:
        grid = itertools.product(*(np.arange(count) * 2 * np.pi / count for count in counts))
        return _slopes(*_links(joints, np.array([*grid]) + joints[:, 0]))

    def in_waves(values: Array, counts: list[int]) -> Array:
        for count in counts:
            cos, sin = (f(np.arange(count) * 2 * np.pi / count) for f in (np.cos, np.sin))
            waves = [cos**0, cos, sin, cos * sin, sin * sin][:count]
            values = values.reshape(count, -1).T @ np.linalg.inv(waves)
        return values.reshape(-1, n, *counts)

    form = np.zeros((2 * n, 2 * n))
    form[np.triu_indices(2 * n)] = weights[: -6 * n]
    coarse, fine = [3] * n, [1] + [5] * (n - 1)  # no inertia depends on the first joint
    gravity = in_waves(9.81 * slopes(coarse).reshape(-1, 6 * n) @ weights[-6 * n :], coarse)
    x = slopes(fine)
    mass = in_waves(np.einsum("ripx,ps,rksx->rik", x, form + form.T, x, optimize=True), fine)
    rates = ((mass.swapaxes(j, -1) @ _RATES).swapaxes(j, -1) for j in range(3, n + 2))
    change, pairs = np.array([0 * mass, *rates]), zip(*np.triu_indices(n), strict=True)
    coriolis = [(change[i, k] + change[k, i] - change[:, i, k]) / (1 + (i == k)) for i, k in pairs]
    return gravity, np.vstack([mass, coriolis])


def products(joints: Array, weights: Array, words: Vocabulary, scale: Array) -> dict[Term, Array]:
    """The largest terms of the chain's torques over `scale`, in a vocabulary with its zeros."""
    waves = [[(), (c,), (c + 1,), (c, c + 1), (c + 1,) * 2] for c in words.of(Family.POSTURE)[::2]]
    speeds = itertools.combinations_with_replacement(words.of(Family.VELOCITY), 2)
    motions = [(), *words.singles(Family.ACCELERATION), *speeds]
    found, scale = [], scale / np.exp(joints[:, 2])
    for motion, series in zip(motions, itertools.chain(*_series(joints, weights)), strict=True):
        rows = np.moveaxis(series, 0, -1) * words.sizes[list(motion)].prod() / scale
        sizes = np.abs(rows).max(axis=-1) * _SIZES[np.indices(rows.shape[:-1])].prod(axis=0)
        for place in map(tuple, np.argwhere(sizes > SETTINGS.explained)):
            posture = sum((each[k] for each, k in zip(waves, place, strict=True)), ())
            found.append((-sizes[place], tuple(sorted(motion + posture)), rows[place]))
    return {term: row for _, term, row in sorted(found)[:_MOST_TERMS]}
