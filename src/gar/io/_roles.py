"""Which columns hold the times, the positions and the commands.

A role comes from the user's options, from the format or a known layout, or from an exact match
with a joint's name or one of `_names`. Whatever else could have the role has the file refused.
"""

import re
from collections.abc import Sequence
from typing import Any

from gar._joint_names import joint_order, within, words_of
from gar.io._columns import Column, Columns, listing
from gar.io._names import MEASURED, NO_JOINT, in_sequence, is_number, joint_key, meaning
from gar.io._units import LENGTHS, OTHER_QUANTITY, POSITIONS, TIMES, axis_of, fold, is_time

_AXES, _ARM = ("x", "y", "z"), ("shoulder", "elbow")
_COUNTERS = ("index", "frame", "sample", "task", "trigger", "unnamed: 0")
_QUATERNION = re.compile(r"(?<![a-z])(q|quat(ernion)?|ori(entation)?|rot(ation)?)[_ .]?[xyzw]$")
_KINDS = {f"{kind} command": kind for kind in ("position", "velocity", "torque", "signal")}
_KINDS |= {"command": "", "effort": "torque"}


def time_column(table: Columns, time: Column | None, joints: Sequence[str]) -> int | None:
    if time is not None:
        return None if time is False else table.index(time, "time")
    free = [at for at, u in enumerate(table.units) if u not in POSITIONS]
    free = [at for at in free if table.bare[at] not in joints]  # some robots have an axis T
    found = table.roles.get("time") or [at for at in free if is_time(table.stems[at])]
    if len(likely := found or [at for at in free if table.units[at] in TIMES]) > len(found[:1]):
        advice = "choose it, as in {time}, or give {time:False}"
        raise table.doubt("leaves its time in doubt", advice, time=table.keys(likely)[0])
    return found[0] if found else None


def positions(
    table: Columns, taken: Sequence[int], joints: Sequence[str], raw: bool
) -> tuple[list[int], list[int]]:
    """The columns of positions, and any further ones of numbers that nothing explains.

    A `raw` file is a logger's, and may have such columns beside those that are surely positions.
    """
    stated = [at for at in table.roles.get("columns", ()) if at not in taken]
    free = stated or [at for at in range(len(table.names)) if at not in taken]
    left = stated or _unexplained(table, free, raw)
    found = _named_after(table, free, left, joints)
    if stated:
        if found or not raw:
            return found or stated, []
        if order := joint_order(table.bare_of(stated), joints):
            return [stated[k] for k in order], []
        if not joints or all(re.search(r"^$|\d\]?$", n) for n in table.bare_of(stated)):
            return stated, []
    elif found := found or _evident(table, free, left, joints, raw):
        spare = [at for at in left if at not in found]
        names = [words_of(name) for name in (*table.bare_of(found), *joints)]
        names += [list(joint_key(name)) for name in table.bare_of(found)]
        if not any(within(name, words_of(table.bare[at])) for at in spare for name in names):
            return found, spare
    cause = "does not say which columns are the positions" + f" of {listing(joints)}" * bool(joints)
    raise positions_in_doubt(table, left, raw, cause)


def positions_in_doubt(table: Columns, likely: list[int], raw: bool, cause: str) -> ValueError:
    words = {at: set(joint_key(table.bare[at])) for at in likely}
    measured = [at for at in likely if raw and words[at] & MEASURED]
    example = table.keys(measured or [at for at in likely if not words[at] & NO_JOINT])
    if likely and all(meaning(table, at).quantity == "effort" for at in likely):
        cause = "holds forces or torques, but no positions"
    option = "positions" if raw else "columns"
    if not any(table.names):
        return table.doubt(cause, f"choose them with {{{option}}}, and any times with {{time}}")
    return table.doubt(cause, f"choose them, as in {{{option}}}", **{option: example[:20] or None})


def _unexplained(table: Columns, free: list[int], raw: bool) -> list[int]:
    """The columns that are positions or may be: not commands, speeds, counters or remarks."""
    meanings = {at: meaning(table, at) for at in free}
    joints = {joint for quantity, joint in meanings.values() if quantity in ("", "position")}

    def explained(at: int) -> bool:
        (quantity, joint), unit = meanings[at], table.units[at] or ""
        if quantity == "position" or table.stems[at] in (*_AXES, *_ARM):
            return False
        if quantity and (joint in joints or is_number(joint) or quantity == "signal command"):
            return raw or quantity != "wanted"
        if unit:
            return unit in TIMES or bool(OTHER_QUANTITY.fullmatch(unit))
        is_index = at == 0 and not table.names[0] and any(table.names)  # as pandas writes it
        is_text = not any(re.match(r"\W*\d", cell) for cell in table.cells(at)[:1000])
        return is_index or table.stems[at] in _COUNTERS or is_text

    return [at for at in free if not explained(at)]


def _named_after(
    table: Columns, free: list[int], left: list[int], joints: Sequence[str]
) -> list[int]:
    """Each joint's one column, which has its name or adds a word such as `position` to it."""
    found: list[int] = []
    for joint in joints:
        own = {at for at in free if fold(joint) in (table.stems[at], fold(table.names[at]))}
        if not is_number(key := joint_key(joint)):
            own |= {at for at in left if joint_key(table.bare[at]) == key}
        if len(own) != 1:
            return []
        found += own
    return found if len(set(found)) == len(found) else []


def _evident(
    table: Columns, free: list[int], left: list[int], joints: Sequence[str], raw: bool
) -> list[int]:
    """Plain names such as `q1,q2` or `x,y`, or else joints that a unit or a command vouches for."""
    meanings = {at: meaning(table, at) for at in free}
    driven = {joint for what, joint in meanings.values() if what in _KINDS and not is_number(joint)}
    possible = [at for at in left if meanings[at].quantity in ("", "position")]
    commanded = [at for at in possible if meanings[at].joint in driven]
    named = [at for at in left if meanings[at].quantity == "position"]
    numbered = [at for at in named if is_number(meanings[at].joint)]
    axes = [at for at in left if table.stems[at] in _AXES]
    sure = {*commanded, *named, *axes}
    found = [at for at in left if at in sure or table.units[at] or table.stems[at] in _ARM]
    keys, sequence = [meanings[at].joint for at in found], in_sequence(table, found)
    if numbered or axes:
        plain = found in (numbered, axes) and (sequence or len(found) == 1)
    else:
        words = [word for key in keys for word in key]
        # A name within another, or a number that comes twice, is one joint's second signal.
        twice = any(within(a, b) for i, a in enumerate(keys) for b in keys[:i] + keys[i + 1 :])
        numbers = [key[-1] for key in keys if key and key[-1].isdecimal()]
        plain = not (twice or NO_JOINT & set(words) or len(set(numbers)) < len(numbers))
    plain = plain and set(found) <= set(possible)
    if any(meanings[at].quantity in _KINDS for at in left):
        commanded = []  # one more command has a joint somewhere
    if not plain or (found != left and not (raw and found in (numbered, axes, commanded))):
        return []
    if not (raw and joints):
        return sequence or found
    if found != numbered or len(found) != len(joints):
        return []
    own = list(map(joint_key, joints))
    return [found[keys.index(key)] for key in own] if set(own) == set(keys) else sequence or found


def pose_columns(table: Columns, columns: Any) -> list[int] | None:
    """Those of a position and a quaternion, as x y z and x y z w, if their names show them."""
    chosen = table.indices(columns, "columns") if columns else range(len(table.names))
    stems = {at: table.stems[at] for at in chosen}
    turn = [at for at, stem in stems.items() if _QUATERNION.search(stem)]
    place = [at for at, stem in stems.items() if at not in turn and axis_of(stem)]
    if not columns:
        plain = re.compile(r"((.*\.)?pos(ition)?\W?_?)?[xyz]").fullmatch
        place = [at for at in place if plain(stems[at]) or table.units[at] in LENGTHS]
    if sorted(stems[at][-1] for at in turn) != list("wxyz"):
        return None
    if sorted(stems[at][-1] for at in place) == list("xyz"):
        place.sort(key=lambda at: stems[at][-1])
    elif not columns or len(place := [at for at in chosen if at not in turn]) != 3:
        return None
    return place + sorted(turn, key=lambda at: "xyzw".index(stems[at][-1]))


def commands(table: Columns, joints: list[int], kind: str | None, unsure: bool) -> list[int]:
    """The columns of what was sent, in the order of the `joints`' columns unless they are signals.

    With `unsure`, a further column could be a joint's, so their numbers must agree.
    """
    groups: dict[str, list[int]] = {}
    for at in table.meanings or range(len(table.names)):
        quantity = meaning(table, at).quantity
        if at not in joints and quantity in _KINDS and (not kind or _KINDS[quantity] in ("", kind)):
            groups.setdefault(quantity, []).append(at)
    if table.meanings:
        used = [name for name, group in groups.items() if any(map(table.varies, group))]
        groups = {name: groups[name] for name in (used or list(groups))[:1]}
    elif len(groups) > 1 and kind != "torque":
        groups.pop("effort", None)  # beside a command, it is what the drive made of that
    for quantity, group in groups.items() if len(groups) == 1 else ():
        signals = kind == "signal" or quantity == "signal command"
        if not signals and (found := paired(table, group, joints)):
            return found
        found = in_sequence(table, group) or (group if signals or len(group) == 1 else [])
        numbered = all(is_number(meaning(table, at).joint) for at in group)
        free = quantity == "command" and not (kind or unsure) and len(group) != len(joints)
        if found and (signals or (free and numbered)):
            return found
    example = table.keys(next(iter(groups.values()), [])) or None
    cause = "does not say which command is each joint's"
    if not groups:
        cause = f"names no {kind or 'known'} commands"
    advice = "choose them in the joints' order, as in {commands}"
    raise table.doubt(cause, advice, commands=example)


def paired(table: Columns, sent: list[int], joints: list[int]) -> list[int] | None:
    """The command of each joint's column, by its name or else by its number."""
    keys, wanted = ([meaning(table, at).joint for at in part] for part in (sent, joints))
    # One list may count from 0 and the other from 1, so all their numbers must be the same.
    everything = (meaning(table, at) for at in range(len(table.names)))
    numbers = {joint for quantity, joint in everything if quantity == "position"}
    comparable = not any(map(is_number, wanted)) or set(keys) in (numbers, set(wanted))
    if comparable and len(set(wanted)) == len(wanted) and all(keys.count(k) == 1 for k in wanted):
        return [sent[keys.index(key)] for key in wanted]
    if len(sent) != len(joints) or not all(map(is_number, keys)):
        return None
    ours, theirs = in_sequence(table, sent), in_sequence(table, joints)
    if ours and theirs:
        return [ours[theirs.index(at)] for at in joints]
    # Numbers can go with names only if no order contradicts another.
    in_order = ours == sorted(sent) == sent and joints == sorted(joints)
    return sent if len(sent) == 1 or in_order else None


def weights(table: Columns, given: Any, chosen: list[int]) -> list[int]:
    """One column of weights for all the `chosen` columns, or one for each, or none."""
    found = table.indices(given, "weights")
    if given is None:
        found = [at for at in range(len(table.names)) if meaning(table, at).quantity == "weight"]
    if not found or (len(found) == 1 and (given is not None or not meaning(table, found[0]).joint)):
        return found
    own = paired(table, found, chosen) or (found if given is not None else [])
    if len(own) == len(chosen) and all(meaning(table, at).joint for at in {*found} - {*own}):
        return own
    advice = "list one for all or one for each, as in {weights}, or give {weights:[]}"
    raise table.doubt("does not say which weight is whose", advice, weights=table.keys(found))


def kind_of(table: Columns, sent: list[int]) -> str | None:
    kinds = {_KINDS.get(meaning(table, at).quantity) for at in sent}
    return kinds.pop() or None if len(kinds) == 1 else None
