"""Running experiments, from their jobs to their tables, claims and figures."""

from __future__ import annotations

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING

from gar import _checks
from gar._extras import require
from gar._files import PathLike
from gar.experiments.jobs import Finished, Row, run_jobs
from gar.experiments.papers import classification, figures, motor
from gar.experiments.papers.claims import Claim
from gar.experiments.papers.experiment import Experiment

if TYPE_CHECKING:
    from pandas import DataFrame

EXPERIMENTS: tuple[type[Experiment], ...] = (
    motor.FourSystems,
    motor.Primitives,
    motor.Teaching,
    motor.Activation,
    motor.Payloads,
    motor.Cartesian,
    motor.KnownOptimum,
    classification.Transductive,
    classification.Inductive,
    classification.Landmine,
    classification.LandmineGroups,
)


@dataclasses.dataclass(frozen=True)
class Table:
    """The `rows` that jobs returned, and the same as a pandas `frame`."""

    rows: list[Row]

    @functools.cached_property
    def frame(self) -> DataFrame:
        return require("pandas", extra="cli").DataFrame(self.rows)


@dataclasses.dataclass(frozen=True)
class Findings:
    """What one experiment found. If any of its jobs raised, it holds only their `errors`.

    Attributes
    ----------
    experiment : Experiment
    tables : mapping
        Each has its `rows`, and the same as a pandas `frame`.
    claims : sequence of Claim
    png : bytes
        The figure.
    errors : sequence of str
    """

    experiment: Experiment
    tables: Mapping[str, Table] = dataclasses.field(default_factory=dict)
    claims: Sequence[Claim] = ()
    png: bytes = b""
    errors: Sequence[str] = ()


def choose(
    names: Sequence[str] = (), seeds: int | None = None, data: PathLike | None = None
) -> tuple[list[Experiment], dict[str, str]]:
    """The experiments or groups with these names, or all, and why any were left out.

    One that lacks its data or scikit-learn is left out of a group, and refused if named itself.

    Parameters
    ----------
    names : sequence of str
        Names of `EXPERIMENTS`, "motor" or "classification".
    seeds : int, optional
        How many times to repeat each, in place of its own default.
    data : path, optional
        The folder of the data sets that do not ship with gar.
    """
    known = [*dict.fromkeys(kind.group for kind in EXPERIMENTS), *(k.name for k in EXPERIMENTS)]
    wanted = {_checks.choice("an experiment's name", name, known) for name in names}
    chosen, skipped = [], {}
    for kind in EXPERIMENTS:
        if wanted and not wanted & {kind.name, kind.group}:
            continue
        experiment = kind(seeds, data)
        try:
            experiment.check()
            chosen.append(experiment)
        except (FileNotFoundError, ImportError) as error:
            if kind.name in wanted or data is not None:
                raise
            skipped[kind.name] = str(error)
    if not chosen:
        raise ImportError(next(iter(skipped.values())))
    return chosen, skipped


def reproduce(
    experiments: Sequence[Experiment],
    executor: Executor | None = None,
    *,
    progress: Callable[[int], object] | None = None,
) -> list[Findings]:
    """Run every job of the experiments, in this process or on `executor`, and judge the claims.

    Parameters
    ----------
    experiments : sequence of Experiment
        As from `choose`.
    executor : concurrent.futures.Executor, optional
        Where the jobs run.
    progress : callable, optional
        Called with 1 as each job finishes.
    """
    for module in "matplotlib", "pandas", "jinja2":  # now, and not after minutes of work
        require(module, extra="cli")
    jobs = (
        ((which, order), job)
        for which, experiment in enumerate(experiments)
        for order, job in enumerate(experiment.jobs())
    )
    outcomes: list[dict[int, Finished]] = [{} for _ in experiments]
    for (which, order), finished in run_jobs(jobs, executor):
        outcomes[which][order] = finished
        if progress is not None:
            progress(1)
    return [
        _findings(experiment, [done[order] for order in sorted(done)])
        for experiment, done in zip(experiments, outcomes, strict=True)
    ]


def _findings(experiment: Experiment, outcomes: list[Finished]) -> Findings:
    # Judging the seeds that happened to survive would bias the verdict.
    if errors := [finished.error for finished in outcomes if finished.error]:
        return Findings(experiment, errors=errors)
    tables: dict[str, Table] = defaultdict(lambda: Table([]))
    for finished in outcomes:
        for row in map(dict, finished.rows):
            tables[row.pop("table", "main")].rows.append(row)
    frames = {name: table.frame for name, table in tables.items()}
    png = figures.render(functools.partial(experiment.draw, frames), experiment.height)
    return Findings(experiment, dict(tables), experiment.claims(frames), png)
