"""Reads the serial chain from the root of a URDF file to a tip."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from gar._checks import Array
from gar._files import PathLike
from gar.plants.rigid.links import Body, Link, translation

MAX_BYTES = 64 * 2**20
_MOVING = {"revolute": "revolute", "continuous": "revolute", "prismatic": "prismatic"}
_TYPES = {*_MOVING, "fixed", "floating", "planar"}
_XACRO = "it is xacro, not URDF: expand it first, as in `xacro robot.xacro > robot.urdf`"


class URDFError(ValueError):
    """A URDF file that does not describe one serial chain."""


def read_chain(path: PathLike, tip: str | None) -> tuple[list[Link], Array]:
    """The moving links up to `tip`, and the tip's position in the last of them.

    Every other joint is locked at zero, and the mass beyond it is kept.
    """
    try:
        tree = _Tree(_parse(path))
        return tree.chain(tree.only_tip() if tip is None else tip)
    except URDFError as error:
        raise URDFError(f"{os.fspath(path)}: {error}") from None


def _parse(path: PathLike) -> Element:
    with open(path, "rb") as file:
        text = file.read(MAX_BYTES + 1).strip()
    if not text:
        raise URDFError("the file is empty")
    if len(text) > MAX_BYTES:
        raise URDFError(f"the file is past the limit of {MAX_BYTES >> 20} MiB")
    # Without namespace handling, because simulators' tags often use prefixes they never declare.
    parser, builder = expat.ParserCreate(), TreeBuilder()
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    try:
        parser.Parse(text, True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise URDFError(f"it is not well-formed XML: {error}") from None
    root = builder.close()
    if any(element.tag.startswith("xacro:") for element in root.iter()):
        raise URDFError(_XACRO)
    if root.tag != "robot":
        raise URDFError(f"its top element is <{root.tag}>, where URDF has <robot>")
    return root


class _Tree:
    def __init__(self, robot: Element) -> None:
        # Only direct children count: <transmission> and <gazebo> nest <joint> tags of their own.
        self.links = _by_name(robot, "link")
        if not self.links:
            raise URDFError("the robot is empty: it has no links")
        self.joint_above: dict[str, Element] = {}
        self.children: dict[str, list[str]] = defaultdict(list)
        for name, joint in _by_name(robot, "joint").items():
            parent, child = _end(joint, "parent"), _end(joint, "child")
            if joint.get("type") not in _TYPES:
                raise URDFError(f"joint {name!r} has the unknown type {joint.get('type')!r}")
            for end in (child,) if parent == "world" else (parent, child):
                if end not in self.links:
                    raise URDFError(f"joint {name!r} names link {end!r}, which is not defined")
            if child in self.joint_above:
                raise URDFError(f"link {child!r} has two parents, so the joints form a cycle")
            self.joint_above[child] = joint
            self.children[parent].append(child)
        roots = [name for name in {**self.links, **self.children} if name not in self.joint_above]
        # Each link's nearest ancestor below a moving joint, itself included.
        self.mover: dict[str, str | None] = dict.fromkeys(roots)
        for root in roots:
            for name, parent in self._descend(root):
                moves = self.joint_above[name].get("type") != "fixed"
                self.mover[name] = name if moves else self.mover[parent]
        for name in self.links.keys() - self.mover.keys():
            raise URDFError(f"the joints form a cycle, which holds link {name!r}")

    def _descend(self, top: str, stop: str | None = None) -> Iterator[tuple[str, str]]:
        """(link, parent) pairs below `top`, parents first, leaving out `stop` and all below."""
        pending = [top]
        while pending:
            parent = pending.pop()
            for child in self.children.get(parent, ()):
                if child != stop:
                    pending.append(child)
                    yield child, parent

    def _poses(self, top: str, stop: str | None = None) -> dict[str, Array]:
        poses = {top: np.eye(4)}
        for name, parent in self._descend(top, stop):
            poses[name] = poses[parent] @ _pose(self.joint_above[name])
        return poses

    def _mover_above(self, name: str) -> str | None:
        return self.mover[_end(self.joint_above[name], "parent")]

    def only_tip(self) -> str:
        movers = [name for name, mover in self.mover.items() if name == mover]
        if not movers:
            raise URDFError("the robot has no moving joint")
        inner = {self._mover_above(name) for name in movers}
        last = [name for name in movers if name not in inner]
        tips = {
            name: pose[:3, 3]
            for mover in last
            for name, pose in self._poses(mover).items()
            if name not in self.children
        }
        # Several names for one point, such as a flange and a tool frame, leave no doubt.
        if len(last) > 1 or np.ptp(list(tips.values()), axis=0).max() > 1e-9:
            raise URDFError(
                f"the tip is ambiguous, as the robot ends in {', '.join(list(tips)[:12])}; "
                "name the link at which the arm ends with tip="
            )
        return next(iter(tips))

    def chain(self, tip: str) -> tuple[list[Link], Array]:
        if not isinstance(tip, str) or tip not in self.links:
            raise URDFError(f"tip={tip!r} is not a link; the links are {', '.join(self.links)}")
        movers = []
        name = self.mover[tip]
        while name is not None:
            movers.append(name)
            name = self._mover_above(name)
        if not movers:
            raise URDFError(f"no moving joint lies between the root and tip={tip!r}")
        movers.reverse()
        root = movers[0]
        while root in self.joint_above:
            root = _end(self.joint_above[root], "parent")
        links = []
        poses = self._poses(root, movers[0])
        for name, following in zip(movers, [*movers[1:], None], strict=True):
            joint = self.joint_above[name]
            pose = poses[_end(joint, "parent")] @ _pose(joint)
            poses = self._poses(name, following)
            body = sum((_body(self.links[part]).placed(at) for part, at in poses.items()), Body())
            links.append(_link(name, joint, pose, body))
        return links, poses[tip][:3, 3]


def _by_name(robot: Element, tag: str) -> dict[str, Element]:
    found: dict[str, Element] = {}
    for element in robot.findall(tag):
        name = element.get("name")
        if not name:
            raise URDFError(f"a <{tag}> has no name")
        if name in found:
            raise URDFError(f"{tag} {name!r} is defined twice")
        found[name] = element
    return found


def _end(joint: Element, tag: str) -> str:
    element = joint.find(tag)
    if element is None or not element.get("link"):
        raise URDFError(f"joint {joint.get('name')!r} has no {tag} link")
    return element.attrib["link"]


def _numbers(owner: Element, path: str, attribute: str, default: list[float]) -> Array:
    element = owner.find(path)
    text = None if element is None else element.get(attribute)
    if text is None:
        return np.array(default, float)
    if "$" in text:
        raise URDFError(_XACRO)
    try:
        values = np.array(text.split(), float)
    except ValueError:
        values = np.array([np.nan])
    # Only limits may be infinite.
    sound = ~np.isnan(values) if path == "limit" else np.abs(values) < 1e100
    if len(values) != len(default) or not sound.all():
        raise URDFError(
            f"{owner.tag} {owner.get('name')!r}: {attribute} of <{path}> must hold "
            f"{len(default)} finite number(s), got {text!r}"
        )
    return values


def _amount(owner: Element, path: str, attribute: str, default: float = 0.0) -> float:
    (value,) = _numbers(owner, path, attribute, [default])
    if value < 0:
        raise URDFError(f"{owner.tag} {owner.get('name')!r}: {attribute} of <{path}> is negative")
    return float(value)


def _pose(owner: Element, path: str = "origin") -> Array:
    pose = translation(_numbers(owner, path, "xyz", [0, 0, 0]))
    for axis, angle in enumerate(_numbers(owner, path, "rpy", [0, 0, 0])):
        plane = [(axis + 1) % 3, (axis + 2) % 3]
        cos, sin = np.cos(angle), np.sin(angle)
        pose[plane, :3] = np.array([[cos, -sin], [sin, cos]]) @ pose[plane, :3]
    return pose


def _body(link: Element) -> Body:
    tensor = [
        [_numbers(link, "inertial/inertia", "i" + "".join(sorted(a + b)), [0])[0] for a in "xyz"]
        for b in "xyz"
    ]
    central = Body(_amount(link, "inertial/mass", "value"), inertia=np.array(tensor))
    return central.placed(_pose(link, "inertial/origin"))


def _link(name: str, joint: Element, pose: Array, body: Body) -> Link:
    joint_name, kind = joint.attrib["name"], joint.attrib["type"]
    if kind not in _MOVING or joint.find("mimic") is not None:
        raise URDFError(
            f"joint {joint_name!r} is a {'mimic' if kind in _MOVING else kind} joint; only "
            "independent revolute, continuous and prismatic joints may lie on the way to tip="
        )
    axis = _numbers(joint, "axis", "xyz", [1, 0, 0])
    if np.linalg.norm(axis) < 1e-12:
        raise URDFError(f"joint {joint_name!r} has an axis of zero length")
    (lower,), (upper,) = (_numbers(joint, "limit", end, [0]) for end in ("lower", "upper"))
    if lower > upper:
        raise URDFError(f"joint {joint_name!r} has its lower limit above its upper limit")
    # CAD exporters write zeros for limits that nobody filled in.
    free = kind == "continuous" or lower == upper
    return Link(
        name,
        joint_name,
        _MOVING[kind],
        pose,
        axis,
        body,
        limits=(-np.inf, np.inf) if free else (lower, upper),
        effort=_amount(joint, "limit", "effort", np.inf),
        velocity=_amount(joint, "limit", "velocity") or np.inf,
        damping=_amount(joint, "dynamics", "damping"),
        friction=_amount(joint, "dynamics", "friction"),
    )
