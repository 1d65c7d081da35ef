"""Learning a library: the learner, its teachers, and the paper's PCA baseline."""

from gar.learning.learner import Learner
from gar.learning.pca import pca_library

__all__ = ["Learner", "pca_library"]
