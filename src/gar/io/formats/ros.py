"""`JointState` messages in ROS bags and MCAP files, and `JointTrajectory` messages as YAML."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gar._checks import Array
from gar._extras import require
from gar._files import SIGNATURE, PathLike, atomic_write
from gar._joint_names import joint_order
from gar.io._columns import Arrays, Column, listing
from gar.io._options import Options
from gar.io.formats._guarded import reading

SUFFIXES = (".bag", ".mcap", ".db3")

_JOINT_STATE = "sensor_msgs/msg/JointState"
_FIELDS = ("position", "velocity", "effort")


def read(path: str, options: Options, wanted: Sequence[Column]) -> Arrays:
    """A topic's `time`, positions under the joints' names, `velocity.NAME` and `effort.NAME`."""
    # Several nodes may publish on one topic, each its own joints, and in any order.
    publishers: dict[frozenset[str], dict[str, Any]] = {}
    for stamp, message in _messages(path, options.topic):
        if len(message.position) == len(message.name) > 0:
            first = {"joints": list(message.name), "stamps": [], "values": []}
            series = publishers.setdefault(frozenset(message.name), first)
            order = [message.name.index(joint) for joint in series["joints"]]
            values = np.full((len(_FIELDS), len(order)), np.nan)
            for row, field in zip(values, _FIELDS, strict=True):
                if len(given := getattr(message, field)) == len(order):
                    row[:] = given[order]
            series["stamps"].append(stamp)
            series["values"].append(values.ravel())
    if not publishers:
        raise ValueError(f"{path} has no JointState message with positions")

    def fitness(series: dict[str, Any]) -> tuple[int, bool, int, int]:
        joints = series["joints"]
        named = sum(column in joints for column in wanted)
        whole = any(joint_order(joints, [name]) for name in options.joint_names)
        return named, whole, len(joints), len(series["stamps"])

    series = max(publishers.values(), key=fitness)
    stamps, rows = np.unique(series["stamps"], return_index=True)
    joints, n = series["joints"], len(series["joints"])
    names = [*joints, *(f"{field}.{joint}" for field in _FIELDS[1:] for joint in joints)]
    vectors = np.array(series["values"])[rows].T
    table = Arrays(path, ["time", *names], [(stamps - stamps[0]) / 1e9, *vectors])
    table.units = ["s", *[None] * len(names)]
    table.counts_from_first_row = True
    table.usual_unit = "rad"  # or m, which needs no conversion either
    table.families = {f: list(range(1 + at * n, 1 + at * n + n)) for at, f in enumerate(_FIELDS)}
    table.roles = {"time": [0], "columns": table.families["position"]}
    table.roles["commands"] = table.families["effort"]
    return table


def _messages(path: str, topic: str | None) -> Iterator[tuple[int, Any]]:
    """Each message with its stamp in ns, or the time of its recording if it has none."""
    highlevel = require("rosbags.highlevel", extra="ros")
    typesys = require("rosbags.typesys", extra="ros")
    # Bags from before ROS 2 Iron hold no definitions, but JointState has not changed.
    store = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE)
    with (
        reading(path, "a ROS bag"),
        highlevel.AnyReader([Path(path)], default_typestore=store) as bag,
    ):
        states = [link for link in bag.connections if link.msgtype == _JOINT_STATE]
        links = [c for c in states if topic is None or c.topic.strip("/") == topic.strip("/")]
        if len({link.topic for link in links}) == 1:
            for link, recorded, raw in bag.messages(links):
                message = bag.deserialize(raw, link.msgtype)
                stamp = message.header.stamp
                yield stamp.sec * 10**9 + stamp.nanosec or recorded, message
            return
        others = listing(sorted({link.topic for link in bag.connections}))
    if not states:
        raise ValueError(f"{path} has no JointState messages; its topics are {others or 'none'}")
    topics = listing(sorted({link.topic for link in states}))
    raise ValueError(f"{path} has JointState messages on {topics}; name one with topic=")


def write_trajectories(
    path: PathLike, joints: list[str], dt: float, trajectories: Iterable[dict[str, Array]]
) -> None:
    """One YAML document, a `trajectory_msgs/JointTrajectory` of ROS 2, for each set of fields."""
    yaml = require("yaml", extra="io")

    def message(fields: dict[str, Array]) -> dict[str, Any]:
        points = []
        for step, row in enumerate(zip(*(v.tolist() for v in fields.values()), strict=True)):
            seconds, rest = divmod(round(step * dt * 1e9), 10**9)
            time = {"time_from_start": {"sec": seconds, "nanosec": rest}}
            points.append(dict(zip(fields, row, strict=True)) | time)
        return {"joint_names": joints, "points": points}

    with atomic_write(path) as file:
        file.write(f"# {SIGNATURE}\n".encode())
        yaml.dump_all(
            map(message, trajectories),
            file,
            getattr(yaml, "CSafeDumper", yaml.SafeDumper),
            encoding="utf-8",
            default_flow_style=None,
            sort_keys=False,
        )
