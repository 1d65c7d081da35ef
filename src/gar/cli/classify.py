"""`gar classify`: from a table with blank labels to a table of probabilities."""

from __future__ import annotations

import argparse
import re
from typing import TYPE_CHECKING, Any

import numpy as np

import gar
from gar.cli.messages import counted, note
from gar.cli.outcome import Outcome
from gar.cli.paths import check_outputs
from gar.cli.values import TABLE_OPTIONS, add_table_arguments, given, names, whole

if TYPE_CHECKING:
    from gar.io import Table

_ROW_NUMBERS = ("", "id", "index", "row", "unnamed: 0")
_STARTS_AS_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gar classify TABLE [-o FILE] [options]"
    add = parser.add_argument
    add("table", metavar="TABLE", help="a row for each case; the label is blank where unknown")
    add("-o", "--output", metavar="FILE", help="the .csv file to write (default: print it)")
    group = parser.add_argument_group("reading the table", "Columns go by name, or from 0.")
    add = group.add_argument
    add("--label", default="label", metavar="COLUMN", help="the classes (default: label)")
    add("--task", metavar="COLUMN", help="each row's task (default: task, if there is one)")
    add("--features", type=names, metavar="A,B", help="default: all other columns")
    add("--ignore", type=names, default=[], metavar="A,B", help="columns that are only copied")
    add("--classes", type=names, metavar="A,B", help="the labels that are classes, such as -1,1")
    add("--unlabelled", type=names, default=[], metavar="A,B", help="labels that mean unknown")
    add_table_arguments(group)
    add = parser.add_argument_group("the model", "As in MultitaskClassifier.").add_argument
    add("--sharing", metavar="HOW", help="auto, features, symmetric, ordered, pooled or none")
    add("--n-steps", type=whole, metavar="N", help="length of the walk from each label")
    add("--n-neighbors", type=whole, metavar="N", help="of each row in its task's graph")
    add("--seed", type=whole, default=0, help="of the nonlinear terms")


def run(arguments: argparse.Namespace) -> Outcome:
    from gar.cli.categories import read_labels, read_task_ids
    from gar.io._csv import csv_text

    check_outputs(arguments, [(arguments.output, [".csv"])], [arguments.table])
    table = gar.io.read_table(arguments.table, **given(arguments, TABLE_OPTIONS))
    label, task, features = _columns(table, arguments)
    labels = read_labels(table, label, arguments.classes, arguments.unlabelled)
    tasks = None if task is None else read_task_ids(table, task)
    roles = {"label": [label], "task": [] if task is None else [task], "features": features}
    table.report({role: dict.fromkeys(columns) for role, columns in roles.items()})
    for merge in labels.merges + (tasks.merges if tasks else []):
        note(merge)
    try:
        X = np.column_stack([_feature(table, at) for at in features])
    except gar.InputError as error:
        error.advice += ". " * bool(error.advice) + "If it is no feature, give it to {ignore}"
        raise

    options = given(arguments, ("sharing", "n_steps", "n_neighbors"))
    model = gar.multitask.MultitaskClassifier(unlabelled=-1, random_state=arguments.seed, **options)
    probabilities = model.fit(X, labels.codes, tasks=tasks and tasks.codes).label_distributions_
    predicted = [labels.names[code] for code in probabilities.argmax(axis=1)]

    copied = sorted(set(range(len(table.names))) - set(features))
    header = [table.names[at] or f"column {at}" for at in copied]
    header += ["predicted", *(f"p({name})" for name in labels.names)]
    rows = zip(*map(table.cells, copied), predicted, *probabilities.T.tolist(), strict=True)
    record: dict[str, Any] = {
        "rows": len(table),
        "labelled": int((labels.codes >= 0).sum()),
        "classes": labels.names,
        "tasks": tasks.names if tasks else [],
        "features": [table.names[at] or at for at in features],
        "sharing": model.sharing_,
    }
    summary = (
        f"Classified {counted(len(table), 'row')} of {counted(len(model.tasks_), 'task')} from "
        f"{counted(record['labelled'], 'label')} and {counted(len(features), 'feature')}"
    )
    if arguments.output is not None:
        gar.io.write_table(arguments.output, header, rows)
        record["written"] = [arguments.output]
        return Outcome(f"{summary}\nWrote {arguments.output}", record)
    note(summary)
    record |= {"predicted": predicted, "probabilities": probabilities}
    return Outcome("" if arguments.json else csv_text([header, *rows]).removesuffix("\n"), record)


def _feature(table: Table, column: int) -> np.ndarray:
    """A column of categories or, if most of its cells are numbers, of numbers and NaN."""
    from gar.io._columns import is_missing

    cells = table.cells(column)
    known = [
        row for row, cell in enumerate(cells) if not (is_missing(cell) or cell.casefold() == "nan")
    ]
    if 2 * sum(bool(_STARTS_AS_NUMBER.match(cells[row])) for row in known) < len(known):
        return np.array([" ".join(cell.casefold().split()) for cell in cells], dtype=object)
    numbers = np.full(len(cells), np.nan)
    numbers[known] = table.numbers([column], np.array(known, dtype=int))[:, 0]
    return numbers


def _columns(table: Table, arguments: argparse.Namespace) -> tuple[int, int | None, list[int]]:
    """The positions of the label, of the task if there is one, and of the features."""
    label = table.index(arguments.label, "label")
    ignored = [table.index(column, "ignore") for column in arguments.ignore]
    chosen = [table.index(column, "features") for column in arguments.features or ()]
    task = None
    if arguments.task is not None or set(table.named("task")) - {label, *ignored, *chosen}:
        task = table.index(arguments.task or "task", "task")
    used = [label, *ignored, *chosen, *([] if task is None else [task])]
    if twice := [at for at in used if used.count(at) > 1]:
        raise ValueError(
            f"{table.path}: column {table.label(twice[0])} is used twice among --label, --task, "
            "--features and --ignore"
        )
    features = chosen or [at for at in range(len(table.names)) if at not in used]
    if not features:
        raise table.doubt("has no column of features", "")
    for at in features if any(table.names) and not chosen else ():
        if table.names[at].casefold() in _ROW_NUMBERS:
            raise ValueError(
                f"{table.path}: column {table.label(at)} seems to number the rows; give it to "
                "--ignore, or list the features with --features"
            )
    return label, task, features
