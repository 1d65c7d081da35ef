"""Serial robots of revolute and prismatic joints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar._files import PathLike
from gar.plants import kinematics
from gar.plants.rigid.links import MAX_JOINTS, Body, Link, pack, translation
from gar.plants.rigid.simulated import SimulatedArm

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_RK4_RANGE = 2.78  # time constants that one stable step may span


class Robot(SimulatedArm):
    """A serial chain of rigid bodies. Build one with `from_urdf` or `planar`.

    Contacts and joint stops are not simulated.

    Parameters
    ----------
    armature, damping, friction : float or (n,) array
        Rotor inertia (kg m^2), viscous friction (N m s/rad) and Coulomb friction (N m).
        The last two default to the links' own.
    gravity : "on", "compensated" or "none"
        Under "compensated" the robot carries its own weight, but not a payload's.
    gravity_vector : (3,) array
        In the root link's frame (m/s^2).
    payload : float or (B,) array
        Point mass at the tip (kg), for all rollouts or for each.
    feedback : True or (kp, kd), optional
        A joint PD controller that runs once a step, as part of the plant. It pulls toward the
        `reference` of `rollout`. True derives gains from the inertia and `dt`.
    home : (n,) array, optional
        The posture around which tasks are drawn. The default is the middle of the joint limits.
    dt : float
        The time step of drawn tasks. Where damping is too stiff for one RK4 step of any `dt`,
        rollouts take several for each torque.

    Examples
    --------
    >>> arm = Robot.planar(lengths=[0.3, 0.3, 0.2], masses=[2.0, 1.5, 1.0])
    >>> arm.tip(np.zeros(3)).round(6)
    array([0.8, 0. ])
    """

    armature: Array
    friction: Array
    friction_speed: Array
    joint_limits: Array
    velocity_limit: Array
    _block = 32
    _dimensions: int
    _links: tuple[Link, ...]

    def __init__(
        self,
        links: Sequence[Link],
        tip: ArrayLike,
        *,
        armature: ArrayLike = 0.0,
        damping: ArrayLike | None = None,
        friction: ArrayLike | None = None,
        gravity: str = "on",
        gravity_vector: ArrayLike = (0.0, 0.0, -9.81),
        payload: ArrayLike = 0.0,
        feedback: bool | tuple[ArrayLike, ArrayLike] | None = None,
        home: ArrayLike | None = None,
        dt: float = 0.01,
    ) -> None:
        n = _checks.count("the number of moving joints", len(links), most=MAX_JOINTS)
        tip = _vector("tip", tip, np.size(tip))
        self._set(
            joint_names=tuple(link.joint_name for link in links),
            joint_types=tuple(link.joint_type for link in links),
            joint_limits=_checks.frozen(np.transpose([link.limits for link in links])),
            torque_limit=_checks.frozen(np.array([link.effort for link in links])),
            velocity_limit=_checks.frozen(np.array([link.velocity for link in links])),
            gravity=_checks.choice("gravity", gravity, ("on", "compensated", "none")),
            armature=_checks.per_joint("armature", armature, n),
            _links=tuple(links),
            _dimensions=len(tip),
            _step_work=5 * n,
        )
        for name, given in ("damping", damping), ("friction", friction):
            values = [getattr(link, name) for link in links] if given is None else given
            self._set(**{name: _checks.per_joint(name, values, n)})
        if home is None:
            bounded = np.isfinite(self.joint_limits).all(axis=0)
            middle = np.where(bounded, self.joint_limits, 0).mean(axis=0)
            home = np.clip(middle, *self.joint_limits)
        self._set(home=_vector("home", home, n))

        weight = _vector("gravity_vector", gravity_vector, 3)
        gravities = np.outer([gravity == "on", gravity == "compensated"], weight)
        drives = np.column_stack([self.armature, self.damping, self.friction, np.ones(n)])
        tip = np.pad(tip, (0, 3 - len(tip)))
        self._set(_constants=pack(links, tip, gravities, drives))
        self._set_payload(0.0)

        mobility = self._sample_mobility()
        stable = _RK4_RANGE / (_fastest_decay(mobility, self.damping) + 1e-300)
        self._set(dt=_checks.time_step(dt), _stable_step=stable)
        # Coulomb friction is smoothed over the speed that it removes in one RK4 step, since a
        # sharper corner would make the integrator chatter.
        rk4_step = self.dt if self.dt <= stable else stable
        drives[:, 3] = np.maximum(0.01, self.friction * rk4_step / _lightest(mobility))
        self._set(
            friction_speed=_checks.frozen(drives[:, 3]),
            feedback=self._feedback_gains(feedback, mobility),
            _constants=pack(links, tip, gravities, drives),
        )
        self._set_payload(payload)

    @classmethod
    def from_urdf(
        cls,
        path: PathLike,
        tip: str | None = None,
        *,
        root: str | None = None,
        lock: Mapping[str, float] | None = None,
        xacro_args: Mapping[str, object] | None = None,
        packages: Mapping[str, PathLike] | None = None,
        **options: Any,
    ) -> Robot:
        """The chain from `root` to `tip` in a URDF or xacro file.

        Fixed joints are merged. Joints off the chain are held, and keep their mass.

        Parameters
        ----------
        path : str or path
        tip : str, optional
            The link at which the chain ends. It is needed if the robot has several ends, or a
            gripper.
        root : str, optional
            The link at which the chain starts, and in whose frame positions are given. Gravity
            still points down the z axis of the file's top link, which is the default root.
        lock : mapping of joint names to positions, optional
            Joints to hold still (rad or m). Others that are off the chain are held at zero.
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
        return cls(chain.links, chain.tip[:3, 3], **options)

    @classmethod
    def planar(
        cls,
        lengths: ArrayLike,
        masses: ArrayLike,
        *,
        centres: ArrayLike | None = None,
        inertias: ArrayLike | None = None,
        **options: Any,
    ) -> Robot:
        """An arm in the x-y plane that lies along x at zero angles. Options are those of `Robot`.

        `centres` (m from each joint) and `inertias` (kg m^2 about each joint) default to uniform
        rods. The plane is horizontal unless `gravity` is given, which then acts along -y.
        """
        n = _checks.count("the number of links", np.size(lengths), most=MAX_JOINTS)
        length = _checks.per_joint("lengths", lengths, n)
        mass = _checks.per_joint("masses", masses, n)
        centre = length / 2 if centres is None else _checks.per_joint("centres", centres, n)
        if inertias is None:
            inertias = mass * (length**2 / 12 + centre**2)
        inertia = _checks.per_joint("inertias", inertias, n)
        links = [
            Link(
                f"link{j + 1}",
                f"joint{j + 1}",
                "revolute",
                translation([length[j - 1] if j else 0, 0, 0]),
                np.array([0.0, 0, 1]),
                Body(mass[j], mass[j] * np.array([centre[j], 0, 0]), inertia[j] * np.eye(3)),
            )
            for j in range(n)
        ]
        defaults: dict[str, Any] = {
            "gravity": "none",
            "gravity_vector": (0.0, -9.81, 0.0),
            "home": [np.pi / 4] + [np.pi / n] * (n - 1),
        }
        return cls(links, [length[-1], 0.0], **defaults | options)

    def _postures(self, count: int) -> Array:
        """A fixed sample of postures within the limits."""
        reach = np.where(np.array(self.joint_types) == "prismatic", 0.5, np.pi)
        lower, upper = np.clip([self.home - reach, self.home + reach], *self.joint_limits)
        return np.random.default_rng(0).uniform(lower, upper, (count, self.n_joints))

    def _sample_mobility(self) -> Array:
        """Inverse mass matrices across the workspace."""
        mass = self.mass_matrix(self._postures(64))
        values, vectors = np.linalg.eigh(_checks.finite("the mass matrix", mass))
        worst = np.argmin(values[:, 0])
        if values[worst, 0] <= 1e-12 * values[worst, -1]:
            link = self._links[np.abs(vectors[worst, :, 0]).argmax()]
            raise ValueError(
                f"link {link.name!r} has no mass or inertia for joint {link.joint_name!r} to "
                "move, so the mass matrix is singular; give it an inertial, or set armature="
            )
        return np.linalg.inv(mass)

    def _feedback_gains(self, feedback: Any, mobility: Array) -> Array | None:
        if feedback is None or feedback is False:
            return None
        if feedback is True:
            # Within a step, damping resists a push as inertia does.
            mobility = np.linalg.inv(
                np.linalg.inv(mobility) + 0.4 * self.dt * np.diag(self.damping)
            )
            lightest = _lightest(mobility)
            kd = lightest / (_fastest_decay(mobility, lightest) * self.dt)
            feedback = 0.2 * kd / self.dt, kd
        return _checks.gains("feedback", feedback, self.n_joints)

    def tip(self, q: ArrayLike) -> Array:
        """The (..., 3) position of the tip (m), or (..., 2) for a planar arm."""
        q = _checks.coordinates("q", q, self.n_joints)
        return self._tip(q, self._constants, self._dimensions)

    def joint_positions(self, q: ArrayLike) -> Array:
        """The (..., n + 1, d) positions of each joint and of the tip (m), for drawing."""
        q = _checks.coordinates("q", q, self.n_joints)
        points = []
        for j in range(1, self.n_joints + 1):
            stump = pack(self._links[:j], np.zeros(3), np.zeros((2, 3)), np.zeros((j, 4)))
            points.append(self._tip(q[..., :j], stump, self._dimensions))
        return np.stack([*points, self.tip(q)], axis=-2)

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
        return f"<Robot: {self.n_joints} joints, gravity {self.gravity}, payload {self.payload} kg>"


def _vector(name: str, value: Any, size: int) -> Array:
    return _checks.frozen(_checks.broadcast(name, _checks.finite_array(name, value), (size,)))


def _lightest(mobility: Array) -> Array:
    """The least inertia that each joint meets, with the others free."""
    return 1 / np.diagonal(mobility, axis1=1, axis2=2).max(axis=0)


def _fastest_decay(mobility: Array, damping: Array) -> float:
    """The fastest rate (1/s) at which these joint dampers stop any motion."""
    root = np.sqrt(damping)
    return float(np.linalg.eigvalsh(root[:, None] * mobility * root).max())
