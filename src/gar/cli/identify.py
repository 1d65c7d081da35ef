"""`gar identify`: a robot's masses, inertias and friction from logs of its torques."""

import argparse
import dataclasses
from typing import Any

import gar
from gar import Robot
from gar.cli.logs import LOG_OPTIONS, add_log_arguments
from gar.cli.messages import aligned, as_flag, note
from gar.cli.movements import FORMAT_OPTIONS, add_format_arguments
from gar.cli.outcome import Outcome
from gar.cli.paths import check_outputs
from gar.cli.plant import XACRO_OPTIONS, add_geometry_arguments
from gar.cli.values import given, names, numbers

_POOR = 0.3  # of a torque's spread
_DRIVES = ("armature", "damping", "friction")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gar identify --urdf FILE --log FILE... [-o FILE] [options]"
    parser.add_argument("-o", "--output", metavar="FILE", help="the URDF file to write")
    group = parser.add_argument_group("the robot", "--tip takes several names, or all.")
    add_geometry_arguments(group)
    group.add_argument("--payload", type=float, metavar="KG", help="a guess at the mass at the tip")
    group.add_argument(
        "--gravity",
        choices=("on", "compensated", "none"),
        help="compensated, if not in the torques",
    )
    add_log_arguments(parser)
    group = parser.add_argument_group("reading logs")
    group.add_argument("--dt", type=float, metavar="S", help="the time step")
    group.add_argument("--window", type=numbers, metavar="FROM,TO", help="seconds to keep")
    add_format_arguments(group)


def run(arguments: argparse.Namespace) -> Outcome:
    model = arguments.urdf or arguments.mujoco
    if not (model and arguments.log):
        raise ValueError("name the robot with --urdf or --mujoco, and its logs with --log")
    if arguments.command not in (None, "torque"):
        raise ValueError(f"identification needs torques, not {arguments.command} commands")
    check_outputs(arguments, [(arguments.output, (".urdf",))], [model, *arguments.log])
    robot = _robot(arguments)
    options = given(arguments, (*FORMAT_OPTIONS, *LOG_OPTIONS, "dt", "window"))
    options |= {"joint_names": robot.joint_names, "joint_types": robot.joint_types}
    logs = []
    for file in arguments.log:
        logs.append(gar.io.read_log(file, **options))
        if not (arguments.command or logs[-1].command):
            raise ValueError(f"if the commands in {file} are torques, say so with --command torque")
        options["dt"] = logs[0].dt
    found = gar.identify(robot, [x.commands for x in logs], [x.positions for x in logs], logs[0].dt)
    if arguments.output:
        found.to_urdf(arguments.output)
    return _outcome(found, arguments.output)


def _robot(arguments: argparse.Namespace) -> Robot:
    urdf_only = ("root", *XACRO_OPTIONS)
    for name in given(arguments, ("joints", "keyframe", *urdf_only * bool(arguments.mujoco))):
        flag = as_flag(name, None)
        raise ValueError(f"{flag} has no use here; choose the joints with --tip and --lock")
    options: dict[str, Any] = given(arguments, (*urdf_only, "lock", "home", "payload", "gravity"))
    tip = arguments.tip if arguments.tip in (None, "all") else names(arguments.tip)
    if arguments.mujoco:
        return Robot.from_mjcf(arguments.mujoco, tip, **options)
    return Robot.from_urdf(arguments.urdf, tip, **options)


def _outcome(found: Robot, path: str | None) -> Outcome:
    report = found.identification
    assert report is not None
    if (report.error > _POOR).any():
        note(
            "some torques are predicted poorly; check --commands, --positions, their order, "
            "--command-scale and --gravity, or log livelier movements"
        )
    columns = [report.error, report.error_before, *(getattr(found, name) for name in _DRIVES)]
    rows = [
        [joint, *(f"{column[j]:.3g}" for column in columns)]
        for j, joint in enumerate(found.joint_names)
    ]
    lines = [
        "RMS torque errors on a held-out part, over the torque's spread, and each joint's drive:",
        aligned([["joint", "error", "the file's", *_DRIVES], *rows]),
        f"Payload {found.payload:.3g} kg. Up to {report.band:.3g} Hz, the logs determine "
        f"{report.determined} of {report.determinable} combinations of the parameters.",
        *[f"They say nothing of: {', '.join(report.undetermined)}"] * bool(report.undetermined),
        *[f"Wrote {path}"] * bool(path),
    ]
    stated = ("joint_names", "link_names", "masses", "centres", "inertias", *_DRIVES, "payload")
    record = {name: getattr(found, name) for name in stated} | dataclasses.asdict(report)
    return Outcome("\n".join(lines), record | {"written": [path] if path else []})
