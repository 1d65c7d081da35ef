"""Rollouts and kinematics of a MuJoCo model."""

from __future__ import annotations

import copy
import math
import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks, _parallel
from gar._checks import Array
from gar._extras import require
from gar.errors import InputError
from gar.plants import kinematics
from gar.plants.description import gain_matrices
from gar.plants.protocol import blank_after, checked_rollout_arguments

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_USUAL_DT = 0.01  # s


class MujocoPlant:
    """Some joints of a MuJoCo model, driven by torques or through the model's own actuators.

    Every other joint and actuator starts at the keyframe, and keeps its controls.

    Parameters
    ----------
    model : mujoco.MjModel, or the path of a model file
        It is copied, so later changes to it do not reach the plant.
    joints : sequence of str, optional
        The hinge and slide joints that make the plant, in the order of its coordinates. The
        default is those that actuators move (all, if there are no actuators) and that carry
        `tip`, without a gripper's coupled fingers.
    command : "torque" or "actuators"
        "torque" applies joint torques in place of those joints' actuators. With "actuators",
        commands are those actuators' controls.
    tip : str, optional
        The site or body that `tip` and `pose` locate.
    keyframe : str, optional
        The default is the one called "home", or else the model's initial state.
    torque_limit : float or (n,) array, optional
        Replaces the model's limits on torque commands.
    feedback : (kp, kd), optional
        A joint controller that adds ``kp (reference - q) + kd (reference' - v)`` to torque commands
        at each of the model's steps. Each gain is a number, one for each joint, or a matrix.

    Attributes
    ----------
    command : "torque", "position", "velocity" or "signal"
        What the commands are. Muscles, tendons, gears and mixtures make a "signal".
    command_names : tuple of m str
    command_limits : (2, m) array
        From the model's control and force ranges. Commands are clipped to them.
    torque_limit : (n,) array or None
        The widest symmetric bound within `command_limits`, if those bound torques.
    feedback : (2, n, n) array or None
    dt : float
        The whole number of the model's steps that is nearest 10 ms.
    """

    thread_safe = simulated = repeatable = True

    def __init__(
        self,
        model: Any,
        *,
        joints: Sequence[str] | None = None,
        command: str = "torque",
        tip: str | None = None,
        keyframe: str | None = None,
        torque_limit: ArrayLike | None = None,
        feedback: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> None:
        mujoco = require("mujoco", extra="mujoco")
        from gar.plants.mujoco import actuators as drives
        from gar.plants.mujoco import joints as tree

        _checks.choice("command", command, ("torque", "actuators"))
        if isinstance(model, str | os.PathLike):
            model = mujoco.MjModel.from_xml_path(os.fspath(model))
        elif isinstance(model, mujoco.MjModel):
            model = copy.copy(model)
        else:
            raise TypeError(f"model must be an MjModel or a path, got {type(model).__name__}")
        self.model = self._retimed = model
        self.dt = model.opt.timestep * max(1, round(_USUAL_DT / model.opt.timestep))
        self._keyframe = _find_keyframe(model, keyframe)
        self._tip = None if tip is None else _find_tip(model, tip)
        qpos = model.qpos0 if self._keyframe is None else model.key_qpos[self._keyframe]

        actuators = drives.enabled_actuators(model, qpos)
        if joints is None:
            ids = tree.default_joints(model, actuators, self._tip and self._tip[2])
        else:
            ids = tree.named_joints(model, joints)
        self._positions, self._dofs = model.jnt_qposadr[ids], model.jnt_dofadr[ids]
        self._followers = tree.followers(model, ids)
        self.n_joints = len(ids)
        self.joint_names = tuple(np.array(tree.joint_names(model))[ids].tolist())
        self.joint_types = tuple(tree.JOINT_TYPES[kind] for kind in model.jnt_type[ids])
        limited, ranges = model.jnt_limited[ids], model.jnt_range[ids].T
        self.joint_limits = _checks.frozen(np.where(limited, ranges, [[-np.inf], [np.inf]]))
        centred = limited & (self._keyframe is None)
        self.home = _checks.frozen(np.where(centred, ranges.mean(axis=0), qpos[self._positions]))

        driven = [*self._dofs, *(model.jnt_dofadr[c.follower] for c in self._followers)]
        own = drives.in_command_order([a for a in actuators if a.moves[driven].any()], ids)
        self._controls: Array | None = None
        self._servos, self._others = [], [a for a in actuators if not a.moves[driven].any()]
        self._shared_range: Array | None = None
        self._strength = drives.torque_limits(model, actuators, ids)
        if command == "torque":
            self.command, self.command_names = "torque", self.joint_names
            limits = self._strength
            drives.switch_off(model, own)
            shared = model.jnt_actgravcomp[ids] & model.jnt_actfrclimited[ids]
            if shared.any() and torque_limit is None:
                ranges = model.jnt_actfrcrange[ids].T
                self._shared_range = np.where(shared, ranges, [[-np.inf], [np.inf]])
        else:
            if not any(actuator.controls.size for actuator in own):
                cause = f"no actuator moves {', '.join(self.joint_names)}"
                advice = "choose other {joints}, or apply torques with {command:'torque'}"
                raise InputError(None, cause, advice)
            self.command = drives.command_kind(model, own, ids)
            self.command_names = tuple(
                a.name + f"[{i}]" * (len(a.controls) > 1)
                for a in own
                for i in range(len(a.controls))
            )
            limits = drives.control_limits(model, own)
            self._controls = np.concatenate([actuator.controls for actuator in own])
            self._servos = drives.remembering_servos(model, own)
        self._state_limits(limits, torque_limit)
        self.feedback = gain_matrices(feedback, self.n_joints)
        if feedback is not None and self.command != "torque":
            cause = f"joint feedback adds torques, but these commands are {self.command}s"
            raise InputError(None, cause, "leave out {feedback}, or use {command:'torque'}")

    def _state_limits(self, limits: Array, torque_limit: ArrayLike | None) -> None:
        if torque_limit is not None:
            if self.command != "torque":
                raise ValueError(
                    f"torque_limit= bounds torques, but these commands are {self.command}s; "
                    "bound them with gar.Limits(command=...)"
                )
            bound = _checks.per_joint("torque_limit", torque_limit, self.n_joints, infinite=True)
            given = np.array([-bound, bound])
            # The model's actuators clip their controls whatever is asked.
            limits = given if self._controls is None else np.clip(given, *limits)
        self.command_limits = _checks.frozen(limits)
        self.torque_limit = None
        if self.command == "torque" and np.isfinite(limits).any():
            self.torque_limit = _checks.frozen(np.minimum(-limits[0], limits[1]).clip(0))

    def rollout(
        self,
        q0: ArrayLike,
        commands: ArrayLike,
        dt: float,
        *,
        v0: ArrayLike | None = None,
        reference: ArrayLike | None = None,
        workers: int | None = None,
    ) -> Array:
        """(B, T + 1, n) positions, or (T + 1, n) if no input is a batch.

        A rollout is NaN from where it diverges.

        Parameters
        ----------
        q0 : (B, n) or (n,) array
            Starting positions.
        commands : (B, T, m) or (T, m) array
        dt : float
            How long each command is held (s). Unless it is a whole number of the model's steps,
            those are shortened until it is.
        v0 : (B, n) or (n,) array, optional
            Starting velocities. The default is rest.
        reference : (B, T + 1, n) or (T + 1, n) array, optional
            With `feedback`, the path that it pulls toward, in straight lines between the rows. The
            default is `q0`.
        workers : int, optional
            Threads. The default is one for each core.
        """
        import mujoco

        q0, commands, dt, v0, batched = self._checked(q0, commands, dt, v0, reference)
        batch, steps, _ = commands.shape
        paths = self._paths(q0[:, None] if reference is None else reference, (batch, steps + 1))
        model, substeps = self._stepping(dt)
        _checks.count("the number of substeps", steps * substeps, most=10 * _checks.MAX_STEPS)
        q = np.full((batch, steps + 1, self.n_joints), np.nan)
        q[:, 0] = q0
        workers, stop = min(_parallel.worker_count(workers), batch), threading.Event()

        def run_share(first: int) -> None:
            data = mujoco.MjData(model)
            for b in range(first, batch, workers):
                if stop.is_set():
                    return
                self._reset(model, data, q0[b], None if v0 is None else v0[b])
                self._run(model, data, commands[b], paths[b], substeps, q[b, 1:])

        _parallel.for_each(run_share, range(workers), workers, stop)
        q = blank_after(q, ~(np.abs(q) < mujoco.mjMAXVAL).all(axis=2))
        return q if batched else q[0]

    def _checked(
        self, q0: ArrayLike, commands: ArrayLike, dt: float, v0: ArrayLike | None, reference: Any
    ) -> tuple[Array, Array, float, Array | None, bool]:
        if reference is not None and self.feedback is None:
            raise ValueError("reference= needs a plant with joint feedback (feedback=)")
        m = len(self.command_names)
        commands = _checks.real_array("commands", commands)
        if not 2 <= commands.ndim <= 3 or commands.shape[-1] != m or not commands.shape[-2]:
            raise ValueError(
                f"commands must have shape (batch, steps, {m}) or (steps, {m}) with at least one "
                f"step, for {', '.join(self.command_names)}; got {commands.shape}"
            )
        if np.ndim(reference) == 3 and commands.ndim == 2:
            commands = np.broadcast_to(commands, (len(reference), *commands.shape))
        # The shared check expects a command for each joint.
        blank = np.broadcast_to(0.0, (*commands.shape[:-1], self.n_joints))
        q0, blank, dt, v0, batched = checked_rollout_arguments(self.n_joints, q0, blank, dt, v0)
        commands = np.broadcast_to(_checks.finite("commands", commands), (*blank.shape[:2], m))
        return q0, commands, dt, v0, batched

    def _paths(self, reference: ArrayLike, shape: tuple[int, int]) -> Array:
        path = _checks.finite_array("reference", reference)
        return _checks.broadcast("reference", path, (*shape, self.n_joints))

    def _stepping(self, dt: float) -> tuple[Any, int]:
        """A model whose time step divides `dt`, and how many times."""
        ratio = dt / self.model.opt.timestep
        if math.isclose(ratio, round(ratio), rel_tol=1e-6):
            return self.model, round(ratio)
        substeps, model = math.ceil(ratio), self._retimed
        if model.opt.timestep != dt / substeps:
            model = copy.copy(self.model)  # other threads may be stepping the last one
            model.opt.timestep = dt / substeps
            self._retimed = model
        return model, substeps

    def _run(
        self, model: Any, data: Any, commands: Array, path: Array, substeps: int, out: Array
    ) -> None:
        import mujoco

        inputs, places = data.ctrl, self._controls
        if places is None:
            inputs, places = data.qfrc_applied, self._dofs
        qpos, positions = data.qpos, self._positions
        # MuJoCo counts bad positions, speeds, accelerations and controls, resets, and carries on.
        warning = mujoco.mjtWarning
        faults = data.warning.number[int(warning.mjWARN_BADQPOS) : int(warning.mjWARN_BADCTRL) + 1]
        speeds = np.diff(path, axis=0) / (substeps * model.opt.timestep)
        clipped = commands.clip(*self.command_limits)
        for step, command in enumerate(clipped):
            if self._shared_range is None and self.feedback is None:
                inputs[places] = command
                mujoco.mj_step(model, data, substeps)
            else:
                for k in range(substeps):
                    if self.feedback is not None:
                        lag = path[step] + k * model.opt.timestep * speeds[step] - qpos[positions]
                        kp, kd = self.feedback
                        pull = kp @ lag + kd @ (speeds[step] - data.qvel[self._dofs])
                        command = (commands[step] + pull).clip(*self.command_limits)
                    inputs[places] = self._beside_weight(model, data, command)
                    mujoco.mj_step(model, data)
            if np.count_nonzero(faults):
                return
            out[step] = qpos[positions]

    def _beside_weight(self, model: Any, data: Any, torques: Array) -> Array:
        """A joint's force range bounds the torque and `actuatorgravcomp` together."""
        import mujoco

        if (bounds := self._shared_range) is None:
            return torques
        mujoco.mj_forward(model, data)
        weight = data.qfrc_gravcomp[self._dofs]
        return (torques + weight).clip(*bounds) - weight.clip(*bounds)

    def initial_data(self, q0: ArrayLike, v0: ArrayLike | None = None) -> Any:
        """The `mujoco.MjData` from which a rollout starts, to replay it or to draw it.

        Parameters
        ----------
        q0, v0 : (n,) array
            Positions and velocities. The default is rest.
        """
        import mujoco

        q0, v0 = (
            _checks.broadcast(name, _checks.finite_array(name, value), (self.n_joints,))
            for name, value in (("q0", q0), ("v0", 0.0 if v0 is None else v0))
        )
        data = mujoco.MjData(self.model)
        self._reset(self.model, data, q0, v0)
        return data

    def _reset(self, model: Any, data: Any, q0: Array, v0: Array | None) -> None:
        import mujoco

        from gar.plants.mujoco.actuators import hold_still, keep_controls

        if self._keyframe is None:
            mujoco.mj_resetData(model, data)
        else:
            mujoco.mj_resetDataKeyframe(model, data, self._keyframe)
        data.qvel[self._dofs] = 0 if v0 is None else v0
        self._place(data, q0)
        keep_controls(model, data, self._others)
        if self._servos:
            hold_still(model, data, self._servos)

    def _place(self, data: Any, q: Array) -> None:
        """Set the joints, and those tied to them, which would otherwise snap into place."""
        model = self.model
        data.qpos[self._positions] = q
        for coupling in self._followers:
            pair = [coupling.leader, coupling.follower]
            (leader, follower), dofs = model.jnt_qposadr[pair], model.jnt_dofadr[pair]
            travel = data.qpos[leader] - model.qpos0[leader]
            data.qpos[follower] = model.qpos0[follower] + coupling.law(travel)
            data.qvel[dofs[1]] = coupling.law.deriv()(travel) * data.qvel[dofs[0]]

    def within_strength(self, q: Array, v: Array, a: Array, share: float) -> Array:
        """Whether that share of the actuators' force is enough for each of (B, T, n) states."""
        import mujoco

        strength = self.command_limits if self.command == "torque" else self._strength
        if not np.isfinite(strength).any():
            return np.ones(len(q), bool)
        data, needed = self.initial_data(self.home), np.empty(q.shape)
        for row in np.ndindex(q.shape[:2]):
            data.qvel[self._dofs], data.qacc[self._dofs] = v[row], a[row]
            self._place(data, q[row])
            mujoco.mj_inverse(self.model, data)
            # Contacts are left out: a path that only grazes one would seem to need any force.
            needed[row] = (data.qfrc_inverse + data.qfrc_constraint)[self._dofs]
        return ((needed >= share * strength[0]) & (needed <= share * strength[1])).all(axis=(1, 2))

    def tip(self, q: ArrayLike) -> Array:
        """The (..., 3) position of the site or body named at construction (m).

        Parameters
        ----------
        q : (..., n) array
        """
        return self.pose(q)[..., :3].copy()

    def pose(self, q: ArrayLike) -> Array:
        """The (..., 7) position (m) and quaternion (x y z w) of that site or body.

        Parameters
        ----------
        q : (..., n) array
        """
        import mujoco

        if self._tip is None:
            raise InputError(None, "the model has no tip", "name a site or body with {tip}")
        q = _checks.coordinates("q", q, self.n_joints)
        data, (prefix, index, _) = self.initial_data(self.home), self._tip
        position, rotation = (getattr(data, prefix + field)[index] for field in ("xpos", "xmat"))
        postures = q.reshape(-1, self.n_joints)
        poses = np.empty((len(postures), 7))
        for posture, pose in zip(postures, poses, strict=True):
            self._place(data, posture)
            mujoco.mj_kinematics(self.model, data)
            pose[:3] = position
            mujoco.mju_mat2Quat(pose[3:], rotation)
        return poses[:, [0, 1, 2, 4, 5, 6, 3]].reshape(*q.shape[:-1], 7)

    def inverse_kinematics(self, points: ArrayLike, near: ArrayLike | None = None) -> Array:
        """(..., n) joint positions within the limits that put that site or body at `points`.

        Parameters
        ----------
        points : (..., 3) positions or (..., 7) poses
        near : (..., n) array, optional
            The posture to stay near. The default is `home`.
        """
        return kinematics.inverse_kinematics(self, points, near)

    def __repr__(self) -> str:
        commands = f"{len(self.command_names)} {self.command} commands"
        return f"<MujocoPlant: {', '.join(self.joint_names)}; {commands}>"


def _find_keyframe(model: Any, name: str | None) -> int | None:
    names = [model.key(k).name for k in range(model.nkey)]
    if name is None:
        return names.index("home") if "home" in names else None
    if name not in names:
        raise ValueError(f"the model has no keyframe {name!r}; its keyframes are {names}")
    return names.index(name)


def _find_tip(model: Any, name: str) -> tuple[str, int, int]:
    """The prefix of its fields in MjData, its index there, and its body."""
    sites = [model.site(i).name for i in range(model.nsite)]
    bodies = [model.body(i).name for i in range(model.nbody)]
    if name and name in sites:
        return "site_", sites.index(name), int(model.site_bodyid[sites.index(name)])
    if name and name in bodies:
        return "", bodies.index(name), bodies.index(name)
    known = ", ".join(filter(None, sites + bodies[1:]))
    cause = f"{name!r} is neither a site nor a body of the model, which has {known}"
    raise InputError(None, cause, "give one of those as {tip}")
