"""Fields, tip forces, feedback and noise."""

import numpy as np
import pinocchio
import pytest
from arms import rk4, rk4_step, two_link_acceleration
from helpers import load_arm
from peers import robot as peer
from peers.two_link import make_inputs
from scipy import stats

import gar

FIELDS = [None, [[-10.1, -11.2], [-11.2, 11.1]], [[0, 13], [-13, 0]], [[-3, 7], [2, -9]]]
KP, KD = np.array([[15.0, 6], [5, 16]]), np.array([[2.3, 0.9], [0.8, 2.4]])


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize("pushed", [False, True])
def test_two_link_tip_forces_match_numpy(field, pushed):
    arm, rng = gar.TwoLinkArm(field=field), np.random.default_rng(0)
    q0, torques = make_inputs(37, 40)
    v0, forces = rng.normal(0, 6, (37, 2)), pushed * rng.normal(0, 5, (37, 40, 2))
    expected = rk4(
        lambda q, v, t: two_link_acceleration(arm, q, v, torques[:, t], forces[:, t]),
        *(q0, v0, 40, 0.007),
    )
    ours = arm.rollout(q0, torques, 0.007, v0=v0, tip_force=forces if pushed else None)
    assert np.abs(ours - expected).max() < 1e-10


def test_a_robots_tip_forces_match_pinocchio():
    rng, (file, tip) = np.random.default_rng(0), peer.ARMS["UR5"]
    field = rng.normal(0, 5, (3, 3))
    robot = load_arm("UR5", field=field, armature=0.1, damping=0)
    model = peer.pinocchio_model(peer.urdf_path(file), robot.joint_names)
    model.armature[:] = 0.1
    data, frame = model.createData(), model.getFrameId(tip)
    q0, v0 = rng.normal(size=(2, 1, 6))
    torques, forces = rng.normal(0, 5, (40, 6)), rng.normal(0, 20, (40, 3))

    def accelerate(q, v, t):
        aligned = pinocchio.LOCAL_WORLD_ALIGNED
        jacobian = pinocchio.computeFrameJacobian(model, data, q[0], frame, aligned)[:3]
        total = torques[t] + jacobian.T @ (forces[t] + field @ jacobian @ v[0])
        return pinocchio.aba(model, data, q[0], v[0], total)[None].copy()

    ours = robot.rollout(q0, torques, 0.01, v0=v0, tip_force=forces)
    assert np.abs(ours - rk4(accelerate, q0, v0, 40, 0.01)).max() < 1e-10


def test_a_constant_tip_force_is_balanced_through_the_jacobian():
    arm, force = gar.TwoLinkArm(), np.array([3.0, -2.0])
    torques = np.tile(-force @ arm.jacobian(arm.home), (30, 1))
    np.testing.assert_allclose(arm.rollout(arm.home, torques, 0.01, tip_force=force)[-1], arm.home)


@pytest.mark.parametrize("steps_late", [0, 0.4, 1, 5, 7.25, 500])
@pytest.mark.parametrize("gains", [(KP, KD), ([15.0, 9], 1.0)], ids=["matrices", "diagonal"])
def test_delayed_feedback_matches_numpy(steps_late, gains):
    dt, steps = 0.005, 70
    arm = gar.TwoLinkArm(feedback=gains, feedback_delay=steps_late * dt)
    assert arm.feedback.shape == (2, *np.shape(gains[0]))
    kp, kd = (gain if np.ndim(gain) == 2 else gain * np.eye(2) for gain in gains)
    reference = gar.random_tasks(arm, 9, seed=0, dt=dt, steps=steps).targets
    speed, torques = np.gradient(reference, dt, axis=1), make_inputs(9, steps)[1]
    states, wishes = [np.array([reference[:, 0] + 0.05, np.zeros((9, 2))])], []
    whole, part = int(steps_late), steps_late % 1
    for t in range(steps):
        q, v = states[-1]
        wishes.append((reference[:, t] - q) @ kp.T + (t > 0) * (speed[:, t] - v) @ kd.T)
        newer, older = (wishes[k] if k >= 0 else 0 for k in (t - whole, t - whole - 1))
        u = torques[:, t] + (1 - part) * newer + part * older
        states.append(
            rk4_step(
                lambda x, u=u: np.array([x[1], two_link_acceleration(arm, *x, u)]), states[-1], dt
            )
        )
    ours = arm.rollout(states[0][0], torques, dt, reference=reference)
    assert np.abs(ours - np.array(states)[:, 0].swapaxes(0, 1)).max() < 1e-10


def test_derived_gains_stay_stable_under_a_delay():
    robot = load_arm("UR5", feedback=True, feedback_delay=0.03, gravity="none")
    reference = np.tile(robot.home + 0.1, (1501, 1))
    q = robot.rollout(robot.home, np.zeros((1500, 6)), 0.01, reference=reference)
    assert np.abs(q[-200:] - reference[0]).max() < 0.05


def test_track_keeps_totals_within_asymmetric_limits(arm):
    reference, limits = gar.random_tasks(arm, 5, seed=0).targets, np.array([[-0.5, -3], [4, 0.2]])
    q, applied = arm.track(
        reference,
        np.zeros((5, 100, 2)),
        0.007,
        v0=None,
        gains=(3e3, 100),
        limits=limits,
        by_inertia=True,
    )
    np.testing.assert_array_equal([applied.min(axis=(0, 1)), applied.max(axis=(0, 1))], limits)
    np.testing.assert_array_equal(q, arm.rollout(reference[:, 0], applied, 0.007))


def test_noise_is_white_normal_and_in_proportion_to_the_command():
    # Without coupling or damping, each step's change of momentum shows the torque.
    arm = gar.TwoLinkArm(noise=0.2, centres=(0.11, 0), damping=0)
    torques = np.tile([[1.0, -3], [0, 0.1], [2, 2]], (5000, 1, 1))
    _, v = arm.rollout([0, 1], torques, 0.01, seed=0, velocities=True)
    applied = np.diff(v, axis=1) @ arm.mass_matrix([0, 1]) / 0.01
    np.testing.assert_allclose(applied[:, 1, 0], 0, atol=1e-12)
    draws = (applied[:, torques[0] != 0] / torques[:, torques[0] != 0] - 1) / 0.2
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.01
    np.testing.assert_allclose(np.cov(np.c_[draws[1:], draws[:-1]].T), np.eye(10), atol=0.06)


def test_noise_follows_its_seed_whatever_the_batch():
    arm, (q0, torques) = gar.TwoLinkArm(noise=0.1), make_inputs(4000)
    whole = arm.rollout(q0, torques, 0.007, seed=3, workers=1)
    np.testing.assert_array_equal(whole, arm.rollout(q0, torques, 0.007, seed=3, workers=3))
    q0, torques = q0[:9], torques[:9]
    np.testing.assert_array_equal(whole[:9], arm.rollout(q0, torques, 0.007, seed=3))
    assert (arm.rollout(q0, torques, 0.007) != arm.rollout(q0, torques, 0.007))[:, -1].all()
    each = arm.rollout(q0, torques, 0.007, seed=np.arange(9))
    np.testing.assert_array_equal(each[5:6], arm.rollout(q0[5], torques[5:6], 0.007, seed=[5]))
    with pytest.raises(ValueError, match="one for each of the 9"):
        arm.rollout(q0, torques, 0.007, seed=[1, 2])


@pytest.mark.parametrize("plant", [gar.MuscleArm(), load_arm("UR5", home=[0, -1, 1, 0, 1, 0])])
def test_centre_out_reaches_are_straight_and_evenly_spread(plant):
    tasks = gar.centre_out_tasks(plant, 4, distance=0.08, duration=0.4)
    travel = plant.tip(tasks.targets) - plant.tip(plant.home)
    directions = np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])[:, : travel.shape[-1]]
    for step, share in (0, 0), (10, 0.103515625), (20, 0.5), (40, 1):
        np.testing.assert_allclose(travel[:, step], 0.08 * share * directions, atol=1e-6)
    assert list(tasks.names) == ["0 deg", "90 deg", "180 deg", "270 deg"]
    with pytest.raises(ValueError, match="unreachable"):
        gar.centre_out_tasks(plant, distance=2.0)
