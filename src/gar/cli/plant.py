"""The options that describe the plant, which `train`, `solve` and `info` share."""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np

from gar import Library, Robot, TwoLinkArm
from gar.cli.messages import counted
from gar.cli.values import given, numbers
from gar.solvers.options import DEFAULT_TRIALS

_ROBOT_ONLY = ("tip", "armature", "friction", "gravity", "feedback", "kp", "kd", "home")


def add_plant_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "the plant", "The default is the two-link arm. X is one number, or one for each joint."
    ).add_argument
    per_joint: dict[str, Any] = {"type": numbers, "metavar": "X"}
    add("--payload", type=float, metavar="KG", help="point mass at the tip")
    add("--damping", **per_joint, help="viscous friction (N m s/rad)")
    add("--urdf", metavar="FILE", help="a robot instead; the options below need it")
    add("--tip", metavar="LINK", help="the link at the end of the chain")
    add("--armature", **per_joint, help="rotor inertia (kg m^2)")
    add("--friction", **per_joint, help="Coulomb friction (N m)")
    add("--gravity", choices=("on", "compensated", "none"), help="default: on")
    add("--feedback", action="store_true", default=None, help="joint PD control, with gar's gains")
    add("--kp", **per_joint, help="joint PD control with this stiffness (N m/rad)")
    add("--kd", **per_joint, help="and this damping (N m s/rad)")
    add("--home", **per_joint, help="the usual posture (default: the middle of the limits)")


def add_search_arguments(parser: argparse.ArgumentParser) -> Any:
    """Add the options of both learning and solving, and return their group."""
    group = parser.add_argument_group("the search")
    add = group.add_argument
    add("--method", choices=list(DEFAULT_TRIALS), default="newton", help="default: newton")
    add("--max-trials", type=int, metavar="N", help="for each task; the default suits the method")
    add("--torque-limit", type=numbers, metavar="X", help="N m, or inf (default: the URDF's)")
    add("--workers", type=int, metavar="N", help="threads (default: every usable core)")
    add("--any-joint-names", action="store_true", help="accept a library from another robot")
    return group


def build_plant(arguments: argparse.Namespace) -> Robot | TwoLinkArm:
    options = given(arguments, ("payload", "damping", *_ROBOT_ONLY))
    if arguments.urdf is None:
        if extra := [name for name in _ROBOT_ONLY if name in options]:
            raise ValueError(f"--{extra[0]} is for a robot; give its file with --urdf")
        return TwoLinkArm(**options)
    if ("kp" in options) != ("kd" in options):
        raise ValueError("give --kp and --kd together, or --feedback alone for gar's gains")
    if "kp" in options:
        options["feedback"] = options.pop("kp"), options.pop("kd")
    return Robot.from_urdf(arguments.urdf, **options)


def load_library(path: str, plant: Robot | TwoLinkArm, arguments: argparse.Namespace) -> Library:
    """Load a library, and refuse it if it shows that an option of the plant was forgotten."""
    library = Library.load(path)
    renamed = library.joint_names not in ((), plant.joint_names) and not arguments.any_joint_names
    same_count = library.n_joints in (0, plant.n_joints)
    if renamed or not same_count:
        raise ValueError(
            f"{path} was learned on {_joints(library)}, but "
            f"{arguments.urdf or 'the two-link arm'} has {_joints(plant)}; repeat the --urdf, "
            "--tip and other plant options that it was trained with"
            + (", or give --any-joint-names if the change is meant" if same_count else "")
        )
    implied = arguments.gravity is None and not (
        arguments.urdf is None and arguments.any_joint_names
    )
    if implied and library.gravity not in ("unknown", plant.gravity):
        remedy = f"--gravity {library.gravity}, or --gravity {plant.gravity}"
        raise ValueError(
            f"{path} was learned with gravity {library.gravity!r}, but this plant's is "
            f"{plant.gravity!r}; repeat the plant options that it was trained with: "
            f"{remedy if arguments.urdf else '--urdf, or --any-joint-names'} if the change is meant"
        )
    return library


def _joints(owner: Any) -> str:
    listed = f" ({', '.join(map(repr, owner.joint_names))})" if owner.joint_names else ""
    return counted(owner.n_joints, "joint") + listed


def plant_record(plant: Robot | TwoLinkArm, arguments: argparse.Namespace) -> dict[str, Any]:
    shared = ("joint_names", "joint_types", "gravity", "payload", "damping", "feedback", "home")
    robot = ("armature", "friction", "joint_limits", "torque_limit")
    return {"urdf": arguments.urdf, "dt": plant.dt, "home_tip": plant.tip(plant.home)} | {
        name: getattr(plant, name, None) for name in (*shared, *robot)
    }


def plant_line(plant: Robot | TwoLinkArm, arguments: argparse.Namespace) -> str:
    """The plant in one line, where an option that was forgotten can be seen."""
    parts = [arguments.urdf or "two-link arm", f"payload {plant.payload:g} kg"]
    if isinstance(plant, Robot):
        parts += [
            counted(plant.n_joints, "joint"),
            f"gravity {plant.gravity}",
            "no feedback" if plant.feedback is None else "joint feedback",
        ]
        parts += [f"{n} {_span(getattr(plant, n))}" for n in ("armature", "damping", "friction")]
    return "Plant: " + ", ".join(parts)


def _span(values: Any) -> str:
    return " to ".join(f"{end:g}" for end in np.unique([values.min(), values.max()]))
