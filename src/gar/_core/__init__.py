"""The compiled kernels, in the fastest build that this processor can run."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from gar._core.cpu import instruction_sets

INSTRUCTION_SET = os.environ.get("GAR_INSTRUCTION_SET") or instruction_sets()[0]
if INSTRUCTION_SET not in instruction_sets():
    raise ImportError(
        f"GAR_INSTRUCTION_SET is {INSTRUCTION_SET!r}, but this processor runs only "
        + ", ".join(instruction_sets())
    )


def _load(kernel: str) -> Any:
    return importlib.import_module(f"{__name__}.{kernel}_{INSTRUCTION_SET}")


if TYPE_CHECKING:
    from gar._core import dynamics, filters, model, planning, steps, trials

    dynamics32 = dynamics64 = dynamics
else:
    dynamics32, dynamics64 = _load("dynamics32"), _load("dynamics64")
    filters, model, planning = map(_load, ("filters", "model", "planning"))
    steps, trials = map(_load, ("steps", "trials"))

__all__ = [
    "INSTRUCTION_SET",
    "dynamics32",
    "dynamics64",
    "filters",
    "instruction_sets",
    "model",
    "planning",
    "steps",
    "trials",
]
