"""Recognising the tables that `layouts.toml` describes."""

import re
import tomllib
from importlib.resources import files

from gar.io._columns import Columns, Meaning

LAYOUTS = tomllib.loads(files("gar.io").joinpath("layouts.toml").read_text("utf-8"))


def with_layout(table: Columns) -> Columns:
    """The table, with the roles, units and joints' names that its layout gives, if it has one."""

    def matches(pattern: str) -> list[tuple[str, int]]:
        found = map(re.compile(pattern, re.IGNORECASE).fullmatch, table.names)
        return [("".join(match.groups()), at) for at, match in enumerate(found) if match]

    for layout in LAYOUTS["tables"].values():
        found = matches(layout["position"]) if matches(layout["mark"]) else []
        if not found or len(positions := dict(found)) < len(found):
            continue
        if all(map(str.isdecimal, positions)):
            positions = dict(sorted(found, key=lambda pair: int(pair[0])))
        joints = {key: key for key in positions if not key.isdecimal()}
        joints |= {key: _constant(table, at) for key, at in matches(layout.get("names", "(?!)"))}
        for key, at in positions.items():
            table.meanings[at] = Meaning("position", (key,))
            table.bare[at] = joints.get(key, table.bare[at])
        for quantity, pattern in layout["commands"].items():
            # Old logs of libfranka repeat the state's names for the commands, which come last.
            for key, at in dict(matches(pattern)).items():
                table.meanings[at] = Meaning(quantity, (key,))
        for name, unit in layout.get("time", {}).items():
            for _, at in matches(re.escape(name)):
                if "time" not in table.roles and table.varies(at):
                    table.roles["time"], table.units[at] = [at], unit
        table.roles["columns"] = list(positions.values())
        table.roles["group"] = [at for _, at in matches(layout.get("group", "(?!)"))]
        table.usual_unit = layout.get("unit")
        table.commands_precede = layout.get("commands_precede", False)
        break
    return table


def _constant(table: Columns, column: int) -> str:
    first, *others = table.cells(column)
    for row, name in enumerate(others, 1):
        if name != first:
            advice = "keep the rows of one publisher, or read the bag itself"
            raise table.error(row, column, f"the joint changes from {first!r} to {name!r}", advice)
    return first
