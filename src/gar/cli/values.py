"""The types of the commands' options."""

import argparse
import csv
from collections.abc import Iterable
from typing import Any

TABLE_OPTIONS = ("header", "footer", "sheet", "decimal")


def names(text: str) -> list[str]:
    """A comma-separated list. Quotes protect a comma within a name."""
    return [name.strip() for name in next(csv.reader([" ".join(text.splitlines())]), [])]


def numbers(text: str) -> float | list[float]:
    """One number, or a comma-separated list of them."""
    try:
        values = list(map(float, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected numbers such as 0.1,0.4, got {text!r}"
        ) from None
    return values if values[1:] else values[0]


def whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number from 0 up, got {text!r}")
    return int(text)


def counting(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, got {text!r}")
    return int(text)


def given(arguments: argparse.Namespace, options: Iterable[str]) -> dict[str, Any]:
    """Those of the options that the user set, so that the library's defaults serve the rest."""
    values = {name: getattr(arguments, name) for name in options}
    return {name: value for name, value in values.items() if value is not None}


def add_table_arguments(group: Any) -> None:
    group.add_argument("--header", type=whole, metavar="ROW", help="row of the names; 0 for none")
    group.add_argument("--footer", type=whole, metavar="N", help="rows at the end to leave out")
    group.add_argument("--sheet", metavar="NAME", help="of a workbook")
    group.add_argument("--decimal", metavar="MARK", help="the decimal mark: . or ,")
