"""Steps, stops, time-varying gains and springs."""

import pickle

import numpy as np
import pytest
from arms import every_option, rk4, stepped, two_link_acceleration
from scipy.integrate import solve_ivp

import gar

NAMES = ["two-link", "muscles", "tree"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dt", [0.01, 0.007, 0.001])
def test_steps_equal_one_rollout_with_every_option(name, dt):
    arm, given = every_option(name, steps=40)
    q, v = arm.rollout(dt=dt, seed=3, velocities=True, **_named(arm, given))
    states = stepped(arm, arm.step, dt, **given)
    np.testing.assert_allclose(np.stack([s.q for s in states], 1), q, rtol=0, atol=1e-11)
    np.testing.assert_allclose(np.stack([s.v for s in states], 1), v, rtol=0, atol=1e-10)
    for state in states[0], states[-1]:
        speed = np.einsum("b...j,bj->b...", arm.jacobian(state.q), state.v)
        np.testing.assert_allclose(state.tip, arm.tip(state.q), atol=1e-13)
        np.testing.assert_allclose(state.tip_velocity, speed, atol=1e-12)


def _named(arm, given):
    key = "commands" if isinstance(arm, gar.MuscleArm) else "torques"
    return {key if name == "commands" else name: x for name, x in given.items()}


def test_without_a_reference_steps_hold_the_start():
    arm = gar.TwoLinkArm(feedback=(20, 2), feedback_delay=0.025)
    commands = np.random.default_rng(0).normal(size=(30, 2))
    state = arm.initial_state(arm.home)
    for u in commands:
        state = arm.step(state, u, 0.01)
    np.testing.assert_allclose(state.q, arm.rollout(arm.home, commands, 0.01)[-1], atol=1e-12)


def test_a_state_shows_its_muscles():
    arm, h = gar.MuscleArm(), 1e-7
    state = arm.step(arm.initial_state([[0.4, 0.3], [2, 2]], [1, -2]), np.full(6, 0.3), 0.02)
    forces = arm.muscle_forces(state.q, state.v, state.activations)
    np.testing.assert_allclose(state.muscle_forces, forces)
    speeds = -(state.v[:, None] @ arm.moment_arms(state.q))[:, 0]
    np.testing.assert_allclose(state.muscle_velocities, speeds)
    later = arm.initial_state(state.q + h * state.v).muscle_lengths
    np.testing.assert_allclose((later - state.muscle_lengths) / h, speeds, atol=1e-7)


def test_a_state_keeps_its_precision_and_its_rows_are_independent():
    arm = gar.TwoLinkArm(noise=0.3, feedback=(5, 1), feedback_delay=0.02)
    state = arm.initial_state(np.ones((5, 2), np.float32), seed=0)
    for _ in range(4):
        state = pickle.loads(pickle.dumps(arm.step(state, [1, 2], 0.01)))
    assert {x.dtype for x in state} == {np.dtype(np.float32)}
    assert len(np.unique(state.q, axis=0)) == 5
    alone = arm.step(state._make(x[3] for x in state), [1, 2], 0.01)
    for ours, theirs in zip(alone, arm.step(state, [1, 2], 0.01), strict=True):
        np.testing.assert_array_equal(ours, theirs[3])


def test_the_counter_carries_past_float32s_whole_numbers():
    arm = gar.TwoLinkArm(noise=0.3)
    start = arm.initial_state(np.ones(2, np.float32), seed=0)
    counter, speeds = start.counter + np.float32([0, 0, 0, 2**22 - 2, 7]), set()
    for _ in range(4):
        after = arm.step(start._replace(counter=counter), [1, 1], 0.01)
        counter = after.counter
        speeds.add(after.v[0])
    assert len(speeds) == 4
    assert counter[3:].tolist() == [2, 8]


def test_a_diverged_row_stays_nan_and_bad_input_is_named():
    arm = gar.TwoLinkArm(feedback=(5, 1), feedback_delay=0.02)
    start = arm.initial_state(np.ones((3, 2)))
    state = arm.step(start, [[0, 0], [1e12, 0], [0, 0]], 0.01)
    state = arm.step(state, -state.v, 0.01)
    assert [np.isnan(x).any(axis=1).tolist() for x in state[:4]] == [[False, True, False]] * 4
    for arguments, message in [
        ((start, [0, np.nan], 0.01), "commands must be finite"),
        ((start, np.zeros((2, 2)), 0.01), r"commands must have shape \(3, 2\) or \(2,\)"),
        ((start, [0, 0], 0.01, np.zeros((3, 2))), "reference must have shape"),
        ((start, np.zeros(2), 1e-4), r"initial_state\(..., dt=0.0001\)"),
        ((start, np.zeros(2), -1.0), "dt must be positive"),
        ((start, None, 0.01), "commands must"),
        ((tuple(start), [0, 0], 0.01), "initial_state"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            arm.step(*arguments)
    with pytest.raises(ValueError, match="reference= needs"):
        gar.TwoLinkArm().step(start, np.zeros(2), 0.01, np.zeros((2, 2)))


@pytest.mark.parametrize("hold", [1, 5, 25, 100])
def test_no_excitations_throw_a_muscle_arm_past_its_stops(hold):
    arm, rng = gar.MuscleArm(), np.random.default_rng(hold)
    levels = rng.uniform(size=(600, 100 // hold, 6))
    levels[::2] = levels[::2].round()
    commands = np.repeat(levels, 4 * hold, axis=1)
    q0 = rng.uniform(*arm.joint_limits, (600, 2))
    q = arm.rollout(q0, commands, 0.0025)
    assert 0 < np.abs(q - np.clip(q, *arm.joint_limits)).max() < 0.1
    free = arm.replace(stops=False).rollout(q0, commands, 0.0025)
    assert np.abs(free - np.clip(free, *arm.joint_limits)).max() > 0.5


@pytest.mark.parametrize("name", ["two-link", "tree"])
def test_an_arm_comes_to_rest_against_its_stops_and_gains_no_energy(name):
    arm = every_option(name, 1)[0].select(0)
    plain = {"field": None, "stiffness": None, "anchor": None, "feedback": None, "noise": 0}
    plain |= {"feedback_delay": 0} | ({"gravity": "none", "friction": 0} if name == "tree" else {})
    n, limits = arm.n_joints, np.add.outer([-0.3, 0.2], arm.home)
    arm = arm.replace(stops=limits, damping=0.0, **plain)
    v0 = np.random.default_rng(0).normal(0, 2, (50, n))
    q, v = arm.rollout(arm.home, np.zeros((60, n)), 0.01, v0=v0, velocities=True)
    energy = np.einsum("bti,btij,btj->bt", v, arm.mass_matrix(q), v)
    assert (energy[:, 1:] <= (1 + 1e-6) * energy[:, :1]).all()
    pushed = arm.rollout(arm.home, np.full((600, n), 5.0), 0.01)
    np.testing.assert_allclose(pushed[-50:] - limits[1], 0.005, atol=0.005)


def test_time_varying_gains_match_a_loop_in_numpy():
    arm, rng = gar.TwoLinkArm(), np.random.default_rng(0)
    gains, nominal = rng.normal(size=(3, 20, 2, 4)), rng.normal(size=(21, 4))
    commands, q0, held = rng.normal(size=(20, 2)), np.ones((3, 2)), {}

    def accelerate(q, v, t):
        u = commands[t] + np.einsum("bij,bj->bi", gains[:, t], nominal[t] - np.hstack([q, v]))
        return two_link_acceleration(arm, q, v, held.setdefault(t, u))

    ours = arm.rollout(q0, commands, 0.01, gains=gains, nominal=nominal)
    np.testing.assert_allclose(ours, rk4(accelerate, q0, 0 * q0, 20, 0.01), atol=1e-12)
    with pytest.raises(ValueError, match=r"gains must have shape \(batch, 20, 2, 4\)"):
        arm.rollout(q0, commands, 0.01, gains=gains[..., :3], nominal=nominal)
    with pytest.raises(ValueError, match="together"):
        arm.rollout(q0, commands, 0.01, gains=gains)


@pytest.mark.parametrize("planar", [False, True])
def test_a_stiff_channel_matches_scipy(planar):
    free = gar.TwoLinkArm()
    wall, anchor = np.array([[6000.0, 900], [300, 50]]), free.tip(free.home)
    options = {"stiffness": wall, "anchor": anchor, "field": [[-20, 0], [0, 0]]}
    arm = gar.TwoLinkArm(damping=0.05, **options)
    if planar:
        links = {name: getattr(free, name) for name in ("lengths", "masses", "centres", "inertias")}
        arm = gar.Robot.planar(**links, damping=0.05, **options)
    twin, u = gar.TwoLinkArm(damping=0.05, field=options["field"]), np.array([1.0, -0.5])

    def rate(_, x):
        force = wall @ (anchor - free.tip(x[:2]))
        return [*x[2:], *two_link_acceleration(twin, x[None, :2], x[None, 2:], u, force)[0]]

    exact = solve_ivp(rate, (0, 0.2), [*free.home, 0, 0], rtol=1e-9, atol=1e-11).y[:2, -1]
    np.testing.assert_allclose(arm.rollout(free.home, [u] * 10, 0.02)[-1], exact, atol=1e-5)


@pytest.mark.parametrize("level", [0.0, 0.3, 1.0])
def test_on_a_kink_linearise_gives_the_slope_into_the_range(level):
    arm, h = gar.MuscleArm(), 1e-8
    point = np.array([*arm.home, 0, 0, *[level] * 12])

    def after(x):
        parts = arm.rollout(
            x[:2], x[None, 10:], 0.01, v0=x[2:4], a0=x[4:10], velocities=True, activations=True
        )
        return np.concatenate([part[1] for part in parts])

    sides = np.where(point == 1, -h, h)
    slopes = [(after(point + x) - after(point)) / x.sum() for x in np.diag(sides)]
    ours = np.hstack(arm.linearise(arm.home, np.zeros(2), point[10:], 0.01))
    np.testing.assert_allclose(ours, np.transpose(slopes), atol=2e-6)
    varied = arm.with_payload([0, 1]).linearise(arm.home, np.zeros(2), point[10:], 0.01)
    np.testing.assert_allclose(np.dstack(varied)[0], ours, atol=1e-12)
