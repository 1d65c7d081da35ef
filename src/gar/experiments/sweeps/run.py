"""Running a study: one stored job for each point of its grid, then one tidy table."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

import gar
from gar._files import PathLike
from gar.experiments.jobs import IN_FLIGHT, Finished, Job, Row, run_jobs
from gar.experiments.sweeps.store import open_store
from gar.experiments.sweeps.study import DEFAULT, Study, StudyPlant, digest
from gar.experiments.sweeps.version import build_version, code_version
from gar.io import write_table

MEASURES = ("primitives", "taught", "tasks", "solved", "mean_rmse", "mean_trials", "median_trials")
_BATCH = 1024  # tasks held at a time


@dataclasses.dataclass(frozen=True)
class SweepResult:
    """What a sweep did.

    Attributes
    ----------
    table : Path
        The CSV file.
    ran, resumed, failed : int
        Counts of jobs. Those that failed are among those that ran now.
    first_error : str or None
    """

    table: Path
    ran: int
    resumed: int
    failed: int
    first_error: str | None


def sweep(
    study: Study | PathLike,
    out: PathLike,
    executor: Executor | None = None,
    *,
    in_flight: int = IN_FLIGHT,
    progress: Callable[[int], object] | None = None,
) -> SweepResult:
    """Run the jobs of a study that the folder `out` does not yet hold, and write its table.

    A job is stored under a digest of all that decides its result, gar's own code included, so the
    table holds only what this study would give from scratch. A job that raised is tried again.

    Parameters
    ----------
    study : Study or path
        The grid, or its TOML file.
    out : path
        The folder for the stored jobs and the table.
    executor : concurrent.futures.Executor, optional
        The default is to run the jobs in this process.
    in_flight : int
        The most jobs submitted and unfinished at once. Keep it above the number of workers.
    progress : callable, optional
        Called with 1 for each job, once it is stored.
    """
    study = study if isinstance(study, Study) else Study.load(study)
    table, database = Path(out, "table.csv"), Path(out, "jobs.sqlite")
    for output in table, database:
        if output.exists() and any(
            path.exists() and output.samefile(path) for path in study.inputs
        ):
            raise ValueError(f"{output} is an input of the study; choose another folder")
    Path(out).mkdir(parents=True, exist_ok=True)
    advance = progress or (lambda _: None)
    ran = failed = 0
    first_error = None
    with open_store(database) as store:

        def unfinished() -> Iterator[tuple[str, Job]]:
            for _, key, job in _jobs(study):
                if (stored := store.get(key)) is None or stored.error:
                    yield key, job
                else:
                    advance(1)

        def rows() -> Iterator[Row]:
            for point, key, _ in _jobs(study):
                stored = store.get(key) or Finished([], "not run")
                yield from (point | row for row in stored.rows or [{"error": stored.error}])

        for key, finished in run_jobs(unfinished(), executor, in_flight):
            store.put(key, finished)
            ran, failed = ran + 1, failed + bool(finished.error)
            first_error = first_error or finished.error
            advance(1)
        columns = [*study.axes, *MEASURES, "error"]
        write_table(table, columns, (map(row.get, columns) for row in rows()))
    return SweepResult(table, ran, len(study) - ran, failed, first_error)


def _jobs(study: Study) -> Iterator[tuple[Row, str, Job]]:
    for point in study.points():
        plant = study.plants[point["plant"]]
        arguments = point | study.settings | {"code": code_version()}
        key = digest(arguments | {"plant": plant.digest, "build": build_version()})
        yield point, key, Job(learn_and_solve, arguments | {"plant": plant})


def learn_and_solve(
    plant: StudyPlant,
    payload: float,
    method: str,
    seed: int,
    train_tasks: int,
    test_tasks: int,
    tol: float | None,
    max_trials: int | None,
    code: str,
    **learning: Any,
) -> list[Row]:
    """One job of a sweep. It draws its tasks from its seed, a batch at a time."""
    if code != code_version():
        raise RuntimeError(f"this worker has gar {code_version()}, but the sweep has {code}")

    def batches(count: int, stream: int) -> Iterator[gar.Tasks]:
        for first in range(0, count, _BATCH):
            yield gar.random_tasks(plant.arm, min(_BATCH, count - first), [seed, stream, first])

    common = {"method": method, "torque_limit": plant.torque_limit, "workers": 1}
    chosen = {name: value for name, value in learning.items() if value != DEFAULT}
    learner = gar.Learner(plant.arm, **common, **chosen)
    for tasks in batches(train_tasks, 0):
        learner.partial_fit(tasks)
    loaded, library = plant.arm.with_payload(payload), learner.library
    solved, rmse, trials = 0, 0.0, Counter[int]()
    for tasks in batches(test_tasks, 1):
        result = gar.solve(loaded, tasks, library, tol=tol, max_trials=max_trials, **common)
        solved, rmse = solved + int(result.converged.sum()), rmse + float(result.rmse.sum())
        trials.update(result.trials.tolist())
    counts, frequencies = np.transpose(sorted(trials.items()))
    middle = frequencies.cumsum().searchsorted([(test_tasks + 1) // 2, test_tasks // 2 + 1])
    values = (
        len(library),
        int(learner.history.taught.sum()),
        test_tasks,
        solved,
        rmse / test_tasks,
        float(counts @ frequencies / test_tasks),
        float(counts[middle].mean()),
    )
    return [dict(zip(MEASURES, values, strict=True))]
