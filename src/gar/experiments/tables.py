"""Tidy rows: selecting them, averaging over seeds, and writing CSV."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gar._checks import Array
from gar._files import PathLike
from gar.experiments.jobs import Row
from gar.io import write_table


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


class Table:
    """Rows with the same columns, among them `seed`. ``pandas.DataFrame(table.rows)`` works."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self.rows = list(rows)

    def where(self, **wanted: Any) -> Table:
        """The rows with these values. A range, set or list allows any of its members."""
        rows = self.rows
        for column, value in wanted.items():
            allowed = value if isinstance(value, range | set | list) else [value]
            rows = [row for row in rows if row[column] in allowed]
        return Table(rows)

    def column(self, name: str) -> Array:
        return np.array([row[name] for row in self.rows])

    def unique(self, column: str) -> list[Any]:
        """A column's values, in the order that they first appear."""
        return list(dict.fromkeys(row[column] for row in self.rows))

    def groups(self, *columns: str) -> dict[tuple[Any, ...], Table]:
        groups: dict[tuple[Any, ...], Table] = defaultdict(lambda: Table([]))
        for row in self.rows:
            groups[tuple(row[column] for column in columns)].rows.append(row)
        return dict(groups)

    def by_seed(self, measure: str, **wanted: Any) -> Array:
        """Each seed's mean over the wanted rows, in order of seed, so that two can be paired."""
        seeds = self.where(**wanted).groups("seed")
        return np.array([seeds[seed].column(measure).mean() for seed in sorted(seeds)])

    def summary(self, measures: Collection[str]) -> list[Row]:
        """The mean and standard error of each measure, for each setting of the other columns."""
        present = [column for column in self.rows[0] if column in measures]
        settings = [column for column in self.rows[0] if column not in (*present, "seed")]
        rows = []
        for values, group in self.groups(*settings).items():
            row = dict(zip(settings, values, strict=True))
            for measure in present:
                row[measure], row[f"{measure}_se"] = Estimate.of(group.column(measure))
            rows.append(row)
        return rows


def write_csv(path: PathLike, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Write the rows as they come, whole or not at all."""
    write_table(path, columns, (map(row.get, columns) for row in rows))
