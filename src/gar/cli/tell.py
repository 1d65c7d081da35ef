"""`gar tell`: give a search what the machine did, and report the error so far."""

import argparse
import contextlib
import hashlib
import os
from typing import Any

import numpy as np

import gar
from gar import Result, Trial
from gar._checks import Array
from gar._files import exclusive
from gar._labels import has_own_tolerances, rmse_by_output
from gar.cli import results
from gar.cli.messages import counted, listed, reason_with_flags
from gar.cli.movements import FORMAT_OPTIONS, add_format_arguments
from gar.cli.outcome import Outcome
from gar.cli.paths import check_outputs, digest
from gar.cli.search_file import SearchFile
from gar.cli.values import given, names

_MEASUREMENT_OPTIONS = ("positions", "start", "trigger", "commands", "command_unit")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gar tell SEARCH [MEASURED] [options]"
    add = parser.add_argument
    add("search", metavar="SEARCH", help="the file that gar ask started")
    add("file", nargs="?", metavar="MEASURED", help="the trial's positions; without it, a report")
    add("--aborted", action="store_true", help="the trial was stopped; a file is then optional")
    outputs = parser.add_argument_group("outputs")
    results.add_result_arguments(outputs)
    outputs.add_argument("--plot", metavar="FILE", help="a picture: .png, .pdf, .svg or .jpg")
    outputs.add_argument("--save-library", metavar="FILE", help="all that the trials taught")
    add = parser.add_argument_group(
        "when the trial began", "A file that is longer than the trial must say."
    ).add_argument
    add("--start", metavar="TIME", help="seconds on the file's clock, or an ISO or ROS time")
    add("--trigger", metavar="COLUMN", help="a column that rises then")
    add("--commands", type=names, metavar="A,B", help="columns in which the commands were logged")
    add("--command-unit", metavar="UNIT", help="of those, if they are setpoints")
    group = parser.add_argument_group("reading the file", "Columns go by name, or from 0.")
    group.add_argument("--positions", "--columns", type=names, metavar="A,B", help="the measured")
    add_format_arguments(group)


def run(arguments: argparse.Namespace) -> Outcome:
    writes = arguments.file is not None or arguments.aborted or arguments.save_library
    with exclusive(arguments.search) if writes else contextlib.nullcontext():
        return _run(SearchFile.load(arguments.search), arguments)


def _run(file: SearchFile, arguments: argparse.Namespace) -> Outcome:
    outputs = [(arguments.save_library, ()), *results.result_outputs(arguments)]
    if arguments.plot:
        outputs.append((arguments.plot, gar.plot.PICTURE_FORMATS))
    check_outputs(arguments, outputs, [arguments.search, arguments.file], file.has_saved)
    tasks, plant = file.tasks, file.plant
    for path in arguments.output:
        gar.io.check_result_path(path, tasks, plant.command)
    lines, counted_now = [], False
    if arguments.file is not None or arguments.aborted:
        counted_now, line = _tell(file, arguments)
        lines.append(line)
    if not file.trials:
        raise ValueError(f"{file.path} has had no trial yet; give the file that was measured")

    result, written = file.search.result(), []
    if arguments.save_library:
        file.save_library(arguments.save_library)
        written.append(arguments.save_library)
    if result.rmse[0] < np.inf:
        written += results.write_all(results.result_writers(arguments, result, tasks, plant))
        if arguments.plot:
            gar.plot.save_figure(arguments.plot, gar.plot.plot_result(result, tasks, plant))
            written.append(arguments.plot)
    elif arguments.output or arguments.summary or arguments.plot:
        lines.append("No trial has followed the whole movement yet, so there is no result to write")
    return _outcome(file, result, arguments, lines, {"counted": counted_now, "written": written})


def _tell(file: SearchFile, arguments: argparse.Namespace) -> tuple[bool, str]:
    """Whether the measurement counted as a new trial, and a line that says how that went."""
    path = arguments.file
    marks = {} if path is None else _marks(path, arguments.start)
    if marks and marks["content"][0] in file.options.get("files", ()):
        raise ValueError(f"{path} is the movement that is wanted, not what the machine did")
    same = [told for told in file.told if marks and told.get("content") == marks["content"]]
    known = f"{path} was already told, as trial {same[-1]['trial']}" if same else ""
    if not file.waiting:
        if same:
            return False, known
        if not marks and file.told and "content" not in file.told[-1]:
            return False, f"Trial {file.trials} was already told as aborted"
        if file.search.done:
            raise ValueError(f"the search in {file.path} is over, and takes no more trials")
        raise ValueError(f"no trial is waiting; gar ask {file.path} -o FILE writes the next one")
    trial, number = file.search.ask(), file.trials + 1
    marks |= {"trial": number, "sent": hashlib.sha256(trial.commands.tobytes()).hexdigest()}
    stale = ValueError(f"{known}; the search is waiting for the measurement of trial {number}")
    if any(told["modified"] == marks["modified"] for told in same):
        raise stale
    positions = _measured(file, trial, arguments)
    # Without noise, a new file equals an old one if the trial is a repeat, or if nothing moved.
    if same and same[-1]["sent"] != marks["sent"] and (abs(positions - positions[0]) > 0).any():
        raise stale
    file.search.tell(positions[None], aborted=arguments.aborted)
    file.told.append(marks)
    file.save()
    return True, f"Trial {number}: {_verdict(file, positions, arguments.aborted)}"


def _marks(path: str, start: str | None) -> dict[str, Any]:
    """What tells this measurement from others. One file may hold several, at other starts."""
    return {"content": [digest(path), start], "modified": os.stat(path).st_mtime_ns}


def _measured(file: SearchFile, trial: Trial, arguments: argparse.Namespace) -> Array:
    plant, sent, expected = file.plant, trial.commands[0], trial.expected[0]
    if arguments.file is None:
        return np.full(expected.shape, np.nan)
    options = given(arguments, (*FORMAT_OPTIONS, *_MEASUREMENT_OPTIONS))
    if plant.command == "position":
        options.setdefault("command_unit", file.options.get("command_unit"))
    positions = gar.io.read_measurement(
        arguments.file,
        len(sent),
        trial.dt,
        sent=sent,
        expected=expected,
        joint_names=plant.joint_names,
        joint_types=plant.joint_types,
        **options,
    )
    if positions.shape[1] != plant.n_joints:
        raise ValueError(
            f"{arguments.file} has {counted(positions.shape[1], 'column')} of positions, but the "
            f"machine has {counted(plant.n_joints, 'joint')}; choose them with --positions"
        )
    return positions


def _verdict(file: SearchFile, positions: Array, aborted: bool) -> str:
    result = file.search.result()
    rmse, measured = result.errors[0, -1], int(np.isfinite(positions).all(axis=1).sum())
    if rmse < np.inf:
        return f"RMSE {_size(rmse, result)}"
    if aborted:
        return "aborted"
    if measured < len(positions):
        ended = max(measured - 1, 0) * result.dt
        return f"its positions end at {ended:.4g} s, so it counts as aborted there"
    if len(positions) <= result.steps[0]:
        return "a short trial, which only teaches the model"
    return "it left its path by more than --stray allows, and counts as aborted there"


def _size(value: float, result: Result) -> str:
    return f"{value:.3g} {result.unit}".strip()


def _outcome(
    file: SearchFile,
    result: Result,
    arguments: argparse.Namespace,
    lines: list[str],
    record: dict[str, Any],
) -> Outcome:
    done, solved = file.search.done, bool(result.converged[0])
    reason = reason_with_flags(str(result.status[0]), result.reason[0], arguments)
    best = f"RMSE {_size(result.rmse[0], result)}" if result.rmse[0] < np.inf else "none yet"
    if result.rmse[0] < np.inf and has_own_tolerances(result):
        record["rmse_by_output"] = each = rmse_by_output(result, file.tasks)[0]
        best = f"RMSE {listed(each, result.unit)}"
    if file.options.get("peak") is not None and result.rmse[0] < np.inf:
        best += f", peak {listed(result.max_error[0], result.unit)}"
    state = "Solved" if solved else "Not solved" if done else "Best"
    lines.append(
        f"{state} after {counted(file.trials, 'trial')}: {best} "
        f"(tolerance {listed(result.tolerances[0], result.unit)})"
    )
    if record["written"]:
        lines.append(f"Wrote {', '.join(record['written'])}")
    if not done:
        lines.append(f"Next: gar ask {file.path} -o FILE")
    elif not arguments.output:
        lines.append(f"gar tell {file.path} -o FILE writes the best commands")
    record |= {"done": done, "solved": solved, "status": str(result.status[0]), "reason": reason}
    record |= {"trials": file.trials, "unit": result.unit}
    figures = "rmse", "max_error", "errors", "tol", "tolerances", "noise_floor"
    record |= {name: getattr(result, name)[0] for name in figures}
    return Outcome("\n".join(lines), record, reason if done and not solved else None)
