"""Turn a table of numbers, text, dates and blanks into scaled numbers."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import _safe_indexing, check_array

from gar.multitask._labels import is_blank

_LARGEST_NUMBER = 1e290  # so that a column can be summed
_MAX_CATEGORIES = 50  # of a column; the rarest beyond that are read as one


class Columns:
    """The columns of an array or data frame, each in its own type."""

    def __init__(self, X: Any) -> None:
        self.is_frame = hasattr(X, "columns")
        if not self.is_frame:
            # Left to itself, NumPy would turn a list's numbers and NaN among strings into text.
            mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U"
            X = check_array(X, dtype=object if mixed else None, ensure_all_finite=False)
        elif 0 in X.shape:
            raise ValueError(f"X needs at least one row and one column, got shape {X.shape}.")
        self.source = X
        self.n_rows = X.shape[0]
        self.names = list(X.columns) if self.is_frame else list(range(X.shape[1]))

    def position(self, column: str | int) -> int:
        """Return the position of the task column, given by name or position."""
        if column in self.names:
            return self.names.index(column)
        if isinstance(column, Integral) and -len(self.names) <= int(column) < len(self.names):
            return int(column) % len(self.names)
        held = f"its columns are {self.names}"
        if not self.is_frame:
            held = f"it is an array of {len(self.names)} columns, so give a position"
        raise ValueError(f"task_column={column!r} is not in X: {held}.")

    def values(self, position: int) -> NDArray:
        column = self._column(position)
        if getattr(column.dtype, "tz", None) is not None:
            column = column.dt.tz_convert(None)
        return np.asarray(column)

    def is_categorical(self, position: int) -> bool:
        """Whether the column is declared so, or most of its cells are not numbers."""
        if str(self._column(position).dtype).lower().startswith(("categor", "enum")):
            return True
        values = self.values(position)
        if values.dtype.kind not in "OUT":
            return False
        cells = values[~is_blank(values)].tolist()
        words = {cell for cell in set(map(str, cells)) if not _is_number(cell)}
        return 2 * sum(str(cell) in words for cell in cells) > len(cells)

    def numbers(self, position: int) -> NDArray:
        """Return the column as floats, with NaN for blanks."""
        values, name = self.values(position), self.names[position]
        result, known = np.full(self.n_rows, np.nan), ~is_blank(values)
        try:
            result[known] = values[known]
        except ValueError as error:
            raise ValueError(
                f"Column {name!r} of X mixes numbers and text ({error}). Make missing values "
                "NaN, or give the column a categorical type."
            ) from None
        if (huge := np.abs(result) > _LARGEST_NUMBER).any():
            raise ValueError(
                f"Column {name!r} of X has infinity or too large a number at row {huge.argmax()}."
            )
        if values.dtype.kind in "Mm":  # in seconds, whatever the column's unit
            origin = np.zeros((), values.dtype)
            return (values - origin) / np.timedelta64(1, "s")
        return result

    def words(self, position: int) -> NDArray:
        """Return the column as strings, (rows, 1), with "" for blanks."""
        values = self.values(position)
        # A blank turns a column of integers into floats, which must stay the same categories.
        cells = [
            str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
            for cell in values.tolist()
        ]
        return np.where(is_blank(values), "", cells)[:, None]

    def _column(self, position: int) -> Any:
        if self.is_frame:
            return _safe_indexing(self.source, position, axis=1)
        return self.source[:, position]


class Encoder:
    """One feature for each number, and one for each category.

    A missing number becomes its column's mean. A column that had any in training also gets a
    feature that marks them.
    """

    def fit_transform(self, columns: Columns, positions: list[int], standardize: bool) -> NDArray:
        self._positions = positions
        self._categories: dict[int, OneHotEncoder] = {}
        self._fills: dict[int, float] = {}
        self._gappy: set[int] = set()
        self.names: list[str] = []
        for at in positions:
            name = str(columns.names[at]) if columns.is_frame else f"x{at}"
            if columns.is_categorical(at):
                self._categories[at] = (
                    OneHotEncoder(
                        sparse_output=False,
                        handle_unknown="ignore",
                        min_frequency=2,
                        max_categories=_MAX_CATEGORIES,
                    )
                    .set_output(transform="default")
                    .fit(columns.words(at))
                )
                self.names.extend(self._categories[at].get_feature_names_out([name]))
                continue
            numbers = columns.numbers(at)
            known = numbers[~np.isnan(numbers)]
            self._fills[at] = known.mean() if len(known) else 0.0
            self.names.append(name)
            if len(known) < len(numbers):
                self._gappy.add(at)
                self.names.append(f"{name}_missing")

        rows = self._encode(columns)
        self.center, self.spread = np.zeros(rows.shape[1]), np.ones(rows.shape[1])
        if standardize:
            self.center = rows.mean(axis=0)
            rows -= self.center
            # BLAS's norm survives values whose squares would overflow.
            self.spread = np.array([linalg.norm(column) for column in rows.T]) / np.sqrt(len(rows))
            # A constant feature's spread is rounding error, which must not be magnified.
            rounding = len(rows) * np.finfo(float).eps * np.abs(self.center)
            self.spread[self.spread <= rounding] = np.inf
            rows /= self.spread
        return rows

    def transform(self, columns: Columns) -> NDArray:
        return (self._encode(columns) - self.center) / self.spread

    def _encode(self, columns: Columns) -> NDArray:
        features = []
        for at in self._positions:
            if at in self._categories:
                features.append(self._categories[at].transform(columns.words(at)))
                continue
            numbers = columns.numbers(at)
            features.append(np.where(np.isnan(numbers), self._fills[at], numbers))
            if at in self._gappy:
                features.append(np.isnan(numbers))
        return np.column_stack(features)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
