"""The default method: iterative learning control with a learned model and a memory."""

from gar.solvers.newton.solver import Newton

__all__ = ["Newton"]
