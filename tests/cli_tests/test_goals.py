"""Tolerances for each output, peaks, cycles, weights, other sensors and measured starts."""

import csv
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("numba")

from peers import job_plants

import gar
from gar.cli import main, messages
from gar.io import write_table


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, dt, values, names):
    write_table(name, ["time", *names], np.c_[dt * np.arange(len(values)), values].tolist())


def loop(run, job, names, options):
    """Follow path.csv through files, and give the last report and the best commands."""
    m, n = len(job.nudge), len(job.tol)
    run(f"ask s.npz path.csv {options} -o trial.csv")
    for _ in range(20):
        rows = np.loadtxt("trial.csv", delimiter=",", skiprows=1)
        write("log.csv", job.dt, job.replay(rows[0, -n:], rows[:-1, 1 : 1 + m]), names)
        if (record := run("tell s.npz log.csv -o best.csv --summary summary.csv"))["done"]:
            return record, np.loadtxt("best.csv", delimiter=",", skiprows=1)[:-1, 2 : 2 + m]
        run("ask s.npz -o trial.csv")
    pytest.fail("the search does not end")


def test_one_force_moves_two_outputs_that_have_their_own_tolerances_and_peaks(run):
    job, names = job_plants.CartPole(), ["cart [m]", "pole [rad]"]
    write("path.csv", job.dt, path := job.paths[0], names)
    options = "--command signal --command-count 1 --command-limits -20,20 --rest-command 0"
    record, best = loop(run, job, names, f"{options} --tol 0.002,0.004 --peak 0.004,0.008")
    errors = (job.replay(path[0], best) - path)[1:]
    assert record["tolerances"] == [0.002, 0.004]
    np.testing.assert_allclose(record["rmse_by_output"], np.sqrt(np.mean(errors**2, axis=0)))
    assert (record["rmse_by_output"] <= job.tol).all()
    assert (np.abs(errors) <= 2 * job.tol).all()
    [row] = csv.DictReader(Path("summary.csv").read_text().splitlines())
    assert float(row["pole tol [rad]"]) == 0.004
    assert float(row["cart rmse [m]"]) == record["rmse_by_output"][0]


def test_via_points_keep_their_weights_and_the_commands_their_acceleration(run):
    job = job_plants.ViaPoints()
    write("path.csv", job.dt, np.c_[job.paths[0], job.weights], ["axis [rad]", "weight"])
    options = "--command position --position-limits -3,3 --tol 0.001 --command-acceleration 200"
    _, best = loop(run, job, ["axis [rad]"], options)
    assert job.miss(job.replay(job.paths[0, 0], best), job.paths[0]) <= 1
    assert np.abs(np.diff(best, 2, axis=0)).max() <= 200 * job.dt**2
    np.testing.assert_array_equal(gar.Search.load("s.npz").tasks.weights[0], job.weights)


def test_a_cycle_is_learned_from_settled_cycles(run):
    job = job_plants.Cycle()
    write("path.csv", job.dt, path := job.paths[0], ["cam [rad]"])
    _, best = loop(
        run, job, ["cam [rad]"], "--command position --position-limits -3,3 --tol 0.001 --periodic"
    )
    assert gar.Search.load("s.npz").tasks.periodic
    assert job.miss(job.replay(path[0], best), path) <= 1


def test_a_measured_start_replans_the_waiting_trial_and_is_kept(run):
    job = job_plants.VaryingStart()
    write("path.csv", job.dt, job.paths[0], ["a [rad]", "b [rad]"])
    run("ask s.npz path.csv --command torque --torque-limit 20,10 -o trial.csv")
    a, b = q0 = (job.paths[0, 0] + [0.03, -0.02]).tolist()
    assert run(f"ask s.npz --q0 {a},{b} -o trial.csv")["q0"] == q0
    assert np.loadtxt("trial.csv", delimiter=",", skiprows=1)[0, -2:].tolist() == q0
    assert run("ask s.npz -o trial.csv")["q0"] == q0
    assert "--q0 must list 2" in run(f"ask s.npz --q0 {a} -o trial.csv", 2)["error"]


def test_a_controller_of_unknown_gains_is_given_a_reference(run):
    write("path.csv", 0.01, job_plants.VaryingStart().paths[0], ["a [rad]", "b [rad]"])
    run("ask s.npz path.csv --command torque --torque-limit 20 --feedback -o trial.csv")
    assert "a reference" in Path("trial.csv").read_text()


def test_solve_and_train_take_a_tolerance_for_each_joint_a_peak_and_a_rest_command(run, capsys):
    arm = gar.TwoLinkArm()
    write(
        "path.csv",
        arm.dt,
        path := gar.random_tasks(arm, 1, seed=0).targets[0],
        ["shoulder [rad]", "elbow [rad]"],
    )
    goal = "--tol 0.0002,0.003 --peak 0.0005,0.004"
    run(f"train path.csv {goal} --rest-command 0,0 -o arm.npz")
    last = gar.Library.load("arm.npz").primitives[-1]
    assert last.rest.tolist() == [0, 0]
    assert (np.abs(last.movement - path) <= [0.0005, 0.004]).all()
    assert run("info arm.npz")["plant"] == "--rest-command 0.0,0.0"
    assert main(f"solve path.csv -l arm.npz --learn --payload 0.3 {goal} -o u.npz".split()) == 0
    assert "(tolerance 0.003)" in capsys.readouterr().out
    with np.load("u.npz") as found:
        errors = (arm.with_payload(0.3).rollout(path[0], found["commands"][0], arm.dt) - path)[1:]
    assert (np.sqrt(np.mean(errors**2, axis=0)) <= [0.0002, 0.003]).all()
    assert (np.abs(errors) <= [0.0005, 0.004]).all()
    assert "--tol is for movement files" in run("train --tol 0.1 -o other.npz", 2)["error"]


def test_every_way_to_fail_names_flags_that_exist(capsys):
    assert messages._REMEDIES.keys() == set(gar.Status) - {"running", "solved"}
    with pytest.raises(SystemExit):
        main(["solve", "--help"])
    words = capsys.readouterr().out.split()
    assert all(flag in words for flags in messages._REMEDIES.values() for flag in flags)


def test_a_trial_is_written_under_its_own_joints_names():
    path = np.linspace([0.1, 0.7], [0.2, 0.9], 51)
    tasks, limits = gar.Tasks(path, 0.01, joint_names=["pan", "lift"]), gar.Limits(position=(-2, 2))
    library = gar.Library(command="position", joint_names=["lift", "pan"])
    trial = gar.Search(tasks, library, limits=limits).ask()
    gar.io.write_trial("trial.csv", trial)
    first = next(csv.DictReader(Path("trial.csv").read_text().splitlines()))
    assert (float(first["pan expected"]), float(first["lift expected"])) == (0.1, 0.7)
    with pytest.raises(gar.InputError, match="swap"):
        gar.io.write_trial("trial.csv", trial, gar.Library(joint_names=["pan", "lift"]).plant)
