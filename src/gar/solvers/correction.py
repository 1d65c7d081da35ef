"""What one task learns about its plant from its own trials.

The fitted model's residual is regressed on a few features of the movement. The model's own torques
are among them, since a payload scales those nearly in proportion.
"""

from __future__ import annotations

import numpy as np

from gar import _core
from gar._checks import Array
from gar.solvers.identification import Fit
from gar.solvers.windows import WINDOWS, windows

# Prior variances of the features' weights: acceleration, velocity, travel and direction for each
# joint, a constant, and each of the model's torques. These and the rest were tuned across payloads,
# friction, noise, delay and gravity, on two-link arms, the Panda and the UR5.
_PRIOR = 12.0, 3.0, 0.2, 1.0, 600.0, 700.0
_FORGETTING = 0.4  # the weight that earlier trials keep at each new one
_TRUSTED = 0.07  # rad from the target, within which a doubtful model still holds


class Corrector:
    """Keeps no state: `equations` and `latest` belong to the solver, with a row for each task."""

    def __init__(self, fit: Fit) -> None:
        n = len(fit.torque_scale)
        self._fit = fit
        self._scale = np.concatenate([fit.correction_scale, fit.torque_scale])[:, None]
        self._ridge = np.diag(1 / np.repeat(_PRIOR, [n, n, n, n, 1, n]))
        self._size, self._n = len(self._scale), n

    def blank(self, batch: int) -> tuple[Array, Array]:
        """The normal equations of no trials, and the rows of no latest trial."""
        width = self._size + self._n
        return np.zeros((batch, self._size, width)), np.zeros((batch, width, WINDOWS))

    def _terms(self, states: Array, q0: Array) -> Array:
        values = np.empty((len(q0), self._size - self._n, states.shape[2]))
        _core.response.terms(states, q0, self._fit.correction_factors, values)
        return values

    def update(
        self, equations: Array, latest: Array, evidence: Array, modelled: Array, gap: Array
    ) -> tuple[Array, Array]:
        """Add a trial: its (4, B, T, n) states and residual, and its `gap` from the target."""
        fit, bumps = self._fit, windows(gap.shape[1])
        terms = self._terms(evidence[:3], evidence[0, :, 0])
        # Means over windows, because the accelerations of a measured movement are mostly noise.
        rows = np.hstack(
            [x @ bumps for x in (terms, modelled.swapaxes(1, 2), evidence[3].swapaxes(1, 2))]
        )
        rows[:, : self._size] /= self._scale
        strayed = (np.square(gap).swapaxes(1, 2) @ bumps).sum(axis=1, keepdims=True)
        strayed = np.maximum.accumulate(strayed, axis=2) * (fit.doubt / _TRUSTED) ** 2
        trust = 1 / (1 + strayed**2)
        equations = _FORGETTING * equations + self._normal_equations(rows * trust, 0.01)
        known = latest.any(axis=1, keepdims=True)
        if known.any():
            # Between trials the unexplained part cancels, so their difference says more.
            equations += self._normal_equations((rows - latest) * (trust * known), 1e-4)
        return equations, rows * (trust > 0.5)

    def _normal_equations(self, rows: Array, floor: float) -> Array:
        """Scaled so that each trial has the same say, however far it moved."""
        products = rows[:, : self._size] @ rows.swapaxes(1, 2)
        power = np.einsum("bii->b", products[:, :, : self._size]) / self._size + floor * WINDOWS
        return products / power[:, None, None]

    def weights(self, equations: Array, latest: Array) -> Array:
        """The (B, F, n) torque of each feature."""
        gram, moment = equations[:, :, : self._size], equations[:, :, self._size :]
        # A residual no larger than the fit's own error is no sign that the plant has changed.
        seen = np.square(latest[:, self._size :] / self._fit.torque_scale[:, None]).sum(axis=(1, 2))
        usual = (4 * self._fit.error) ** 2 * self._n * latest.any(axis=1).sum(axis=1)
        belief = 1 - usual / (seen + usual + 1e-300)
        return np.linalg.solve(gram + self._ridge, moment) / self._scale * belief[:, None, None]

    def torques(self, weights: Array, states: Array, q0: Array, modelled: Array) -> Array:
        """The (B, S, n) correction at these states, where the model gives `modelled`."""
        terms = self._terms(states, q0)
        return terms.swapaxes(1, 2) @ weights[:, : -self._n] + modelled @ weights[:, -self._n :]
