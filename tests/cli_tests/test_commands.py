"""The command line, driven as a user would."""

import csv
import json
import re
import runpy
import shlex
import subprocess
import sys
import warnings
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

import gar
from gar.cli import main

ROOT = Path(__file__).resolve().parents[2]
LINK = """<link name="{0}"><inertial><origin xyz="0.15 0 0"/><mass value="1"/>
<inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="to_{0}" type="continuous"><parent link="{1}"/><child link="{0}"/>
<origin xyz="0.3 0 0"/><axis xyz="0 1 0"/></joint>"""
LETTERS = "solve letters.npy -l arm.npz --unit cm --duration 0.7"
REACH = "solve reach.csv -l arm.npz"


@pytest.fixture(scope="module")
def library():
    arm = gar.TwoLinkArm()
    return gar.Learner(arm).fit(gar.random_tasks(arm, 3000, seed=0)).library


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch, library):
    monkeypatch.chdir(tmp_path)
    library.save("arm.npz")
    t = np.linspace(0, 1, 101)
    ease = 3 * t**2 - 2 * t**3
    header = "time,q1 [rad],q2 [rad]"
    np.savetxt(
        "reach.csv",
        np.c_[t, 0.5 + 0.4 * ease, 1.5 - ease / 3],
        "%.17g",
        ",",
        header=header,
        comments="",
    )
    loop = np.c_[np.cos(6 * ease), np.sin(6 * ease)]
    np.save("letters.npy", 200 + np.array([4 * loop, 6 * loop]))
    links = LINK.format("upper", "base") + LINK.format("lower", "upper")
    Path("robot.urdf").write_text(f'<robot name="r"><link name="base"/>{links}</robot>')
    write_trials("slow", "fast")


def write_trials(low, high, unknown=""):
    """A table whose class is the sign of `speed`, with a label on every third row."""
    speeds = np.r_[-20:-5, 5:20]
    rows = [
        f"{k % 2},{speed},{unknown if k % 3 else high if speed > 0 else low}"
        for k, speed in enumerate(speeds)
    ]
    Path("trials.csv").write_text("\n".join(["payload,speed,outcome", *rows]))


@pytest.fixture
def run(capsys):
    """Run a command under --json, check its exit status and return its record."""

    def run(command, status=0):
        capsys.readouterr()
        found = main([*shlex.split(command), "--json"])
        out, err = capsys.readouterr()
        assert found == status, err
        return json.loads(out, parse_constant=pytest.fail) | {"stderr": err}

    return run


def test_the_manuals_commands_run(capsys):
    Path("arm.npz").unlink()
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/cli.md").read_text(), re.DOTALL)
    for line in "".join(blocks).splitlines():
        program, *words = shlex.split(line)
        if program == "echo":
            Path(words[-1]).write_text(words[0])
        else:
            assert main(words) == 0, (line, capsys.readouterr().err)
    for name in "gar-demo.png", "reach.png", "arm.gif", "torques.mat", "probabilities.csv":
        assert Path(name).stat().st_size > 500


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gar", "solve", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--library" in done.stdout
    assert not re.search(r"\| +(scipy|matplotlib|sklearn|tqdm|clevercsv)\b", done.stderr)


def test_resumed_training_equals_one_run(run):
    run("train -o whole.npz --tasks 150 --seed 3 --capacity 10")
    run("train -o part.npz --tasks 70 --seed 3 --capacity 10")
    run("train --resume part.npz --in-place --tasks 80 --seed 3")
    whole, resumed = (gar.Library.load(name).to_arrays() for name in ("whole.npz", "part.npz"))
    np.testing.assert_equal(resumed, whole)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("solve letters.npy -l arm.npz", "give --unit"),
        (LETTERS, "--centre home"),
        (f"{LETTERS} --centre 1,2,3", "--centre must be home or 2"),
        (f"{LETTERS} --pick 7", "matches none"),
        ("solve letters.npy -l arm.npz --unit m --dt 0.01", "--unit 'mm', or --large-values if"),
        ("solve dt=1.csv -l arm.npz", "dt=1.csv: no such file"),
        ("solve reach.csv -l reach.csv", "not an .npz file"),
        (f"{REACH} -o ./reach.csv", "is an input"),
        (f"{REACH} -o arm.npz", "is an input"),
        (f"{REACH} --learn --in-place -o arm.npz", "two outputs"),
        (f"{REACH} --learn --save-library arm.npz", "--in-place"),
        (f"{REACH} -o absent/out.csv", "no folder"),
        (f"{REACH} -o out.xlsx", "must end in"),
        (f"{REACH} --max-trials 0", "--max-trials must be"),
        (f"{REACH} --gravity on", "--urdf"),
        (f"{REACH} --urdf robot.urdf", "--any-joint-names"),
        (f"{REACH} --urdf robot.urdf --kp 3", "--kd"),
        (f"{REACH} --window 1", "two times"),
        ("train --resume arm.npz -o arm.npz", "--in-place"),
        ("train -o arm.npz --tasks 3", "--force"),
        ("solve -l arm.npz -o trials.csv reach.csv", "--force"),
        (f"{REACH} --summary trials.csv", "--force"),
        (f"{LETTERS} --centre home -o out.sto", "--pick"),
        ("train -o new.npz --unit cm", "--unit is for movement files"),
        ("classify trials.csv", "for --label"),
        ("classify trials.csv --label speed --ignore outcome", "too many for classes"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(run, command, said):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    record = run(command, 2)
    assert said in record["error"]
    assert said in record["stderr"]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_only_results_are_replaced_unasked(run):
    outputs = " ".join(f"-o out.{suffix}" for suffix in ("csv", "npz", "mat", "yaml", "sto"))
    for _ in range(2):
        run(f"{REACH} {outputs} --summary tasks.csv --plot out.png")
        run(CLASSIFY.replace("out.csv", "classes.csv"))
    run("train -o other.npz --tasks 3")
    Path("photo.png").write_bytes(b"\x89PNG")
    for output in "-o other.npz", "--learn --save-library other.npz", "--plot photo.png":
        assert "--force" in run(f"{REACH} {output}", 2)["error"]
    run("train -o other.npz --tasks 5 --force")
    assert gar.Library.load("other.npz").tasks_seen == 5
    assert "is an input" in run(f"{REACH} -o reach.csv --force", 2)["error"]


def test_a_batch_says_how_to_go_on_without_a_bad_file(run):
    Path("empty.csv").touch()
    batch = "solve empty.csv reach.csv -l arm.npz"
    assert "--skip-unreadable goes on" in run(batch, 2)["error"]
    with warnings.catch_warnings(action="always"):
        record = run(f"{batch} --skip-unreadable")
    assert record["solved"] == 1
    assert "skipped: empty.csv is empty" in record["stderr"]


def test_a_forgotten_plant_option_is_noticed(run):
    run("train --urdf robot.urdf --gravity compensated --tasks 30 -o robot.npz")
    solve = "solve reach.csv -l robot.npz"
    assert "--urdf" in run(solve, 2)["error"]
    assert "--gravity compensated" in run(f"{solve} --urdf robot.urdf", 2)["error"]
    assert run(f"{solve} --urdf robot.urdf --gravity none --armature 0.02")["solved"] == 1


def test_learn_teaches_what_fails_and_saves_only_on_request(run):
    run("train -o few.npz --tasks 3 --capacity 3")
    solve, before = f"{LETTERS} --centre home -l few.npz", Path("few.npz").read_bytes()
    solve += " --method additive --tol 0.01"
    failed = run(f"{solve} -o best.csv", 1)
    assert re.search("task 0, 1: .*teach it with --learn", failed["stderr"])
    assert Path("best.csv").exists()
    assert run(f"{solve} --learn")["learned"]["admitted"] >= 1
    assert Path("few.npz").read_bytes() == before
    run(f"{solve} --learn --in-place")
    assert run(solve)["solved"] == 2


def test_duration_is_exact_at_about_the_plants_step(run):
    record = run(f"{LETTERS} --centre home --duration 2 --pick 1:")
    [task] = record["tasks"]
    assert (task["name"], task["steps"] * record["dt"]) == ("1", pytest.approx(2))
    assert record["dt"] == pytest.approx(0.007, rel=0.01)


@pytest.mark.parametrize("header", ["t,elbow,shoulder", "t,Elbow_pos,Shoulder_pos", "t,q10,q9"])
def test_columns_are_matched_to_joints_by_name(run, header):
    rows = np.loadtxt("reach.csv", delimiter=",", skiprows=1)
    np.savetxt("swapped.csv", rows[:, [0, 2, 1]], delimiter=",", header=header, comments="")
    run("solve swapped.csv -l arm.npz --unit rad -o out.npz")
    with np.load("out.npz") as written:
        np.testing.assert_array_equal(written["targets"][0], rows[:, 1:])


def predictions():
    return [row["predicted"] for row in csv.DictReader(Path("out.csv").read_text().splitlines())]


CLASSIFY = "classify trials.csv --label outcome --task payload -o out.csv"


def test_minus_one_must_be_declared(run):
    write_trials("-1", "+1")
    assert "--unlabelled '-1'" in run(CLASSIFY, 2)["error"]
    run(f"{CLASSIFY} --classes -1,1")
    assert predictions() == ["-1"] * 15 + ["+1"] * 15
    write_trials("0", "1", unknown="-1")
    assert run(f"{CLASSIFY} --unlabelled -1")["labelled"] == 10


@pytest.mark.parametrize(("usual", "odd"), [("slow", " SLOW "), ("slow", "slow."), ("0", "0.0")])
def test_spellings_of_a_label_are_one_class(run, usual, odd):
    write_trials(usual, "=fast")
    table = Path("trials.csv")
    table.write_text(table.read_text().replace(f",{usual}\n", f",{odd}\n", 1))
    assert f"read as '{usual}'" in run(CLASSIFY)["stderr"]
    assert predictions() == [usual] * 15 + ["'=fast"] * 15


@pytest.mark.parametrize(
    ("method", "status", "most"), [("newton", 0, 0.002), ("additive", 1, 0.02)]
)
def test_real_handwriting_and_its_replay(run, data, method, status, most):
    options = f"--unit cm --duration 0.7 --centre home --method {method} -o h.csv"
    record = run(f"solve {data}/helloworld/h.npy -l arm.npz {options}", status)
    assert record["median_rmse"] < most
    rows, arm = np.loadtxt("h.csv", delimiter=",", skiprows=1).reshape(8, 101, -1), gar.TwoLinkArm()
    replay = arm.rollout(rows[:, 0, 4:6], rows[:, :-1, 2:4], rows[0, 1, 1], v0=rows[:, 0, 8:])
    misses = arm.tip(replay) - rows[..., 6:8]
    reported = [task["rmse"] for task in record["tasks"]]
    np.testing.assert_allclose(np.sqrt((misses[:, 1:] ** 2).mean(axis=(1, 2))), reported, 1e-10)


@pytest.mark.parametrize(
    "recording",
    [
        "tathum/par1_trial_0.csv --time 0 --columns 2,4 --unit mm --centre home",
        "double_pendulum/20220812-060143-PM_measured.csv --columns 1,2 --unit rad --window 2,4",
    ],
)
def test_real_recordings_are_solved(run, data, recording):
    assert run(f"solve {data}/{recording} -l arm.npz")["solved"] == 1


@pytest.mark.parametrize(
    ("name", "tip"), [("ur5_robot.urdf", "tool0"), ("panda.urdf", "panda_hand")]
)
def test_real_robots_with_feedback(run, name, tip):
    urdf = next(file for file in metadata.files("example-robot-data") if file.name == name).locate()
    plant = f"--urdf {urdf} --tip {tip} --feedback"
    run(f"train {plant} --tasks 200 -o robot.npz")
    np.save("new.npy", gar.random_tasks(gar.Robot.from_urdf(urdf, tip), 20, seed=1).targets)
    record = run(f"solve new.npy --unit rad --dt 0.01 {plant} -l robot.npz --max-trials 10")
    assert record["solved"] == 20


def test_a_pose_file_is_solved_exported_and_drawn(run):
    files = metadata.files("example-robot-data")
    urdf = next(file for file in files if file.name == "ur5_robot.urdf").locate()
    robot, plant = gar.Robot.from_urdf(urdf, "tool0"), f"--urdf {urdf} --tip tool0 --feedback"
    t = np.linspace(0, 1, 101)[:, None]
    poses = robot.pose(np.array([0.3, -1.2, 1.5, -1.0, 1.2, 0.4]) + 0.2 * np.sin(t))
    gar.io.write_table(
        "p.csv", ["t", "x", "y", "z", "qx", "qy", "qz", "qw"], np.c_[t, poses].tolist()
    )
    run(f"train {plant} --tasks 100 -o robot.npz")
    outputs = "-o out.csv --summary tasks.csv --plot out.png"
    assert run(f"solve p.csv --unit m {plant} -l robot.npz {outputs}")["solved"] == 1
    written = gar.io.read_table("out.csv").numbers(["x target", "qw target [1]"])
    np.testing.assert_allclose(written, poses[:, [0, 6]])


def test_sharing_labels_between_payloads_beats_separate_classifiers():
    accuracy = runpy.run_path(str(ROOT / "examples/torque_limit_classifier.py"))["measure"]()
    assert accuracy["multitask"] > accuracy["a classifier per payload"] + 0.02
    assert accuracy["multitask"] > accuracy["the commoner answer"] + 0.1
