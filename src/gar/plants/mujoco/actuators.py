"""What a MuJoCo model's actuators move, what their controls mean, and how far they go."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from gar._checks import Array

_Dyn, _Gain, _Bias, _Trn = mujoco.mjtDyn, mujoco.mjtGain, mujoco.mjtBias, mujoco.mjtTrn
_UNBOUNDED = np.array([-np.inf, np.inf])
_GROUPS = 31  # that `opt.disableactuator` can switch off
_LEAST_MOMENT_ARM = 1e-9  # below this it is rounding error


@dataclasses.dataclass(frozen=True)
class Actuator:
    """One enabled actuator of a model."""

    index: int
    name: str
    controls: Array  # its places in `ctrl`
    moves: Array  # (nv,) whether it acts on each degree of freedom
    moment_arms: Array  # (nv,) at the start
    joint: int | None  # if it acts straight on one
    kind: str  # "motor", "position", "velocity", "muscle" or "other"
    gain: float


def enabled_actuators(model: Any, qpos: Array) -> list[Actuator]:
    """The actuators that can move a joint, with their moment arms at `qpos`."""
    if model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_ACTUATION):
        return []
    # A tendon's moment arm can pass through zero, so look at a second posture too.
    elsewhere = qpos.copy()
    mujoco.mj_integratePos(model, elsewhere, np.random.default_rng(0).normal(size=model.nv), 0.1)
    arms = np.array([_moment_arms(model, qpos), _moment_arms(model, elsewhere)])
    found = []
    for index, transmission in enumerate(model.actuator_trntype):
        group = int(model.actuator_group[index])
        disabled = 0 <= group < _GROUPS and model.opt.disableactuator >> group & 1
        if disabled or transmission == int(_Trn.mjTRN_BODY):  # adhesion
            continue
        own = arms[:, _places(model, "out", index)]
        direct = transmission in (int(_Trn.mjTRN_JOINT), int(_Trn.mjTRN_JOINTINPARENT))
        found.append(
            Actuator(
                index,
                model.actuator(index).name or f"actuator{index + 1}",
                _places(model, "ctrl", index),
                np.abs(own).max(axis=(0, 1)) > _LEAST_MOMENT_ARM,
                own[0, 0],
                int(model.actuator_trnid[index, 0]) if direct else None,
                _kind(model, index),
                float(model.actuator_gainprm[index, 0]),
            )
        )
    return found


def _places(model: Any, what: str, index: int) -> Array:
    """An actuator's inputs or outputs."""
    first, count = (getattr(model, f"actuator_{what}{field}")[index] for field in ("adr", "num"))
    return first + np.arange(count)


def _moment_arms(model: Any, qpos: Array) -> Array:
    """(outputs, nv): the speed of each actuator for a unit speed of each degree of freedom."""
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_fwdPosition(model, data)
    arms = np.empty((len(data.actuator_velocity), model.nv))
    for dof in range(model.nv):
        data.qvel = np.arange(model.nv) == dof
        mujoco.mj_fwdVelocity(model, data)
        arms[:, dof] = data.actuator_velocity
    return arms


def _kind(model: Any, index: int) -> str:
    """Recognise force = gain * input + bias . (1, length, speed), whichever tag declared it."""
    dynamics, gain_type = model.actuator_dyntype[index], model.actuator_gaintype[index]
    gain, bias_type = model.actuator_gainprm[index, 0], model.actuator_biastype[index]
    if dynamics == int(_Dyn.mjDYN_MUSCLE):
        return "muscle"
    plain = gain_type == int(_Gain.mjGAIN_FIXED) and model.actuator_plugin[index] < 0
    if not plain or not gain or bias_type not in (int(_Bias.mjBIAS_NONE), int(_Bias.mjBIAS_AFFINE)):
        return "other"
    bias = model.actuator_biasprm[index, :3] / gain * (bias_type == int(_Bias.mjBIAS_AFFINE))
    holds_position = np.allclose(bias[:2], [0, -1])
    if dynamics == int(_Dyn.mjDYN_INTEGRATOR):
        return "velocity" if holds_position else "other"
    if dynamics not in map(int, (_Dyn.mjDYN_NONE, _Dyn.mjDYN_FILTER, _Dyn.mjDYN_FILTEREXACT)):
        return "other"
    if holds_position:
        return "position"
    if np.allclose(bias, [0, 0, -1]):
        return "velocity"
    return "other" if bias.any() else "motor"


def in_command_order(actuators: Sequence[Actuator], joints: Array) -> list[Actuator]:
    """The joints' order if each has one actuator of its own, and otherwise the model's."""
    by_joint = {actuator.joint: actuator for actuator in actuators}
    if len(actuators) == len(joints) and set(by_joint) == set(joints):
        return [by_joint[joint] for joint in joints]
    return list(actuators)


def command_kind(model: Any, actuators: Sequence[Actuator], joints: Array) -> str:
    """What the controls are: "signal", unless each is its joint's own quantity in SI units."""
    kinds = {actuator.kind for actuator in actuators}
    if [actuator.joint for actuator in actuators] != list(joints) or len(kinds) > 1:
        return "signal"
    gears = model.actuator_gear[[actuator.index for actuator in actuators], 0]
    if kinds == {"motor"} and np.allclose(gears * [actuator.gain for actuator in actuators], 1):
        return "torque"
    return kinds.pop() if kinds <= {"position", "velocity"} and np.allclose(gears, 1) else "signal"


def control_limits(model: Any, actuators: Sequence[Actuator]) -> Array:
    """(2, m): the range over which each control has an effect."""
    columns = []
    for actuator in actuators:
        for control in actuator.controls:
            ranges = [_control_range(model, control)]
            if actuator.kind == "muscle":
                ranges.append(np.array([0.0, 1.0]))
            if actuator.kind == "motor":
                ranges.append(_force_range(model, actuator) / actuator.gain)
                joint = actuator.joint
                if joint is not None and sum(other.joint == joint for other in actuators) == 1:
                    gear = model.actuator_gear[actuator.index, 0]
                    ranges.append(joint_force_range(model, joint) / (gear * actuator.gain))
            columns.append(_overlap(ranges))
    return np.transpose(columns)


def torque_limits(model: Any, actuators: Sequence[Actuator], joints: Array) -> Array:
    """(2, n): the torques that all the `actuators` together can put on each joint.

    In a model with no actuators at all, only the joints' own ranges count.
    """
    columns = []
    for joint in joints:
        dof = model.jnt_dofadr[joint]
        total = np.zeros(2) if actuators else _UNBOUNDED
        for actuator in actuators:
            if not actuator.moves[dof]:
                continue
            forces = [_force_range(model, actuator)]
            if actuator.kind == "motor":
                forces.append(actuator.gain * _control_range(model, actuator.controls[0]))
            arm = actuator.moment_arms[dof]
            total = total + (np.sort(arm * _overlap(forces)) if arm else _UNBOUNDED)
        columns.append(_overlap([total, joint_force_range(model, joint)]))
    return np.transpose(columns)


def joint_force_range(model: Any, joint: int) -> Array:
    return model.jnt_actfrcrange[joint] if model.jnt_actfrclimited[joint] else _UNBOUNDED


def _control_range(model: Any, control: int) -> Array:
    clamped = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL)
    limited = clamped and model.actuator_ctrllimited[control]
    return model.actuator_ctrlrange[control] if limited else _UNBOUNDED


def _force_range(model: Any, actuator: Actuator) -> Array:
    index, ranges = actuator.index, [_UNBOUNDED]
    if model.actuator_forcelimited[index]:
        ranges.append(model.actuator_forcerange[index])
    if model.actuator_trntype[index] == int(_Trn.mjTRN_TENDON):
        tendon = model.actuator_trnid[index, 0]
        if model.tendon_actfrclimited[tendon]:
            ranges.append(model.tendon_actfrcrange[tendon])
    return _overlap(ranges)


def _overlap(ranges: Sequence[Array]) -> Array:
    lower, upper = np.sort(ranges, axis=1).T
    return np.array([lower.max(), upper.min()])


def switch_off(model: Any, actuators: Sequence[Actuator]) -> None:
    """Disable these alone: the flag for all would drop `actuatorgravcomp` and open grippers."""
    indices = [actuator.index for actuator in actuators]
    group = max(set(range(_GROUPS)) - set(model.actuator_group.tolist()))
    model.actuator_group[indices] = group
    model.actuator_forcelimited[indices] = False  # a range may exclude zero
    model.opt.disableactuator |= 1 << group


def remembering_servos(model: Any, actuators: Sequence[Actuator]) -> list[Actuator]:
    """Those whose setpoint is a state: filtered, integrated or delayed."""
    return [
        actuator
        for actuator in actuators
        if (actuator.kind == "position" and _history_length(model, actuator))
        or (
            actuator.kind in ("position", "velocity")
            and model.actuator_actadr[actuator.index] >= 0
            and model.actuator_biasprm[actuator.index, 1]
        )
    ]


def hold_still(model: Any, data: Any, servos: Sequence[Actuator]) -> None:
    """Make the servos remember the present posture as their setpoint, so that none lunges."""
    mujoco.mj_fwdPosition(model, data)
    for servo in servos:
        (length,) = data.actuator_length[_places(model, "out", servo.index)]
        if (address := model.actuator_actadr[servo.index]) >= 0:
            data.act[address] = length
        if servo.kind == "position" and (samples := _history_length(model, servo)):
            mujoco.mj_initCtrlHistory(model, data, servo.index, None, np.full(samples, length))


def keep_controls(model: Any, data: Any, actuators: Sequence[Actuator]) -> None:
    """Make it as if these had long had their present controls.

    A keyframe cannot fill a delay, and seldom states what a filter remembers.
    """
    for actuator in actuators:
        index, controls = actuator.index, data.ctrl[actuator.controls]
        if samples := _history_length(model, actuator):
            mujoco.mj_initCtrlHistory(model, data, index, None, np.tile(controls, samples))
        filters = int(_Dyn.mjDYN_FILTER), int(_Dyn.mjDYN_FILTEREXACT)
        address = model.actuator_actadr[index]
        if model.actuator_dyntype[index] in filters and not data.act[address]:
            data.act[address] = controls[0]


def _history_length(model: Any, actuator: Actuator) -> int:
    return model.actuator_history[actuator.index, 0]
