"""
A servo drive with a watchdog
=============================

Learn the setpoints of a drive that takes one each cycle, with a watchdog on every trial.

Replace `SimulatedDrive` with your own class, whose `cycle` returns once a control period has
passed. This has run only against that stand-in, and has not met hardware. A Python loop is no
safety function: keep the drive's own limits and its emergency stop.
"""

import numpy as np
from matplotlib.figure import Figure

import gar

DT = 0.004  # s
TRAVEL = (0.0, 0.5)  # m
FOLLOWING_ERROR = 0.03  # m: a trial that is further than this from what was expected is stopped
APPROACH_SPEED = 0.1  # m/s
SETTLE = 1.0  # s


class SimulatedDrive:
    """A linear axis that rings at 9 Hz, acts one cycle late, and has a noisy scale."""

    def __init__(self, seed=0):
        self.position, self.speed, self.setpoint = np.full(1, 0.3), np.zeros(1), np.full(1, 0.3)
        self.rng = np.random.default_rng(seed)

    def read(self):
        return self.position + 2e-6 * self.rng.normal(size=1)

    def cycle(self, setpoint):
        """Send a setpoint and wait for the next cycle. False if this one was missed."""
        stiffness, damping, step = (2 * np.pi * 9) ** 2, 25.0, DT / 4
        for _ in range(4):
            self.speed += step * (
                stiffness * (self.setpoint - self.position) - damping * self.speed
            )
            self.position += step * self.speed
        self.setpoint = np.array(setpoint)
        return True


def go_to(drive, goal):
    start = drive.read()
    steps = int(1.5 * np.abs(goal - start).max() / APPROACH_SPEED / DT) + 2
    for share in np.minimum(np.arange(steps + round(SETTLE / DT)) / steps, 1):
        drive.cycle(start + (goal - start) * share**2 * (3 - 2 * share))


def run_trial(drive, commands, expected):
    """The (T + 1, n) positions: the start, then one after each command. NaN after an abort."""
    positions = np.full(expected.shape, np.nan)
    positions[0] = drive.read()
    for step, command in enumerate(commands, 1):
        on_time, position = drive.cycle(command), drive.read()
        if not (on_time and (np.abs(position - expected[step]) <= FOLLOWING_ERROR).all()):
            go_to(drive, position)
            break
        positions[step] = position
    return positions


def learn(drive, path, tol=2e-5):
    limits = gar.Limits(position=TRAVEL, command_rate=1.5, stray=FOLLOWING_ERROR)
    search = gar.Search(gar.Tasks(path, DT), command="position", limits=limits, tol=tol)
    while not search.done:
        trial = search.ask()
        go_to(drive, trial.q0[0])
        search.tell(run_trial(drive, trial.commands[0], trial.expected[0])[None])
    return search.result()


def stroke():
    """200 mm in 0.6 s, with a dwell before and after."""
    s = np.clip((np.arange(226)[:, None] * DT - 0.1) / 0.6, 0, 1)
    return 0.1 + 0.2 * s**3 * (10 - 15 * s + 6 * s**2)


if __name__ == "__main__":
    errors = learn(SimulatedDrive(), stroke()).errors[0]
    print("RMSE of each trial (mm):", ", ".join(f"{1000 * error:.3g}" for error in errors))

    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.semilogy(range(1, len(errors) + 1), 1000 * errors, "o-")
    axes.set(xlabel="trial", ylabel="RMSE (mm)", xticks=range(1, len(errors) + 1))
    figure.savefig("servo-loop.png")
