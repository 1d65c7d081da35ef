"""How few trials the default method takes, on plants and movements of many kinds."""

import gc

import numpy as np
import pytest
from helpers import BlackBox, load_arm, rmse
from scipy.optimize import lsq_linear

import gar
from gar.signals import resample
from gar.solvers.batch.solver import ClosedForm


@pytest.mark.parametrize(
    ("payload", "tol", "median"), [(0, 0.01, 2), (0.5, 0.01, 4), (1, 0.01, 5), (0, 0.001, 4)]
)
def test_few_trials_on_an_unknown_plant(arm, library, tasks, payload, tol, median):
    plant = BlackBox(arm.with_payload(payload))
    result = gar.solve(plant, tasks, library, tol=tol)
    assert np.median(result.trials) <= median
    assert result.converged.mean() >= 0.99
    assert result.trials.sum() == plant.trials


def test_a_finished_chunk_is_freed_without_the_garbage_collector(arm, library, tasks):
    gc.collect()
    gc.disable()
    try:
        gar.solve(arm.with_payload(0.5), tasks, library)
        assert not any(type(item) is ClosedForm for item in gc.get_objects())
    finally:
        gc.enable()


def test_a_much_lighter_plant_and_a_delayed_one(arm, library, tasks):
    light = gar.TwoLinkArm(masses=(0.4, 0.3), inertias=(0.008, 0.013))
    late = gar.FunctionPlant(lambda q0, u, dt: arm.rollout(q0, np.vstack([0 * u[:2], u[:-2]]), dt))
    for plant in light, late:
        assert gar.solve(plant, tasks[:100], library).converged.mean() >= 0.98


def test_measurement_noise(arm, library, tasks):
    plant = arm.with_payload(0.5)
    result = gar.solve(BlackBox(plant, noise=1e-3), tasks, library)
    true = rmse(plant.rollout(tasks.start, result.torques, tasks.dt), tasks.targets)
    assert np.mean(true <= 0.01) >= 0.95


@pytest.mark.parametrize(
    "timing",
    [
        {"duration": 0.35},
        {"duration": 2.1},
        {"dt": 0.0035, "steps": 100},
        {"dt": 0.021, "steps": 100},
        {"dt": 0.001},
    ],
)
def test_other_timings_need_no_new_library(arm, library, timing):
    tasks, plant = gar.random_tasks(arm, 60, seed=3, **timing), arm.with_payload(0.5)
    result = gar.solve(plant, tasks, library)
    assert result.converged.mean() >= 0.95
    np.testing.assert_array_equal(
        plant.rollout(tasks.start, result.torques, tasks.dt), result.trajectories
    )
    nearest = np.tensordot(result.coefficients, library.sequences(tasks.steps[0], tasks.dt), 1)
    assert np.linalg.norm(nearest - result.torques) < 0.05 * np.linalg.norm(result.torques)


def test_a_sparse_set_of_primitives(arm, library, tasks):
    result = gar.solve(arm.with_payload(0.5), tasks[:100], library, max_primitives=20, tol=0.02)
    assert result.converged.mean() >= 0.9
    assert np.count_nonzero(result.coefficients, axis=1).max() <= 20
    np.testing.assert_allclose(
        np.tensordot(result.coefficients, library.torques, 1), result.torques, atol=1e-4
    )
    assert (
        "max_primitives" in gar.solve(arm, tasks[0], library, max_primitives=2, tol=1e-3).reason[0]
    )


@pytest.mark.parametrize("duration", [0.7, 2.0])
def test_real_handwriting(arm, library, data, duration):
    letters = np.concatenate([np.load(data / "helloworld" / f"{c}.npy") for c in "helo"]) / 100
    letters += arm.tip(arm.home) - (letters.max(axis=1) + letters.min(axis=1))[:, None] / 2
    tasks = gar.Tasks(resample(letters, round(duration / 0.007)), 0.007, space="cartesian")
    result = gar.solve(arm, tasks, library)
    assert np.median(result.trials) <= 5
    assert np.mean(rmse(arm.tip(result.trajectories), tasks.targets) <= 0.002) >= 0.95


@pytest.mark.parametrize("method", ["newton", "additive"])
def test_closed_paths_still_joints_and_still_targets(arm, library, method):
    angle = 2 * np.pi * np.sin(np.linspace(0, np.pi / 2, 101)) ** 2
    circle = arm.home + 0.2 * np.column_stack([np.sin(angle), 1 - np.cos(angle)])
    one_joint, still = circle * [1, 0] + [0, 1], np.tile(arm.home, (101, 1))
    tasks = gar.Tasks([circle, one_joint, still], 0.007)
    result = gar.solve(
        arm.with_payload(0.3),
        tasks,
        library,
        method=method,
        tol=0.01 if method == "newton" else 0.1,
    )
    assert result.converged.all()
    assert np.abs(result.torques[2]).max() < 1e-3


def test_a_moving_start(arm, library, tasks):
    paths = tasks.targets[:40]
    moving = gar.Tasks(paths[:, 30:], 0.007, v0=(paths[:, 31] - paths[:, 29]) / 0.014)
    plant = arm.with_payload(0.5)
    result = gar.solve(plant, moving, library)
    assert result.converged.all()
    np.testing.assert_array_equal(
        plant.rollout(moving.start, result.torques, 0.007, v0=moving.v0), result.trajectories
    )


def test_a_model_saves_trials_and_its_rollouts_do_not_count(arm, library, tasks):
    heavy = arm.with_payload(1.0)
    plant = BlackBox(heavy, simulated=True, repeatable=True)
    assert gar.solve(plant, tasks[:50], library, model=heavy).converged.all()
    assert plant.trials == 50
    rough, none = (
        gar.solve(heavy, tasks[:50], library, model=m) for m in (arm.with_payload(0.8), None)
    )
    assert rough.trials.mean() < none.trials.mean()


def test_a_movement_far_outside_the_librarys_span_is_solved(arm, library):
    phase = np.linspace(0, 1, 801)[:, None]
    scribble = gar.Tasks(arm.home + 0.1 * (1 - np.cos(2 * np.pi * phase * [41, 37])), 0.01)
    assert gar.solve(arm, scribble, library).converged[0]


@pytest.mark.parametrize("noise", [1e-4, 1e-3])
def test_a_model_of_noisy_records_does_not_settle_on_an_error(arm, library, tasks, noise):
    paths = library.movements[:40] + np.random.default_rng(0).normal(0, noise, (40, 101, 2))
    recorded = gar.Library().add(library.torques[:40], paths, dt=0.007)
    assert gar.solve(arm, tasks[:100], recorded).converged.mean() >= 0.98


@pytest.fixture(scope="module")
def linear():
    """A linear plant, its library, tasks, and the matrix from torques to positions."""
    plant = gar.LinearPlant([1.0, 0.5], damping=0.4, stiffness=[[8.0, -4.0], [-4.0, 4.0]])
    library = (
        gar.Learner(plant).fit(gar.random_tasks(plant, 120, seed=0, steps=40, duration=1.0)).library
    )
    tasks = gar.random_tasks(plant, 5, seed=1, steps=40, duration=1.0)
    pulses = plant.rollout(np.zeros(2), np.eye(80).reshape(80, 40, 2), tasks.dt)
    wanted = (tasks.targets - plant.rollout(tasks.start, np.zeros((40, 2)), tasks.dt))[:, 1:]
    return plant, library, tasks, pulses[:, 1:].reshape(80, 80).T, wanted.reshape(5, 80)


@pytest.mark.parametrize("effort", [1e-5, 1e-3, 1e-1])
def test_effort_reaches_the_exact_optimum_of_a_linear_plant(linear, effort):
    plant, library, tasks, matrix, wanted = linear
    torques = np.linalg.solve(matrix.T @ matrix + effort * np.eye(80), matrix.T @ wanted.T).T
    optimum = np.mean((torques @ matrix.T - wanted) ** 2 + effort * torques**2, axis=1)
    result = gar.solve(plant, tasks, library, effort=effort)
    assert result.trials.max() <= 10
    np.testing.assert_allclose(result.cost, optimum, rtol=0.01)


def test_effort_may_give_up_more_than_a_small_movements_size(linear):
    plant, library, tasks, matrix, _ = linear
    start = np.array([0.8, -0.8])
    task = gar.Tasks(start + 0.02 * (tasks.targets[0] - tasks.start[0]), tasks.dt)
    wanted = (task.targets[0] - plant.rollout(start, np.zeros((40, 2)), task.dt))[1:].ravel()
    torques = np.linalg.solve(matrix.T @ matrix + 1e-3 * np.eye(80), matrix.T @ wanted)
    optimum = np.mean((matrix @ torques - wanted) ** 2 + 1e-3 * torques**2)
    assert gar.solve(plant, task, library, effort=1e-3).cost[0] == pytest.approx(optimum, rel=0.01)


def test_under_a_binding_limit_the_error_is_near_the_least_possible(linear):
    plant, library, tasks, matrix, wanted = linear
    least = np.array([np.sqrt(lsq_linear(matrix, row, (-4, 4)).cost / 40) for row in wanted])
    result = gar.solve(plant, tasks, library, torque_limit=4.0)
    assert least.max() > 0.03
    assert (result.rmse < 1.15 * least + 0.01).all()
    assert all("torque limit" in reason for reason in result.reason[~result.converged])


@pytest.mark.parametrize(
    ("name", "options", "payload", "median", "within"),
    [
        ("Panda", {"armature": 0.1, "damping": 1.0, "gravity": "compensated"}, 1.0, 5, 20),
        ("UR5", {"feedback": True}, 1.0, 3, 10),
        ("UR5", {}, 0.0, 3, 20),
    ],
)
def test_real_robots(name, options, payload, median, within):
    robot = load_arm(name, **options)
    library = gar.Learner(robot).fit(gar.random_tasks(robot, 192, seed=0)).library
    plant = robot.with_payload(payload)
    for space in "joint", "cartesian":
        tasks = gar.random_tasks(robot, 30, seed=1, space=space)
        result = gar.solve(plant, tasks, library, max_trials=within)
        assert np.median(result.trials) <= median + (space == "cartesian")
        assert result.converged.mean() >= 0.95
        replay = plant.rollout(tasks.start, result.torques, tasks.dt, reference=result.reference)
        np.testing.assert_array_equal(replay, result.trajectories)


def test_a_task_lost_to_instability_says_so():
    upright = gar.Robot.planar([0.15, 0.15], [1.0, 1.0], gravity="on", home=[np.pi / 2, 0])
    library = gar.Learner(upright).fit(gar.random_tasks(upright, 100, seed=0)).library
    result = gar.solve(
        upright, gar.random_tasks(upright, 5, seed=1, duration=4.0, span=0.5), library
    )
    assert all("unstable" in reason for reason in result.reason)
