"""Averaging tidy rows over seeds."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gar._checks import Array

if TYPE_CHECKING:
    from pandas import DataFrame


class Estimate(NamedTuple):
    """A mean over seeds, and its standard error."""

    mean: float
    error: float

    @classmethod
    def of(cls, values: Array) -> Estimate:
        spread = np.std(values, ddof=1) if len(values) > 1 else np.nan
        return cls(float(np.mean(values)), float(spread / np.sqrt(len(values))))

    def __str__(self) -> str:
        """To the second digit of the error.

        >>> print(Estimate(0.01734, 0.00121))
        0.0173 ± 0.0012
        """
        if not 1e-9 * abs(self.mean) < self.error < np.inf:
            return f"{self.mean:.3g}"
        places = max(0, 1 - int(np.floor(np.log10(self.error))))
        if places > 6 and abs(self.mean) < 1e-4:
            return f"{self.mean:.2e} ± {self.error:.1e}"
        return f"{self.mean:.{places}f} ± {self.error:.{places}f}"


def by_seed(table: DataFrame, measure: str, **wanted: Any) -> Array:
    """Each seed's mean over the rows with these values, in order, so that two can be paired."""
    for column, value in wanted.items():
        table = table[table[column] == value]
    if table.empty:
        raise ValueError(f"no row has {wanted}")
    return table.groupby("seed")[measure].agg(lambda values: values.mean(skipna=False)).to_numpy()


def summary(table: DataFrame, measures: Collection[str]) -> DataFrame:
    """The mean and standard error of each measure, for each setting of the other columns."""
    present = [column for column in table if column in measures]
    settings = [column for column in table if column not in (*present, "seed")]
    groups = table.groupby(settings or np.zeros(len(table)), sort=False, dropna=False)
    means, errors = groups[present].mean(), groups[present].sem()
    order = [name for measure in present for name in (measure, f"{measure}_se")]
    return means.join(errors.add_suffix("_se"))[order].reset_index(drop=not settings)
