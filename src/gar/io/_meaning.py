"""What a file's columns mean: which hold times, keys and positions, and in which units."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gar._checks import Array
from gar.io._arrays import Arrays
from gar.io._columns import Column, Columns, as_list, listing
from gar.io._opensim import Markers, Motion
from gar.io._units import ANGLES, POSITIONS, TIMES, axis_of, fold, is_time, parse_unit

_POSITION_WORD = re.compile(
    r"(?<![a-z])([qjxyz]|th|phi|pos|qpos|theta|position|angle|joint|shoulder|elbow|wrist)(?![a-z])"
)
_OTHER_WORD = re.compile(
    r"vel|speed|acc|tau|torque|moment|force|effort|current|dot|err|cmd|des|ref|target"
    r"|(?<![a-z])(id|s|d+)(?![a-z])"
)


def time_column(table: Columns, time: Column | None) -> int | None:
    if time is False:
        return None
    if time is not None:
        return table.index(time, "time")
    found = [at for at, stem in enumerate(table.stems) if is_time(stem)]
    found = found or [at for at, unit in enumerate(table.units) if unit in TIMES]
    if len(found) > 1:
        names = listing(map(table.label, found))
        raise ValueError(f"{table.path} has the times {names}; choose one with time=")
    return found[0] if found else None


def key_columns(table: Columns, group: Column | Sequence[Column] | None) -> list[int]:
    if group is None:
        return table.named("task")
    return [table.index(column, "group") for column in as_list(group)]


def position_columns(
    table: Columns, columns: Sequence[Column], taken: list[int], joints: Sequence[str]
) -> list[int]:
    """The columns asked for or, if none were, those left over once that is beyond doubt."""
    if not columns:
        left = [at for at in range(len(table.names)) if at not in taken]
        return _in_joint_order(table, _evident_positions(table, left), joints)
    chosen = []
    for column in columns:
        if isinstance(table, Markers) and table.named(f"{column}.x"):
            chosen += [table.index(f"{column}.{axis}") for axis in "xyz"]
        else:
            chosen.append(table.index(column))
    seen = set(taken)
    for at in chosen:
        if at in seen:
            raise ValueError(
                f"{table.path}: column {table.label(at)} is used twice among time=, group= and "
                "columns= (positions count from 0)"
            )
        seen.add(at)
    return chosen


def _in_joint_order(table: Columns, chosen: list[int], joints: Sequence[str]) -> list[int]:
    """Columns in the order of the joints that they name, or else of numbers as in q1, q2."""
    stems = {at: table.stems[at] for at in chosen}
    patterns = [rf"(?<![a-z0-9]){re.escape(fold(joint))}(?![a-z0-9])" for joint in joints]
    for search in re.fullmatch, re.search:
        named = [[at for at in chosen if search(pattern, stems[at])] for pattern in patterns]
        if sorted(named) == [[at] for at in sorted(chosen)]:
            return [at for [at] in named]
    if len({re.sub(r"\d+", "0", stem) for stem in stems.values()}) == 1:
        return sorted(chosen, key=lambda at: list(map(int, re.findall(r"\d{1,9}", stems[at]))))
    return chosen


def _evident_positions(table: Columns, left: list[int]) -> list[int]:
    if left and isinstance(table, Arrays):
        return left
    left = [at for at in left if table.units[at] in (None, *POSITIONS)]
    axes = [axis_of(table.stems[at]) for at in left]
    evident = all(table.units[at] for at in left) or all(
        _POSITION_WORD.search(table.stems[at]) and not _OTHER_WORD.search(table.stems[at])
        for at in left
    )
    if left and evident and not any(axes):
        return left
    if left and evident and all(axes) and len(set(axes)) == len(axes):
        return sorted(left, key=lambda at: table.stems[at][-1])
    if left and all(re.search("moment|torque|force", table.stems[at]) for at in left):
        raise ValueError(
            f"{table.path} holds forces or torques, not positions for columns=; {table.describe()}"
        )
    also = "" if any(table.names) else ", and any times with time="
    raise ValueError(f"{table.path}: choose the positions with columns={also}; {table.describe()}")


def position_units(table: Columns, chosen: list[int], unit: Any) -> list[str]:
    """Each column's unit. One `unit` serves the columns of its kind and those that state none."""
    given = [] if unit is None else [known_unit("unit", text, POSITIONS) for text in as_list(unit)]
    if len(given) not in (0, 1, len(chosen)):
        raise ValueError(f"unit= lists {len(given)} units for {len(chosen)} columns")
    each = len(given) == len(chosen) and not isinstance(unit, str)
    if each and isinstance(table, Motion):
        return given
    units = []
    for at, column in enumerate(chosen):
        stated, said = table.units[column], given[at % len(given)] if given else None
        name = f"{table.path}: column {table.label(column)}"
        if stated and stated not in POSITIONS:
            raise ValueError(
                f"{name} is in {stated}, not one of {listing(POSITIONS)}; check columns="
            )
        if stated and said and stated != said:
            serves_others = not each and any(table.units[c] in (None, said) for c in chosen)
            if (stated in ANGLES) == (said in ANGLES) or not serves_others:
                raise ValueError(f"{name} is in {stated}, not {said}; leave out unit=")
        if not (known := stated or said):
            size = np.abs(table.numbers([column], np.array([0, len(table) - 1]))).max()
            hint = f" ({size:.4g} is large for radians: degrees?)" if size > 2 * np.pi else ""
            raise ValueError(f"{name} states no unit{hint}; give unit= ({listing(POSITIONS)})")
        units.append(known)
    return units


def known_unit(option: str, text: Any, units: dict[str, float]) -> str:
    unit = parse_unit(text) if isinstance(text, str) else None
    if unit is None or unit not in units:
        raise ValueError(f"{option}= must be one of {listing(units)}; got {text!r}")
    return unit


def split_movements(table: Columns, keys: list[int]) -> dict[str, Array]:
    """The rows of each movement, by name, in order of first appearance."""
    if not keys:
        bounds = table.bounds if isinstance(table, Arrays) else np.array([0, len(table)])
        parts = np.split(np.arange(len(table)), bounds[1:-1])
        return {str(at) if parts[1:] else "": rows for at, rows in enumerate(parts)}
    cells = [table.cells(key) for key in keys]
    for key, column in zip(keys, cells, strict=True):
        if "" in column:
            raise ValueError(f"{table.where(column.index(''), key)}: the cell for group= is empty")
    codes: dict[tuple[str, ...], int] = {}
    member = np.array([codes.setdefault(key, len(codes)) for key in zip(*cells, strict=True)])
    parts = np.split(np.argsort(member, kind="stable"), np.cumsum(np.bincount(member))[:-1])
    names = ["/".join(key) for key in codes]
    return dict(
        zip(names if len(set(names)) == len(names) else map(str, codes), parts, strict=True)
    )
