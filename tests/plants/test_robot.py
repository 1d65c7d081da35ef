import dataclasses
import re

import numpy as np
import pinocchio
import pytest
import yaml
from arms import random_links, rk4
from helpers import load_arm
from hypothesis import given
from hypothesis import strategies as st
from peers import robot as peer
from peers.two_link import make_inputs
from scipy.signal import savgol_filter
from scipy.spatial.transform import Rotation

import gar
from gar.plants.rigid.links import Mimic

ARMS = [
    *peer.ARMS.values(),
    ("ur_description/urdf/ur10_robot.urdf", "ee_link"),
    ("xarm_description/urdf/xarm7.urdf", "link7"),
    ("kinova_description/robots/kinova.urdf", "j2s6s200_end_effector"),
    ("z1_description/urdf/z1.urdf", "link06"),
    ("tiago_description/robots/tiago_no_hand.urdf", "arm_tool_link"),
    ("baxter_description/urdf/baxter.urdf", "left_hand_link"),
]


def assert_matches_pinocchio(path, tip, rng):
    robot = gar.Robot.from_urdf(path, tip, damping=0, friction=0)
    model = peer.pinocchio_model(str(path), robot.joint_names)
    workspace = model.createData()
    q, v, u = rng.normal(size=(3, 19, robot.n_joints))
    ours, tips, poses = robot.forward_dynamics(q, v, u), robot.tip(q), robot.pose(q)
    jacobians, skeletons = robot.jacobian(q), robot.joint_positions(q)
    index = model.getFrameId(tip, pinocchio.BODY)
    for i in range(len(q)):
        posture = pinocchio.integrate(model, pinocchio.neutral(model), q[i])
        theirs = pinocchio.aba(model, workspace, posture, v[i], u[i])
        assert np.linalg.norm(ours[i] - theirs) < 1e-9 * np.linalg.norm(theirs)
        pinocchio.framesForwardKinematics(model, workspace, posture)
        frame = workspace.oMf[index]
        np.testing.assert_allclose(tips[i], frame.translation, atol=1e-12)
        turn = Rotation.from_matrix(frame.rotation).as_quat()
        turn *= np.sign(turn @ poses[i, 3:])
        assert poses[i, 6] >= 0
        np.testing.assert_allclose(poses[i], [*frame.translation, *turn], atol=1e-12)
        joints = [placement.translation for placement in workspace.oMi][1:]
        np.testing.assert_allclose(skeletons[i, :-1], joints, atol=1e-12)
        jacobian = pinocchio.computeFrameJacobian(
            model, workspace, posture, index, pinocchio.LOCAL_WORLD_ALIGNED
        )
        np.testing.assert_allclose(jacobians[i], jacobian.reshape(6, -1)[:3], atol=1e-12)


@pytest.mark.parametrize(("file", "tip"), ARMS)
def test_real_arms_match_pinocchio(file, tip):
    assert_matches_pinocchio(peer.urdf_path(file), tip, np.random.default_rng(0))


def random_urdf(rng, kinds):
    def triple():
        return " ".join(map(str, rng.uniform(-1, 1, 3)))

    parts = ['<link name="l0"/>']
    # The last link is a side branch.
    for j, kind in enumerate([*kinds, "revolute"], 1):
        turn = Rotation.from_rotvec(rng.normal(size=3)).as_matrix()
        tensor = turn @ np.diag(rng.uniform(0.05, 0.1, 3)) @ turn.T
        entries = " ".join(
            f'i{"xyz"[a]}{"xyz"[b]}="{tensor[a, b]}"' for a in range(3) for b in range(a, 3)
        )
        parent = j - 1 if j <= len(kinds) else rng.integers(j)
        axis = " ".join(map(str, turn[0]))
        parts.append(f"""
            <link name="l{j}"><inertial><origin xyz="{triple()}" rpy="{triple()}"/>
              <mass value="{rng.uniform(0.5, 3)}"/><inertia {entries}/></inertial></link>
            <joint name="j{j}" type="{kind}"><parent link="l{parent}"/><child link="l{j}"/>
              <origin xyz="{triple()}" rpy="{triple()}"/><axis xyz="{axis}"/>
              <limit lower="-2" upper="2" effort="900" velocity="9"/></joint>""")
    return f'<robot name="random">{"".join(parts)}</robot>'


KINDS = st.lists(
    st.sampled_from(["revolute", "continuous", "prismatic", "fixed"]), min_size=1, max_size=10
).filter(lambda kinds: set(kinds) != {"fixed"})


@given(kinds=KINDS, seed=st.integers(0, 999))
def test_random_chains_match_pinocchio_and_undo_inverse_dynamics(tmp_path_factory, kinds, seed):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("chain") / "chain.urdf"
    path.write_text(random_urdf(rng, kinds))
    tip = f"l{len(kinds)}"
    assert_matches_pinocchio(path, tip, rng)
    robot = gar.Robot.from_urdf(path, tip, armature=0.2, damping=0.3, friction=0.4, payload=0.5)
    q, v, a = rng.normal(size=(3, 21, robot.n_joints))
    np.testing.assert_allclose(
        robot.forward_dynamics(q, v, robot.inverse_dynamics(q, v, a)), a, atol=1e-10
    )


@pytest.mark.parametrize("tilt", [0, 1e-15, 1e-12, 1e-8, 1e-4, 0.3, np.pi, np.pi - 1e-9])
@pytest.mark.parametrize("origin", ["0.3 0.1 0.2", "0 0 0.2", "0 0 0"])
def test_nearly_parallel_axes_lose_no_accuracy(tmp_path, tilt, origin):
    rng, path = np.random.default_rng(0), tmp_path / "chain.urdf"
    placement = f'<origin xyz="{origin}" rpy="{tilt} 0 0.4"/><axis xyz="0 0 1"/>'
    text = random_urdf(rng, ["revolute"] * 3)
    path.write_text(re.sub(r"<origin [^>]*/><axis [^>]*/>", placement, text))
    assert_matches_pinocchio(path, "l3", rng)


def test_a_mimic_joint_equals_the_free_chain_under_its_constraint():
    rng = np.random.default_rng(0)
    links = random_links(rng, "rrprr")
    free = gar.Robot(links, [0.1, 0.2, 0.3], damping=0.0)
    links[0] = dataclasses.replace(links[0], mimic=Mimic("j3", -0.7, 0.2))
    links[2] = dataclasses.replace(links[2], mimic=Mimic("j1", 0.1, -0.3), damping=5.0)
    tied = gar.Robot(links, [0.1, 0.2, 0.3])
    assert tied.joint_names == ("j1", "j3", "j4")
    gearing = np.array([[0, -0.7, 0], [1, 0, 0], [0.1, 0, 0], [0, 1, 0], [0, 0, 1]])
    q, v, a = rng.normal(size=(3, 11, 3))
    whole = q @ gearing.T + [0.2, 0, -0.3, 0, 0]
    np.testing.assert_allclose(tied.pose(q), free.pose(whole), atol=1e-13)
    np.testing.assert_allclose(tied.jacobian(q), free.jacobian(whole) @ gearing, atol=1e-13)
    torques = free.inverse_dynamics(whole, v @ gearing.T, a @ gearing.T) @ gearing
    np.testing.assert_allclose(
        tied.forward_dynamics(q, v, torques + [0.05, 0, 0] * v), a, atol=1e-10
    )
    expected = rk4(lambda q, v, t: tied.forward_dynamics(q, v, torques), q, v, 20, 0.01)
    ours = tied.rollout(q, np.repeat(torques[:, None], 20, axis=1), 0.01, v0=v)
    np.testing.assert_allclose(ours, expected, atol=1e-10)
    with pytest.raises(ValueError, match="mimics 'j3', which is not"):
        gar.Robot(links[:3], [0, 0, 0])


def test_rollouts_of_a_chain_with_sliders_match_pinocchio(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "chain.urdf"
    path.write_text(random_urdf(rng, ["prismatic", "revolute", "prismatic", "revolute"]))
    robot = gar.Robot.from_urdf(path, "l4", armature=0.1, damping=0.2)
    q0, torques = rng.normal(size=(19, 4)), rng.normal(size=(19, 50, 4))
    theirs = peer.pinocchio_rollout(str(path), robot.joint_names, 0.1, 0.2)(q0, torques, 0.01)
    np.testing.assert_allclose(robot.rollout(q0, torques, 0.01), theirs, atol=1e-10)


@pytest.mark.parametrize("name", peer.ARMS)
def test_rollouts_match_mujoco_in_any_batch(name):
    robot, rng = load_arm(name, armature=0.1, damping=1.0), np.random.default_rng(0)
    q0 = robot.home + rng.uniform(-0.5, 0.5, (37, robot.n_joints))
    torques = rng.normal(0, 3, (37, 100, robot.n_joints))
    q = robot.rollout(q0, torques, 0.01)
    theirs = peer.mujoco_rollout(peer.urdf_path(peer.ARMS[name][0]), robot.joint_names, 0.1, 1.0)
    assert np.abs(q - theirs(q0, torques, 0.01)).max() < 1e-8
    np.testing.assert_array_equal(q[20], robot.rollout(q0[20], torques[20], 0.01))
    assert np.abs(robot.rollout(q0, torques.astype(np.float32), 0.01) - q).max() < 0.01


def test_a_planar_robot_equals_the_two_link_arm():
    shared = {
        "lengths": (0.3, 0.33),
        "masses": (1.4, 1.0),
        "centres": (0.11, 0.16),
        "inertias": (0.025, 0.045),
        "damping": 0.05,
        "payload": [0.0, 0.5, 2.0],
    }
    q0, torques = make_inputs(3)
    planar, arm = gar.Robot.planar(**shared), gar.TwoLinkArm(**shared)
    np.testing.assert_allclose(
        planar.rollout(q0, torques, 0.007), arm.rollout(q0, torques, 0.007), atol=1e-11
    )
    np.testing.assert_allclose(planar.joint_positions(q0), arm.joint_positions(q0), atol=1e-14)


def test_compensation_leaves_the_weight_of_a_payload():
    robot = load_arm("Panda", gravity="compensated")
    q, rest = robot.home + 0.3, np.zeros(7)
    np.testing.assert_array_equal(robot.rollout(q, np.zeros((20, 7)), 0.01)[-1], q)
    height = (robot.tip(q + 1e-6 * np.eye(7)) - robot.tip(q - 1e-6 * np.eye(7)))[:, 2] / 2e-6
    np.testing.assert_allclose(
        robot.with_payload(2.0).inverse_dynamics(q, rest, rest), 2 * 9.81 * height, atol=1e-7
    )


def test_joint_feedback_equals_a_controller_run_once_a_step():
    plain, robot = load_arm("UR5"), load_arm("UR5", feedback=True)
    reference = gar.random_tasks(robot, 1, seed=0).targets[0]
    speed = np.gradient(reference, 0.01, axis=0)
    q, v, (kp, kd) = reference[0], np.zeros(6), robot.feedback
    for t in range(100):
        torque = 1 + kp * (reference[t] - q) + kd * (speed[t] - v) * (t > 0)
        q, v = (x[1] for x in plain.rollout(q, torque[None], 0.01, v0=v, velocities=True))
    ours = robot.rollout(reference[0], np.ones((100, 6)), 0.01, reference=reference)
    np.testing.assert_allclose(ours[-1], q, atol=1e-10)


def test_inverse_kinematics_stays_within_limits_and_near_the_start():
    robot, rng = load_arm("Panda"), np.random.default_rng(0)
    postures = rng.uniform(*robot.joint_limits, (40, 7))
    found = robot.inverse_kinematics(robot.tip(postures))
    np.testing.assert_allclose(robot.tip(found), robot.tip(postures), atol=1e-6)
    np.testing.assert_array_equal(found, np.clip(found, *robot.joint_limits))
    nearby = robot.home + rng.uniform(-0.2, 0.2, (40, 7))
    distance = np.linalg.norm(robot.inverse_kinematics(robot.tip(nearby)) - robot.home, axis=1)
    assert (distance < np.linalg.norm(nearby - robot.home, axis=1)).all()
    with pytest.raises(ValueError, match="unreachable"):
        robot.inverse_kinematics([3.0, 0, 0])


def test_keyframes_a_quarter_second_apart_are_integrated_accurately():
    robot = load_arm("UR5", gravity="compensated")
    torques = np.random.default_rng(0).normal(0, [5, 5, 2, 0.2, 0.2, 0.02], (9, 4, 6))
    fine = robot.rollout(robot.home + 0.5, np.repeat(torques, 250, axis=1), 0.001)[:, ::250]
    np.testing.assert_allclose(robot.rollout(robot.home + 0.5, torques, 0.25), fine, atol=1e-6)


def test_stiff_damping_takes_substeps_up_to_a_limit():
    robot = load_arm("Panda", damping=30.0, gravity="compensated")
    torques = np.random.default_rng(0).normal(0, 5, (20, 7))
    fine = robot.rollout(robot.home, np.repeat(torques, 200, axis=0), 0.01 / 200)[::200]
    np.testing.assert_allclose(robot.rollout(robot.home, torques, 0.01), fine, atol=1e-8)
    with pytest.raises(ValueError, match=r"substeps.*armature="):
        load_arm("Panda", damping=1e4).rollout(robot.home, torques, 0.01)


@pytest.mark.parametrize(("file", "tip"), ARMS)
def test_random_tasks_keep_within_a_robots_limits(file, tip):
    robot = gar.Robot.from_urdf(peer.urdf_path(file), tip)
    tasks = gar.random_tasks(robot, 20, seed=0, dt=0.01)
    q = tasks.targets
    v = np.gradient(q, tasks.dt, axis=1)
    np.testing.assert_array_equal(q, np.clip(q, *robot.joint_limits))
    assert (np.abs(v) <= robot.velocity_limit).all()
    assert (
        np.abs(robot.inverse_dynamics(q, v, np.gradient(v, tasks.dt, axis=1))) <= robot.torque_limit
    ).all()
    assert np.ptp(q, axis=1).mean() > 0.05


def test_inverse_dynamics_match_a_real_double_pendulum(data):
    folder = data / "double_pendulum"
    p = yaml.safe_load((folder / "model_parameters.yml").read_text())
    log = np.loadtxt(min(folder.glob("*.csv")), delimiter=",", skiprows=1)
    fields = {"lengths": "l", "masses": "m", "centres": "r", "inertias": "I", "damping": "b"}
    robot = gar.Robot.planar(
        **{name: [p[key + "1"], p[key + "2"]] for name, key in fields.items()},
        friction=np.pi / 2 * np.array([p["cf1"], p["cf2"]]),  # the level of cf * atan(100 v)
        armature=p["Ir"] * p["gr"] ** 2,
        gravity="on",
        gravity_vector=(p["g"], 0, 0),
        dt=0.001,
    )
    v, a = (savgol_filter(log[:, 3:5], 41, 3, order, 0.005, axis=0) for order in (0, 1))
    torques = robot.inverse_dynamics(log[:, 1:3], v, a)
    assert np.corrcoef(torques[:, 0], log[:, 5])[0, 1] >= 0.98
    assert np.corrcoef(torques[:, 1], log[:, 6])[0, 1] >= 0.9
