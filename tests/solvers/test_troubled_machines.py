"""Machines that saturate, trip, drift or start late get tame commands and a true verdict."""

import numpy as np
import pytest
from peers.troubled import FAULTS, outcome
from scipy.signal import lfilter

import gar

LIMITS = gar.Limits(position=(-3, 3))


def reach(a, b, steps=100):
    s = np.clip(np.linspace(-0.1, 1.1, steps + 1), 0, 1)[:, None]
    return np.asarray(a, float) + np.subtract(b, a) * s**3 * (10 - 15 * s + 6 * s * s)


def servo(q0, setpoints, dt=0.01):
    return np.vstack([q0, q0 + lfilter([0.04], [1, -1.7, 0.74], setpoints - q0, axis=0)])


def outside(q, path):
    return np.nanmax(np.abs(q - q.clip(path.min(axis=0), path.max(axis=0))))


def learner(function, **options):
    return gar.Learner(gar.FunctionPlant(function, command="position", **options))


def test_hidden_faults_get_tame_commands_and_true_verdicts():
    found = [(fault, outcome(seed, fault)) for fault in FAULTS for seed in range(100, 106)]
    assert max(x["wind-up"] for _, x in found) <= 1 + 1e-9
    assert np.mean([x["status"] in FAULTS[fault] for fault, x in found]) >= 0.95
    assert sum(x["false"] for _, x in found) <= 1  # of about twenty that are solved
    assert np.mean([x["extra"] <= 1 for _, x in found]) >= 0.85


@pytest.mark.parametrize(("fault", "words"), [("cap", "saturated"), ("dead", "switched on")])
def test_the_joint_at_fault_is_named(fault, words):
    def machine(q0, setpoints, dt):
        for t in range(len(setpoints)):
            before = setpoints[t - 1, 1] if t else q0[1]
            setpoints[t, 1] = before + np.clip(
                setpoints[t, 1] - before, 0, 0.006 * (fault == "cap")
            )
        return servo(q0, setpoints)

    task = gar.Tasks(reach([0, 0], [0.5, 0.5]), 0.01, joint_names=["pan", "tilt"])
    result = learner(machine, limits=LIMITS).solve(task, tol=1e-3)
    assert "'tilt'" in result.reason[0]
    assert words in result.reason[0]
    assert result.trials[0] < 12


def test_after_a_trip_the_plant_is_not_sent_its_least_command():
    sent = []

    def tank(q0, flows, dt):
        sent.append(flows)
        level = np.vstack([q0, q0 + lfilter([0.05], [1, -0.95], flows - 5, axis=0)])
        return np.where(np.minimum.accumulate(level) < 4.7, np.nan, level)

    plant = gar.FunctionPlant(tank, command="signal", limits=gar.Limits(command=(0.1, 10)))
    assert gar.Learner(plant).solve(gar.Tasks(reach([5], [6]), 1.0)).converged.all()
    assert np.vstack(sent).min() > 2


@pytest.mark.parametrize("door", ["learner", "solve", "fit"])
def test_every_door_checks_a_library_after_a_load_is_put_down(door):
    arm, runs = gar.TwoLinkArm(), []
    library = gar.Learner(arm.with_payload(3.0)).fit(gar.random_tasks(arm, 40, seed=0)).library

    def run(q0, torques, dt):
        runs.append(arm.rollout(q0, torques, dt))
        return runs[-1]

    plant, tasks = gar.FunctionPlant(run, torque_limit=60), gar.random_tasks(arm, 5, seed=1)
    {
        "learner": gar.Learner(plant, library=library).solve,
        "solve": lambda tasks: gar.solve(plant, tasks, library),
        "fit": gar.Learner(plant, library=library).partial_fit,
    }[door](tasks)
    paths = {tuple(path[0]): path for path in tasks.targets}
    assert len(runs[0]) < 50
    assert max(outside(q, paths[tuple(q[0])]) for q in runs) < 1


def test_one_wrong_first_log_does_not_fling_a_servo():
    path = reach([0.6, 1.5], [1.1, 1.1])
    search = gar.Search(gar.Tasks(path, 0.01), command="position", limits=LIMITS, tol=1e-4)
    search.ask()
    search.tell(servo(path[0], reach(path[0], [0.7, 0.6])[1:]))
    assert outside(servo(path[0], search.ask().commands[0]), path) <= 0.5


def test_a_lift_does_not_fall_through_its_floor():
    lowest = []

    def lift(q0, forces, dt):
        q = q0 + dt**2 * np.cumsum(np.cumsum(forces / 20 - 9.81, axis=0), axis=0)
        lowest.append(q.min())
        return np.vstack([q0, q])

    limits = gar.Limits(command=(-600, 600), position=(0, 1))
    result = gar.Learner(gar.FunctionPlant(lift, limits=limits)).solve(
        gar.Tasks(reach([0.03], [0.4]), 0.01)
    )
    assert min(lowest) > -0.03
    assert result.converged[0] or "rest_command" in result.reason[0]


def test_where_no_probe_is_safe_it_says_what_it_needs():
    def drop(q0, forces, dt):
        return np.vstack([q0, q0 + dt**2 * np.cumsum(np.cumsum(forces - 9.81, axis=0), axis=0)])

    plant = gar.FunctionPlant(drop, limits=gar.Limits(command=(-30, 30), position=(0, 1)))
    result = gar.Learner(plant).solve(gar.Tasks(reach([0.0], [0.4]), 0.05), tol=1e-3)
    assert result.status.tolist() == ["no_safe_start"]
    assert result.trials[0] <= 3


def test_sensor_noise_does_not_roughen_fast_setpoints():
    rng, a = np.random.default_rng(0), np.exp(-0.06)

    def run(q0, setpoints, dt):
        q = lfilter([0, 0, 0, (1 - a) ** 2], [1, -2 * a, a * a], np.vstack([q0, setpoints]), axis=0)
        return q + 1e-6 * rng.normal(size=q.shape)

    result = learner(run).solve(gar.Tasks(reach([0], [0.5], 2000), 0.001), tol=1e-4)
    assert result.converged[0]
    assert np.abs(np.diff(np.r_[0, 0, result.commands[0, :, 0]], 2)).max() < 10 * 0.001**2


def test_a_rough_target_is_smoothed_within_its_tolerance(arm, library, tasks):
    noisy = tasks.targets[0] + np.random.default_rng(0).normal(0, 1e-3, (101, 2))
    rough, clean = (gar.solve(arm, gar.Tasks(x, 0.007), library) for x in (noisy, tasks.targets[0]))
    assert rough.converged[0]
    assert np.abs(rough.commands).max() < 2 * np.abs(clean.commands).max()


@pytest.mark.parametrize("factor", [57.3, 1000, 0.001])
def test_a_library_whose_setpoints_are_in_another_unit_is_refused(factor):
    path = reach([0], [0.5])
    library = gar.Library(command="position").add(factor * path[1:], servo(path[0], path[1:]), 0.01)
    with pytest.raises(gar.PlantMismatchError, match="unit"):
        gar.Search(gar.Tasks(path, 0.01), library, limits=LIMITS)


@pytest.mark.parametrize("lead", [0, 1])
def test_positions_that_repeat_the_setpoints_are_no_measurement(lead):
    path = reach([0], [0.5])
    search = gar.Search(gar.Tasks(path, 0.01), command="position", limits=LIMITS)
    search.tell(servo(path[0], search.ask().commands[0]))
    [sent] = search.ask().commands
    with pytest.raises(gar.MeasurementError, match="equal what was sent"):
        search.tell(np.vstack([sent, sent[-1]] if lead else [path[0], sent]).round(8))
    with pytest.raises(gar.MeasurementError, match="equal what was wanted"):
        search.tell(path)


def test_a_small_joint_that_never_moves_is_not_solved():
    stuck = learner(lambda q0, u, dt: np.c_[servo(q0, u)[:, 0], np.full(len(u) + 1, q0[1])])
    result = stuck.solve(gar.Tasks(reach([0, 0.1], [1, 0.105]), 0.01))
    assert result.status.tolist() == ["no_response"]


def test_standing_still_against_a_large_disturbance_is_not_aborted():
    push = 0.2 * (1 - np.cos(0.15 * np.arange(100)[:, None]))
    pushed = learner(lambda q0, u, dt: servo(q0, u + push), limits=LIMITS)
    result = pushed.solve(gar.Tasks(np.zeros((3, 101, 1)), 0.01), tol=1e-3)
    assert result.converged.all()
    assert result.trials[1:].max() <= 2


def test_a_machine_that_drifts_gets_its_latest_commands_and_is_named():
    runs = []

    def warming(q0, setpoints, dt):
        runs.append(setpoints)
        return servo(q0, setpoints) * (1 + 0.003 * len(runs))

    result = learner(warming).solve(gar.Tasks(reach([0], [0.5]), 0.01), tol=1e-3)
    assert result.status.tolist() == ["drift"]
    assert any(np.array_equal(result.commands[0], sent) for sent in runs[-3:])


def test_a_pass_whose_replay_differs_is_not_solved():
    runs = []

    def fickle(q0, setpoints, dt):
        runs.append(setpoints)
        again = any(np.array_equal(setpoints, sent) for sent in runs[:-1])
        return servo(q0, setpoints) + 0.004 * again * (-1) ** len(runs)

    path = reach([0], [0.5])
    known = learner(servo).solve(gar.Tasks(path, 0.01), tol=1e-4).commands
    result = learner(fickle).solve(
        gar.Tasks(path, 0.01), tol=1e-3, first_commands=known, max_trials=2
    )
    assert result.errors[0, 0] < 1e-3
    assert not result.converged[0]


def test_a_trial_past_the_speed_limit_is_not_solved():
    path, kick = reach([0], [0.5]), np.zeros((101, 1))
    kick[47:54, 0] = 0.004 * np.arange(-3, 4)
    known = learner(servo).solve(gar.Tasks(path, 0.01), tol=1e-4).commands
    for speed, status in (2.0, "solved"), (1.15, "motion_limit"):
        options = {"limits": gar.Limits(velocity=speed), "repeatable": True}
        jolted = learner(lambda q0, u, dt: servo(q0, u) + kick, **options)
        result = jolted.solve(gar.Tasks(path, 0.01), first_commands=known, max_trials=1)
        assert result.status.tolist() == [status]


def test_the_last_trial_is_the_controller_alone_if_none_has_been():
    path = reach([0], [0.5])
    wild = 0.3 + path[1:]
    result = learner(servo).solve(
        gar.Tasks(path, 0.01), tol=1e-6, first_commands=wild, max_trials=2
    )
    np.testing.assert_array_equal(result.commands[0], path[1:])


def test_more_trials_are_advised_only_while_the_error_falls():
    path = reach([0], [0.5])
    early = learner(servo).solve(gar.Tasks(path, 0.01), tol=1e-9, max_trials=2)
    coarse = learner(lambda q0, u, dt: servo(q0, u).round(2), repeatable=True)
    assert "max_trials" in early.reason[0]
    assert "max_trials" not in coarse.solve(gar.Tasks(path, 0.01), tol=1e-4).reason[0]


def test_an_arm_whose_joints_have_unlike_units_is_solved():
    arm, unit = gar.TwoLinkArm(payload=0.5), np.array([1000.0, 1])
    plant = gar.FunctionPlant(
        lambda q0, u, dt: unit * arm.rollout(q0 / unit, u, dt), torque_limit=20
    )
    tasks = gar.random_tasks(arm, 3, seed=0)
    assert (
        gar.Learner(plant).solve(gar.Tasks(unit * tasks.targets, tasks.dt), tol=1.0).converged.all()
    )
