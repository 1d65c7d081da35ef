"""All that a rollout remembers between steps, as named tuples of arrays."""

from typing import Any, NamedTuple

import numpy as np

from gar import _checks

FINEST_DEFAULT_STEP = 0.001  # s; a state remembers enough for a delay at steps this short


class State(NamedTuple):
    """The state of a batch of `TwoLinkArm` or `Robot`. Its arrays all have one type.

    Attributes
    ----------
    q, v : (B, n) arrays
    tip, tip_velocity : (B, d) arrays, or (B, tips, d) for several
        These are shown, and never read.
    counter : (B, 5) array
        The noise's key and the number of steps so far, in digits.
    memory : (B, rows, n) array
        The joint controller's held posture, last reference and delayed torques.
    """

    q: Any
    v: Any
    tip: Any
    tip_velocity: Any
    counter: Any
    memory: Any


class MuscleState(NamedTuple):
    """The state of a batch of `MuscleArm`. Its arrays all have one type.

    Attributes
    ----------
    q, v, tip, tip_velocity, counter : arrays
        As in `State`.
    activations : (B, 6) array
    muscle_lengths, muscle_velocities, muscle_forces : (B, 6) arrays
        Of the fibres (m, m/s, N). These are shown, and never read.
    """

    q: Any
    v: Any
    tip: Any
    tip_velocity: Any
    counter: Any
    activations: Any
    muscle_lengths: Any
    muscle_velocities: Any
    muscle_forces: Any


def blame_step(state: Any, commands: Any, reference: Any, tip_force: Any) -> None:
    """Bad input looks like divergence. A row that was NaN already is no fault."""
    lost = np.isnan(state.q).any(axis=-1)
    given = {"commands": (commands, 1), "reference": (reference, 2), "tip_force": (tip_force, 1)}
    for name, (values, rank) in ({"the state's v": (state.v, 1)} | given).items():
        if values is not None and not (lost.ndim and lost.all()):
            excused = lost.reshape(*lost.shape, *[1] * rank) if values.ndim > rank else False
            _checks.finite(name, np.where(excused, 0, values))
    if not lost.ndim:
        _checks.finite("the state's q", state.q)
