from collections.abc import Callable, Collection, Sequence
from typing import Any

from gar._checks import Array

xla_handler: object

def run(program: bytes, addresses: list[int], sizes: list[int], part: int, parts: int) -> int: ...

class Model:
    rows: int
    columns: dict[str, Array]
    shortest_step: float
    parameter_count: int
    def __init__(
        self,
        kind: str,
        parameters: dict[str, Array],
        rows: int,
        dimensions: int,
        structure: Any,
        delay: float,
    ) -> None: ...
    def substeps(self, dt: float) -> float: ...
    def memory_rows(self, dt: float) -> int: ...
    def rollout(self, call: Any, first: int, last: int) -> int: ...
    def pull(
        self, call: Any, cotangents: dict[str, Array], names: Collection[str], first: int, last: int
    ) -> None: ...
    def program(
        self,
        dt: float,
        steps: int,
        memory_rows: int,
        names: Sequence[str],
        threads: int,
        share: int,
    ) -> bytes: ...
    def small_rollout(
        self, q0: Any, commands: Any, dt: float, v0: Any, velocities: bool, most_steps: int
    ) -> Any: ...
    def small_step(
        self,
        kind: type,
        state: Any,
        commands: Any,
        dt: float,
        reference: Any,
        tip_force: Any,
        most_substeps: float,
        diverged: Callable[..., object],
    ) -> Any: ...
    def evaluate(
        self, quantity: str, arrays: dict[str, Array], out: Array, dt: float, first: int, last: int
    ) -> None: ...
    def small_evaluation(self, quantity: str, *states: Any) -> Array | None: ...
