"""
A recurrent policy in JAX
=========================

A recurrent network learns to reach with six noisy muscles, by backpropagation through `jax_step`.

It sees the goal and the hand, and feels each muscle's length and speed.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.example_libraries import optimizers
from matplotlib.figure import Figure

import gar
from gar.autodiff import jax_step

STEPS, HIDDEN, BATCH, ITERATIONS = 60, 32, 32, 1500
arm = gar.MuscleArm(noise=0.1)
REST = arm.initial_state(arm.home)


def reach(weights, state, goals):
    """The (steps, batch, 2) path of the hand, and the excitations."""

    def advance(carry, _):
        hidden, state = carry
        seen = 5 * (goals - state.tip), 5 * (state.tip - REST.tip)
        felt = 50 * (state.muscle_lengths - REST.muscle_lengths), 10 * state.muscle_velocities
        drive = jnp.hstack([*seen, *felt, hidden]) @ weights["inward"]
        hidden += 0.5 * (jnp.tanh(drive) - hidden)
        excitations = jax.nn.sigmoid(hidden @ weights["outward"] - 4)
        state = jax_step(arm, state, excitations, arm.dt)
        return (hidden, state), (state.tip, excitations)

    return jax.lax.scan(advance, (jnp.zeros((len(goals), HIDDEN)), state), length=STEPS)[1]


def loss(weights, state, goals):
    tips, excitations = reach(weights, state, goals)
    return jnp.abs(tips - goals)[STEPS // 2 :].mean() + 0.5 * (excitations**2).mean()


def train(rng):
    """The weights before and after."""
    shapes = {"inward": (16 + HIDDEN, HIDDEN), "outward": (HIDDEN, 6)}
    first = {k: jnp.asarray(rng.normal(0, 0.1, shape), "float32") for k, shape in shapes.items()}
    begin, update, weights_of = optimizers.adam(optimizers.exponential_decay(0.01, ITERATIONS, 0.1))

    @jax.jit
    def improve(i, optimiser, state, goals):
        return update(i, jax.grad(loss)(weights_of(optimiser), state, goals), optimiser)

    optimiser = begin(first)
    for i in range(ITERATIONS):
        starts, ends = np.float32(arm.home + rng.uniform(-0.5, 0.5, (2, BATCH, 2)))
        optimiser = improve(i, optimiser, arm.initial_state(starts, seed=rng), arm.tip(ends))
    return first, weights_of(optimiser)


if __name__ == "__main__":
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False).repeat(4)
    goals = np.float32(REST.tip + 0.1 * np.column_stack([np.cos(angles), np.sin(angles)]))
    state = arm.initial_state(np.tile(np.float32(arm.home), (len(goals), 1)), seed=1)
    paths = [np.array(reach(x, state, goals)[0]) for x in train(np.random.default_rng(0))]
    before, after = (1000 * np.linalg.norm(path[-1] - goals, axis=1).mean() for path in paths)
    print(f"Misses eight targets by {before:.0f} mm untrained, and by {after:.0f} mm trained")

    figure = Figure(figsize=(4, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(*paths[1].T.swapaxes(1, 2), color="C0", linewidth=0.8)
    axes.plot(*goals.T, "kx")
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)", title="Four reaches to each target")
    figure.savefig("reaching-policy.png")
