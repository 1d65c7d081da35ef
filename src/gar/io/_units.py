"""Units, and how column names state them."""

from __future__ import annotations

import math
import re
import unicodedata

ANGLES = {"rad": 1.0, "deg": math.pi / 180, "mrad": 1e-3, "rev": 2 * math.pi}
LENGTHS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "um": 1e-6, "inch": 0.0254}
POSITIONS = ANGLES | LENGTHS
TIMES = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0}

_PREFIXES = {"": "", "c": "centi", "m": "milli", "u": "micro", "n": "nano"}
_SPELLINGS = {
    "rad": "rads?|radians?",
    "deg": "degs?|degrees?|°",
    "min": "mins?|minutes?",
    "us": "μs",
    "um": "μm",
    "inch": "in|inches",
}
_PATTERNS = [
    *_SPELLINGS.items(),
    *((f"{short}m", f"{long}met(er|re)s?") for short, long in _PREFIXES.items()),
    *((f"{short}s", f"({short}|{long})sec(ond)?s?") for short, long in _PREFIXES.items()),
]
# Units that gar does not convert, and must not mistake for a remark such as "(left)".
_FOREIGN = re.compile(
    r"n|n[ .*·⋅-]?m{1,2}|kg|g|v|mv|a|ma|hz|%|°c|ft|km|rpm|h"
    r"|frames?|ticks|counts|\S+ ?/ ?(s|sec|min)\S{0,2}"
)
_BRACKETED = re.compile(r"(.*)[\[(]([^\[\]()]{1,24})[\])]", re.DOTALL)
_SUFFIXED = re.compile(r"(.+)[_ /.]([^_ /.]+)", re.DOTALL)


def fold(text: str) -> str:
    """`text` without what people do not count as a difference: case, padding, composition."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def parse_unit(text: str) -> str | None:
    """The usual symbol of a unit, or None if `text` is not one."""
    text = fold(text.replace("º", "°")).strip("[]() ")
    for symbol, pattern in _PATTERNS:
        if re.fullmatch(pattern, text):
            return symbol
    return text if text in POSITIONS or text in TIMES or _FOREIGN.fullmatch(text) else None


def known_unit(option: str, text: object, units: dict[str, float]) -> str:
    unit = parse_unit(text) if isinstance(text, str) else None
    if unit is None or unit not in units:
        raise ValueError(f"{option}= must be one of {', '.join(units)}; got {text!r}")
    return unit


def split_name(name: str) -> tuple[str, str | None]:
    """A column's folded name without its unit, and that unit.

    >>> split_name("Q1 [deg]"), split_name("time_ms"), split_name("joint_s")
    (('q1', 'deg'), ('time', 'ms'), ('joint_s', None))
    """
    name = fold(name.replace("º", "°")).lstrip("-#% ")
    if (match := _BRACKETED.fullmatch(name)) and (unit := parse_unit(match[2])):
        return match[1].rstrip(" _"), unit
    if (match := _SUFFIXED.fullmatch(name)) and (unit := parse_unit(match[2])):
        stem = match[1].rstrip(" _/").removesuffix(" in")
        # Elsewhere "_m" may mean measured, "_in" an input, "_s" an axis and "_min" a minimum.
        if (
            (unit in POSITIONS and match[2] not in ("m", "in", "rev"))
            or (unit == "m" and axis_of(stem))
            or (unit in TIMES and is_time(stem))
            or unit in ("ms", "us", "ns")
        ):
            return stem, unit
    return name, None


def is_time(stem: str) -> bool:
    return bool(re.fullmatch(r"t|times?|(time[ _]?)?stamps?|(elapsed|sim|date)[ _]?time", stem))


def axis_of(stem: str) -> str | None:
    """The Cartesian axis that a name such as `x` or `hand_y` refers to."""
    match = re.search(r"(?:^|[_ .])([xyz])$", stem)
    return match[1] if match else None
