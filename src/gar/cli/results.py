"""The files to which `solve` and `tell` write a result."""

import argparse
import functools
from collections.abc import Sequence
from typing import Any

import gar
from gar import Result, Tasks
from gar.cli.rescue import Writers


def add_result_arguments(group: Any) -> None:
    group.add_argument(
        "-o",
        "--output",
        action="append",
        default=[],
        metavar="FILE",
        help="the best trials: .csv, .npz, .mat, .yaml, .sto or .mot; may be repeated",
    )
    group.add_argument("--summary", metavar="FILE", help="a .csv file with a row for each task")


def result_outputs(arguments: argparse.Namespace) -> list[tuple[str | None, Sequence[str]]]:
    outputs = [(path, gar.io.RESULT_FORMATS) for path in arguments.output]
    return [*outputs, (arguments.summary, [".csv"])]


def result_writers(
    arguments: argparse.Namespace, result: Result, tasks: Tasks, plant: Any
) -> Writers:
    functions = dict.fromkeys(arguments.output, gar.io.write_result)
    if arguments.summary:
        functions[arguments.summary] = gar.io.write_summary
    return {
        path: functools.partial(write, result=result, tasks=tasks, plant=plant)
        for path, write in functions.items()
    }


def write_all(writers: Writers) -> list[str]:
    for path, write in writers.items():
        write(path)
    return list(writers)
