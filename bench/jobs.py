"""Via points, cycles, other sensors, peaks and varying starts, each beside its textbook rival.

python jobs.py [via] [cart] [tool] [cycle] [units] [starts]
"""

import sys

import numpy as np
from peers.job_plants import JOBS, VaryingStart
from peers.job_rivals import RIVALS
from timing import table

import gar

SEEDS = 0, 1, 2


def by_gar(job):
    """From nothing, with default settings: the start and commands of each movement's best trial."""
    goal = {"tol": job.tol, "peak": job.peak}
    if not isinstance(job, VaryingStart):
        result = gar.Learner(job.plant()).solve(job.tasks(), **goal)
        return list(zip(job.paths[:, 0], result.commands, strict=True))
    library, found = None, []
    for path in job.paths:
        task = gar.Tasks(path, job.dt, weights=job.weights)
        search = gar.Search(task, library, torque_limit=job.bounds[1], **goal)
        while not search.done:
            trial = search.ask(q0=job.start(path))
            search.tell(job.run(trial.q0[0], trial.commands[0]))
        library, result = search.library, search.result()
        found.append((result.trajectories[0, 0], result.commands[0]))
    return found


def misses(job, found):
    """Each movement's error on replay, in tolerances."""
    with np.errstate(all="ignore"):
        replays = [job.replay(*best) for best in found]
        return np.array([job.miss(*pair) for pair in zip(replays, job.paths, strict=True)])


def cells(make, method):
    jobs = [make(seed) for seed in SEEDS]
    solved = np.array([misses(job, method(job)) <= 1 for job in jobs])
    return ", ".join(str(job.trials) for job in jobs), f"{solved.sum()} of {solved.size}"


def main(names):
    row = table(
        f"Trials from nothing at each of {len(SEEDS)} seeds, and movements that pass on replay",
        *("Job", "Movements", "gar", "Pass", "Rival", "Its trials", "Pass"),
    )
    for name in names:
        make, rival = JOBS[name], RIVALS[name]
        theirs = cells(make, lambda job, rival=rival: list(map(rival(job).solve, job.paths)))
        row(make.title, make.count, *cells(make, by_gar), rival.name, *theirs)


if __name__ == "__main__":
    main(sys.argv[1:] or JOBS)
