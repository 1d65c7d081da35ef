"""Solvers: each method is a batch of ask and tell steps, behind `Search` and `solve`."""

from gar.solvers.result import Result, Status
from gar.solvers.search import Search
from gar.solvers.solve import solve

__all__ = ["Result", "Search", "Status", "solve"]
