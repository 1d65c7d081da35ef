"""Semi-supervised multitask classification, after Liu, Liao and Carin (NIPS 2007)."""

from gar._extras import require

require("sklearn", extra="multitask")

from gar.multitask._hinton import plot_hinton  # noqa: E402
from gar.multitask._multitask import MultitaskClassifier  # noqa: E402
from gar.multitask._neighborhood import NeighborhoodClassifier  # noqa: E402
from gar.multitask._scoring import labelled_scorer  # noqa: E402

__all__ = ["MultitaskClassifier", "NeighborhoodClassifier", "labelled_scorer", "plot_hinton"]
