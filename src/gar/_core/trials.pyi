from gar._checks import Array

LINE_COLUMNS: int
REACH_COLUMN: int
CORRELATION_SPAN: int

class Scorer:
    def __init__(self, objective: object) -> None: ...
    def score(self, tasks: Array, commands: Array, points: Array) -> Array: ...

class Scoreboard:
    def __init__(self, targets: Array, best: object, effort: float, by_cost: bool) -> None: ...
    def record(
        self,
        tasks: Array,
        commands: Array,
        coefficients: Array | None,
        reference: Array | None,
        positions: Array,
        points: Array,
        scores: Array,
    ) -> None: ...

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
