"""The demo's stronger rival: identify the machine, then run norm-optimal learning control.

With G the identified plant over a whole trial, r the wanted path and e the last trial's error::

    L = (G' G + price I)^-1 G'
    first trial:  u = L r
    later ones:   u <- u + L e
"""

import numpy as np
from scipy import linalg, signal

from gar._checks import Array
from gar.linearised import output_error
from gar.plants import Plant
from gar.tasks import Tasks

_EXCITATION = 0.1  # rad
_PRICE = 1e-6


def errors_by_trial(
    plant: Plant, tasks: Tasks, poles: int, lags: range, tol: float, max_trials: int
) -> Array:
    """The (B, max_trials) RMSE of each trial of movements from zero: NaN once one is solved.

    It is told the number of the plant's `poles` and the `lags` of its numerator. The first
    movement's first trial is the binary noise that identifies it.
    """
    steps = int(tasks.steps[0])

    def run(setpoints: Array) -> Array:
        return plant.rollout(np.zeros((1, 1)), setpoints[None, :, None], tasks.dt)[0, :, 0]

    noise = _EXCITATION * np.random.default_rng(0).choice([-1.0, 1.0], steps)
    answer = run(noise)
    trial = output_error.Series(np.append(noise, 0)[:, None], answer, True, True)
    model = output_error.fit([trial], output_error.Orders(poles, lags, (0,), False))
    pulse = signal.lfilter(model.numerators(model.b, 1)[:, 0], model.a, np.eye(1, steps + 1)[0])
    lifted = np.tril(linalg.toeplitz(pulse[1:]))
    gain = linalg.solve(lifted.T @ lifted + _PRICE * np.eye(steps), lifted.T, assume_a="pos")

    errors = np.full((len(tasks), max_trials), np.nan)
    errors[0, 0] = np.sqrt(np.mean((tasks.targets[0, 1:, 0] - answer[1:]) ** 2))
    for k, wanted in enumerate(tasks.targets[:, 1:, 0]):
        setpoints = gain @ wanted
        for number in range(k == 0, max_trials):
            error = wanted - run(setpoints)[1:]
            errors[k, number] = np.sqrt(np.mean(error**2))
            if errors[k, number] <= tol:
                break
            setpoints = setpoints + gain @ error
    return errors
