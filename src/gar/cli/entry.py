"""Parsing, dispatch and the reporting of results and mistakes."""

import argparse
import importlib
import os
import re
import shlex
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import gar
from gar.cli.messages import describe_error, note, noting_readings, strict_json

COMMANDS = {
    "demo": "learn a simulated robot from nothing, and draw its error by trial",
    "train": "learn a library, in simulation or from a machine's logs",
    "solve": "find the commands that follow the movements in a file",
    "ask": "write the next trial for a machine that you run yourself",
    "tell": "read what that machine did, and report the error so far",
    "identify": "fit a robot's masses, inertias and friction to logs of its torques",
    "prefilter": "export a library's feedforward as a filter, in CSV or C",
    "info": "describe a library, a robot or this installation",
    "classify": "label the rows of a table from a few labelled ones",
    "reproduce": "run the two papers' experiments and write a report",
    "sweep": "run a grid of studies, locally or on a Dask cluster",
}
_EPILOG = "Lists are comma-separated, as in 0.1,0.4. @FILE stands for the options in that file."


class UsageError(Exception):
    """A command line that cannot be parsed."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see {self.prog} --help")

    def convert_arg_line_to_args(self, arg_line: str) -> list[str]:
        return shlex.split(arg_line, comments=True)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0, 1 if a task is unsolved, or 2 for a mistake.

    It is 3 when `gar ask` has no trial left to give, and 130 after Ctrl-C.
    """
    words = list(sys.argv[1:] if argv is None else argv)
    arguments = argparse.Namespace(json="--json" in words)
    try:
        arguments = _parse(words)
        with warnings.catch_warnings(), noting_readings() as readings:
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            outcome = importlib.import_module(f"gar.cli.{arguments.subcommand}").run(arguments)
    except UsageError as error:
        return _refuse(str(error), arguments, 2)
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        return _refuse(describe_error(error), arguments, 2)
    except KeyboardInterrupt:
        return _refuse("interrupted", arguments, 130)
    record = outcome.record | ({"read": readings} if readings else {})
    _print(strict_json(record) if arguments.json else outcome.text)
    if outcome.failure:
        note(outcome.failure)
    return 1 if outcome.failure else outcome.status


def _parse(words: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="gar", description=gar.__doc__, epilog="Start with: gar demo")
    parser.add_argument("--version", action="version", version=f"gar {gar.__version__}")
    commands = parser.add_subparsers(dest="subcommand", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(
            name, help=purpose, description=purpose, epilog=_EPILOG, fromfile_prefix_chars="@"
        )
        # Only the command that runs is imported, which keeps start-up short.
        if words[:1] == [name]:
            command.add_argument("--json", action="store_true", help="print the result as JSON")
            importlib.import_module(f"gar.cli.{name}").add_arguments(command)
            if _flags(command) & {"--output", "--plot"}:
                command.add_argument(
                    "--force", action="store_true", help="replace a file that is no result of gar's"
                )
            option_files = [word[1:] for word in words if word.startswith("@")]
            command.set_defaults(subcommand=name, option_files=option_files, flags=_flags(command))
            # Elsewhere a stray file is likely to be a shell's expansion of an output's name.
            mixed = name in ("ask", "tell")
            parse = command.parse_known_intermixed_args if mixed else command.parse_known_args
            arguments, left = parse(words[1:])
            if left:
                hint = " (give the files together, and lists with commas, as in 2,4)"
                hint *= not re.match("--?[a-z]", left[0])
                command.error(f"unrecognized arguments: {' '.join(left)}{hint}")
            return arguments
    parser.parse_args(words or ["--help"])
    raise UsageError("the command must come first; see gar --help")


def _flags(command: argparse.ArgumentParser) -> frozenset[str]:
    return frozenset(flag for action in command._actions for flag in action.option_strings)


def _refuse(message: str, arguments: argparse.Namespace, status: int) -> int:
    note(message)
    if arguments.json:
        _print(strict_json({"error": message}))
    return status


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:
        # The reader, such as head, has what it wanted. Python would flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
