"""
iLQG under signal-dependent noise
=================================

Plan a reach and its feedback gains together, for torques whose noise grows with their size.

This is iterative LQG (Todorov and Li 2005). `linearise` gives the model along the last plan, and
`rollout` runs the new one with its time-varying gains.
"""

import numpy as np
from matplotlib.figure import Figure

import gar

DT, STEPS, NOISE, EFFORT = 0.01, 50, 0.5, 1e-6
arm = gar.TwoLinkArm()
START, GOAL = arm.inverse_kinematics([-0.1, 0.3]), np.array([0.15, 0.45])
END = np.append(arm.inverse_kinematics(GOAL), [0, 0])
# The cost of the last state: the hand's squared distance from the goal, and a little for speed.
JACOBIAN = arm.jacobian(END[:2])
FINAL = np.kron(np.diag([1, 0.01]), JACOBIAN.T @ JACOBIAN)


def plan(noise, iterations=30):
    """The commands, gains and nominal states that are best under this much noise."""
    commands, gains, nominal = np.zeros((STEPS, 2)), np.zeros((STEPS, 2, 4)), np.zeros(4)
    for _ in range(iterations):
        path = arm.rollout(START, commands, DT, gains=gains, nominal=nominal, velocities=True)
        states = np.hstack(path)
        commands = commands + np.einsum("tij,tj->ti", gains, (nominal - states)[:-1])
        nominal = states
        A, B = arm.linearise(states[:-1, :2], states[:-1, 2:], commands, DT)
        curvature, slope, change = FINAL, FINAL @ (states[-1] - END), np.zeros_like(commands)
        for t in reversed(range(STEPS)):
            # Noise makes each command cost the scatter that it causes, as well as its effort.
            reach = B[t].T @ curvature @ B[t]
            price = EFFORT + noise**2 * reach.diagonal()
            hessian, cross = reach + np.diag(price), B[t].T @ curvature @ A[t]
            change[t] = -np.linalg.solve(hessian, price * commands[t] + B[t].T @ slope)
            gains[t] = np.linalg.solve(hessian, cross)
            slope = A[t].T @ slope + cross.T @ change[t]
            curvature = A[t].T @ curvature @ A[t] - cross.T @ gains[t]
        commands = commands + 0.5 * change
    return commands, gains, nominal


def run(commands, gains, nominal, count=2000):
    """The hand's paths in noisy runs, and the cost of each."""
    starts, options = np.tile(START, (count, 1)), {"gains": gains, "nominal": nominal, "seed": 0}
    q, v = arm.replace(noise=NOISE).rollout(starts, commands, DT, velocities=True, **options)
    states = np.dstack([q, v])
    sent, miss = (
        commands + np.einsum("tij,btj->bti", gains, (nominal - states)[:, :-1]),
        states[:, -1] - END,
    )
    return arm.tip(q), np.einsum("bi,ij,bj->b", miss, FINAL, miss) + EFFORT * (sent**2).sum(
        axis=(1, 2)
    )


if __name__ == "__main__":
    commands, gains, nominal = aware = plan(NOISE)
    plans = {
        "No feedback": (commands, 0 * gains, nominal),
        "Gains blind to noise": plan(0),
        "iLQG": aware,
    }
    figure = Figure(figsize=(8, 2.6), layout="constrained")
    for axes, (name, each) in zip(
        figure.subplots(1, 3, sharex=True, sharey=True), plans.items(), strict=True
    ):
        tips, costs = run(*each)
        miss = 1000 * np.sqrt(np.mean(np.sum((tips[:, -1] - GOAL) ** 2, axis=1)))
        print(f"{name}: misses by {miss:.1f} mm RMS, at a mean cost of {costs.mean():.3g}")
        axes.plot(*tips[:30].T, color="C0", linewidth=0.5)
        axes.plot(*GOAL, "kx")
        axes.set(aspect="equal", title=name, xlabel="x (m)")
    figure.axes[0].set(ylabel="y (m)")
    figure.savefig("ilqg.png")
