"""
A Gymnasium environment
=======================

A Gymnasium vector environment: muscle arms of different builds reach for targets.

One call of `step` advances them all.
"""

from typing import ClassVar

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from matplotlib.figure import Figure

import gar


class Reaching(VectorEnv):
    """Observes joint angles, velocities, activations, and the target as seen from the tip."""

    metadata: ClassVar = {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, num_envs, steps=100):
        self.num_envs, self.steps = num_envs, steps
        self.single_observation_space = spaces.Box(-np.inf, np.inf, (12,), np.float32)
        self.single_action_space = spaces.Box(0, 1, (6,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        count, rng = self.num_envs, self.np_random
        strengths = gar.MuscleArm().max_forces * rng.uniform(0.8, 1.2, (count, 6))
        self.arm = gar.MuscleArm(rng.uniform(0, 1, count), max_forces=strengths, noise=0.1)
        self.state, self.target = self._draw()
        self.age, self.ended = np.zeros(count, int), np.zeros(count, bool)
        return self._observe(), {}

    def step(self, actions):
        self.state = self.arm.step(self.state, actions, self.arm.dt)
        self.age = np.where(self.ended, 0, self.age + 1)
        if self.ended.any():  # the rows of a state are independent, so some can start afresh
            state, target = self._draw()
            for old, new in zip((*self.state, self.target), (*state, target), strict=True):
                old[self.ended] = new[self.ended]
        observations, effort = self._observe(), (self.state.activations**2).sum(axis=1)
        costs = np.linalg.norm(observations[:, -2:], axis=1) + 0.1 * effort
        rewards = np.where(self.ended, 0, -costs)
        self.ended = self.age >= self.steps
        return observations, rewards, np.zeros_like(self.ended), self.ended, {}

    def _draw(self):
        start, end = self.arm.home + self.np_random.uniform(-0.5, 0.5, (2, self.num_envs, 2))
        return self.arm.initial_state(start, seed=self.np_random), self.arm.tip(end)

    def _observe(self):
        state = self.state
        parts = state.q, state.v, state.activations, self.target - state.tip
        return np.hstack(parts, dtype=np.float32)


def spring_policy(arm, observations):
    """Excite the muscles that pull the tip toward its target."""
    q, v, gap = observations[:, :2], observations[:, 2:4], observations[:, -2:]
    jacobian = arm.jacobian(q)
    pull = gap / np.hypot(np.linalg.norm(gap, axis=1, keepdims=True), 0.05)
    force = 20 * pull - 35 * (jacobian @ v[..., None])[..., 0]
    torques = (force[:, None] @ jacobian)[:, 0]
    return np.clip(0.02 + (torques[:, None] @ arm.moment_arms(q))[:, 0], 0, 1).astype(np.float32)


def episode(count=256):
    """The (steps + 1, count, 2) paths of the tips, and their targets."""
    env = Reaching(count)
    observations = env.reset(seed=0)[0]
    paths = [env.state.tip]
    for _ in range(env.steps):
        observations = env.step(spring_policy(env.arm, observations))[0]
        paths.append(env.state.tip)
    return np.array(paths), env.target


if __name__ == "__main__":
    paths, targets = episode()
    before, after = 1000 * np.median(np.linalg.norm(paths[[0, -1]] - targets, axis=-1), axis=1)
    print(f"Median distance to the target: {before:.0f} mm, then {after:.0f} mm after a second")

    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for path, target in zip(paths.swapaxes(0, 1)[:8], targets, strict=False):
        (line,) = axes.plot(*path.T, marker="o", markevery=[0], markersize=4)
        axes.plot(*target, "x", color=line.get_color())
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)", title="From each dot to its cross")
    figure.savefig("gymnasium-reaching.png")
