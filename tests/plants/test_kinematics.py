import numpy as np
import pytest
from helpers import load_arm
from hypothesis import given
from hypothesis import strategies as st
from peers import robot as peer
from scipy.spatial.transform import Rotation

import gar
from gar.plants import kinematics


@pytest.fixture(scope="module")
def ur5():
    return load_arm("UR5")


@pytest.fixture(scope="module")
def panda():
    return load_arm("Panda")


BENT = np.array([0.0, -1.2, 1.4, -1.7, -1.57, 0.0])  # a UR5 far from its singularities


def ease(start, end, steps=60):
    s = np.linspace(0, 1, steps + 1)[:, None]
    return start[:, None] + (end - start)[:, None] * s**3 * (10 - 15 * s + 6 * s**2)


def movements(centre, count, steps=60, span=0.4):
    ends = centre + np.random.default_rng(0).uniform(-span, span, (2, count, len(centre)))
    return ease(*ends, steps)


def errors(reached, wanted):
    """Distances (m) and angles (rad), by SciPy."""
    reached, wanted = reached.reshape(-1, 7), np.array(wanted.reshape(-1, 7))
    turn = Rotation.from_quat(reached[:, 3:]) * Rotation.from_quat(wanted[:, 3:]).inv()
    return np.linalg.norm(reached[:, :3] - wanted[:, :3], axis=1), turn.magnitude()


@given(st.integers(0, 999))
def test_the_difference_of_poses_is_scipys_for_any_sign_and_length(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, 20, 7))
    a[0] = b[0]
    turn = (Rotation.from_quat(a[:, 3:]) * Rotation.from_quat(b[:, 3:]).inv()).as_rotvec()
    expected = np.column_stack([a[:, :3] - b[:, :3], 0.2 * turn])
    np.testing.assert_allclose(kinematics.difference(a, b), expected, atol=1e-12)


def test_the_jacobian_is_pinocchios(ur5):
    import pinocchio

    model = pinocchio.buildModelFromUrdf(peer.urdf_path(peer.ARMS["UR5"][0]))
    frame, axes = model.getFrameId("tool0"), pinocchio.LOCAL_WORLD_ALIGNED
    expected = pinocchio.computeFrameJacobian(model, model.createData(), BENT, frame, axes)
    miss, jacobian = kinematics.miss_and_jacobian(ur5, BENT, ur5.pose(BENT))
    np.testing.assert_allclose(miss, 0, atol=1e-12)
    np.testing.assert_allclose(jacobian, expected * np.repeat([1, 0.2], 3)[:, None], atol=1e-6)


@pytest.mark.parametrize("steps", [1, 5, 60, 400])
def test_a_pose_path_gives_back_the_joint_path_that_made_it(ur5, steps):
    q = movements(BENT, 3, steps)
    np.testing.assert_allclose(kinematics.joint_path(ur5, ur5.pose(q), q[:, 0]), q, atol=1e-7)


def test_a_tool_can_turn_more_than_once(ur5):
    q = ease(BENT[None] - 6 * np.eye(6)[5], BENT[None] + 6 * np.eye(6)[5], 100)
    np.testing.assert_allclose(kinematics.joint_path(ur5, ur5.pose(q), q[:, 0]), q, atol=1e-7)


@pytest.mark.parametrize("width", [3, 7])
def test_a_redundant_arm_moves_smoothly_within_its_limits_and_comes_back(panda, width):
    out = movements(panda.home, 3, 150)
    q = np.concatenate([out, out[:, -2::-1]], axis=1)
    targets = panda.pose(q)[..., :width]
    path = kinematics.joint_path(panda, targets, q[:, 0])
    assert np.abs(kinematics.miss(panda, path, targets)).max() < 1e-8
    assert ((path >= panda.joint_limits[0]) & (path <= panda.joint_limits[1])).all()
    assert np.abs(np.diff(path, 2, axis=1)).max() < 2 * np.abs(np.diff(q, 2, axis=1)).max()
    np.testing.assert_allclose(path[:, -1], q[:, 0], atol=1e-3)
    np.testing.assert_array_equal(kinematics.joint_path(panda, targets[:1], q[:1, 0]), path[:1])


@pytest.mark.parametrize("name", ["ur5", "panda"])
def test_inverse_kinematics_meets_poses_across_the_workspace(request, name):
    arm = request.getfixturevalue(name)
    wanted = arm.pose(np.random.default_rng(1).uniform(*arm.joint_limits, (30, arm.n_joints)))
    q = arm.inverse_kinematics(wanted)
    assert np.max(errors(arm.pose(q), wanted)) < 1e-5
    assert ((q >= arm.joint_limits[0]) & (q <= arm.joint_limits[1])).all()


def test_a_start_is_found_from_which_the_whole_path_can_be_followed(panda):
    q = np.tile(panda.home, (2, 1, 1))
    q[:, 0, 6] = -2.8, 2.8  # the last joint needs nearly all its range
    q[:, 0, 0] = 1.0, -1.0
    targets = panda.pose(ease(*q))
    path = kinematics.joint_path(panda, targets, kinematics.start_for_poses(panda, targets))
    assert np.max(errors(panda.pose(path), targets)) < 1e-5


def test_paths_that_cannot_be_followed_are_named(ur5):
    far = ur5.pose(movements(BENT, 1))
    far[0, 30:, 0] += 5
    with pytest.raises(ValueError, match=r"unreachable pose.*x y z w"):
        kinematics.joint_path(ur5, far, movements(BENT, 1)[:, 0])
    # The wrist passes a hair from straight, so two of its joints would have to flip at once.
    start = np.array([[0.0, -1.2, 1.4, -1.7, 0.05, 0.0]])
    targets = ur5.pose(ease(start, start * [1, 1, 1, 1, -1, 1], 200))
    aside = Rotation.from_quat(targets[0, :, 3:]) * Rotation.from_rotvec([1e-3, 0, 0])
    targets[0, :, 3:] = aside.as_quat()
    with pytest.raises(ValueError, match=r"jump.*singularity"):
        kinematics.joint_path(ur5, targets, ur5.inverse_kinematics(targets[:, 0], start))


def test_pose_tasks_have_unit_quaternions_that_keep_their_sign(ur5):
    poses = ur5.pose(movements(BENT, 2))
    given = poses.copy()
    given[..., 3:] *= np.random.default_rng(0).choice([-2, -1, 0.5], (2, 61, 1))
    turns = gar.Tasks(given, 0.01, space="pose").targets[..., 3:]
    np.testing.assert_allclose(np.abs((turns * poses[..., 3:]).sum(axis=2)), 1)
    assert np.abs(np.diff(turns, axis=1)).max() < 0.1
    with pytest.raises(ValueError, match="7 columns"):
        gar.Tasks(poses[..., :6], 0.01, space="pose")
    given[1, 4, 3:] = 0
    with pytest.raises(ValueError, match="row 4 of movement 1"):
        gar.Tasks(given, 0.01, space="pose")


def test_a_mujoco_model_has_inverse_kinematics(ur5):
    model = peer.mujoco_model(peer.urdf_path(peer.ARMS["UR5"][0]), ur5.joint_names, 0.1, 1.0)
    plant = gar.MujocoPlant(model, tip="wrist_3_link")
    np.testing.assert_allclose(
        plant.inverse_kinematics(plant.pose(BENT), BENT + 0.2), BENT, atol=1e-7
    )
    point = plant.tip(BENT)
    np.testing.assert_allclose(plant.tip(plant.inverse_kinematics(point)), point, atol=1e-6)


def test_an_arm_of_five_joints_follows_rounded_poses_but_not_any():
    arm = load_arm("UR5", lock={"wrist_3_joint": 0.5})
    q = movements(BENT[:5], 2)
    poses = arm.pose(q).round(4)
    np.testing.assert_allclose(kinematics.joint_path(arm, poses, q[:, 0]), q, atol=1e-3)
    with pytest.raises(ValueError, match="unreachable pose"):
        kinematics.joint_path(arm, load_arm("UR5").pose(movements(BENT, 2)), q[:, 0])


@pytest.mark.parametrize("given_start", [True, False])
def test_a_ur5_follows_pose_paths(given_start):
    robot = load_arm("UR5", armature=0.1, gravity="compensated", home=BENT)
    library = gar.Learner(robot).fit(gar.random_tasks(robot, 60, seed=0)).library
    q = movements(BENT, 5, 100)
    wanted, loaded = robot.pose(q), robot.with_payload(0.5)
    tasks = gar.Tasks(wanted, 0.01, space="pose", start=q[:, 0] if given_start else None)
    results = [gar.solve(loaded, tasks[task], library) for task in range(5)]
    replay = [loaded.rollout(r.trajectories[0, 0], r.torques[0], 0.01) for r in results]
    misses = np.reshape(errors(robot.pose(replay), wanted), (2, 5, -1))
    distance, angle = np.sqrt(np.square(misses).mean(axis=2))
    assert distance.max() < 1e-3
    assert angle.max() < 5e-3
