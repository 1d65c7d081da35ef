"""Raw logs, and trials measured on another clock."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat

from gar.io import read_log, read_measurement

STEPS, DT = 150, 0.002
GRID = np.arange(STEPS + 1) * DT


def setpoint(t):
    s = np.clip(np.asarray(t)[:, None] / 0.25, 0, 1)
    return 0.11 + np.array([0.06, -0.04]) * s**3 * (10 - 15 * s + 6 * s**2)


def gantry(t):
    """Late by 5 ms, and ringing at 48 Hz."""
    q = setpoint(t - 0.005)
    return q + 0.01 * (q - 0.11) * np.sin(2 * np.pi * 48 * t)[:, None]


SENT = setpoint(GRID[1:])


@pytest.fixture
def trial(log):
    """A logger's file at `rate` Hz, on a clock that reads `begin` when the trial does begin."""

    def write(rate, begin, first=-0.1, last=0.4, phase=0.0, extra=None):
        t = (np.arange(round(first * rate), round(last * rate) + 1) + phase) / rate
        signals = {
            None: ("", np.zeros((len(t), 0))),
            "trigger": (",run", (t >= 0) & (t < 0.3)),
            "held": (",x cmd,y cmd", SENT[np.clip(np.floor(t / DT + 1e-9).astype(int), 0, 149)]),
            "ramped": (",x cmd,y cmd", np.c_[*(np.interp(t, GRID[:-1], u) for u in SENT.T)]),
        }
        names, values = signals[extra]
        return log(t + begin, 1000 * gantry(t), values, header="time,x [mm],y [mm]" + names)

    return write


@pytest.mark.parametrize("rate", [400, 800, 1000, 4000])
@pytest.mark.parametrize(
    ("written", "options"),
    [
        ({"begin": 0, "phase": 0.37}, {}),
        ({"begin": 0, "first": 0, "last": 0.3}, {}),
        ({"begin": 0, "first": 0, "last": 0.31}, {"start": 0}),
        ({"begin": 81.5, "first": 0, "last": 0.3}, {}),
        ({"begin": 81.5, "phase": 0.37}, {"start": 81.5}),
        ({"begin": 0.1, "extra": "trigger"}, {"trigger": "run"}),
        ({"begin": 81.5, "extra": "held"}, {"sent": SENT}),
        ({"begin": 0.1, "extra": "ramped", "phase": 0.37}, {"sent": SENT, "commands": [3, 4]}),
    ],
)
def test_each_way_to_find_the_start(trial, rate, written, options):
    read = read_measurement(trial(rate, **written), STEPS, DT, **options)
    assert_allclose(read, gantry(GRID), atol=6e-6 if rate < 1 / DT else 1e-6, rtol=0)


@pytest.mark.parametrize("phase", [0.1, 0.5, 0.9])
def test_held_commands_time_a_logger_that_is_out_of_step(trial, phase):
    path = trial(733, 12.0, phase=phase, extra="held")
    assert_allclose(read_measurement(path, STEPS, DT, sent=SENT), gantry(GRID), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("begin", "lead"), [(0.1, 0.1), (81.5, 0.1), (0.001, 0.001), (0, 0)])
@pytest.mark.parametrize("tail", [0.001, 0.1])
def test_a_longer_file_must_say_when_the_trial_began(trial, begin, lead, tail):
    with pytest.raises(ValueError, match=r"start=.*trigger=.*commands="):
        read_measurement(trial(1000, begin, -lead, 0.3 + tail), STEPS, DT)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": 0.5}, "but the trial began at"),
        ({"start": 90}, "but the trial began at"),
        ({"sent": SENT[::-1]}, "does not hold the commands"),
        ({"sent": SENT * 0 + 0.11}, "never change"),
        ({"start": 81.5, "trigger": 3}, "one of"),
    ],
)
def test_a_wrong_start_is_refused(trial, options, message):
    with pytest.raises(ValueError, match=message):
        read_measurement(trial(1000, 81.5, extra="held"), STEPS, DT, **options)


def test_a_hold_needs_no_beginning(log):
    path = log(np.arange(400) / 1000 + 5, [0.1] * 400, [0.11] * 400, header="t,x,cmd")
    assert_allclose(read_measurement(path, STEPS, DT, sent=np.full((STEPS, 1), 0.11)), 0.1)


def test_a_last_position_that_is_cut_short_is_left_out(trial):
    (path := trial(1000, 0, last=0.122)).write_text(path.read_text()[:-15])
    assert np.isnan(read_measurement(path, STEPS, DT)[61:]).all()


def test_two_trials_in_one_file_are_refused(log):
    t, twice = np.arange(400) * DT, np.tile(np.pad(SENT, ((25, 25), (0, 0)), "edge"), (2, 1))
    path = log(t + 5, twice, twice, t % 0.4 > 0.05, header="t,x,y,cmd1,cmd2,run")
    with pytest.raises(ValueError, match="more than once"):
        read_measurement(path, STEPS, DT, sent=SENT)
    with pytest.raises(ValueError, match="rises 2 times"):
        read_measurement(path, STEPS, DT, trigger="run")


@pytest.mark.parametrize(
    ("written", "options"),
    [
        ({"begin": 0}, {}),
        ({"begin": 0, "first": 0}, {}),
        ({"begin": 7, "extra": "held"}, {"sent": SENT}),
        ({"begin": 0.1, "extra": "held"}, {"sent": SENT}),
    ],
)
def test_a_file_that_ends_early_is_an_abort(trial, written, options):
    path = trial(1000, last=0.122, **written)
    path.write_text(path.read_text()[:-45])
    read = read_measurement(path, STEPS, DT, **options)
    assert_allclose(read[:61], gantry(GRID[:61]), atol=1e-6, rtol=0)
    assert np.isnan(read[61:]).all()


def test_a_plc_file_with_dates_words_and_joints_in_another_order(tmp_path):
    rows = [
        f"2026-05-01 10:00:00.{k:03};{str(100 <= k < 400).upper()};{y:.9f};{x:.9f}\n"
        for k, (x, y) in enumerate(gantry(np.arange(-100, 400) / 1000))
    ]
    (path := tmp_path / "a.csv").write_text("".join(["Time;Trigger;carriage;bridge\n", *rows]))
    (dated := tmp_path / "b.csv").write_text("".join(["Time;on;q1;q2\n", *rows[100:]]))
    with pytest.raises(ValueError, match="in doubt"):
        read_measurement(dated, STEPS, DT)
    for options in {}, {"start": "2026-05-01T10:00:00.1"}:
        read = read_measurement(path, STEPS, DT, joint_names=["bridge", "carriage"], **options)
        assert_allclose(read, gantry(GRID), atol=1e-9, rtol=0)


def test_a_log_as_a_logger_leaves_it(log):
    t = np.arange(200) / 100
    table = np.c_[t, 1 + np.sin(t), np.cos(t), t**2]
    rough = np.insert(table, 50, table[50], axis=0)
    rough[80:83, 1], rough[120, 1], rough[150, 3] = np.nan, 0, np.nan
    path = log(rough, header="time,pos,vel,tau")
    path.write_text(path.read_text() + "2.0,1.9")
    run = read_log(path, command_scale=2)
    assert (run.dt, run.joint_names) == (0.01, ("pos",))
    assert_allclose(run.positions[:, 0], table[:, 1], atol=1e-6)
    table[149, 3] = table[148, 3]
    assert_allclose(run.commands[:, 0], 2 * table[:-1, 3])


def test_commands_keep_their_impulse_at_a_longer_step(log):
    u = np.random.default_rng(0).normal(size=101)
    run = read_log(log(np.arange(101) / 1000, u * 0, u, header="t,q,u"), dt=0.005)
    assert_allclose(run.commands[:, 0], u[:-1].reshape(20, 5).mean(axis=1))


def test_real_logs(data):
    raw = loadmat(path := data / "emps/DATA_EMPS.mat")
    run = read_log(path, commands="vir", positions="qm", command_scale=raw["gtau"].item())
    assert run.dt == 0.001
    assert_array_equal(run.positions, raw["qm"])
    assert_allclose(run.commands, (raw["vir"] * raw["gtau"])[:-1])

    for path in data.glob("double_pendulum/*.csv"):
        raw, run = np.loadtxt(path, delimiter=",", skiprows=1), read_log(path)
        assert run.dt == pytest.approx(0.005, rel=0.01)
        grid = raw[0, 0] + run.dt * np.arange(len(run.positions))
        assert_allclose(run.positions[:, 1], np.interp(grid, raw[:, 0], raw[:, 2]), atol=2e-3)
        assert_allclose(run.commands.sum(0) * run.dt, np.diff(raw[:, 0]) @ raw[:-1, 5:])

    joints = [f"arm_{at}_joint" for at in range(1, 8)]
    run = read_log(data / "tiago/tiago_position_first3000.csv", commands=[], joint_names=joints)
    assert (run.commands.shape, run.positions.shape) == ((2999, 0), (3000, 7))
