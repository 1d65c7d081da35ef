"""Joints' states in ROS bags and MCAP files. `layouts.toml` lists the messages."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from gar._extras import require
from gar.errors import InputError
from gar.io._columns import Columns, Meaning, listing
from gar.io._layouts import LAYOUTS
from gar.io.formats._guarded import reading

SUFFIXES = (".bag", ".mcap", ".db3")


def read(path: str, topic: str | None) -> Columns:
    """A row for each message, with positions under the joints' names and others as `effort.NAME`.

    Its times are `time`, from the first header stamp, the `stamp` itself, and `received`.
    """
    clocks, publishers = array("q"), defaultdict(list)
    # Several nodes may publish on one topic, each its own joints, and in any order.
    series: dict[Any, tuple[Any, Any]] = defaultdict(lambda: (array("q"), array("d")))
    for row, (layout, received, message) in enumerate(_messages(path, topic)):
        joints, stamp = tuple(getattr(message, layout["names"])), message.header.stamp
        clocks.extend([stamp.sec * 10**9 + stamp.nanosec, received])
        publishers[frozenset(joints)].append(row)
        for family, (quantity, *fields) in layout["families"].items():
            given = (attrgetter(f)(message) for f in fields if hasattr(message, f.split(".")[0]))
            if (values := next((v for v in given if len(v) == len(joints)), None)) is not None:
                series[family, quantity, joints][0].append(row)
                series[family, quantity, joints][1].extend(values.tolist())
    stamps, arrivals = np.array(clocks).reshape(-1, 2).T
    columns: dict[Any, Any] = defaultdict(lambda: np.full(len(stamps), np.nan))
    for (family, quantity, joints), (rows, values) in series.items():
        for at, joint in enumerate(joints):
            columns[family, quantity, joint][rows] = values[at :: len(joints)]
    if not any(family == "position" for family, _, _ in columns):
        raise InputError(path, "has no message with positions")
    for rows in publishers.values():
        if not stamps[rows].any():  # this node does not stamp its messages
            stamps[rows] = arrivals[rows]
    names = [joint if f == "position" else f"{f}.{joint}" for f, _, joint in columns]
    times = [(stamps - stamps[0]) / 1e9, stamps / 1e9, (arrivals - arrivals[0]) / 1e9]
    families = ["", "", "", *(family for family, _, _ in columns)]
    names = ["time", "stamp", "received", *names]
    table = Columns(path, names, [*times, *columns.values()], families)
    table.bare, table.units = names.copy(), [*"sss", *[None] * len(columns)]
    table.meanings = {at: Meaning(what, (joint,)) for at, (_, what, joint) in enumerate(columns, 3)}
    table.roles = {"time": [0], "columns": [k for k, f in enumerate(families) if f == "position"]}
    table.usual_unit = "rad"  # or m, which needs no conversion either
    table.epoch, table.sparse = stamps[0] / 1e9, True
    return table


def _messages(path: str, topic: str | None) -> Iterator[tuple[dict[str, Any], int, Any]]:
    """Each message of one topic, after its layout and the time of its recording in ns."""
    highlevel = require("rosbags.highlevel", extra="ros")
    typesys = require("rosbags.typesys", extra="ros")
    # Bags from before ROS 2 Iron hold no definitions, but JointState has not changed.
    store, kinds = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE), LAYOUTS["messages"]
    with reading(path, "a bag"), highlevel.AnyReader([Path(path)], default_typestore=store) as bag:
        usable = [link for link in bag.connections if link.msgtype in kinds]
        if not usable:
            others = listing(sorted({link.topic for link in bag.connections})) or "none"
            raise InputError(
                path, f"has no JointState or controller state; its topics are {others}"
            )
        links = [c for c in usable if topic is None or c.topic.strip("/") == topic.strip("/")]
        links = [link for link in links if link.msgtype == next(iter(kinds))] or links
        if len({link.topic for link in links}) != 1:
            topics = listing(sorted({link.topic for link in usable}))
            raise InputError(path, f"has joints' states on {topics}", "name one with {topic}")
        if (kind := links[0].msgtype) not in bag.typestore.types:
            raise InputError(path, f"lacks the definition of {kind}", "record it as MCAP")
        for link, received, raw in bag.messages(links):
            yield kinds[kind], received, bag.deserialize(raw, link.msgtype)
