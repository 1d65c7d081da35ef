"""Real URDF files, against Pinocchio, which reads them with urdfdom."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pinocchio
import pytest
from peers.robot import urdf_path
from scipy.spatial.transform import Rotation

import gar
from gar.plants.rigid.urdf import URDFError

UR5 = urdf_path("ur_description/urdf/ur5_robot.urdf")
ROBOTS = Path(UR5).parents[2]
FILES = {path.name: path for path in sorted(ROBOTS.rglob("*.urdf"))}
NO_ARMS = {"quadrotor_base.urdf", "iris_simple.urdf", "ur3.urdf"}  # no joints, or no links


def assert_agrees_with_pinocchio(robot, path, tip, root=None, lock=None):
    model = pinocchio.buildModelFromUrdf(str(path))
    data, n = model.createData(), robot.n_joints
    q, v, a = np.random.default_rng(0).normal(size=(3, n))
    dofs = [model.joints[model.getJointId(name)].idx_v for name in robot.joint_names]
    full = np.zeros((3, model.nv))
    full[:, dofs] = q, v, a
    followers = {
        joint.get("name"): float(joint.find("mimic").get("offset", 0))
        for joint in ElementTree.parse(path).findall("joint[mimic]")
        if joint.get("type") != "fixed"
    }
    for name, value in (followers | (lock or {})).items():
        full[0, model.joints[model.getJointId(name)].idx_v] = value
    posture = pinocchio.integrate(model, pinocchio.neutral(model), full[0])
    torques = pinocchio.rnea(model, data, posture, *full[1:])[dofs]
    np.testing.assert_allclose(
        robot.inverse_dynamics(q, v, a) - robot.armature * a, torques, atol=1e-8
    )
    if tip is not None:
        pinocchio.framesForwardKinematics(model, data, posture)
        frame = data.oMf[model.getFrameId(tip, pinocchio.BODY)]
        if root is not None:
            frame = data.oMf[model.getFrameId(root, pinocchio.BODY)].actInv(frame)
        pose = robot.pose(q)
        np.testing.assert_allclose(pose[:3], frame.translation, atol=1e-9)
        turn = Rotation.from_quat(pose[3:]).as_matrix()
        np.testing.assert_allclose(turn, frame.rotation, atol=1e-9)


def load(path, **options):
    return gar.Robot.from_urdf(path, damping=0, friction=0, **options)


@pytest.mark.parametrize("name", sorted(FILES.keys() - NO_ARMS))
def test_every_example_robot_loads_or_names_a_remedy_that_works(name):
    options = {}
    for _ in range(3):
        try:
            robot = load(FILES[name], **options)
            break
        except ValueError as error:
            offers = dict(re.findall(r"(tip|root)='([^']+)'$", str(error)))
            options |= offers or ({"armature": 0.01} if "armature=" in str(error) else {})
    else:
        pytest.fail(f"still refused with {options}")
    assert_agrees_with_pinocchio(robot, FILES[name], options.get("tip"), options.get("root"))


@pytest.mark.parametrize(
    ("name", "tip", "n_joints"),
    [
        ("panda.urdf", "panda_hand_tcp", 7),
        ("so101.urdf", "gripper_frame_link", 5),
        ("baxter.urdf", "left_gripper", 7),
        ("so100.urdf", "gripper", 5),
        ("z1.urdf", "gripperStator", 6),
        ("kinova.urdf", "j2s6s200_end_effector", 6),
        ("talos_left_arm.urdf", "wrist_left_ft_tool_link", 6),
    ],
)
def test_an_arm_with_a_gripper_is_offered_its_tool_frame(name, tip, n_joints):
    with pytest.raises(URDFError, match=f"tip='{tip}'"):
        load(FILES[name])
    assert load(FILES[name], tip=tip).n_joints == n_joints


@pytest.mark.parametrize(
    ("name", "n_joints"), [("ur5_robot.urdf", 6), ("xarm7.urdf", 7), ("finger_edu.urdf", 3)]
)
def test_a_bare_arm_needs_no_tip(name, n_joints):
    assert load(FILES[name]).n_joints == n_joints


@pytest.mark.parametrize(
    ("name", "options", "n_joints"),
    [
        ("ur5_robot.urdf", {"tip": "tool0", "lock": {"wrist_1_joint": -1.57}}, 5),
        ("ur5_robot.urdf", {"tip": "tool0", "root": "base"}, 6),  # a turned frame beside the arm
        (
            "ur5_robot.urdf",
            {"tip": "tool0", "root": "upper_arm_link", "lock": {"shoulder_lift_joint": -0.8}},
            4,
        ),
        ("z1.urdf", {"tip": "link06", "lock": {"jointGripper": -1.0}}, 6),
        ("tiago.urdf", {"tip": "arm_tool_link", "root": "torso_lift_link"}, 7),
        ("tiago.urdf", {"tip": "arm_tool_link", "lock": {"torso_lift_joint": 0.2}}, 7),
    ],
)
def test_roots_and_locks(name, options, n_joints):
    robot = load(FILES[name], **options)
    assert robot.n_joints == n_joints
    assert_agrees_with_pinocchio(robot, FILES[name], **options)


def test_quaternions_of_any_length_turn_joints_and_inertias(tmp_path):
    document, rng = ElementTree.parse(UR5), np.random.default_rng(0)
    document.getroot().set("version", "1.1")
    for origin in document.findall("joint/origin") + document.findall("link/inertial/origin"):
        origin.attrib.pop("rpy", None)
        origin.set("quat_xyzw", " ".join(map(str, rng.normal(size=4))))
    document.write(path := tmp_path / "turned.urdf")
    assert_agrees_with_pinocchio(load(path, tip="tool0"), path, "tool0")
