"""A column's role comes from an option, a format or an exact name. Anything else is refused."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gar
from gar.io import read_log, read_measurement, read_tasks

T = np.arange(41) / 100
Q = np.array([0.5, 1.0, 1.5]) + np.sin(T[:, None] * [3, 4, 5]) / 4
U = 1.02 * Q + 0.01  # setpoints, as like the positions as a servo's are
JOINTS = [
    ("q1", "q2", "q3"),
    ("x", "y", "z"),
    ("swivel", "travel", "level"),
    ("S", "U", "T"),
    ("wrist_1_joint", "wrist_2_joint", "elbow_joint"),
]
SPELLINGS = ["{}", "{}_pos", "{} position", "{}_actual", "meas_{}", "enc{k}", "pos{k}"]
COMMANDS = ["{} cmd", "{}_torque", "setpoint_{}", "tau{k}", "u{k}", "{}_demand", "out{k}"]
BESIDE = ["{}_sp", "{}_error", "{}_soll", "ref_{}", "{} target", "{}_vel", "vel{k}", "ch{k}"]
STRAYS = ["temperature", "cycle time [ms]", "load [kg]", "frame", "torque_limit", "pos_error [rad]"]


@st.composite
def tables(draw):
    """The joints, and shuffled columns as (name, role, joint, values)."""
    joints = draw(st.sampled_from(JOINTS))
    unit = draw(st.sampled_from(["", " [rad]"]))
    columns = [("time", "time", None, T)]
    families = [("position", draw(st.sampled_from(SPELLINGS)) + unit, Q)]
    if draw(st.booleans()):
        families.append(("command", draw(st.sampled_from(COMMANDS)), U))
    for form in draw(st.lists(st.sampled_from(BESIDE), max_size=2, unique=True)):
        families.append(("other", form + unit * ("vel" not in form), U + 0.3))
    for role, form, values in families:
        columns += [(form.format(j, k=k + 1), role, k, values[:, k]) for k, j in enumerate(joints)]
    for name in draw(st.lists(st.sampled_from(STRAYS), max_size=2, unique=True)):
        columns.append((name, "other", None, 2 + T))
    spell = draw(st.sampled_from([str, str.upper, " {} ".format]))
    return joints, [(spell(name), *rest) for name, *rest in draw(st.permutations(columns))]


def test_shuffled_renamed_and_added_columns_are_read_rightly_or_refused(log):
    outcomes = []

    def joints_of(values):
        """Which joint each column is, if they are just the three positions."""
        order = np.abs(values[0][:, None] - Q[0]).argmin(axis=1)
        assert sorted(order) == [0, 1, 2]
        assert_allclose(values, Q[:, order])
        return order

    @settings(max_examples=300)
    @given(tables(), st.booleans())
    def check(table, known):
        joints, columns = table
        path = log(*(c[3] for c in columns), header=",".join(c[0] for c in columns))
        options = {"joint_names": joints if known else (), "unit": "rad"}
        for read in read_tasks, read_log, read_measurement:
            try:
                found = read(path, *[40, 0.01] * (read is read_measurement), **options)
            except gar.InputError as error:
                found = error
            outcomes.append(not isinstance(found, gar.InputError))
            if isinstance(found, gar.InputError):
                assert found.options
            elif read is read_tasks:
                order = joints_of(found.targets[0])
                own = {c[2]: c[0] for c in columns if c[1] == "position"}
                assert all(n in own[k] for n, k in zip(found.joint_names, order, strict=True))
            else:
                order = joints_of(found.positions if read is read_log else found)
                assert not known or order.tolist() == [0, 1, 2]
                if read is read_log:
                    assert_allclose(found.commands, U[:-1, order])

    check()
    assert 0.15 < np.mean(outcomes) < 0.85


@pytest.mark.parametrize(
    ("header", "names", "crossed"),
    [
        ("q2,q1,tau2,tau1", ("q1", "q2"), False),
        ("pos0,pos1,u2,u1", ("pos0", "pos1"), True),
        ("y [m],x [m],y cmd [m],x cmd [m]", ("x", "y"), False),
        ("shoulder,elbow,elbow torque,shoulder torque", ("shoulder", "elbow"), True),
        ("pan,tilt,cmd_tilt,cmd_pan", ("pan", "tilt"), True),
        ("arm [rad],swivel [rad],tau1,tau2", ("arm", "swivel"), False),
        ("S [rad],U [rad],tau1,tau2", ("S", "U"), False),
    ],
)
def test_commands_stay_with_their_joints(log, header, names, crossed):
    run = read_log(log(T, Q[:, :2], Q[:, [1, 0] if crossed else [0, 1]], header=f"t,{header}"))
    assert run.joint_names == names
    assert_allclose(run.commands, run.positions[:-1])


def test_listed_commands_follow_their_positions_into_the_joints_order(log):
    path = log(T, Q[:, :2], U[:, :2], header="t,b,a,left,right")
    options = {"positions": ["b", "a"], "commands": ["left", "right"], "joint_names": ["a", "b"]}
    assert_allclose(read_log(path, **options).commands, U[:-1, [1, 0]])
    assert_allclose(read_log(path, command="signal", **options).commands, U[:-1, :2])
    with pytest.raises(gar.InputError, match=r"positions=\['b', 'a'\]"):
        read_log(path, **options | {"positions": None})


def test_signals_need_not_be_as_many_as_the_outputs_nor_in_their_units(log):
    path = log(T, Q[:, :2], U, header="t,level [mm],load [N],u3,u1,u2")
    run = read_log(path, positions=["level", "load"], unit="raw", command="signal")
    assert_allclose(run.commands, U[:-1, [1, 2, 0]])
    assert_allclose(run.positions, Q[:, :2] * [1e-3, 1])


@pytest.mark.parametrize(
    ("name", "options", "factor"),
    [
        ("setpoint", {}, np.pi / 180),
        ("cmd", {"command": "position"}, np.pi / 180),
        ("cmd", {"command": "velocity"}, np.pi / 180),
        ("cmd [rpm]", {}, np.pi / 30),
        ("cmd [rad]", {}, 1),
        ("cmd", {"command": "torque"}, 1),
        ("cmd", {"command_unit": "raw"}, 1),
        ("tau", {}, 1),
    ],
)
def test_setpoints_and_speeds_share_their_positions_unit(log, name, options, factor):
    run = read_log(log(T, Q[:, 0], U[:, 0], header=f"t,pos,{name}"), unit="deg", **options)
    assert_allclose(run.commands, factor * U[:-1, :1])


def test_a_command_of_unknown_kind_is_refused_beside_degrees(log):
    with pytest.raises(gar.InputError, match="no unit") as caught:
        read_log(log(T, Q[:, 0], U[:, 0], header="t,pos,cmd"), unit="deg")
    assert caught.value.options == {"command": "position", "command_unit": None}


@pytest.mark.parametrize("header", ["a,b,a_actual,b_actual", "a_sp,b_sp,pv1,pv2", "a,b,enc1,enc2"])
def test_logged_setpoints_are_no_measurement(log, header):
    path = log(T, np.vstack([Q[0], U[:-1]])[:, :2], Q[:, :2], header=f"t,{header}")
    options = {"joint_names": ["a", "b"], "sent": U[:-1, :2]}
    with pytest.raises(gar.InputError) as caught:
        read_measurement(path, 40, 0.01, **options)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.path, error.names) == (str(path), ("t", *header.split(",")))
    assert_allclose(read_measurement(path, 40, 0.01, **options, **error.options), Q[:, :2])


@pytest.mark.parametrize("late", [0, 7e-4])
def test_signals_that_take_turns_in_the_rows(log, late):
    rows = np.full((len(T), 3, 4), np.nan)
    for k, signal in enumerate([2 * T, 1 + T + late, 2 - T - 2 * late]):
        rows[:, k, 0], rows[:, k, k + 1] = T + k * late, signal
    path = log(rows.reshape(-1, 4), header="t,u,q1,q2")
    run, tasks = read_log(path, command="signal"), read_tasks(path, unit="rad")
    for q, dt in (run.positions, run.dt), (tasks.targets[0], tasks.dt):
        assert dt == pytest.approx(0.01, rel=0.01)
        assert_allclose(q.sum(axis=1), 3)
        assert_allclose(np.diff(q[:, 0]), dt)
    assert_allclose(run.commands[:, 0], 2 * (run.positions[:-1, 0] - 1), atol=2e-3)


@given(st.lists(st.sampled_from([0, 0.4, 1.2, 1.5]), min_size=2, max_size=12))
def test_resampled_waypoints_stay_between_their_neighbours(tmp_path_factory, points):
    path = tmp_path_factory.mktemp("waypoints") / "q.npz"
    np.savez(path, t=np.arange(len(points)) / 2, q=points)
    q = read_tasks(path, unit="rad", dt=0.01, keep_leaps=True).targets[0, :, 0]
    assert min(points) <= q.min() <= q.max() <= max(points)
    assert np.abs(np.diff(q)).sum() == pytest.approx(np.abs(np.diff(points)).sum())


def test_a_finely_sampled_peak_keeps_its_acceleration(log):
    t = np.arange(201) / 100
    q = read_tasks(log(t, np.sin(3 * t)), dt=0.002).targets[0, :, 0]
    assert_allclose(np.diff(q, 2) / 0.002**2, -9 * q[1:-1], atol=0.02)


@pytest.mark.parametrize("text", ['{"t": [0, 1]}', '[\n {\n "t": 0}]', "[[0, 1],\n[1, 2]]"])
def test_json_is_named(tmp_path, text):
    (path := tmp_path / "run.log").write_text(text)
    with pytest.raises(gar.InputError, match="JSON"):
        read_log(path)
