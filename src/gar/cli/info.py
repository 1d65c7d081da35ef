"""`gar info`: describe a library, a robot or this installation."""

import argparse
import json
import platform
from typing import Any

import gar
from gar import Library, _parallel
from gar.cli.messages import aligned
from gar.cli.outcome import Outcome
from gar.cli.plant import Recipe, Setup, add_plant_arguments

_PACKAGES = ("numpy", "scipy", "clevercsv", "matplotlib", "scikit-learn", "mujoco", "distributed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="a library, or a .urdf file")
    add_plant_arguments(parser)


def run(arguments: argparse.Namespace) -> Outcome:
    file = arguments.file
    if file is not None and (arguments.urdf or arguments.mujoco):
        raise ValueError("give a file, --urdf or --mujoco, but only one")
    if file is not None and file.lower().endswith((".urdf", ".xacro", ".xml")):
        arguments.urdf = file
    setup = Setup.asked(arguments)
    if setup.recipe.file:
        return Outcome(_robot_text(setup), setup.record())
    record = _installation() if file is None else library_record(Library.load(file))
    return Outcome(aligned((key, _cell(value)) for key, value in record.items()), record)


def library_record(library: Library) -> dict[str, Any]:
    stored = ("capacity", "tasks_seen", "n_joints", "joint_names", "joint_types", "gravity")
    record = {name: getattr(library, name) for name in (*stored, "command", "dt", "steps")}
    recipe = library.plant.recipe
    plant = (Recipe(json.loads(recipe)).flags() or "two-link arm") if recipe else None
    feedback = library.plant.controlled
    return {"primitives": len(library), **record, "feedback": feedback, "plant": plant}


def _installation() -> dict[str, Any]:
    from importlib import metadata

    record = {
        "gar": gar.__version__,
        "instruction_set": gar.INSTRUCTION_SET,
        "workers": _parallel.worker_count(None),
        "python": platform.python_version(),
    }
    for package in _PACKAGES:
        record[package] = next(
            (found.version for found in metadata.distributions(name=package)), None
        )
    return record


def _robot_text(setup: Setup) -> str:
    robot, stated = setup.plant, setup.record()
    columns: dict[str, Any] = {
        "joint": robot.joint_names,
        "type": robot.joint_types,
        "lower": robot.joint_limits[0],
        "upper": robot.joint_limits[1],
    }
    for name in "home", "torque_limit", "damping", "friction":
        if stated[name] is not None:
            columns[name.replace("_", " ")] = stated[name]
    if stated["feedback"] is not None:
        columns["kp"], columns["kd"] = robot.feedback
    rows = [list(map(_cell, row)) for row in zip(*columns.values(), strict=True)]
    tip = stated["home_tip"]
    place = "" if tip is None else f"Tip at home: {_cell(tuple(tip.round(4) + 0.0))} m. "
    table = aligned([list(columns), *rows])
    return "\n".join([*setup.lines(), table, f"{place}Time step: {robot.dt:g} s"])


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_cell, value))
    return f"{value:.4g}" if isinstance(value, float) else "none" if value is None else str(value)
