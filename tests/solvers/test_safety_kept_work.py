"""No trial is lost: to an error, to Ctrl-C, to an abort or to another thread."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import BlackBox, load_arm

import gar
from gar.solvers.learning import Learning

ERRORS = pytest.mark.parametrize("error", [ConnectionError, ValueError, KeyboardInterrupt])


class Failing(BlackBox):
    def __init__(self, plant, error, calls, **stated):
        super().__init__(plant, **stated)
        self._error, self._calls = error, calls

    def rollout(self, q0, torques, dt):
        if len(self.sent) == self._calls:
            raise self._error("the cable came loose")
        return super().rollout(q0, torques, dt)


@ERRORS
@pytest.mark.parametrize("count", [3, 600])
def test_solve_hands_over_the_trials_before_an_error(arm, library, tasks, error, count):
    tasks = gar.random_tasks(arm, count, seed=1)
    plant = Failing(arm.with_payload(1.0), error, calls=2, simulated=True)
    with pytest.raises(error, match="came loose") as caught:
        gar.solve(plant, tasks, library, tol=1e-5)
    result, tried = caught.value.result, len(plant.sent[0])
    assert result.trials.sum() == plant.trials
    assert set(result.status) == {"running"}
    replays = arm.with_payload(1.0).rollout(tasks.start[:tried], result.torques[:tried], tasks.dt)
    np.testing.assert_array_equal(replays, result.trajectories[:tried])
    assert np.isnan(result.torques[tried:]).all()


@ERRORS
@pytest.mark.parametrize("how", ["solve", "fit"])
@pytest.mark.parametrize("calls", [2, 9])
def test_a_learner_keeps_every_trial_before_an_error(arm, tasks, error, how, calls):
    plant = Failing(arm, error, calls)
    learner = gar.Learner(plant, torque_limit=20)
    with pytest.raises(error, match="came loose") as caught:
        getattr(learner, how)(tasks[:20])
    for record, [sent] in zip(learner.library.log, plant.sent, strict=True):
        np.testing.assert_array_equal(record.commands, sent[: len(record.commands)])
    if how == "solve":
        assert caught.value.result.trials.sum() == calls
    learner.plant = arm
    assert learner.solve(tasks[:2]).converged.all()


@ERRORS
def test_training_in_blocks_keeps_the_trials_of_unfinished_tasks(arm, library, tasks, error):
    plant = Failing(arm.with_payload(1.0), error, calls=2)
    learner = gar.Learner(plant, library=library)
    with pytest.raises(error):
        learner.partial_fit(tasks[:10])
    assert len(learner.library.log) - len(library.log) == plant.trials


@pytest.mark.parametrize("stage", ["misses", "observe"])
def test_ctrl_c_inside_the_solver_spoils_nothing(arm, library, tasks, monkeypatch, stage):
    def interrupt(*given):
        monkeypatch.undo()
        raise KeyboardInterrupt

    plant = arm.with_payload(1.0)
    search, twin = (gar.Search(tasks[0], library, torque_limit=30) for _ in "ab")
    trial, _ = search.ask(), twin.ask()
    q = plant.rollout(trial.q0, trial.commands, trial.dt)
    monkeypatch.setattr(Learning, stage, interrupt)
    with pytest.raises(KeyboardInterrupt):
        search.tell(q)
    for each in search, twin:
        each.tell(q)
    np.testing.assert_array_equal(search.result().errors, twin.result().errors)
    np.testing.assert_array_equal(search.ask().commands, twin.ask().commands)
    monkeypatch.setattr(Learning, stage, interrupt)
    with pytest.raises(KeyboardInterrupt):
        gar.Learner(plant, library=library).solve(tasks[0])


@pytest.mark.parametrize(("motors", "taught"), [({"armature": 0.1, "damping": 1}, 64), ({}, 256)])
def test_the_samples_before_an_abort_find_an_unknown_payload(motors, taught):
    robot = load_arm("Panda", gravity="compensated", **motors)
    library = gar.Learner(robot).fit(gar.random_tasks(robot, taught, seed=0)).library
    heavy, tasks = robot.with_payload(0.5), gar.random_tasks(robot, 4, seed=1)
    aborts = 0
    for task in range(len(tasks)):
        search = gar.Search(tasks[task], library, torque_limit=robot.torque_limit)
        while not search.done:
            trial = search.ask()
            q = heavy.rollout(trial.q0, trial.commands, trial.dt)
            stopped = np.logical_or.accumulate((np.abs(q - trial.expected) > 0.3).any(2), axis=1)
            q[stopped] = np.nan
            aborts += stopped.any()
            search.tell(q)
        assert search.result().converged.all()
    assert aborts


def test_a_trial_that_is_aborted_under_feedback_is_kept_with_finite_totals(tasks):
    gains = [20, 8], [2, 0.8]
    plant = gar.TwoLinkArm(feedback=gains)
    search = gar.Search(tasks[0], torque_limit=30, feedback=gains)
    while not search.done:
        trial = search.ask()
        q = plant.rollout(trial.q0, trial.commands, trial.dt, reference=trial.reference)
        if not search.trials.any():
            q[:, 70:] = np.nan
        search.tell(q)
    assert search.result().converged.all()
    first = search.library.log[0].commands
    assert len(first) == 69
    assert np.isfinite(first).all()


def test_an_aborted_trial_is_kept_until_its_positions_freeze(arm, library, tasks):
    search = gar.Search(tasks[0], library, torque_limit=30, cautious=False)
    trial = search.ask()
    q = arm.rollout(trial.q0, trial.commands, trial.dt)
    q[:, 40:] = q[:, 40:41]
    search.tell(q, aborted=True)
    np.testing.assert_array_equal(search.library.log[-1].movement, q[0, :40])


def test_threads_that_train_together_lose_no_task(arm, tasks):
    learner = gar.Learner(arm, 1000)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(learner.partial_fit, [tasks[k : k + 25] for k in range(0, 200, 25)]))
    assert learner.library.tasks_seen == len(learner.history) == 200
    assert {*map(tuple, learner.library.starts)} == {*map(tuple, tasks.start[:200])}


def test_a_recording_that_could_not_be_loaded_is_not_added():
    library = gar.Library()
    with pytest.raises(ValueError, match="number of steps"):
        library.add(np.zeros((1_000_001, 1)), np.zeros((1_000_002, 1)), 0.001)
    assert not library.log


@pytest.mark.parametrize("batched", [False, True])
def test_a_plant_that_reuses_its_output_is_learned_from_empty(arm, tasks, batched):
    out = np.empty((1, 101, 2))

    class Reusing:
        def rollout(self, q0, torques, dt):
            rows = out[:, : torques.shape[-2] + 1]
            rows[:] = arm.rollout(q0, torques, dt)
            return rows if batched else rows[0]

    plant = Reusing() if batched else gar.FunctionPlant(Reusing().rollout)
    careless, careful = (gar.Learner(each).solve(tasks[:2]) for each in (plant, BlackBox(arm)))
    assert careless.converged.all()
    np.testing.assert_array_equal(careless.commands, careful.commands)
