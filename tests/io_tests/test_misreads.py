"""Files that could pass for another movement are read rightly, or refused with a way out."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat
from scipy.spatial.transform import Rotation

import gar
from gar import read_tasks

T = np.arange(101) / 100
EASE = (T**3 * (10 - 15 * T + 6 * T**2))[:, None]
MARKER = np.array([300.0, 350, 900]) + 100 * EASE
Q = np.array([0.5, 1.5]) + [0.4, -0.3] * EASE


def trc(folder, rows, declared=None):
    head = (
        "PathFileType\t4\t(X/Y/Z)\tm.trc\nDataRate\tCameraRate\tNumFrames\tNumMarkers\tUnits\n"
        f"100\t100\t{declared or len(rows)}\t1\tmm\nFrame#\tTime\tA\t\t\n\t\tX1\tY1\tZ1\n\n"
    )
    body = "".join(f"{i + 1}\t{i / 100}\t{x}\t{y}\t{z}\n" for i, (x, y, z) in enumerate(rows))
    (path := folder / "m.trc").write_text(head + body)
    return path


def mot(folder, columns, header="inDegrees=yes"):
    names = "\t".join(["time", *columns])
    table = np.column_stack([T, *columns.values()])
    np.savetxt(path := folder / "a.mot", table, header=f"{header}\nendheader\n{names}", comments="")
    return path


@pytest.mark.parametrize("filler", [0, "", "NaN", -9999, -3.697e28])
def test_a_dropout_is_refused_until_max_gap_bridges_it(tmp_path, filler):
    rows = MARKER.astype(object)
    rows[50:53] = filler
    path = trc(tmp_path, rows)
    for max_gap in None, 0.03:
        with pytest.raises(ValueError, match=r"row 57.*max_gap="):
            read_tasks(path, columns="A", max_gap=max_gap)
    assert_allclose(read_tasks(path, columns="A", max_gap=0.04).targets[0], MARKER / 1e3, atol=1e-5)
    assert read_tasks(path, columns="A", window=(0.6, 1)).steps == 40
    assert read_tasks(path, columns="A", window=(0.51, 1), max_gap=0.1).steps == 49


@pytest.mark.parametrize(("lost", "kept"), [(np.s_[:4], np.s_[4:]), (np.s_[97:], np.s_[:97])])
def test_the_remedies_for_a_dropout_at_an_end_work(tmp_path, lost, kept):
    rows = MARKER.copy()
    rows[lost] = 0
    with pytest.raises(ValueError, match="dropout") as error:
        read_tasks(path := trc(tmp_path, rows), columns="A")
    window = tuple(map(float, re.search(r"window=\((.*), (.*?)\)", str(error.value)).groups()))
    for remedy in {"window": window}, {"max_gap": 0.1}:
        assert_allclose(read_tasks(path, columns="A", **remedy).targets[0], MARKER[kept] / 1e3)
    assert read_tasks(path, columns="A", keep_leaps=True).steps == 100


@pytest.mark.parametrize(("values", "columns"), [(Q, [1]), (Q * 0 + 0.7, [0, 1])])
def test_joints_that_read_zero_for_a_sample(log, values, columns):
    q = values.copy()
    q[40, columns] = 0
    path = log(T, q, header="t,q1,q2")
    with pytest.raises(ValueError, match=r"row 42.*dropout"):
        read_tasks(path, unit="rad")
    assert_allclose(read_tasks(path, unit="rad", max_gap=0.1).targets[0], values, atol=1e-6)


@given(st.integers(0, 999), st.sampled_from([1e-1, 1e-2, 1e-4]))
def test_true_zeros_are_kept(tmp_path_factory, seed, quantum):
    rng = np.random.default_rng(seed)
    q = np.sin(np.maximum(T[:, None] - 0.2, 0) * rng.uniform(1, 20, 3)) * rng.uniform(0, 1, 3)
    q = np.round(q / quantum) * quantum
    np.save(path := tmp_path_factory.mktemp("zeros") / "q.npy", q)
    assert_array_equal(read_tasks(path, unit="rad", dt=0.01).targets[0], q)


def test_a_mistyped_cell_is_not_bridged(log):
    path = log(T, T + 1)
    path.write_text(path.read_text().replace(",1.5\n", ",1.S\n"))
    with pytest.raises(ValueError, match=r"'1.S' is not"):
        read_tasks(path, max_gap=1)


@pytest.mark.parametrize("style", ["%.6f", "%.5e", "%.17g"])
def test_a_last_line_cut_anywhere_never_becomes_a_target(tmp_path, style):
    q = np.c_[np.sin(T), 0.17 + 0.07 * np.cos(3 * T)]
    np.savetxt(path := tmp_path / "a.csv", np.c_[T, q], style, ",", header="t,q1,q2")
    text = path.read_text()
    for cut in range(2, len(text.splitlines()[-1]) + 1):
        path.write_text(text[:-cut])
        try:
            read = read_tasks(path, unit="rad")
        except ValueError as error:
            read = "footer=1" in str(error) and read_tasks(path, unit="rad", footer=1)
        assert_allclose(read.targets[0], q[: read.steps[0] + 1], atol=3e-4)
    path.write_text(text[:-1])
    assert read_tasks(path, unit="rad").steps == 100


def test_headers_that_overstate_their_rows(tmp_path):
    assert read_tasks(trc(tmp_path, MARKER, declared=652), columns="A").steps == 100
    assert read_tasks(mot(tmp_path, {"q": T}, "datarows 200\nnRows=200"), unit="deg").steps == 100


def test_an_opensim_file_that_a_spreadsheet_has_saved(tmp_path):
    head = "".join(f"{line}\t\t\n" for line in ("gait", "nRows=120", "inDegrees=yes", "endheader"))
    body = "time\tpelvis_list\tpelvis_ty\n0\t-4.5\t0.9\n0.01\t-4\t0.9\n0.02\t-3\t0.9\n\t\t\n"
    (path := tmp_path / "a.mot").write_text(head + body)
    assert_allclose(read_tasks(path).targets[0, -1], [np.radians(-3), 0.9])


def test_opensim_puts_only_pure_rotations_in_degrees(tmp_path):
    knee = EASE[:, 0]
    columns = {"knee_angle_r": np.degrees(knee), "knee_angle_r_beta": knee, "pelvis_list": knee}
    path = mot(tmp_path, columns | {"flexion": knee, "slider": knee})
    for unit in None, "deg":
        read = read_tasks(path, columns=list(columns), unit=unit).targets[0, -1]
        assert_allclose(read, [1, 1, np.pi / 180])
    for name, unit in ("flexion", "rad"), ("slider", "m"):
        with pytest.raises(ValueError, match=r"pure rotations.*unit="):
            read_tasks(path, columns=name)
        assert_allclose(
            read_tasks(path, columns=["knee_angle_r", name], unit=unit).targets[0, -1], 1
        )


def test_a_list_of_units_overrules_a_name(log):
    path = log(T, T, T, header="t,x_cm,y_cm")  # of the centre of mass
    with pytest.raises(ValueError, match="list a unit for each"):
        read_tasks(path, unit="m")
    assert_allclose(read_tasks(path, unit=["m", "m"]).targets[0, -1], 1)


@pytest.mark.parametrize("trials", [2, 5, 30])
@pytest.mark.parametrize("times", [{}, {"t": T}])
def test_matlab_puts_trials_last(tmp_path, trials, times):
    movements = Q * np.linspace(1, 2, trials)[:, None, None]
    savemat(path := tmp_path / "a.mat", {"q": movements.transpose(1, 2, 0), **times})
    assert_allclose(read_tasks(path, unit="rad", dt=0.01).targets, movements)


@pytest.mark.parametrize(
    ("name", "order", "axes"),
    [
        ("a.npz", (1, 2, 0), "time,column,movement"),
        ("a.npz", (0, 2, 1), "movement,column,time"),
        ("a.mat", (2, 1, 0), ["columns", "time", "movements"]),
    ],
)
def test_other_orders_of_axes_are_asked_for(tmp_path, name, order, axes):
    movements = Q * np.linspace(1, 2, 5)[:, None, None]
    content = {"q": movements.transpose(order)}
    savemat(tmp_path / name, content) if name == "a.mat" else np.savez(tmp_path / name, **content)
    with pytest.raises(ValueError, match="axes="):
        read_tasks(tmp_path / name, unit="rad", dt=0.01)
    assert_allclose(read_tasks(tmp_path / name, unit="rad", dt=0.01, axes=axes).targets, movements)


def test_many_short_movements_padded_with_nan(tmp_path):
    movements = Q[::4] * np.random.default_rng(0).uniform(1, 2, (200, 1, 1))
    movements[1, 20:] = np.nan
    np.save(tmp_path / "a.npy", movements)
    assert read_tasks(tmp_path / "a.npy", unit="rad", dt=0.01).steps[:3].tolist() == [25, 19, 25]


@pytest.mark.parametrize("hertz", [60, 99, 201])
@pytest.mark.parametrize("timing", [{"dt": 0.01}, {"steps": 200}, {"duration": 1, "dt": 0.005}])
def test_ripple_is_not_aliased(log, hertz, timing):
    t = np.arange(2001) / 1000
    read = read_tasks(log(t, np.sin(2 * t) + 0.02 * np.sin(2 * np.pi * hertz * t)), **timing)
    assert_allclose(read.targets[0, :, 0], np.sin(2 * t[::10]), atol=2e-4)


def test_a_smooth_movement_is_not_filtered(log):
    t = np.arange(2001) / 1000
    assert_allclose(
        read_tasks(log(t, np.cos(9 * t)), dt=0.01).targets[0, :, 0], np.cos(9 * t[::10])
    )


@pytest.mark.parametrize("initial", ["auto", "moving"])
def test_a_path_that_starts_in_motion_gets_no_kick(log, arm, library, initial):
    t = np.arange(201) * 0.005
    points = arm.tip(arm.home) + 0.08 * np.c_[np.cos(2 * np.pi * t), np.sin(2 * np.pi * t)]
    tasks = read_tasks(path := log(t, points, header="t,x [m],y [m]"), initial=initial)
    result = gar.solve(arm, tasks, library)
    assert result.converged.all()
    assert np.abs(result.torques).max() < 2
    gar.io.write_result(saved := path.with_suffix(".npz"), result, tasks, arm)
    with np.load(saved) as arrays:
        q0, v0 = arrays["q0"][0], arrays["v0"][0]
    velocity = (arm.tip(q0 + 1e-6 * v0) - arm.tip(q0)) / 1e-6
    assert_allclose(velocity, [0, 0.16 * np.pi], atol=1e-3)


def test_an_object_beside_the_array_is_left_alone(tmp_path):
    np.savez(path := tmp_path / "a.npz", q=Q, t=T, settings={"gain": 3}, note="first run")
    assert_array_equal(read_tasks(path, unit="rad").targets[0], Q)


def test_a_batch_can_go_on_without_what_is_unreadable(tmp_path, log):
    (empty := tmp_path / "empty.csv").touch()
    files = [empty, log([0, 0, 1], [0, 0.1, 0], [1, 1, 1], header="task,t,q [rad]")]
    with pytest.raises(ValueError, match=r"is empty.*skip_unreadable=True"):
        read_tasks(files)
    with pytest.warns(UserWarning, match="is empty|one sample") as caught:
        assert read_tasks(files, skip_unreadable=True).names.tolist() == ["log:0.0"]
    assert len(caught) == 2


def test_remarks_beside_the_positions_and_a_row_without_a_time(tmp_path):
    text = "t,x,y,Remarks\n-,-,-,\n0,1\xa0000.5,2,ok\n,1001.5,2,\n0.02,1002.5,2,late\n"
    (path := tmp_path / "a.csv").write_text(text, "utf-8")
    with pytest.raises(ValueError, match=r"row 4.*max_gap="):
        read_tasks(path, unit="mm")
    read = read_tasks(path, unit="mm", max_gap=0.1, dt=0.01)
    assert_allclose(read.targets[0, :, 0], [1.0005, 1.0015, 1.0025])


def test_repeated_times_can_be_dropped(log):
    read = read_tasks(log([0, 0.01, 0.01, 0.02], [1, 1.1, 1.1, 1.2]), drop_repeats=True)
    assert_allclose(read.targets[0, :, 0], [1, 1.1, 1.2])


@pytest.mark.parametrize(
    "stamps",
    [
        ["2026-12-31T23:59:59.99Z", "2027-01-01T00:00:00Z", "2027-01-01T01:00:00.010+01:00"],
        ["2026-03-01 08:00:00.000000000", "2026-03-01 08:00:00.010", "2026-03-01 08:00:00.02"],
        ["04.03.2026 10:00:00.00", "04.03.2026 10:00:00.01", "04.03.2026 10:00:00.02"],
        ["9:59:59.99", "10:00:00.00", "10:00:00.01"],
    ],
)
def test_dates_and_times_of_day(tmp_path, stamps):
    rows = [f"{stamp},{q}\n" for stamp, q in zip(stamps, [1, 1.1, 1.2], strict=True)]
    (path := tmp_path / "a.csv").write_text("".join(["Timestamp,q [rad]\n", *rows]))
    read = read_tasks(path)
    assert (read.dt, read.targets.ravel().tolist()) == (0.01, [1, 1.1, 1.2])


def test_poses_with_the_scalar_first_and_flipping_signs(log):
    turns = Rotation.from_rotvec(EASE * [0.5, 0.2, 1.0])
    stored = turns.as_quat()[:, [3, 0, 1, 2]] * np.where(T > 0.4, -1, 1)[:, None]
    path = log(T, stored, MARKER, header="t,qw,qx,qy,qz,x,y,z")
    read = read_tasks(path, unit="mm", dt=0.004)
    assert read.space == "pose"
    assert_allclose(read.targets[0, ::5], np.c_[MARKER / 1e3, turns.as_quat()][::2], atol=1e-9)
    assert np.abs(np.diff(read.targets[0], axis=0)).max() < 0.01


def test_untimed_movements_that_only_a_label_tells_apart_are_not_joined(tmp_path):
    path = tmp_path / "strokes.csv"
    strokes = {"a": 0.0, "b": 0.5}
    rows = [(name, start + 0.01 * k, 0.2) for name, start in strokes.items() for k in range(20)]
    gar.io.write_table(path, ["stroke", "q1 [rad]", "q2 [rad]"], rows)
    with pytest.raises(ValueError, match=r"row 22.*another movement seems to start"):
        gar.read_tasks(path, dt=0.01)
    assert gar.read_tasks(path, dt=0.01, group="stroke").targets.shape == (2, 20, 2)
    assert gar.read_tasks(path, dt=0.01, group=[]).targets.shape == (1, 40, 2)
