"""Identification from a simulated UR10's log, and from a real double pendulum's.

    python bench/identification.py [--pendulum FOLDER]

FOLDER holds that pendulum's logs, URDF and identified parameters (Wiebe and others 2024).
"""

import argparse
import time
from pathlib import Path

import numpy as np
from peers.robot import urdf_path
from scipy.signal import savgol_filter
from timing import table

import gar

DT = 0.002


def worn_ur10(seed):
    """The file's robot, and one with other masses, with friction and motors, and with a payload."""
    stated = gar.Robot.from_urdf(urdf_path("ur_description/urdf/ur10_robot.urdf"), "tool0")
    rng, size = np.random.default_rng(seed), np.array([1, 1, 0.6, 0.2, 0.2, 0.2])
    return stated, stated.replace(
        masses=stated.masses * rng.uniform(0.7, 1.3, 6),
        centres=stated.centres + rng.normal(0, 0.01, (6, 3)),
        armature=size * rng.uniform(1, 3, 6),
        damping=size * rng.uniform(5, 20, 6),
        friction=size * rng.uniform(5, 15, 6),
        payload=rng.uniform(1, 5),
    )


def movement(robot, seed, seconds):
    """Positions, velocities and accelerations: five sines a joint, of 0.05 to 0.6 Hz."""
    rng, t = np.random.default_rng(seed), np.arange(0, seconds + DT / 2, DT)[:, None, None]
    w, phase = 2 * np.pi * rng.uniform([[[0.05]], [[0]]], [[[0.6]], [[1]]], (2, robot.n_joints, 5))
    q, v, a = (0.25 * (w**k * np.sin(w * t + phase + k * np.pi / 2)).sum(axis=2) for k in range(3))
    return robot.home + q, v, a


def logged(robot, seed, seconds=30, moving=1):
    """A closed-loop run, with 0.1 mrad of noise on the positions and 2% on the torques."""
    q, v, a = (x * moving for x in movement(robot, seed, seconds))
    inertia = 1 / np.linalg.inv(robot.mass_matrix(q[::50])).diagonal(0, 1, 2).max(axis=0)
    gains, nominal = np.hstack([np.diag(900 * inertia), np.diag(60 * inertia)]), np.hstack([q, v])
    ahead = 0.9 * robot.inverse_dynamics(q, v, a)[:-1]
    run = robot.rollout(q[0], ahead, DT, v0=v[0], gains=gains, nominal=nominal, velocities=True)
    torques, rng = ahead + (nominal - np.hstack(run))[:-1] @ gains.T, np.random.default_rng(seed)
    torques += 0.02 * torques.std(axis=0) * rng.normal(size=torques.shape)
    return torques, run[0] + 1e-4 * rng.normal(size=q.shape), DT


def torque_errors(model, robot, seed):
    """On a new movement, each joint's RMS error over the spread of its torque."""
    states = movement(robot, seed, 10)
    torques = robot.inverse_dynamics(*states)
    return np.sqrt(np.mean((model.inverse_dynamics(*states) - torques) ** 2, 0)) / torques.std(0)


def published_torques(p, q, v, a):
    """The pendulum's own model, with the motors' inertia and its smooth friction."""
    g, h = (p["m2"] * p["l1"] * p["r2"] * f(q[:, 1]) for f in (np.cos, np.sin))
    rotor, geared = p["Ir"], p["gr"] * p["Ir"]
    upper = p["I1"] + p["I2"] + p["m2"] * p["l1"] ** 2 + p["gr"] * geared + rotor
    outer = p["g"] * p["m2"] * p["r2"] * np.sin(q.sum(axis=1))
    inner = p["g"] * (p["m1"] * p["r1"] + p["m2"] * p["l1"]) * np.sin(q[:, 0])
    shared = p["I2"] + g - geared
    first = (upper + 2 * g) * a[:, 0] + shared * a[:, 1] - h * v[:, 1] * (2 * v[:, 0] + v[:, 1])
    second = shared * a[:, 0] + (p["I2"] + p["gr"] * geared) * a[:, 1] + h * v[:, 0] ** 2
    friction = [p["b1"], p["b2"]] * v + [p["cf1"], p["cf2"]] * np.arctan(100 * v)
    return np.column_stack([first + inner + outer, second + outer]) + friction


def pendulum_errors(folder):
    """(logs, 2) errors on each log: of a fit to the others, and of the published parameters."""
    import yaml

    published = yaml.safe_load((folder / "model_parameters.yml").read_text())
    logs = [np.loadtxt(x, delimiter=",", skiprows=1) for x in sorted(folder.glob("*.csv"))]
    stated, dt = gar.Robot.from_urdf(folder / "pendubot.urdf"), np.diff(logs[0][:, 0]).mean()
    ours, theirs = [], []
    for log in logs:
        others = np.array([x for x in logs if x is not log])
        found = gar.identify(stated, others[..., 5:], others[..., 1:3], dt)
        v, a = (savgol_filter(log[:, 3:5], 41, 3, k, dt, axis=0) for k in (0, 1))
        states, torques = (log[:, 1:3], v, a), log[:, 5:]
        predicted = found.inverse_dynamics(*states), published_torques(published, *states)
        for errors, each in zip((ours, theirs), predicted, strict=True):
            errors.append(np.sqrt(np.mean((each - torques) ** 2, axis=0)) / torques.std(axis=0))
    return np.array(ours), np.array(theirs), found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pendulum", type=Path, metavar="FOLDER")
    folder = parser.parse_args().pendulum
    row = table("RMS torque error, over its spread", "Log", "Identified", "Compared")
    errors, times = [], []
    for seed in range(10):
        stated, real = worn_ur10(seed)
        log, began = logged(real, seed), time.process_time()
        found = gar.identify(stated, *log)
        times.append(time.process_time() - began)
        errors.append([torque_errors(x, real, 100 + seed).max() for x in (found, stated)])
    ours, theirs = np.max(errors, axis=0)
    row(
        f"Ten UR10s, the worst joint; {np.median(times):.1f} s each",
        f"{ours:.3f}",
        f"The file: {theirs:.2f}",
    )
    if folder:
        ours, theirs = (
            np.sqrt(np.mean(x**2, axis=0)).round(3).tolist() for x in pendulum_errors(folder)[:2]
        )
        row("The real pendulum, by joint", ours, f"Its own parameters: {theirs}")


if __name__ == "__main__":
    main()
