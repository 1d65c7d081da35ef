"""A plant from a MuJoCo model."""

from __future__ import annotations

import copy
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar._extras import require
from gar.plants.protocol import blank_after, checked_rollout_arguments

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class MujocoPlant:
    """Applies torques to the joints of a MuJoCo model, through `mujoco.rollout`.

    The model's own integrator is used. Each torque is held for as many equal substeps as keep
    them no longer than the model's time step. Actuators are switched off.

    Parameters
    ----------
    model : mujoco.MjModel, or the path of a model file
        With hinge and slide joints only.
    tip : str, optional
        The site or body whose position `tip` returns.
    torque_limit : float or (n,) array, optional
    """

    thread_safe = True

    def __init__(
        self, model: Any, *, tip: str | None = None, torque_limit: ArrayLike | None = None
    ) -> None:
        mujoco = require("mujoco", extra="mujoco")
        if isinstance(model, str | os.PathLike):
            model = mujoco.MjModel.from_xml_path(os.fspath(model))
        if not isinstance(model, mujoco.MjModel):
            raise TypeError(f"model must be an MjModel or a path, got {type(model).__name__}")
        self.model = copy.copy(model)
        self.model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
        self.n_joints = _checks.count("the number of joints", model.njnt)
        self.joint_names = tuple(model.joint(j).name or f"joint{j + 1}" for j in range(model.njnt))
        kinds = {
            int(mujoco.mjtJoint.mjJNT_HINGE): "revolute",
            int(mujoco.mjtJoint.mjJNT_SLIDE): "prismatic",
        }
        for name, kind in zip(self.joint_names, model.jnt_type, strict=True):
            if kind not in kinds:
                raise ValueError(f"joint {name!r} is a ball or free joint, which gar cannot drive")
        self.joint_types = tuple(kinds[kind] for kind in model.jnt_type)
        self.joint_limits = np.where(model.jnt_limited, model.jnt_range.T, [[-np.inf], [np.inf]])
        self.home = np.where(model.jnt_limited, model.jnt_range.mean(axis=1), model.qpos0)
        self.torque_limit = torque_limit
        self._tip = None if tip is None else _find(model, tip)

    def rollout(
        self, q0: ArrayLike, torques: ArrayLike, dt: float, *, v0: ArrayLike | None = None
    ) -> Array:
        """(B, T + 1, n) positions, or (T + 1, n) if no input is a batch."""
        import mujoco
        from mujoco import rollout

        n = self.n_joints
        q0, torques, dt, v0, batched = checked_rollout_arguments(n, q0, torques, dt, v0)
        batch, steps, _ = torques.shape
        model = copy.copy(self.model)
        substeps = max(1, int(np.ceil(dt / model.opt.timestep - 1e-9)))
        _checks.count("the number of substeps", steps * substeps, most=10 * _checks.MAX_STEPS)
        model.opt.timestep = dt / substeps
        data = mujoco.MjData(model)
        start = np.zeros((1, mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_FULLPHYSICS)))
        q, clock = np.empty((batch, steps + 1, n)), np.zeros((batch, steps + 1))
        q[:, 0] = q0
        for b in range(batch):
            start[0, 1 : 1 + n] = q0[b]
            start[0, 1 + n : 1 + 2 * n] = 0 if v0 is None else v0[b]
            states, _ = rollout.rollout(
                model,
                data,
                start,
                np.repeat(torques[b], substeps, axis=0)[None],
                control_spec=mujoco.mjtState.mjSTATE_QFRC_APPLIED.value,
            )
            clock[b, 1:] = states[0, substeps - 1 :: substeps, 0]
            q[b, 1:] = states[0, substeps - 1 :: substeps, 1 : 1 + n]
        # MuJoCo resets a run that diverges, which shows in its clock.
        late = np.abs(clock - dt * np.arange(steps + 1)) > 0.5 * model.opt.timestep
        q = blank_after(q, late | ~(np.abs(q) < mujoco.mjMAXVAL).all(axis=2))
        return q if batched else q[0]

    def tip(self, q: ArrayLike) -> Array:
        """The (..., 3) position of the site or body named at construction (m)."""
        import mujoco

        if self._tip is None:
            raise ValueError("name a site or body with MujocoPlant(model, tip=...)")
        q = _checks.coordinates("q", q, self.n_joints)
        data, (field, index) = mujoco.MjData(self.model), self._tip
        points = np.empty((*q.shape[:-1], 3))
        for place in np.ndindex(q.shape[:-1]):
            data.qpos = q[place]
            mujoco.mj_kinematics(self.model, data)
            points[place] = getattr(data, field)[index]
        return points


def _find(model: Any, name: str) -> tuple[str, int]:
    for field, lookup in ("site_xpos", model.site), ("xpos", model.body):
        try:
            return field, lookup(name).id
        except KeyError:
            continue
    raise ValueError(f"tip={name!r} is neither a site nor a body of the model")
