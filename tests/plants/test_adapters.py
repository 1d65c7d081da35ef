import mujoco
import numpy as np
import pytest
from helpers import load_arm
from peers import robot as peer
from peers.two_link import make_inputs

import gar


def test_a_linear_plant_follows_the_closed_form():
    plant = gar.LinearPlant(mass=[2.0], stiffness=8.0)
    t = 0.1 * np.arange(31)
    q = plant.rollout([0.3], np.full((30, 1), 4.0), 0.1, v0=[1.0])
    np.testing.assert_allclose(q[:, 0], 0.5 - 0.2 * np.cos(2 * t) + 0.5 * np.sin(2 * t), atol=1e-12)


@pytest.mark.parametrize("first_row", [0, 1])
def test_a_function_may_return_the_start_or_not(arm, first_row):
    plant = gar.FunctionPlant(lambda q0, u, dt: arm.rollout(q0, u, dt)[first_row:])
    q0, torques = make_inputs(3)
    np.testing.assert_array_equal(
        plant.rollout(q0, torques, 0.007), arm.rollout(q0, torques, 0.007)
    )
    with pytest.raises(TypeError, match="v0="):
        plant.rollout(q0, torques, 0.007, v0=q0)


def test_a_function_of_the_wrong_shape_is_named():
    with pytest.raises(ValueError, match=r"\(101, 2\).*got \(2,\)"):
        gar.FunctionPlant(lambda q0, u, dt: q0).rollout(*make_inputs(1), 0.007)


def test_mujoco_holds_each_torque_over_its_substeps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warnings to the working directory
    robot = load_arm("UR5", armature=0.1, damping=1.0)
    model = peer.mujoco_model(peer.urdf_path(peer.ARMS["UR5"][0]), robot.joint_names, 0.1, 1.0)
    model.opt.timestep = 0.002
    plant = gar.MujocoPlant(model, tip="wrist_3_link")
    rng = np.random.default_rng(0)
    q0, v0, torques = rng.normal(size=(3, 6)), rng.normal(size=(3, 6)), rng.normal(size=(3, 30, 6))
    expected = robot.rollout(q0, np.repeat(torques, 4, axis=1), 0.007 / 4, v0=v0)[:, ::4]
    torques[1, 10:] = 1e9
    q = plant.rollout(q0, torques, 0.007, v0=v0)
    expected[1, 11:] = np.nan
    np.testing.assert_allclose(q, expected, atol=1e-8)
    np.testing.assert_allclose(plant.tip(q0), robot.joint_positions(q0)[:, 5], atol=1e-9)
    assert model.opt.timestep == 0.002


def test_mujoco_ball_joints_are_refused():
    text = """<mujoco><worldbody>
        <body><joint name="hip" type="ball"/><geom size="1"/></body></worldbody></mujoco>"""
    with pytest.raises(ValueError, match="'hip'"):
        gar.MujocoPlant(mujoco.MjModel.from_xml_string(text))
