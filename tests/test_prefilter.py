"""Prefilters, on plants that gar does not simulate."""

import csv
import functools
import shutil
import subprocess

import numpy as np
import pytest
from scipy import signal

pytest.importorskip("numba")

from peers import outside_plants, rigs
from peers.job_plants import CartPole
from peers.random_plants import RandomPlant

import gar
from gar.cli import main

SERVOS = {
    "resonances and a zero outside the circle": outside_plants.Landau,
    "two ringing axes": rigs.Gantry,
    "a noisy crane": rigs.Crane,
    "a flexible link": rigs.FlexLink,
    "stated gains": outside_plants.SotonGantry,
    "coupled signals with dead times": outside_plants.WoodBerry,
    **{f"random {seed}": functools.partial(RandomPlant, seed) for seed in (2, 8, 15, 17, 30, 34)},
}


@functools.cache
def learned(make, count=5):
    rig = make()
    learner = gar.Learner(rig.plant())
    learner.solve(gar.Tasks(rig.movements(count, seed=1), rig.dt), tol=rig.tol, max_trials=8)
    return rig, learner.library


def by_formula(made, path):
    steps = len(path) - 1
    return np.array(
        [
            made.offset
            + sum(
                x @ path[np.clip(t + made.preview - k, 0, steps)] for k, x in enumerate(made.taps)
            )
            for t in range(steps)
        ]
    )


@pytest.mark.parametrize("name", SERVOS)
def test_alone_it_tracks_new_paths_within_two_tolerances(name):
    rig, library = learned(SERVOS[name])
    for path in rig.movements(2, seed=9):
        made = library.prefilter(rig.dt, at=path[0])
        np.testing.assert_allclose(made.apply(path), commands := by_formula(made, path), atol=1e-9)
        assert (
            rigs.rmse(rig.rollout(path[:1], commands[None], rig.dt, path[None])[0], path)
            < 2 * rig.tol
        )
        assert 0.5 * rig.noise <= made.error.min() <= made.error.max() < rig.tol


def ringing(setpoints, dt):
    system = signal.cont2discrete(([900.0], np.convolve([0.02, 1], [1, 6, 900])), dt)
    return signal.lfilter(system[0][0], system[1], np.vstack([setpoints, setpoints[-1:]]), axis=0)


def wander(seed, times):
    rng = np.random.default_rng(seed)
    waves = np.sin(np.outer(times, rng.uniform(1, 25, 12)) + rng.uniform(0, 6, 12))
    return 0.05 * waves.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(("logged", "run"), [(0.01, 0.01), (0.01, 0.002), (0.0005, 0.0005)])
def test_one_recording_that_begins_in_motion_serves_any_sample_time(logged, run):
    sent = wander(0, np.arange(0, 12, logged))
    moved = ringing(sent, logged) + np.random.default_rng(0).normal(0, 1e-5, (len(sent) + 1, 1))
    first = len(sent) // 5
    library = gar.Library(command="position").add(sent[first:], moved[first:], logged)
    s = np.clip(np.arange(-0.3, 1.3, run), 0, 1)[:, None]
    path = s**3 * (10 - 15 * s + 6 * s**2)
    assert rigs.rmse(ringing(path[1:], run), path) > 0.02
    assert rigs.rmse(ringing(library.prefilter(run, at=0).apply(path), run), path) < 5e-4


def reach(start, end):
    s = np.clip(np.linspace(-0.2, 1.2, 121), 0, 1)[:, None]
    return start + np.subtract(end, start) * s**3 * (10 - 15 * s + 6 * s**2)


def test_it_finds_the_force_that_holds_coupled_springs():
    plant, rng = gar.LinearPlant([1.0, 2.0], 4.0, [[100, -30], [-30, 80]]), np.random.default_rng(0)
    starts = rng.uniform(-0.1, 0.1, (5, 2))
    forces = (starts @ plant.stiffness)[:, None] + rng.normal(size=(5, 120, 2)).cumsum(axis=1)
    library = gar.Library().add(forces, plant.rollout(starts, forces, 0.01), 0.01)
    path = reach([0.3, -0.2], [0.1, 0.2])
    commands = library.prefilter(0.01, at=path[0]).apply(path)
    np.testing.assert_allclose(commands[0], plant.stiffness @ path[0], atol=0.02)
    assert rigs.rmse(plant.rollout(path[0], commands, 0.01), path) < 5e-4


def test_it_corrects_a_servo_that_sags():
    def servo(q0, setpoints, dt):
        return q0 + ringing(setpoints - q0 - 0.02, dt)

    learner = gar.Learner(gar.FunctionPlant(servo, command="position"))
    ends = np.random.default_rng(0).uniform(-1, 1, (5, 2, 1))
    learner.solve(gar.Tasks([reach(*pair) for pair in ends], 0.01), tol=1e-3, max_trials=8)
    path = reach([0.3], [-0.5])
    commands = learner.library.prefilter(0.01, at=path[0]).apply(path)
    assert rigs.rmse(servo(path[0], commands, 0.01), path) < 5e-4


def test_small_movements_of_an_arm_under_its_own_controller_are_nearly_linear():
    arm = gar.TwoLinkArm(feedback=(20, 2))
    ends = arm.home + np.random.default_rng(0).uniform(-0.03, 0.03, (6, 2, 2))
    *paths, path = (reach(*pair) for pair in ends)
    learner = gar.Learner(arm)
    learner.solve(gar.Tasks(paths, 0.01), tol=1e-5, max_trials=8)
    commands = learner.library.prefilter(0.01, at=path[0]).apply(path)
    without, filtered = arm.rollout(path[0], [0 * commands, commands], 0.01, reference=path)
    assert rigs.rmse(filtered, path) < 0.1 * rigs.rmse(without, path)


def unstable():
    plant, library, rng = (
        gar.LinearPlant([1.0], 1.0, -40.0),
        gar.Library(),
        np.random.default_rng(0),
    )
    forces = rng.normal(size=(4, 100, 1))
    return library.add(forces, plant.rollout([0.0], forces, 0.01), 0.01)


@pytest.mark.parametrize(
    ("library", "cause"),
    [
        (gar.Library, "too little data"),
        (lambda: learned(outside_plants.Landau, 1)[1], "too little data"),
        (lambda: learned(rigs.Rigid)[1], "nonlinear"),
        (lambda: learned(functools.partial(RandomPlant, 5))[1], "a disturbance repeats"),
        (unstable, "unstable"),
    ],
)
def test_it_refuses_where_a_linear_filter_would_mislead(library, cause):
    with pytest.raises(ValueError, match=cause):
        library().prefilter(0.01)


def test_its_error_owns_up_to_a_disturbance_that_is_too_small_to_refuse():
    rig, library = learned(outside_plants.GantryRunout)
    [path] = rig.movements(1, seed=9)
    made = library.prefilter(rig.dt, at=path[0])
    moved = rig.rollout(path[:1], made.apply(path)[None], rig.dt, path[None])[0]
    np.testing.assert_allclose(made.error, np.sqrt(np.mean((moved - path) ** 2, axis=0)), rtol=0.5)
    with pytest.raises(ValueError, match="a disturbance repeats"):
        library.prefilter(rig.dt, tol=rig.tol)


def test_one_force_for_a_cart_and_its_pole_is_refused():
    job = CartPole()
    learner = gar.Learner(job.plant())
    learner.solve(job.tasks()[:5], tol=job.tol, max_trials=8)
    with pytest.raises(ValueError, match="would mislead"):
        learner.library.prefilter(job.dt, at=job.paths[5, 0])


def test_a_tolerance_below_the_noise_is_refused():
    rig, library = learned(rigs.Crane)
    with pytest.raises(ValueError, match="noise"):
        library.prefilter(rig.dt, tol=rig.noise / 2)


PROGRAM = """
#include <stdio.h>
#include "2 axes.h"
int main(void) {
    double path[151][2], u[PREFILTER_2_AXES_COMMANDS];
    if (fread(path, sizeof path, 1, stdin) != 1) return 1;
    for (long t = 0; t < 150; t++) {
        prefilter_2_axes_command(path[0], 151, t, u);
        fwrite(u, sizeof u, 1, stdout);
    }
}
"""


@pytest.fixture
def exported(tmp_path, monkeypatch):
    """By the command, for joints whose names could end a comment or start a formula."""
    monkeypatch.chdir(tmp_path)
    rig, library = learned(rigs.Gantry)
    named = gar.Library(command="position", joint_names=["x */ oops ??/\n#error", "=1+1"])
    named.extend(library.log)
    named.plant = named.plant.sized(2, 2)
    named.save("servo.npz")
    for _ in range(2):  # it replaces its own files
        assert main(["prefilter", "servo.npz", "-o", "2 axes.h", "-o", "taps.csv"]) == 0
    path = rig.movements(1, seed=3)[0]
    return path, by_formula(named.prefilter(rig.dt), path)


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_the_c_header_compiles_and_gives_the_same_commands(exported, tmp_path):
    path, commands = exported
    (tmp_path / "main.c").write_text(PROGRAM)
    strict = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"
    subprocess.run(["cc", *strict, "main.c", "-o", "main"], check=True)
    out = subprocess.run(["./main"], input=path.tobytes(), capture_output=True, check=True).stdout
    np.testing.assert_allclose(np.frombuffer(out).reshape(-1, 2), commands, rtol=0, atol=1e-13)


def test_the_csv_file_gives_the_same_commands(exported, tmp_path):
    path, commands = exported
    header, *rows = csv.reader((tmp_path / "taps.csv").read_text().splitlines())
    assert (header[-1], rows[1][3]) == ("'=1+1 gain", "'=1+1")
    found = np.tile([float(row[4]) for row in rows[:2]], (150, 1))
    for k, (_, ahead, _, _, _, *gains) in enumerate(rows):
        found[:, k % 2] += path[np.clip(np.arange(150) + int(ahead), 0, 150)] @ np.array(
            gains, float
        )
    np.testing.assert_allclose(found, commands, rtol=0, atol=1e-13)
