"""The training iteration of policy.py in PyTorch, and MotorNet's arm as its plant.

A plant is three functions: one gives the first carry, one maps (carry, excitations) to the next,
and one maps a carry to (q, v, activations, tip).
"""

import motornet
import numpy as np
import torch
from peers import policy


def problem(batch):
    weights, q0, goals = policy.problem(batch)
    weights = {k: torch.tensor(np.array(x), requires_grad=True) for k, x in weights.items()}
    return weights, np.array(q0), torch.tensor(np.array(goals))


def iteration(weights, goals, start, step, view):
    carry, n, total = start(), policy.HIDDEN, 0
    hidden = torch.zeros(len(goals), n)
    for _ in range(policy.STEPS):
        q, v, a, tip = view(carry)
        new = torch.cat([goals, tip, q, 0.3 * v, a], 1) @ weights["inward"]
        old = hidden @ weights["again"]
        keep, gate = torch.sigmoid((new + old)[:, : 2 * n]).chunk(2, 1)
        hidden = torch.lerp(torch.tanh(new[:, 2 * n :] + gate * old[:, 2 * n :]), hidden, keep)
        carry = step(carry, torch.sigmoid(hidden @ weights["outward"] - 4))
        total = total + (view(carry)[3] - goals).abs().sum()
    return torch.autograd.grad(total / (policy.STEPS * len(goals)), list(weights.values()))


def motornet_plant(q0, method):
    """Its effector alone, without an environment's delays and noise, by one step of `method`."""
    muscle = motornet.muscle.RigidTendonHillMuscleThelen()
    arm = motornet.effector.RigidTendonArm26(muscle, timestep=policy.DT, integration_method=method)

    def shown():
        joints = arm.states["joint"]
        return joints[:, :2], joints[:, 2:], arm.states["muscle"][:, 0], arm.states["fingertip"]

    def start():
        arm.reset(options={"joint_state": torch.tensor(np.hstack([q0, 0 * q0]))})
        return shown()

    def step(_, excitations):
        arm.step(excitations)
        return shown()

    return start, step, lambda carry: carry


def no_plant(q0):
    """The excitations come straight back, which leaves only the network's own cost."""
    return (
        lambda: (*[torch.tensor(q0)] * 2, torch.zeros(len(q0), 6), torch.tensor(q0)),
        lambda _, u: (*[u[:, :2]] * 2, u, u[:, 2:4]),
        lambda carry: carry,
    )
