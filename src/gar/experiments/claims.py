"""Claims, and the one rule that gives each its verdict."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np

from gar._checks import Array
from gar.experiments.tables import Estimate

HOLDS, FAILS, UNDECIDED = "holds", "does not hold", "undecided"
RULE = (
    "Figures are means ± standard errors over seeds. A claim holds if the 95% t interval of every "
    "difference that it implies, paired by seed, lies on its side of zero. It does not hold if one "
    "lies on the other side, and is undecided otherwise."
)


@dataclasses.dataclass(frozen=True)
class Claim:
    """A statement, what the run measured of it, and who makes it: "paper" or "gar"."""

    statement: str
    evidence: str
    verdict: str
    source: str = "paper"


def verdict(*margins: Array) -> str:
    """Judge a claim that each margin, which has a value for each seed, is positive on average."""
    from scipy.stats import t

    found = set()
    for margin in margins:
        mean, error = Estimate.of(margin)
        reach = t.ppf(0.975, len(margin) - 1) * error
        found.add(HOLDS if mean > reach else FAILS if mean < -reach else UNDECIDED)
    return next(worst for worst in (FAILS, UNDECIDED, HOLDS) if worst in found)


def leads(
    statement: str,
    measure: str,
    ours: Array,
    rivals: Mapping[str, Array],
    *,
    lower: bool = False,
    source: str = "paper",
) -> Claim:
    """The claim that `ours` is above every rival, or below if `lower`. It quotes the strongest."""
    margins = {name: (-1) ** lower * (ours - rival) for name, rival in rivals.items()}
    strongest = min(margins, key=lambda name: margins[name].mean())
    evidence = f"{measure}: {Estimate.of(ours)}, against {Estimate.of(rivals[strongest])}"
    return Claim(statement, f"{evidence} for {strongest}", verdict(*margins.values()), source)


def bounded(
    statement: str,
    measure: str,
    values: Array,
    *,
    above: float = -np.inf,
    below: float = np.inf,
    source: str = "paper",
) -> Claim:
    """The claim that the mean of `values` is `above` or `below` a bound."""
    margin = np.minimum(values - above, below - values)
    return Claim(statement, f"{measure}: {Estimate.of(values)}", verdict(margin), source)
