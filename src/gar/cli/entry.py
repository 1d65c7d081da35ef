"""Parsing, dispatch and the reporting of results and mistakes."""

from __future__ import annotations

import argparse
import importlib
import json
import sys
from collections.abc import Sequence

import gar

COMMANDS = {
    "demo": "learn a library and draw the arm following a new movement",
    "train": "learn a library of torque sequences",
    "solve": "find the torques that follow the movements in a file",
    "info": "describe a library, a robot or this installation",
    "classify": "label the rows of a table from a few labelled ones",
    "reproduce": "run the two papers' experiments and write a report",
    "sweep": "run a grid of studies, locally or on a Dask cluster",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="gar", description=gar.__doc__)
    parser.add_argument("--version", action="version", version=f"gar {gar.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        # Only the command that runs is imported, which keeps start-up short.
        if words[:1] == [name]:
            module = importlib.import_module(f"gar.cli.{name}")
            module.add_arguments(command)
    arguments = parser.parse_args(words)
    try:
        outcome = module.run(arguments)
    except (ValueError, TypeError, OSError, ImportError) as error:
        print(f"gar: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("gar: interrupted", file=sys.stderr)
        return 130
    print(json.dumps(outcome.record) if arguments.json else outcome.text)
    if outcome.failure:
        print(f"gar: {outcome.failure}", file=sys.stderr)
    return 1 if outcome.failure else 0
