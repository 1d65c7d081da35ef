"""Trees and the regressor, against Pinocchio."""

import re
from pathlib import Path

import numpy as np
import pinocchio
import pytest
from arms import random_tree
from hypothesis import given
from hypothesis import strategies as st
from peers.robot import urdf_path

import gar
from gar.plants.rigid.links import Mimic

FILES = {x.name: x for x in sorted(Path(urdf_path("ur5_robot.urdf")).parents[2].rglob("*.urdf"))}
NO_JOINTS = {"quadrotor_base.urdf", "iris_simple.urdf", "ur3.urdf"}
REFUSED = {"alex_psyonic_hands.urdf": "mimics 'index_q1'", "tiago_dual.urdf": "64, got 101"}


def assert_agrees_with_pinocchio(robot, path):
    """Pinocchio has a coordinate for every link; a mimic joint's follows by its gearing."""
    model, n = pinocchio.buildModelFromUrdf(str(path)), robot.n_joints
    data, gearing, offset = model.createData(), np.zeros((model.nv, n)), np.zeros(model.nv)
    ids = [model.getJointId(link.joint_name) for link in robot._links]
    for link, i in zip(robot._links, ids, strict=True):
        mimic, dof = link.mimic or Mimic(link.joint_name), model.joints[i].idx_v
        gearing[dof, robot.joint_names.index(mimic.joint)], offset[dof] = (
            mimic.multiplier,
            mimic.offset,
        )
    q, v, a = np.random.default_rng(0).normal(size=(3, n))
    posture = pinocchio.integrate(model, pinocchio.neutral(model), gearing @ q + offset)
    state = model, data, posture, gearing @ v, gearing @ a
    torques = pinocchio.rnea(*state) @ gearing + robot.armature * a
    np.testing.assert_allclose(robot.inverse_dynamics(q, v, a), torques, rtol=0, atol=1e-9)
    np.testing.assert_allclose(robot.forward_dynamics(q, v, torques), a, rtol=0, atol=1e-9)
    mass = gearing.T @ pinocchio.crba(*state[:3]) @ gearing + np.diag(robot.armature)
    np.testing.assert_allclose(robot.mass_matrix(q), mass, rtol=0, atol=1e-9)
    tips, jacobians = robot.tip(q).reshape(-1, 3), robot.jacobian(q).reshape(-1, 3, n)
    for name, tip, jacobian in zip(robot.tip_names, tips, jacobians, strict=True):
        frame = model.getFrameId(name, pinocchio.BODY)
        full = pinocchio.computeFrameJacobian(*state[:3], frame, pinocchio.LOCAL_WORLD_ALIGNED)
        np.testing.assert_allclose(jacobian, full.reshape(6, -1)[:3] @ gearing, atol=1e-9)
        np.testing.assert_allclose(tip, data.oMf[frame].translation, atol=1e-9)
    ours = robot.regressor(q, v, a)
    theirs = pinocchio.computeJointTorqueRegressor(*state).reshape(model.nv, -1, 10)
    theirs = gearing.T @ theirs[:, np.subtract(ids, 1)].reshape(model.nv, -1)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9)
    np.testing.assert_allclose(
        ours @ robot.link_parameters + robot.armature * a, torques, atol=1e-9
    )


@pytest.mark.parametrize("name", sorted(FILES.keys() - NO_JOINTS - REFUSED.keys()))
def test_every_example_robot_loads_whole(name):
    robot = gar.Robot.from_urdf(FILES[name], "all", armature=0.01, damping=0, friction=0)
    assert len(robot.link_names) == pinocchio.buildModelFromUrdf(str(FILES[name])).nv
    assert_agrees_with_pinocchio(robot, FILES[name])


@pytest.mark.parametrize("name", REFUSED)
def test_the_others_are_told_why(name):
    with pytest.raises(ValueError, match=REFUSED[name]):
        gar.Robot.from_urdf(FILES[name], "all", armature=0.01)


@given(st.integers(0, 2**32), st.integers(2, 64))
def test_random_trees_and_their_urdf_files(tmp_path_factory, seed, count):
    rng, parents, path = np.random.default_rng(seed), [], [-1]
    for j in range(count):
        path = path[: len(path) - min(rng.geometric(0.6) - 1, len(path) - 1)]
        parents.append(path[-1])
        path.append(j)
    follower, leader = rng.choice(count, 2, replace=False)
    mimics = {follower: Mimic(f"j{leader}", -0.7, 0.2)} if seed % 2 else {}
    kinds = rng.choice(list("rrrp"), count)
    robot = random_tree(rng, kinds, parents, mimics, armature=1.0)
    robot.to_urdf(path := tmp_path_factory.mktemp("trees") / "tree.urdf")
    assert_agrees_with_pinocchio(robot, path)


def test_two_arms_move_as_each_does_alone_and_the_first_takes_the_forces():
    options = {"armature": 0.1, "friction": 0.3}
    pushes = {"payload": 1.0, "field": -3.0}
    both = gar.Robot.from_urdf(
        FILES["baxter.urdf"], ["left_gripper", "right_gripper"], **options, **pushes
    )
    left = gar.Robot.from_urdf(FILES["baxter.urdf"], "left_gripper", **options, **pushes)
    right = gar.Robot.from_urdf(FILES["baxter.urdf"], "right_gripper", **options)
    assert both.joint_names == left.joint_names + right.joint_names
    u = np.random.default_rng(0).normal(0, 3, (11, 30, 14))
    q = both.rollout(both.home, u, 0.01, tip_force=[1, 2, 3])
    alone = left.rollout(left.home, u[..., :7], 0.01, tip_force=[1, 2, 3])
    np.testing.assert_allclose(q[..., :7], alone, atol=1e-9)
    np.testing.assert_allclose(q[..., 7:], right.rollout(right.home, u[..., 7:], 0.01), atol=1e-9)
    np.testing.assert_allclose(both.pose(q)[:, :, 1], right.pose(q[..., 7:]), atol=1e-12)
    with pytest.raises(ValueError, match="2 tips"):
        both.inverse_kinematics([0.5, 0, 0.5])


def test_a_tree_is_refused_out_of_order_or_past_the_limit():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="'l2' is out of order"):
        random_tree(rng, "rrr", [-1, -1, 0])
    with pytest.raises(ValueError, match="at most 64, got 65"):
        random_tree(rng, "r" * 65, [-1] * 65)


def test_the_regressor_follows_each_rollouts_geometry():
    varied = gar.Robot.planar([[0.3, 0.2], [0.5, 0.4]], [1.0, 2.0], gravity="on")
    states = np.random.default_rng(0).normal(size=(3, 2, 5, 2))
    torques = varied.regressor(*states) @ varied.link_parameters[:, None, :, None]
    np.testing.assert_allclose(torques[..., 0], varied.inverse_dynamics(*states), atol=1e-12)


def test_replace_is_the_same_as_building_afresh():
    options = {"feedback": (30, 2), "feedback_delay": 0.01, "stops": True, "payload": [1, 2, 3]}
    for build in (
        lambda **x: gar.Robot.from_urdf(FILES["ur5_robot.urdf"], **options | x),
        lambda **x: gar.TwoLinkArm(**options | x),
    ):
        arm = build()
        changed, u = arm.select(1).replace(masses=0.9 * arm.masses), np.ones((40, arm.n_joints))
        afresh = build(payload=2, masses=0.9 * arm.masses)
        np.testing.assert_array_equal(*(x.rollout(x.home, u, 0.01) for x in (changed, afresh)))
        with pytest.raises(TypeError, match=re.escape("'mass' is not a parameter; those are")):
            arm.replace(mass=1)
