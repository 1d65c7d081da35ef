"""Trials from nothing on simulated machines, beside classical learning control.

python machines.py [rigs] [held-out] [others]
"""

import sys
from pathlib import Path

import numpy as np
from peers import held_out, robot
from peers.learning_control import MAX_TRIALS, METHODS
from peers.rigs import RIGS, score
from peers.tuning import TUNING
from timing import table

import gar

SEEDS = 101, 102, 103  # never used in tuning
MOVEMENTS = 13
MENAGERIE = Path(__file__).resolve().parents[2] / "shared" / "data" / "menagerie"  # if present
CLASSICAL = "pd", "norm", "basis", "basis+norm"


def by_gar(rig):
    learner = gar.Learner(rig.plant())
    return lambda path: learner.solve(gar.Tasks(path, rig.dt), tol=rig.tol, max_trials=MAX_TRIALS)


def by_rival(name):
    def prepared(rig):
        rival = METHODS[name](rig)
        rival.prepare()
        return rival.solve

    return prepared


def told_its_hold(make):
    """The rivals cannot find the command that holds a machine, so they may have it for free."""
    if make.gains is not None or not hasattr(make, "holding"):
        return make

    class Held(make):
        def trial(self, reference, feedforward):
            return super().trial(reference, feedforward + self.holding(reference[0]))

    return Held


def scores(make, method, movements=MOVEMENTS):
    runs = []
    for seed in SEEDS:
        rig = make(seed=seed)
        runs.append(score(rig, method(rig), seed, movements))
    return {name: np.array([run[name] for run in runs]) for name in runs[0]}


def tally(runs):
    return np.array([runs["total"].sum(), runs["solved"].sum()])


def price(counts):
    """Trials, with a movement's whole allowance added for each one that was missed."""
    return counts[0] - MAX_TRIALS * counts[1]


def words(counts):
    return "{} ({})".format(*counts)


def compare(title, machines):
    row = table(
        f"{title}: trials (solved) for {MOVEMENTS} movements at each of {len(SEEDS)} seeds",
        "Machine",
        "gar",
        "First movement",
        "Stray",
        "Stops hit",
        "Best classical",
        "Which",
        "Window",
    )
    sums = np.zeros((3, 2), int)
    for name, make in machines.items():
        ours, rig = scores(make, by_gar), make()
        first = f"{ours['first'].min()} to {ours['first'].max()}"
        cells = name, words(tally(ours)), first, ours["stray"].max(), int(ours["stops"].sum())
        if rig.plant().command_limits.shape[1] > rig.n_joints:
            row(*cells, "-", "none takes spare commands", "-")
            continue
        forms = dict.fromkeys([make, told_its_hold(make)])
        rivals = {
            key: min((tally(scores(form, by_rival(key))) for form in forms), key=price)
            for key in METHODS
        }
        best = min(CLASSICAL, key=lambda key, rivals=rivals: price(rivals[key]))
        row(*cells, words(rivals[best]), best, words(rivals["window"]))
        sums += tally(ours), rivals[best], rivals["window"]
    row("All that have a rival", words(sums[0]), "", "", "", words(sums[1]), "", words(sums[2]))


def in_turn(row, name, plant, count, tol):
    draw = (gar.random_tasks(plant, count, seed=seed) for seed in SEEDS)
    results = [gar.Learner(plant).solve(tasks, tol=tol) for tasks in draw]
    trials = np.array([result.trials for result in results])
    solved = sum(int(result.converged.sum()) for result in results)
    totals = ", ".join(map(str, trials.sum(axis=1)))
    row(name, count, f"{solved} of {trials.size}", totals, np.median(trials[:, count // 3 :]))


def others():
    row = table(
        "Movements in turn, from nothing",
        "Plant",
        "Movements a seed",
        "Solved",
        "Trials at each seed",
        "Median after the first third",
    )
    for name in "six_cables", "five_cables":
        runs = scores(TUNING[name], by_gar, 10)
        totals = ", ".join(map(str, runs["total"]))
        label = f"`{name}`, to {TUNING[name].tol:g} rad"
        row(label, 10, f"{runs['solved'].sum()} of 30", totals, "")
    in_turn(row, "`MuscleArm`, to 0.01 rad", gar.MuscleArm(), 30, 0.01)
    file, tip = robot.ARMS["UR5"]
    options = {"armature": 0.1, "damping": 1.0, "gravity": "compensated"}
    arm = gar.Robot.from_urdf(robot.urdf_path(file), tip, **options)
    in_turn(row, "UR5 by torques, no controller, to 0.01 rad", arm, 8, 0.01)
    for path in sorted(MENAGERIE.glob("*/*.xml")):
        plant = gar.MujocoPlant(path, command="actuators")
        in_turn(row, f"Menagerie's {path.stem}, to 1 mrad", plant, 8, 1e-3)


PARTS = {
    "rigs": lambda: compare("The rigs", RIGS),
    "held-out": lambda: compare("Machines kept back from tuning", held_out.HELD_OUT),
    "others": others,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
