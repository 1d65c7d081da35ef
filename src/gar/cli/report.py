"""What `solve` and `demo` say about a result."""

import argparse
from typing import Any

import numpy as np

from gar import Result, Tasks
from gar.cli.messages import aligned, counted, reason_with_flags
from gar.cli.outcome import Outcome

_MOST_LISTED = 20


def report(
    arguments: argparse.Namespace,
    result: Result,
    tasks: Tasks,
    plant: Any,
    *,
    lines: list[str],
    record: dict[str, Any],
    written: list[str],
    listed: bool = True,
) -> Outcome:
    """Add the result to the `lines` and the `record` that a command has so far.

    A few tasks also get a line each, if they are to be `listed`.
    """
    from gar._labels import Labels, has_own_tolerances, rmse_by_output, with_unit

    labels = Labels.of_result(result, tasks, plant)
    unit = labels.error_unit
    verdicts = list(zip(map(str, result.status), result.reason, strict=True))
    reasons = {verdict: reason_with_flags(*verdict, arguments) for verdict in set(verdicts)}
    columns = {
        "name": labels.tasks,
        "solved": result.converged.tolist(),
        "trials": result.trials.tolist(),
        "rmse": result.rmse.tolist(),
        "max_error": result.max_error.max(axis=1).tolist(),
        "steps": result.steps.tolist(),
        "tol": result.tol.tolist(),
        "tolerances": result.tolerances.tolist(),
        "noise_floor": result.noise_floor.tolist(),
        "status": list(map(str, result.status)),
        "reason": [reasons[verdict] for verdict in verdicts],
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if listed and 1 < len(rows) <= _MOST_LISTED:
        table = [
            (name, "yes" if solved else "no", trials, f"{rmse:.3g}", f"{worst:.3g}")
            for name, solved, trials, rmse, worst, *_ in map(dict.values, rows)
        ]
        header = (
            "task",
            "solved",
            "trials",
            *(with_unit(e, unit, "()") for e in ("RMSE", "max error")),
        )
        lines = [*lines, aligned([header, *table])]
    lines = [*lines, f"Result: {_verdict(result, unit)}"]
    if has_own_tolerances(result):
        each = rmse_by_output(result, tasks)
        worst = (each / result.tolerances).argmax(axis=0)
        named = zip(worst, labels.joints, labels.position_units, strict=True)
        lines += [
            f"  {name}: {'worst ' * (len(rows) > 1)}RMSE {each[k, j]:.3g} {own}".rstrip()
            + f" (tolerance {result.tolerances[k, j]:.3g})"
            for j, (k, name, own) in enumerate(named)
        ]
        rows = [row | {"rmse_by_output": x} for row, x in zip(rows, each.tolist(), strict=True)]
    if labels.meaning != "torque":
        lines.append(f"Each value is a {labels.meaning}")
    if written:
        lines.append(f"Wrote {', '.join(written)}")
    record = record | {
        "solved": result.converged.sum(),
        "median_trials": np.median(result.trials),
        "median_rmse": np.median(result.rmse),
        "unit": unit,
        "dt": result.dt,
        "space": result.space,
        "command": result.command,
        "command_meaning": labels.meaning,
        "tasks": rows,
        "written": written,
    }
    return Outcome("\n".join(lines), record, _failure(rows))


def _verdict(result: Result, unit: str) -> str:
    error = f"{np.median(result.rmse):.3g} {unit}".strip()
    cost = f"{counted(np.median(result.trials), 'trial')}, RMSE {error}"
    return (
        f"{result.converged.sum()} of {len(result)} solved; {'median ' * (len(result) > 1)}{cost}"
    )


def _failure(rows: list[dict[str, Any]]) -> str | None:
    """The unsolved tasks, under each reason."""
    by_reason: dict[str, list[str]] = {}
    for row in rows:
        if not row["solved"]:
            by_reason.setdefault(row["reason"], []).append(row["name"])
    lines = [f"{sum(map(len, by_reason.values()))} of {len(rows)} not solved"]
    for reason, names in by_reason.items():
        more = f" and {len(names) - _MOST_LISTED} more (see --summary)" * (
            len(names) > _MOST_LISTED
        )
        lines.append(f"  task {', '.join(names[:_MOST_LISTED])}{more}: {reason}")
    return "\n".join(lines) if by_reason else None
