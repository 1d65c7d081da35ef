"""How far to trust the regression and the forest, judged on labels that each has not seen."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from gar.multitask._hierarchy.resemblance import sample_rows

_SCALES = np.append(np.linspace(0, 1.5, 16), [1.75, 2.0, 2.5])
_SHARES = np.linspace(0, 1, 11)
# Either the models are calibrated, or they have fitted noise. The second gets the more weight,
# because the left-out labels still helped to set the variances, and so flatter the fit.
_CALIBRATED = np.exp(-0.5 * ((_SCALES - 1) / 0.1) ** 2) + 0.01
_SCALE_PRIOR = _CALIBRATED + (_SCALES < 1) * 27 * np.exp(-4 * _SCALES)
# The forest gets a small share, with a floor that lets clear evidence give it all.
_SHARE_PRIOR = np.exp(-0.5 * ((_SHARES - 0.1) / 0.15) ** 2) + 0.01
_MAX_VALUES = 6000  # labels times classes; enough to settle two numbers


class Blend(NamedTuple):
    """``log p = base + scale ((1 - share) regression + share forest - base)``, normalised.

    All three are log-probabilities. `base` is that of the classes' rates, so where nothing
    predicts the labels, a small `scale` falls back to those.
    """

    base: NDArray
    scale: float
    share: float

    @classmethod
    def fit(cls, regression: NDArray, forest: NDArray, codes: NDArray, weights: NDArray) -> Self:
        """Return the posterior mean, given each model's predictions of labels that it left out."""
        counts = np.bincount(codes, weights) + 0.5
        rows = sample_rows(np.arange(len(codes)), max(_MAX_VALUES // len(counts), 500))
        # Classes come first, which makes sums over them fast.
        truth = (np.arange(len(counts))[:, None] == codes[rows]) * weights[rows]
        # Leaving a label out moves every model against it. The base must move likewise.
        models = np.log(counts[:, None] - truth), regression[rows].T.copy(), forest[rows].T.copy()
        fit = [
            [np.vdot(truth, log_softmax(_mix(*models, scale, share), axis=0)) for share in _SHARES]
            for scale in _SCALES
        ]
        posterior = softmax(fit + np.log(np.outer(_SCALE_PRIOR, _SHARE_PRIOR)))
        return cls(np.log(counts), posterior.sum(axis=1) @ _SCALES, posterior.sum(axis=0) @ _SHARES)

    def probabilities(self, regression: NDArray, forest: NDArray) -> NDArray:
        return softmax(_mix(self.base, regression, forest, self.scale, self.share), axis=1)


def _mix(
    base: NDArray, regression: NDArray, forest: NDArray, scale: float, share: float
) -> NDArray:
    return (1 - scale) * base + scale * (1 - share) * regression + scale * share * forest
