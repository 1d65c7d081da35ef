from gar._checks import Array

def update(
    equations: Array,
    latest: Array,
    tasks: Array,
    evidence: Array,
    modelled: Array,
    path: Array,
    bumps: Array,
    scale: Array,
    trusted: float,
    forgetting: float,
) -> None: ...
def weights(
    equations: Array, latest: Array, tasks: Array, ridge: Array, scale: Array, usual: float
) -> Array: ...
def torques(weights: Array, states: Array, q0: Array, modelled: Array) -> Array: ...
