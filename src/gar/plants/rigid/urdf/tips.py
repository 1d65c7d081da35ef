"""The link at which an arm ends, or the ones to offer if that is in doubt.

URDF marks neither tools nor grippers, so names are all there is to go by. They can make gar ask,
and they order what it offers, but they never choose between two different points.
"""

import re
from collections import Counter, defaultdict

import numpy as np

from gar.plants.rigid.urdf.document import URDFError
from gar.plants.rigid.urdf.tree import Tree

_FINGER = re.compile(r"finger|thumb|jaw|claw|knuckle", re.I)
_GRIP = re.compile(r"grip", re.I)
_TOOLS = [  # the likeliest first
    re.compile(pattern, re.I)
    for pattern in (
        r"tcp|grasp|gripper_frame",
        r"tool",
        r"effector|flange|(?<![a-z])eef?(?![a-z])",
    )
]
_HANDS = [re.compile(r"gripper$|palm", re.I), re.compile(r"hand|grip", re.I)]
_MOST_OFFERED = 12


def _bodies(tree: Tree) -> dict[str, list[str]]:
    """The links of each moving body, under the one below its joint."""
    bodies: dict[str, list[str]] = defaultdict(list)
    for link, mover in tree.mover.items():
        if mover is not None:
            bodies[mover].append(link)
    if not bodies:
        raise URDFError("the robot has no moving joint", "check {root}" * bool(tree.root))
    return bodies


def every_tip(tree: Tree) -> list[str]:
    """The likeliest end of each branch, in the file's order."""
    bodies = _bodies(tree)
    inner = {tree.mover[tree.parent[mover]] for mover in bodies}
    last = [link for link in tree.joint_above if link in bodies and link not in inner]
    return [_offers(tree, bodies[mover])[0] for mover in last]


def only_tip(tree: Tree) -> str:
    bodies = _bodies(tree)
    above = {mover: tree.mover[tree.parent[mover]] for mover in bodies}
    branches = Counter(above.values())
    last = [mover for mover in bodies if not branches[mover]]
    frames = {mover: _offers(tree, links) for mover, links in bodies.items()}

    # The body that carries each finger, or the mover itself if it is no finger.
    wrist: dict[str, str] = {}
    for mover, parent in above.items():  # parents come first
        in_hand = parent is not None and (
            wrist[parent] != parent
            or (_is_finger(tree, mover) and not _is_finger(tree, parent))
            or (not branches[mover] and _has_tool(frames[parent]) and not _has_tool(frames[mover]))
        )
        wrist[mover] = wrist[parent] if parent and in_hand else mover

    cause = ""
    if len(last) == 1 and wrist[last[0]] == last[0]:
        poses = tree.poses(last[0])
        ends = [link for link in frames[last[0]] if link not in tree.children]
        # Several names for one point, such as a flange and a tool frame, leave no doubt.
        if np.ptp([poses[link][:3, 3] for link in ends], axis=0).max() <= 1e-9:
            return ends[0]
    elif len(last) == 1:
        cause = f"joint {tree.joint_above[last[0]].get('name')!r} looks like a gripper's, so "
    forks = [parent for mover in last if (parent := above[mover]) and branches[parent] > 1]
    arms = sorted(
        dict.fromkeys(wrist[mover] for mover in last),
        key=lambda mover: (_rank(frames[mover][0]), -len(tree.movers_to(mover))),
    )
    if len({above[mover] for mover in last}) == 1:  # fingers, whatever they are called
        arms = [*(wrist[fork] for fork in forks), *arms]
    ranked = [frames[m][0] for m in arms] + [link for m in arms + last for link in frames[m][:3]]
    offered = list(dict.fromkeys(ranked))[:_MOST_OFFERED]
    raise URDFError(
        f"{cause}the tip is ambiguous: the arm could end in {', '.join(offered)}",
        "give {tip:'all'} for every joint, or name the link, as in {tip}",
        tip=offered[0],
    )


def _is_finger(tree: Tree, link: str) -> bool:
    joint = tree.joint_above[link].attrib["name"]
    # The link called "gripper" is often the last of the arm, but the joint so called is the jaw.
    return bool(_FINGER.search(f"{joint} {link}") or _GRIP.search(joint))


def _rank(link: str) -> int:
    patterns = [*_TOOLS, *_HANDS]
    return next((i for i, pattern in enumerate(patterns) if pattern.search(link)), len(patterns))


def _has_tool(offers: list[str]) -> bool:
    return _rank(offers[0]) < len(_TOOLS)


def _offers(tree: Tree, links: list[str]) -> list[str]:
    """The links of one rigid body: tool frames first, then the outermost."""
    inner = {tree.parent[link] for link in links}
    return sorted(links, key=lambda link: (_rank(link), link in inner))
