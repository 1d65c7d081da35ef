"""A library's plant near one operating point, as transfer functions of the lowest order.

The learner's models are rich, and need only be right along one movement. A filter that runs alone
needs the right gain at rest and no spare poles, which is why these are fitted apart.
"""

from gar.linearised.model import Linearised, linearise, spline_kernel

__all__ = ["Linearised", "linearise", "spline_kernel"]
