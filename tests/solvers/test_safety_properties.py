"""The figures of bench/safety.py, on fewer seeds."""

import numpy as np
import pytest
from helpers import BlackBox

import gar

safety = pytest.importorskip("safety", reason="the rigs need Numba")


@pytest.fixture(scope="module")
def library(arm):
    return gar.Learner(arm).fit(gar.random_tasks(arm, 64, seed=0)).library


@pytest.mark.parametrize("empty", [False, True])
def test_no_faulty_measurement_flings_the_arm(library, empty):
    outcomes = safety.faults_on_the_arm(None if empty else library, range(16, 48))
    assert not any(outcome["past a limit"] for outcome in outcomes)
    assert sum(outcome["solved"] for outcome in outcomes) >= 30
    assert [outcome for outcome in outcomes if outcome["stray"] > 1] == []


@pytest.mark.parametrize("name", ["gantry", "hydraulic", "elastic"])
def test_no_faulty_measurement_drives_a_rig_past_a_limit(name):
    outcomes = safety.faults_on_a_rig(name, range(8, 24))
    assert not any(outcome["past a limit"] for outcome in outcomes)
    assert max(outcome["stray"] for outcome in outcomes) < 0.5 * safety.RIGS[name].span


@pytest.mark.parametrize("name", safety.SEVEN_JOINTS)
@pytest.mark.parametrize("seed", [3, 14])
def test_a_compensated_arm_keeps_near_its_first_movement(name, seed):
    assert safety.from_empty(safety.seven_joint_arm(name), seed)[0] < (
        1 if name == "Panda" else 0.5
    )


@pytest.mark.parametrize("noise", [{}, {"memory": 0.9}, {"sensor": 1e-4}])
def test_luck_is_not_called_solved(library, noise):
    found = (
        safety.under_noise(safety.by_solve, library, x, 200, **noise) for x in (0.3, 1, 1.4, 2)
    )
    solved, wrongly, _ = np.transpose([*found])
    assert solved[0] >= 0.97
    assert wrongly.sum() <= 0.05 * solved.sum()


@pytest.mark.parametrize("way", [safety.by_learner, safety.by_search])
def test_luck_is_not_called_solved_while_learning(library, way):
    assert safety.under_noise(way, library, 0.3, 6)[0] == 1
    assert safety.under_noise(way, library, 2, 7)[1] <= 0.15


def test_the_noise_floor_is_measured_and_named(arm, library, tasks):
    result = gar.solve(safety.Shaken(floor=0.02), tasks[:100], library)
    assert np.sqrt(np.nanmean(result.noise_floor**2)) == pytest.approx(0.02, rel=0.25)
    assert np.mean(result.status == "noise") > 0.7


def test_a_tolerance_below_the_sensors_noise_ends_the_search_early(arm, library, tasks):
    result = gar.Learner(BlackBox(arm, noise=1e-4), library=library).solve(tasks[:2], tol=1e-5)
    assert set(result.status) == {"noise"}
    assert result.noise_floor == pytest.approx(1e-4, rel=0.2)
    assert result.trials.max() < 20


def test_a_quiet_machine_is_repeated_once_at_most(arm, library, tasks):
    plant = BlackBox(arm.with_payload(0.05), noise=1e-4)
    assert gar.Learner(plant, library=library).solve(tasks[:12]).converged.all()
    assert sum(map(np.array_equal, plant.sent, plant.sent[1:], strict=False)) <= 1


def test_a_batch_on_a_quiet_machine_spends_extra_trials_on_its_first_task_alone(
    arm, library, tasks
):
    plant = arm.with_payload(0.5)
    hidden, known = (gar.solve(each, tasks[:100], library) for each in (BlackBox(plant), plant))
    assert np.mean(hidden.trials[1:] == known.trials[1:]) >= 0.95
    assert hidden.converged.all()
