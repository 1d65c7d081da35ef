from gar._checks import Array

def bounded_least_squares(
    rows: Array,
    offsets: Array,
    weights: Array,
    targets: Array,
    low: Array,
    high: Array,
    size: int,
    accuracy: float,
) -> Array: ...
def forward_selection(
    gram: Array, moment: Array, most: int, forced: int, independent: float
) -> tuple[Array, Array]: ...
def respond(impedance: Array, inputs: Array, dt: float) -> Array: ...
