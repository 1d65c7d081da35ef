"""Each library runs in its own process, since both start threads that a later fork would miss."""

import importlib.util
import sys

import pytest
from helpers import run_python

import gar

SETUP = """
import numpy as np, gar
rng = np.random.default_rng(0)
q0, forces = np.array([0.5, 1.2]), rng.normal(size=(3, 6, 2))
cases = [
    (gar.TwoLinkArm(payload=[0, 1, 2], noise=0.1), rng.normal(size=(6, 2)), {"seed": 1}),
    (gar.MuscleArm(), rng.uniform(0.1, 0.5, (3, 6, 6)), {"activations": True, "a0": [0.2] * 6}),
]
"""
JAX = """
import jax, jax.test_util, pytest
jax.config.update("jax_enable_x64", True)
for arm, commands, options in cases:
    def run(q0, commands, forces):
        return gar.autodiff.jax_rollout(arm, q0, commands, 0.01, tip_force=forces, **options)
    expected = arm.rollout(q0, commands, 0.01, tip_force=forces, **options)
    jax.tree.map(np.testing.assert_array_equal, jax.jit(run)(q0, commands, forces), expected)
    jax.test_util.check_grads(jax.jit(run), (q0, commands, forces), 1, ["rev"], eps=1e-6)

arm = gar.TwoLinkArm()
gradient = jax.grad(lambda u: gar.autodiff.jax_rollout(arm, q0, u, 0.01).sum())
expected = arm.rollout_vjp(q0, forces, 0.01)[1](np.ones((3, 7, 2))).commands
np.testing.assert_array_equal(jax.vmap(gradient)(forces), expected)
assert gradient(forces.astype("float32")).dtype == "float32"
with pytest.raises(ValueError, match="seed="):
    gar.autodiff.jax_rollout(cases[0][0], q0, forces, 0.01)
"""
TORCH = """
import torch
for arm, commands, options in cases:
    def run(q0, commands, forces):
        return gar.autodiff.torch_rollout(arm, q0, commands, 0.01, tip_force=forces, **options)
    expected = arm.rollout(q0, commands, 0.01, tip_force=forces, **options)
    for ours, theirs in zip(run(q0, commands, forces), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    inputs = [torch.tensor(x, requires_grad=True) for x in (q0, commands, forces)]
    assert torch.autograd.gradcheck(run, inputs, atol=1e-8)

single = torch.ones(6, 2, requires_grad=True)
gar.autodiff.torch_rollout(gar.TwoLinkArm(), inputs[0], single, 0.01).sum().backward()
assert single.grad.dtype == torch.float32 and single.grad.all() and inputs[0].grad.all()
"""


@pytest.mark.parametrize(
    ("library", "checks"), [("jax", JAX), ("torch", TORCH)], ids=["jax", "torch"]
)
def test_gradients_pass_the_librarys_own_check(library, checks):
    if not importlib.util.find_spec(library):
        pytest.skip(f"{library} is not installed")
    assert run_python(SETUP + checks + "print('checked')").strip() == "checked"


@pytest.mark.parametrize("library", ["jax", "torch"])
def test_a_missing_library_names_its_extra(library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=rf"\[{library}\] extra"):
        getattr(gar.autodiff, f"{library}_rollout")(gar.TwoLinkArm(), [0, 1], [[0, 0]], 0.01)
