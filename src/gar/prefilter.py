"""The learned feedforward as a filter of finite length, for a controller that runs without gar.

With G the plant's response to its commands and R that to the reference of any controller of its
own, the filter F minimises, over frequency and over the plants that the log allows,

    |W (G F + R - I)|^2 + |price F|^2

W is the spectrum of a path as quick as the logged ones. Preview lets F undo delays and zeros in the
right half plane, and the plant's uncertainty rolls it off where the log says little.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.linearised import Linearised, linearise, spline_kernel
from gar.plants.description import Description
from gar.trials import Record

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_WORST_SHARE = 0.03  # of the outputs' spread, by which the model may miss a movement
_WORST_UNAIDED = 0.25  # and of the error that the feedforward is there to remove
_WORST_INVERSE = 0.03  # of a path, by which the filter may miss it on a plant that fits the log
_BETTER = 0.5  # the error of a richer model, over the linear one's, that names it as the cause
_REACHES = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64  # taps to try on either side, in model steps
_SHORTENING = 0.3  # the error that fewer taps may add, as a share of that which is there anyway
_NEGLIGIBLE = 2e-5  # an error, as a share of the path, that needs no more taps
_PRICE = 1e-6  # white noise on a path, as a share of it, that must not shake the commands
_MOST_TAPS = 100_000
_UNEXPLORED = "is too little data on how each command acts; learn movements in other directions"


@dataclasses.dataclass(frozen=True, eq=False)
class Prefilter:
    """``u[t] = offset + sum_k taps[k] @ y[t + preview - k]``, for a path y held at its ends.

    Attributes
    ----------
    taps : (K, m, n) array
    preview : int
        The samples that it looks ahead. A path is followed best if it stands still for as many.
    offset : (m,) array
    dt : float
        Seconds between samples.
    at : (n,) array
        The operating point.
    error : (n,) array
        The RMSE with which the model behind it predicted a logged movement that it was not fitted
        to, or the whole log if that is worse. It includes the sensors' noise.
    relative_error : (n,) array
        That, over the standard deviation of each output within a trial.
    plant : Description
        If it has a controller of its own, that is to be given y as its reference.
    """

    taps: Array
    preview: int
    offset: Array
    dt: float
    at: Array
    error: Array
    relative_error: Array
    plant: Description

    def apply(self, path: ArrayLike) -> Array:
        """The (..., T, m) commands that follow a path.

        Parameters
        ----------
        path : (..., T + 1, n) array
            Sampled every `dt`, with the start as row 0.
        """
        y, n = _checks.finite_array("path", path), self.taps.shape[2]
        if y.ndim < 2 or y.shape[-1] != n or y.shape[-2] < 2:
            raise ValueError(f"path must have shape (steps + 1, {n}), got {y.shape}")
        steps = y.shape[-2] - 1
        rows = np.arange(steps) + self.preview
        terms = (y[..., (rows - k).clip(0, steps), :] @ tap.T for k, tap in enumerate(self.taps))
        return functools.reduce(np.add, terms, self.offset)

    def __repr__(self) -> str:
        return (
            f"<Prefilter: {len(self.taps)} taps, preview {self.preview}, predicts the log to "
            f"{100 * self.relative_error.max():.2g}%>"
        )


def design(
    log: Sequence[Record], plant: Description, dt: float, at: Any = None, tol: Any = None
) -> Prefilter:
    """See `Library.prefilter`."""
    dt, model = _checks.time_step(dt), linearise(log, plant, at)
    error = np.maximum(model.held_out_error(), model.fit_error())
    _require_fit(model, error, tol)
    taps, preview = _inverse(model, dt, float((error / model.spread).min()))
    offset = model.holding() - taps.sum(axis=0) @ model.at
    taps, offset, at, error = map(_checks.frozen, (taps, offset, model.at, error))
    return Prefilter(taps, preview, offset, dt, at, error, error / model.spread, plant)


def _require_fit(model: Linearised, error: Array, tol: Any) -> None:
    """Refuse a plant for which a linear filter would mislead."""
    if tol is None:
        allowed = np.minimum(_WORST_SHARE * model.spread, _WORST_UNAIDED * model.unaided_error())
        allowed = np.hypot(allowed, 2 * model.noise)
    else:
        allowed = _checks.broadcast("tol", _checks.finite_array("tol", tol), error.shape)
        if not (allowed > 0).all():
            raise ValueError(f"tol must be positive, got {tol}")
    j = int(np.argmax(error / allowed))
    if error[j] <= allowed[j]:
        return
    fitted = model.fit_error()[j]
    if fitted <= allowed[j]:
        cause = "there is too little data for it to carry over; learn more movements"
    elif model.unstable_error()[j] < _BETTER * fitted:
        cause = "the plant is unstable, and feedforward alone cannot hold it; give it a controller"
    elif model.undisturbed_error()[j] < min(_BETTER * fitted, allowed[j]):
        cause = "a disturbance repeats in every trial, which no filter of the path can undo"
    elif fitted < 2 * model.noise[j]:
        cause = "the sensor's noise is as large; raise tol"
    else:
        cause = "the plant is nonlinear, or its trials do not repeat; learn smaller movements"
    name = repr(model.plant.joint_names[j]) if model.plant.joint_names else j
    raise ValueError(
        f"a linear filter would mislead: a linear model misses output {name} of the log by "
        f"{error[j]:.3g}, where {allowed[j]:.3g} would do, because {cause}"
    )


def _path_spectrum(model: Linearised, hertz: Array) -> Array:
    """The amplitude of a move from rest to rest that is as quick as the logged ones."""
    return 1 / np.hypot(hertz, 0.1 / model.duration) / (1 + (hertz / model.bandwidth) ** 2) ** 1.25


def _triangle(rows: Array) -> Array:
    """The fewest rows that pose the same least-squares problem."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _inverse(model: Linearised, dt: float, accuracy: float) -> tuple[Array, int]:
    """The (K, m, n) taps and the preview of the shortest filter that is about as good as any.

    `accuracy` is the model's own error, as a share of the movement.
    """
    stride, most = max(1, round(model.step / dt)), _REACHES[-1]
    if 2 * most * stride > _MOST_TAPS:
        raise ValueError(f"dt={dt:g} is far shorter than the log's step of {model.step:g} s")
    # Taps that are closer than the model's samples are splines through fewer coefficients.
    kernel = spline_kernel(stride)
    middle, highest = len(kernel) // 2, 0.5 / max(model.step, dt)
    lowest = min(0.01 / model.duration, 1e-3 * highest)
    hertz = np.union1d(np.geomspace(lowest, highest, 200), np.linspace(0, highest, 6 * most)[1:])
    widths, spectrum = np.gradient(hertz), _path_spectrum(model, hertz)
    weight = (spectrum * np.sqrt(widths / (widths @ spectrum**2)))[:, None, None]

    # In units of each signal's spread, the rows for a frequency are [G, I - R] and its departures.
    commanded, referenced = model.response(hertz, dt)
    n, m = commanded.shape[2:]
    referenced[0] -= np.eye(n)
    rows = np.concatenate([commanded * model.command_spread, -referenced * model.spread], axis=3)
    rows *= weight / model.spread[:, None]
    rows[1:] /= np.sqrt(len(rows) - 1)
    price = _PRICE * np.sqrt(widths / widths.sum())[:, None, None] * np.eye(m, m + n)
    rows = _triangle(np.concatenate([*rows, price], axis=1))
    # With too few commands most paths cannot be followed, which is no fault of the filter.
    unreachable = np.sum(np.abs(rows[:, m:, m:]) ** 2) * (m >= n)

    angles = 2j * np.pi * dt * hertz[:, None]
    shape = np.exp(angles * (np.arange(len(kernel)) - middle)) @ kernel
    shifts = shape[:, None] * np.exp(angles * stride * np.arange(most, -most - 1, -1))
    system = np.einsum("fij,fk->fikj", rows[:, :m, :m], shifts).reshape(len(hertz) * m, -1)
    system = np.hstack([system, rows[:, :m, m:].reshape(-1, n)])
    triangle = _triangle(np.vstack([system.real, system.imag]))

    @functools.cache
    def fitted(ahead: int, behind: int) -> tuple[float, Array]:
        used = triangle[:, m * (most - ahead) : m * (most + behind + 1)]
        found = np.linalg.lstsq(used, triangle[:, -n:], rcond=1e-14)[0]
        missed = np.sum((used @ found - triangle[:, -n:]) ** 2) + unreachable
        return float(np.sqrt(missed / n)), found.reshape(-1, m, n)

    def enough(error: float, least: float) -> bool:
        return error <= np.hypot(least, max(_SHORTENING * min(least, accuracy), _NEGLIGIBLE))

    ahead = next(k for k in _REACHES if enough(fitted(k, most)[0], fitted(most, most)[0]))
    behind = next(k for k in _REACHES if enough(fitted(ahead, k)[0], fitted(ahead, most)[0]))
    # Where outputs share a command, a filter's own error would hide behind a good model's.
    worst = _WORST_INVERSE if m >= n else max(accuracy, 10 * _NEGLIGIBLE)
    if (share := fitted(ahead, behind)[0]) > worst:
        raise ValueError(
            f"a linear filter would mislead: it may miss a path by {100 * share:.2g}% of its size, "
            f"because there {'are too few commands' if m < n else _UNEXPLORED}"
        )
    coarse = fitted(ahead, behind)[1] * model.command_spread[:, None] / model.spread
    taps = np.zeros((stride * (len(coarse) - 1) + len(kernel), m, n))
    for k, tap in enumerate(coarse):
        taps[stride * k :][: len(kernel)] += kernel[:, None, None] * tap
    return taps, stride * ahead + middle
