"""A torque-driven arm writes a word, with a library that was learned without its payload."""

import argparse

import numpy as np

import gar
from gar import _checks
from gar._checks import Array
from gar.cli import pictures
from gar.cli.outcome import Outcome
from gar.cli.report import report
from gar.tasks import step_count

_TRAINING_TASKS = 3000
_DURATION = 3.5  # s
_LETTER_HEIGHT = 0.075  # m
# Where the pen is at even intervals, in letter heights.
_LETTERS = (
    "0.9,0.85 0.55,1.02 0.12,0.75 0,0.25 0.3,0.02 0.72,0.35 0.95,0.95 0.84,0.3 0.62,-0.65 "
    "0.25,-1.15 0,-0.85 0.45,-0.3 1.15,0.1",
    "1.6,0.7 2,1 2.28,0.9 2,1 1.6,0.7 1.5,0.22 1.78,0.02 2.15,0.35 2.38,0.95 2.3,0.35 2.5,0.02",
    "2.92,0.38 3.2,1 3.14,1.14 3.32,0.93 3.74,0.93 3.63,0.38 3.8,0.02 4.2,0.3",
)


def run(arguments: argparse.Namespace) -> Outcome:
    arm = gar.TwoLinkArm()
    loaded = arm.with_payload(arguments.payload)
    seed = _checks.count("seed", arguments.seed, least=0)
    library = gar.Learner(arm).fit(gar.random_tasks(arm, _TRAINING_TASKS, seed)).library
    path = _handwriting(step_count(_DURATION, arm.dt)) + arm.tip(arm.home)
    tasks = gar.Tasks(
        path, arm.dt, space="cartesian", names=[f"gar, {loaded.payload:g} kg in hand"]
    )
    result = gar.solve(loaded, tasks, library, tol=arguments.tol)
    written = pictures.write_pictures(arguments, result, tasks, loaded)
    lines = [
        f"Learned {len(library)} torque sequences from {_TRAINING_TASKS} random reaches",
        f'Task: write "gar" while holding {loaded.payload:g} kg that the solver is not told about',
    ]
    record = {"primitives": len(library), "payload": loaded.payload}
    return report(arguments, result, tasks, loaded, lines=lines, record=record, written=written)


def _handwriting(steps: int) -> Array:
    """The word "gar" in one stroke, from rest to rest, centred on the origin (m)."""
    from scipy.interpolate import CubicSpline

    points = np.array([point.split(",") for point in " ".join(_LETTERS).split()], float)
    pen = CubicSpline(np.linspace(0, 1, len(points)), points, bc_type="clamped")
    path = pen(np.linspace(0, 1, steps + 1))
    return _LETTER_HEIGHT * (path - (path.min(axis=0) + path.max(axis=0)) / 2)
