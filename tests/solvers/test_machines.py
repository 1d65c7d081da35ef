"""Trials from nothing, counted at machines of many kinds."""

import mujoco
import numpy as np
import pytest
from ablations import FIELD, on_rig
from helpers import BlackBox, load_arm, rmse
from peers.rigs import RIGS
from scipy.optimize import lsq_linear
from scipy.signal import lfilter

import gar

# For five movements. Each is about a quarter above what the rig takes.
MOST_TRIALS = {
    "rigid": 18,
    "ur5_pos": 10,
    "elastic": 12,
    "noisy": 12,
    "noisy_open": 20,
    "gantry": 9,
    "flexlink": 8,
    "crane": 8,
    "pneumatic": 36,
    "hydraulic": 15,
    "ur5_vel": 12,
    "panda": 13,
    "stage": 18,
    "kiln": 24,
    "late_servo": 11,
}


@pytest.mark.parametrize("name", MOST_TRIALS)
def test_rigs_are_learned_in_few_trials_and_keep_near_their_paths(name):
    missed, trials, stray = on_rig(name, 5)
    assert not missed
    assert trials <= MOST_TRIALS[name]
    assert stray <= 0.35


def test_six_lagging_cables_follow_ten_movements():
    missed, trials, _ = on_rig("six_cables", 10)
    assert not missed
    assert trials <= 40


@pytest.mark.parametrize(("length", "time", "force"), [(1e-6, 1e-3, 1e4), (1e3, 3600, 1e-5)])
def test_no_unit_is_assumed(length, time, force):
    def trials(length, time, force):
        plant = gar.LinearPlant([1.0], damping=2.0, stiffness=5.0)
        scaled = gar.FunctionPlant(
            lambda q0, u, dt: length * plant.rollout(q0 / length, u / force, dt / time),
            command="signal",
            limits=gar.Limits(command=(-40 * force, 40 * force)),
        )
        paths = gar.random_tasks(plant, 4, seed=0).targets
        result = gar.Learner(scaled).solve(
            gar.Tasks(length * paths, 0.01 * time), tol=1e-3 * length
        )
        assert result.converged.all()
        return result.trials.sum()

    assert abs(trials(length, time, force) - trials(1, 1, 1)) <= 2


def test_the_first_trial_is_the_machines_own_controller_and_nothing_is_worse():
    rig = RIGS["gantry"](seed=1)
    path = rig.movements(1, 1)
    sent = []

    def erratic(q0, setpoints, dt):
        sent.append(setpoints.copy())
        if not np.array_equal(setpoints, path[0, 1:]):
            setpoints = setpoints + 0.005 * np.sin(np.linspace(0, 3 * len(sent), 150))[:, None]
        return rig.rollout(q0[None], setpoints[None], dt)[0]

    learner = gar.Learner(gar.FunctionPlant(erratic, command="position"))
    result = learner.solve(gar.Tasks(path, rig.dt), tol=rig.tol, max_trials=4)
    np.testing.assert_array_equal(sent[0], path[0, 1:])
    np.testing.assert_array_equal(result.commands[0], path[0, 1:])


@pytest.mark.parametrize("command", ["position", "torque"])
def test_training_a_late_servo_sends_no_setpoint_far_from_its_tasks(command):
    """Called a torque, the command is the setpoint's offset from the start."""
    furthest = []

    def servo(q0, commands, dt):
        offsets = commands - q0 * (command == "position")
        furthest.append(np.abs(offsets).max())
        return q0 + lfilter([*[0] * 8, 0.04], [1, -1.6, 0.64], offsets, axis=0)

    plant = gar.FunctionPlant(servo, command=command)
    tasks = gar.random_tasks(plant, 15, seed=0, centre=[-1.5], span=0.3, dt=0.002)
    library = gar.Learner(plant).fit(tasks[:10]).library
    assert gar.solve(plant, tasks[10:], library, tol=1e-3).converged.all()
    assert max(furthest) < 0.8


def test_a_first_command_starts_the_search(arm, library, tasks):
    plant = BlackBox(arm, repeatable=True)
    known = gar.solve(arm, tasks[0], library, tol=1e-4).commands
    assert gar.Learner(plant).solve(tasks[0], first_commands=known).trials[0] == 1


def test_a_long_slow_trial_under_feedback_gets_no_kick():
    robot = load_arm("Panda", feedback=True)
    task = gar.random_tasks(robot, 1, seed=1, steps=10_000, duration=10.0)
    search = gar.Search(task, torque_limit=robot.torque_limit, feedback=robot.feedback, tol=1e-3)
    for _ in range(3):
        trial = search.ask()
        search.tell(robot.rollout(trial.q0, trial.commands, trial.dt, reference=trial.reference))
        assert (np.abs(trial.commands) < 0.6 * robot.torque_limit).all()
        assert np.abs(trial.commands[..., 2]).max() < 8  # gravity needs 4 N m there


@pytest.fixture(scope="module")
def muscles():
    arm = gar.MuscleArm()
    learner, tasks = gar.Learner(arm), gar.random_tasks(arm, 12, seed=1)
    return arm, tasks, learner.solve(tasks), learner.library


def test_muscles_are_learned_from_nothing(muscles):
    arm, tasks, result, _ = muscles
    assert result.converged.all()
    assert np.median(result.trials[4:]) <= 4
    assert 0 <= result.commands.min() <= result.commands.max() <= 1
    assert (rmse(arm.rollout(tasks.start, result.commands, tasks.dt), tasks.targets) <= 0.01).all()


def test_muscles_spend_little_effort_unless_told_to_co_contract(muscles):
    arm, tasks, _, library = muscles
    plain = gar.solve(arm, tasks[-1], library)
    stiff = gar.Learner(arm, library=library).solve(tasks[-1], co_contraction=0.1)
    assert stiff.converged.all()
    assert stiff.commands.mean() > 2 * plain.commands.mean()
    q, v, active = arm.rollout(
        tasks.start[-1], plain.commands[0], tasks.dt, velocities=True, activations=True
    )
    pulls = arm.moment_arms(q) * arm.muscle_forces(q, v, np.ones(6))[:, None]
    least = [
        lsq_linear(np.vstack([pull, 1e-2 * np.eye(6)]), np.pad(pull @ a, (0, 6)), (0, 1)).x
        for pull, a in zip(pulls, active, strict=True)
    ]
    assert np.linalg.norm(active) < 2 * np.linalg.norm(least)


def test_a_long_log_still_shows_how_slowly_muscles_let_go(muscles):
    arm, _, _, library = muscles
    tasks = gar.random_tasks(arm, 300, seed=2)
    result = gar.solve(arm, tasks, library, max_trials=1)
    model = gar.Library.for_plant(arm).add(result.commands, result.trajectories, tasks.dt).model
    assert 0.04 <= model.release <= 0.1  # 50 ms over (0.5 + 1.5 a), less the rise
    assert model.lag <= 0.02


def test_the_additive_method_combines_synergies_within_the_bounds(muscles):
    arm, tasks, _, library = muscles
    result = gar.solve(arm, tasks[:3], library, method="additive", max_trials=200)
    assert 0 <= result.commands.min() <= result.commands.max() <= 1
    assert (result.rmse < 0.5 * result.errors[:, 0]).all()


def test_a_library_learned_without_a_field_reaches_in_one(arm, library, tasks):
    assert gar.solve(
        gar.TwoLinkArm(field=FIELD), gar.centre_out_tasks(arm), library
    ).converged.all()
    mild = gar.solve(gar.TwoLinkArm(field=[[0, 3], [-3, 0]]), tasks[:100], library)
    assert mild.converged.all()
    assert np.median(mild.trials) <= 4


@pytest.mark.parametrize("name", ["panda", "iiwa14", "xarm7"])
def test_menagerie_arms_follow_eight_movements_to_a_milliradian(data, name):
    plant = gar.MujocoPlant(data / "menagerie" / name / f"{name}.xml", command="actuators")
    tasks = gar.random_tasks(plant, 8, seed=1)
    result = gar.Learner(plant).solve(tasks, tol=1e-3)
    assert result.converged.all()
    assert result.trials.sum() <= 20
    state, path = plant.initial_data(tasks.start[-1]), [tasks.start[-1]]
    for state.ctrl[:7] in result.commands[-1]:
        mujoco.mj_step(plant.model, state, round(tasks.dt / plant.model.opt.timestep))
        path.append(state.qpos[:7].copy())
    assert rmse(np.array(path), tasks.targets[-1]) == pytest.approx(result.rmse[-1])


def test_a_movement_beyond_a_servos_strength_spoils_no_later_one(data):
    plant = gar.MujocoPlant(data / "menagerie" / "xarm7" / "xarm7.xml", command="actuators")
    paths = gar.random_tasks(plant, 6, seed=1).targets.copy()
    hurried = np.minimum(3 * np.arange(101), 100)
    paths[2] = paths[2, hurried]
    result = gar.Learner(plant).solve(gar.Tasks(paths, plant.dt), tol=1e-3)
    assert result.converged.tolist() == [True, True, False, True, True, True]
    assert result.trials[3:].max() <= 4
