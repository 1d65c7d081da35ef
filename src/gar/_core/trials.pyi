from gar._checks import Array

LINE_COLUMNS: int
REACH_COLUMN: int
CORRELATION_SPAN: int

class Scoreboard:
    def __init__(self, targets: Array, best: object, effort: float, cartesian: bool) -> None: ...
    def score(self, active: Array, torques: Array, points: Array, scores: Array) -> None: ...
    def record(
        self,
        active: Array,
        torques: Array,
        coefficients: Array,
        positions: Array,
        points: Array,
        scores: Array,
        tol: float,
        remaining: Array,
    ) -> int: ...

class LineSearches:
    def __init__(
        self,
        best: Scoreboard,
        atoms: object,
        state: object,
        limit: Array,
        scratch: Array,
        most: int,
        patience: int,
        least_gain: float,
        stalled: int,
    ) -> None: ...
    def propose(self, active: Array, torques: Array, coefficients: Array) -> None: ...
    def observe(
        self,
        active: Array,
        torques: Array,
        coefficients: Array,
        points: Array,
        scores: Array,
        pullback: Array | None,
    ) -> None: ...
