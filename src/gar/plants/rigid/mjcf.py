"""A robot's links from a model that MuJoCo has compiled."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from gar import _checks
from gar._checks import Array
from gar._extras import require
from gar.errors import ModelFileError
from gar.plants.rigid.links import Body, Link, Mimic, Tips, joint_motion, translation

mujoco = require("mujoco", extra="mujoco")

_JOINT_TYPES = {
    int(mujoco.mjtJoint.mjJNT_HINGE): "revolute",
    int(mujoco.mjtJoint.mjJNT_SLIDE): "prismatic",
}
_AT_JOINT = int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)


def read_mjcf(
    source: Any, tip: str | Sequence[str] | None, lock: Mapping[str, float]
) -> tuple[list[Link], Tips, dict[str, Any]]:
    """The links, the tips, and the options of `Robot` that the model states."""
    if isinstance(source, mujoco.MjModel):
        model, where = source, "the model"
    elif isinstance(source, str | os.PathLike):
        model, where = mujoco.MjModel.from_xml_path(os.fspath(source)), os.fspath(source)
    else:
        raise TypeError(f"path must be a path or an MjModel, got {type(source).__name__}")
    if not isinstance(tip, str | Sequence | None):
        raise TypeError(f"tip must be a name or a list of names, got {tip!r}")
    try:
        names = None if tip is None or tip == "all" else [tip] if isinstance(tip, str) else tip
        reading = _Reading(model, names, lock)
        if faults := list(reading.unsimulated()):
            raise ModelFileError(
                f"gar does not simulate {'; '.join(faults[:6])}",
                "hold those parts still with {tip} or {lock}, or use MujocoPlant",
            )
        return reading.coupled_links(), reading.tips(names), reading.options()
    except ModelFileError as error:
        error.path = where
        raise
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None


def _pose(position: Array, quaternion: Array) -> Array:
    pose = translation(position)
    pose[:3, :3] = Rotation.from_quat(np.roll(quaternion, -1)).as_matrix()
    return pose


class _Reading:
    """A model, with the joints that lead to the named tips free and all others held."""

    def __init__(self, model: Any, tips: Sequence[str] | None, lock: Mapping[str, float]) -> None:
        self.model = model
        self.disabled = {
            name.removeprefix("mjDSBL_")
            for name, bit in mujoco.mjtDisableBit.__members__.items()
            if name.startswith("mjDSBL_") and model.opt.disableflags & int(bit)
        }
        if "CONSTRAINT" in self.disabled:
            self.disabled |= {"EQUALITY", "FRICTIONLOSS", "LIMIT"}
        if "PASSIVE" in self.disabled:
            self.disabled |= {"SPRING", "DAMPER"}
        joint_names = [self._name("joint", j) for j in range(model.njnt)]
        for name in lock.keys() - set(joint_names):
            cause = f"it has no joint {name!r}, only {', '.join(joint_names)}"
            raise ModelFileError(cause, "check {lock}")
        self.held = {
            joint_names.index(name): float(
                _checks.broadcast("each lock", _checks.finite_array("lock", value), ())
            )
            for name, value in lock.items()
        }
        carrying = set(range(model.nbody)) if tips is None else set()
        for tip in tips or ():
            body = self._frame(tip)[0]
            while body:
                carrying.add(body)
                body = model.body_parentid[body]
        self.joints = [
            j for j in range(model.njnt) if model.jnt_bodyid[j] in carrying and j not in self.held
        ]
        if not self.joints:
            raise ValueError("no joint is free to move")
        self.links: list[Link] = []
        self.places = [(np.eye(4), -1)]  # each body's pose in the link that carries it, and that
        for body in range(1, model.nbody):
            self._add(body)

    def _name(self, kind: str, index: int) -> str:
        return getattr(self.model, kind)(index).name or f"{kind}{index}"

    def _stated(self, field: str, index: Any) -> Any:
        """A field that only newer releases of MuJoCo have is zero in the others."""
        return getattr(self.model, field)[index] if hasattr(self.model, field) else 0.0

    def _frame(self, name: str) -> tuple[int, Array]:
        """The body of a site or a body, and its pose there."""
        model = self.model
        sites = [self._name("site", i) for i in range(model.nsite)]
        bodies = [self._name("body", i) for i in range(model.nbody)]
        if name in sites:
            i = sites.index(name)
            return model.site_bodyid[i], _pose(model.site_pos[i], model.site_quat[i])
        if name not in bodies:
            cause = f"{name!r} is none of {', '.join(sites + bodies[1:])}"
            raise ModelFileError(cause, "give one of those as {tip}")
        return bodies.index(name), np.eye(4)

    def _add(self, body: int) -> None:
        model = self.model
        pose, carrier = self.places[model.body_parentid[body]]
        pose = pose @ _pose(model.body_pos[body], model.body_quat[body])
        first, count = model.body_jntadr[body], model.body_jntnum[body]
        for j in range(first, first + count):
            kind = _JOINT_TYPES.get(model.jnt_type[j])
            if kind is None:
                if j in self.joints:
                    raise ModelFileError(
                        f"joint {self._name('joint', j)!r} is a ball or free joint, and gar has "
                        "only hinges and slides on a fixed base",
                        "hold it with {lock}, or give a {tip} that it does not carry",
                    )
                continue
            drawn = model.qpos0[model.jnt_qposadr[j]]
            travel = (0 if j in self.joints else self.held.get(j, drawn)) - drawn
            pose = (
                pose @ translation(model.jnt_pos[j]) @ joint_motion(kind, model.jnt_axis[j], travel)
            )
            if j in self.joints:
                name = self._name("body", body) + f"_{j - first}" * int(j < first + count - 1)
                self.links.append(self._link(name, j, kind, pose, carrier))
                pose, carrier = np.eye(4), len(self.links) - 1
            pose = pose @ translation(-model.jnt_pos[j])
        self.places.append((pose, carrier))
        if carrier >= 0:
            own = Body(model.body_mass[body], inertia=np.diag(model.body_inertia[body]))
            own = own.placed(pose @ _pose(model.body_ipos[body], model.body_iquat[body]))
            link = self.links[carrier]
            self.links[carrier] = dataclasses.replace(link, body=link.body + own)

    def _motors(self, joint: int) -> Array:
        model = self.model
        at_joint = np.isin(model.actuator_trntype, _AT_JOINT)
        return np.flatnonzero(at_joint & (model.actuator_trnid[:, 0] == joint))

    def _link(self, name: str, j: int, kind: str, pose: Array, parent: int) -> Link:
        model, dof, motors = self.model, self.model.jnt_dofadr[j], self._motors(j)
        gears = np.abs(model.actuator_gear[motors, 0])
        armature, damping = (
            getattr(model, f"dof_{field}")[dof]
            + np.sum(gears**2 * self._stated(f"actuator_{field}", motors))
            for field in ("armature", "damping")
        )
        effort = gears @ list(map(self._strength, motors)) if gears.any() else np.inf
        if model.jnt_actfrclimited[j]:
            effort = min(effort, np.abs(model.jnt_actfrcrange[j]).min())
        return Link(
            name,
            self._name("joint", j),
            kind,
            pose,
            model.jnt_axis[j].copy(),
            Body(),
            limits=tuple(model.jnt_range[j]) if model.jnt_limited[j] else (-np.inf, np.inf),
            effort=effort if effort > 0 else np.inf,
            damping=damping * ("DAMPER" not in self.disabled),
            friction=model.dof_frictionloss[dof] * ("FRICTIONLOSS" not in self.disabled),
            parent=parent,
            armature=armature,
        )

    def _strength(self, index: int) -> float:
        """The force that an actuator can give in both directions."""
        motor = self.model.actuator(index)
        most = np.abs(motor.forcerange).min() if motor.forcelimited[0] else np.inf
        if motor.ctrllimited[0] and not (
            motor.dyntype[0] or motor.gaintype[0] or motor.biastype[0]
        ):
            return min(most, np.abs(motor.gainprm[0] * motor.ctrlrange).min())
        return most

    def _carrier(self, body: int) -> int:
        return self.places[body][1]

    def _tendon_moves(self, tendon: int) -> bool:
        model, carriers = self.model, set()
        first = model.tendon_adr[tendon]
        for wrap in range(first, first + model.tendon_num[tendon]):
            kind, part = mujoco.mjtWrap(model.wrap_type[wrap]), model.wrap_objid[wrap]
            if kind == mujoco.mjtWrap.mjWRAP_JOINT:
                if part in self.joints:
                    return True
            elif kind != mujoco.mjtWrap.mjWRAP_PULLEY:
                site = kind == mujoco.mjtWrap.mjWRAP_SITE
                carriers.add(
                    self._carrier((model.site_bodyid if site else model.geom_bodyid)[part])
                )
        return len(carriers) > 1

    def _equalities(self) -> Iterator[tuple[int, Any, int, int]]:
        model = self.model
        for i in () if "EQUALITY" in self.disabled else np.flatnonzero(model.eq_active0).tolist():
            yield i, mujoco.mjtEq(model.eq_type[i]), model.eq_obj1id[i], model.eq_obj2id[i]

    def unsimulated(self) -> Iterator[str]:
        """All that would change the dynamics, beside contacts and actuators, and is left out."""
        model = self.model
        if model.opt.density or model.opt.viscosity:
            yield "the fluid that the options density and viscosity give"
        if model.nflex:
            yield "a flex"
        for body in np.flatnonzero(model.body_plugin >= 0).tolist():
            yield f"the plugin of body {self._name('body', body)!r}"
        yield from self._unsimulated_equalities()
        springs = ("stiffness", "stiffnesspoly") * ("SPRING" not in self.disabled)
        dampers = ("damping", "dampingpoly") * ("DAMPER" not in self.disabled)
        for j in self.joints:
            name = self._name("joint", j)
            if any(np.any(self._stated(f"jnt_{field}", j)) for field in springs):
                yield f"the spring (stiffness) of joint {name!r}"
            curved = np.any(self._stated("dof_dampingpoly", model.jnt_dofadr[j]))
            if dampers and (
                curved or np.any(self._stated("actuator_dampingpoly", self._motors(j)))
            ):
                yield f"the nonlinear damping of joint {name!r}"
        fields = [*springs, *dampers, "armature"]
        fields += ["frictionloss"] * ("FRICTIONLOSS" not in self.disabled)
        fields += ["limited"] * ("LIMIT" not in self.disabled)
        for t in filter(self._tendon_moves, range(model.ntendon)):
            pulling = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_TENDON)
            motors = np.flatnonzero(pulling & (model.actuator_trnid[:, 0] == t))
            for field in fields:
                if np.any(self._stated(f"tendon_{field}", t)) or np.any(
                    self._stated(f"actuator_{field}", motors)
                ):
                    what = {"stiffness": "spring (stiffness)", "limited": "range"}.get(field, field)
                    yield f"the {what} of tendon {self._name('tendon', t)!r}"
        if len(shares := self._compensation()) > 1 or shares - {0, 1}:
            yield "gravcomp that is not 0 on every body, or 1 on every body"

    def _unsimulated_equalities(self) -> Iterator[str]:
        model, kinds = self.model, mujoco.mjtEq
        for i, kind, first, second in self._equalities():
            name = model.equality(i).name
            label = f"equality {name!r}" if name else "an equality"
            if kind in (kinds.mjEQ_CONNECT, kinds.mjEQ_WELD):
                if model.eq_objtype[i] == int(mujoco.mjtObj.mjOBJ_SITE):
                    first, second = model.site_bodyid[[first, second]]
                if self._carrier(first) != self._carrier(second):
                    ends = " and ".join(repr(self._name("body", x)) for x in (first, second))
                    how = "connect" if kind == kinds.mjEQ_CONNECT else "weld"
                    yield f"the loop that {label} ({how}) closes between {ends}"
            elif kind == kinds.mjEQ_JOINT:
                free = [x in self.joints for x in (first, second)]
                if any(free) and not (
                    all(free) and model.eq_data[i, 1] and not model.eq_data[i, 2:5].any()
                ):
                    yield (
                        f"{label} on joint {self._name('joint', first)!r}, which is not a ratio "
                        "of two free joints"
                    )
            elif kind == kinds.mjEQ_TENDON and any(
                self._tendon_moves(t) for t in (first, second) if t >= 0
            ):
                yield f"{label} on tendon {self._name('tendon', first)!r}"

    def _compensation(self) -> set[float]:
        model = self.model
        moving = [b for b in range(model.nbody) if self._carrier(b) >= 0 and model.body_mass[b]]
        return set(model.body_gravcomp[moving].tolist())

    def coupled_links(self) -> list[Link]:
        """The links, with each joint that an equality ties to another as its mimic."""
        model, links = self.model, list(self.links)
        for i, kind, first, second in self._equalities():
            if kind == mujoco.mjtEq.mjEQ_JOINT and first in self.joints:
                offset, ratio = model.eq_data[i, :2]
                zeros = model.qpos0[model.jnt_qposadr[[first, second]]]
                mimic = Mimic(self._name("joint", second), ratio, offset + zeros @ [1, -ratio])
                j = self.joints.index(first)
                if links[j].mimic:
                    raise ValueError(f"two equalities tie joint {links[j].joint_name!r}")
                links[j] = dataclasses.replace(links[j], mimic=mimic)
        return links

    def tips(self, names: Sequence[str] | None) -> Tips:
        """By default, the last site or else the last body at the end of each branch."""
        if names is None:
            model = self.model
            ends = {self._carrier(b): self._name("body", b) for b in range(model.nbody)}
            ends |= {
                self._carrier(b): self._name("site", i) for i, b in enumerate(model.site_bodyid)
            }
            inner = {link.parent for link in self.links}
            names = [ends[j] for j in range(len(self.links)) if j not in inner]
        frames, carriers = [], []
        for name in names:
            body, pose = self._frame(name)
            if self._carrier(body) < 0:
                raise ModelFileError(f"no free joint moves {name!r}", "check {tip} and {lock}")
            frames.append(self.places[body][0] @ pose)
            carriers.append(self._carrier(body))
        return Tips(tuple(names), tuple(carriers), np.array(frames))

    def options(self) -> dict[str, Any]:
        model = self.model
        gravity = "compensated" if self._compensation() == {1} else "on"
        if "GRAVITY" in self.disabled or not model.opt.gravity.any():
            gravity = "none"
        stated = {"gravity": gravity, "gravity_vector": model.opt.gravity.copy()}
        if "home" in (model.key(i).name for i in range(model.nkey)):
            free = [
                j
                for j, link in zip(self.joints, self.coupled_links(), strict=True)
                if not link.mimic
            ]
            stated["home"] = model.key("home").qpos[model.jnt_qposadr[free]]
        return stated
