import numpy as np
import pytest
from arms import rk4_step, two_link_acceleration
from scipy.integrate import solve_ivp
from scipy.optimize import lsq_linear

import gar

FORCE = np.array([838, 1207, 1422, 1549, 414, 603])
OPTIMAL = np.array([0.134, 0.140, 0.092, 0.093, 0.137, 0.127])


def fibre_lengths(q):
    shoulder, elbow = q[..., :1] - np.pi / 2, q[..., 1:]
    return (
        np.array([0.151, 0.2322, 0.2859, 0.2355, 0.3329, 0.2989])
        + shoulder * [-0.03, 0.03, 0, 0, -0.03, 0.03]
        + elbow * [0, 0, -0.014, 0.025, -0.016, 0.03]
        + elbow**2 * [0, 0, -0.004, -0.0022, -0.0057, -0.0032]
        - [0.039, 0.066, 0.172, 0.187, 0.204, 0.217]
    )


def forces_and_torques(q, v, a):
    """Thelen's curves in his own constants, with moment arms by complex-step differentiation."""
    slopes = fibre_lengths(q[:, None] + 1e-20j * np.eye(2)).imag / 1e-20
    length = fibre_lengths(q) / OPTIMAL
    s = np.einsum("bj,bjm->bm", v, slopes) / (10 * OPTIMAL * (0.25 + 0.75 * a))
    shape, most = 0.25, 1.4
    steep = (2 + 2 / shape) * s / (most - 1)
    speed = np.where(
        s <= 0, np.maximum(1 + s, 0) / (1 - s / shape), (1 + most * steep) / (1 + steep)
    )
    passive = np.maximum(np.expm1(5 * (length - 1) / 0.6), 0) / np.expm1(5)
    forces = FORCE * (a * np.exp(-((length - 1) ** 2) / 0.45) * speed + passive)
    return forces, -np.einsum("bjm,bm->bj", slopes, forces)


def rate(arm, x, u):
    q, v, a = x[:, :2], x[:, 2:4], x[:, 4:]
    tau = np.where(u > a, 0.015 * (0.5 + 1.5 * a), 0.05 / (0.5 + 1.5 * a))
    torques = forces_and_torques(q, v, a)[1]
    return np.hstack([v, two_link_acceleration(arm, q, v, torques), (u - a) / tau])


def random_states(count, speed):
    rng = np.random.default_rng(0)
    q = rng.uniform(*gar.MuscleArm.joint_limits, (count, 2))
    return q, rng.normal(0, speed, (count, 2)), rng.uniform(0.001, 1, (count, 6))


@pytest.mark.parametrize("field", [None, [[-10.1, -11.2], [-11.2, 11.1]]])
def test_rollouts_match_numpy(field):
    arm, (q0, v0, a0) = gar.MuscleArm(field=field, stops=False), random_states(19, 2)
    commands = np.random.default_rng(1).uniform(-0.3, 1.1, (19, 35, 6))
    states = [np.hstack([q0, v0, a0])]
    for u in np.repeat(np.clip(commands, 0, 1), 4, axis=1).swapaxes(0, 1):
        states.append(rk4_step(lambda x, u=u: rate(arm, x, u), states[-1], 0.0025))
    ours = arm.rollout(q0, commands, 0.01, v0=v0, a0=a0, velocities=True, activations=True)
    assert np.abs(np.dstack(ours) - np.swapaxes(states[::4], 0, 1)).max() < 1e-10
    single = arm.rollout(q0, commands.astype(np.float32), 0.01, v0=v0, a0=a0)
    assert np.abs(single - ours[0]).max() < 1e-4


@pytest.mark.parametrize("command", [[1, 0, 1, 0, 1, 0], [1] * 6, [0.05, 0, 0, 0.02, 0, 0.01]])
def test_substeps_are_short_enough_for_a_sudden_command(command):
    arm, u = gar.MuscleArm(), np.array(command, float)
    exact = solve_ivp(
        lambda _, x: rate(arm, x[None], u)[0],
        (0, 0.1),
        [*arm.home, *np.zeros(8)],
        rtol=1e-7,
        atol=1e-9,
    )
    assert np.abs(arm.rollout(arm.home, [u], 0.1)[-1] - exact.y[:2, -1]).max() < 1e-3


def test_forces_and_moment_arms_match_numpy():
    arm, (q, v, a) = gar.MuscleArm(), random_states(500, 20)
    forces, torques = forces_and_torques(q, v, a)
    np.testing.assert_allclose(arm.muscle_forces(q, v, a), forces, atol=1e-10)
    np.testing.assert_allclose(
        (arm.moment_arms(q) @ forces[..., None])[..., 0], torques, atol=1e-12
    )
    with pytest.raises(ValueError, match="between 0 and 1, but holds 50"):
        arm.rollout(q[0], np.zeros((5, 6)), 0.01, a0=np.full(6, 50))
    with pytest.raises(ValueError, match=r"commands must have shape \(batch, steps, 6\)"):
        arm.rollout(q[0], np.zeros((5, 2)), 0.01)


def test_forces_accelerations_and_activation_match_motornet():
    motornet, torch = pytest.importorskip("motornet"), pytest.importorskip("torch")
    theirs = motornet.effector.RigidTendonArm26(motornet.muscle.RigidTendonHillMuscleThelen())
    arm, (q, v, a) = gar.MuscleArm(), random_states(200, 10)
    joints, levels = (torch.tensor(x, dtype=torch.float32) for x in (np.hstack([q, v]), a[:, None]))
    geometry = theirs.get_geometry(joints)
    forces = theirs.muscle.integrate(0.0, 0 * levels, levels, geometry)[:, -1:]
    np.testing.assert_allclose(arm.muscle_forces(q, v, a), forces[:, 0], rtol=1e-4, atol=0.01)
    torques = -(forces * geometry[:, 2:]).sum(-1)
    expected = theirs.skeleton.ode(torques, joints, torch.zeros(200, 2))
    np.testing.assert_allclose(arm.forward_dynamics(q, v, a), expected, rtol=1e-4, atol=0.02)
    after = arm.rollout(q, a[::-1, None], 1e-7, v0=v, a0=a, activations=True)[1][:, 1]
    expected = theirs.muscle.activation_ode(levels.flip(0), levels)[:, 0]
    np.testing.assert_allclose((after - a) / 1e-7, expected, rtol=1e-3, atol=1e-3)


def test_random_reaches_are_within_the_limits_and_a_weak_arms_strength():
    arm = gar.MuscleArm(max_forces=0.3 * FORCE)
    q = gar.random_tasks(arm, 40, seed=0).targets
    np.testing.assert_array_equal(q, np.clip(q, *arm.joint_limits))
    v = np.gradient(q, arm.dt, axis=1)
    a = np.gradient(v, arm.dt, axis=1)
    hardest = np.arange(40), np.abs(a).sum(axis=2).argmax(axis=1)
    for state in zip(q[hardest], v[hardest], a[hardest], strict=True):
        relaxed, *each = arm.forward_dynamics(*state[:2], np.eye(7, 6, -1))
        assert lsq_linear((each - relaxed).T, state[2] - relaxed, (0, 0.51), "bvls").cost < 1e-9
