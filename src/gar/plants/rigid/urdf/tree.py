"""The links and joints of a robot, and which of the joints are free to move."""

import numbers
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from gar._checks import Array
from gar.plants.rigid.urdf import elements
from gar.plants.rigid.urdf.document import URDFError

_ROUNDING = 1e-3  # rad or m by which a locked position may pass a limit, as 1.571 does pi / 2


class Drive(NamedTuple):
    """A joint's position is `multiplier` times that of the joint `leader`, plus `offset`."""

    leader: str
    multiplier: float = 1.0
    offset: float = 0.0


class Tree:
    """A robot with the joints in `lock`, and all that do not lie beyond `root`, held still."""

    def __init__(self, robot: Element, root: str | None, lock: Mapping[str, float]) -> None:
        # Only direct children count: <transmission> and <gazebo> nest <joint> tags of their own.
        self.links, self.joints = _by_name(robot, "link"), _by_name(robot, "joint")
        if not self.links:
            raise URDFError(
                "the robot is empty: it has no links; if it only defines macros or materials, "
                "read the file that includes it"
            )
        self.root = root
        self.joint_above: dict[str, Element] = {}
        self.parent: dict[str, str] = {}
        self.children: dict[str, list[str]] = defaultdict(list)
        for joint in self.joints.values():
            self._connect(joint)
        tops = [name for name in {**self.links, **self.children} if name not in self.parent]
        below = [name for top in tops for name in self.descend(top)]
        for name in sorted(self.links.keys() - {*tops, *below}):
            raise URDFError(f"the joints form a cycle, which holds link {name!r}")

        if not isinstance(lock, Mapping):
            raise TypeError(f"lock must map joint names to positions, got {lock!r}")
        self._lock = {name: self._checked_lock(name, value) for name, value in lock.items()}
        self._held = {*self._lock, *(n for n, j in self.joints.items() if j.get("type") == "fixed")}
        self._drives: dict[str, Drive] = {}
        if root is not None:
            self._hold_outside(root, tops)
        # Each link's nearest ancestor below a moving joint, itself included.
        self.mover: dict[str, str | None] = dict.fromkeys(tops)
        for name in below:
            self.mover[name] = name if self._moves(name) else self.mover[self.parent[name]]

    def _connect(self, joint: Element) -> None:
        name, parent, child = joint.get("name"), _end(joint, "parent"), _end(joint, "child")
        if joint.get("type") not in elements.TYPES:
            raise URDFError(f"joint {name!r} has the unknown type {joint.get('type')!r}")
        for end in (child,) if parent == "world" else (parent, child):
            if end not in self.links:
                raise URDFError(f"joint {name!r} names link {end!r}, which is not defined")
        if child in self.parent:
            raise URDFError(f"link {child!r} has two parents, so the joints form a cycle")
        self.joint_above[child], self.parent[child] = joint, parent
        self.children[parent].append(child)

    def _checked_lock(self, name: str, value: float) -> float:
        movable = [n for n, joint in self.joints.items() if joint.get("type") != "fixed"]
        if name not in movable:
            cause = f"{name!r} is none of the moving joints, which are {', '.join(movable)}"
            raise URDFError(cause, "check {lock}")
        joint = self.joints[name]
        lower, upper = (
            elements.hard_limits(joint) if joint.get("type") in elements.MOVING else (0, 0)
        )
        real = isinstance(value, numbers.Real) and np.isfinite(value)
        if not (real and lower - _ROUNDING <= value <= upper + _ROUNDING):
            advice = f"{{lock}} must put it between {lower:g} and {upper:g} (rad or m)"
            raise URDFError(f"joint {name!r} cannot be held at {value!r}", advice)
        return float(value) if lower < upper else 0.0

    def _hold_outside(self, root: str, tops: list[str]) -> None:
        """Hold every joint that is not beyond the rigid body of which `root` is a part."""
        if root not in tops:
            self.require_link("root", root)
        while root in self.parent and self.joint_above[root].get("type") == "fixed":
            root = self.parent[root]
        beyond = {self.joint_above[name].attrib["name"] for name in self.descend(root)}
        self._held |= self.joints.keys() - beyond

    def require_link(self, option: str, name: str) -> None:
        if not isinstance(name, str) or name not in self.links:
            cause = f"{name!r} is not a link; the links are {', '.join(self.links)}"
            raise URDFError(cause, f"give one of those as {{{option}}}")

    def drive(self, joint: Element) -> Drive:
        """The joint that this one follows in the end: itself, unless it is a mimic joint."""
        trail: dict[str, Element] = {}
        while (name := joint.attrib["name"]) not in self._drives:
            mimic = joint.find("mimic")
            if mimic is None or name in self._lock or joint.get("type") == "fixed":
                self._drives[name] = Drive(name)
                break
            if name in trail:
                raise URDFError(f"joint {name!r} mimics a joint that mimics it in turn")
            trail[name], name = joint, mimic.get("joint", "")
            if name not in self.joints:  # harmless off the chain, and real hands have the fault
                self._drives[name] = Drive(name)
                break
            joint = self.joints[name]
        drive = self._drives[name]
        for name, follower in reversed(trail.items()):
            multiplier = elements.number(follower, "mimic", "multiplier", 1.0)
            offset = elements.number(follower, "mimic", "offset") + multiplier * drive.offset
            drive = self._drives[name] = Drive(drive.leader, multiplier * drive.multiplier, offset)
        return drive

    def _moves(self, link: str) -> bool:
        joint = self.joint_above[link]
        if joint.get("name") in self._held:
            return False
        drive = self.drive(joint)
        return drive.leader not in self._held and drive.multiplier != 0

    def descend(self, top: str, stops: Container[str] = ()) -> Iterator[str]:
        """The links below `top`, parents first, leaving out `stops` and all below them."""
        pending = [top]
        while pending:
            for child in self.children.get(pending.pop(), ()):
                if child not in stops:
                    pending.append(child)
                    yield child

    def poses(self, top: str, stops: Container[str] = ()) -> dict[str, Array]:
        """Those links in the frame of `top`, with their joints at the lock or else at zero."""
        poses = {top: np.eye(4)}
        for name in self.descend(top, stops):
            joint = self.joint_above[name]
            leader, multiplier, offset = self.drive(joint)
            position = multiplier * self._lock.get(leader, 0.0) + offset
            poses[name] = poses[self.parent[name]] @ elements.joint_pose(joint, position)
        return poses

    def movers_to(self, link: str) -> list[str]:
        """The links below moving joints on the way to `link`, from the base outward."""
        movers, name = [], self.mover[link]
        while name is not None:
            movers.append(name)
            name = self.mover[self.parent[name]]
        return movers[::-1]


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
