"""A machine that rings is learned from nothing, by gar and by two kinds of learning control."""

import argparse
import itertools
from typing import Any

import numpy as np

import gar
from gar import _checks
from gar.cli.demo import learning_control, norm_optimal, picture
from gar.cli.demo.transmission import DENOMINATOR, NUMERATOR, Transmission, indexing_moves
from gar.cli.messages import aligned
from gar.cli.outcome import Outcome
from gar.cli.report import report

_MOVEMENTS, _TOL, _MAX_TRIALS = 6, 1e-3, 20
_GAINS, _LEADS, _DERIVATIVES = (0.05, 0.1, 0.2, 0.4, 0.7, 1.0), range(1, 8), (-0.05, 0, 0.05)
_CUTOFFS = 0.5, 0.8, 1.2, 1.8, 3, 6  # Hz
GRID = [
    learning_control.Settings(*values)
    for values in itertools.product(_GAINS, _LEADS, _DERIVATIVES, _CUTOFFS)
]


def run(arguments: argparse.Namespace) -> Outcome:
    tol = _TOL if arguments.tol is None else arguments.tol
    seed = _checks.count("seed", arguments.seed, least=0)
    machine, tasks = Transmission(seed), indexing_moves(_MOVEMENTS, seed)
    learner = gar.Learner(machine)
    result = learner.solve(tasks, tol=tol, max_trials=_MAX_TRIALS)

    goal, lags = (tol, _MAX_TRIALS), range(NUMERATOR.count(0), len(NUMERATOR))
    modelled = norm_optimal.errors_by_trial(
        Transmission(seed), tasks, len(DENOMINATOR) - 1, lags, *goal
    )
    settings, tuning_trials = learning_control.tune(Transmission(seed), tasks, *goal, GRID)
    tuned = learning_control.errors_by_trial(Transmission(seed), tasks, settings, *goal)
    methods = {
        "gar": (result.errors, "told nothing but the limits"),
        "Norm-optimal ILC": (modelled, "told the model's order and delay; trial 1 identifies it"),
        "PD-type ILC": (tuned, f"the best of {len(GRID)} settings, whose search is not counted"),
    }
    trials = {name: np.sum(~np.isnan(errors), axis=1) for name, (errors, _) in methods.items()}
    solved = {name: np.sum(np.nanmin(x, axis=1) <= tol) for name, (x, _) in methods.items()}
    solved["gar"] = result.converged.sum()

    firsts = [record.movement for record in learner.library.log if not record.retry]
    scenes = {
        "Before: the path sent as setpoints": (0, firsts[0]),
        f"After {result.trials[0]} trials": (0, result.trajectories[0]),
        "A new movement, at its first trial": (_MOVEMENTS - 1, firsts[-1]),
    }
    curves = {
        f"{name}: {solved[name]} solved in {trials[name].sum()} trials ({told})": errors
        for name, (errors, told) in methods.items()
    }
    gar.plot.save_figure(arguments.plot, picture.draw_transmission(tasks, scenes, curves, tol))
    table = [(name, *trials[name], trials[name].sum(), solved[name]) for name in methods]
    lines = [
        "Landau's flexible transmission rings at 1.9 and 5.3 Hz. gar has no model and no library.",
        f"Trials to an RMSE of {tol:g} rad:",
        aligned([("movement", *range(1, _MOVEMENTS + 1), "in all", "solved"), *table]),
        *(f"{name}: {told}" for name, (_, told) in methods.items()),
    ]
    record: dict[str, dict[str, Any]] = {
        key: {"trials": trials[name], "solved": solved[name]}
        for key, name in (("norm_optimal", "Norm-optimal ILC"), ("learning_control", "PD-type ILC"))
    }
    record["learning_control"] |= {"tuning_trials": tuning_trials} | settings._asdict()
    written = [arguments.plot]
    return report(
        arguments, result, tasks, machine, lines=lines, record=record, written=written, listed=False
    )
