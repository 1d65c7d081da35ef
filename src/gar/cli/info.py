"""`gar info`: describe a library, a robot or this installation."""

from __future__ import annotations

import argparse
import platform
from typing import Any

import gar
from gar import Library, Robot, _parallel
from gar.cli.messages import aligned
from gar.cli.outcome import Outcome
from gar.cli.plant import add_plant_arguments, build_plant, plant_line, plant_record

_PACKAGES = ("numpy", "scipy", "clevercsv", "matplotlib", "scikit-learn", "mujoco", "distributed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="a library, or a .urdf file")
    add_plant_arguments(parser)


def run(arguments: argparse.Namespace) -> Outcome:
    file = arguments.file
    if file is not None and arguments.urdf is not None:
        raise ValueError("give a file or --urdf, not both")
    if file is not None and file.lower().endswith((".urdf", ".xacro", ".xml")):
        arguments.urdf = file
    plant = build_plant(arguments)
    if isinstance(plant, Robot):
        return Outcome(_robot_text(plant, arguments), plant_record(plant, arguments))
    record = _installation() if file is None else library_record(Library.load(file))
    return Outcome(aligned((key, _cell(value)) for key, value in record.items()), record)


def library_record(library: Library) -> dict[str, Any]:
    stored = ("capacity", "tasks_seen", "n_joints", "joint_names", "joint_types", "gravity")
    return {"primitives": len(library)} | {
        name: getattr(library, name) for name in (*stored, "dt", "steps")
    }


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


def _robot_text(robot: Robot, arguments: argparse.Namespace) -> str:
    columns: dict[str, Any] = {
        "joint": robot.joint_names,
        "type": robot.joint_types,
        "lower": robot.joint_limits[0],
        "upper": robot.joint_limits[1],
        "home": robot.home,
        "torque limit": robot.torque_limit,
        "damping": robot.damping,
        "friction": robot.friction,
    }
    if robot.feedback is not None:
        columns["kp"], columns["kd"] = robot.feedback
    rows = [list(map(_cell, row)) for row in zip(*columns.values(), strict=True)]
    tip = _cell(tuple(robot.tip(robot.home).round(4) + 0.0))
    return (
        f"{plant_line(robot, arguments)}\n{aligned([list(columns), *rows])}\n"
        f"Tip at home: {tip} m. Time step: {robot.dt:g} s"
    )


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_cell, value))
    return f"{value:.4g}" if isinstance(value, float) else "none" if value is None else str(value)
