"""
Adapting to a force field
=========================

Centre-out reaches in the viscous field of Shadmehr and Mussa-Ivaldi (1994), with a learning curve,
catch trials and after-effects.

The arm is gar's own, with a stiffness that pulls it toward its plan. It reaches once in each trial,
and learns from every reach. On a catch trial the field is off without warning, which shows what has
been learned: the hand errs to the other side.

gar's default method is an engineering tool, and not a model of how people adapt. To test a
learning rule of your own, put it in place of ``reach``.
"""

import numpy as np
from matplotlib.figure import Figure

import gar

FIELD = [[-10.1, -11.2], [-11.2, 11.1]]  # N s/m
STIFFNESS, VISCOSITY = [[15, 6], [6, 16]], [[2.3, 0.9], [0.9, 2.4]]  # N m/rad, N m s/rad
FREE = gar.TwoLinkArm(feedback=(STIFFNESS, VISCOSITY))
IN_FIELD = gar.TwoLinkArm(feedback=(STIFFNESS, VISCOSITY), field=FIELD)
REACHES = gar.centre_out_tasks(FREE, 8, distance=0.1, duration=0.5, dt=0.01)
BLOCKS = {"baseline": 2, "field": 8, "washout": 4}  # rounds of the eight targets
CATCH_EVERY = 11


def reach(arm, target, library):
    """One trial: the hand's path, and the library after learning from it."""
    learner = gar.Learner(arm, library=library)
    result = learner.solve(REACHES[target], max_trials=1)
    return arm.tip(result.trajectories[0]), learner.library


def probe(arm, library):
    """The hand's path to each target, with nothing learned from any of them."""
    return np.array([reach(arm, target, library)[0] for target in range(len(REACHES))])


def error(path, target):
    """The hand's greatest distance from its plan (m), negative if against the field's push."""
    plan = FREE.tip(REACHES.targets[target])
    misses = path - plan
    push = np.dot(FIELD, plan[-1] - plan[0])
    return np.linalg.norm(misses, axis=1).max() * np.sign(misses.sum(axis=0) @ push)


def experiment(seed=0):
    """Each trial's kind and error, and the paths of three probes."""
    rng = np.random.default_rng(seed)
    library = gar.Learner(FREE).fit(gar.random_tasks(FREE, 20, rng, dt=0.01)).library
    kinds, errors, paths = [], [], {}
    for block, rounds in BLOCKS.items():
        if block == "field":
            paths["First in the field"] = probe(IN_FIELD, library)
        if block == "washout":
            paths["Adapted"], paths["After-effects"] = (probe(a, library) for a in (IN_FIELD, FREE))
        targets = np.concatenate([rng.permutation(len(REACHES)) for _ in range(rounds)])
        for trial, target in enumerate(targets, 1):
            kind = "catch" if block == "field" and trial % CATCH_EVERY == 0 else block
            path, library = reach(IN_FIELD if kind == "field" else FREE, target, library)
            kinds.append(kind)
            errors.append(error(path, target))
    return np.array(kinds), np.array(errors), paths


def draw(kinds, errors, paths):
    figure = Figure(figsize=(9, 6), layout="constrained")
    axes = figure.subplot_mosaic([list(paths), ["curve"] * len(paths)])
    plans = FREE.tip(REACHES.targets)
    for name, hands in paths.items():
        axes[name].plot(*(100 * (plans - plans[0, 0])).T, color="0.85", linewidth=4)
        axes[name].plot(*(100 * (hands - plans[0, 0])).T)
        axes[name].set(title=name, aspect="equal", xlim=(-15, 15), ylim=(-15, 15), xlabel="x (cm)")
    next(iter(axes.values())).set(ylabel="y (cm)")
    curve, trials = axes["curve"], np.arange(1, len(kinds) + 1)
    curve.axvspan(*trials[kinds == "field"][[0, -1]] + [-0.5, 0.5], color="0.95")
    curve.axhline(0, color="0.6", linewidth=0.8)
    for kind, marker in ("baseline", "."), ("field", "o"), ("catch", "D"), ("washout", "s"):
        curve.plot(trials[kinds == kind], 100 * errors[kinds == kind], marker, ms=4, label=kind)
    curve.set(xlabel="trial", ylabel="error along the field's push (cm)")
    curve.legend(loc="upper right", ncols=4)
    return figure


if __name__ == "__main__":
    kinds, errors, paths = experiment()
    for kind in "baseline", "field", "catch", "washout":
        first, last = 1000 * errors[kinds == kind][[0, -1]]
        print(f"{kind}: the first error is {first:.1f} mm, and the last {last:.1f} mm")
    draw(kinds, errors, paths).savefig("force-field.png")
