"""The skeleton that the two-link arm and the muscle arm share: its parameters and kinematics."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.plants.kinematics import unreachable
from gar.plants.rigid.parameters import by_rollout, matrix, parameter
from gar.plants.rigid.stepping import SteppingArm

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# Damping is stiffest where the arm is straight or folded; a field depends on the shoulder too.
_POSTURES = np.pi / 4 * np.array([(i, j) for i in range(4) for j in (0, 2, 4)])
_TO_JOINTS = np.array([[1.0, 0], [-1, 1]])  # from the links' spins
HUMAN_RANGE = _checks.frozen(np.deg2rad([[0, 0], [135, 155]]))


class TwoLinkSkeleton(SteppingArm):
    """A shoulder and an elbow in a horizontal plane."""

    joint_names = ("shoulder", "elbow")
    joint_types = ("revolute", "revolute")
    gravity = "none"
    home = _checks.frozen(np.array([np.pi / 4, np.pi / 2]))

    lengths: Array
    masses: Array
    centres: Array
    inertias: Array
    damping: Array

    _RANKS = SteppingArm._RANKS | {  # type: ignore[operator]
        "lengths": 1,
        "masses": 1,
        "centres": 1,
        "inertias": 1,
        "damping": 2,
    }
    _GEOMETRY = ("lengths",)
    _DIFFERENTIABLE: ClassVar[tuple[str, ...]] = (
        *("masses", "centres", "inertias", "damping", "payload", "stiffness", "anchor"),
    )

    def _set_skeleton(
        self,
        links: dict[str, ArrayLike],
        damping: ArrayLike,
        surroundings: tuple[Any, Any, Any, Any],
        stops: Any,
        muscles: dict[str, Array],
    ) -> None:
        """`links` holds the lengths, masses, centres and inertias.

        `surroundings` are the field, stiffness, anchor and noise.
        """
        self._set(**{name: parameter(name, value, (2,)) for name, value in links.items()})
        self._set(damping=matrix("damping", damping, 2))
        self._set_surroundings(*surroundings)
        lengths, masses, centres, inertias = (
            by_rollout(x, 1) for x in (self.lengths, self.masses, self.centres, self.inertias)
        )
        _checks.positive("lengths", lengths.min())
        upper = inertias[:, 0] + masses[:, 1] * lengths[:, 0] ** 2
        coupling = masses[:, 1] * lengths[:, 0] * centres[:, 1]
        if not (upper * inertias[:, 1] > coupling**2).all():
            raise ValueError(
                "these inertias make the mass matrix singular: each is about its joint, so it "
                "must exceed mass * centre**2"
            )
        values = {
            "lengths": lengths,
            "inertia": np.column_stack(np.broadcast_arrays(upper, inertias[:, 1])),
            "coupling": coupling,
            "viscosity": -_TO_JOINTS.T @ by_rollout(self.damping, 2) @ _TO_JOINTS,
        }
        if self.field is not None:
            values |= _field_terms(by_rollout(self.field, 2), lengths, values["viscosity"])
        per_kilogram = {"inertia": lengths**2, "coupling": lengths.prod(axis=1)}
        self._set_parameters(values | muscles, per_kilogram)
        even = self.field is None and self.stiffness is None
        self._set_steps_and_stops(_POSTURES[:3] if even else _POSTURES, stops, HUMAN_RANGE)

    def _pull_parameters(self, bars: dict[str, Array]) -> dict[str, Array]:
        lengths, masses, centres = (
            by_rollout(x, 1) for x in (self.lengths, self.masses, self.centres)
        )
        inertia, coupling, upper = bars["inertia"], bars["coupling"], lengths[:, 0]
        forearm = np.array([0, 1])  # the upper arm's mass and centre count only in its inertia
        return super()._pull_parameters(bars) | {
            "masses": np.outer(upper * (inertia[:, 0] * upper + coupling * centres[:, 1]), forearm),
            "centres": np.outer(coupling * masses[:, 1] * upper, forearm),
            "inertias": inertia,
            "damping": -_TO_JOINTS @ bars["viscosity"] @ _TO_JOINTS.T,
            "payload": (inertia * lengths**2).sum(axis=1) + coupling * lengths.prod(axis=1),
        }

    def inverse_kinematics(self, points: ArrayLike) -> Array:
        """The (..., 2) joint angles, with the elbow positive, that put the tip at `points`.

        Parameters
        ----------
        points : (..., 2) array
            In m.
        """
        points = _checks.finite("points", _checks.coordinates("points", points, 2))
        lengths = self.lengths
        if lengths.ndim == 2:
            lengths = lengths.reshape(-1, *[1] * (points.ndim - 2), 2)
            points, lengths = np.broadcast_arrays(points, lengths)
        x, y, l1, l2 = points[..., 0], points[..., 1], lengths[..., 0], lengths[..., 1]
        with np.errstate(over="ignore"):
            cosine = (x * x + y * y - (l1**2 + l2**2)) / (2 * l1 * l2)
        outside = np.abs(cosine) > 1 + 1e-12
        if outside.any():
            index = tuple(int(i) for i in np.argwhere(outside)[0])
            l1, l2 = np.broadcast_to(lengths, points.shape)[index]
            radius, inner, outer = np.hypot(*points[index]), abs(l1 - l2), l1 + l2
            why = (
                f"it is {radius:.4g} m from the shoulder, and the arm can reach from {inner:.4g} "
                f"to {outer:.4g} m"
            )
            raise unreachable(points, index, float(max(inner - radius, radius - outer)), why)
        cosine = np.clip(cosine, -1, 1)
        along, across = l1 + l2 * cosine, l2 * np.sqrt(1 - cosine**2)
        shoulder = np.arctan2(y * along - x * across, x * along + y * across)
        return np.stack([shoulder, np.arccos(cosine)], axis=-1)

    def joint_path(self, paths: Array, start: Array) -> Array:
        """Continuous (B, T + 1, 2) angles along tip paths, on the branch of each start.

        Parameters
        ----------
        paths : (B, T + 1, 2) array
        start : (B, 2) array
        """
        q = self.inverse_kinematics(paths)
        flipped = np.sin(start[:, 1]) < 0
        if flipped.any():
            direction = np.arctan2(paths[flipped, :, 1], paths[flipped, :, 0])
            q[flipped, :, 0] = 2 * direction - q[flipped, :, 0]
            q[flipped, :, 1] *= -1
        q[:, 0] = start
        q[:, 1:] -= 2 * np.pi * np.cumsum(np.rint(np.diff(q, axis=1) / (2 * np.pi)), axis=1)
        return q


def _field_terms(field: Array, lengths: Array, viscosity: Array) -> dict[str, Array]:
    """The `Field` of _core/two_link.pxd.

    A field is the sum of a part that is the same in every direction, a curl, and a symmetric part
    with no trace. Only the last depends on where the arm points.
    """
    (xx, xy), (yx, yy) = np.moveaxis(field, 0, -1)
    even, uneven = (xx + yy) / 2, np.hypot(xx - yy, xy + yx) / 2
    product, squares = lengths.prod(axis=1), lengths**2
    return {
        "viscosity": viscosity + (even[:, None] * squares)[..., None] * np.eye(2),
        "field_even": even * product,
        "field_curl": (yx - xy) / 2 * product,
        "field_cross": uneven * product,
        "field_own": lengths / lengths[:, ::-1],
        "field_phase": np.arctan2(xy + yx, yy - xx),
    }
