"""
Trajectory optimisation
=======================

Swing a weak three-link arm up against gravity, with SciPy and exact gradients."""

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import gar

DT, STEPS, LIMIT = 0.02, 75, 2.5  # N m; holding the arm level would take 4.4 at the shoulder
HANGING, UPRIGHT = np.array([-np.pi / 2, 0, 0]), np.array([np.pi / 2, 0, 0])

arm = gar.Robot.planar([0.3, 0.25, 0.2], [0.8, 0.5, 0.2], gravity="on", armature=0.01, damping=0.02)


def cost_and_gradient(flat):
    torques = flat.reshape(STEPS, 3)
    (q, v), pullback = arm.rollout_vjp(HANGING, torques, DT, velocities=True)
    miss, speed, effort = q[-1] - UPRIGHT, 0.1 * v[-1], 0.01 * flat
    in_q, in_v = np.zeros_like(q), np.zeros_like(v)
    in_q[-1], in_v[-1] = miss, 0.1 * speed
    gradient = pullback((in_q, in_v)).commands.ravel() + 0.01 * effort
    return (miss @ miss + speed @ speed + effort @ effort) / 2, gradient


def swing_up():
    """The torques, and the path that they make."""
    best = minimize(
        cost_and_gradient,
        np.zeros(STEPS * 3),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-LIMIT, LIMIT)] * (STEPS * 3),
        options={"maxiter": 1000},
    )
    torques = best.x.reshape(STEPS, 3)
    return torques, arm.rollout(HANGING, torques, DT)


if __name__ == "__main__":
    torques, q = swing_up()
    print(
        f"Upright to {np.abs(q[-1] - UPRIGHT).max():.3f} rad, "
        f"with at most {np.abs(torques).max():.1f} N m"
    )

    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for step in range(0, STEPS + 1, 3):
        axes.plot(*arm.joint_positions(q[step]).T, "o-", ms=3, color=str(0.85 * (1 - step / STEPS)))
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)", title="From light to dark")
    figure.savefig("swing-up.png")
