"""What a file's columns mean: which hold times, keys and positions, and in which units."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gar._checks import Array
from gar._joint_names import joint_order
from gar.io._columns import Column, Columns, as_list, listing
from gar.io._units import ANGLES, POSITIONS, TIMES, axis_of, is_time, known_unit

_POSITION_WORD = re.compile(
    r"(?<![a-z])([qjxyz]|th|phi|pos|qpos|theta|position|angle|joint|shoulder|elbow|wrist)(?![a-z])"
)
_OTHER_WORD = re.compile(
    r"vel|speed|acc|tau|torque|moment|force|effort|current|dot|err|cmd|command|set ?point|des|ref"
    r"|target|expected|(?<![a-z])(id|s|d+)(?![a-z])"
)
_QUATERNION = re.compile(r"(?<![a-z])(q|quat(ernion)?|ori(entation)?|rot(ation)?)[_ .]?[xyzw]$")


def time_column(table: Columns, time: Column | None) -> int | None:
    if time is False:
        return None
    if time is not None:
        return table.index(time, "time")
    found = (
        table.roles.get("time")
        or [at for at, stem in enumerate(table.stems) if is_time(stem)]
        or [at for at, unit in enumerate(table.units) if unit in TIMES]
    )
    if len(found) > 1:
        names = listing(map(table.label, found))
        raise ValueError(f"{table.path} has the times {names}; choose one with time=")
    return found[0] if found else None


def key_columns(table: Columns, group: Any) -> list[int]:
    if group is None:
        return table.roles.get("group") or table.named("task")
    return table.indices(group, "group")


def position_columns(
    table: Columns, columns: Any, option: str, taken: list[int], joints: Sequence[str], log: bool
) -> list[int]:
    """The columns asked for, else those named after `joints`, else the only ones that can be."""
    if columns:
        chosen = table.indices(columns, option)
        if twice := [at for at in chosen if at in taken or chosen.count(at) > 1]:
            raise ValueError(
                f"{table.path}: column {table.label(twice[0])} is used twice among time=, group= "
                f"and {option}= (positions count from 0)"
            )
        return chosen
    stated = [at for at in table.roles.get("columns", ()) if at not in taken]
    left = stated or [
        at for at, unit in enumerate(table.units) if at not in taken and unit in (None, *POSITIONS)
    ]
    left = stated or [at for at in left if not _is_remarks(table, at)]
    plain = [at for at in left if not _OTHER_WORD.search(table.stems[at])]
    with contextlib.suppress(ValueError):  # a partial match is judged once the columns are chosen
        if order := joint_order([table.stems[at] for at in plain], joints):
            return [plain[at] for at in order]
    if stated:
        return stated
    named = [at for at in plain if _POSITION_WORD.search(table.stems[at])]
    if log:  # it has other signals beside the positions
        left = named = [at for at in plain if at in named or table.units[at]]
    axes = [axis_of(table.stems[at]) for at in left]
    if left and (named == left or all(table.units[at] for at in left)):
        if all(axes) and len(set(axes)) == len(axes):
            return sorted(left, key=lambda at: table.stems[at][-1])
        if len({re.sub(r"\d+", "0", table.stems[at]) for at in left}) == 1:  # as in q2, q1
            left.sort(key=lambda at: list(map(int, re.findall(r"\d{1,9}", table.stems[at]))))
        if not any(axes):
            return left
    torques = left and all(re.search("moment|torque|force", table.stems[at]) for at in left)
    fault = (
        " holds forces or torques, not positions for" if torques else ": choose the positions with"
    )
    also = "" if any(table.names) else ", and any times with time="
    raise ValueError(f"{table.path}{fault} {option}={also}; {table.describe()}")


def _is_remarks(table: Columns, column: int) -> bool:
    """Whether a column has neither a number nor the name of a position."""
    named = table.units[column] or _POSITION_WORD.search(table.stems[column])
    return not named and not any(re.match(r"\W*\d", cell) for cell in table.cells(column)[:1000])


def pose_columns(table: Columns, columns: Any) -> list[int] | None:
    """Those of a position and a quaternion, as x y z and x y z w, if their names show them."""
    chosen = table.indices(columns, "columns") if columns else range(len(table.names))
    stems = {at: table.stems[at] for at in chosen}
    turn = [at for at, stem in stems.items() if _QUATERNION.search(stem)]
    place = [at for at, stem in stems.items() if at not in turn and axis_of(stem)]
    if sorted(stems[at][-1] for at in turn) != list("wxyz"):
        return None
    if sorted(stems[at][-1] for at in place) == list("xyz"):
        place.sort(key=lambda at: stems[at][-1])
    elif not columns or len(place := [at for at in chosen if at not in turn]) != 3:
        return None
    return place + sorted(turn, key=lambda at: "xyzw".index(stems[at][-1]))


def position_units(table: Columns, chosen: list[int], unit: Any, default: str | None) -> list[str]:
    """Each column's unit. One `unit` serves those that state none; a list overrules them all."""
    given = [] if unit is None else [known_unit("unit", text, POSITIONS) for text in as_list(unit)]
    if len(given) == len(chosen) and not isinstance(unit, str):
        return given
    if len(given) > 1:
        raise ValueError(f"unit= lists {len(given)} units for {len(chosen)} columns")
    said = given[0] if given else None
    serves_some = any(table.units[column] in (None, said) for column in chosen)
    units = []
    for column in chosen:
        stated, name = table.units[column], f"{table.path}: column {table.label(column)}"
        # A file that mixes degrees with radians is OpenSim's, and says which are which.
        alike = (stated in ANGLES) == (said in ANGLES) and not table.unit_doubt
        contradicted = said not in (None, stated) and (alike or not serves_some)
        if stated and (stated not in POSITIONS or contradicted):
            raise ValueError(
                f"{name} is in {stated}, not {said or 'a unit of position'}; if that is a wrong "
                "guess, list a unit for each column in unit="
            )
        if not (known := stated or said or table.usual_unit or default):
            size = np.abs(np.nan_to_num(table.floats(column))).max()
            hint = f" ({size:.4g} is large for radians: degrees?)" if size > 2 * np.pi else ""
            doubt = table.unit_doubt or "states no unit"
            raise ValueError(f"{name} {doubt}{hint}; give unit= ({listing(POSITIONS)})")
        units.append(known)
    return units


def split_movements(table: Columns, keys: list[int]) -> dict[str, Array]:
    """The rows of each movement, by name, in order of first appearance."""
    if not keys:
        parts = np.split(np.arange(len(table)), table.splits)
        return {str(at) if parts[1:] else "": rows for at, rows in enumerate(parts)}
    cells = [[" ".join(cell.split()) for cell in table.cells(key)] for key in keys]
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
