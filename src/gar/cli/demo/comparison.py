"""A position-commanded arm learned from nothing, by gar and by classical learning control."""

import argparse

import numpy as np

import gar
from gar import _checks
from gar.cli.demo import learning_control
from gar.cli.demo.picture import draw
from gar.cli.demo.servo_arm import ServoArm
from gar.cli.messages import aligned
from gar.cli.outcome import Outcome
from gar.cli.report import report

_MOVEMENTS, _SPAN, _TOL, _MAX_TRIALS = 6, 1.0, 1e-4, 20


def run(arguments: argparse.Namespace) -> Outcome:
    tol = _TOL if arguments.tol is None else arguments.tol
    seed = _checks.count("seed", arguments.seed, least=0)
    arm, twin, tuning_twin = (ServoArm(arguments.payload, seed) for _ in range(3))
    paths = gar.random_tasks(arm, _MOVEMENTS, seed, span=_SPAN).targets
    tasks = gar.Tasks(paths, arm.dt, names=[str(k + 1) for k in range(_MOVEMENTS)])

    result = gar.Learner(arm.black_box()).solve(tasks, tol=tol, max_trials=_MAX_TRIALS)
    settings, tuning_trials = learning_control.tune(tuning_twin, tasks, tol, _MAX_TRIALS)
    errors = learning_control.errors_by_trial(twin, tasks, settings, tol, _MAX_TRIALS)
    trials, solved = np.sum(~np.isnan(errors), axis=1), np.nanmin(errors, axis=1) <= tol

    curves = {
        f"gar: {result.trials.sum()} trials in all, with no tuning": result.errors,
        f"Classical learning control: {trials.sum()} trials, once its gains, lead and filter "
        "are tuned on these movements": errors,
    }
    gar.plot.save_figure(arguments.plot, draw(arm.body, tasks, curves, tol))
    if arguments.animate:
        gar.plot.animate(arguments.animate, result, tasks, arm.body, speed=arguments.speed)
    counts = [
        ("movement", *range(1, _MOVEMENTS + 1), "in all", "solved"),
        ("gar", *result.trials, result.trials.sum(), result.converged.sum()),
        ("learning control", *trials, trials.sum(), solved.sum()),
    ]
    lines = [
        "A simulated three-joint arm takes position setpoints. gar has no model and no library.",
        f"Trials to an RMSE of {tol:g} rad:",
        aligned(counts),
        f"Learning control has the best of {len(learning_control.GRID)} settings for these "
        f"movements; the {tuning_trials} trials of that search are not counted.",
    ]
    rival = {"trials": trials.tolist(), "solved": solved.sum(), "tuning_trials": tuning_trials}
    record = {"payload": arguments.payload, "learning_control": rival | settings._asdict()}
    written = [path for path in (arguments.plot, arguments.animate) if path]
    return report(
        arguments, result, tasks, arm, lines=lines, record=record, written=written, listed=False
    )
