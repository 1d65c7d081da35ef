import numpy as np
import pytest
from helpers import BlackBox, assert_same_library, rmse, run_python
from scipy.signal import lfilter

import gar
from gar.paper.feedback import feedback_error_learning
from gar.solvers.problem import Problem


def test_the_papers_learner_needs_less_and_less_teaching(arm, tasks):
    learner = gar.Learner(arm, method="additive").fit(gar.random_tasks(arm, 3000, seed=0))
    taught = learner.history.taught
    assert taught[-500:].mean() < 0.08 < taught[:50].mean()
    result = gar.solve(arm, tasks[:100], learner.library, method="additive", tol=1e-9)
    assert result.rmse.mean() < 0.025


@pytest.mark.parametrize("payload", [0, 2])
def test_feedback_error_learning_gives_torques_that_track_without_feedback(arm, payload):
    plant, tasks = arm.with_payload(payload), gar.random_tasks(arm, 1000, seed=7)
    lesson = feedback_error_learning(plant, Problem.of(tasks, None), 1e-3)
    q = plant.rollout(tasks.start, lesson.torques, tasks.dt)
    np.testing.assert_array_equal(q, lesson.movements)
    assert np.mean(rmse(q, tasks.targets) <= 1e-3) >= 0.995


@pytest.mark.parametrize("open_loop", [False, True])
def test_a_failed_sequence_never_enters_the_library(arm, tasks, open_loop):
    paths = tasks.targets[:8].copy()
    paths[3, 50:] += 1e9
    learner = gar.Learner(BlackBox(arm) if open_loop else arm).fit(gar.Tasks(paths, 0.007))
    assert learner.history.admitted.tolist() == [True] * 3 + [False] + [True] * 4
    assert np.abs(learner.library.movements).max() < 10


def test_twenty_tasks_adapt_a_library_to_a_payload(arm, library, tasks):
    heavy = arm.with_payload(1.0)
    learner = gar.Learner(arm, library=library)
    learner.partial_fit(gar.random_tasks(arm, 20, seed=9), plant=heavy)
    before, after = (
        np.median(gar.solve(heavy, tasks, x).trials) for x in (library, learner.library)
    )
    assert 1 == after < before <= 5
    assert len(learner.library) == 100
    assert library.tasks_seen == 3000


RESUME = """
import sys, gar
arm = gar.TwoLinkArm()
learner = gar.Learner(arm, library=gar.Library.load(sys.argv[1]), method=sys.argv[2], workers=1)
learner.threshold = float(sys.argv[3])
learner.partial_fit(gar.random_tasks(arm, 700, seed=0)[333:]).library.save(sys.argv[1])
"""


@pytest.mark.parametrize(("method", "threshold"), [("newton", 1e-5), ("additive", 0.05)])
def test_resumed_training_equals_an_uninterrupted_run(arm, tmp_path, method, threshold):
    tasks, path = gar.random_tasks(arm, 700, seed=0), tmp_path / "library.npz"
    options = {"method": method, "threshold": threshold}
    whole = gar.Learner(arm, 12, workers=2, **options).fit(tasks)
    assert whole.history.admitted[:333].sum() > 12
    assert whole.history.admitted[333:].any()
    gar.Learner(arm, 12, **options).fit(tasks[:5]).partial_fit(tasks[5:333]).library.save(path)
    run_python(RESUME, path, method, threshold)
    assert_same_library(gar.Library.load(path), whole.library)


def test_filling_the_library_does_not_depend_on_how_tasks_are_split(arm, tasks):
    pieces = gar.Learner(arm, 70)
    for first in range(0, 99, 11):
        pieces.partial_fit(tasks[first : first + 11])
    assert_same_library(pieces.library, gar.Learner(arm, 70).fit(tasks[:99]).library)


def test_an_unknown_plant_is_learned_from_empty_within_the_limit(arm, tasks):
    hidden = arm.with_payload(0.7)
    plant = BlackBox(hidden)
    learner = gar.Learner(plant, torque_limit=[12, 6]).fit(tasks[:40])
    assert learner.history.trials.sum() == plant.trials < 400
    assert (np.abs(np.concatenate([u.reshape(-1, 2) for u in plant.sent])) <= [12, 6]).all()
    assert np.median(gar.solve(hidden, tasks[100:200], learner.library).trials) <= 2


@pytest.mark.parametrize("mass", [1e-4, 1e4])
def test_probing_finds_the_scale_of_any_plant(mass):
    plant = gar.LinearPlant(mass * np.array([1.0, 0.1, 3.0]), damping=mass * 0.2)
    tasks = gar.random_tasks(plant, 50, seed=0)
    library = gar.Learner(BlackBox(plant)).fit(tasks[:30]).library
    assert gar.solve(plant, tasks[30:], library, max_trials=5).converged.all()


def test_a_plant_that_never_moves_is_named(tasks):
    stuck = gar.FunctionPlant(lambda q0, u, dt: q0 + 0 * u)
    with pytest.raises(ValueError, match="no torque"):
        gar.Learner(stuck).fit(tasks[:2])


def test_a_library_from_noisy_recordings(arm, library, tasks):
    noise = np.random.default_rng(0).normal(0, 1e-3, (40, 101, 2))
    recorded = gar.Library().add(library.torques[:40], library.movements[:40] + noise, dt=0.007)
    result = gar.solve(arm, tasks[:100], recorded, tol=0.01)
    assert result.converged.all()
    assert np.median(result.trials) <= 3


def test_fit_starts_afresh_and_an_interruption_leaves_a_whole_library(arm, tasks):
    def interrupt(count):
        if learner.library.tasks_seen >= 32:
            raise KeyboardInterrupt

    learner = gar.Learner(arm).fit(tasks[200:220])
    with pytest.raises(KeyboardInterrupt):
        learner.fit(tasks, progress=interrupt)
    assert_same_library(learner.library, gar.Learner(arm).fit(tasks[:32]).library)


def slow_actuator(delay, lag):
    def rollout(q0, torques, dt):
        keep = np.exp(-dt / lag)
        late = np.vstack([np.zeros((delay, 2)), torques])[: len(torques)]
        return gar.TwoLinkArm().rollout(q0, lfilter([1 - keep], [1, -keep], late, axis=0), dt)

    return gar.FunctionPlant(rollout)


FALLING = gar.Robot.planar([0.3, 0.3], [2.0, 1.0], gravity="on", damping=0.2)


@pytest.mark.parametrize(
    "plant",
    [
        slow_actuator(4, 1e-9),
        slow_actuator(0, 0.05),
        BlackBox(gar.TwoLinkArm(), noise=0.003),
        BlackBox(FALLING),
        gar.FunctionPlant(
            lambda q0, u, dt: gar.TwoLinkArm().rollout(q0, u @ [[-50, 3], [0, 0.2]], dt)
        ),
        gar.FunctionPlant(lambda q0, u, dt: q0 + dt * u.cumsum(axis=0)),
    ],
    ids=["delay", "lag", "noise", "gravity", "gears", "velocity commands"],
)
def test_awkward_plants_are_learned_from_empty(tasks, plant):
    learner = gar.Learner(plant).fit(tasks[:40])
    assert learner.history.trials.sum() < 500
    assert gar.solve(plant, tasks[40:80], learner.library, max_trials=8).converged.mean() >= 0.9
