"""A robot as a URDF file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Comment, Element, SubElement, indent, tostring

import numpy as np
from scipy.spatial.transform import Rotation

from gar._checks import Array
from gar._files import SIGNATURE, PathLike, atomic_write
from gar.plants.rigid.links import translation

if TYPE_CHECKING:
    from gar.plants.rigid.robot import Robot

_UNLIMITED = 1e9  # URDF requires numbers for limits, and its own parser refuses "inf"


def write_urdf(robot: Robot, path: PathLike) -> None:
    if robot.batch_size:
        raise ValueError("a URDF file holds one robot; choose it with select()")
    top, links, taken = Element("robot", name="robot"), robot._links, set(robot.link_names)
    top.append(Comment(SIGNATURE))

    def add_link(wanted: str, mass: float | None = None) -> str:
        name = wanted
        while name in taken:
            name += "_"
        taken.add(name)
        _link(top, name, mass, np.zeros(3), np.zeros((3, 3)))
        return name

    base, down = add_link("base"), robot.gravity_vector
    if down[:2].any() or down[2] > 0:  # a file's gravity points down its top link's z
        upright = np.eye(4)
        upright[:3, :3] = Rotation.align_vectors([[0, 0, -1]], [down])[0].as_matrix()
        _joint(top, f"{base}_mount", "fixed", add_link("world"), base, upright)
    names = [*robot.link_names, base]
    for j, link in enumerate(links):
        _link(top, link.name, robot.masses[j], robot.centres[j], robot.inertias[j])
        pose = translation(robot.origins[j])
        pose[:3, :3] = link.pose.reshape(-1, 4, 4)[0, :3, :3]
        i = robot._structure.joint_of[j]
        limits = link.limits if link.mimic else robot.joint_limits[:, i]
        endless = link.joint_type == "revolute" and not np.isfinite(limits).any()
        kind, parent = "continuous" if endless else link.joint_type, robot._structure.parents[j]
        joint = _joint(top, link.joint_name, kind, names[parent], link.name, pose)
        _child(joint, "axis", xyz=link.axis / np.linalg.norm(link.axis))
        ends = {} if endless else {"lower": limits[0], "upper": limits[1]}
        _child(joint, "limit", **ends, effort=link.effort, velocity=link.velocity)
        if link.mimic:
            follows = _child(
                joint, "mimic", multiplier=link.mimic.multiplier, offset=link.mimic.offset
            )
            follows.set("joint", link.mimic.joint)
        else:
            drive = {name: getattr(robot, name)[i] for name in ("damping", "friction", "armature")}
            _child(joint, "dynamics", **drive)
    tips = zip(robot.tip_names, robot._structure.tips, robot._tip_frames, strict=True)
    for k, (name, j, frame) in enumerate(tips):
        if name != names[j] or not np.array_equal(frame, np.eye(4)):
            name = add_link(name)
            _joint(top, f"{name}_mount", "fixed", names[j], name, frame)
        if k == 0 and robot.payload:
            load = add_link("payload", float(robot.payload))
            _joint(top, f"{load}_mount", "fixed", name, load, np.eye(4))
    indent(top)
    with atomic_write(path) as file:
        file.write(tostring(top, "utf-8", xml_declaration=True) + b"\n")


def _child(parent: Element, tag: str, **numbers: Any) -> Element:
    text = {
        name: " ".join(map(repr, np.clip(np.ravel(x), -_UNLIMITED, _UNLIMITED).tolist()))
        for name, x in numbers.items()
    }
    return SubElement(parent, tag, text)


def _link(top: Element, name: str, mass: float | None, centre: Array, inertia: Array) -> None:
    link = SubElement(top, "link", name=name)
    if mass is not None:
        inertial = SubElement(link, "inertial")
        _child(inertial, "origin", xyz=centre)
        _child(inertial, "mass", value=mass)
        entries = zip(*np.triu_indices(3), strict=True)
        _child(inertial, "inertia", **{f"i{'xyz'[i]}{'xyz'[j]}": inertia[i, j] for i, j in entries})


def _joint(top: Element, name: str, kind: str, parent: str, child: str, pose: Array) -> Element:
    joint = SubElement(top, "joint", name=name, type=kind)
    SubElement(joint, "parent", link=parent)
    SubElement(joint, "child", link=child)
    _child(joint, "origin", xyz=pose[:3, 3], rpy=_roll_pitch_yaw(pose[:3, :3]))
    return joint


def _roll_pitch_yaw(r: Array) -> list[float]:
    """Exact at a pitch of a right angle too, where any yaw serves if the roll then suits it."""
    yaw = np.arctan2(r[1, 0], r[0, 0])
    rest = Rotation.from_rotvec([0, 0, -yaw]).as_matrix() @ r
    return [np.arctan2(-rest[1, 2], rest[1, 1]), np.arctan2(-rest[2, 0], rest[0, 0]), yaw]
