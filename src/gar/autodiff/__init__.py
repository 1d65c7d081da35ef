"""Rollouts and steps that JAX and PyTorch can differentiate, in reverse mode and to first order.

Any other derivative raises an error. They run on the CPU.
"""

from typing import Any

from gar.autodiff import _calls

__all__ = ["jax_rollout", "jax_step", "torch_rollout", "torch_step"]


def jax_rollout(arm: Any, q0: Any, commands: Any, dt: float, **options: Any) -> Any:
    """``arm.rollout`` on JAX arrays, under `jax.grad`, `jax.jit` and `jax.vmap`.

    It runs in the precision of `commands`.

    Parameters
    ----------
    arm : TwoLinkArm, Robot or MuscleArm
    q0, commands, dt, **options
        As for its `rollout`. Gradients reach `q0`, `commands`, `v0`, `a0`, `tip_force`,
        `reference`, `gains` and `nominal`. The rest must be concrete values, and a noisy arm needs
        a whole `seed`.
    """
    from gar.autodiff._jax import JAX

    return _calls.rollout(JAX, arm, q0, commands, dt, **options)


def jax_step(
    arm: Any, state: Any, commands: Any, dt: float, reference: Any = None, tip_force: Any = None
) -> Any:
    """``arm.step`` on JAX arrays, under `jax.grad`, `jax.jit`, `jax.vmap` and `jax.lax.scan`.

    Parameters
    ----------
    arm : TwoLinkArm, Robot or MuscleArm
    state, commands, dt, reference, tip_force
        As for its `step`. Gradients reach all but `dt`, from every array of the next state.
    """
    from gar.autodiff._jax import JAX

    return _calls.step(JAX, arm, state, commands, dt, reference, tip_force)


def torch_rollout(arm: Any, q0: Any, commands: Any, dt: float, **options: Any) -> Any:
    """``arm.rollout`` on PyTorch tensors, under autograd, `torch.compile` and `torch.func`.

    It runs in the precision of `commands`, and returns tensors on their device.

    Parameters
    ----------
    arm : TwoLinkArm, Robot or MuscleArm
    q0, commands, dt, **options
        As for its `rollout`. Gradients reach `q0`, `commands`, `v0`, `a0`, `tip_force`,
        `reference`, `gains` and `nominal`.
    """
    from gar.autodiff._torch import TORCH

    return _calls.rollout(TORCH, arm, q0, commands, dt, **options)


def torch_step(
    arm: Any, state: Any, commands: Any, dt: float, reference: Any = None, tip_force: Any = None
) -> Any:
    """``arm.step`` on PyTorch tensors, under autograd, `torch.compile` and `torch.func`.

    Parameters
    ----------
    arm : TwoLinkArm, Robot or MuscleArm
    state, commands, dt, reference, tip_force
        As for its `step`. Gradients reach all but `dt`, from every array of the next state.
    """
    from gar.autodiff._torch import TORCH

    return _calls.step(TORCH, arm, state, commands, dt, reference, tip_force)
