"""The regression of one output of a forward model."""

from __future__ import annotations

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.models.channels import LAGS
from gar.settings import SETTINGS


def fit_output(
    design: Array,
    targets: Array,
    lengths: Array,
    same: Array,
    families: Array,
    own: Array,
    floor: float,
) -> tuple[Array, Array, float]:
    """The (1 + D, P) weights and draws, the (S,) repeating disturbance, and the relative error.

    `design` is (S, K, P) and `targets` (S, K), for K trials of these `lengths`. `same` marks pairs
    of trials of one movement, `own` gives each feature's (P, L) taps on the output itself, and
    `floor` is the least noise that is worth believing.

    A residual has three parts: one that every trial shares at that time, one that the trials of a
    movement share, and noise. Each family of features has a prior variance that follows the
    evidence (MacKay 1992).
    """
    steps, count, width = design.shape
    rows = np.concatenate([design, targets[:, :, None]], axis=2)
    present = np.arange(steps)[:, None] < lengths
    families = np.unique(families, return_inverse=True)[1]
    precision, noise = np.ones(families.max() + 1), None
    covariance, shared, poles = np.eye(count) + same, 0.0, np.array([SETTINGS.first_pole] * 2)
    for _ in range(SETTINGS.refilterings):
        filtered = _filtered(rows, poles) * present[:, :, None]
        sizes = signals.rms(filtered[present], 0)
        sizes = np.where(sizes > 1e-9 * sizes[-1], sizes, sizes[-1] + 1e-300)
        white = np.vstack(
            [(w @ x).reshape(-1, width + 1) for w, x in _parts(covariance, lengths, filtered)]
        )
        gram = white.T @ white / np.outer(sizes, sizes)
        own_gram, pull = gram[:-1, :-1], gram[:-1, -1]
        least = (floor / sizes[-1]) ** 2 + 1e-12
        noise = noise or 1e-3
        excess = 2.0
        for update in range(SETTINGS.evidence_updates + 1):
            ridge = precision[families] + 1e-13 * np.diag(own_gram) / noise
            posterior = np.linalg.inv(own_gram / noise + np.diag(ridge))
            weights = posterior @ pull / noise
            used = np.bincount(families, 1 - ridge * np.diag(posterior)).clip(0)
            left = white @ np.append(-weights / sizes[:-1], 1 / sizes[-1])
            power = left @ left / max(len(left) - used.sum(), 0.25 * len(left))
            if not update:
                excess = _correlation_time(
                    filtered @ np.append(-weights / sizes[:-1], 1 / sizes[-1])
                )
            noise = max(excess * power, least)
            precision = (used + 0.05) / (np.bincount(families, weights**2) + SETTINGS.prior_floor)
        weights = weights * (sizes[-1] / sizes[:-1])
        left = filtered @ np.append(-weights, 1)
        covariance, shared = _covariance(left, present, same, floor)
        poles = _poles(weights @ own)
    raw = rows @ np.append(-weights, 1)
    parts = _parts(covariance, lengths, raw[:, :, None])
    disturbance = shared * np.concatenate([(w.T @ w @ x).sum(axis=(1, 2)) for w, x in parts])
    variances, axes = np.linalg.eigh(posterior)
    normal = np.random.default_rng(0).standard_normal((SETTINGS.draws, width))
    draws = normal @ (axes * np.sqrt(variances.clip(0))).T * (sizes[-1] / sizes[:-1])
    outputs = np.cumsum(np.cumsum(targets, axis=0), axis=0)[present]
    error = signals.rms(left[present]) / (signals.rms(outputs) + floor + 1e-300)
    return np.vstack([weights, draws]), disturbance, float(error)


def _poles(taps: Array) -> Array:
    """Of an output's own dynamics. Unstable ones are mirrored, which keeps the filter's gain."""
    polynomial = np.zeros(LAGS[-1] + 2)
    polynomial[:3] = 1, -2, 1
    polynomial[LAGS + 1] -= taps
    roots = np.roots(np.trim_zeros(polynomial, "b"))
    return np.where(np.abs(roots) > 1, roots / (np.abs(roots) ** 2 + 1e-300), roots)


def _filtered(rows: Array, poles: Array) -> Array:
    taps = -np.atleast_1d(np.poly(poles)).real[1:]
    out = rows.reshape(len(rows), 1, -1).copy()
    coefficients = np.broadcast_to(taps[:, None], (len(rows), 1, len(taps), 1))
    _core.filters.add_lagged(coefficients, np.arange(1, len(taps) + 1), out, out, False)
    return out.reshape(rows.shape)


def _parts(covariance: Array, lengths: Array, values: Array) -> list[tuple[Array, Array]]:
    """For each stretch of time, the whitening of the trials that reach it, and their values."""
    parts, first = [], 0
    for end in np.unique(lengths):
        trials = np.flatnonzero(lengths >= end)
        factor = np.linalg.cholesky(covariance[np.ix_(trials, trials)])
        parts.append((np.linalg.inv(factor), values[first:end, trials]))
        first = end
    return parts


def _covariance(left: Array, present: Array, same: Array, floor: float) -> tuple[Array, float]:
    """Between the trials' residuals at one time, and the part that all share, over the noise."""
    overlap = present.T.astype(float) @ present
    moments, eye = left.T @ left, np.eye(len(same), dtype=bool)

    def mean(pairs: Array) -> float:
        return max(moments[pairs].sum() / overlap[pairs].sum(), 0) if pairs.any() else 0

    by_all = mean(~same)
    by_movement = max(mean(same & ~eye), by_all)
    by_trial = max(mean(eye) - by_movement, 0.02 * by_movement, floor**2, 1e-300)
    own = np.maximum(moments.diagonal() / overlap.diagonal() - 2 * by_movement, by_trial)
    return (np.diag(own) + by_all + (by_movement - by_all) * same) / by_trial, by_all / by_trial


def _correlation_time(left: Array) -> float:
    """How many of these (S, K) residuals count as one, since a model's error is smooth."""
    width = SETTINGS.residual_width
    left = left - left.mean(axis=1, keepdims=True) * (left.shape[1] > 1)
    slow = signals.smooth(left[None], width)
    return float(
        np.clip(
            2 * np.sqrt(np.pi) * width * np.sum(slow**2) / (np.sum(left**2) + 1e-300), 1, 4 * width
        )
    )
