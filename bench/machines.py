"""Trials from nothing on simulated machines, beside classical learning control.

python machines.py [outside] [random] [rigs] [held-out] [others] [doors] [--only gar | rivals]
"""

import argparse
import functools
from pathlib import Path

import numpy as np
from peers import held_out, learning_control, robot
from peers.forward import Forward
from peers.learning_control import MAX_TRIALS
from peers.output_error import OutputError
from peers.outside_plants import PLANTS
from peers.outside_robots import ROBOTS
from peers.random_plants import RandomPlant
from peers.rigs import RIGS, score
from peers.tuning import TUNING
from timing import table

import gar

SEEDS, RANDOM_SEEDS = (101, 102, 103), range(1000, 1060)  # never used in tuning
MENAGERIE = Path(__file__).resolve().parents[2] / "shared" / "data" / "menagerie"  # if present
METHODS = learning_control.METHODS | {"output error": OutputError, "forward": Forward}
TEXTBOOK = "output error", "basis+norm", "norm"
OPEN_LOOP = "disk", "tclab", "wood_berry", "tanks_mp", "tanks_nmp", "crystalliser"


def by_gar(rig):
    learner = gar.Learner(rig.plant())
    return lambda path: learner.solve(gar.Tasks(path, rig.dt), tol=rig.tol, max_trials=MAX_TRIALS)


def by_search(rig):
    plant, libraries = rig.plant(), [None]
    limits = gar.Limits(command=plant.command_limits, position=plant.joint_limits)
    options = {"command": plant.command, "rest_command": getattr(plant, "rest_command", None)}

    def solve(path):
        task = gar.Tasks(path, rig.dt)
        search = gar.Search(task, libraries[-1], limits=limits, tol=rig.tol, **options)
        while not search.done:
            trial = search.ask()
            search.tell(plant.rollout(trial.q0, trial.commands, trial.dt))
        libraries.append(search.library)

    return solve


def with_no_rest_stated(rig):
    plant = rig.plant()
    del plant.rest_command
    learner = gar.Learner(plant)
    return lambda path: learner.solve(gar.Tasks(path, rig.dt), tol=rig.tol)


def by_rival(name):
    def prepared(rig):
        rival = METHODS[name](rig)
        rival.prepare()
        return rival.solve

    return prepared


def told_its_hold(make):
    """The rivals cannot find the command that holds a machine, so they may have it for free."""
    if (
        make.gains is not None
        or make not in held_out.HELD_OUT.values()
        or not hasattr(make, "holding")
    ):
        return make

    class Held(make):
        def trial(self, reference, feedforward):
            return super().trial(reference, feedforward + self.holding(reference[0]))

    return Held


def scores(make, method, movements, seeds=SEEDS):
    runs = []
    for seed in seeds:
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


def compare(title, machines, movements, classical, seeds=SEEDS, only=None):
    row = table(
        f"{title}: trials (solved) for {movements} movements at each of {len(seeds)} seeds",
        *("Machine", "gar", "Runs past half the span", "Furthest stray"),
        *("Best classical", "Which", "Forward"),
    )
    sums = np.zeros((3, 2), int)
    for name, make in machines.items():
        run = functools.partial(scores, movements=movements, seeds=seeds)
        cells, rig, ours = [name, "", "", ""], make(seed=seeds[0]), 0
        if only != "rivals":
            runs = run(make, by_gar)
            sums[0] += (ours := tally(runs))
            cells[1:] = words(ours), int((runs["stray"] > 0.5).sum()), runs["stray"].max()
        square = rig.plant().command_limits.shape[1] == rig.n_joints
        if square and only != "gar" and name != "go1_standing":  # no rival takes the others
            forms = dict.fromkeys([make, told_its_hold(make)])
            rivals = {
                key: min((tally(run(form, by_rival(key))) for form in forms), key=price)
                for key in (*classical, *["forward"] * (rig.n_joints <= 3))
            }
            best = min(classical, key=lambda key, rivals=rivals: price(rivals[key]))
            cells += words(rivals[best]), best, words(rivals.get("forward", "--"))
            sums[1] += ours
            sums[2] += rivals[best]
        row(*cells, *[""] * (7 - len(cells)))
    row("All", words(sums[0]), *[""] * 5)
    row("All that have a rival", words(sums[1]), "", "", words(sums[2]), "", "")


def doors(only=None):
    row = table("Open-loop outside plants: trials (solved)", "Way", "7 movements at 3 seeds")
    ways = {
        "`Learner.solve`": by_gar,
        "`Search`": by_search,
        "No `rest_command`": with_no_rest_stated,
    }
    for label, way in ways.items():
        row(label, words(sum(tally(scores(PLANTS[name], way, 7)) for name in OPEN_LOOP)))


def in_turn(row, name, plant, count, tol):
    draw = (gar.random_tasks(plant, count, seed=seed) for seed in SEEDS)
    results = [gar.Learner(plant).solve(tasks, tol=tol) for tasks in draw]
    trials = np.array([result.trials for result in results])
    solved = sum(int(result.converged.sum()) for result in results)
    totals = ", ".join(map(str, trials.sum(axis=1)))
    row(name, count, f"{solved} of {trials.size}", totals, np.median(trials[:, count // 3 :]))


def others(only=None):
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


def part(*arguments):
    return functools.partial(compare, *arguments)


EVERY_CLASSICAL = "pd", "basis", *TEXTBOOK
PARTS = {
    "outside": part("Machines that others modelled", PLANTS | ROBOTS, 7, TEXTBOOK),
    "random": part("Random plants", {"random": RandomPlant}, 5, TEXTBOOK[:2], RANDOM_SEEDS),
    "rigs": part("The rigs", RIGS, 13, EVERY_CLASSICAL),
    "held-out": part("Machines kept back from tuning", held_out.HELD_OUT, 13, EVERY_CLASSICAL),
    "others": others,
    "doors": doors,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--only", choices=["gar", "rivals"])
    arguments = parser.parse_args()
    for name in arguments.parts or PARTS:
        PARTS[name](only=arguments.only)
