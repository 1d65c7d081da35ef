"""What single <link> and <joint> elements say."""

from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from gar._checks import Array
from gar.plants.rigid.links import Body, Link, translation
from gar.plants.rigid.urdf.document import URDFError

MOVING = {"revolute": "revolute", "continuous": "revolute", "prismatic": "prismatic"}
TYPES = {*MOVING, "fixed", "floating", "planar"}


def _fault(owner: Element, what: str) -> URDFError:
    return URDFError(f"{owner.tag} {owner.get('name')!r}: {what}")


def _numbers(owner: Element, path: str, attribute: str, default: list[float]) -> Array:
    element = owner.find(path)
    text = None if element is None else element.get(attribute)
    if text is None:
        return np.array(default, float)
    try:
        values = np.array(text.split(), float)
    except ValueError:
        values = np.array([np.nan])
    may_be_infinite = path in ("limit", "safety_controller")
    sound = ~np.isnan(values) if may_be_infinite else np.abs(values) < 1e100
    if len(values) != len(default) or not sound.all():
        raise _fault(
            owner,
            f"{attribute} of <{path}> must hold {len(default)} finite number(s), got {text!r}",
        )
    return values


def number(owner: Element, path: str, attribute: str, default: float = 0.0) -> float:
    return float(_numbers(owner, path, attribute, [default])[0])


def _amount(owner: Element, path: str, attribute: str, default: float = 0.0) -> float:
    value = number(owner, path, attribute, default)
    if value < 0:
        raise _fault(owner, f"{attribute} of <{path}> is negative")
    return value


def _origin(owner: Element, path: str = "origin") -> Array:
    element = owner.find(path)
    given = set() if element is None else set(element.attrib)
    for unknown in sorted(given - {"xyz", "rpy", "quat_xyzw"}):
        raise _fault(owner, f"<{path}> has {unknown}=, where URDF has xyz, rpy and quat_xyzw")
    pose = translation(_numbers(owner, path, "xyz", [0, 0, 0]))
    if "quat_xyzw" in given:
        quaternion = _numbers(owner, path, "quat_xyzw", [0, 0, 0, 1])
        if "rpy" in given:
            raise _fault(owner, f"<{path}> has both rpy and quat_xyzw; keep one")
        if np.linalg.norm(quaternion) < 1e-12:
            raise _fault(owner, f"quat_xyzw of <{path}> has zero length")
        pose[:3, :3] = Rotation.from_quat(quaternion).as_matrix()
    for axis, angle in enumerate(_numbers(owner, path, "rpy", [0, 0, 0])):
        plane = [(axis + 1) % 3, (axis + 2) % 3]
        cos, sin = np.cos(angle), np.sin(angle)
        pose[plane, :3] = np.array([[cos, -sin], [sin, cos]]) @ pose[plane, :3]
    return pose


def _axis(joint: Element) -> Array:
    axis = _numbers(joint, "axis", "xyz", [1, 0, 0])
    if np.linalg.norm(axis) < 1e-12:
        raise _fault(joint, "its axis has zero length")
    return axis


def joint_pose(joint: Element, position: float = 0.0) -> Array:
    """The child link's 4 x 4 pose in the parent's frame."""
    motion = np.eye(4)
    if position:
        axis = _axis(joint)
        travel = position * axis / np.linalg.norm(axis)
        if joint.get("type") == "prismatic":
            motion[:3, 3] = travel
        else:
            motion[:3, :3] = Rotation.from_rotvec(travel).as_matrix()
    return _origin(joint) @ motion


def link_body(link: Element) -> Body:
    if link.find("inertial/*") is not None and link.find("inertial/mass[@value]") is None:
        raise _fault(link, 'its <inertial> has no <mass value="..."/>')
    tensor = [
        [number(link, "inertial/inertia", "i" + "".join(sorted(a + b))) for a in "xyz"]
        for b in "xyz"
    ]
    central = Body(_amount(link, "inertial/mass", "value"), inertia=np.array(tensor))
    return central.placed(_origin(link, "inertial/origin"))


def hard_limits(joint: Element) -> tuple[float, float]:
    if joint.get("type") == "continuous":
        return -np.inf, np.inf
    return _range(joint, "limit", number(joint, "limit", "lower"), number(joint, "limit", "upper"))


def _range(joint: Element, tag: str, lower: float, upper: float) -> tuple[float, float]:
    if lower > upper:
        raise _fault(joint, f"<{tag}> has its lower limit above its upper limit")
    # CAD exporters write zeros for limits that nobody filled in.
    return (-np.inf, np.inf) if lower == upper else (lower, upper)


def _working_limits(joint: Element) -> tuple[float, float]:
    """The hard limits, narrowed to where the safety controller starts to push back."""
    lower, upper = hard_limits(joint)
    if joint.get("type") == "continuous":
        return lower, upper
    tag = "safety_controller"
    soft_lower, soft_upper = _range(
        joint,
        tag,
        number(joint, tag, "soft_lower_limit", -np.inf),
        number(joint, tag, "soft_upper_limit", np.inf),
    )
    if soft_lower >= upper or soft_upper <= lower:
        raise _fault(joint, f"the soft limits of <{tag}> lie outside those of <limit>")
    return max(lower, soft_lower), min(upper, soft_upper)


def moving_link(name: str, joint: Element, pose: Array, body: Body) -> Link:
    return Link(
        name,
        joint.attrib["name"],
        MOVING[joint.attrib["type"]],
        pose,
        _axis(joint),
        body,
        limits=_working_limits(joint),
        effort=_amount(joint, "limit", "effort", np.inf),
        velocity=_amount(joint, "limit", "velocity") or np.inf,
        damping=_amount(joint, "dynamics", "damping"),
        friction=_amount(joint, "dynamics", "friction"),
        armature=_amount(joint, "dynamics", "armature"),
    )
