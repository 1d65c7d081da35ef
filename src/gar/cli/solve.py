"""`gar solve`: from movement files to commands."""

import argparse
import contextlib
from typing import Any

import gar
from gar import Learner, Result, Tasks
from gar._files import exclusive
from gar.cli import pictures, results, settings
from gar.cli.messages import counted, note
from gar.cli.movements import add_movement_arguments, placement_advice, read_movements
from gar.cli.outcome import Outcome
from gar.cli.paths import check_outputs
from gar.cli.plant import Setup, add_plant_arguments
from gar.cli.progress import progress_bar
from gar.cli.report import report
from gar.cli.rescue import Writers, keeping_work
from gar.cli.values import given


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gar solve FILE... [--library FILE] [options]"
    parser.add_argument("files", nargs="+", metavar="FILE", help="tables or arrays of movements")
    parser.add_argument(
        "-l", "--library", metavar="FILE", help="from gar train (default: learn from nothing)"
    )
    outputs = parser.add_argument_group("outputs")
    results.add_result_arguments(outputs)
    pictures.add_picture_arguments(outputs)
    outputs.add_argument("--show", metavar="NAME", help="the movement to draw (default: the worst)")
    add_movement_arguments(parser)
    add_plant_arguments(parser)
    search = settings.add_search_arguments(parser)
    settings.add_goal_arguments(search)
    search.add_argument("--learn", action="store_true", help="learn from every trial, in order")
    saving = search.add_mutually_exclusive_group().add_argument
    saving("--save-library", metavar="FILE", help="keep what was learned in this file")
    saving("--in-place", action="store_true", help="or in the library's own file")


def run(arguments: argparse.Namespace) -> Outcome:
    if arguments.in_place and arguments.library is None:
        raise ValueError("--in-place needs --library; --save-library writes a new one")
    with exclusive(arguments.library) if arguments.in_place else contextlib.nullcontext():
        return _run(arguments)


def _run(arguments: argparse.Namespace) -> Outcome:
    learns = arguments.learn or arguments.library is None
    keep_at = arguments.library if arguments.in_place else arguments.save_library
    if keep_at is not None and not learns:
        raise ValueError("--save-library and --in-place need --learn: solving changes no library")
    setup = Setup.asked(arguments, arguments.library)
    plant, limits = setup.plant, settings.limits_asked(arguments)
    check_outputs(
        arguments,
        [(keep_at, ()), *results.result_outputs(arguments), *pictures.picture_outputs(arguments)],
        [*arguments.files, setup.recipe.file, None if arguments.in_place else arguments.library],
    )
    tasks = read_movements(arguments, plant)
    for path in arguments.output:
        gar.io.check_result_path(path, tasks, getattr(plant, "command", "torque"))
    shown = pictures.shown_task(tasks, arguments.show)
    learner = Learner(plant, _capacity(setup, tasks), library=setup.library, limits=limits)
    library: Writers = {}
    if keep_at is not None:
        library[keep_at] = lambda path: setup.recipe.stamp(learner.library).save(path)

    def unfinished(result: Result | None) -> Writers:
        if result is None:
            return {}
        writers = results.result_writers(arguments, result, tasks, plant)
        # A trajectory goes straight to a controller, and cannot say that it is unfinished.
        return library | {
            k: x for k, x in writers.items() if not k.lower().endswith((".yaml", ".yml"))
        }

    with keeping_work(unfinished), placement_advice(arguments, plant):
        result = _solve(arguments, learner, tasks, learns)

    lines = setup.lines()
    record: dict[str, Any] = {"plant": setup.record(), "method": arguments.method or "newton"}
    if learns:
        record["learned"] = lesson = learned_totals(learner)
        lines.append(
            f"Learned from {counted(lesson['trials'], 'trial')}; "
            f"{counted(lesson['admitted'], 'task')} entered the library"
        )
        if keep_at is None and arguments.learn:
            note("what was learned is not kept; --save-library or --in-place would keep it")
    written = results.write_all(library | results.result_writers(arguments, result, tasks, plant))
    written += pictures.write_pictures(arguments, result, tasks, plant, shown)
    return report(arguments, result, tasks, plant, lines=lines, record=record, written=written)


def learned_totals(learner: Learner) -> dict[str, int]:
    history = learner.history
    return {name: int(getattr(history, name).sum()) for name in ("taught", "admitted", "trials")}


def _capacity(setup: Setup, tasks: Tasks) -> int | None:
    """Room for the new movements, so that none evicts another or what the library had."""
    if setup.library is None:
        return None
    return max(setup.library.capacity or 0, len(setup.library) + len(tasks))


def _solve(arguments: argparse.Namespace, learner: Learner, tasks: Tasks, learns: bool) -> Result:
    goal = given(arguments, settings.GOAL_OPTIONS)
    if learns:
        # These combine primitives, which the default method must find first.
        combines = arguments.method not in (None, "newton") or arguments.max_primitives is not None
        own = goal | {"max_trials": None} if combines else goal
        with progress_bar("learning", len(tasks), "task") as bar:
            result = learner.solve(tasks, progress=bar.update, **own)
        if not combines:
            return result
    goal |= given(arguments, ("method", "max_primitives", "workers")) | {"limits": learner.limits}
    with progress_bar("solving", len(tasks), "task") as bar:
        return gar.solve(learner.plant, tasks, learner.library, progress=bar.update, **goal)
