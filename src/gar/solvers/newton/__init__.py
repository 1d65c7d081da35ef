"""The default method: iterative learning control with a learned model and a memory."""

from gar._checks import Array
from gar.library import Library
from gar.solvers.newton.learning import LearningNewton
from gar.solvers.newton.solver import Newton
from gar.solvers.options import Options
from gar.solvers.problem import Problem


def newton(problem: Problem, library: Library, options: Options, tol: Array) -> Newton:
    return (LearningNewton if options.learning else Newton)(problem, library, options, tol)
