"""The moving links from a tree's root to its tips."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from gar._checks import Array
from gar.plants.rigid.links import Body, Link, Mimic, Tips, depth_first
from gar.plants.rigid.urdf import elements
from gar.plants.rigid.urdf.document import URDFError
from gar.plants.rigid.urdf.tree import Drive, Tree


@dataclasses.dataclass(frozen=True)
class Chain:
    links: list[Link]
    tips: Tips
    up: Array  # z of the file's top link, in the root's frame


def chain_to(tree: Tree, tips: Sequence[str]) -> Chain:
    movers = _movers(tree, tips)
    tops = {_top(tree, mover) for mover in movers}
    if len(tops) > 1:
        raise URDFError(f"the tips are on separate robots, based at {' and '.join(sorted(tops))}")
    top, number = tops.pop(), {name: j for j, name in enumerate(movers)}
    poses = tree.poses(top, number)
    to_root = np.linalg.inv(poses[tree.root or top])
    # Each link's pose in the moving link that carries it, and the number of that.
    places = {name: (to_root @ pose, -1) for name, pose in poses.items()}
    links = []
    for name in movers:
        joint = tree.joint_above[name]
        if joint.get("type") not in elements.MOVING:
            raise URDFError(
                f"joint {joint.get('name')!r} is a {joint.get('type')} joint, which gar cannot "
                "drive",
                "start beyond it with {root}",
                root=name,
            )
        pose, parent = places[tree.parent[name]]
        poses = tree.poses(name, number)
        places |= {part: (at, number[name]) for part, at in poses.items()}
        parts = (elements.link_body(tree.links[part]).placed(at) for part, at in poses.items())
        pose = pose @ elements.joint_pose(joint)
        link = elements.moving_link(name, joint, pose, sum(parts, Body()))
        links.append(dataclasses.replace(link, parent=parent))
    frames, carriers = zip(*(places[tip] for tip in tips), strict=True)
    return Chain(
        _coupled(tree, links), Tips(tuple(tips), carriers, np.array(frames)), to_root[:3, 2]
    )


def _top(tree: Tree, link: str) -> str:
    while link in tree.parent:
        link = tree.parent[link]
    return link


def _movers(tree: Tree, tips: Sequence[str]) -> list[str]:
    """The links below the moving joints that lead to the tips, depth first in the tips' order."""
    if not tips:
        raise URDFError("no link is named", "give one as {tip}")
    paths = []
    for tip in tips:
        tree.require_link("tip", tip)
        paths.append(tree.movers_to(tip))
        if not paths[-1]:
            root = "the root" if tree.root is None else repr(tree.root)
            advice = "check {root}, {tip} and {lock}"
            raise URDFError(f"no moving joint leads from {root} out to {tip!r}", advice)
    return depth_first(paths)


def _coupled(tree: Tree, links: list[Link]) -> list[Link]:
    """Tie mimic joints to their leaders. The first follower stands in for one off the chain."""
    drives = {link.joint_name: tree.drive(tree.joints[link.joint_name]) for link in links}
    coordinate = {name: name for name, drive in drives.items() if drive.leader == name}
    coupled = []
    for link in links:
        own = drives[link.joint_name]
        name = coordinate.setdefault(own.leader, link.joint_name)
        if name != link.joint_name:
            ratio = own.multiplier / drives[name].multiplier
            mimic = Mimic(name, ratio, own.offset - ratio * drives[name].offset)
            link = dataclasses.replace(link, mimic=mimic)
        elif name != own.leader:
            link = _with_leaders_limits(tree, link, own)
        coupled.append(link)
    return coupled


def _with_leaders_limits(tree: Tree, link: Link, drive: Drive) -> Link:
    joint = tree.joints.get(drive.leader)
    if joint is None or joint.get("type") not in elements.MOVING:
        raise URDFError(
            f"joint {link.joint_name!r} mimics {drive.leader!r}, which is not a revolute or "
            "prismatic joint of the robot",
            "hold it with {lock}",
            lock={link.joint_name: 0},
        )
    leader = elements.moving_link(link.name, joint, link.pose, link.body)
    lower, upper = sorted(drive.multiplier * end + drive.offset for end in leader.limits)
    gear = abs(drive.multiplier)
    return dataclasses.replace(
        link, limits=(lower, upper), effort=leader.effort / gear, velocity=leader.velocity * gear
    )
