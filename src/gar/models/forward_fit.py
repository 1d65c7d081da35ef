"""The regression of one output of a forward model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.models.channels import LAGS, Signals
from gar.settings import SETTINGS

_MARGINAL = 1.005  # a pole up to this size may be a fitted integrator
_CERTAIN = 1e6  # a variance, over that of the noise


class Terms(NamedTuple):
    """The P features of one output's equation."""

    families: Array  # (P,): those of a family share a prior
    own: Array  # (P, L): their taps on the output itself
    least: Array  # (P,): the size that each is taken to have at least, over that of a unit step
    step: int  # which of them is that step


def fit_output(
    design: Array, targets: Array, trials: Sequence[Signals], terms: Terms, floor: float
) -> tuple[Array, Array, Array, float]:
    """The (1 + D, P) weights and draws, the poles, the (S,) repeating disturbance of the output,
    and the relative error.

    `design` is (S, K, P) and `targets` (S, K), for K `trials`. `floor` is the least noise that is
    worth believing.

    A residual has three parts: one that every trial shares at that time, one that the trials of a
    movement share, and noise. Each family of features has a prior variance that follows the
    evidence (MacKay 1992).
    """
    steps, count, width = design.shape
    lengths = np.array([len(trial.inputs) for trial in trials])
    cycles = lengths * [trial.periodic for trial in trials]
    same = np.equal.outer(*[[trial.movement for trial in trials]] * 2)
    rows = np.concatenate([design, targets[:, :, None]], axis=2)
    present = np.arange(steps)[:, None] < lengths
    families = np.unique(terms.families, return_inverse=True)[1]
    precision, noise = np.ones(families.max() + 1), 1e-3
    # Poles at its harmonics would explain away a cycle's disturbance, so one is taken as given.
    given = _CERTAIN * (count > 1 and cycles.all())
    covariance, poles = np.eye(count) + same + given, np.full(2, SETTINGS.first_pole)
    for _ in range(SETTINGS.refilterings):
        filtered = _each_filtered(rows, poles, cycles) * present[:, :, None]
        sizes = np.sqrt(np.einsum("tkp,tkp->p", filtered, filtered) / present.sum())
        sizes[:-1] = np.maximum(sizes[:-1], terms.least * sizes[terms.step])
        sizes = np.where(sizes > 1e-9 * sizes[-1], sizes, sizes[-1] + 1e-300)
        parts = _parts(covariance, lengths, filtered)
        white = np.vstack([(w @ x).reshape(-1, width + 1) for w, x in parts])
        gram, units = white.T @ white / np.outer(sizes, sizes), sizes[-1] / sizes[:-1]
        for update in range(SETTINGS.evidence_updates + 1):
            ridge = precision[families] + 1e-13 * np.diag(gram)[:-1] / noise
            posterior = np.linalg.inv(gram[:-1, :-1] / noise + np.diag(ridge))
            weights = posterior @ gram[:-1, -1] / noise
            used = np.bincount(families, 1 - ridge * np.diag(posterior)).clip(0)
            left = white @ np.append(-weights * units, 1) / sizes[-1]
            if not update:
                excess = _correlation_time(filtered @ np.append(-weights * units, 1))
            power = left @ left / max(len(left) - used.sum(), 0.25 * len(left))
            noise = max(excess * power, (floor / sizes[-1]) ** 2 + 1e-12)
            precision = (used + 0.05) / (np.bincount(families, weights**2) + SETTINGS.prior_floor)
        weights = weights * units
        covariance, shared = _covariance(filtered @ np.append(-weights, 1), present, same, floor)
        covariance, shared = covariance + given, shared + given
        roots = _roots(weights @ terms.own)
        poles = np.where(np.abs(roots) > _MARGINAL, roots / (np.abs(roots) ** 2 + 1e-300), roots)
    if (poles != roots).any():
        # An unstable pole is one that a zero cancels. Mirroring it keeps the gain, and the other
        # weights then follow as the posterior has them follow.
        own = np.flatnonzero(terms.own.any(axis=1))
        taps = _taps(poles)
        shift = np.linalg.lstsq(terms.own[own].T, taps, rcond=None)[0] - weights[own]
        rest = np.flatnonzero(~terms.own.any(axis=1))
        coupling = gram[np.ix_(rest, own)] @ (shift / units[own])
        system = gram[np.ix_(rest, rest)] + noise * np.diag(ridge[rest])
        weights[rest] -= units[rest] * np.linalg.solve(system, coupling)
        weights[own] += shift
    left = _each_filtered(rows @ np.append(-weights, 1), poles, cycles)
    parts = _parts(covariance, lengths, left[:, :, None])
    disturbance = shared * np.concatenate([(w.T @ w @ x).sum(axis=(1, 2)) for w, x in parts])
    variances, axes = np.linalg.eigh(posterior)
    normal = np.random.default_rng(0).standard_normal((SETTINGS.draws, width))
    draws = normal @ (axes * np.sqrt(variances.clip(0))).T * units
    outputs = np.cumsum(np.cumsum(targets, axis=0), axis=0)[present]
    error = float(signals.rms(left[present]) / (signals.rms(outputs) + floor))
    return np.vstack([weights, draws]), poles, disturbance, error


def _roots(taps: Array) -> Array:
    """The poles of an output's own dynamics."""
    polynomial = np.zeros(LAGS[-1] + 2)
    polynomial[:3] = 1, -2, 1
    polynomial[LAGS + 1] -= taps
    return np.roots(np.trim_zeros(polynomial, "b"))


def _taps(poles: Array) -> Array:
    """The inverse of `_roots`."""
    polynomial = np.zeros(LAGS[-1] + 2)
    polynomial[: len(poles) + 1] -= np.poly(poles).real
    polynomial[:3] += 1, -2, 1
    return polynomial[LAGS + 1]


def filtered_by(rows: Array, poles: Array, periodic: bool = False, power: int = -1) -> Array:
    """Along the first axis, by the polynomial that has these roots, or by one over it."""
    taps, out = np.atleast_1d(np.poly(poles)).real, rows.reshape(len(rows), 1, -1).copy()
    if periodic:  # a trace of leak gives an integrator a finite gain
        delays = np.exp(-2j * np.pi * np.fft.rfftfreq(len(rows))) / _MARGINAL
        gains = np.polyval(taps[::-1], delays)[:, None, None] ** power
        return np.fft.irfft(gains * np.fft.rfft(out, axis=0), len(rows), 0).reshape(rows.shape)
    coefficients = np.broadcast_to(power * taps[1:, None], (len(rows), 1, len(taps) - 1, 1))
    past = out if power < 0 else out.copy()
    _core.filters.add_lagged(coefficients, np.arange(1, len(taps)), past, out, False)
    return out.reshape(rows.shape)


def _each_filtered(rows: Array, poles: Array, cycles: Array) -> Array:
    """(S, K, ...) rows of trials, of which those with a length in `cycles` are periodic."""
    out = filtered_by(rows, poles)
    for k in np.flatnonzero(cycles):
        out[: cycles[k], k] = filtered_by(rows[: cycles[k], k], poles, periodic=True)
    return out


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
