"""
Sampling model-predictive control
=================================

Reach round an obstacle by sampling model-predictive control (MPPI), with an unknown payload.

Every sample has its own guess at the payload, so the plan must suit them all.
"""

import time

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

import gar

DT, HORIZON, SAMPLES, LIMIT = 0.02, 25, 512, 3.0
START, GOAL = np.array([0.35, 0.35]), np.array([-0.25, 0.4])
OBSTACLE, RADIUS = np.array([0.05, 0.4]), 0.08


def reach(steps=100):
    """The tip's path."""
    rng = np.random.default_rng(0)
    plant = gar.TwoLinkArm(payload=0.4)
    model = gar.TwoLinkArm(payload=rng.uniform(0, 0.6, SAMPLES))
    state, plan = plant.initial_state(plant.inverse_kinematics(START)), np.zeros((HORIZON, 2))
    path = [START]
    for _ in range(steps):
        changes = np.repeat(rng.normal(0, 0.4, (SAMPLES, HORIZON // 5, 2)), 5, axis=1)
        samples = np.clip(plan + changes, -LIMIT, LIMIT)
        tips = model.tip(model.rollout(state.q, samples, DT, v0=state.v))
        intrusion = np.maximum(RADIUS + 0.03 - np.linalg.norm(tips - OBSTACLE, axis=-1), 0)
        costs = (np.linalg.norm(tips - GOAL, axis=-1) + 50 * intrusion).mean(axis=1)
        weights = np.exp((costs.min() - costs) / 0.005)
        plan = np.average(samples, axis=0, weights=weights)

        state = plant.step(state, plan[0], DT)
        plan = np.vstack([plan[1:], [0, 0]])
        path.append(state.tip)
    return np.array(path)


if __name__ == "__main__":
    began = time.perf_counter()
    path = reach()
    print(
        f"Ended {1000 * np.linalg.norm(path[-1] - GOAL):.0f} mm from the goal, and passed "
        f"{1000 * (np.linalg.norm(path - OBSTACLE, axis=1).min() - RADIUS):.0f} mm from the "
        f"obstacle, at {10 * (time.perf_counter() - began):.1f} ms a plan"
    )

    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.add_patch(Circle(OBSTACLE, RADIUS, color="0.8"))
    axes.plot(*path.T, marker="o", markevery=[0])
    axes.plot(*GOAL, "kx")
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)", title="From the dot to the cross")
    figure.savefig("sampling-mpc.png")
