"""Learning a library: movements in turn, and training in blocks."""

from gar.learning.learner import Learner

__all__ = ["Learner"]
