"""Columns that name their joints are followed by those joints, in whatever order they come."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gar

UR = [f"{name}_joint" for name in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2")]
PANDA = [f"panda_joint{at}" for at in (1, 2, 10, 11, 12)]
SPELLINGS = [
    str,
    str.upper,
    "- {}_position".format,
    "left/{}".format,
    lambda n: n.replace("_joint", "_"),
]


def named(names):
    return gar.Tasks(
        np.tile(np.arange(len(names)), (2, 1)), 0.01, joint_names=names, v0=range(len(names))
    )


@given(st.sampled_from([UR, PANDA]), st.permutations(range(5)), st.sampled_from(SPELLINGS))
def test_any_order_is_undone(joints, order, spell):
    tasks = named([spell(joints[at]) for at in order]).for_joints(joints)
    for values in tasks.targets[0, 1], tasks.start[0], tasks.v0[0]:
        assert_array_equal(values, np.argsort(order))


@pytest.mark.parametrize("names", [["q1", "q0"], ["pos2", "pos3"], ["joint1", "gripper"]])
def test_unrelated_names_change_nothing(names):
    assert (tasks := named(names)).for_joints(["joint1", "wrist_2"]) is tasks


def test_further_joints_are_dropped():
    assert named(["finger", "b", "a"]).for_joints(["a", "b"]).start.tolist() == [[2, 1]]


@pytest.mark.parametrize("names", [["elbow", "wrist"], ["wrist", "shoulder"]])
def test_a_partial_match_out_of_place_is_refused(names):
    with pytest.raises(ValueError, match="not in the place"):
        named(names).for_joints(["shoulder", "elbow"])


def test_solving_learning_and_exporting_follow_the_names(log, arm, library, tasks):
    q, t = tasks.targets[0], np.arange(101) * tasks.dt
    swapped = log(t, q[:, ::-1], header="time,elbow [rad],shoulder [rad]")
    straight = log(t, q, header="time,shoulder [rad],elbow [rad]", name="straight.csv")
    read = gar.read_tasks([swapped, straight])
    result = gar.solve(arm, read, library)
    assert_allclose(result.trajectories, [q, q], atol=0.05)
    assert_array_equal(gar.Search(read, library, torque_limit=20).ask().q0[0], q[0])
    learned = [
        gar.Learner(arm).fit(t).library.torques for t in (read, gar.read_tasks([straight] * 2))
    ]
    assert_array_equal(*learned)
    gar.io.write_result(saved := swapped.with_suffix(".npz"), result, read, arm)
    with np.load(saved) as arrays:
        assert_array_equal(arrays["targets"][0], q)
