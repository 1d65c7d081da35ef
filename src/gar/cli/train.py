"""`gar train`: learn a library from random movements, movement files or logs."""

import argparse
import contextlib

import gar
from gar import Library, Tasks
from gar._files import exclusive
from gar.cli import logs, movements, settings
from gar.cli.info import library_record
from gar.cli.messages import as_flag, counted, note
from gar.cli.outcome import Outcome
from gar.cli.paths import check_outputs
from gar.cli.plant import Setup, add_plant_arguments
from gar.cli.progress import progress_bar
from gar.cli.rescue import Writers, keeping_work
from gar.cli.solve import learned_totals
from gar.cli.values import given, whole

_TASKS = {None: 3000, "urdf": 1000, "mujoco": 50}
_GOAL = ("tol", "peak")  # to which the movements of files are followed
_LEARNING = ("capacity", "method", "threshold", "max_trials", "workers")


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
        help=f"random movements, before any files (default: {_TASKS[None]}; {_TASKS['urdf']} for "
        f"a URDF; {_TASKS['mujoco']} for MuJoCo; none with files)",
    )
    add("--seed", type=whole, default=0, help="of the random movements (default: 0)")
    add("--capacity", type=int, metavar="N", help="primitives to keep (default: 50 a joint)")
    logs.add_log_arguments(parser)
    add_plant_arguments(parser)
    search = settings.add_search_arguments(parser)
    search.add_argument(
        "--threshold", type=float, metavar="RMSE", help="teach tasks whose error stays above this"
    )
    settings.add_tolerance_arguments(search)
    movements.add_movement_arguments(parser)


def run(arguments: argparse.Namespace) -> Outcome:
    if arguments.in_place and arguments.resume is None:
        raise ValueError("--in-place needs --resume")
    with exclusive(arguments.resume) if arguments.in_place else contextlib.nullcontext():
        return _train(arguments)


def _train(arguments: argparse.Namespace) -> Outcome:
    path = arguments.resume if arguments.in_place else arguments.output
    resumed_input = None if arguments.in_place else arguments.resume
    inputs = [*arguments.files, *(arguments.log or ()), arguments.urdf, arguments.mujoco]
    check_outputs(arguments, [(path, ())], [*inputs, resumed_input])
    if arguments.log:
        simulating = (
            *_LEARNING,
            *_GOAL,
            *settings.LIMIT_OPTIONS,
            "tasks",
            "duration",
            "steps",
            "smooth",
        )
        if unused := [*given(arguments, simulating), *arguments.files]:
            raise ValueError(
                f"--log takes logs as they are, so it has no use for {_flag(unused[0], arguments)}"
            )
        return logs.train_on_logs(arguments, path)
    if unused := [*given(arguments, logs.LOG_OPTIONS)]:
        raise ValueError(f"{_flag(unused[0], arguments)} is for logs; give their files with --log")
    setup = Setup.asked(arguments, arguments.resume)
    options, limits = given(arguments, _LEARNING), settings.limits_asked(arguments)
    learner = gar.Learner(setup.plant, library=setup.library, limits=limits, **options)
    batches, before = _batches(arguments, setup, learner.library), learner.library.log

    def unfinished(_: object) -> Writers:
        library = learner.library
        return {} if library.log is before else {path: setup.recipe.stamp(library).save}

    with (
        keeping_work(unfinished),
        movements.placement_advice(arguments, setup.plant),
        progress_bar("learning", sum(map(len, batches)), "task") as bar,
    ):
        for tasks in batches:
            if tasks is batches[-1] and (goal := given(arguments, _GOAL)):
                learner.solve(tasks, max_trials=arguments.max_trials, progress=bar.update, **goal)
            else:
                learner.partial_fit(tasks, progress=bar.update)

    library, count = setup.recipe.stamp(learner.library), len(learner.history)
    totals = learned_totals(learner)
    advice = "check the limits, or slow the movements down with --duration"
    if not len(library):
        raise ValueError(f"no task could be taught, so there is no library to write; {advice}")
    if 2 * totals["admitted"] < totals["taught"]:
        note(f"teaching failed on most tasks; {advice}")
    library.save(path)
    lines = [
        *setup.lines(),
        f"Learned from {counted(count, 'task')} in {counted(totals['trials'], 'trial')}: "
        f"{totals['taught']} taught, {totals['admitted']} admitted",
        f"Wrote {path}, with {counted(len(library), 'primitive')}",
    ]
    record = {"plant": setup.record(), "library": library_record(library)}
    return Outcome("\n".join(lines), record | {"tasks": count, **totals, "written": [path]})


def _flag(name: str, arguments: argparse.Namespace) -> str:
    return name if name in arguments.files else as_flag(name, None)


def _batches(arguments: argparse.Namespace, setup: Setup, library: Library) -> list[Tasks]:
    plant, count = setup.plant, arguments.tasks
    if arguments.files:
        recorded = [movements.read_movements(arguments, plant)]
    elif unused := given(arguments, (*movements.FILE_OPTIONS, *_GOAL, "pick", "plane")):
        raise ValueError(
            f"{as_flag(next(iter(unused)), None)} is for movement files, but none were given"
        )
    elif count == 0:
        raise ValueError("there is nothing to learn from: give files, or --tasks above 0")
    else:
        recorded, count = [], count or _TASKS[setup.recipe.kind]
    if not count:
        return recorded
    options = given(arguments, movements.TIMING)
    if not options and len(library) and library.tasks_seen:
        options = {"dt": library.dt, "steps": library.steps}
    # A seed's first tasks do not depend on how many are drawn, so this continues the sequence.
    seen = library.tasks_seen
    options |= given(arguments, ["space"])
    try:
        drawn = gar.random_tasks(plant, seen + count, arguments.seed, **options)
    except gar.InputError as error:
        if "span" in error.options:  # which has no flag
            posture = {"urdf": "another {home}, ", "mujoco": "another {keyframe}, "}
            ways = posture.get(setup.recipe.kind, "") + "a longer {duration}, or files of movements"
            error.advice = f"give {ways}"
        raise
    return [drawn[seen:], *recorded]
