"""The words on a picture."""

import numpy as np

from gar._labels import Labels
from gar.plot._style import shorten
from gar.solvers import Result


def task_name(labels: Labels, task: int) -> str:
    name = shorten(labels.tasks[task], 32)
    return f"task {name}" if name.isdecimal() else name


def title(result: Result, labels: Labels, shown: int) -> str:
    """How the task that is shown went, after how the batch did."""
    rmse, trials, unit = result.rmse[shown], int(result.trials[shown]), labels.error_unit
    error = f"{1000 * rmse:.3g} mm" if unit == "m" and rmse < 1 else f"{rmse:.3g} {unit}".strip()
    outcome = "solved" if result.converged[shown] else "not solved"
    own = (
        f"{task_name(labels, shown)}: {outcome} in {trials} trial{'s' * (trials > 1)}, RMSE {error}"
    )
    if len(result) == 1:
        return own
    which = "The worst is" if shown == np.argmax(result.rmse) else "Shown is"
    return f"{result.converged.sum()} of {len(result)} solved. {which} {own}"
