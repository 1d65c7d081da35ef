"""What holds for every method."""

import pickle

import numpy as np
import pytest
from helpers import BlackBox, assert_same_library, rmse

import gar

METHODS = pytest.mark.parametrize("method", ["newton", "additive", "policy-gradient"])


@METHODS
@pytest.mark.parametrize("space", ["joint", "cartesian"])
def test_the_result_is_the_best_real_trial(arm, library, method, space):
    plant, tasks = arm.with_payload(0.5), gar.random_tasks(arm, 6, seed=2, space=space)
    before = library.copy()
    result = gar.solve(plant, tasks, library, method=method, max_trials=300)
    q = plant.rollout(tasks.start, result.torques, tasks.dt)
    points = q if space == "joint" else arm.tip(q)
    np.testing.assert_array_equal(q, result.trajectories)
    np.testing.assert_allclose(result.rmse, rmse(points, tasks.targets), rtol=1e-12)
    np.testing.assert_array_equal(
        result.max_error, np.abs(points - tasks.targets)[:, 1:].max(axis=1)
    )
    np.testing.assert_array_equal(result.rmse, np.nanmin(result.errors, axis=1))
    left = result.torques - np.tensordot(result.coefficients, library.torques, 1)
    if method == "newton":  # the nearest sum leaves little, and nothing that a primitive holds
        overlap = np.einsum("btj,ktj->bk", left, library.torques)
        whole = np.einsum("btj,ktj->bk", result.torques, library.torques)
        assert np.abs(overlap).max() < 1e-3 * np.abs(whole).max()
    else:
        np.testing.assert_allclose(left, 0, atol=1e-6)
    assert (result.rmse < 0.7 * result.errors[:, 0]).all()
    assert_same_library(library, before)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).reason, result.reason)


@METHODS
def test_no_trial_exceeds_the_torque_limit(arm, library, tasks, method):
    plant = BlackBox(arm.with_payload(1.0))
    result = gar.solve(
        plant, tasks[:8], library, method=method, max_trials=60, torque_limit=[1, 0.5]
    )
    assert (np.abs(np.vstack([u.reshape(-1, 2) for u in plant.sent])) <= [1, 0.5]).all()
    assert any("torque limit" in reason for reason in result.reason)


@METHODS
def test_bits_depend_on_neither_workers_nor_neighbours(arm, library, method):
    count = 700 if method == "newton" else 150
    twin = library.primitives[0]
    library = gar.Learner(arm, 101, library=library).library
    library.capacity = None
    library.add(twin.torques, twin.movement, responses=twin.response)
    tasks, plant = gar.random_tasks(arm, count, seed=4), arm.with_payload(np.linspace(0, 2, count))
    options = {"method": method, "max_trials": 20}
    alone = gar.solve(plant, tasks, library, workers=1, **options)
    for workers in 2, 5:
        shared = gar.solve(plant, tasks, library, workers=workers, **options)
        for field in "torques", "coefficients", "errors", "trials", "reason":
            np.testing.assert_array_equal(getattr(alone, field), getattr(shared, field))
    for i in range(0, count, 37):
        single = gar.solve(plant.select([i]), tasks[i], library, **options)
        np.testing.assert_array_equal(single.torques[0], alone.torques[i])


def test_movements_of_unequal_length(arm, library, tasks):
    short = gar.random_tasks(arm, 1, seed=5, steps=60).targets[0]
    mixed = gar.Tasks([tasks.targets[0], short, tasks.targets[1]], 0.007)
    finished = []
    result = gar.solve(arm, mixed, library, progress=finished.append)
    assert result.converged.all()
    assert sum(finished) == 3
    assert result.steps.tolist() == [100, 60, 100]
    assert np.isnan(result.torques[1, 60:]).all()
    np.testing.assert_array_equal(
        result.torques[1, :60], gar.solve(arm, mixed[1], library).torques[0]
    )


@METHODS
def test_a_plant_that_always_diverges_is_reported(library, tasks, method):
    broken = gar.FunctionPlant(lambda q0, u, dt: np.nan * u)
    result = gar.solve(broken, tasks[:2], library, method=method, max_trials=5)
    assert not result.converged.any()
    assert "diverged" in result.reason[0]


def test_a_plant_may_overwrite_its_arguments_and_reuse_its_output(arm, library, tasks):
    class Careless:
        out, simulated, repeatable = np.empty((5, 101, 2)), True, True

        def rollout(self, q0, torques, dt):
            self.out[: len(q0)] = arm.with_payload(0.5).rollout(q0, torques, dt)
            torques *= 0
            return self.out[: len(q0)]

    careful = gar.solve(arm.with_payload(0.5), tasks[:5], library)
    np.testing.assert_array_equal(
        gar.solve(Careless(), tasks[:5], library).torques, careful.torques
    )


def test_a_tip_and_a_start_are_enough_for_cartesian_tasks(arm, library):
    plant = BlackBox(arm)
    plant.tip = arm.tip
    assert gar.solve(
        plant, gar.random_tasks(arm, 5, seed=0, space="cartesian"), library
    ).converged.all()


def test_what_a_plant_or_library_lacks_is_named(arm, library, tasks):
    path = tasks.targets[0]
    tip_only = BlackBox(arm)
    tip_only.tip = arm.tip
    cartesian = gar.Tasks(arm.tip(path), 0.007, space="cartesian")
    sliders = gar.LinearPlant([1.0, 1.0])
    for plant, job, message in [
        (BlackBox(arm), gar.Tasks(path, 0.007, v0=[1, 0]), "v0="),
        (BlackBox(arm), cartesian, "tip method"),
        (tip_only, cartesian, "start=, or an inverse_kinematics"),
        (lambda q0, u, dt: q0, tasks, "FunctionPlant"),
        (arm, path, "gar.Tasks"),
        (arm, gar.Tasks(np.zeros((9, 3)), 0.007), "tasks have 3 joints"),
        (gar.Robot.planar([1, 1, 1], [1, 1, 1]), tasks, "library is for 2 joints"),
        (sliders, tasks, "prismatic"),
        (arm.with_payload([0, 1]), tasks, "parameters for 2 rollouts"),
        (arm, gar.Tasks(100 * arm.tip(path), 0.007, space="cartesian"), "unreachable"),
        (arm, gar.Tasks(arm.tip(path), 0.007, space="cartesian", start=[3, 1]), "start="),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            gar.solve(plant, job, library)
    with pytest.raises(ValueError, match="empty"):
        gar.solve(arm, tasks, gar.Library())


def test_an_error_in_a_worker_reaches_the_caller(arm, library):
    def fail(q0, torques, dt):
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        gar.solve(gar.FunctionPlant(fail), gar.random_tasks(arm, 2000, seed=0), library, workers=2)


def test_parameters_for_each_task_need_select(arm, library, tasks):
    plant = BlackBox(arm.with_payload(np.linspace(0, 1, 20)))
    with pytest.raises(ValueError, match=r"select\(indices\)"):
        gar.solve(plant, tasks[:20], library)
