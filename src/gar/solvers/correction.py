"""What one task learns about its plant from its own trials.

The fitted model's residual is regressed on a few features of the movement. The model's own torques
are among them, since a payload scales those nearly in proportion.
"""

from __future__ import annotations

from types import SimpleNamespace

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
    """Its state is `equations`, the normal equations, and `latest`, the last trial's rows."""

    def __init__(self, fit: Fit, state: SimpleNamespace, batch: int) -> None:
        n, size = len(fit.torque_scale), len(fit.feature_scale)
        self._fit, self._state = fit, state
        self._ridge = 1 / np.repeat(_PRIOR, [n, n, n, n, 1, n])
        state.equations = np.zeros((batch, size, size + n))
        state.latest = np.zeros((batch, WINDOWS, size + n))

    def update(self, tasks: Array, evidence: Array, modelled: Array, path: Array) -> None:
        """Add a trial's (4, A, T, n) states and residual, as means over windows.

        The accelerations of a measured movement are mostly noise until they are averaged.
        """
        fit, state, bumps = self._fit, self._state, windows(evidence.shape[2]).T
        _core.correction.update(
            *(state.equations, state.latest, tasks, evidence, modelled, path, bumps),
            *(fit.feature_scale, _TRUSTED / fit.doubt, _FORGETTING),
        )

    def weights(self, tasks: Array) -> Array:
        """The (A, F, n) weights that `_core.correction.torques` applies."""
        fit, state = self._fit, self._state
        # A residual not much larger than the fit's own error is no sign that the plant has changed.
        return _core.correction.weights(
            state.equations, state.latest, tasks, self._ridge, fit.feature_scale, 4 * fit.error
        )
