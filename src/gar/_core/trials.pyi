from gar._checks import Array

LINE_COLUMNS: int
REACH_COLUMN: int
CORRELATION_SPAN: int

class Scoreboard:
    def __init__(self, targets: Array, best: object, effort: float, cartesian: bool) -> None: ...
    def score(self, active: Array, commands: Array, points: Array, scores: Array) -> None: ...
    def record(
        self,
        active: Array,
        commands: Array,
        coefficients: Array | None,
        positions: Array,
        points: Array,
        scores: Array,
        tol: Array,
        remaining: Array,
    ) -> int: ...

def worst_misses(points: Array, targets: Array) -> Array: ...

class LineSearches:
    def __init__(
        self,
        best: Scoreboard,
        atoms: object,
        lines: Array,
        correlations: Array,
        scratch: Array,
        most: int,
        patience: int,
        least_gain: float,
        stalled: int,
    ) -> None: ...
    def propose(self, active: Array, commands: Array, coefficients: Array) -> None: ...
    def observe(
        self,
        active: Array,
        commands: Array,
        coefficients: Array | None,
        points: Array,
        scores: Array,
        pullback: Array | None,
    ) -> None: ...
