"""The planar two-link arm of Li and Todorov (2004)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gar._checks import Array
from gar.plants.rigid.parameters import by_rollout
from gar.plants.rigid.planar import TwoLinkSkeleton
from gar.plants.rigid.simulated import SimulatedArm
from gar.plants.rigid.untraced import untraced

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class TwoLinkArm(TwoLinkSkeleton, SimulatedArm):
    """A shoulder and an elbow in a horizontal plane: ``M(q) q'' + C(q, q') + B q' = torque``.

    Every parameter but the stops and the delay may have a leading axis, which gives each rollout
    its own.

    Parameters
    ----------
    payload : float
        Point mass at the tip (kg).
    lengths, masses : pairs
        Of the upper arm and the forearm (m, kg).
    centres : pair
        Distance from each joint to its link's centre of mass (m).
    inertias : pair
        Of each link about its joint (kg m^2).
    damping : float, pair or (2, 2) array
        The viscous friction B, or its diagonal (N m s/rad).
    field : (2, 2) array, optional
        Puts the force ``field @ (tip velocity)`` on the tip (N s/m).
    stiffness, anchor : (2, 2) array and point, optional
        Put the force ``stiffness @ (anchor - tip)`` on the tip (N/m, m), as in a channel trial.
    stops : bool or (lower, upper)
        Joint stops at these angles, which become `joint_limits`. True is a person's range: 0 to
        135 degrees at the shoulder, and 0 to 155 at the elbow.
    feedback : (kp, kd), optional
        A joint PD controller that runs once a step, as part of the plant. It pulls toward the
        `reference` of `rollout`. Each gain is a float, a pair or a (2, 2) matrix.
    feedback_delay : float
        The controller acts on the errors of this long ago (s).
    noise : float
        The standard deviation of each step's torque, feedback included, as a share of its size.

    Examples
    --------
    >>> import numpy as np
    >>> arm = TwoLinkArm()
    >>> q = arm.rollout([0.0, 1.0], np.zeros((100, 2)), 0.007)
    >>> q.shape, arm.tip(q).shape
    ((101, 2), (101, 2))
    """

    dt = 0.007
    _kind = "two-link"

    @untraced
    def __init__(
        self,
        payload: ArrayLike = 0.0,
        *,
        lengths: ArrayLike = (0.30, 0.33),
        masses: ArrayLike = (1.4, 1.0),
        centres: ArrayLike = (0.11, 0.16),
        inertias: ArrayLike = (0.025, 0.045),
        damping: ArrayLike = ((0.05, 0.025), (0.025, 0.05)),
        field: ArrayLike | None = None,
        stiffness: ArrayLike | None = None,
        anchor: ArrayLike | None = None,
        stops: bool | ArrayLike = False,
        feedback: tuple[ArrayLike, ArrayLike] | None = None,
        feedback_delay: float = 0.0,
        noise: ArrayLike = 0.0,
    ) -> None:
        links = {"lengths": lengths, "masses": masses, "centres": centres, "inertias": inertias}
        self._set_skeleton(links, damping, (field, stiffness, anchor, noise), stops, {})
        self._set_feedback(feedback, feedback_delay)
        self._set_payload(payload)

    def _build(self, options: dict[str, Any]) -> None:
        TwoLinkArm.__init__(self, **options)

    def _joint_damping(self) -> Array:
        return by_rollout(self.damping, 2).diagonal(0, 1, 2)

    def __repr__(self) -> str:
        if self.batch_size:
            return f"<TwoLinkArm: parameters for each of {self.batch_size} rollouts>"
        return f"<TwoLinkArm: links of {self.lengths.tolist()} m, payload {self.payload} kg>"
