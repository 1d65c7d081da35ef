"""Units, and how column names state them."""

import math
import re
import unicodedata

from gar.errors import InputError

ANGLES = {"rad": 1.0, "deg": math.pi / 180, "mrad": 1e-3, "rev": 2 * math.pi}
LENGTHS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "um": 1e-6, "inch": 0.0254}
POSITIONS = ANGLES | LENGTHS
RAW = {"raw": 1.0}  # for a signal that is neither an angle nor a length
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
# Units of what is surely no position, which must not pass for a remark such as "(left)".
OTHER_QUANTITY = re.compile(
    r"n|n[ .*·⋅-]?m{1,2}|kg|g|v|mv|a|ma|hz|%|°c|rpm|h|frames?|\S+ ?/ ?(s|sec|min)\S{0,2}"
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
    known = text in (*POSITIONS, *TIMES, *RAW, "ft", "km", "ticks", "counts")
    return text if known or OTHER_QUANTITY.fullmatch(text) else None


def known_unit(option: str, text: object, units: dict[str, float]) -> str:
    if (unit := parse_unit(str(text))) not in units:
        advice = f"{{{option}}} must be one of {', '.join(units)}"
        raise InputError(None, f"{text!r} is not a known unit", advice)
    return str(unit)


def size_of(unit: str) -> float:
    """A unit of position, speed or torque in SI units. Any other is kept as it is."""
    distance, _, time = {"rpm": "rev/min"}.get(unit, unit).partition("/")
    size = POSITIONS.get(parse_unit(distance) or "", 1e-3 if re.fullmatch("n.?mm", unit) else 1.0)
    return size / TIMES.get(parse_unit(time) or "", 1.0)


def split_name(name: str) -> tuple[str, str | None]:
    """A column's name without its unit, and that unit.

    >>> split_name("Q1 [deg]"), split_name("time_ms"), split_name("joint_s")
    (('Q1', 'deg'), ('time', 'ms'), ('joint_s', None))
    """
    name = " ".join(name.split()).lstrip("-#% ")
    if match := _BRACKETED.fullmatch(name):
        foreign = re.search(r" \[[^\W\d]\S*\]$", name) and fold(match[2])
        if unit := parse_unit(match[2]) or foreign:
            return match[1].rstrip(" _"), unit
    if (match := _SUFFIXED.fullmatch(name)) and (unit := parse_unit(match[2])):
        stem = match[1].rstrip(" _/").removesuffix(" in")
        # Elsewhere "_m" may mean measured, "_in" an input, "_s" an axis and "_min" a minimum.
        if (
            (unit in POSITIONS and fold(match[2]) not in ("m", "in", "rev"))
            or (unit == "m" and axis_of(fold(stem)))
            or (unit in TIMES and is_time(fold(stem)))
            or unit in ("ms", "us", "ns")
        ):
            return stem, unit
    return name, None


def is_time(stem: str) -> bool:
    return bool(re.fullmatch(r"t|_*times?|(time[ _]?)?stamps?|(elapsed|sim|date)[ _]?time", stem))


def axis_of(stem: str) -> str | None:
    """The Cartesian axis that a name such as `x` or `hand_y` refers to."""
    match = re.search(r"(?:^|[_ .])([xyz])$", stem)
    return match[1] if match else None
