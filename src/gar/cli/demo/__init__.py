"""`gar demo`: the whole job, on machines and movements that need no file."""

from __future__ import annotations

import argparse

from gar.cli import pictures
from gar.cli.outcome import Outcome
from gar.cli.paths import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    pictures.add_picture_arguments(parser, plot="gar-demo.png")
    add("--handwriting", action="store_true", help="have a torque-driven arm write a word instead")
    add("--payload", type=float, default=1.0, metavar="KG", help="in the hand (default: 1)")
    add("--tol", type=float, help="the RMSE to reach (default: 0.0001 rad; 0.002 m in handwriting)")
    add("--seed", type=int, default=0, help="of the random movements and noise (default: 0)")


def run(arguments: argparse.Namespace) -> Outcome:
    check_outputs(arguments, pictures.picture_outputs(arguments))
    from gar.cli.demo import comparison, handwriting

    return (handwriting if arguments.handwriting else comparison).run(arguments)
