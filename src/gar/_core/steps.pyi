from gar._checks import Array

class Steps:
    def __init__(
        self,
        evidence: object,
        v0: Array,
        dt: float,
        bumps: tuple[Array, ...],
        model: object,
        settings: object,
    ) -> None: ...
    def take(
        self,
        tasks: Array,
        order: Array,
        goals: Array,
        modelled: Array,
        sizes: Array,
        causal: Array,
        unstable: Array,
    ) -> tuple[Array, Array]: ...
