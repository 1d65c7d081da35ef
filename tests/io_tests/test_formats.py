"""Each binary format, written by its own library, gives the movement that went in."""

import gc
import json
import sys
from datetime import datetime, timedelta

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gar.io import read_log, read_table, read_tasks

T = np.arange(61) / 30
Q = np.column_stack([1 + np.sin(3 * T), np.cos(2 * T)])


def test_c3d_with_an_occlusion(tmp_path):
    content = pytest.importorskip("ezc3d").c3d()
    point = content["parameters"]["POINT"]
    point["RATE"]["value"], point["UNITS"]["value"] = [30], ["mm"]
    point["LABELS"]["value"] = ["Elbow", "Hand"]
    hand = np.c_[Q, T + 1]
    content["data"]["points"] = np.ones((4, 2, 61))
    content["data"]["points"][:3, 1] = 1000 * hand.T
    content["data"]["points"][:3, 1, 20] = np.nan
    content.write(path := str(tmp_path / "a.c3d"))
    with pytest.raises(ValueError, match=r"row 20.*Hand.x.*max_gap="):
        read_tasks(path, columns="hand")
    tasks = read_tasks(path, columns="hand", max_gap=0.1)
    assert (tasks.space, tasks.dt) == ("cartesian", 1 / 30)
    assert_allclose(tasks.targets[0], hand, atol=1e-4)


@pytest.mark.parametrize(
    "names", [["elbow.pos", "shoulder.pos"], {"motors": ["elbow", "shoulder"]}]
)
def test_lerobot_episodes(tmp_path, names):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    states = np.degrees(np.vstack([Q, Q[:31]])).tolist()
    columns = {
        "action": pa.array(states, pa.list_(pa.float32())),
        "observation.state": pa.array(states, pa.list_(pa.float32(), 2)),
        "observation.image": [{"bytes": b"\0", "path": ""}] * 92,
        "timestamp": np.r_[T, T[:31]].astype(np.float32),
        "episode_index": [4] * 61 + [5] * 31,
    }
    (path := tmp_path / "data/chunk-000/file-000.parquet").parent.mkdir(parents=True)
    pq.write_table(pa.table(columns), path)
    assert_allclose(read_tasks(path, unit="deg").targets[0], Q, atol=1e-6)
    (tmp_path / "meta").mkdir()
    features = {name: {"names": names} for name in ("action", "observation.state")}
    (tmp_path / "meta/info.json").write_text(json.dumps({"features": features}))
    tasks = read_tasks(path, unit="deg").for_joints(["shoulder", "elbow"])
    assert (tasks.names.tolist(), tasks.steps.tolist(), tasks.dt) == (["4", "5"], [60, 30], 1 / 30)
    assert_allclose(tasks.targets[0], Q[:, ::-1], atol=1e-6)
    run = read_log(
        path, unit="deg", command_unit="deg", episode=5, joint_names=["shoulder", "elbow"]
    )
    assert_allclose(run.commands, run.positions[:-1])


def test_parquet_with_dates_and_text(tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    stamps = pa.array(1_800_000_000 * 10**9 + np.arange(61) * 10**7, pa.timestamp("ns", "UTC"))
    columns = {"time": stamps, "task": ["reach"] * 61, "q1": Q[:, 0], "q2": Q[:, 1]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    tasks = read_tasks(tmp_path / "a.parquet", unit="rad")
    assert (tasks.names.tolist(), tasks.dt) == (["reach"], 0.01)
    assert_allclose(tasks.targets[0], Q)


def test_workbooks(tmp_path):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Notes on the recording"])
    sheet = book.create_sheet("Run 1")
    for row in ["Trial 3"], [], [None, "time", "q1 [rad]", "q2 [rad]"]:
        sheet.append(row)
    for at, q in enumerate(Q.round(3).tolist()):
        sheet.append([None, datetime(2026, 5, 1) + timedelta(milliseconds=10 * at), *q])
    book.save(path := tmp_path / "a.xlsx")
    tasks = read_tasks(path)
    assert tasks.dt == 0.01
    assert_allclose(tasks.targets[0], Q.round(3))
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(ValueError, match=r"'Run 1'.*sheet="):
        read_tasks(path)
    assert read_table(path, sheet="run 1").rows[0] == 4


def test_hdf5(tmp_path):
    with pytest.importorskip("h5py").File(path := tmp_path / "a.hdf5", "w") as file:
        for demo in 10, 2:
            file[f"data/demo_{demo}/qpos"], file[f"data/demo_{demo}/action"] = Q / demo, Q[:-1]
        file.create_dataset("images", (61, 4800, 6400, 3), "u1")  # 5 GB, if it were read
    with pytest.raises(ValueError, match=r"data/demo_2/qpos.*variable="):
        read_tasks(path)
    tasks = read_tasks(path, variable="data/demo_*/qpos", unit="rad", dt=0.02)
    assert_allclose(tasks.targets, [Q / 2, Q / 10])
    run = read_log(path, positions="/data/demo_2/qpos", commands="data/demo_2/action", dt=0.02)
    assert_allclose(run.commands, Q[:-1])


def test_matlab_7_3(tmp_path):
    pytest.importorskip("pymatreader")
    movements = np.array([Q, Q / 2, Q / 3])
    with pytest.importorskip("h5py").File(
        path := tmp_path / "a.mat", "w", userblock_size=512
    ) as file:
        # MATLAB stores by columns, so HDF5 sees the axes of its (61, 2, 3) array reversed.
        file["log/q"], file["log/t"] = movements.transpose(0, 2, 1), T[None]
        for name, kind in ("log", b"struct"), ("log/q", b"double"), ("log/t", b"double"):
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_allclose(read_tasks(path, unit="rad").targets, movements)


@pytest.mark.parametrize("kind", ["bag", "MCAP", "SQLITE3"])
def test_joint_states(tmp_path, kind):
    typesys = pytest.importorskip("rosbags.typesys")
    from rosbags import rosbag1, rosbag2

    if kind == "bag":
        store, path = typesys.get_typestore(typesys.Stores.ROS1_NOETIC), tmp_path / "a.bag"
        writer, serialize, sequence = rosbag1.Writer(path), store.serialize_ros1, [0]
    else:
        store, path = typesys.get_typestore(typesys.Stores.ROS2_JAZZY), tmp_path / "run"
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[kind])
        serialize, sequence = store.serialize_cdr, []
    state, types = "sensor_msgs/msg/JointState", store.types

    def publish(link, step, names, q):
        stamp = 1_800_000_000 * 10**9 + step * 10**7
        time = types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9))
        header = types["std_msgs/msg/Header"](*sequence, time, "")
        message = types[state](header, names, np.array(q), np.zeros(0), 2 * np.array(q))
        writer.write(link, stamp + step % 3 * 10**6, serialize(message, state))

    with writer:
        link, other = (writer.add_connection(t, state, typestore=store) for t in ("/states", "/b"))
        for step, q in enumerate(Q):
            order = slice(None, None, -1 if step % 2 else 1)
            publish(link, step, ["elbow", "shoulder"][order], q[order])
            publish(link, step, ["finger"], [0.01])
            publish(other, step, ["head"], [0.0])
    with pytest.raises(ValueError, match=r"/b, /states.*topic="):
        read_tasks(path)
    for given in {path, *path.glob("*.mcap"), *path.glob("*.db3")}:
        tasks = read_tasks(given, topic="states")
        assert (tasks.joint_names, tasks.dt) == (("elbow", "shoulder", "finger"), 0.01)
        assert_allclose(tasks.targets[0, :, :2], Q)
    assert_allclose(read_tasks(path, topic="/states", columns="finger").targets, 0.01)
    run = read_log(path, topic="/states", joint_names=["shoulder", "elbow"])
    assert_allclose(run.commands, 2 * Q[:-1, ::-1])


LIBRARIES = {
    "c3d": ("ezc3d", "c3d"),
    "parquet": ("pyarrow", "parquet"),
    "xlsx": ("python_calamine", "xlsx"),
    "h5": ("h5py", "hdf5"),
    "bag": ("rosbags.highlevel", "ros"),
    "mcap": ("rosbags.highlevel", "ros"),
}


@pytest.mark.filterwarnings("ignore:unclosed file.*mcap")  # rosbags leaves a damaged one open
@pytest.mark.parametrize("suffix", LIBRARIES)
def test_damage_and_a_missing_extra_are_named(tmp_path, monkeypatch, suffix):
    module, extra = LIBRARIES[suffix]
    pytest.importorskip(module)
    (path := tmp_path / f"a.{suffix}").write_bytes(bytes(range(256)) * 4)
    with pytest.raises(ValueError, match=rf"a\.{suffix}.*damaged"):
        read_tasks(path)
    gc.collect()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"\[{extra}\]"):
        read_tasks(path)
