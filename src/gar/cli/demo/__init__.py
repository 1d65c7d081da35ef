"""`gar demo`: the whole job, on machines and movements that need no file."""

import argparse

from gar.cli import pictures
from gar.cli.outcome import Outcome
from gar.cli.paths import check_outputs
from gar.cli.values import given


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    pictures.add_picture_arguments(parser, plot="gar-demo.png")
    other = parser.add_mutually_exclusive_group().add_argument
    other("--arm", action="store_true", help="learn a three-joint servo arm instead")
    other("--handwriting", action="store_true", help="or have a torque-driven arm write a word")
    add("--payload", type=float, metavar="KG", help="in an arm's hand (default: 1)")
    add("--tol", type=float, help="the RMSE to reach (default: 0.001; the arms: 0.0001, 0.002)")
    add("--seed", type=int, default=0, help="of the random movements and noise (default: 0)")


def run(arguments: argparse.Namespace) -> Outcome:
    check_outputs(arguments, pictures.picture_outputs(arguments))
    from gar.cli.demo import comparison, handwriting, ringing

    # Only an arm has a hand, and something to animate.
    if not (arguments.arm or arguments.handwriting or given(arguments, ("payload", "animate"))):
        return ringing.run(arguments)
    arguments.payload = 1.0 if arguments.payload is None else arguments.payload
    return (handwriting if arguments.handwriting else comparison).run(arguments)
