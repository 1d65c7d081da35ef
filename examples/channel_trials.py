"""
Channel trials
==============

Measure what an arm has learned of a force field, by the force with which it presses on a channel.

On a channel trial (Scheidt and others 2000), stiff walls hold the hand on the straight path. There
is then no error to correct, so the force on the walls is the feedforward that was learned.
"""

import numpy as np
from matplotlib.figure import Figure

import gar

DT, CURL, WALL, WALL_DAMPING, RATE = 0.005, 13.0, 6000.0, 50.0, 0.3
TESTED = (0, 2, 5, 20)  # after this many reaches in the field
KP, KD = np.array([[15, 6], [6, 16]]), np.array([[2.3, 0.9], [0.9, 2.4]])
free = gar.TwoLinkArm(feedback=(KP, KD))

# A minimum-jerk reach of 10 cm along y, in half a second.
phase = np.linspace(0, 1, 101)
origin = free.tip(free.home)
path = origin + np.outer(10 * phase**3 - 15 * phase**4 + 6 * phase**5, [0, 0.1])
reference = free.inverse_kinematics(path)


def experiment():
    """The force on the walls in each channel trial, the ideal one, and how far the hand strayed."""
    field = free.replace(field=[[0, CURL], [-CURL, 0]])
    channel = free.replace(stiffness=[WALL, 0], anchor=origin, field=[-WALL_DAMPING, 0])
    speeds = np.gradient(reference, DT, axis=0)
    needed = free.inverse_dynamics(reference, speeds, np.gradient(speeds, DT, axis=0))
    commands, forces, strayed = (needed[1:] + needed[:-1]) / 2, [], 0
    for reaches in range(max(TESTED) + 1):
        if reaches in TESTED:
            states = [channel.initial_state(free.home)]
            for t, command in enumerate(commands):
                states.append(channel.step(states[-1], command, DT, reference[t : t + 2]))
            x, speed = np.array([(s.tip[0] - origin[0], s.tip_velocity[0]) for s in states]).T
            forces.append(WALL * x + WALL_DAMPING * speed)
            strayed = max(strayed, np.abs(x).max())
        # Feedback-error learning: the next reach sends a share of this one's corrections itself.
        q, v = field.rollout(free.home, commands, DT, reference=reference, velocities=True)
        commands = commands + RATE * ((reference - q) @ KP.T + (speeds - v) @ KD.T)[1:]
    return np.array(forces), -CURL * np.gradient(path[:, 1], DT), strayed


if __name__ == "__main__":
    forces, ideal, strayed = experiment()
    figure = Figure(figsize=(6.5, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(phase / 2, ideal, "k--", label="Cancels the field")
    for reaches, force in zip(TESTED, forces, strict=True):
        print(f"After {reaches} reaches: {force @ ideal / (ideal @ ideal):z.0%} adapted")
        axes.plot(phase / 2, force, label=f"After {reaches} reaches")
    axes.set(xlabel="Time (s)", ylabel="Force on the channel (N)")
    figure.legend(loc="outside right center")
    figure.savefig("channel-trials.png")
