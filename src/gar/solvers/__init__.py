"""Solvers: one file a method, as a batch of ask and tell steps behind `Search` and `solve`."""

from gar.solvers.result import Result
from gar.solvers.search import Search, Trial
from gar.solvers.solve import solve

__all__ = ["Result", "Search", "Trial", "solve"]
