"""Claims, and the one rule that gives each its verdict."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from gar._checks import Array
from gar.experiments.papers.seeds import Estimate

VERDICTS = HOLDS, FAILS, UNDECIDED = "holds", "does not hold", "undecided"


@dataclasses.dataclass(frozen=True)
class Claim:
    """A statement, and what a run found of it.

    Parameters
    ----------
    statement, evidence : str
        What is claimed, and what was measured.
    verdict : "holds", "does not hold" or "undecided"
    source : "paper" or "gar"
        Who makes the claim.
    our_threshold : bool
        Whether a number that the paper does not give decides it.
    tuned : bool
        Whether it favours settings that were chosen on this plant or data.
    needs_data : bool
        Whether it is tested only when a data folder is given.
    """

    statement: str
    evidence: str
    verdict: str
    source: str = "paper"
    our_threshold: bool = False
    tuned: bool = False
    needs_data: bool = False

    @property
    def remarks(self) -> list[str]:
        """The flags that are set, in words."""
        flags = {
            "our threshold": self.our_threshold,
            "tuned here": self.tuned,
            "needs --data": self.needs_data,
        }
        return [remark for remark, applies in flags.items() if applies]


# gar's defaults were developed on the plants and data of all the papers' experiments.
BY_GAR: dict[str, Any] = {"source": "gar", "tuned": True}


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
    **flags: Any,
) -> Claim:
    """The claim that `ours` is above every rival, or below if `lower`. It quotes the strongest."""
    margins = {name: (-1) ** lower * (ours - rival) for name, rival in rivals.items()}
    strongest = min(margins, key=lambda name: margins[name].mean())
    evidence = f"{measure}: {Estimate.of(ours)}, against {Estimate.of(rivals[strongest])}"
    return Claim(statement, f"{evidence} for {strongest}", verdict(*margins.values()), **flags)


def bounded(
    statement: str,
    measure: str,
    values: Array,
    *,
    above: float = -np.inf,
    below: float = np.inf,
    **flags: Any,
) -> Claim:
    """The claim that the mean of `values` is `above` or `below` a bound of our choosing."""
    margin = np.minimum(values - above, below - values)
    return Claim(
        statement, f"{measure}: {Estimate.of(values)}", verdict(margin), our_threshold=True, **flags
    )
