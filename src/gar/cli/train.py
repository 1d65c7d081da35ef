"""`gar train`: learn a library from random movements or from files."""

from __future__ import annotations

import argparse
from typing import Any

import gar
from gar import Library, Tasks
from gar.cli import movements
from gar.cli.info import library_record
from gar.cli.messages import counted, note
from gar.cli.outcome import Outcome
from gar.cli.paths import check_outputs
from gar.cli.plant import (
    add_plant_arguments,
    add_search_arguments,
    build_plant,
    load_library,
    plant_line,
    plant_record,
)
from gar.cli.progress import progress_bar
from gar.cli.values import given, whole

_ARM_TASKS, _ROBOT_TASKS = 3000, 1000
_LEARNING = ("capacity", "method", "threshold", "max_trials", "torque_limit", "workers")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gar train [FILE...] -o FILE [options]"
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="movements to learn, instead of random ones")
    where = parser.add_mutually_exclusive_group(required=True).add_argument
    where("-o", "--output", metavar="FILE", help="the library to write, such as arm.npz")
    where("--in-place", action="store_true", help="write back to the library of --resume")
    add("--resume", metavar="FILE", help="go on from this library, with the tasks after its own")
    add(
        "--tasks",
        type=whole,
        metavar="N",
        help=f"random movements, before any files (default: {_ARM_TASKS}; {_ROBOT_TASKS} for a "
        "URDF; none with files)",
    )
    add("--seed", type=whole, default=0, help="of the random movements (default: 0)")
    add("--capacity", type=int, metavar="N", help="primitives to keep (default: 50 a joint)")
    add_plant_arguments(parser)
    add_search_arguments(parser).add_argument(
        "--threshold", type=float, metavar="RMSE", help="teach tasks whose error stays above this"
    )
    movements.add_movement_arguments(parser)


def run(arguments: argparse.Namespace) -> Outcome:
    if arguments.in_place and arguments.resume is None:
        raise ValueError("--in-place needs --resume")
    path = arguments.resume if arguments.in_place else arguments.output
    resumed_input = None if arguments.in_place else arguments.resume
    check_outputs(arguments, [(path, ())], [*arguments.files, arguments.urdf, resumed_input])
    plant = build_plant(arguments)
    earlier = None if arguments.resume is None else load_library(arguments.resume, plant, arguments)
    learner = gar.Learner(plant, library=earlier, **given(arguments, _LEARNING))
    batches = _batches(arguments, plant, learner.library)
    with (
        movements.placement_advice(arguments, plant),
        progress_bar("learning", sum(map(len, batches)), "task") as bar,
    ):
        for tasks in batches:
            learner.partial_fit(tasks, progress=bar.update)

    library, history = learner.library, learner.history
    totals = {name: int(getattr(history, name).sum()) for name in ("taught", "admitted", "trials")}
    advice = "check the torque limits, or slow the movements down with --duration"
    if not len(library):
        raise ValueError(f"no task could be taught, so there is no library to write; {advice}")
    if 2 * totals["admitted"] < totals["taught"]:
        note(f"teaching failed on most tasks; {advice}")
    library.save(path)
    text = (
        f"{plant_line(plant, arguments)}\n"
        f"Learned from {counted(len(history), 'task')} in {counted(totals['trials'], 'trial')}: "
        f"{totals['taught']} taught, {totals['admitted']} admitted\n"
        f"Wrote {path}, with {counted(len(library), 'primitive')}"
    )
    record = {"plant": plant_record(plant, arguments), "library": library_record(library)}
    return Outcome(text, record | {"tasks": len(history), **totals, "written": [path]})


def _batches(arguments: argparse.Namespace, plant: Any, library: Library) -> list[Tasks]:
    count = arguments.tasks
    if arguments.files:
        recorded = [movements.read_movements(arguments, plant)]
    elif unused := given(arguments, (*movements.FILE_OPTIONS, "pick", "plane")):
        raise ValueError(f"{next(iter(unused))}= is for movement files, but none were given")
    elif count == 0:
        raise ValueError("there is nothing to learn from: give files, or --tasks above 0")
    else:
        recorded, count = [], count or (_ROBOT_TASKS if arguments.urdf else _ARM_TASKS)
    if not count:
        return recorded
    options = given(arguments, movements.TIMING)
    if not options and len(library):
        options = {"dt": library.dt, "steps": library.steps}
    # A seed's first tasks do not depend on how many are drawn, so this continues the sequence.
    seen = library.tasks_seen
    drawn = gar.random_tasks(
        plant, seen + count, arguments.seed, **options, **given(arguments, ["space"])
    )
    return [drawn[seen:], *recorded]
