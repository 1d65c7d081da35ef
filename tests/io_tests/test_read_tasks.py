import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.io import savemat

from gar.io import read_tasks

T = np.arange(101) * 0.01
Q = np.column_stack([np.sin(3 * T), np.cos(2 * T)])


@pytest.mark.parametrize(
    ("t", "q", "message"),
    [
        ([0, 0.01, 0.01, 0.02], [1, 1, 1, 1], "row 4.*repeated"),
        ([0, 0.02, 0.01], [1, 1, 1], "row 4.*backward"),
        (T[:4], [3.10, 3.13, -3.13, -3.10], "row 4.*unwrap="),
        (T[:3], [0, 45, 90], "degrees.*unit="),
        ([0, 10, 20], [1, 1, 1], "time_unit="),
        ([0, 0.01, 0.02, 0.03, 2], [1] * 5, "row 6.*max_gap="),
    ],
)
def test_doubts_name_their_option(log, t, q, message):
    with pytest.raises(ValueError, match=message):
        read_tasks(log(t, q))


def test_unwrapping(log):
    tasks = read_tasks(log(T[:4], [3.10, 3.13, -3.13, -3.10]), unwrap=True)
    assert_allclose(tasks.targets[0, 2, 0], 2 * np.pi - 3.13)


@pytest.mark.parametrize("dt", [None, 0.03])
def test_uneven_times_keep_the_velocity(log, dt):
    t = np.array([0, 0.1, 0.2, 0.31, 0.41])
    tasks = read_tasks(log(t, 2 * t), dt=dt)
    assert_allclose(np.diff(tasks.targets[0, :, 0]) / tasks.dt, 2)
    assert_allclose(tasks.v0, [[2]])


@pytest.mark.parametrize(("duration", "steps"), [(0.14, 14), (0.29, 29), (2.99, 299), (6.0, 600)])
def test_duration_rescales(log, duration, steps):
    tasks = read_tasks(log(T, T), duration=duration, dt=0.01)
    assert_allclose(tasks.targets[0, :, 0], np.linspace(0, 1, steps + 1), atol=1e-12)


@pytest.mark.parametrize("samples", [11, 21, 101, 1001])
def test_only_a_window_of_a_reach_starts_moving(log, samples):
    t = np.linspace(0, 1, samples)
    path = log(t, 10 * t**3 - 15 * t**4 + 6 * t**5)
    assert read_tasks(path).v0 is None
    assert_allclose(read_tasks(path, window=(0.3, 1)).v0, [[1.323]], rtol=2 / samples)
    assert read_tasks(path, window=(0.5, 1), initial="rest").v0 is None
    assert_allclose(read_tasks(path, window=(0.5, 1), initial="moving").v0, [[1.875]], rtol=0.15)


def test_smoothing_removes_ripple_without_lag(log):
    tasks = read_tasks(log(T, Q[:, 0] + 0.05 * np.sin(60 * np.pi * T)), smooth=6)
    assert_allclose(tasks.targets[0, :, 0], Q[:, 0], atol=3e-3)


def test_long_format_with_stated_units(log):
    header = "task,time_ms,shoulder [deg],lift (mm)"
    tasks = read_tasks(log([0, 0, 0, 1, 1], [0, 10, 20, 0, 10], [90] * 5, [5] * 5, header=header))
    assert (tasks.steps.tolist(), tasks.dt, tasks.space) == ([2, 1], 0.01, "joint")
    assert_allclose(tasks.targets[1, 0], [np.pi / 2, 0.005])


def test_in_degrees_leaves_translations_alone(tmp_path):
    (path := tmp_path / "a.mot").write_bytes(SAMPLES["mot"])
    assert_allclose(read_tasks(path).targets[0, 0], [np.pi / 2, 0.5])


def test_arrays_of_each_format_agree(tmp_path):
    np.savez(tmp_path / "a.npz", t=T, q=Q)
    savemat(tmp_path / "b.mat", {"log": {"time": T, "q": Q.T}})
    np.save(tmp_path / "c.npy", [Q[:51], Q[:51]])
    tasks = read_tasks(sorted(tmp_path.iterdir()), unit="rad", dt=0.01)
    assert tasks.names.tolist() == ["a", "b", "c:0", "c:1"]
    for path, steps in zip(tasks.targets, [100, 100, 50, 50], strict=True):
        assert_allclose(path[: steps + 1], Q[: steps + 1])


@pytest.mark.parametrize("dt", [0.001, 0.01, 0.04])
def test_via_points_and_windows_survive_resampling(log, dt):
    via, window = (np.arange(101) == 29) * 5.0, T >= 0.8
    tasks = read_tasks(
        log(T, Q, window, via, header="t,q1,q2,q2 weight,weight_q1"), unit="rad", dt=dt
    )
    weights, t = tasks.weights[0], dt * np.arange(tasks.steps[0] + 1)
    assert (weights[:, 0].sum(), weights[round(0.29 / dt), 0]) == (5, 5)
    assert_allclose(weights[:, 1], t > 0.8 - 1e-9)


def test_weights_are_found_by_exact_names_or_given(tmp_path, log):
    np.savez(tmp_path / "a.npz", t=T, q=Q, weights=T)
    for path, options in (
        (tmp_path / "a.npz", {}),
        (log(T, Q, T, header="t,q1,q2,Weight", name="b.csv"), {}),
        (log(T, Q, T, header="t,q1,q2,w", name="c.csv"), {"weights": "w"}),
    ):
        assert_allclose(read_tasks(path, unit="rad", **options).weights[0], np.c_[T, T])
    assert read_tasks(log(T, Q, T, header="t,q1,q2,weight [kg]"), unit="rad").weights is None
    for name, option in ("w", "columns="), ("q1 weight", "weights="):
        with pytest.raises(ValueError, match=option):
            read_tasks(log(T, Q, T, header=f"t,q1,q2,{name}"), unit="rad")


def test_a_cycle_is_filtered_and_resampled_without_ends(log):
    path = log(T, np.sin(2 * np.pi * T + 1))
    tasks = read_tasks(path, periodic=True, smooth=10, dt=0.004)
    assert tasks.periodic
    assert_allclose(tasks.targets[0, :, 0], np.sin(np.linspace(1, 1 + 2 * np.pi, 251)), atol=6e-4)
    with pytest.raises(ValueError, match="steps=33"):
        read_tasks(path, periodic=True, dt=0.03)
    with pytest.raises(ValueError, match="does not end where it starts"):
        read_tasks(path, periodic=True, window=(0, 0.9))


def saved(save, *args, **arrays):
    save(file := io.BytesIO(), *args, **arrays)
    return file.getvalue()


SAMPLES = {
    "csv": b"t,q1,q2\n0,0.1,0.2\n0.1,0.2,0.3\n0.2,0.3,0.4\n",
    "mot": b"inDegrees=yes\nendheader\ntime\telbow\tpelvis_tx\n0\t90\t0.5\n0.1\t91\t0.5\n",
    "trc": b"PathFileType\nDataRate\tUnits\n10\tmm\nFrame#\tTime\tA\n\t\tX1\tY1\tZ1\n"
    b"1\t0\t1\t2\t3\n2\t0.1\t2\t3\t4\n",
    "npy": saved(np.save, Q[:5]),
    "npz": saved(np.savez, q=Q[:5], t=T[:5]),
    "mat": saved(savemat, {"q": Q[:5]}),
}


@pytest.mark.parametrize("suffix", SAMPLES)
def test_damage_gives_tasks_or_an_error_naming_the_file(tmp_path, suffix):
    path, whole = tmp_path / f"damaged.{suffix}", SAMPLES[suffix]
    byte = st.integers(0, 255) | st.sampled_from(b',;\t\n"-.e9 ')

    @settings(max_examples=5 if suffix == "mat" else 100)
    @given(st.dictionaries(st.integers(0, len(whole) - 1), byte, max_size=4), st.integers(0, 30))
    def check(changes, cut):
        content = bytes(changes.get(at, old) for at, old in enumerate(whole))
        path.write_bytes(content[: len(content) - cut])
        try:
            tasks = read_tasks(path, unit={"trc": "mm"}.get(suffix, "deg"), duration=1)
        except ValueError as error:
            outcome = path.name in str(error) or "=" in str(error)
        else:
            outcome = np.isfinite(tasks.targets).all()
        assert outcome

    check()


def test_an_unknown_matlab_data_type_is_survived(tmp_path):
    content = bytearray(SAMPLES["mat"])
    content[176] = 0  # the type of the array's data, which SciPy looks up unchecked
    (path := tmp_path / "a.mat").write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        read_tasks(path, unit="rad", dt=0.01)


@pytest.mark.parametrize(
    ("name", "skip", "delimiter", "time", "columns", "unit", "factor"),
    [
        ("double_pendulum/20220812-060143-PM_measured.csv", 1, ",", 0, [1, 2], "rad", 1),
        ("tiago/tiago_position_first3000.csv", 1, ",", 0, [2, 3], "rad", 1),
        ("tathum/par1_trial_0.csv", 0, ",", 0, [2, 3, 4], "mm", 1e-3),
        ("opensim/arm26_InverseKinematics.mot", 12, None, 0, [1, 2], "deg", np.pi / 180),
        ("bmc/walk.trc", 6, None, 1, [2, 3, 4], None, 1e-3),
    ],
)
def test_real_recordings_match_numpy(data, name, skip, delimiter, time, columns, unit, factor):
    t, *raw = np.loadtxt(
        data / name, skiprows=skip, delimiter=delimiter, usecols=[time, *columns]
    ).T
    if name.endswith(".trc"):
        t = np.arange(len(t)) / 150  # its printed times are rounded
    tasks = read_tasks(data / name, time=time, columns=columns, unit=unit)
    grid = t[0] + tasks.dt * np.arange(tasks.steps[0] + 1)
    assert_allclose(grid[-1], t[-1])
    for read, column in zip(tasks.targets[0].T, raw, strict=True):
        assert_allclose(read, np.interp(grid, t, column) * factor, atol=5e-4)


def test_real_paths_without_times(data):
    letter = read_tasks(data / "helloworld/o.npy", unit="cm", duration=0.7, dt=0.007, centre=(0, 1))
    assert letter.targets.shape == (8, 101, 2)
    assert_allclose(letter.targets.min(1) + letter.targets.max(1), [[0, 2]] * 8, atol=1e-12)
    path, options = data / "tathum/demo_data_2d.csv", {"columns": ["x", "y"], "unit": "mm"}
    assert len(read_tasks(path, group=["vision", "par_id"], duration=1, **options)) == 28
    with pytest.raises(ValueError, match=r"row 23.*group="):
        read_tasks(path, duration=1, **options)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tathum/par1_trial_4.csv", "is empty"),
        ("tathum/par1_trial_0.csv", "no header.*columns="),
        ("opensim/std_arm26_InverseDynamics.sto", "torques"),
        ("opensim/arm26_InverseKinematics.mot", "columns="),
    ],
)
def test_real_files_are_refused_with_a_reason(data, name, message):
    with pytest.raises(ValueError, match=message):
        read_tasks(data / name, unit="deg")
