"""Parquet tables, among them LeRobot's episodes."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from gar._checks import Array
from gar._extras import require
from gar.io._columns import Columns, columns_of
from gar.io.formats._guarded import reading


def read(path: str) -> Columns:
    """Each plain column, and one for each element of a column of lists. Images are not read."""
    types = require("pyarrow", extra="parquet").types
    parquet = require("pyarrow.parquet", extra="parquet")

    def is_list(kind: Any) -> bool:
        listed = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
        return listed and types.is_primitive(kind.value_type)

    def is_plain(kind: Any) -> bool:
        return not (types.is_nested(kind) or types.is_binary(kind) or types.is_large_binary(kind))

    with reading(path, "a Parquet file"), parquet.ParquetFile(path) as file:
        kinds = {field.name: field.type for field in file.schema_arrow}
        content = file.read([name for name, k in kinds.items() if is_list(k) or is_plain(k)])
    features = _lerobot_features(path)
    columns = []  # the name, vector and family of each
    for name, column in zip(content.column_names, content.columns, strict=True):
        if is_list(column.type):
            members = _elements(column.combine_chunks())
            labels = _element_names(features.get(name), len(members))
            columns += [(f"{name}.{k}", x, name) for k, x in zip(labels, members, strict=True)]
        else:
            kind = float if types.is_decimal(column.type) else None
            columns.append((name, np.asarray(column, kind), ""))
    table = columns_of(path, columns)
    for at, vector in enumerate(table.vectors):
        if vector.dtype.kind == "m":
            table.parsed[at], table.units[at] = vector / np.timedelta64(1, "s"), "s"
    return table


def _elements(lists: Any) -> list[Array]:
    """The columns of a column of lists. A row of another length than the longest is missing."""
    lengths = lists.value_lengths().fill_null(0).to_numpy()
    width = lengths.max(initial=0)
    flat = lists.flatten().to_numpy(zero_copy_only=False)
    values = np.full((len(lists), width), np.nan)
    if width and flat.dtype.kind in "fiub":
        values[lengths == width] = flat[np.repeat(lengths == width, lengths)].reshape(-1, width)
    return list(values.T)


def _lerobot_features(path: str) -> dict[str, Any]:
    """From `meta/info.json`, for a file in a data set's `data/chunk-*/`."""
    info = Path(path).absolute().parent.parent.parent / "meta" / "info.json"
    if not info.is_file():
        return {}
    with reading(str(info), "LeRobot's description of a data set"):
        features = json.loads(info.read_bytes()).get("features", {})
        return {name: feature.get("names") for name, feature in features.items()}


def _element_names(names: Any, width: int) -> list[Any]:
    if isinstance(names, dict) and len(names) == 1:  # as in {"motors": [...]}
        [names] = names.values()
    return names if isinstance(names, list) and len(names) == width else list(range(width))
