"""`gar solve`: from movement files to torques."""

from __future__ import annotations

import argparse
from typing import Any

import gar
from gar import Library, Result, Tasks
from gar.cli import pictures
from gar.cli.messages import counted, note
from gar.cli.movements import add_movement_arguments, placement_advice, read_movements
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
from gar.cli.report import report
from gar.cli.values import given, whole
from gar.tasks import DEFAULT_TOLERANCE

_SHARED = ("method", "torque_limit", "workers")
_SOLVING = ("tol", "max_trials", "max_primitives", "effort", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gar solve FILE... --library FILE [options]"
    parser.add_argument("files", nargs="+", metavar="FILE", help="tables or arrays of movements")
    parser.add_argument("-l", "--library", required=True, metavar="FILE", help="from gar train")
    outputs = parser.add_argument_group("outputs")
    add = outputs.add_argument
    add(
        "-o",
        "--output",
        action="append",
        default=[],
        metavar="FILE",
        help="torques and movements: .csv, .npz, .mat, .yaml or .sto; may be repeated",
    )
    add("--summary", metavar="FILE", help="a .csv file with a row for each task")
    pictures.add_picture_arguments(outputs)
    add("--show", metavar="NAME", help="the movement to draw (default: the worst)")
    add_movement_arguments(parser)
    add_plant_arguments(parser)
    search = add_search_arguments(parser)
    add = search.add_argument
    add("--tol", type=float, metavar="RMSE", help="in rad or m (default: 0.01 rad or 0.002 m)")
    add("--max-primitives", type=int, metavar="N", help="combine at most this many")
    add("--effort", type=float, metavar="WEIGHT", help="of squared torque in the cost")
    add("--seed", type=whole, help="for policy gradient")
    add("--learn", action="store_true", help="teach the tasks that fail, then solve again")
    saving = search.add_mutually_exclusive_group().add_argument
    saving("--save-library", metavar="FILE", help="keep what --learn taught in this file")
    saving("--in-place", action="store_true", help="or in the library's own file")


def run(arguments: argparse.Namespace) -> Outcome:
    keep_at = arguments.library if arguments.in_place else arguments.save_library
    if keep_at is not None and not arguments.learn:
        raise ValueError("--save-library and --in-place need --learn: solving changes no library")
    outputs: list[Any] = [(path, gar.io.RESULT_FORMATS) for path in arguments.output]
    outputs += [(arguments.summary, [".csv"]), *pictures.picture_outputs(arguments)]
    library_input = None if arguments.in_place else arguments.library
    check_outputs(
        arguments, [(keep_at, ()), *outputs], [*arguments.files, arguments.urdf, library_input]
    )
    plant = build_plant(arguments)
    library = load_library(arguments.library, plant, arguments)
    tasks = read_movements(arguments, plant)
    for path in arguments.output:
        gar.io.check_result_path(path, tasks)
    shown = pictures.shown_task(tasks, arguments.show)

    lines = [plant_line(plant, arguments)]
    record: dict[str, Any] = {"plant": plant_record(plant, arguments), "method": arguments.method}
    result = _solve(arguments, plant, tasks, library)
    if arguments.learn and not result.converged.all():
        library, lesson = _teach(arguments, plant, tasks[~result.converged], library)
        lesson["trials"] += int(result.trials.sum())
        record["learned"] = lesson
        lines.append(
            f"Taught {counted(lesson['taught'], 'task')}, of which {lesson['admitted']} entered "
            f"the library; {counted(lesson['trials'], 'trial')} went before those below"
        )
        result = _solve(arguments, plant, tasks, library)
        if keep_at is None:
            note("what was taught is not kept; --save-library or --in-place would keep it")

    written = []
    if keep_at is not None and (not arguments.in_place or "learned" in record):
        library.save(keep_at)
        written.append(keep_at)
    for path in arguments.output:
        gar.io.write_result(path, result, tasks, plant)
        written.append(path)
    if arguments.summary:
        gar.io.write_summary(arguments.summary, result, tasks, plant)
        written.append(arguments.summary)
    written += pictures.write_pictures(arguments, result, tasks, plant, shown)
    return report(arguments, result, tasks, plant, lines=lines, record=record, written=written)


def _solve(arguments: argparse.Namespace, plant: Any, tasks: Tasks, library: Library) -> Result:
    options = given(arguments, (*_SHARED, *_SOLVING))
    with placement_advice(arguments, plant), progress_bar("solving", len(tasks), "task") as bar:
        return gar.solve(plant, tasks, library, progress=bar.update, **options)


def _teach(
    arguments: argparse.Namespace, plant: Any, failed: Tasks, library: Library
) -> tuple[Library, dict[str, int]]:
    # Room is made for the lessons, so that none evicts another or what solved the other tasks.
    learner = gar.Learner(
        plant,
        max(library.capacity or 0, len(library) + len(failed)),
        library=library,
        threshold=arguments.tol or DEFAULT_TOLERANCE[failed.space],
        max_trials=1,
        **given(arguments, _SHARED),
    )
    with progress_bar("teaching", len(failed), "task") as bar:
        history = learner.partial_fit(failed, progress=bar.update).history
    totals = {name: int(getattr(history, name).sum()) for name in ("taught", "admitted", "trials")}
    return learner.library, totals
