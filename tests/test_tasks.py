import numpy as np
import pytest
from scipy.interpolate import make_interp_spline

import gar


@pytest.mark.parametrize(("duration", "steps"), [(0.14, 14), (0.29, 29), (2.99, 299), (6.0, 600)])
def test_durations_give_whole_steps(arm, duration, steps):
    assert gar.random_tasks(arm, 1, seed=0, duration=duration, dt=0.01).steps == [steps]


def test_random_tasks_are_minimum_jerk_tip_paths_between_the_stated_postures(arm):
    tasks = gar.random_tasks(arm, 200, seed=0, steps=99)
    tips, rest = arm.tip(tasks.targets[0]), [(1, np.zeros(2)), (2, np.zeros(2))]
    spline = make_interp_spline([0, 33, 66, 99], tips[::33], k=5, bc_type=(rest, rest))
    np.testing.assert_allclose(tips, spline(np.arange(100)), atol=1e-11)
    assert np.abs(tasks.targets[:, [0, -1]] - arm.home).max() <= np.pi / 4 + 1e-9
    assert np.abs(np.cos(tasks.targets[..., 1])).max() <= 0.97


def test_the_first_tasks_do_not_depend_on_how_many_are_drawn(arm, tasks):
    np.testing.assert_array_equal(gar.random_tasks(arm, 3, seed=1).targets, tasks.targets[:3])


def test_tasks_own_their_data_and_index_like_a_batch():
    paths = np.arange(24.0).reshape(3, 4, 2)
    tasks = gar.Tasks(paths, 0.1, v0=[1, 2], names=["a", "b", "c"])
    paths[:] = 0
    assert tasks[-1].start.tolist() == [[16, 17]]
    assert tasks[[True, False, True]].names.tolist() == ["a", "c"]
    assert [len(task) for task in tasks] == [1, 1, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"targets": np.zeros(5)}, r"got \(5,\)"),
        ({"targets": np.zeros((1, 2))}, "T >= 1"),
        ({"targets": [[0, 0], [0, np.nan]]}, r"NaN.*\(1, 1\)"),
        ({"targets": [np.zeros((3, 2)), np.zeros((4, 3))]}, r"targets\[1\]"),
        ({"targets": np.ma.masked_equal(np.eye(2), 0)}, "masked"),
        ({"dt": -1}, "dt must be positive"),
        ({"space": "tip"}, "'joint', 'cartesian'"),
        ({"v0": [1, 2, 3]}, "v0 must have shape"),
        ({"start": [1, 2]}, "Cartesian"),
    ],
)
def test_bad_tasks_name_their_cause(change, message):
    with pytest.raises(ValueError, match=message):
        gar.Tasks(**{"targets": np.zeros((5, 2)), "dt": 0.1} | change)
