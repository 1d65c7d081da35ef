from pathlib import Path

import numpy as np
import pytest
from helpers import rmse

import gar
from gar.cli.demo import comparison, learning_control, ringing, transmission
from gar.cli.demo.servo_arm import ServoArm


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_arms_demo_counts_every_trial_that_the_machines_ran(run, monkeypatch):
    machines = []

    class Counted(ServoArm):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.trials = 0
            machines.append(self)

        def rollout(self, q0, setpoints, dt):
            self.trials += len(setpoints)
            return super().rollout(q0, setpoints, dt)

    monkeypatch.setattr(comparison, "ServoArm", Counted)
    record = run("demo --arm")
    rival, trials = record["learning_control"], [task["trials"] for task in record["tasks"]]
    counted = [sum(trials), sum(rival["trials"]), rival["tuning_trials"]]
    assert [machine.trials for machine in machines] == counted
    assert record["solved"] == rival["solved"] == 6
    assert np.mean(trials[1:]) < trials[0] <= 12
    # A best setting on the grid's edge would mean that a better one may lie beyond it.
    best = [rival[name] for name in learning_control.Settings._fields]
    grid = np.array(learning_control.GRID)
    assert ((grid.min(axis=0) < best) & (best < grid.max(axis=0))).all()
    assert Path("gar-demo.png").stat().st_size > 10_000


def test_the_rival_is_tuned_for_accuracy_when_no_setting_reaches_the_tolerance(monkeypatch):
    arm = ServoArm(1.0, seed=0)
    sound, wild = (learning_control.Settings(1.0, lead, 0.035, 16) for lead in (4, 20))
    monkeypatch.setattr(learning_control, "GRID", [wild, sound])
    assert learning_control.tune(arm, gar.random_tasks(arm, 2, seed=0), 0.0, 20)[0] == sound


def test_the_servos_start_in_balance_and_lag_by_their_delay_and_time_constant():
    arm = ServoArm(1.0, seed=0)
    still = np.tile(arm.home, (1, 101, 1))
    assert rmse(arm.rollout(still[:, 0], still[:, 1:], arm.dt), still) < 3e-5
    ramp = still + 0.3 * arm.dt * np.arange(101)[:, None]
    lag = (ramp - arm.rollout(ramp[:, 0], ramp[:, 1:], arm.dt))[0, -1] / 0.3
    np.testing.assert_allclose(lag, 0.02 + 0.05, atol=0.015)


def test_a_tolerance_below_the_noise_is_reported_as_unsolved(run, monkeypatch):
    monkeypatch.setattr(learning_control, "GRID", learning_control.GRID[::50])
    monkeypatch.setattr(comparison, "_MAX_TRIALS", 4)
    record = run("demo --tol 1e-6 --animate arm.gif --speed 10", 1)
    assert record["solved"] == record["learning_control"]["solved"] == 0
    assert record["written"] == ["gar-demo.png", "arm.gif"]


def test_handwriting(run):
    record = run("demo --handwriting --payload 0.5")
    assert (record["solved"], record["space"], record["payload"]) == (1, "cartesian", 0.5)


def test_the_demo_counts_every_trial_and_gets_new_movements_right_at_once(run, monkeypatch):
    counts = []

    class Counted(transmission.Transmission):
        def __init__(self, seed):
            super().__init__(seed)
            self.place = len(counts)
            counts.append(0)

        def rollout(self, q0, setpoints, dt):
            counts[self.place] += len(setpoints)
            return super().rollout(q0, setpoints, dt)

    monkeypatch.setattr(ringing, "Transmission", Counted)
    record = run("demo")
    trials, tuned = [task["trials"] for task in record["tasks"]], record["learning_control"]
    modelled = record["norm_optimal"]
    assert counts == [
        sum(trials),
        sum(modelled["trials"]),
        tuned["tuning_trials"],
        sum(tuned["trials"]),
    ]
    assert record["solved"] == modelled["solved"] == 6
    assert trials[-1] == 1
    assert Path("gar-demo.png").stat().st_size > 10_000


def test_the_transmission_rings_where_the_demo_says():
    poles = np.roots(transmission.DENOMINATOR)
    hertz = np.sort(np.angle(poles))[2:] / (2 * np.pi * transmission.Transmission.dt)
    np.testing.assert_allclose(hertz, [1.94, 5.3], atol=0.01)
