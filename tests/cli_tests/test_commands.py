"""The command line, driven as a user would."""

import csv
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


def robot_file(name):
    return next(file for file in metadata.files("example-robot-data") if file.name == name).locate()


def write_trials(low, high, unknown=""):
    """A table whose class is the sign of `speed`, with a label on every third row."""
    speeds = np.r_[-20:-5, 5:20]
    rows = [
        f"{k % 2},{speed},{unknown if k % 3 else high if speed > 0 else low}"
        for k, speed in enumerate(speeds)
    ]
    Path("trials.csv").write_text("\n".join(["payload,speed,outcome", *rows]))


def test_the_manuals_commands_run(capsys):
    Path("arm.npz").unlink()
    write_log("run.csv")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/cli.md").read_text(), re.DOTALL)
    for line in "".join(blocks).splitlines():
        program, *words = shlex.split(line)
        if program == "echo":
            Path(words[-1]).write_text(words[0])
        else:
            assert main(words) == 0, (line, capsys.readouterr().err)
        if words[0] == "ask":  # a servo that is a step late
            rows = np.loadtxt("trial.csv", delimiter=",", skiprows=1)
            positions = np.vstack([rows[:1, 3:], rows[:1, 3:], rows[:-2, 1:3]])
            measured = np.c_[rows[:, 0], positions].tolist()
            gar.io.write_table("measured.csv", ["time", "q1", "q2"], measured)
    for name in (
        "gar-demo.png",
        "reach.png",
        "arm.gif",
        "torques.mat",
        "best.csv",
        "probabilities.csv",
    ):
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
        (f"{REACH} --max-trials 0", "--max-trials: expected"),
        (f"{REACH} --gravity on", "--urdf"),
        (f"{REACH} --urdf robot.urdf --gravity none", "--any-joint-names"),
        (f"{REACH} --urdf robot.urdf --lock upper", "joint=position"),
        (f"{REACH} --actuators", "--mujoco"),
        (f"{REACH} --position-limits 0,0:0.8,2", "joint 'shoulder' past its position limits"),
        (f"{REACH} --velocity-limit 0.1", "slow it down"),
        (f"{REACH} --command-limits 3", "expected a range"),
        (f"{REACH} --command-limits -1,1 --torque-limit 1", "not both"),
        ("solve reach.csv --in-place", "--save-library"),
        ("train -o new.npz --commands a", "--log"),
        ("train -o new.npz --log reach.csv --tasks 3", "no use for --tasks"),
        ("train -o new.npz --log reach.csv", "--commands"),
        ("train -o new.npz --log reach.csv --commands 1 --positions 2", "--command (torque"),
        (f"{REACH} --urdf robot.urdf --kp 3", "--kd"),
        (f"{REACH} --periodic", "does not end where it starts; with --periodic"),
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


def test_two_updates_of_one_library_at_once_both_count(run):
    run("train -o few.npz --tasks 3")
    command = [
        sys.executable,
        "-m",
        "gar",
        *shlex.split("train --resume few.npz --in-place --tasks 40"),
    ]
    with subprocess.Popen(command) as one, subprocess.Popen(command) as other:
        assert (one.wait(), other.wait()) == (0, 0)
    assert gar.Library.load("few.npz").tasks_seen == 83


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


def test_a_library_brings_its_plant(run):
    trained = run("train --urdf robot.urdf --gravity compensated --feedback --tasks 30 -o r.npz")
    solve = "solve reach.csv -l r.npz"
    assert run(solve)["plant"] == trained["plant"] | {"urdf": str(Path("robot.urdf").resolve())}
    assert run(f"{solve} --payload 0.2")["plant"]["differences"] == {"payload": [[0], [0.2]]}
    assert run("train --resume r.npz --in-place --tasks 3")["library"]["feedback"]
    assert "gravity 'compensated'" in run(f"{solve} --urdf robot.urdf --feedback", 2)["error"]
    assert "feedback" in run(f"{solve} --urdf robot.urdf --gravity compensated", 2)["error"]
    Path("moved").mkdir()
    Path("r.npz").rename("moved/r.npz")
    Path("robot.urdf").rename("moved/robot.urdf")
    assert run("solve reach.csv -l moved/r.npz")["solved"] == 1
    Path("moved/robot.urdf").unlink()
    assert "--gravity compensated --feedback" in run("solve reach.csv -l moved/r.npz", 2)["error"]


def test_what_differs_is_printed(capsys):
    assert main(shlex.split(f"{REACH} --payload 0.5")) == 0
    assert "Unlike the library's: payload 0.5 (was 0)" in capsys.readouterr().out


def test_a_ur5_library_is_refused_on_a_ur10(run):
    ur5, ur10 = (robot_file(f"{name}_robot.urdf") for name in ("ur5", "ur10"))
    run(f"train --urdf {ur5} --tip tool0 --feedback --tasks 3 -o ur5.npz")
    resume = f"train --resume ur5.npz -o ur10.npz --urdf {ur10} --tip tool0 --feedback"
    assert "links of" in run(resume, 2)["error"]


def test_root_and_lock_shorten_the_chain_and_are_stored(run):
    chain = "--tip tool0 --root shoulder_link --lock wrist_3_joint=-1.57,wrist_2_joint=1"
    run(f"train --urdf {robot_file('ur5_robot.urdf')} {chain} --feedback --tasks 3 -o ur5.npz")
    plant = run("train --resume ur5.npz --in-place --tasks 1")["plant"]
    assert plant["joint_names"] == ["shoulder_lift_joint", "elbow_joint", "wrist_1_joint"]


def test_a_mujoco_model_is_driven_through_its_servos(run):
    pytest.importorskip("mujoco")
    model = runpy.run_path(str(ROOT / "examples/mujoco_arm.py"))["ARM"]
    servos = "".join(f'<position joint="{j}" kp="60" kv="6"/>' for j in ("shoulder", "elbow"))
    Path("arm.xml").write_text(
        model.replace("</mujoco>", f"<actuator>{servos}</actuator></mujoco>")
    )
    first = run("solve reach.csv --mujoco arm.xml --actuators --save-library m.npz --plot m.png")
    again = run("solve reach.csv -l m.npz -o out.yaml")
    assert (first["command"], again["command"]) == ("position", "position")
    assert again["median_trials"] < first["median_trials"]
    assert run("info --mujoco arm.xml")["joint_names"] == ["shoulder", "elbow"]


def test_limits_bind_the_commands(run):
    record = run(f"{REACH} --command-limits -0.05,-9:0.1,9 --command-rate 5 -o out.npz", 1)
    assert record["tasks"][0]["status"] == "command_limit"
    with np.load("out.npz") as written:
        [sent] = written["commands"]
    assert -0.05 <= sent[:, 0].min() < sent[:, 0].max() <= 0.1
    assert np.abs(np.diff(sent, axis=0)).max() <= 5 * 0.01


def test_without_a_library_it_learns_from_nothing(run):
    first = run("solve reach.csv --payload 1 --torque-limit 20 --save-library new.npz")
    again = run("solve reach.csv -l new.npz")
    assert again["plant"]["payload"] == 1
    assert again["median_trials"] < first["median_trials"] == first["learned"]["trials"]


def test_learning_is_saved_only_on_request(run):
    run("train -o few.npz --tasks 3 --capacity 3")
    solve = f"{LETTERS} --centre home -l few.npz --method additive --tol 0.01"
    before = Path("few.npz").read_bytes()
    failed = run(f"{solve} -o best.csv", 1)
    assert re.search("task 0, 1: .*\\(see --tol, --duration, --learn\\)", failed["stderr"])
    assert Path("best.csv").exists()
    assert run(f"{solve} --learn")["learned"]["admitted"] == 2
    assert Path("few.npz").read_bytes() == before
    run(f"{solve} --learn --in-place")
    assert run(solve)["solved"] == 2


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (RuntimeError, 2)])
def test_an_interruption_keeps_the_trials_and_replaces_nothing(run, monkeypatch, error, status):
    outputs = "-o out.csv -o out.yaml --summary tasks.csv --learn --in-place"
    run(f"{REACH} {outputs}")
    before, calls = {path: path.read_bytes() for path in Path().iterdir()}, []

    class Failing(gar.TwoLinkArm):
        def rollout(self, *given, **options):
            if len(calls) == 2:
                raise error("the drive tripped")
            calls.append(1)
            return super().rollout(*given, **options)

    monkeypatch.setattr("gar.cli.plant.TwoLinkArm", Failing)
    assert "out.partial.csv" in run(f"{REACH} {outputs} --payload 1 --tol 1e-9", status)["stderr"]
    new = {path.name for path in Path().iterdir() if before.get(path) != path.read_bytes()}
    assert new == {"out.partial.csv", "tasks.partial.csv", "arm.partial.npz"}
    summary = gar.io.read_table("tasks.partial.csv")
    assert (summary.cells("trials"), summary.cells("status")) == (["2"], ["running"])
    calls.clear()
    run("train -o arm.npz --force", status)
    assert gar.Library.load("arm.partial2.npz").log
    assert Path("arm.npz").read_bytes() == before[Path("arm.npz")]


def write_log(name):
    """Twelve seconds of an arm under feedback, noisy, and then eight idle ones."""
    arm, t = gar.TwoLinkArm(payload=0.5), np.arange(4001)[:, None] * 0.005
    waves = np.sin(t * [2.3, 3.1]) + 0.5 * np.sin(t * [5.9, 7.3])
    path = [0.6, 1.4] + 0.4 * waves * np.sin(np.pi * np.minimum(t / 12, 1)) ** 2
    speed = np.gradient(path, 0.005, axis=0)
    torques = arm.inverse_dynamics(path, speed, np.gradient(speed, 0.005, axis=0))
    q = path + 1e-4 * np.random.default_rng(0).normal(size=path.shape)
    columns = np.c_[t, q, torques]
    gar.io.write_table(name, ["time", *arm.joint_names, "tau1", "tau2"], columns.tolist())


def test_a_log_makes_a_library_and_says_how_good_it_is(run):
    write_log("run.csv")
    [log] = run("train --log run.csv -o log.npz")["logs"]
    assert 5 < log["held_out"][0] < log["held_out"][1] < 10
    assert max(log["error"]) < 0.3
    assert len(gar.Library.load("log.npz").log[0].commands) == 4000
    run("solve reach.csv -l log.npz --payload 0.5 --learn -o out.npz")
    with np.load("out.npz") as written:
        assert written["errors"][0, 0] < 0.08  # standing still misses by 0.22
    assert (
        "position commands"
        in run("train --log run.csv --command position --resume log.npz --in-place", 2)["error"]
    )


def test_prediction_error_is_the_share_of_the_spread_that_is_missed(library, arm):
    tasks = gar.random_tasks(arm, 5, seed=9)
    result = gar.solve(arm, tasks, library)
    spread = result.commands.std(axis=(0, 1))
    error = library.prediction_error(result.commands + [0, 2] * spread, result.trajectories, arm.dt)
    np.testing.assert_allclose(error, [0, 2], atol=0.02)


def test_a_log_whose_commands_did_not_cause_it_is_flagged(run):
    write_log("run.csv")
    rows = np.loadtxt("run.csv", delimiter=",", skiprows=1)
    rows[:, 3:] = np.sin(rows[:, :1] ** 2 * [1.0, 0.7])
    gar.io.write_table("run.csv", ["time", "q1", "q2", "tau1", "tau2"], rows.tolist())
    record = run("train --log run.csv -o log.npz")
    assert min(record["logs"][0]["error"]) > 0.8
    assert "little better than a constant" in record["stderr"]


def test_real_logs_are_predicted(run, data):
    emps = f"{data}/emps/DATA_EMPS.mat --commands vir --positions qm --command signal"
    assert run(f"train --log {emps} -o emps.npz")["logs"][0]["error"][0] < 0.1
    pendulum = data / "double_pendulum/20220812-060143-PM_measured.csv"
    assert max(run(f"train --log {pendulum} -o pendulum.npz")["logs"][0]["error"]) < 0.6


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


def test_a_files_weights_follow_their_joints_into_the_exports(run):
    rows = np.loadtxt("reach.csv", delimiter=",", skiprows=1)
    weights = np.c_[1 + rows[:, 0], 2 - rows[:, 0]]
    header = ["t", "elbow", "shoulder", "shoulder weight", "elbow weight"]
    gar.io.write_table("weighed.csv", header, np.c_[rows[:, [0, 2, 1]], weights].tolist())
    run("solve weighed.csv -l arm.npz --unit rad -o out.csv")
    np.testing.assert_allclose(gar.io.read_table("out.csv").numbers(header[3:]), weights)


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
    urdf = robot_file(name)
    plant = f"--urdf {urdf} --tip {tip} --feedback"
    run(f"train {plant} --tasks 200 -o robot.npz")
    np.save("new.npy", gar.random_tasks(gar.Robot.from_urdf(urdf, tip), 20, seed=1).targets)
    record = run(f"solve new.npy --unit rad --dt 0.01 {plant} -l robot.npz --max-trials 10")
    assert record["solved"] == 20


def test_a_pose_file_is_solved_exported_and_drawn(run):
    urdf = robot_file("ur5_robot.urdf")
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
