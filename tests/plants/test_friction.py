import numpy as np
import pytest
from helpers import load_arm
from peers import robot as peer

import gar


@pytest.mark.parametrize("dt", [0.001, 0.01, 0.25])
def test_friction_holds_every_joint_below_its_breakaway_torque(dt):
    friction, rng = np.array([2, 2, 1.5, 1.5, 0.5, 0.5, 0.3]), np.random.default_rng(0)
    robot = load_arm("Panda", friction=friction)
    q0 = robot.home + rng.uniform(-1, 1, (20, 7))
    holding = robot.inverse_dynamics(q0, 0 * q0, 0 * q0)
    torques = holding[:, None] + rng.uniform(-0.99, 0.99, (20, 30, 7)) * friction
    np.testing.assert_array_equal(robot.rollout(q0, torques, dt)[:, -1], q0)
    np.testing.assert_array_equal(robot.forward_dynamics(q0, 0 * q0, torques[:, 0]), 0)
    torques[..., 6] = holding[:, 6:] + 1.02 * friction[6]
    assert (robot.rollout(q0, torques, dt)[:, -1, 6] > q0[:, 6]).all()


def test_inverse_dynamics_pays_for_breaking_away():
    robot = gar.Robot.planar([1.0], [0.3], friction=0.5)
    torques = robot.inverse_dynamics([0], [0], [[-2], [0], [3]])
    np.testing.assert_allclose(torques, [[-0.7], [0], [0.8]])
    np.testing.assert_allclose(robot.forward_dynamics([0], [0], torques), [[-2], [0], [3]])


@pytest.mark.parametrize("torque", [0.0, -0.3, -0.9, -4.0])
def test_a_joint_stops_or_reverses_as_the_closed_form_says(torque):
    inertia, friction, v0 = 0.1, 0.5, np.linspace(0.5, 2, 30)
    robot = gar.Robot.planar([1.0], [0.3], friction=friction)
    q, v = robot.rollout([0], np.full((50, 1), torque), 0.01, v0=v0[:, None], velocities=True)
    stop, back = v0 * inertia / (friction - torque), min(torque + friction, 0) / inertia
    np.testing.assert_allclose(v[:, -1, 0], back * (0.5 - stop), atol=1e-12)
    np.testing.assert_allclose(q[:, -1, 0], v0 * stop / 2 + back * (0.5 - stop) ** 2 / 2, atol=2e-4)


def test_friction_agrees_with_mujocos_frictionloss_at_any_step():
    rng, friction = np.random.default_rng(0), np.array([4, 4, 3, 1, 1, 0.5])
    robot = load_arm("UR5", friction=friction, armature=0.1, damping=0.5, gravity="none")
    q0 = robot.home + rng.uniform(-1, 1, (4, 6))
    torques = np.repeat(rng.normal(0, 2, (4, 5, 6)) * friction, 10, axis=1)
    fine = np.repeat(torques, 20, axis=1)
    theirs = peer.mujoco_rollout(
        peer.urdf_path(peer.ARMS["UR5"][0]), robot.joint_names, 0.1, 0.5, friction, gravity=False
    )(q0, fine, 0.0005)[:, ::20]
    assert np.ptp(theirs, axis=1).max() > 0.5
    assert np.abs(robot.rollout(q0, fine, 0.0005)[:, ::20] - theirs).max() < 1e-3
    coarse = robot.rollout(q0, torques, 0.01)
    assert np.abs(coarse - theirs).max() < 3e-3
    np.testing.assert_array_equal(coarse[2], robot.rollout(q0[2], torques[2], 0.01))
