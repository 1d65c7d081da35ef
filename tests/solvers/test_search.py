import pickle

import numpy as np
import pytest
from helpers import load_arm, rmse, run_python

import gar


def step(search, plant):
    trial = search.ask()
    q = plant.rollout(trial.q0, trial.torques, trial.dt, v0=trial.v0, reference=trial.reference)
    search.tell(q)
    return trial, q


def finish(search, plant):
    while not search.done:
        step(search, plant)
    return search.result()


def travel(q):
    return rmse(q, q[:, :1])


@pytest.mark.parametrize("method", ["additive", "policy-gradient"])
def test_without_caution_the_papers_methods_equal_solve(arm, library, tasks, method):
    plant, options = arm.with_payload(0.5), {"method": method, "max_trials": 40, "torque_limit": 9}
    result = finish(gar.Search(tasks[:9], library, cautious=False, **options), plant)
    np.testing.assert_array_equal(
        result.torques, gar.solve(plant, tasks[:9], library, **options).torques
    )


def test_without_caution_it_starts_as_solve_does_and_is_no_slower(arm, library, tasks):
    plant = arm.with_payload(0.5)
    result = finish(gar.Search(tasks[:9], library, cautious=False, torque_limit=30), plant)
    solved = gar.solve(plant, tasks[:9], library, torque_limit=30)
    np.testing.assert_allclose(result.errors[:, 0], solved.errors[:, 0], rtol=1e-9)
    assert result.converged.all()
    assert result.trials.sum() <= solved.trials.sum() + 2


def test_it_starts_short_and_grows_once_the_plant_does_as_expected(arm, library, tasks):
    search = gar.Search(tasks[:20], library, torque_limit=np.inf)
    trial, q = step(search, arm)
    assert trial.commands.shape[1] < 40
    assert rmse(q, trial.expected).max() < 0.002
    assert np.median(finish(search, arm).trials) <= 3


def test_caution_protects_a_far_lighter_plant(library, tasks):
    light = gar.TwoLinkArm(masses=(0.3, 0.2), inertias=(0.005, 0.009), damping=0.01)
    search = gar.Search(tasks[:20], library, torque_limit=np.inf)
    while not search.done:
        trial, q = step(search, light)
        assert (travel(q) < 2 * travel(tasks.targets[trial.indices])).all()
    assert search.result().converged.all()


@pytest.mark.parametrize("method", ["newton", "additive"])
@pytest.mark.parametrize("good_trials", [1, 2])
def test_a_failed_trial_backs_off_toward_the_best(arm, library, tasks, method, good_trials):
    plant = arm.with_payload(1.0)
    search = gar.Search(
        tasks[:2], library, torque_limit=50, method=method, tol=1e-4, cautious=False
    )
    for _ in range(good_trials):
        step(search, plant)
    best, failed = search.result().torques, search.ask()
    q = plant.rollout(failed.q0, failed.torques, failed.dt)
    q[0, 60:] = np.nan
    search.tell(q, aborted=[False, True])
    assert (rmse(search.ask().torques, best) < 0.7 * rmse(failed.torques, best)).all()
    assert finish(search, plant).rmse.max() < 0.05


def test_with_no_good_trial_it_backs_off_toward_holding_still():
    robot = gar.Robot.planar([0.3, 0.3], [1.0, 1.0], gravity="on", damping=0.1, home=[-1.0, 0.5])
    library = gar.Learner(robot).fit(gar.random_tasks(robot, 64, seed=0)).library
    tasks = gar.random_tasks(robot, 1, seed=1)
    search = gar.Search(tasks, library, torque_limit=50)
    holding = robot.inverse_dynamics(tasks.start, [0, 0], [0, 0])
    gaps = []
    for _ in range(4):
        trial = search.ask()
        gaps.append(np.abs(trial.torques - holding).max())
        search.tell(np.zeros(trial.expected.shape), aborted=True)
    assert gaps[3] < 0.2 * gaps[0]
    assert finish(search, robot).converged.all()


RESUME = """
import sys, gar
search, plant = gar.Search.load(sys.argv[1], kinematics=gar.TwoLinkArm()), gar.TwoLinkArm(1.0)
while not search.done:
    trial = search.ask()
    search.tell(plant.rollout(trial.q0, trial.torques, trial.dt))
search.save(sys.argv[1])
"""


@pytest.mark.parametrize(
    ("method", "space"),
    [
        ("newton", "joint"),
        ("newton", "cartesian"),
        ("additive", "joint"),
        ("policy-gradient", "joint"),
    ],
)
def test_a_saved_search_resumes_in_another_process(arm, library, tmp_path, method, space):
    plant, path = arm.with_payload(1.0), tmp_path / "search.npz"
    tasks = gar.random_tasks(arm, 4, seed=0, space=space)
    search = gar.Search(
        tasks, library, torque_limit=30, method=method, max_trials=30, kinematics=arm
    )
    search.save(path)
    np.testing.assert_array_equal(
        gar.Search.load(path, kinematics=arm).ask().torques, search.ask().torques
    )
    step(search, plant)
    step(search, plant)
    search.ask()
    search.save(path)
    twin = pickle.loads(pickle.dumps(search))
    run_python(RESUME, path)
    expected = finish(search, plant)
    for result in gar.Search.load(path, kinematics=arm).result(), finish(twin, plant):
        np.testing.assert_array_equal(result.torques, expected.torques)
        np.testing.assert_array_equal(result.errors, expected.errors)


def test_a_plant_with_a_controller_needs_no_check():
    robot = load_arm("UR5", feedback=True)
    library = gar.Learner(robot).fit(gar.random_tasks(robot, 32, seed=0)).library
    tasks = gar.random_tasks(robot, 4, seed=1)
    search = gar.Search(tasks, library, torque_limit=robot.torque_limit, feedback=robot.feedback)
    assert rmse(step(search, robot)[1], tasks.targets).max() < 0.02
    assert finish(search, robot).converged.all()


def test_misuse_is_named_and_loses_nothing(arm, library, tasks):
    with pytest.raises(TypeError, match="torque_limit"):
        gar.Search(tasks, library)
    search = gar.Search(tasks[:2], library, torque_limit=20, cautious=False)
    with pytest.raises(RuntimeError, match="ask"):
        search.tell(tasks.targets[:2])
    trial = search.ask()
    trial.torques[:] = 0
    with pytest.raises(ValueError, match=r"\(2, 101, 2\).*got \(2, 100, 2\)"):
        search.tell(np.zeros((2, 100, 2)))
    with pytest.raises(TypeError, match="mask"):
        search.tell(tasks.targets[:2], aborted=[0, 1])
    assert search.ask().torques.any()
    assert finish(search, arm).converged.all()
    with pytest.raises(RuntimeError, match="done"):
        search.ask()
