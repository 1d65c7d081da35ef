"""The default method's fast path: the inverse model's closed form, on a whole batch at once."""

import numpy as np

from gar.models.choice import inverse_serves
from gar.settings import SETTINGS
from gar.solvers.base import Job, Method
from gar.solvers.batch.solver import ClosedForm
from gar.solvers.learning import Learning


def newton(job: Job) -> Method:
    """The closed form where a fixed inverse model serves, and otherwise the competing models."""
    problem, library, options = job[:3]
    plain = problem.weights is None and not (problem.periodic or options.learning)
    plain &= not np.isfinite(options.bounds.command_acceleration).any()
    if plain and options.plant.invertible:
        # In a simulation a further trial costs less than a plan does.
        near = SETTINGS.clear_error if options.plant.simulated else 1.0
        plain = library.derived(("serves", near), lambda: inverse_serves(library.lessons, near))
    fast = options.combines_primitives or (plain and options.plant.invertible)
    return ClosedForm(job) if fast else Learning(job)
