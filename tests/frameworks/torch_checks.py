"""Run by test_autodiff.py, in a process of their own."""

import functools

import numpy as np
import pytest
import torch
from arms import every_option, stepped

import gar
from gar.autodiff import torch_rollout, torch_step

NAMES = ["two-link", "muscles", "tree"]
U = torch.full((8, 2), 0.3, dtype=torch.float64)


@pytest.mark.parametrize("name", NAMES)
def test_rollouts_and_steps_equal_numpys_with_the_same_gradients(name):
    arm, given = every_option(name, steps=20)
    expected, pullback = arm.rollout_vjp(dt=0.01, seed=3, **given)
    cotangent = np.random.default_rng(0).normal(size=expected.shape)
    gradients = pullback(cotangent)
    varying = {k: torch.tensor(x, requires_grad=True) for k, x in given.items() if k[1] != "0"}
    states = stepped(arm, functools.partial(torch_step, arm), 0.01, **given | varying)
    for q in (
        torch_rollout(arm, dt=0.01, seed=3, **given | varying),
        torch.stack([torch.as_tensor(state.q) for state in states], 1),
    ):
        np.testing.assert_allclose(q.detach(), expected, rtol=0, atol=1e-11)
        found = torch.autograd.grad(q, list(varying.values()), torch.tensor(cotangent))
        for key, gradient in zip(varying, found, strict=True):
            np.testing.assert_allclose(gradient, getattr(gradients, key), 1e-8, 1e-9, err_msg=key)


def losses(arm):
    start = arm.initial_state(arm.home, seed=0)
    start = start._make(map(torch.from_numpy, start))

    def in_steps(u):
        state = start
        for command in u[:3]:
            state = torch_step(arm, state, command, 0.01)
        return (state.tip**2).sum()

    return in_steps, lambda u: (torch_rollout(arm, start.q, u, 0.01, seed=0) ** 2).sum()


@pytest.mark.parametrize("loss", losses(gar.TwoLinkArm(feedback=(5, 1), feedback_delay=0.01)))
def test_transforms_and_compilation_give_autograds_gradient(loss):
    batch = torch.stack([U, 2 * U, -U]).requires_grad_()
    (expected,) = torch.autograd.grad(sum(map(loss, batch)), batch)
    assert expected[:, :3].all()
    torch.testing.assert_close(torch.func.grad(loss)(U), expected[0])
    torch.testing.assert_close(torch.func.jacrev(loss)(U), expected[0])
    torch.testing.assert_close(torch.vmap(torch.func.grad(loss))(batch.detach()), expected)
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)
    u = U.clone().requires_grad_()
    torch.testing.assert_close(torch.autograd.grad(compiled(u), u)[0], expected[0])


def test_a_compiled_function_follows_its_arm_and_may_build_it():
    def last(arm, u):
        return torch_rollout(arm, np.array([0.5, 1.0]), u, 0.01, seed=0)[-1]

    compiled = torch.compile(last, backend="eager")
    for arm in gar.TwoLinkArm(), gar.TwoLinkArm(1.0), gar.TwoLinkArm(noise=0.2):
        np.testing.assert_array_equal(compiled(arm, U), arm.rollout([0.5, 1], U, 0.01, seed=0)[-1])
    built = torch.compile(lambda u: last(gar.TwoLinkArm(), u), backend="eager")
    torch.testing.assert_close(built(U), last(gar.TwoLinkArm(), U))


@pytest.mark.parametrize("loss", losses(gar.TwoLinkArm()))
@pytest.mark.filterwarnings("ignore:`torch.jit.script` is not supported:FutureWarning")
def test_other_derivatives_raise(loss):
    functional = torch.autograd.functional

    def forward_over_reverse():
        with torch.autograd.forward_ad.dual_level():
            u, weight = U.clone().requires_grad_(), torch.autograd.forward_ad.make_dual(U, U)
            torch.autograd.grad(loss(u) * weight.sum(), u)

    for derivative in (
        forward_over_reverse,
        lambda: functional.jvp(loss, U, U),
        lambda: functional.hvp(loss, U, U),
        lambda: functional.hessian(loss, U),
        lambda: torch.func.jvp(loss, (U,), (U,)),
        lambda: torch.func.hessian(loss)(U),
        lambda: torch.func.jacrev(torch.func.grad(loss))(U),
    ):
        with pytest.raises(NotImplementedError):
            derivative()


def test_a_large_batch_is_shared_between_threads_and_keeps_its_precision():
    arm, u = gar.TwoLinkArm(payload=np.linspace(0, 1, 1001)), torch.ones(2, 1001, 460, 2)
    q = torch_rollout(arm, torch.tensor(arm.home), u, 0.01, workers=3)
    np.testing.assert_array_equal(q[1], arm.rollout(arm.home, u[1].numpy(), 0.01), strict=True)
