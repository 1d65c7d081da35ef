"""No miss is called solved, and a status is given only on evidence."""

import pickle

import numpy as np
import pytest
from helpers import BlackBox, load_arm, rmse

import gar


@pytest.fixture(scope="module")
def panda():
    robot = load_arm("Panda", gravity="on", feedback=True)
    return robot, gar.Learner(robot).fit(gar.random_tasks(robot, 64, seed=0)).library


def test_under_feedback_the_limit_binds_the_total(panda):
    robot, library = panda
    heavy, tasks = robot.with_payload(5.0), gar.random_tasks(robot, 16, seed=1)
    result = gar.solve(heavy, tasks, library)
    # What the motors must have given, from the rigid-body equations and the movement alone.
    q = result.trajectories
    v, a = (q[:, 2:] - q[:, :-2]) / (2 * tasks.dt), np.diff(q, 2, axis=1) / tasks.dt**2
    needed = heavy.inverse_dynamics(q[:, 1:-1], v, a)
    within = (np.abs(needed) <= 1.03 * robot.torque_limit).all(axis=(1, 2))
    assert within[result.converged].all()
    assert 0 < result.converged.sum() < len(tasks)
    assert "command_limit" in result.status
    exported = (result.total_commands[:, 1:] + result.total_commands[:, :-1]) / 2
    assert (np.abs(exported - needed).mean(axis=1) < 0.03 * robot.torque_limit).all()


def test_a_target_past_a_limit_is_refused_before_any_trial(panda):
    robot, library = panda
    paths = gar.random_tasks(robot, 3, seed=1).targets.copy()
    far, fast = paths.copy(), paths[:, ::4]
    far[2, :, 3] = robot.joint_limits[1, 3] + np.linspace(-0.6, 0.6, 101) + 1e-6
    for targets, message in [
        (far, r"task 2 .*'panda_joint4' past its position limits.* at 0.5 s"),
        (fast, r"past its velocity limits.*slow it down"),
    ]:
        tasks = gar.Tasks(targets, 0.01)
        for attempt in (
            lambda tasks: gar.solve(robot, tasks, library),
            gar.Learner(robot).solve,
            gar.Learner(robot).fit,
            lambda tasks: gar.Search(tasks, torque_limit=50, kinematics=robot),
        ):
            with pytest.raises(gar.TargetError, match=message):
                attempt(tasks)


def test_a_refusal_carries_its_facts_and_runs_nothing(arm, library):
    plant, paths = BlackBox(arm), np.linspace([0, 1], [0, 2], 101)
    with pytest.raises(gar.TargetError) as caught:
        gar.solve(plant, gar.Tasks(paths, 0.01), library, limits=gar.Limits(position=(-1, 1.505)))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.limit, error.task, error.joint, error.time) == ("position", 0, 1, 0.51)
    assert not plant.sent


def test_a_trial_that_passes_a_joint_limit_is_not_solved(arm, library, tasks):
    class Bouncing:
        simulated = repeatable = True

        def rollout(self, q0, torques, dt):
            q = arm.rollout(q0, torques, dt)
            q[:, -5:, 1] += 0.002 * np.arange(1, 6) ** 2
            return q

    path = np.linspace([0.5, 1.0], [0.7, 1.2], 101)
    path = path[0] + (path[-1] - path[0]) * np.sin(np.linspace(0, np.pi / 2, 101))[:, None] ** 2
    task, options = gar.Tasks(path, 0.007), {"max_trials": 1, "tol": 0.01}
    assert gar.solve(Bouncing(), task, library, **options).converged.all()
    limits = gar.Limits(position=(0, 1.21))
    bound = gar.solve(Bouncing(), task, library, limits=limits, **options)
    assert bound.rmse < bound.tol
    assert bound.status.tolist() == ["motion_limit"]


@pytest.mark.parametrize("method", ["newton", "additive"])
def test_a_cost_on_effort_does_not_excuse_a_miss(arm, library, tasks, method):
    result = gar.solve(arm, tasks[:6], library, effort=0.1, method=method)
    assert (result.rmse > result.tol).all()
    assert set(result.status) == {"settled"}
    assert gar.solve(arm, tasks[:6], library, effort=1e-7).converged.all()


def mass(q0, forces, dt):
    """(T + 1, n) positions of unit masses."""
    speeds = dt * np.cumsum(forces, axis=0)
    return np.vstack([q0, q0 + dt * np.cumsum(speeds - dt * forces / 2, axis=0)])


def test_a_function_that_logs_before_it_steps_is_refused(tasks):
    early = gar.FunctionPlant(lambda q0, u, dt: mass(q0, u, dt)[:-1], torque_limit=100)
    with pytest.raises(ValueError, match="log before each step"):
        gar.Learner(early).solve(tasks[0])


@pytest.mark.parametrize("delay", [0, 1, 3])
def test_a_function_that_logs_after_it_steps_may_be_late(tasks, delay):
    def late(q0, u, dt):
        return mass(q0, np.vstack([np.zeros((delay, 2)), u])[: len(u)], dt)

    whole = gar.FunctionPlant(late, torque_limit=100)
    short = gar.FunctionPlant(lambda *given: late(*given)[1:], torque_limit=100)
    expected = gar.Learner(whole).solve(tasks[0])
    assert expected.converged.all()
    if delay == 1:  # its rows are those of a function that logs early, so only T + 1 can tell
        with pytest.raises(ValueError, match="rows in all"):
            gar.Learner(short).solve(tasks[0])
    else:
        np.testing.assert_array_equal(
            gar.Learner(short).solve(tasks[0]).commands, expected.commands
        )


def test_tolerances_and_units_follow_the_joints_and_the_movement(arm, library, tasks):
    sliders = gar.LinearPlant([1.0, 2.0])
    result = gar.Learner(sliders).solve(gar.Tasks(tasks.targets[0], 0.007))
    assert (result.unit, result.tol[0]) == ("m", 0.002)
    assert " m>" in repr(result)
    tiny = gar.Tasks(tasks.start[0] + 1e-3 * (tasks.targets[0] - tasks.start[0]), 0.007)
    result = gar.solve(BlackBox(arm), tiny, library)
    assert result.unit == ""
    assert result.tolerances.max() == pytest.approx(np.ptp(tiny.targets[0], axis=0).max() / 20)


@pytest.mark.parametrize("method", ["newton", "additive"])
def test_the_limit_is_blamed_only_where_it_is_in_the_way(arm, library, tasks, method):
    plant, options = arm.with_payload(1.0), {"method": method, "tol": 1e-7, "max_trials": 4}
    roomy = gar.solve(plant, tasks[:20], library, torque_limit=40, **options)
    assert set(roomy.status) == {"out_of_trials"}
    tight = gar.solve(plant, tasks[:20], library, torque_limit=0.1, method=method, max_trials=40)
    assert set(tight.status) == {"command_limit"}


@pytest.mark.parametrize("learning", [False, True])
def test_a_leap_in_the_target_is_blamed_on_the_target(arm, library, tasks, learning):
    path = tasks.targets[0].copy()
    path[50:, 0] += 0.5
    task, options = gar.Tasks(path, 0.007), {"torque_limit": 30}
    if learning:
        result = gar.Learner(arm, library=library, **options).solve(task)
    else:
        result = gar.solve(arm, task, library, **options)
    assert result.status.tolist() == ["rough_target"]


def test_a_machine_that_does_not_answer_is_named(tasks):
    stuck = gar.FunctionPlant(lambda q0, u, dt: q0 + 0 * u, torque_limit=5)
    assert gar.Learner(stuck).solve(tasks[0]).status.tolist() == ["no_response"]


def test_too_few_trials_are_not_called_aborted(arm, tasks):
    result = gar.Learner(arm, torque_limit=20).solve(tasks[0], max_trials=2)
    assert result.rmse.tolist() == [np.inf]
    assert result.status.tolist() == ["out_of_trials"]


def test_a_subclass_that_overrides_rollout_is_taught_on_its_own_rollout(tasks):
    class Weak(gar.TwoLinkArm):
        def rollout(self, q0, torques, dt):
            return super().rollout(q0, 0.5 * torques, dt)

    plant = Weak()
    library = gar.Learner(plant).fit(tasks[:8]).library
    assert len(library) >= 6
    replays = plant.rollout(library.starts, library.torques, tasks.dt)
    assert rmse(replays, library.movements).max() < 1e-9
    with pytest.raises(ValueError, match="teacher='trials'"):
        gar.Learner(plant, teacher="feedback").fit(tasks[:8])
