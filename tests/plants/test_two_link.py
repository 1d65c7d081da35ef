import os
import pickle
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import run_python
from hypothesis import given
from hypothesis import strategies as st
from peers import two_link as peer
from scipy.integrate import solve_ivp

import gar
from gar import _core
from gar.plants.rigid.calls import Call

DT = 0.007


def plain_rk4(q0, v0, torques, dt):
    step = peer._make_step(np.float64, lambda x: (np.sin(x), np.cos(x)))
    states = [(*q0.T, *v0.T)]
    for u in torques.swapaxes(0, 1):
        states.append(step(*states[-1], *u.T, dt))
    return np.transpose(states, (2, 0, 1))


@pytest.mark.parametrize("batch", [1, 2, 7, 63, 64, 65, 131])
@pytest.mark.parametrize("offset", [0, 100])
def test_rollouts_match_numpy(arm, batch, offset):
    q0, torques = peer.make_inputs(batch, steps=107)
    q = arm.rollout(q0 + offset, torques, DT)
    np.testing.assert_array_equal(q[:, 0], q0 + offset)
    assert np.abs(q[:, 1:] - peer.numpy_rollout(q0 + offset, torques, DT)).max() < 1e-10


@pytest.mark.parametrize("speed", [5, 17, 35, 50])
def test_fast_rollouts_and_their_velocities_match_numpy(arm, speed):
    q0, torques = peer.make_inputs(40, steps=50)
    v0 = np.random.default_rng(1).uniform(-speed, speed, (40, 2))
    q, v = arm.rollout(q0, torques, DT, v0=v0, velocities=True)
    expected = plain_rk4(q0, v0, torques, DT)
    assert np.abs(q - expected[..., :2]).max() < 1e-10
    assert np.abs(v - expected[..., 2:]).max() < 1e-8


def test_float32_torques_select_float32(arm):
    q0, torques = peer.make_inputs(150)
    q = arm.rollout(q0, torques.astype(np.float32), DT)
    assert q.dtype == np.float32
    assert 0 < np.abs(q - arm.rollout(q0, torques, DT)).max() < 1e-4


def test_energy_drift_is_only_that_of_rk4():
    arm = gar.TwoLinkArm(damping=0)

    def drift(dt, steps):
        q, v = arm.rollout([0.3, 1.0], np.zeros((steps, 2)), dt, v0=[2.0, -1.0], velocities=True)
        energy = np.einsum("ti,tij,tj->t", v, arm.mass_matrix(q), v)
        return np.abs(energy / energy[0] - 1).max()

    coarse, fine = drift(0.004, 10_000), drift(0.002, 20_000)
    assert coarse < 1e-6
    assert fine < coarse / 14


def test_payload_is_a_point_mass_at_the_tip():
    m, l2 = 0.7, 0.33
    merged = gar.TwoLinkArm(
        masses=(1.4, 1 + m),
        centres=(0.11, (0.16 + m * l2) / (1 + m)),
        inertias=(0.025, 0.045 + m * l2**2),
    )
    q0, torques = peer.make_inputs(5)
    loaded = gar.TwoLinkArm(payload=m).rollout(q0, torques, DT)
    np.testing.assert_allclose(loaded, merged.rollout(q0, torques, DT), atol=1e-12)


def test_a_payload_for_each_rollout_equals_separate_calls(arm):
    q0, torques = peer.make_inputs(3)
    together = gar.TwoLinkArm(payload=[0, 0.5, 1]).rollout(q0, torques, DT)
    for i, mass in enumerate([0, 0.5, 1]):
        np.testing.assert_array_equal(
            together[i], arm.with_payload(mass).rollout(q0[i], torques[i], DT)
        )
    assert gar.TwoLinkArm(payload=[0, 1]).rollout(q0[0], torques[0], DT).shape == (2, 101, 2)


@given(st.integers(0, 99), st.integers(2, 140), st.sampled_from([np.float64, np.float32]))
def test_bits_do_not_depend_on_neighbours(seed, batch, real):
    arm, rng = gar.TwoLinkArm(), np.random.default_rng(seed)
    q0, torques = peer.make_inputs(batch, 45, seed)
    torques = (torques * rng.choice([1, 30], (batch, 1, 1))).astype(real)
    whole = arm.rollout(q0, torques, DT)
    row = rng.integers(batch)
    np.testing.assert_array_equal(whole[row], arm.rollout(q0[row], torques[row], DT))
    np.testing.assert_array_equal(whole[::-1], arm.rollout(q0[::-1], torques[::-1], DT))
    np.testing.assert_array_equal(whole, arm.rollout(q0, np.asfortranarray(torques), DT))


def test_workers_give_the_same_bits_without_extra_memory():
    q0, torques = peer.make_inputs(12_001)
    arm = gar.TwoLinkArm(payload=np.linspace(0, 1, len(q0)))
    alone = arm.rollout(q0, torques, DT, workers=1)
    for workers in 2, 5:
        tracemalloc.start()
        shared = arm.rollout(q0, torques, DT, workers=workers)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        np.testing.assert_array_equal(alone, shared)
        assert workers > 2 or peak < 1.1 * alone.nbytes


def test_the_kernel_releases_the_gil(arm):
    # The output is only ever half written while the kernel is running.
    out = np.full((4096, 2001, 2), np.nan)
    torques = np.broadcast_to(np.zeros(2), (4096, 2000, 2))
    call = Call(4096, 2000, DT, {"q0": np.ones(2), "commands": torques, "positions": out})
    thread = threading.Thread(target=arm._model(out.dtype).rollout, args=(call, 0, 4096))
    thread.start()
    glimpsed = False
    while thread.is_alive():
        glimpsed |= out[0, -1, 0] == 1 and np.isnan(out[-1, -1, 0])
    assert glimpsed


def test_a_diverged_rollout_is_nan_from_there_on_and_harms_no_other(arm):
    q0, torques = peer.make_inputs(8)
    calm = arm.rollout(q0, torques, DT)
    torques[3, 40:, 1] = 1e9
    q, v = arm.rollout(q0, torques, DT, velocities=True)
    calm[3, 41:] = np.nan
    np.testing.assert_array_equal(q, calm)
    np.testing.assert_array_equal(np.isnan(v), np.isnan(q))


def test_a_row_that_starts_as_nan_stays_so_and_stops_no_other(arm):
    q0, torques = peer.make_inputs(5, steps=1)
    expected = arm.rollout(q0, torques, DT)
    q0[3, 0] = torques[3] = expected[3] = np.nan  # as a policy would answer such a state
    np.testing.assert_array_equal(arm.rollout(q0, torques, DT), expected)
    torques[1] = np.nan
    with pytest.raises(ValueError, match=r"torques must be finite.*\(1, 0, 0\)"):
        arm.rollout(q0, torques, DT)


@pytest.mark.parametrize(
    ("dt", "options"),
    [
        (0.25, {}),
        (0.02, {}),
        (DT, {"damping": 6.0}),
        (DT, {"damping": 40.0}),
        (0.02, {"field": [[-150, 40], [-40, -150]]}),
    ],
)
def test_long_steps_and_stiff_arms_take_the_substeps_that_accuracy_needs(dt, options):
    arm = gar.TwoLinkArm(**options)
    torques = np.random.default_rng(0).normal(0, 1, (min(round(1 / dt), 25), 2))
    states = [np.array([0.5, 1.5, 0, 0])]
    for u in torques:

        def rate(_, x, u=u):
            return [*x[2:], *arm.forward_dynamics(x[:2], x[2:], u)]

        states.append(solve_ivp(rate, (0, dt), states[-1], rtol=1e-7, atol=1e-9).y[:, -1])
    assert np.abs(arm.rollout([0.5, 1.5], torques, dt) - np.array(states)[:, :2]).max() < 1e-4


@pytest.mark.parametrize("batched", [False, True])
def test_a_repeated_small_call_gives_what_the_first_did(batched):
    """Once an arm has run, ready arrays skip the checks in Python."""
    arm, (q0, torques) = gar.TwoLinkArm(), peer.make_inputs(3, 20)
    if not batched:
        q0, torques = q0[0], torques[0]
    unaligned = np.frombuffer(b"." + q0.tobytes(), offset=1).reshape(q0.shape)
    starts = q0, q0[..., ::-1], q0.astype(np.float32), q0.astype(">f8"), unaligned, q0.tolist()
    for start in (*starts, q0[..., :1, :] if batched else q0[None]):
        for options in {}, {"v0": q0, "velocities": True}, {"v0": [1, 2]}:
            first = gar.TwoLinkArm().rollout(start, torques, DT, **options)
            np.testing.assert_array_equal(
                arm.rollout(start, torques, DT, **options), first, strict=True
            )
    for bad in (q0, torques + np.nan), (q0[..., :1], torques), (q0, torques[..., :0, :]):
        with pytest.raises(ValueError, match="must"):
            arm.rollout(*bad, DT)


def test_dynamics_agree_with_scipy_and_undo_each_other():
    arm = gar.TwoLinkArm(payload=0.4, damping=[[0.1, 0.02], [0.05, 0.2]])
    q, v, u = np.random.default_rng(0).normal(size=(3, 9, 2))
    np.testing.assert_allclose(
        arm.inverse_dynamics(q, v, arm.forward_dynamics(q, v, u)), u, atol=1e-12
    )

    def rate(_, x):
        return [*x[2:], *arm.forward_dynamics(x[:2], x[2:], u[0])]

    exact = solve_ivp(rate, (0, 0.2), [*q[0], *v[0]], rtol=1e-11, atol=1e-12).y[:2, -1]
    np.testing.assert_allclose(
        arm.rollout(q[0], np.tile(u[0], (200, 1)), 0.001, v0=v[0])[-1], exact, atol=1e-9
    )


def test_kinematics(arm):
    q = np.random.default_rng(0).uniform([-3, 0.1], [3, 3], (50, 2))
    a, b = q[:, 0], q.sum(axis=1)
    tips = np.column_stack([0.3 * np.cos(a) + 0.33 * np.cos(b), 0.3 * np.sin(a) + 0.33 * np.sin(b)])
    np.testing.assert_allclose(arm.tip(q), tips, atol=1e-15)
    np.testing.assert_allclose(arm.joint_positions(q)[:, -1], tips, atol=1e-15)
    np.testing.assert_allclose(arm.inverse_kinematics(tips), q, atol=1e-12)
    many = arm.tip(np.tile(q, (41, 1)).astype(np.float32))
    assert many.dtype == np.float32
    np.testing.assert_allclose(many, np.tile(tips, (41, 1)), atol=1e-6)
    with pytest.raises(ValueError, match=r"unreachable.*0\.63"):
        arm.inverse_kinematics([1.0, 0.0])


@pytest.mark.parametrize("elbow", [1.0, -1.0])
def test_a_path_round_the_shoulder_stays_continuous_on_its_branch(arm, elbow):
    q = np.linspace([7.0, elbow], [15.0, 2 * elbow], 200)[None]
    np.testing.assert_allclose(arm.joint_path(arm.tip(q), q[:, 0]), q, atol=1e-12)


@pytest.mark.parametrize("shape", [(50, 1), (50, 3), (2, 50), (0, 2), (2,), (1, 1, 5, 2)])
def test_wrong_torque_shapes_name_both_shapes(arm, shape):
    with pytest.raises(ValueError, match=r"steps, 2\)") as error:
        arm.rollout(np.zeros(2), np.zeros(shape), DT)
    assert str(shape) in str(error.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dt": 0.0}, "dt must be positive"),
        ({"dt": np.nan}, "dt must be positive"),
        ({"q0": np.zeros((4, 2))}, "batch sizes differ"),
        ({"q0": [0, np.inf]}, "q0 must be finite"),
        ({"v0": [np.nan, 0]}, "v0 must be finite"),
        (
            {
                "torques": np.pad(
                    np.zeros((3, 4, 2)), [(0, 0), (0, 1), (0, 0)], constant_values=np.nan
                )
            },
            r"\(0, 4, 0\)",
        ),
        ({"torques": np.zeros((3, 5, 2), complex)}, "real numbers"),
        ({"torques": np.broadcast_to(0.0, (10**6, 10**5, 2))}, "past the limit"),
        ({"dt": 1e5}, "substeps.*seconds"),
        ({"tip_force": np.zeros((3, 4, 2))}, r"tip_force must have shape \(batch, 5, 2\)"),
        ({"tip_force": [0, np.nan]}, "tip_force must be finite"),
        ({"workers": 0}, "workers"),
        ({"reference": np.zeros(2)}, "joint feedback"),
    ],
)
def test_bad_input_names_its_cause(arm, change, message):
    with pytest.raises(ValueError, match=message):
        arm.rollout(**{"q0": np.zeros(2), "torques": np.zeros((3, 5, 2)), "dt": DT} | change)


def test_arms_are_immutable_and_pickle(arm):
    with pytest.raises(AttributeError, match="replace"):
        arm.payload = 1.0
    q0, torques = peer.make_inputs(3)
    loaded = arm.with_payload(1.0)
    twin = pickle.loads(pickle.dumps(loaded))
    np.testing.assert_array_equal(twin.rollout(q0, torques, DT), loaded.rollout(q0, torques, DT))


@pytest.mark.parametrize("name", [n for n in _core.instruction_sets() if n != gar.INSTRUCTION_SET])
def test_every_other_instruction_set_passes_the_kernel_tests(name):
    here = Path(__file__).parent
    code = "import gar, pytest; print(gar._core.trials.__file__); exit(pytest.console_main())"
    output = run_python(
        code,
        *("-q", "-p", "no:cacheprovider", "-k", "not (instruction_set or motornet)"),
        *(
            __file__,
            here / "test_robot.py",
            here / "test_gradients.py",
            here / "test_muscles.py",
            here.parent / "solvers" / "test_kernels.py",
        ),
        env=os.environ | {"GAR_INSTRUCTION_SET": name},
    )
    assert f"trials_{name}" in output
