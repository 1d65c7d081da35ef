"""Whole raw logs as a library, against plain least squares."""

import numpy as np
import pytest
from scipy import signal
from scipy.io import loadmat

import gar

PENDULUM = "060143", "060245", "060329", "060440"


def first_command_errors(logs, held_out, dt, cutoff):
    """Of gar and of least squares, over the spread of the command that was really sent."""
    low_pass = signal.butter(4, cutoff, fs=1 / dt, output="sos")

    def smooth(values):
        return signal.sosfiltfilt(low_pass, values, axis=0)

    def regressors(q):
        v = np.gradient(q, dt, axis=0)
        parts = q[:, :1] ** 0, q, v, np.gradient(v, dt, axis=0), np.sign(v), np.sin(q), np.cos(q)
        return np.hstack(parts)

    library = gar.Library()
    for q, u in logs:
        library.add(u[:-1], q, dt)
    design = np.vstack([regressors(smooth(q)) for q, _ in logs])
    weights = np.linalg.lstsq(design, np.vstack([smooth(u) for _, u in logs]), rcond=None)[0]
    q, u = map(smooth, held_out)
    steps = round(1 / dt)
    rows = np.arange(steps // 3, len(q) - 2 * steps, steps)[:, None] + np.arange(steps + 1)
    tasks = gar.Tasks(q[rows], dt, v0=np.gradient(q, dt, axis=0)[rows[:, 0]])
    ours = gar.Search(tasks, library, torque_limit=np.inf, cautious=False).ask().commands
    sent, plain = u[rows[:, :-1]], (regressors(q) @ weights)[rows[:, :-1]]
    misses = (np.sqrt(np.square(guess - sent).mean(axis=(0, 1))) for guess in (ours, plain))
    return [(miss / sent.std(axis=(0, 1))).mean() for miss in misses]


@pytest.mark.parametrize("held_out", PENDULUM)
def test_three_pendulum_logs_predict_the_fourth(data, held_out):
    logs = {}
    for name in PENDULUM:
        file = data / "double_pendulum" / f"20220812-{name}-PM_measured.csv"
        time, *columns = np.loadtxt(file, delimiter=",", skiprows=1).T
        even = np.transpose([np.interp(np.arange(0, time[-1], 0.005), time, x) for x in columns])
        logs[name] = even[:, :2], even[:, 4:6]
    last = logs.pop(held_out)
    ours, plain = first_command_errors(logs.values(), last, 0.005, 6)
    assert ours < plain


def test_a_linear_axis_log_predicts_another(data):
    files = (loadmat(data / "emps" / f"DATA_EMPS{end}.mat") for end in ("", "_PULSES"))
    first, second = ((file["qm"], file["vir"] * file["gtau"]) for file in files)
    ours, plain = first_command_errors([first], second, 0.001, 40)
    assert ours < plain


@pytest.mark.parametrize("jitter", [0, 0.2])
def test_a_simulated_pendulum_log_with_a_jittery_clock_travels_to_other_postures(jitter):
    arm = gar.Robot.planar([0.3, 0.2], [0.6, 0.6], gravity="on", damping=0.05, home=[-np.pi / 2, 0])
    rng, t = np.random.default_rng(0), 0.005 * np.arange(4001)

    def log(bias):
        waves = np.sin(t[:-1, None, None] * rng.uniform(1, 9, (6, 2)) + rng.uniform(0, 6, (6, 2)))
        torques = waves.sum(axis=1) * [0.15, 0.04] + bias
        q, late = arm.rollout(arm.home, torques, 0.005), t + 0.005 * jitter * rng.normal(size=4001)
        return np.transpose([np.interp(late, t, x) for x in q.T]), np.vstack([torques, torques[-1]])

    ours, plain = first_command_errors([log([0.8, 0.2])], log([-0.8, -0.2]), 0.005, 6)
    assert ours < plain


def test_one_long_log_solves_new_movements():
    plant, rng = gar.LinearPlant([1.0], damping=2.0), np.random.default_rng(0)
    phases = 0.01 * np.arange(3000)[:, None] * rng.uniform(1, 25, 60) + rng.uniform(0, 6, 60)
    torques = np.sin(phases).sum(axis=1, keepdims=True)
    library = gar.Library().add(torques, plant.rollout([0.0], torques, 0.01), 0.01)
    result = gar.solve(plant, gar.random_tasks(plant, 5, seed=0), library)
    assert result.converged.all()
    assert result.trials.max() <= 2


@pytest.mark.parametrize("axes", ["zyyyzy", "zyzy"])
def test_one_log_of_an_arm_predicts_another_whatever_its_signs_zeros_and_gains(tmp_path, axes):
    rng, n, t = np.random.default_rng(0), len(axes), 0.01 * np.arange(2001)
    links = "".join(
        f'<link name="l{i + 1}"><inertial><origin xyz=".1 .05 0"/><mass value="{8 / (i + 1)}"/>'
        '<inertia ixx=".02" iyy=".02" izz=".02" ixy="0" ixz="0" iyz="0"/></inertial></link>'
        f'<joint name="j{i}" type="continuous"><parent link="l{i}"/><child link="l{i + 1}"/>'
        f'<origin xyz=".2 0 .1"/><axis xyz="0 {axis == "y":d} {axis == "z":d}"/></joint>'
        for i, axis in enumerate(axes)
    )
    (urdf := tmp_path / "arm.urdf").write_text(f'<robot name="r"><link name="l0"/>{links}</robot>')
    arm = gar.Robot.from_urdf(urdf, armature=0.2, damping=1.0, friction=1.0)
    signs, zeros, gains = rng.choice([-1, 1], n), rng.uniform(-3, 3, n), rng.uniform(0.5, 2, n)

    def log():
        phases = np.outer(t, 0.25 * np.arange(1, 13))[..., None] + rng.uniform(0, 6, (12, n))
        v = np.gradient(q := 0.25 * np.sin(phases).sum(axis=1), 0.01, axis=0)
        u = arm.inverse_dynamics(q, v, np.gradient(v, 0.01, axis=0))
        u = (u[1:] + u[:-1]) / 2 + 0.05 * rng.normal(size=(2000, n))
        return signs * gains * u, signs * q + zeros + 2e-5 * rng.normal(size=q.shape), 0.01

    assert gar.Library().add(*log()).prediction_error(*log()).max() < 0.15
