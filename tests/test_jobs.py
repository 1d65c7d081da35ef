"""Jobs other than following one whole path, from nothing and with default settings."""

import numpy as np
import pytest

pytest.importorskip("numba")

import jobs
from peers.job_plants import JOBS

seeds = pytest.mark.parametrize("seed", jobs.SEEDS)


@seeds
@pytest.mark.parametrize("name", ["via", "cart", "cycle"])
def test_a_job_is_done_within_its_trials_and_holds_on_replay(name, seed):
    job = JOBS[name](seed)
    assert jobs.misses(job, jobs.by_gar(job)).max() <= 1
    assert job.trials <= job.budget


@seeds
def test_an_arm_that_is_seen_only_at_its_tool_follows_and_does_not_wander(seed):
    job = JOBS["tool"](seed)
    assert jobs.misses(job, jobs.by_gar(job)).max() <= 1
    assert job.trials <= job.budget
    assert job.wander <= 0.6


@seeds
def test_outputs_in_two_units_each_meet_their_tolerance_and_peak(seed):
    job = JOBS["units"](seed)
    errors = (np.array([job.replay(*best) for best in jobs.by_gar(job)]) - job.paths)[:, 1:]
    assert (np.sqrt(np.mean(errors**2, axis=1)) <= job.tol).all()
    assert (np.abs(errors) <= job.peak).all()


@seeds
def test_an_arm_with_no_controller_comes_to_solve_from_starts_that_vary(seed):
    job = JOBS["starts"](seed)
    assert jobs.misses(job, jobs.by_gar(job))[3:].max() <= 1
    assert job.trials <= job.budget
