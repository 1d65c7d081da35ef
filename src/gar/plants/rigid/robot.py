"""Robots of revolute and prismatic joints on a fixed base."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar._files import PathLike
from gar.errors import InputError
from gar.plants import kinematics
from gar.plants.rigid import stiffness as springs
from gar.plants.rigid.frames import Frames, Structure, pull_bodies
from gar.plants.rigid.links import MAX_JOINTS, Body, Link, Tips, translation
from gar.plants.rigid.parameters import batch_size, by_rollout, parameter, spatial_columns
from gar.plants.rigid.simulated import DAMPING_AS_INERTIA, SimulatedArm
from gar.plants.rigid.untraced import untraced

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from gar.plants.rigid.identification import Identification


class Robot(SimulatedArm):
    """A chain or a tree of rigid bodies. Build one with `from_urdf`, `from_mjcf` or `planar`.

    Contacts are not simulated. Every parameter from `masses` to `noise`, but for `gravity`, may
    have a leading axis, which gives each rollout its own. Of several tips, the first takes the
    payload and every force.

    Parameters
    ----------
    links : sequence of Link
    tip : point, (4, 4) array or Tips
        The tip, or its frame, in the last link's frame. A point of two coordinates makes the arm
        planar.
    masses, centres, inertias, origins : (links,), (links, 3), (links, 3, 3), (links, 3) arrays
        These replace the links' own, which the attributes of the same names show: mass (kg),
        centre of mass (m) and inertia about it (kg m^2) in each link's frame, and where each
        joint lies in its parent's frame (m).
    armature, damping, friction : float or (n,) array
        Rotor inertia (kg m^2), viscous friction (N m s/rad) and Coulomb friction (N m), which
        holds a joint still against any smaller load. They default to the links' own.
    gravity : "on", "compensated" or "none"
        Under "compensated" the robot carries its own weight, but not a payload's.
    gravity_vector : (3,) array
        In the root link's frame (m/s^2).
    payload : float
        Point mass at the tip (kg).
    field : (d, d) array, optional
        Puts the force ``field @ (tip velocity)`` on the tip (N s/m).
    stiffness, anchor : (d, d) array and point, optional
        Put the force ``stiffness @ (anchor - tip)`` on the tip (N/m, m).
    feedback : True or (kp, kd), optional
        A joint PD controller that runs once a step, as part of the plant. It pulls toward the
        `reference` of `rollout`. Each gain is a float, n of them, or an (n, n) matrix. True
        derives gains from the inertia, `dt` and the delay.
    noise : float
        The standard deviation of each step's torque, feedback included, as a share of its size.
    feedback_delay : float
        The controller acts on the errors of this long ago (s).
    stops : bool or (lower, upper)
        Joint stops, at `joint_limits` or at these positions.
    home : (n,) array, optional
        The posture around which tasks are drawn. The default is the middle of the joint limits.
    dt : float
        The time step of drawn tasks, and of derived gains.

    Examples
    --------
    >>> arm = Robot.planar(lengths=[0.3, 0.3, 0.2], masses=[2.0, 1.5, 1.0])
    >>> arm.tip(np.zeros(3)).round(6)
    array([0.8, 0. ])
    """

    masses: Array
    centres: Array
    inertias: Array
    origins: Array
    armature: Array
    friction: Array
    gravity_vector: Array
    joint_limits: Array
    velocity_limit: Array
    link_names: tuple[str, ...]
    tip_names: tuple[str, ...]
    identification: Identification | None = None  # of a robot that `gar.identify` made
    _links: tuple[Link, ...]
    _tip_frames: Array

    _RANKS = SimulatedArm._RANKS | {  # type: ignore[operator]
        "masses": 1,
        "centres": 2,
        "inertias": 3,
        "origins": 2,
        "armature": 1,
        "damping": 1,
        "friction": 1,
        "gravity_vector": 1,
        "_tip_frames": 3,
    }
    _GEOMETRY = ("base", "tips", "offset", "swivel", "twist", "phase", "drawn_at")
    _DIFFERENTIABLE = (
        *("masses", "centres", "inertias", "armature", "damping", "friction"),
        *("payload", "stiffness", "anchor"),
    )
    _kind = "chain"

    @untraced
    def __init__(
        self,
        links: Sequence[Link],
        tip: ArrayLike | Tips,
        *,
        masses: ArrayLike | None = None,
        centres: ArrayLike | None = None,
        inertias: ArrayLike | None = None,
        origins: ArrayLike | None = None,
        armature: ArrayLike | None = None,
        damping: ArrayLike | None = None,
        friction: ArrayLike | None = None,
        gravity: str = "on",
        gravity_vector: ArrayLike = (0.0, 0.0, -9.81),
        payload: ArrayLike = 0.0,
        field: ArrayLike | None = None,
        stiffness: ArrayLike | None = None,
        anchor: ArrayLike | None = None,
        feedback: bool | tuple[ArrayLike, ArrayLike] | None = None,
        noise: ArrayLike = 0.0,
        feedback_delay: float = 0.0,
        stops: bool | ArrayLike = False,
        home: ArrayLike | None = None,
        dt: float = 0.01,
    ) -> None:
        _checks.count("the number of moving joints", len(links), most=MAX_JOINTS)
        joints = [link for link in links if link.mimic is None]
        tips = tip if isinstance(tip, Tips) else _last_tip(tip, len(links))
        _checks.count("the number of tips", len(tips.names), most=MAX_JOINTS)
        gearing = self._set_joints(links, joints, tips, home)
        self._set_bodies(links, masses, centres, inertias, origins)
        if armature is None:
            armature = [link.armature for link in links] @ gearing**2
        if damping is None:
            damping = [link.damping for link in links] @ gearing**2
        if friction is None:
            friction = [link.friction for link in links] @ np.abs(gearing)
        self._set(
            armature=parameter("armature", armature, (len(joints),)),
            damping=parameter("damping", damping, (len(joints),)),
            friction=parameter("friction", friction, (len(joints),)),
            gravity=_checks.choice("gravity", gravity, ("on", "compensated", "none")),
            gravity_vector=parameter("gravity_vector", gravity_vector, (3,), signed=True),
            dt=_checks.time_step(dt),
            _dimensions=tips.dimensions,
            _step_work=5 * len(links),
        )
        self._set_surroundings(field, stiffness, anchor, noise)
        self._set_chain(links, by_rollout(tips.frames, 3), gearing)
        self._require_inertia(joints)
        self._set_steps_and_stops(self._postures(32), stops, self.joint_limits)
        if feedback is True:
            feedback = self._derived_gains(
                _checks.positive("feedback_delay", feedback_delay, zero=True)
            )
        self._set_feedback(feedback, feedback_delay)
        self._set_payload(payload)

    def _set_joints(
        self, links: Sequence[Link], joints: Sequence[Link], tips: Tips, home: Any
    ) -> Array:
        """Returns the (links, n) speed of each link's joint, per unit speed of each coordinate."""
        names = [link.joint_name for link in joints]
        gearing, joint_of = np.zeros((len(links), len(joints))), []
        for j, link in enumerate(links):
            leader = link.mimic.joint if link.mimic else link.joint_name
            if leader not in names:
                raise ValueError(
                    f"joint {link.joint_name!r} mimics {leader!r}, which is not an independent "
                    "joint of the robot"
                )
            before = sum(other.mimic is None for other in links[:j])
            joint_of.append(names.index(leader) if link.mimic else before)
            gearing[j, joint_of[j]] = link.mimic.multiplier if link.mimic else 1
        limits = np.transpose([link.limits for link in joints])
        if home is None:
            home = np.clip(
                np.where(np.isfinite(limits).all(axis=0), limits, 0).mean(axis=0), *limits
            )
        home = _checks.broadcast("home", _checks.finite_array("home", home), (len(joints),))
        self._set(
            joint_names=tuple(names),
            joint_types=tuple(link.joint_type for link in joints),
            joint_limits=_checks.frozen(limits),
            torque_limit=_checks.frozen(np.array([link.effort for link in joints])),
            velocity_limit=_checks.frozen(np.array([link.velocity for link in joints])),
            home=_checks.frozen(home),
            link_names=tuple(link.name for link in links),
            tip_names=tips.names,
            _links=tuple(links),
            _tip_axes=(len(tips.names),) if len(tips.names) > 1 else (),
            _structure=Structure.of(links, joint_of, tips.links),
        )
        return gearing

    def _set_bodies(
        self, links: Sequence[Link], masses: Any, centres: Any, inertias: Any, origins: Any
    ) -> None:
        def each(values: list[Any], rank: int) -> Array:
            return np.stack(np.broadcast_arrays(*values), axis=-1 - rank)

        mass = each([link.body.mass for link in links], 0)
        moment = each([link.body.moment for link in links], 1)
        centre = moment / np.where(mass > 0, mass, np.inf)[..., None]
        body = Body(mass, moment, each([link.body.inertia for link in links], 2))
        own = {
            "masses": (masses, mass, ()),
            "centres": (centres, centre, (3,)),
            "inertias": (inertias, body.placed(translation(-centre)).inertia, (3, 3)),
            "origins": (origins, each([link.pose[..., :3, 3] for link in links], 1), (3,)),
        }
        for name, (given, default, tail) in own.items():
            shape, value = (len(links), *tail), default if given is None else given
            if tail and np.shape(value)[-len(shape) :] != shape:
                raise ValueError(f"{name} must end in the shape {shape}, got {np.shape(value)}")
            self._set(**{name: parameter(name, value, shape, signed=bool(tail))})

    def _set_chain(self, links: Sequence[Link], tip: Array, gearing: Array) -> None:
        origins = by_rollout(self.origins, 2)
        rows = batch_size({"origins": len(origins), "tip": len(tip)})
        frames = Frames(
            links, self._structure, np.broadcast_to(origins, (rows, *origins.shape[1:])), tip
        )
        gravity = by_rollout(self.gravity_vector, 1)
        values = {
            "lift": -((self.gravity == "on") * gravity[:, None] @ frames.base_rotation)[:, 0],
            "weight": np.zeros((1, 3)),
            "field": np.zeros((1, 3, 3)) if self.field is None else spatial_columns(self.field),
            "multiplier": gearing.sum(axis=1)[None],
            **{
                name: by_rollout(vars(self)[name], 1)
                for name in ("armature", "damping", "friction")
            },
            **frames.geometry,
            **frames.bodies(self._bodies()),
        }
        weight = (self.gravity == "compensated") * gravity
        self._set(_tip_frames=_checks.frozen(tip if len(tip) > 1 else tip[0]))
        self._set_parameters(values, frames.kilogram_at_tip() | {"weight": weight})

    def _bodies(self) -> Body:
        """The (R, links) bodies, each about its own frame."""
        inertias = by_rollout(self.inertias, 3)
        central = Body(by_rollout(self.masses, 1), inertia=(inertias + inertias.swapaxes(2, 3)) / 2)
        return central.placed(translation(by_rollout(self.centres, 2)))

    def _options(self) -> dict[str, Any]:
        tips = Tips(self.tip_names, self._structure.tips, self._tip_frames, self._dimensions)
        fixed = {"gravity": self.gravity, "home": self.home, "dt": self.dt}
        return super()._options() | fixed | {"links": self._links, "tip": tips}

    def _build(self, options: dict[str, Any]) -> None:
        Robot.__init__(self, **options)

    def _terms_of(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return names + ("weight",) * ("payload" in names and self.gravity == "compensated")

    def _pull_parameters(self, bars: dict[str, Array]) -> dict[str, Array]:
        own, link = self._parameters["own"], self._structure.tips[0]
        masses, centres, inertias = pull_bodies(bars, own, self.masses, self.centres)
        carrier = {name: bars[name][:, link] for name in ("mass", "moment", "inertia")}
        payload = pull_bodies(carrier, self._parameters["tips"][:, 0], 0.0, np.zeros(3))[0]
        return super()._pull_parameters(bars) | {
            "masses": masses,
            "centres": centres,
            "inertias": inertias,
            "payload": payload + (bars["weight"] * self._per_kilogram["weight"]).sum(axis=1),
            **{name: bars[name] for name in ("armature", "damping", "friction")},
        }

    @classmethod
    @untraced
    def from_urdf(
        cls,
        path: PathLike,
        tip: str | Sequence[str] | None = None,
        *,
        root: str | None = None,
        lock: Mapping[str, float] | None = None,
        xacro_args: Mapping[str, object] | None = None,
        packages: Mapping[str, PathLike] | None = None,
        **options: Any,
    ) -> Robot:
        """The joints from `root` to each `tip` in a URDF or xacro file.

        Fixed joints are merged. Other joints are held, and keep their mass.

        Parameters
        ----------
        path : str or path
        tip : str or sequence of str, optional
            The link at which a chain ends, the links at which a tree does, or "all" for every
            moving joint. It is needed if the robot has several ends, or a gripper.
        root : str, optional
            The link at which the robot starts, and in whose frame positions are given. Gravity
            still points down the z axis of the file's top link, which is the default root.
        lock : mapping of joint names to positions, optional
            Joints to hold still (rad or m). Others that lead to no tip are held at zero.
        xacro_args : mapping, optional
            The values of a xacro file's arguments.
        packages : mapping of names to folders, optional
            The ROS packages that a xacro file includes, other than its own or installed ones.
        **options
            Those of `Robot`.
        """
        from gar.plants.rigid.urdf import read_chain

        chain = read_chain(
            path,
            tip,
            root=root,
            lock=lock or {},
            xacro_args=xacro_args or {},
            packages=packages or {},
        )
        options.setdefault("gravity_vector", -9.81 * chain.up)
        return cls(chain.links, chain.tips, **options)

    @classmethod
    @untraced
    def from_mjcf(
        cls,
        path: Any,
        tip: str | Sequence[str] | None = None,
        *,
        lock: Mapping[str, float] | None = None,
        **options: Any,
    ) -> Robot:
        """The hinges and slides of a MuJoCo model, as MuJoCo's own compiler reads them.

        Contacts and actuators are left out. Anything else that would change the dynamics and is
        not simulated, such as a loop or a spring, is refused by name.

        Parameters
        ----------
        path : str, path or mujoco.MjModel
        tip : str or sequence of str, optional
            The sites or bodies at which the robot ends. Other joints are held where the file
            draws them, and keep their mass. The default, or "all", takes every joint.
        lock : mapping of joint names to positions, optional
            Joints to hold still (rad or m).
        **options
            Those of `Robot`.
        """
        from gar.plants.rigid.mjcf import read_mjcf

        links, tips, stated = read_mjcf(path, tip, lock or {})
        return cls(links, tips, **stated | options)

    def to_urdf(self, path: PathLike) -> None:
        """Write the links and joints as a URDF file, with any payload as a link of its own.

        Parameters
        ----------
        path : str or path
        """
        from gar.plants.rigid.urdf.writer import write_urdf

        write_urdf(self, path)

    @classmethod
    @untraced
    def planar(
        cls,
        lengths: ArrayLike,
        masses: ArrayLike,
        *,
        centres: ArrayLike | None = None,
        inertias: ArrayLike | None = None,
        **options: Any,
    ) -> Robot:
        """An arm in the x-y plane that lies along x at zero angles.

        Parameters
        ----------
        lengths, masses : (n,) or (B, n) arrays
            Of the links (m, kg).
        centres, inertias : (n,) or (B, n) arrays, optional
            From each joint (m), and about it (kg m^2). The default is uniform rods.
        **options
            Those of `Robot`. The plane is horizontal unless `gravity` is given, which then acts
            along -y.
        """
        lengths = np.atleast_1d(_checks.finite_array("lengths", lengths))
        n = _checks.count("the number of links", lengths.shape[-1], most=MAX_JOINTS)
        given = {"lengths": lengths, "masses": masses, "centres": centres, "inertias": inertias}
        arrays = {k: parameter(k, value, (n,)) for k, value in given.items() if value is not None}
        batch_size({name: len(by_rollout(value, 1)) for name, value in arrays.items()})
        length, mass = arrays["lengths"], arrays["masses"]
        centre = arrays.get("centres", length / 2)
        inertia = arrays.get("inertias", mass * (length**2 / 12 + centre**2))
        along = np.array([1.0, 0, 0])
        links = [
            Link(
                f"link{j + 1}",
                f"joint{j + 1}",
                "revolute",
                translation(length[..., j - 1, None] * along * (j > 0)),
                np.array([0.0, 0, 1]),
                Body(
                    mass[..., j],
                    (mass * centre)[..., j, None] * along,
                    inertia[..., j, None, None] * np.eye(3),
                ),
            )
            for j in range(n)
        ]
        defaults: dict[str, Any] = {
            "gravity": "none",
            "gravity_vector": (0.0, -9.81, 0.0),
            "home": [np.pi / 4] + [np.pi / n] * (n - 1),
        }
        return cls(links, length[..., -1:] * along[:2], **defaults | options)

    def _postures(self, count: int) -> Array:
        """A fixed sample of postures within the limits."""
        reach = np.where(np.array(self.joint_types) == "prismatic", 0.5, np.pi)
        lower, upper = np.clip([self.home - reach, self.home + reach], *self.joint_limits)
        return np.random.default_rng(0).uniform(lower, upper, (count, self.n_joints))

    def _require_inertia(self, joints: Sequence[Link]) -> None:
        postures = self._postures(1 if self.batch_size else 64)[None]
        mass = _checks.finite("the mass matrix", self.mass_matrix(postures))
        mass = mass.reshape(-1, *mass.shape[2:])
        values = np.linalg.eigvalsh(mass)
        singular = values[:, 0] <= 1e-12 * values[:, -1]
        if singular.any():
            link = joints[int(np.abs(np.linalg.eigh(mass[singular.argmax()])[1][:, 0]).argmax())]
            raise InputError(
                None,
                f"link {link.name!r} has no mass or inertia for joint {link.joint_name!r} to "
                "move, so the mass matrix is singular",
                "give it an inertial, or set {armature}",
            )

    def _derived_gains(self, delay: float) -> tuple[Array, Array]:
        """The stiffest gains that are safe at every posture, for a loop that takes this long."""
        period = self.dt + 2 * delay
        kd = springs.safe_inertia(self, self._postures(64), DAMPING_AS_INERTIA * period) / period
        kd = kd[0] if (kd == kd[0]).all() else kd[..., None] * np.eye(self.n_joints)
        return 0.2 * kd / period, kd

    def pose(self, q: ArrayLike) -> Array:
        """The (..., 7) pose of the tip's frame: x, y, z (m), then a quaternion x, y, z, w >= 0.

        Parameters
        ----------
        q : (..., n) array
        """
        found = self._double.small_evaluation("pose", q)
        return self._locate("pose", q, (*self._tip_axes, 7)) if found is None else found

    def regressor(self, q: ArrayLike, v: ArrayLike, a: ArrayLike) -> Array:
        """The (..., n, 10 links) matrix that takes `link_parameters` to the links' torques.

        `inverse_dynamics` adds to those the payload, armature, friction and forces on the tip.

        Parameters
        ----------
        q, v, a : (..., n) arrays
        """
        own = self._parameters["own"]
        return self._evaluate(
            "regressor",
            self._states(q, v, "a", a),
            (self.n_joints, 10 * len(self._links)),
            constants={"frames": own.reshape(len(own), -1)},
        )

    @property
    def link_parameters(self) -> Array:
        """Each link's m, m c, then Ixx, Ixy, Iyy, Ixz, Iyz, Izz about its own frame, end to end."""
        each = self._bodies().parameters()
        return each.reshape(len(each), -1) if len(each) > 1 else each.ravel()

    def inverse_kinematics(self, points: ArrayLike, near: ArrayLike | None = None) -> Array:
        """(..., n) joint positions within the limits that put the tip at `points`.

        Parameters
        ----------
        points : (..., d) positions or (..., 7) poses
        near : (..., n) array, optional
            The posture to stay near. The default is `home`.
        """
        return kinematics.inverse_kinematics(self, points, near)

    def __repr__(self) -> str:
        load = f"payload {self.payload} kg"
        if self.batch_size:
            load = f"parameters for each of {self.batch_size} rollouts"
        return f"<Robot: {self.n_joints} joints, gravity {self.gravity}, {load}>"


def _last_tip(tip: ArrayLike, links: int) -> Tips:
    """The one tip, on the last link."""
    tip = _checks.finite_array("tip", tip)
    if tip.shape == (4, 4):
        rotation = tip[:3, :3]
        if (
            not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-6)
            or np.linalg.det(rotation) < 0
        ):
            raise ValueError(
                "the tip's frame must have a rotation in its first three rows and columns"
            )
        return Tips(("tip",), (links - 1,), tip[None])
    if tip.ndim > 2 or tip.shape[-1:] not in ((2,), (3,)):
        raise ValueError(f"tip must be a point or a 4 x 4 frame, got shape {tip.shape}")
    points = by_rollout(tip, 1)
    frames = translation(np.pad(points, [(0, 0), (0, 3 - tip.shape[-1])]))
    return Tips(("tip",), (links - 1,), frames[:, None], tip.shape[-1])
