from gar._checks import Array

class Feedback:
    def __init__(
        self, reference: Array, gains: Array, applied: Array | None, by_inertia: bool
    ) -> None: ...

def rollout(
    constants: Array,
    payload: Array,
    q0: Array,
    v0: Array | None,
    torques: Array,
    dt: float,
    positions: Array,
    velocities: Array | None,
    feedback: Feedback | None,
    substeps: int,
) -> int: ...
def evaluate(
    constants: Array, payload: Array, q: Array, v: Array, given: Array, out: Array, inverse: bool
) -> None: ...
def tip(constants: Array, payload: Array, q: Array, out: Array) -> None: ...
