"""`gar ask`: start a search or go on with one, and write its next trial's commands."""

import argparse
import contextlib
import dataclasses
import json
import os
from types import SimpleNamespace
from typing import Any

import numpy as np

import gar
from gar import Library, Limits, Search, Tasks, Trial
from gar._files import exclusive
from gar._labels import Channels
from gar.cli import movements, settings
from gar.cli.messages import counted, listed
from gar.cli.outcome import Outcome
from gar.cli.paths import check_outputs, digest
from gar.cli.plant import (
    GEOMETRY_OPTIONS,
    Recipe,
    add_controller_arguments,
    add_geometry_arguments,
    checked_gains,
)
from gar.cli.search_file import SearchFile
from gar.cli.values import counting, given, numbers
from gar.plants.description import COMMANDS, Description, describe

NO_TRIAL = 3  # the exit status once the search is over
_SEARCH_OPTIONS = (*settings.GOAL_OPTIONS, "method", "max_primitives", "cautious", "rest_command")
_STARTING_OPTIONS = (
    *(*_SEARCH_OPTIONS, *settings.LIMIT_OPTIONS, *GEOMETRY_OPTIONS),
    *(*movements.FILE_OPTIONS, *movements.TIMING, "space", "pick", "plane"),
    *("library", "command", "command_unit", "command_count", "kp", "kd", "feedback", "gravity"),
)
_BOUND_BY = {
    "torque": "--torque-limit X",
    "position": "--position-limits LOW,HIGH",
    "velocity": "--velocity-limit X",
    "signal": "--command-limits LOW,HIGH",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "gar ask SEARCH FILE --command KIND LIMITS -o TRIAL [options]\n"
        "       gar ask SEARCH -o TRIAL"
    )
    add = parser.add_argument
    add("search", metavar="SEARCH", help="the file that holds the search, such as search.npz")
    add("files", nargs="*", metavar="FILE", help="the movement to follow; it starts the search")
    add("-o", "--output", required=True, metavar="TRIAL", help="the commands: .csv or ROS .yaml")
    add("-l", "--library", metavar="FILE", help="to start from (default: learn from nothing)")
    add("--q0", type=numbers, metavar="Q,Q", help="where the machine really stands for this trial")
    machine = parser.add_argument_group(
        "the machine", "A model is optional: it gives names, joint limits and kinematics."
    )
    machine.add_argument("--command", choices=COMMANDS, help="what it is sent")
    machine.add_argument(
        "--command-count", type=counting, metavar="M", help="if it is not one for each output"
    )
    machine.add_argument("--command-unit", metavar="UNIT", help="of setpoints in a .csv, as mm")
    machine.add_argument(
        "--gravity", choices=("on", "compensated", "none"), help="checked against the library's"
    )
    add_controller_arguments(machine)
    machine.add_argument(
        "--feedback", action="store_true", default=None, help="it has a controller of unknown gains"
    )
    add_geometry_arguments(machine)
    machine.add_argument("--any-joint-names", action="store_true", help="keep the file's order")
    search = settings.add_search_arguments(parser, simulated=False)
    settings.add_goal_arguments(search)
    search.add_argument(
        "--no-cautious",
        dest="cautious",
        action="store_const",
        const=False,
        help="trust the library with the whole movement at once",
    )
    movements.add_movement_arguments(parser)


def run(arguments: argparse.Namespace) -> Outcome:
    resumed = os.path.exists(arguments.search)
    with exclusive(arguments.search) if resumed else contextlib.nullcontext():
        return _ask(arguments, resumed)


def _ask(arguments: argparse.Namespace, resumed: bool) -> Outcome:
    inputs = [*arguments.files, arguments.library, arguments.urdf, arguments.mujoco]
    outputs: list[Any] = [(arguments.output, gar.io.TRIAL_FORMATS)]
    if resumed:
        file = _resumed(arguments)
        check_outputs(arguments, outputs, [*inputs, arguments.search])
    else:
        check_outputs(arguments, [(arguments.search, ()), *outputs], inputs)
        file = _started(arguments)
    if file.search.done:
        result = file.search.result()
        text = (
            f"The search is over after {counted(file.trials, 'trial')} ({result.status[0]}). "
            f"gar tell {file.path} -o FILE writes the best one"
        )
        record = {"done": True, "status": str(result.status[0]), "written": []}
        return Outcome(text, record, status=NO_TRIAL)
    asked_before, steps = file.waiting, int(file.tasks.steps[0])
    if arguments.q0 is not None and np.size(arguments.q0) != (n := file.plant.n_joints):
        raise ValueError(f"--q0 must list {counted(n, 'position')}, got {np.size(arguments.q0)}")
    trial = file.search.ask(arguments.q0)
    # In this order, no kill leaves the search waiting for a trial that is in no file.
    gar.io.write_trial(arguments.output, trial, file.plant, unit=file.options.get("command_unit"))
    if not asked_before or arguments.q0 is not None:
        file.save()
    return _outcome(file, trial, steps, arguments.output)


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that start a search, as JSON gives them back."""
    options = given(arguments, _STARTING_OPTIONS)
    if arguments.files:
        options["files"] = list(map(digest, arguments.files))
    return json.loads(json.dumps(options))


def _resumed(arguments: argparse.Namespace) -> SearchFile:
    """The command that started a search may be repeated, but cannot change it."""
    try:
        file = SearchFile.load(arguments.search)
    except ValueError as error:
        raise ValueError(f"{error}. The search's file comes first, then the movement's") from None
    for name, value in _options(arguments).items():
        if file.options.get(name) != value:
            what = "movement" if name == "files" else f"--{name.replace('_', '-')}"
            raise ValueError(
                f"{file.path} holds a search that was started with another {what}; leave that out "
                "to go on, or name a new file to start again"
            )
    return file


def _started(arguments: argparse.Namespace) -> SearchFile:
    if not arguments.files:
        raise ValueError(f"there is no {arguments.search}; to start it, give a movement's file too")
    library = None if arguments.library is None else Library.load(arguments.library)
    command = arguments.command or (None if library is None else library.command)
    if command is None:
        raise ValueError(f"say what the machine is sent with --command ({', '.join(COMMANDS)})")
    recipe = Recipe.asked(arguments, library, arguments.library, GEOMETRY_OPTIONS)
    machine = _machine(recipe, library, arguments)
    tasks = movements.read_movements(arguments, machine)
    if len(tasks) > 1:
        raise ValueError(
            f"a search follows one movement, but there are {len(tasks)}; choose it with --pick, "
            "and start the next from the library that this one saves"
        )
    feedback = _feedback(arguments, library)
    if library is None:
        library = Library(command=command, gravity=arguments.gravity or "unknown")
    elif arguments.gravity:
        stated = dataclasses.replace(library.plant, gravity=arguments.gravity)
        library.plant.require_fit(stated, "the machine")
    if (m := arguments.command_count) is not None:
        library.plant.require_fit(
            Description(library.command, 0, m, controlled=True), "the machine"
        )
        library.plant = library.plant.sized(machine.n_joints, m)
    with movements.placement_advice(arguments, machine):
        search = Search(
            tasks,
            library,
            command=command,
            limits=_limits(arguments, machine, command),
            feedback=feedback,
            kinematics=_named(machine, tasks),
            **given(arguments, _SEARCH_OPTIONS),
        )
    needed = recipe.to_text() if tasks.space != "joint" else ""
    return SearchFile(arguments.search, search, _options(arguments), needed)


def _feedback(arguments: argparse.Namespace, library: Library | None) -> Any:
    """The gains of the machine's own controller, True if they are unknown, or None for none."""
    asked = checked_gains(arguments.kp, arguments.kd) or arguments.feedback
    if asked or library is None or not library.plant.controlled:
        return asked
    # A simulation's gains say nothing of the machine's.
    if library.plant.simulated:
        raise ValueError(
            f"{arguments.library} was learned under joint feedback; give the machine's own "
            "gains with --kp and --kd"
        )
    return library.plant.feedback is None or tuple(library.plant.feedback)


def _machine(recipe: Recipe, library: Library | None, arguments: argparse.Namespace) -> Any:
    """A model of it, or else its joints as the library and the movement's file have them."""
    if recipe.options or (library is not None and library.plant.recipe):
        return recipe.build()
    if arguments.space not in (None, "joint"):
        raise ValueError(f"--space {arguments.space} needs a model; give --urdf or --mujoco")
    names = () if library is None else library.joint_names
    options = given(arguments, (*movements.FORMAT_OPTIONS, "columns"))
    types = gar.io.read_joint_types(arguments.files[0], joint_names=names, **options)
    if names and len(names) != len(types):
        types = ()  # the mismatch is named once the movement is read
    return SimpleNamespace(joint_names=names, joint_types=types, n_joints=len(names or types))


def _named(machine: Any, tasks: Tasks) -> Any:
    if not machine.joint_names:
        machine.joint_names = tasks.joint_names
    return machine


def _limits(arguments: argparse.Namespace, machine: Any, command: str) -> Limits:
    # A model's joint limits hold for the machine. What it may be sent is for its user to say.
    own = dataclasses.replace(describe(machine)[1], command=None)
    limits = settings.limits_asked(arguments).over(own)
    if arguments.torque_limit is not None and command != "torque":
        raise ValueError(
            f"--torque-limit cannot bound {command} commands; give {_BOUND_BY[command]}"
        )
    if limits.command is None and getattr(limits, command, None) is None:
        raise ValueError(f"a machine's commands must be bounded; give {_BOUND_BY[command]}")
    return limits


def _outcome(file: SearchFile, trial: Trial, whole: int, path: str) -> Outcome:
    plant, (_, steps, m) = file.plant, trial.commands.shape
    channels = Channels.of(plant, trial.command, plant.n_joints, m, trial.reference is not None)
    start = [
        f"{joint} {q:.6g} {unit}".strip() + (f" moving at {v:.6g} {unit}/s" if v else "")
        for joint, q, v, unit in zip(
            channels.joints, trial.q0[0], trial.v0[0], channels.position_units, strict=True
        )
    ]
    number, part = file.trials + 1, f" (of the movement's {whole})" * (steps < whole)
    lines = [
        f"Trial {number}: {counted(steps, 'step')}{part} of {trial.dt:g} s, each a "
        f"{channels.meaning}",
        f"Start from {', '.join(start)}",
    ]
    if file.tasks.periodic:
        lines[1] = "Loop it until the machine settles, and measure one whole cycle"
    elif trial.rest_command is not None:
        lines.append(f"Before and after it, send {listed(trial.rest_command[0], digits=6)}")
    lines.append(f"Wrote {path}. Run it, and then: gar tell {file.path} MEASURED")
    record = {"done": False, "trial": number, "steps": steps, "dt": trial.dt}
    record |= {
        "command": trial.command,
        "joint_names": channels.joints,
        "role": str(trial.roles[0]),
    }
    record |= {"rest_command": None if trial.rest_command is None else trial.rest_command[0]}
    record |= {"periodic": file.tasks.periodic, "q0": trial.q0[0], "v0": trial.v0[0]}
    return Outcome("\n".join(lines), record | {"written": [path]})
