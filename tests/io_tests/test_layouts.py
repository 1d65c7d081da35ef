"""Files as robots' own programs write them, and bags as real systems fill them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gar.io import read_log, read_measurement, read_tasks, write_table

T = np.arange(51) / 500
Q = 1 + np.sin(T[:, None] * np.arange(1, 8))
EPOCH = 1_700_000_000 * 10**9
STATE = "control_msgs/msg/JointTrajectoryControllerState"


def test_a_universal_robots_recording(tmp_path):
    fields = {"target_q": 2, "target_qd": 3, "target_moment": 4, "actual_q": 1, "actual_qd": 5}
    header = " ".join(["timestamp", *(f"{field}_{j}" for field in fields for j in range(6))])
    table = np.column_stack([8000 + T, *(k * Q[:, :6] for k in fields.values())])
    np.savetxt(path := tmp_path / "robot_data.csv", table, header=header, comments="")
    assert_allclose(read_tasks(path).targets[0], Q[:, :6])
    for kind, factor in (None, 2), ("velocity", 3), ("torque", 4):
        run = read_log(path, command=kind)
        assert run.command == (kind or "position")
        assert_allclose(run.commands, factor * Q[:-1, :6])


@pytest.mark.parametrize(("state", "sent"), [("state.", "cmd."), ("", "")])
@pytest.mark.parametrize("kind", ["position", "torque"])
def test_a_franka_log_has_each_command_beside_the_state_that_followed(log, state, sent, kind):
    fields = [f"{state}{f}" for f in ("q", "q_d", "dq_d", "tau_J")]
    fields += [f"{sent}{f}" for f in ("q_d", "dq_d", "tau_J_d")]
    header = ", ".join(f"{field}[{j}]" for field in fields for j in range(7))
    first = "time, success_rate, " if state else "duration, success rate, "
    factors = 1, 2, 3, 4, 5 * (kind == "position"), 0, 5 * (kind == "torque")
    run = read_log(
        log(900 + np.arange(51), T * 0 + 1, *(k * Q for k in factors), header=first + header)
    )
    assert (run.dt, run.command) == (0.001, kind)
    assert_allclose(run.positions, Q)
    assert_allclose(run.commands, 5 * Q[1:])


@pytest.mark.parametrize(
    ("names", "positions", "commands"),
    [
        ("field.name{}", "field.position{}", "field.effort{}"),
        ("field.joint_names{}", "field.actual.positions{}", "field.desired.positions{}"),
    ],
)
def test_a_rostopic_dump(tmp_path, names, positions, commands):
    header = ["%time", "field.header.seq", "field.header.stamp"]
    header += [form.format(k) for form in (names, commands, positions) for k in range(2)]
    stamps = EPOCH + 2_000_000 * np.arange(51)
    rows = [
        [t + k % 3 * 10**5, k, t, "elbow", "shoulder", *2 * q, *q]
        for k, (t, q) in enumerate(zip(stamps.tolist(), Q[:, :2], strict=True))
    ]
    write_table(path := tmp_path / "dump.csv", header, rows)
    run = read_log(path, joint_names=["shoulder", "elbow"])
    assert_allclose(run.positions, Q[:, [1, 0]], atol=1e-5)
    assert_allclose(run.commands, 2 * Q[:-1, [1, 0]], atol=1e-5)
    assert read_tasks(path, columns=header[-2:]).joint_names == ("elbow", "shoulder")
    rows[20][3:5] = "shoulder", "elbow"
    write_table(path, header, rows)
    with pytest.raises(ValueError, match=r"row 22.*the joint changes"):
        read_log(path)


@pytest.fixture
def bag(tmp_path):
    """Write rows of (stamp in ns, {joint: position}), which were received 2 ms apart."""
    typesys = pytest.importorskip("rosbags.typesys")
    from rosbags.rosbag2 import Writer

    def write(rows, fields=None):
        store, kind = typesys.get_typestore(typesys.Stores.ROS2_JAZZY), "sensor_msgs/msg/JointState"
        if fields:
            points = "".join(f"trajectory_msgs/JointTrajectoryPoint {f}\n" for f in fields)
            text, kind = f"std_msgs/Header header\nstring[] joint_names\n{points}", STATE
            store.register(typesys.get_types_from_msg(text, kind))
        types, none = store.types, np.zeros(0)
        point, zero = (
            types["trajectory_msgs/msg/JointTrajectoryPoint"],
            types["builtin_interfaces/msg/Duration"](0, 0),
        )
        with Writer(path := tmp_path / "bag", version=9) as writer:
            link = writer.add_connection("/states", kind, typestore=store)
            for k, (stamp, joints) in enumerate(rows):
                time, q = (
                    types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9)),
                    np.array([*joints.values()]),
                )
                rest = (
                    [point(x, none, none, none, zero) for x in (2 * q, q)]
                    if fields
                    else [q, none, none]
                )
                message = types[kind](types["std_msgs/msg/Header"](time, ""), list(joints), *rest)
                writer.write(link, EPOCH + k * 2_000_000, store.serialize_cdr(message, kind))
        return path

    return write


def ramp(first=EPOCH):
    return [(first + k * 2_000_000, {"a": 0.001 * k}) for k in range(501)]


@pytest.mark.parametrize("fields", [("reference", "feedback"), ("desired", "actual")])
def test_a_controllers_state_is_a_log_of_setpoints(bag, fields):
    run = read_log(bag(ramp(), fields))
    assert (run.command, run.joint_names) == ("position", ("a",))
    assert_allclose(run.positions[:, 0], np.arange(501) / 1000)
    assert_allclose(run.commands, 2 * run.positions[:-1])


def test_a_joint_that_appears_late_does_not_move_the_clock(bag):
    path = bag([(t, q | ({"finger": 0.5} if k >= 300 else {})) for k, (t, q) in enumerate(ramp())])
    for start in 0.2, EPOCH / 1e9 + 0.2:
        q = read_measurement(path, 10, 0.01, joint_names=["a"], start=start)
        assert_allclose(q[:, 0], 0.1 + 0.005 * np.arange(11), atol=1e-6)
    with pytest.raises(ValueError, match=r"finger.*window=\(0.6, 1.0\)"):
        read_tasks(path)


def test_stamps_that_jump_back_are_refused(bag):
    path = bag([(t - 499 * 10**6 * (k >= 250), q) for k, (t, q) in enumerate(ramp())])
    with pytest.raises(ValueError, match=r"row 250.*backward.*time='received'"):
        read_tasks(path)
    assert_allclose(read_tasks(path, time="received").targets.ravel(), np.arange(501) / 1000)


@pytest.mark.parametrize(
    "rows", [ramp(0), [(0, q) for _, q in ramp()]], ids=["from 0", "unstamped"]
)
def test_a_stamp_of_zero(bag, rows):
    assert_allclose(read_tasks(bag(rows)).durations, 1)


def test_a_start_that_fits_both_of_a_bags_clocks_is_refused(bag):
    path = bag(ramp(10**8))
    with pytest.raises(ValueError, match="time='stamp'"):
        read_measurement(path, 10, 0.01, start=0.3)
    for clock, q in ("stamp", 0.1), ("time", 0.15):
        assert read_measurement(path, 10, 0.01, start=0.3, time=clock)[0] == pytest.approx(q)


def test_two_publishers_at_their_own_rates_and_delays(bag):
    rows = [
        (t, q) if k % 4 else (t - 5 * 10**6, {"b": q["a"] - 0.0025})
        for k, (t, q) in enumerate(ramp())
    ]
    path = bag(rows)
    measured = read_measurement(path, 50, 0.01, start=EPOCH / 1e9 + 0.1)
    for q in read_tasks(path, columns=["a", "b"]).targets[0], measured:
        assert_allclose(q[:, 0], q[:, 1], atol=1e-9)
        assert q[-1, 0] - q[0, 0] > 0.249


def test_the_angles_of_a_c3d_file_have_their_own_unit(tmp_path):
    content = pytest.importorskip("ezc3d").c3d()
    point = content["parameters"]["POINT"]
    point["RATE"]["value"], point["UNITS"]["value"] = [100], ["mm"]
    point["LABELS"]["value"] = ["Knee", "KneeAngles", "KneeMoment"]
    for kind, unit in ("Angle", "deg"), ("Moment", "Nmm"):
        content.add_parameter("POINT", f"{kind.upper()}S", [f"Knee{kind}" + "s" * (unit == "deg")])
        content.add_parameter("POINT", f"{kind.upper()}_UNITS", [unit])
    content["data"]["points"] = np.full((4, 3, 11), 30.0)
    content.write(path := str(tmp_path / "gait.c3d"))
    assert_allclose(read_tasks(path, columns=["Knee.x", "KneeAngles.x"]).start, [[0.03, np.pi / 6]])
    with pytest.raises(ValueError, match="in nmm"):
        read_tasks(path, columns="KneeMoment")


@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_durations_in_parquet(tmp_path, unit):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    times = (10 * np.arange(51)).astype("m8[ms]").astype(f"m8[{unit}]")
    pq.write_table(pa.table({"time": times, "q1 [rad]": Q[:, 0]}), tmp_path / "a.parquet")
    assert read_tasks(tmp_path / "a.parquet").dt == 0.01
