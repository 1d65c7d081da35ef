from collections.abc import Sequence
from typing import Any

from gar._checks import Array

class Model:
    rows: int
    shortest_step: float
    def __init__(
        self,
        kind: str,
        parameters: dict[str, Array],
        rows: int,
        dimensions: int,
        slides: Sequence[bool] = (),
        joint_of: Sequence[int] = (),
    ) -> None: ...
    def substeps(self, dt: float) -> float: ...
    def rollout(self, call: Any, first: int, last: int) -> int: ...
    def small_rollout(
        self, q0: Any, commands: Any, dt: float, v0: Any, velocities: bool, most_steps: int
    ) -> Any: ...
    def pull(self, call: Any, cotangents: dict[str, Array], first: int, last: int) -> None: ...
    def evaluate(
        self, quantity: str, arrays: dict[str, Array], out: Array, dt: float, first: int, last: int
    ) -> None: ...
