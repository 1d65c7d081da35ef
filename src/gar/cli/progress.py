"""Progress of long work, on standard error."""

from typing import Any

from gar._extras import require


def progress_bar(label: str, total: int, unit: str) -> Any:
    """A context manager with `update(count)`, shown once the work has taken a while."""
    return require("tqdm", extra="cli").tqdm(
        desc=label, total=total, unit=unit, delay=0.5, leave=False
    )
