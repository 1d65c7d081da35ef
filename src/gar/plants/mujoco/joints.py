"""Which joints of a MuJoCo model make the plant, and which others are tied to them."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.polynomial import Polynomial

from gar._checks import Array
from gar.errors import InputError
from gar.plants.mujoco.actuators import Actuator

JOINT_TYPES = {
    int(mujoco.mjtJoint.mjJNT_HINGE): "revolute",
    int(mujoco.mjtJoint.mjJNT_SLIDE): "prismatic",
}


@dataclasses.dataclass(frozen=True)
class Coupling:
    """follower - its `qpos0` = `law`(leader - its `qpos0`), as an <equality> of joints says."""

    follower: int
    leader: int
    law: Polynomial


def joint_names(model: Any) -> list[str]:
    return [model.joint(j).name or f"joint{j + 1}" for j in range(model.njnt)]


def named_joints(model: Any, wanted: Sequence[str]) -> Array:
    names = joint_names(model)
    wanted = [wanted] if isinstance(wanted, str) else list(wanted)
    if not wanted:
        raise InputError(None, "", "{joints} must name at least one joint")
    for name in wanted:
        if name not in names:
            raise ValueError(f"the model has no joint {name!r}; its joints are {', '.join(names)}")
        if wanted.count(name) > 1:
            raise InputError(None, f"joint {name!r} is named twice", "check {joints}")
        if model.jnt_type[names.index(name)] not in JOINT_TYPES:
            raise ValueError(f"joint {name!r} is a ball or free joint, which gar cannot drive")
    return np.array([names.index(name) for name in wanted])


def default_joints(model: Any, actuators: Sequence[Actuator], tip_body: int | None) -> Array:
    """The actuated hinges and slides that carry the tip, without followers or a gripper's."""
    names = joint_names(model)
    joints = set(range(model.njnt))
    if tip_body is not None:
        joints = {j for j in joints if _carries(model, j, tip_body)} or joints
    if actuators:
        joints = {j for j in joints if any(a.moves[model.jnt_dofadr[j]] for a in actuators)}
    joints = {j for j in joints if model.jnt_type[j] in JOINT_TYPES}
    if not joints:
        raise ValueError(
            f"the model has no {'actuated ' * bool(actuators)}hinge or slide joint for gar to "
            f"drive; its joints are {names}"
        )
    pairs = [(coupling.follower, coupling.leader) for coupling in _couplings(model)]
    joints -= {follower for follower, leader in pairs if leader in joints}
    fingers = {
        joint
        for pair in [*pairs, *_sharing_one_actuator(model, actuators)]
        if not any(_carries(model, a, model.jnt_bodyid[b]) for a, b in itertools.permutations(pair))
        for joint in pair
        if not _carries_other_drives(model, joint, joints, pair)
    }
    return np.array(sorted(joints - fingers or joints))


def _carries(model: Any, joint: int, body: int) -> bool:
    while body > model.jnt_bodyid[joint]:  # parents come before their children
        body = model.body_parentid[body]
    return bool(body == model.jnt_bodyid[joint])


def _carries_other_drives(model: Any, joint: int, joints: set[int], pair: Sequence[int]) -> bool:
    """Whether it is part of the arm, as a shoulder that is tied to a counterweight is."""
    return any(_carries(model, joint, model.jnt_bodyid[other]) for other in joints - set(pair))


def _sharing_one_actuator(model: Any, actuators: Sequence[Actuator]) -> Iterator[tuple[int, int]]:
    drives = np.sum([actuator.moves for actuator in actuators], axis=0)
    for actuator in actuators:
        yield from itertools.combinations(model.dof_jntid[actuator.moves & (drives == 1)], 2)


def _couplings(model: Any) -> Iterator[Coupling]:
    active = (model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)) & (model.eq_active0 != 0)
    for e in np.flatnonzero(active & (model.eq_obj2id >= 0)):
        law = Polynomial(model.eq_data[e, :5]).trim()
        yield Coupling(int(model.eq_obj1id[e]), int(model.eq_obj2id[e]), law)


def followers(model: Any, joints: Array) -> list[Coupling]:
    """The couplings that place further joints once `joints` are placed, in the order to apply."""
    pending = list(_couplings(model))
    pending += [
        Coupling(c.leader, c.follower, Polynomial([-c.law.coef[0], 1]) / c.law.coef[1])
        for c in pending
        if c.law.degree() == 1
    ]
    placed, order = set(joints), []
    while ready := [c for c in pending if c.leader in placed and c.follower not in placed]:
        order.append(ready[0])
        placed.add(ready[0].follower)
    return order
