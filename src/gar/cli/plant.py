"""The options that describe the plant, and the recipe in which a library keeps them."""

import argparse
import dataclasses
import json
import os
import shlex
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gar import InputError, Library, MujocoPlant, PlantMismatchError, Robot, TwoLinkArm
from gar.cli.messages import as_flag, counted
from gar.cli.values import given, names, numbers
from gar.plants.description import describe

XACRO_OPTIONS = ("xacro_args", "packages")
# The options that each kind of plant takes, under the one that names its file.
_TAKES = {
    None: ("payload", "damping"),
    "urdf": (
        *("urdf", "tip", "root", "lock", "home", "payload", "damping", "armature", "friction"),
        *("gravity", "feedback", "kp", "kd", *XACRO_OPTIONS),
    ),
    "mujoco": ("mujoco", "tip", "joints", "keyframe", "actuators", "kp", "kd"),
}
_TAKES = {kind: (*taken, "rest_command") for kind, taken in _TAKES.items()}
PLANT_OPTIONS = tuple(dict.fromkeys(name for taken in _TAKES.values() for name in taken))
GEOMETRY_OPTIONS = (
    *("urdf", "mujoco", "tip", "root", "lock", "joints", "keyframe", "home"),
    *XACRO_OPTIONS,
)
PER_JOINT: dict[str, Any] = {"type": numbers, "metavar": "X"}


def add_geometry_arguments(group: Any) -> None:
    add, model = group.add_argument, group.add_mutually_exclusive_group().add_argument
    model("--urdf", metavar="FILE", help="a robot's URDF or xacro file")
    model("--mujoco", metavar="FILE", help="a MuJoCo model")
    add("--tip", metavar="NAME", help="the link, site or body at the end of the chain")
    add("--root", metavar="LINK", help="URDF: the link at which the chain starts")
    add("--lock", **_pairs("joint=position", float), help="URDF: joints to hold still (rad or m)")
    add("--xacro-args", **_pairs("name=value", str), help="xacro: the file's arguments")
    add("--packages", **_pairs("name=folder", os.path.abspath), help="xacro: for $(find name)")
    add("--home", **PER_JOINT, help="URDF: the usual posture (default: the middle of the limits)")
    add("--joints", type=names, metavar="A,B", help="MuJoCo: the joints to follow")
    add("--keyframe", metavar="NAME", help="MuJoCo: the state to start from (default: home)")


def add_controller_arguments(group: Any) -> None:
    group.add_argument(
        "--rest-command", **PER_JOINT, help="what it is sent while it waits to start"
    )
    group.add_argument("--kp", **PER_JOINT, help="joint PD control with this stiffness (N m/rad)")
    group.add_argument("--kd", **PER_JOINT, help="and this damping (N m s/rad)")


def add_plant_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "the plant",
        "The default is the library's plant, which these options change, or else the two-link "
        "arm. --urdf and --mujoco start afresh. X is one number, or one for each joint.",
    )
    add = group.add_argument
    add_geometry_arguments(group)
    add("--payload", type=float, metavar="KG", help="point mass at the tip")
    add("--damping", **PER_JOINT, help="viscous friction (N m s/rad)")
    add("--armature", **PER_JOINT, help="URDF: rotor inertia (kg m^2)")
    add("--friction", **PER_JOINT, help="URDF: Coulomb friction (N m)")
    add("--gravity", choices=("on", "compensated", "none"), help="URDF (default: on)")
    add("--feedback", action="store_true", default=None, help="URDF: joint PD, with gar's gains")
    add_controller_arguments(group)
    either_way = argparse.BooleanOptionalAction
    add("--actuators", action=either_way, help="MuJoCo: command its actuators, not joint torques")
    add("--any-joint-names", action="store_true", help="accept a library from another robot")


def _pairs(form: str, convert: Callable[[str], Any]) -> dict[str, Any]:
    """The settings of a flag that takes a list of this form, such as name=value."""

    def parse(text: str) -> dict[str, Any]:
        try:
            pairs = (pair.split("=", 1) for pair in names(text))
            return {name.strip(): convert(value) for name, value in pairs}
        except ValueError:
            raise argparse.ArgumentTypeError(f"expected {form}, got {text!r}") from None

    return {"type": parse, "metavar": f"{form.upper()},..."}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The options that build a plant."""

    options: dict[str, Any]

    @classmethod
    def asked(
        cls,
        arguments: argparse.Namespace,
        library: Library | None = None,
        library_path: str = "",
        wanted: Iterable[str] = PLANT_OPTIONS,
    ) -> Recipe:
        """Those that were given, over the library's unless they name a model of their own."""
        options = given(arguments, wanted)
        if library is None or not library.plant.recipe or cls(options).kind:
            return cls(options)
        stored = cls.from_text(library.plant.recipe, library_path).options
        replaced = ("kp", "kd") if "feedback" in options else ()
        return cls({k: x for k, x in stored.items() if k in wanted and k not in replaced} | options)

    @classmethod
    def from_text(cls, text: str, owner: str) -> Recipe:
        """As the file `owner` stores it. A model that has moved is looked for beside that."""
        options = json.loads(text)
        if not isinstance(options, dict) or options.keys() - PLANT_OPTIONS:
            raise ValueError(f"{owner} describes its plant in a way that this gar does not know")
        recipe = cls(options)
        if recipe.file is None or os.path.exists(recipe.file):
            return recipe
        beside = os.path.join(os.path.dirname(owner), os.path.basename(recipe.file))
        if not os.path.exists(beside):
            raise ValueError(
                f"{owner} is for the plant {recipe.flags()}, whose file is gone; put it beside "
                f"{owner}, or give those options with its new place"
            )
        return cls(options | {recipe.kind: beside})

    def to_text(self) -> str:
        place = {self.kind: os.path.abspath(self.file)} if self.file else {}
        return json.dumps(self.options | place)

    @property
    def kind(self) -> Any:
        return next((kind for kind in _TAKES if kind in self.options), None)

    @property
    def file(self) -> str | None:
        return self.options.get(self.kind)

    def flags(self) -> str:
        words = []
        for name, value in self.options.items():
            if isinstance(value, dict):
                value = [f"{joint}={q}" for joint, q in value.items()]
            listed = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            words += (
                [as_flag(name, value)] if isinstance(value, bool) else [as_flag(name, None), listed]
            )
        return shlex.join(words)

    def build(self) -> Any:
        options = dict(self.options)
        rest = options.pop("rest_command", None)
        plant = self._model(options)
        if rest is not None:
            vars(plant)["rest_command"] = rest  # arms are immutable once others have seen them
        return plant

    def _model(self, options: dict[str, Any]) -> Any:
        if extra := [name for name in options if name not in _TAKES[self.kind]]:
            owners = " or ".join(f"--{k}" for k, taken in _TAKES.items() if k and extra[0] in taken)
            raise ValueError(
                f"{as_flag(extra[0], None)} is for a robot that is named with {owners}"
            )
        if self.kind is None:
            return TwoLinkArm(**options)
        path = options.pop(self.kind)
        if gains := checked_gains(options.pop("kp", None), options.pop("kd", None)):
            options["feedback"] = gains
        if self.kind == "mujoco":
            command = "actuators" if options.pop("actuators", False) else "torque"
            try:
                return MujocoPlant(path, command=command, **options)
            except InputError as error:  # two of its options are other flags here
                advice = error.advice.replace("{feedback}", "{kp} and {kd}")
                error.advice = advice.replace("{command:'torque'}", "{actuators:False}")
                raise
        return Robot.from_urdf(path, **options)

    def stamp(self, library: Library) -> Library:
        """The library, now with this as its plant's recipe."""
        library.plant = dataclasses.replace(library.plant, recipe=self.to_text())
        return library


def checked_gains(kp: Any, kd: Any) -> tuple[Any, Any] | None:
    if (kp is None) != (kd is None):
        raise ValueError("give --kp and --kd together")
    return None if kp is None else (kp, kd)


@dataclasses.dataclass(frozen=True)
class Setup:
    """A plant, and the library that is to drive it. `differences` are (library's, plant's)."""

    recipe: Recipe
    plant: Any
    library: Library | None
    differences: dict[str, tuple[Any, Any]]

    @classmethod
    def asked(cls, arguments: argparse.Namespace, library_path: str | None = None) -> Setup:
        library = None if library_path is None else Library.load(library_path)
        recipe = Recipe.asked(arguments, library, library_path or "")
        plant = recipe.build()
        if library is None:
            return cls(recipe, plant, None, {})
        description, owner = describe(plant)[0], recipe.file or "the two-link arm"
        try:
            library.plant.require_fit(description, owner)
            if library.joint_names not in ((), plant.joint_names) and not arguments.any_joint_names:
                raise PlantMismatchError(
                    f"the library is for the joints {library.joint_names}, but {owner} has "
                    f"{plant.joint_names}; give --any-joint-names if the change is meant"
                )
        except PlantMismatchError as error:
            advice = "It does not store how to build its plant; name that with --urdf or --mujoco"
            if library.plant.recipe:
                advice = "Without plant options, its own plant is used"
            known = recipe.file and not library.plant.recipe
            raise ValueError(f"{library_path}: {error}" + f". {advice}" * (not known)) from None
        return cls(recipe, plant, library, library.plant.differences(description))

    def record(self) -> dict[str, Any]:
        plant = self.plant
        stated = (
            *("joint_names", "joint_types", "gravity", "payload", "damping", "feedback", "home"),
            *("armature", "friction", "joint_limits", "torque_limit", "dt"),
        )
        has_tip = self.recipe.kind != "mujoco" or "tip" in self.recipe.options
        return (
            {kind: self.recipe.options.get(kind) for kind in ("urdf", "mujoco")}
            | {name: getattr(plant, name, None) for name in stated}
            | {"command": getattr(plant, "command", "torque"), "differences": self.differences}
            | {"home_tip": plant.tip(plant.home) if has_tip else None}
        )

    def lines(self) -> list[str]:
        """The plant in one line, and then how it differs from the library's."""
        plant, parts = self.plant, [self.recipe.file or "two-link arm"]
        if self.recipe.kind == "mujoco":
            parts += [counted(plant.n_joints, "joint"), f"{plant.command} commands"]
        else:
            parts.append(f"payload {plant.payload:g} kg")
        if self.recipe.kind == "urdf":
            parts += [
                counted(plant.n_joints, "joint"),
                f"gravity {plant.gravity}",
                "no feedback" if plant.feedback is None else "joint feedback",
                *(f"{n} {_brief(getattr(plant, n))}" for n in ("armature", "damping", "friction")),
            ]
        changes = [
            f"{name.replace('_', ' ')} {_brief(now)} (was {_brief(was)})"
            for name, (was, now) in self.differences.items()
        ]
        unlike = [f"Unlike the library's: {'; '.join(changes)}"] if changes else []
        return [f"Plant: {', '.join(parts)}", *unlike]


def _brief(values: Any) -> str:
    """Words as they are, and numbers as their range."""
    array = np.ravel("none" if values is None else values)
    if array.dtype.kind == "U":
        return ", ".join(array)
    return " to ".join(f"{end:.4g}" for end in np.unique([array.min(), array.max()]))
