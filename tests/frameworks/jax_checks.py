"""Run by test_autodiff.py, in a process of their own."""

import jax
import jax.numpy as jnp
import jax.test_util
import numpy as np
import pytest
from arms import every_option, stepped

import gar
from gar.autodiff import jax_rollout, jax_step

jax.config.update("jax_enable_x64", True)
NAMES = ["two-link", "muscles", "tree"]


def scanned(arm, start, commands, tip_force, reference=None):
    rows = None if reference is None else jnp.stack([reference[:-1], reference[1:]], axis=1)

    def advance(state, inputs):
        state = jax_step(arm, state, inputs[0], 0.01, *inputs[1:])
        return state, state

    return jax.lax.scan(advance, start, (commands.swapaxes(0, 1), rows, tip_force))[1]


@pytest.mark.parametrize("name", NAMES)
def test_rollouts_and_scanned_steps_equal_numpys_with_the_same_gradients(name):
    arm, given = every_option(name, steps=20)
    expected, pullback = arm.rollout_vjp(dt=0.01, seed=3, **given)
    cotangent = np.random.default_rng(0).normal(size=expected.shape)
    gradients = pullback(cotangent)

    def whole(given):
        return jax_rollout(arm, dt=0.01, seed=3, **given)

    def in_steps(given):
        given = dict(given)
        start = arm.initial_state(np.zeros((3, arm.n_joints)), seed=3)
        start = start._replace(q=given.pop("q0"), v=given.pop("v0"))
        return jnp.hstack([start.q[:, None], scanned(arm, start, **given).q.swapaxes(0, 1)])

    for function in whole, in_steps:
        q, back = jax.vjp(jax.jit(function), given)
        np.testing.assert_allclose(q, expected, rtol=0, atol=1e-11)
        for key, found in back(cotangent)[0].items():
            np.testing.assert_allclose(found, getattr(gradients, key), 1e-8, 1e-9, err_msg=key)
    assert "callback" not in jax.jit(jax.grad(lambda x: in_steps(x).sum())).lower(given).as_text()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("held", [False, True])
def test_every_array_of_a_state_has_its_gradient(name, held):
    arm, given = every_option(name, steps=4)
    state = stepped(arm, arm.step, 0.01, **given)[-1]
    rows = None if held or name == "muscles" else given["reference"][:2]

    def step(state, *inputs):
        return jax_step(arm, jax_step(arm, state, inputs[0], 0.01), inputs[0], 0.01, *inputs[1:])

    def shown(*inputs):
        return step(*inputs)._replace(counter=None)

    inputs = state, given["commands"][:, 0], rows, given["tip_force"][0]
    jax.test_util.check_grads(jax.jit(shown), inputs, 1, ["rev"], eps=1e-7)


def test_mapped_axes_join_the_batch_and_gains_have_gradients():
    rng = np.random.default_rng(0)
    commands, gains = rng.normal(size=(4, 6, 2)), rng.normal(size=(6, 2, 4))
    for arm in gar.TwoLinkArm(), gar.TwoLinkArm(payload=[0, 1, 2], noise=0.1):
        options = {"nominal": np.ones(4), "seed": 1}

        def loss(u, gains, arm=arm, options=options):
            return jax_rollout(arm, arm.home, u, 0.01, gains=gains, **options).sum()

        found = jax.vmap(jax.grad(loss, (0, 1)), (0, None))(commands, gains)
        for i, u in enumerate(commands):
            q, pullback = arm.rollout_vjp(arm.home, u, 0.01, gains=gains, **options)
            expected = pullback(np.ones_like(q))
            np.testing.assert_allclose(found[0][i], expected.commands, atol=1e-14)
            np.testing.assert_allclose(found[1][i], expected.gains, atol=1e-14)


def test_precision_follows_the_inputs_and_other_derivatives_raise():
    arm, u = gar.TwoLinkArm(), jnp.ones((5, 2), "float32")
    state = jax_step(arm, arm.initial_state(u), np.ones(2), 0.01)
    assert {x.dtype.name for x in state} == {"float32"}

    def loss(u):
        return (jax_rollout(arm, arm.home, u, 0.01) ** 2).sum()

    assert jax.grad(loss)(u).dtype == "float32"
    for derivative in jax.jacfwd(loss), jax.hessian(loss), jax.jacrev(jax.grad(loss)):
        with pytest.raises((TypeError, ValueError), match=r"forward-mode|differentiated"):
            derivative(u)
    with pytest.raises(ValueError, match="seed="):
        jax_rollout(gar.TwoLinkArm(noise=0.1), arm.home, u, 0.01)
    with pytest.raises(TypeError, match="takes no a0="):
        jax_rollout(arm, arm.home, u, 0.01, a0=u)


def test_threads_change_no_bit():
    arm, u = gar.TwoLinkArm(payload=np.linspace(0, 1, 1001)), np.ones((3, 1001, 310, 2), "f")
    q = jax.vmap(lambda u: jax_rollout(arm, arm.home, u, 0.01, workers=3))(u * u.cumsum(0))
    np.testing.assert_array_equal(q[2], arm.rollout(arm.home, 3 * u[2], 0.01))
