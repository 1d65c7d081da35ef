"""What a command reports."""

import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True)
class Outcome:
    """`text` goes to standard output, or `record` under `--json`. `failure` makes the exit 1."""

    text: str
    record: dict[str, Any]
    failure: str | None = None
    status: int = 0  # the exit status if there is no failure
