"""The names that gar knows: a quantity before or after a joint, as in `tau1` or `elbow torque`."""

import re

from gar._joint_names import words_of
from gar.io._columns import Columns, Meaning
from gar.io._units import POSITIONS

_POSITION = "position|pos|angle|joint|qpos|theta|q|j"
_OWN_WEIGHT = "( excluding own weight)?"
_QUANTITIES = {
    "position command": "(position|pos|q) (command|cmd)|(command|cmd) (position|pos|q)|set ?point",
    "velocity command": "(velocity|vel) (command|cmd)|(command|cmd) (velocity|vel)",
    "torque command": f"total torque{_OWN_WEIGHT}|(torque|tau|effort) (command|cmd)",
    "signal command": "signal command",
    "command": "command|cmd|ctrl|action|^u(?=( [0-9]+)?$)",
    "other": f"feedforward torque{_OWN_WEIGHT}|velocity|vel|speed|qvel|dq|qd|v 0|acceleration|acc",
    "effort": f"torque{_OWN_WEIGHT}|tau|effort|moment|force",
    "weight": "weights?",
    "wanted": "target|reference|expected",
    "position": _POSITION,
}
_PATTERNS = [
    (quantity, re.compile(form))
    for quantity, names in _QUANTITIES.items()
    for form in (f"(?P<joint>.+?) ({names})", f"({names})( (?P<joint>.+))?")
]
# These words never give a role. They only keep a column from passing for one more joint.
MEASURED = {"actual", "act", "measured", "meas", "pv", "fb", "feedback", "enc", "encoder"}
_QUALIFIERS = """set setpoint sp ref des desired demand goal nominal commanded err error diff raw
filtered est estimate offset limit min max mean std"""
NO_JOINT = MEASURED | set(re.findall(r"\w{2,}", " ".join([_QUALIFIERS, *_QUANTITIES.values()])))


def meaning(table: Columns, column: int) -> Meaning:
    """What the format or its layout says of a column, or else its name."""
    if table.meanings:
        return table.meanings.get(column, Meaning("", ()))
    text, is_position = " ".join(words_of(table.bare[column])), table.units[column] in POSITIONS
    for quantity, pattern in _PATTERNS:
        if match := pattern.fullmatch(text):
            # Some robots have an axis U, and no speed or effort is in rad or m.
            if is_position and (quantity in ("other", "effort") or joint_key(text) == ("u",)):
                break
            if quantity == "weight" and table.units[column]:  # of a payload
                break
            return Meaning(quantity, joint_key(match["joint"] or ""))
    return Meaning("", joint_key(text))


def joint_key(name: str) -> tuple[str, ...]:
    """The words that tell one joint from another: ("elbow",) of `elbow_joint`, ("1",) of `q01`."""
    words = [word for word in words_of(name) if not re.fullmatch(_POSITION, word)]
    return tuple(word.lstrip("0") or "0" for word in words)


def is_number(key: tuple[str, ...]) -> bool:
    """Whether a key is a bare number, or empty as that of a file's only joint is."""
    return len(key) < 2 and all(map(str.isdecimal, key))


def in_sequence(table: Columns, columns: list[int]) -> list[int] | None:
    """The columns by number or by axis, if their names differ in just that."""
    words = [words_of(table.bare[at]) for at in columns]
    differing = [part for part in zip(*words, strict=False) if len(set(part)) > 1]
    if len(set(map(len, words))) != 1 or len(differing) != 1 or len(set(*differing)) < len(words):
        return None
    if not (all(map(str.isdecimal, differing[0])) or set(*differing) <= set("xyz")):
        return None
    return [at for _, at in sorted(zip((w.zfill(20) for w in differing[0]), columns, strict=True))]
