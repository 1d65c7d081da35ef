"""Machines that are run by another program, with files between it and gar."""

import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy.interpolate import CubicSpline

import gar
from gar.cli import main
from gar.cli.search_file import SearchFile
from gar.io import read_table, write_table

START = "ask s.npz path.csv --command position --position-limits 0,0.22 --tol 1e-5 -o trial.csv"
ASK, TELL = "ask s.npz -o trial.csv", "tell s.npz log.csv"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def gantry():
    pytest.importorskip("numba")
    from peers.rigs import Gantry

    rig = Gantry(seed=5)
    write_path(rig.movements(1, seed=5)[0], rig.dt)
    return rig


def write_path(path, dt, header=("x [mm]", "y [mm]"), scale=1000):
    table = np.c_[dt * np.arange(len(path)), scale * path]
    write_table("path.csv", ["time", *header], table.tolist())


def play(rig, rate=1000, before=0, after=0, zero=0, header="time,x [mm],y [mm]", unit=1):
    """Run trial.csv, and log it at `rate` on a clock that reads `zero` when the trial starts."""
    rows = np.loadtxt("trial.csv", delimiter=",", skiprows=1)
    sent, q0, duration = unit * rows[:-1, 1:3], unit * rows[0, 3:5], rows[-1, 0]
    lead = round(before / rig.dt) + 2
    held = np.vstack([np.tile(q0, (lead, 1)), np.pad(sent, ((0, 150), (0, 0)), "edge")])
    q = rig.rollout(q0[None], held[None], rig.dt)[0]
    t = np.arange(-round(before * rate), round((duration + after) * rate) + 1) / rate
    columns = [t + zero, 1000 * CubicSpline((np.arange(len(q)) - lead) * rig.dt, q)(t)]
    if "cmd" in header:
        columns.append(1000 * held[lead + np.floor(t / rig.dt + 1e-9).astype(int)])
    if "trigger" in header:
        columns.append((t >= 0) & (t < duration))
    np.savetxt("log.csv", np.column_stack(columns), "%.6f", ",", header=header, comments="")


def finish(run, machine, tell=TELL):
    for _ in range(20):
        machine()
        if (record := run(tell))["done"]:
            return record
        run(ASK)
    pytest.fail("the search does not end")


@pytest.mark.parametrize(
    ("logger", "options"),
    [
        ({}, ""),
        ({"rate": 800}, ""),
        ({"rate": 4000, "after": 0.25, "header": "t,pos1,pos2"}, "--unit mm --start 0"),
        ({"rate": 1250, "before": 0.1}, ""),
        ({"before": 0.1, "zero": 81.5}, "--start 81.5"),
        ({"before": 0.1, "zero": 0.1, "header": "time,x [mm],y [mm],trigger"}, ""),
        ({"before": 0.1, "zero": 3, "header": "time,x,y,x cmd,y cmd"}, "--unit mm"),
    ],
)
def test_the_gantry_is_solved_through_files_alone(run, gantry, logger, options):
    run(START)
    record = finish(run, lambda: play(gantry, **logger), f"{TELL} {options}")
    assert (record["status"], record["unit"]) == ("solved", "m")
    assert record["trials"] <= 6
    assert run(ASK, 3)["done"]
    run("tell s.npz -o best.csv --plot best.png --summary best-summary.csv")
    best = np.loadtxt("best.csv", delimiter=",", skiprows=1)
    replay = gantry.rollout(best[:1, 6:8], best[None, :-1, 2:4], gantry.dt)[0]
    assert np.sqrt(np.mean((replay - best[:, 6:8])[1:] ** 2)) < 1.2e-5


def test_setpoints_in_millimetres_and_a_library_for_the_next_movement(run, gantry):
    run(f"{START} --command-unit mm")
    assert read_table("trial.csv").names[1] == "x position command [mm]"
    first = finish(run, lambda: play(gantry, unit=1e-3))
    run("tell s.npz --save-library gantry.npz")
    write_path(gantry.movements(1, seed=6)[0][:, ::-1], gantry.dt, ("y [mm]", "x [mm]"))
    os.remove("s.npz")
    run(START.replace("--command position", "-l gantry.npz --no-cautious"))
    second = finish(run, lambda: play(gantry))
    assert second["solved"]
    assert second["errors"][0] < 0.1 * first["errors"][0]


def test_a_logger_that_started_first_is_not_taken_for_the_trial(run, gantry):
    run(START)
    play(gantry, before=0.06, zero=0.06)
    assert "--start" in run(TELL, 2)["error"]
    assert run(f"{TELL} --start 0.06")["rmse"] < 2e-3


def test_millimetres_without_a_unit_are_not_called_radians(run, gantry):
    run(START.replace("path.csv --command position", "--command position path.csv"))
    play(gantry, header="time,x,y")
    assert " m looks like millimetres; give --unit 'mm'" in run(TELL, 2)["error"]
    assert run("tell s.npz --unit mm log.csv")["counted"]


def test_a_measurement_counts_once(run, gantry):
    run(START)
    asked = Path("trial.csv").read_bytes()
    assert run(START)["trial"] == run(ASK)["trial"] == 1
    assert Path("trial.csv").read_bytes() == asked
    play(gantry)
    assert [run(TELL)["counted"] for _ in range(2)] == [True, False]
    run(ASK)
    shutil.copy("log.csv", "copy.csv")
    for name in "log.csv", "copy.csv":
        assert "already told, as trial 1" in run(f"tell s.npz {name}", 2)["error"]
    assert run("tell s.npz")["trials"] == 1
    assert gar.Search.load("s.npz").result().trials == 1


@pytest.mark.parametrize("doomed", range(5))
@pytest.mark.parametrize("replaced", [False, True])
def test_a_kill_at_any_write_loses_and_repeats_nothing(run, gantry, monkeypatch, doomed, replaced):
    class Killed(BaseException):
        pass

    replace, writes = os.replace, []

    def dying(draft, target):
        writes.append(target)
        if len(writes) != doomed + 1 or replaced:
            replace(draft, target)
        if len(writes) == doomed + 1:
            raise Killed

    def until_done(command):
        try:
            return run(command)
        except Killed:
            return run(command)

    monkeypatch.setattr(os, "replace", dying)
    until_done(START)
    play(gantry)
    assert until_done(TELL)["trials"] == 1
    assert until_done(ASK)["trial"] == 2
    assert len(writes) > doomed
    sent = np.loadtxt("trial.csv", delimiter=",", skiprows=1)[:-1, 1:3]
    np.testing.assert_array_equal(gar.Search.load("s.npz").ask().commands[0], sent)


def test_an_abort_is_told_with_or_without_a_file(run, gantry):
    run(START)
    assert run("tell s.npz --aborted")["errors"] == [None]
    run(ASK)
    play(gantry, after=-0.005)
    assert run(f"{TELL} -o best.csv")["written"] == []
    run(ASK)
    assert finish(run, lambda: play(gantry))["solved"]


def test_a_search_replaces_only_the_library_that_it_saved(run, gantry):
    run(START)
    for _ in range(2):
        run(ASK)
        play(gantry)
        assert [run(f"{TELL} --save-library own.npz")["counted"] for _ in range(2)] == [True, False]
    (library := gar.Library.load("own.npz")).add(np.ones((60, 2)), np.ones((61, 2)), gantry.dt)
    library.save("own.npz")
    assert "--force" in run("tell s.npz --save-library own.npz", 2)["error"]


def test_of_two_tells_at_once_only_one_counts(run, gantry, monkeypatch):
    run(START)
    play(gantry)
    save, codes = SearchFile.save, []
    other = threading.Thread(target=lambda: codes.append(main(TELL.split())))

    def late_save(file):
        if not other.ident:  # it gets its chance between this one's load and save
            other.start()
            other.join(0.5)
        save(file)

    monkeypatch.setattr(SearchFile, "save", late_save)
    first = main(["tell", "s.npz", "--aborted"])
    other.join()
    assert (first, codes) == (0, [2])
    assert not run("tell s.npz --aborted")["counted"]


def test_a_refusal_gives_the_option_to_paste_and_a_reading_is_printed(run, gantry):
    run(START)
    play(gantry, header="time,x_actual [mm],y_actual [mm],x cmd [mm],y cmd [mm]")
    assert run(TELL, 2)["error"].endswith("as in --positions x_actual,y_actual")
    record = run(f"{TELL} --positions x_actual,y_actual")
    assert "positions 'x_actual' in mm, 'y_actual' in mm" in record["stderr"]
    assert record["read"]["log.csv"]["time"] == [{"column": "time", "unit": "s"}]


def test_a_ros_trajectory_holds_the_same_setpoints(run, gantry):
    run(START)
    for _ in range(2):
        run("ask s.npz -o trial.yaml")
    rows = np.loadtxt("trial.csv", delimiter=",", skiprows=1)
    message = yaml.safe_load(Path("trial.yaml").read_text())
    assert message["joint_names"] == ["x", "y"]
    points = [point["positions"] for point in message["points"]]
    np.testing.assert_array_equal(points, np.vstack([rows[0, 3:], rows[:-1, 1:3]]))


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (START.replace("1e-5", "1e-4"), "another --tol"),
        (START.replace("path.csv", "log.csv"), "another movement"),
        ("ask path.csv s.npz -o trial.csv", "comes first"),
        ("ask new.npz -o trial.csv", "give a movement"),
        ("ask new.npz path.csv -o trial.csv", "--command (torque"),
        ("ask new.npz path.csv --command position -o t.csv", "--position-limits"),
        ("ask new.npz path.csv --command position --torque-limit 3 -o t.csv", "cannot bound"),
        ("ask new.npz path.csv --command position --position-limits 0,220 -o t.csv", "millimetres"),
        ("ask new.npz path.csv --command position --position-limits 0,0.05 -o t.csv", "joint 'x'"),
        ("ask new.npz path.csv --command signal --command-limits 0,1 -o t.yaml", "signals"),
        ("ask s.npz -o log.csv", "--force"),
        ("tell s.npz path.csv", "not what the machine did"),
        ("tell s.npz trial.csv", "--positions"),
        ("tell s.npz log.csv --unit um,um", "a thousand times"),
        ("tell s.npz log.csv --positions 1", "2 joints"),
        ("tell s.npz log.csv -o log.csv", "is an input"),
        ("tell s.npz", "no trial yet"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(run, gantry, command, said):
    run(START)
    play(gantry)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert said in run(command, 2)["error"]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("gains", [None, (30.0, 3.0)])
def test_an_arm_under_torque_control_may_get_short_trials(run, gains):
    arm, lengths = gar.TwoLinkArm(feedback=gains), []
    write_path(gar.random_tasks(arm, 1, seed=1).targets[0], arm.dt, ("q1 [rad]", "q2 [rad]"), 1)
    feedback = " --kp 30 --kd 3" * bool(gains)
    run(f"ask s.npz path.csv --command torque --torque-limit 20 -o trial.csv{feedback}")

    def machine():
        rows = np.loadtxt("trial.csv", delimiter=",", skiprows=1)
        extra = {"reference": rows[:, 3:5]} if gains else {}
        q = arm.rollout(rows[0, -2:], rows[:-1, 1:3], arm.dt, **extra)
        write_table("log.csv", ["time", "q2", "q1"], np.c_[rows[:, 0], q[:, ::-1]].tolist())
        lengths.append(len(rows) - 1)

    assert finish(run, machine)["solved"]
    assert (min(lengths) < 100) == (gains is None)
    run("tell s.npz --save-library own.npz")
    run("ask next.npz path.csv -l own.npz --torque-limit 20 -o trial.csv")
    assert ("q1 reference [rad]" in read_table("trial.csv").names) == bool(gains)


def test_a_simulations_gains_are_not_taken_for_the_machines(run):
    arm = gar.TwoLinkArm(feedback=(30.0, 3.0))
    tasks = gar.random_tasks(arm, 5, seed=0)
    gar.Learner(arm).fit(tasks).library.save("arm.npz")
    write_path(tasks.targets[0], arm.dt, ("q1 [rad]", "q2 [rad]"), 1)
    start = "ask s.npz path.csv -l arm.npz --torque-limit 20 -o trial.csv"
    assert "--kp and --kd" in run(start, 2)["error"]
    run(f"{start} --kp 20 --kd 2")


def test_a_cartesian_path_keeps_its_kinematics(run):
    arm = gar.TwoLinkArm(payload=0.3)
    write_path(arm.tip(gar.random_tasks(arm, 1, seed=2).targets[0]), arm.dt)
    run("train -o arm.npz --tasks 50")
    start = "ask s.npz path.csv -l arm.npz --torque-limit 20 -o trial.csv"
    assert "gravity 'on'" in run(f"{start} --gravity on", 2)["error"]
    run(start)

    def machine():
        rows = np.loadtxt("trial.csv", delimiter=",", skiprows=1)
        q = arm.rollout(rows[0, -2:], rows[:-1, 1:3], arm.dt)
        write_table("log.csv", ["time", *arm.joint_names], np.c_[rows[:, 0], q].tolist())

    record = finish(run, machine)
    assert (record["solved"], record["unit"]) == (True, "m")
    run("tell s.npz -o best.csv")
    assert "x target [m]" in read_table("best.csv").names
