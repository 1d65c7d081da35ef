"""
Muscle activations for a recorded reach
=======================================

Find activations of six muscles with which the arm's hand follows a path from a file::

    python muscle_activations.py my_reach.csv --columns x y --unit mm --window 0.4 1.1

The path is smoothed, and laid in the middle of the arm's workspace. Without a file it is
``reach.csv``, which is made up. Many activations give one movement: at each moment gar takes the
least that its learned model allows, or those nearest to a level of co-contraction. They are not an
estimate of a person's.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import gar

ARM = gar.MuscleArm()
CUTOFF = 8.0  # Hz
CO_CONTRACTIONS = (0.0, 0.1)


def read_reach(file, **options):
    centre = ARM.tip(ARM.home)
    return gar.read_tasks(file, dt=ARM.dt, smooth=CUTOFF, centre=centre, **options)[0]


def activations(reach, co_contraction):
    """The result, learned from nothing, and the (T + 1, 6) activations that its commands cause."""
    result = gar.Learner(ARM).solve(reach, co_contraction=co_contraction, max_trials=40)
    start = result.trajectories[0, 0]
    return result, ARM.rollout(start, result.commands[0], reach.dt, activations=True)[1]


def draw(reach, solutions):
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    hand, *panels = figure.subplots(1, 1 + len(solutions))
    hand.plot(*reach.targets[0].T, color="0.85", linewidth=6, label="in the file")
    for panel, (level, (result, active)) in zip(panels, solutions.items(), strict=True):
        name = f"Co-contraction {level:g}"
        hand.plot(*ARM.tip(result.trajectories[0]).T, "k--" if level else "k", lw=1, label=name)
        lines = panel.plot(np.arange(len(active)) * reach.dt, active)
        panel.set(title=name, xlabel="time (s)", ylabel="activation")
    hand.set(title="The hand", xlabel="x (m)", ylabel="y (m)")
    hand.set_aspect("equal", "datalim")
    hand.legend(fontsize=8)
    figure.legend(lines, ARM.muscle_names, loc="outside right center", frameon=False)
    return figure


def main(words):
    parser = argparse.ArgumentParser(description="Find muscle activations for a recorded reach.")
    parser.add_argument("file", nargs="?", default=Path(sys.argv[0]).with_name("reach.csv"))
    parser.add_argument("--columns", nargs=2, help="the hand's two coordinates")
    parser.add_argument("--time", help="the column of times, if it is not named so")
    parser.add_argument("--unit", help="of the coordinates, if the file does not say")
    parser.add_argument("--window", nargs=2, type=float, help="the part to keep (s)")
    reach = read_reach(**vars(parser.parse_args(words)), initial="rest")
    solutions = {level: activations(reach, level) for level in CO_CONTRACTIONS}
    for level, (result, _) in solutions.items():
        print(
            f"Co-contraction {level:g}: RMSE {1000 * result.rmse[0]:.1f} mm after "
            f"{result.trials[0]} trials ({result.reason[0]})"
        )
    draw(reach, solutions).savefig("muscle-activations.png")
    return reach, solutions


if __name__ == "__main__":
    main(sys.argv[1:])
