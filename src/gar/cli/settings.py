"""The options of a search and its limits, which `train`, `solve` and `ask` share."""

import argparse
import contextlib
from typing import Any

import numpy as np

from gar import Limits
from gar.cli.values import counting, numbers, whole
from gar.solvers.options import DEFAULT_TRIALS

LIMIT_OPTIONS = (
    *("torque_limit", "command_limits", "command_rate", "position_limits", "velocity_limit"),
    *("stray", "command_acceleration"),
)
GOAL_OPTIONS = ("tol", "peak", "max_trials", "effort", "co_contraction", "seed")
_LARGEST_USUAL_POSITION = 15.0  # rad or m: over two turns, and longer than a gantry


def add_search_arguments(parser: argparse.ArgumentParser, *, simulated: bool = True) -> Any:
    """Add the options of both learning and solving, and return their group."""
    group = parser.add_argument_group("the search")
    add = group.add_argument
    add("--method", choices=list(DEFAULT_TRIALS), help="default: newton")
    add(
        "--max-trials",
        type=counting,
        metavar="N",
        help="for each task; the default suits the method",
    )
    if simulated:
        add("--workers", type=counting, metavar="N", help="threads (default: every usable core)")
    add = parser.add_argument_group(
        "limits",
        "In rad, m and s, whatever the files' units. Each replaces the plant's own. X is one "
        "number or a list; a range may be two lists, as in -1,-2:1,2.",
    ).add_argument
    size: dict[str, Any] = {"type": numbers, "metavar": "X"}
    pair: dict[str, Any] = {"type": _range, "metavar": "LOW,HIGH"}
    add("--torque-limit", **size, help="N m either way, or inf")
    add("--command-limits", **pair, help="the range of any kind of command")
    add("--command-rate", **size, help="the most that a command may change in a second")
    add("--command-acceleration", **size, help="the most that its rate may change in a second")
    add("--position-limits", **pair, help="the range of the joints, and of position commands")
    add("--velocity-limit", **size, help="the greatest speed, and velocity command")
    add("--stray", **size, help="how far a trial may leave its path (default: the path's size)")
    return group


def add_tolerance_arguments(group: Any) -> None:
    each = "one for all outputs, or a list with one for each"
    add = group.add_argument
    add("--tol", type=numbers, metavar="RMSE", help=f"{each} (default: 0.01 rad, 0.002 m or less)")
    add("--peak", type=numbers, metavar="X", help=f"the largest error at any moment; {each}")


def add_goal_arguments(group: Any) -> None:
    add_tolerance_arguments(group)
    add = group.add_argument
    add("--max-primitives", type=counting, metavar="N", help="combine at most this many")
    add("--effort", type=float, metavar="WEIGHT", help="of squared commands in the cost")
    add("--co-contraction", type=float, metavar="SHARE", help="where spare commands rest")
    add("--seed", type=whole, help="for probes and policy gradient")


def _range(text: str) -> list[Any]:
    with contextlib.suppress(ValueError, argparse.ArgumentTypeError):
        low, high = map(numbers, text.split(":" if ":" in text else ","))
        return [low, high]
    raise argparse.ArgumentTypeError(f"expected a range such as 0,2 or -1,-2:1,2; got {text!r}")


def limits_asked(arguments: argparse.Namespace) -> Limits:
    if arguments.torque_limit is not None and arguments.command_limits is not None:
        raise ValueError("give --torque-limit or --command-limits, not both")
    # Limits typed in degrees or millimetres would bind nothing.
    ends = np.abs(np.hstack(arguments.position_limits or [0]))
    largest = ends[np.isfinite(ends)].max(initial=0)
    if largest > _LARGEST_USUAL_POSITION and not arguments.large_values:
        raise ValueError(
            f"--position-limits are in rad or m, and {largest:g} looks like degrees or "
            "millimetres; convert it, or give --large-values if it is right"
        )
    limits = Limits(
        arguments.command_limits,
        arguments.command_rate,
        arguments.position_limits,
        arguments.velocity_limit,
        arguments.stray,
        arguments.command_acceleration,
    )
    return Limits.given(limits, arguments.torque_limit)
