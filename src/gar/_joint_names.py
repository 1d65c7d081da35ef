"""Matching the names of a file's columns to those of a plant's joints."""

import re
from collections.abc import Sequence

from gar.errors import InputError


def joint_order(names: Sequence[str], joints: Sequence[str]) -> list[int] | None:
    """The position in `names` of each joint, or None if the names give no reason to reorder.

    >>> joint_order(["Elbow_pos", "gripper", "Shoulder_pos"], ["shoulder_joint", "elbow_joint"])
    [2, 0]
    >>> joint_order(["q1", "q2"], ["shoulder", "elbow"]) is None
    True
    """
    found = [_matches(names, joint) for joint in joints]
    order = [matches[0] for matches in found if len(matches) == 1]
    if order and len(set(order)) == len(joints):
        return order
    misplaced = [at for at, matches in enumerate(found) if matches and at not in matches]
    if misplaced and len(names) == len(joints):
        at = misplaced[0]
        raise InputError(
            None,
            f"the columns {list(names)} match only some of the joints {list(joints)}, and "
            f"{names[found[at][0]]!r} is not in the place of {joints[at]!r}",
            "name each after its joint or, to keep their order, set tasks.joint_names = None",
        )
    return None


def _matches(names: Sequence[str], joint: str) -> list[int]:
    """The names that equal `joint`, else those with its words, else with more or fewer words."""
    wanted = _words(joint)
    spelled = list(enumerate(map(_words, names)))
    return (
        [at for at, name in enumerate(names) if name == joint]
        or [at for at, words in spelled if words == wanted]
        or [at for at, words in spelled if within(wanted, words) or within(words, wanted)]
    )


def words_of(name: str) -> list[str]:
    """The words and numbers of a name, however they are joined.

    >>> words_of("leftElbow_2")
    ['left', 'elbow', '2']
    """
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _words(name: str) -> list[str]:
    """Without those that any joint's name may have."""
    words = words_of(name)
    telling = [word for word in words if word not in ("joint", "pos", "position", "angle")]
    # A bare number says too little: q1 is the first joint of one file and the second of another.
    return telling if any(word.isalpha() for word in telling) else words


def within(part: Sequence[str], whole: Sequence[str]) -> bool:
    """Whether the words of one name stand together in another."""
    has_word = any(word.isalpha() for word in part)
    return has_word and any(whole[at : at + len(part)] == part for at in range(len(whole)))
