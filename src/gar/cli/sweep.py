"""`gar sweep`: run a study's grid of jobs, on local cores or a Dask cluster."""

import argparse
import contextlib
import sys
from pathlib import Path

from gar import _parallel
from gar.cli.outcome import Outcome
from gar.cli.progress import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", type=Path, help="a TOML file, such as examples/study.toml")
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        metavar="FOLDER",
        help="for the table and the stored jobs (default: STUDY-results)",
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, help="local processes (default: one for each core)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler instead")
    parser.add_argument(
        "--in-flight",
        type=int,
        metavar="JOBS",
        help="most jobs submitted at once (default: 64, or four for each worker)",
    )


def run(arguments: argparse.Namespace) -> Outcome:
    from gar.experiments import Study, dask_cluster, local_cores, sweep
    from gar.experiments.jobs import IN_FLIGHT

    study = Study.load(arguments.study)
    out = arguments.out or Path(f"{arguments.study.stem}-results")
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(progress_bar("sweep", len(study), "job"))
        if arguments.scheduler is None:
            workers = min(_parallel.worker_count(arguments.workers), len(study))
            executor = stack.enter_context(local_cores(workers))
        else:
            executor, workers = stack.enter_context(dask_cluster(arguments.scheduler))
            if not workers:
                bar.write("gar: the scheduler has no workers yet; waiting", file=sys.stderr)
        in_flight = arguments.in_flight
        if in_flight is None:
            in_flight = max(IN_FLIGHT, 4 * workers)
        done = sweep(study, out, executor, in_flight=in_flight, progress=bar.update)
    failure = f"{done.failed} of {len(study)} jobs raised; the first: {done.first_error}"
    return Outcome(
        f"{len(study)} jobs: {done.ran} run, {done.resumed} already stored. Wrote {done.table}",
        vars(done) | {"jobs": len(study), "table": str(done.table)},
        failure if done.failed else None,
    )
