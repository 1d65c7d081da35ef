"""Exports replay to the reported error, and pictures show what was found."""

import dataclasses
import re

import numpy as np
import pytest
import yaml
from PIL import Image
from scipy.io import loadmat

import gar
from gar.io import write_result, write_summary

NAMES = ["=1+1", r"$\broken{$"]


@pytest.fixture(scope="module")
def solved():
    """Moving starts and unequal lengths, on a robot with feedback that carries itself."""
    robot = gar.Robot.planar([0.3, 0.3], [1, 1], gravity="compensated", feedback=True, payload=0.2)
    drawn = gar.random_tasks(robot, 30, seed=0)
    paths = [drawn.targets[0, 20:], drawn.targets[1, 20:70]]
    v0 = [(path[1] - path[0]) / drawn.dt for path in paths]
    tasks = gar.Tasks(paths, drawn.dt, v0=v0, names=NAMES)
    return gar.solve(robot, tasks, gar.Learner(robot).fit(drawn).library), tasks, robot


def test_csv_replays_exactly(tmp_path, solved):
    result, _, robot = solved
    write_result(path := tmp_path / "out.csv", *solved)
    assert "joint1 feedforward torque excluding own weight [N m]" in path.read_text()
    assert "joint1 total torque excluding own weight [N m]" in path.read_text()
    rows = np.loadtxt(path, delimiter=",", skiprows=1)
    for task, steps in enumerate(result.steps):
        clock, torques, q, targets, reference, v0, total = np.split(rows[rows[:, 0] == task], 7, 1)
        np.testing.assert_array_equal(total[:-1], result.total_commands[task, :steps])
        replay = robot.rollout(q[0], torques[:-1], clock[1, 1], v0=v0[0], reference=reference)
        np.testing.assert_array_equal(replay, result.trajectories[task, : steps + 1])
        assert np.sqrt(np.mean((replay - targets)[1:] ** 2)) == pytest.approx(result.rmse[task])


@pytest.mark.parametrize(("name", "load"), [("out.npz", np.load), ("out.mat", loadmat)])
def test_archives_hold_the_arrays(tmp_path, solved, name, load):
    write_result(tmp_path / name, *solved)
    with open(tmp_path / name, "rb") as file:
        arrays = dict(load(file))
    np.testing.assert_array_equal(arrays["torques"], solved[0].torques)
    np.testing.assert_array_equal(arrays["v0"], solved[1].v0)
    np.testing.assert_array_equal(arrays["total_commands"], solved[0].total_commands)
    assert np.ravel(arrays["status"]).tolist() == ["solved"] * 2
    assert arrays["gravity"] == "compensated"


def test_ros_trajectories_are_valid_messages(tmp_path, solved):
    from rosbags.typesys import Stores, get_typestore

    result, _, robot = solved
    write_result(path := tmp_path / "out.yaml", *solved)
    definitions = get_typestore(Stores.ROS2_JAZZY).fielddefs
    known = dict(definitions["trajectory_msgs/msg/JointTrajectoryPoint"][1])
    for task, message in enumerate(yaml.safe_load_all(path.read_text())):
        points = message["points"]
        assert message["joint_names"] == list(robot.joint_names)
        assert points[0].keys() <= known.keys()
        assert points[-1]["time_from_start"] == {"sec": 0, "nanosec": result.steps[task] * 10**7}
        assert points[-1]["velocities"] == [0, 0]
        points = points[::2]
        reference, effort = (np.array([p[key] for p in points]) for key in ("positions", "effort"))
        v0 = solved[1].v0[task]
        replay = robot.rollout(reference[0], effort[:-1], 0.01, v0=v0, reference=reference)
        np.testing.assert_array_equal(replay, result.trajectories[task, : len(points)])
    assert task == 1


def ramped(path, field, times):
    """As joint_trajectory_controller interpolates efforts, and positions without velocities."""
    points = yaml.safe_load(path.read_text())["points"]
    knots = [p["time_from_start"]["sec"] + 1e-9 * p["time_from_start"]["nanosec"] for p in points]
    assert (np.diff(knots) > 0).all()
    return np.transpose(
        [np.interp(times, knots, x) for x in np.transpose([p[field] for p in points])]
    )


def test_a_controller_that_ramps_sends_the_efforts_that_gar_holds(tmp_path, arm, library, tasks):
    result = gar.solve(arm, tasks[0], library)
    write_result(path := tmp_path / "out.yaml", result, tasks[0], arm)
    efforts = ramped(path, "effort", (np.arange(1000) + 0.5) * tasks.dt / 10)
    np.testing.assert_array_equal(efforts, result.torques[0].repeat(10, axis=0))


def test_opensim_reads_the_motion_and_plays_the_controls(tmp_path, arm, library, tasks):
    result = gar.solve(arm, tasks[0], library)
    for name in "out.sto", "out.mot":
        write_result(tmp_path / name, result, tasks[0], arm)
    np.testing.assert_array_equal(gar.read_tasks(tmp_path / "out.mot").targets, result.trajectories)
    assert "endheader\ntime\tshoulder_moment\telbow_moment\n" in (tmp_path / "out.sto").read_text()
    opensim = pytest.importorskip("opensim")
    opensim.Logger.removeFileSink()
    motion = opensim.TimeSeriesTable(str(tmp_path / "out.mot"))
    np.testing.assert_array_equal(motion.getMatrix().to_numpy(), result.trajectories[0])
    model, controller = opensim.Model(), opensim.PrescribedController()
    for name in arm.joint_names:  # two free wheels of unit inertia
        body = opensim.Body(f"{name}_body", 1, opensim.Vec3(0), opensim.Inertia(1))
        joint = opensim.PinJoint(f"{name}_joint", model.getGround(), body)
        joint.updCoordinate().setName(name)
        motor = opensim.CoordinateActuator(name)
        motor.setName(f"{name}_moment")
        model.addBody(body), model.addJoint(joint), model.addForce(motor)
    controller.set_controls_file(str(tmp_path / "out.sto"))
    model.addController(controller)
    state = model.initSystem()
    for step in 0, 31, 99:
        for part in 0.1, 0.9:
            state.setTime((step + part) * tasks.dt)
            model.realizeAcceleration(state)
            np.testing.assert_allclose(state.getUDot().to_numpy(), result.torques[0, step])


@pytest.mark.parametrize("known", [None, ("joint1", "joint2")])
def test_exports_keep_the_joints_names(tmp_path, known):
    plant = gar.FunctionPlant(
        lambda q0, u, dt: np.vstack([q0, u]), command="position", simulated=True
    )
    tasks = gar.Tasks(np.linspace([1, -1], [1.3, -0.8], 51), 0.01, joint_names=["joint2", "joint1"])
    library = gar.Library(command="position", joint_names=known or ())
    result = gar.Learner(plant, library=library).solve(tasks)
    for name in "out.yaml", "out.csv":
        write_result(tmp_path / name, result, tasks, plant)
    sent = yaml.safe_load((tmp_path / "out.yaml").read_text())
    start = dict(zip(sent["joint_names"], sent["points"][0]["positions"], strict=True))
    assert start == {"joint2": 1, "joint1": -1}
    first = gar.io.read_table(tmp_path / "out.csv").numbers(["joint1 position", "joint1 target"])[0]
    assert first.tolist() == [-1, -1]


@pytest.mark.parametrize("suffix", gar.plot.PICTURE_FORMATS)
def test_pictures_are_signed_so_that_they_may_be_replaced(tmp_path, suffix):
    from matplotlib.figure import Figure

    gar.plot.save_figure(path := tmp_path / f"a{suffix}", Figure(figsize=(1, 1)))
    assert b"Written by gar" in path.read_bytes()


def test_summary_keeps_text_inert_and_gives_prismatic_units(tmp_path, solved):
    class Slider:
        joint_types = ("prismatic", "revolute")

    write_summary(tmp_path / "tasks.csv", *solved[:2], Slider())
    write_result(tmp_path / "out.csv", *solved[:2], Slider())
    table = gar.io.read_table(tmp_path / "tasks.csv")
    assert table.cells("status") == ["solved"] * 2
    assert table.cells("name") == ["'=1+1", NAMES[1]]
    assert table.numbers(["rmse [m or rad]"])[:, 0].tolist() == solved[0].rmse.tolist()
    assert "joint1 feedforward torque [N],joint2" in (tmp_path / "out.csv").read_text()


class Slide:
    """A prismatic joint that lags behind its setpoints."""

    joint_types, joint_names = ("prismatic",), ("x",)

    def __init__(self, command):
        self.command, self.simulated = command, True

    def rollout(self, q0, commands, dt):
        path = [q0]
        for u in commands.transpose(1, 0, 2):
            path.append(path[-1] + (0.6 * (u - path[-1]) if self.command == "position" else u * dt))
        return np.stack(path, axis=1)


@pytest.mark.parametrize(("kind", "unit"), [("position", "m"), ("velocity", "m/s")])
def test_setpoints_are_named_and_never_called_torques_or_radians(tmp_path, kind, unit):
    plant, tasks = Slide(kind), gar.Tasks(np.cos(np.linspace(0, 3, 51))[:, None] / 10, 0.01)
    result = gar.Learner(plant).solve(tasks)
    for suffix in "csv", "sto", "yaml", "npz":
        write_result(tmp_path / f"out.{suffix}", result, tasks, plant if suffix != "csv" else None)
    write_summary(tmp_path / "tasks.csv", result, tasks)
    gar.plot.save_figure(tmp_path / "out.svg", gar.plot.plot_result(result, tasks, plant))
    for name in "out.csv", "out.sto", "out.yaml", "tasks.csv", "out.svg":
        assert not re.search(r"(?i)\brad\b|torque|effort|N m", (tmp_path / name).read_text())
    sent = gar.io.read_table(tmp_path / "out.csv").numbers(f"x {kind} command [{unit}]")
    np.testing.assert_array_equal(sent[:-1], result.commands[0])
    field = "positions" if kind == "position" else "velocities"
    middles = ramped(tmp_path / "out.yaml", field, (np.arange(50) + 0.5) * 0.01)
    np.testing.assert_allclose(middles, result.commands[0], atol=1e-9)
    last = yaml.safe_load((tmp_path / "out.yaml").read_text())["points"][-1]
    assert last.get("velocities", [0]) == [0]
    with np.load(tmp_path / "out.npz") as arrays:
        assert (arrays["command"], "torques" in arrays) == (kind, False)


def test_muscles_outnumber_joints(tmp_path):
    arm = gar.MuscleArm()
    tasks = gar.random_tasks(arm, 1, seed=0)
    result = gar.Learner(arm).solve(tasks, max_trials=12)
    write_result(tmp_path / "out.csv", result, tasks, arm)
    headings = [f"{muscle} signal command" for muscle in arm.muscle_names]
    sent = gar.io.read_table(tmp_path / "out.csv").numbers(headings)
    np.testing.assert_array_equal(sent[:-1], result.commands[0])
    [legend] = gar.plot.plot_result(result, tasks, arm).legends
    assert len(legend.get_texts()) == 6
    with pytest.raises(ValueError, match="no field for signals"):
        write_result(tmp_path / "out.yaml", result, tasks, arm)


@pytest.mark.parametrize("write", [write_result, gar.plot.animate])
def test_other_tasks_are_refused(tmp_path, solved, write):
    result, tasks, robot = solved
    with pytest.raises(ValueError, match="not the"):
        write(tmp_path / "out.csv", result, tasks[0], robot)


@pytest.mark.parametrize("known", [True, False])
def test_picture_shows_the_task_under_its_own_name(tmp_path, solved, known):
    result, tasks, robot = solved
    figure = gar.plot.plot_result(result, tasks, robot if known else None, task=1)
    gar.plot.save_figure(tmp_path / "out.png", figure)
    assert NAMES[1] in figure.get_suptitle()
    np.testing.assert_array_equal(
        figure.axes[-1].lines[0].get_ydata()[:-1], result.torques[1, :49, 0]
    )


def test_animation_runs_in_real_time(tmp_path, solved):
    gar.plot.animate(tmp_path / "arm.gif", *solved, task=0)
    with Image.open(tmp_path / "arm.gif") as gif:
        delays = [gif.seek(frame) or gif.info["duration"] for frame in range(gif.n_frames)]
    assert (len(delays), sum(delays[:-1])) == (21, 800)


def test_a_diverged_task_is_still_drawn(tmp_path, solved):
    result, tasks, robot = solved
    lost = {name: getattr(result, name) * np.nan for name in ("trajectories", "errors")}
    result = dataclasses.replace(result, rmse=np.full(2, np.inf), **lost)
    gar.plot.save_figure(tmp_path / "out.png", gar.plot.plot_result(result, tasks, robot))
    gar.plot.animate(tmp_path / "arm.gif", result, tasks, robot)
    assert {path.name for path in tmp_path.iterdir()} == {"out.png", "arm.gif"}


def test_a_moving_pose_is_read_solved_exported_and_drawn(tmp_path, log):
    class Turntable(gar.LinearPlant):
        """It slides in x and y, and turns about z."""

        home = np.zeros(3)

        def tip(self, q):
            return q * [1, 1, 0]

        def pose(self, q):
            half = q[..., 2:] / 2
            return np.concatenate([self.tip(q), 0 * q[..., :2], np.sin(half), np.cos(half)], -1)

    plant, t = Turntable(np.eye(3), np.eye(3), 0 * np.eye(3)), np.arange(101)[:, None] / 100
    poses = plant.pose(np.sin(t) * [0.1, 0.2, 0.3])
    tasks = gar.read_tasks(log(t, poses, header="t,x,y,z,qx,qy,qz,qw"), unit="m")
    library = gar.Learner(plant).fit(gar.random_tasks(plant, 30, seed=0, dt=0.01)).library
    result = gar.solve(plant, tasks, library)
    assert result.converged.all()
    write_result(tmp_path / "out.csv", result, tasks, plant)
    table = gar.io.read_table(tmp_path / "out.csv")
    np.testing.assert_allclose(table.numbers(["x target", "qw target [1]"]), poses[:, [0, 6]])
    v0 = table.numbers([f"joint{j} v0" for j in (1, 2, 3)])[0]
    np.testing.assert_allclose(v0, [0.1, 0.2, 0.3], atol=1e-3)
    write_summary(tmp_path / "tasks.csv", result, tasks, plant)
    turn = gar.io.read_table(tmp_path / "tasks.csv").numbers("turn z max error [rad]")
    worst = np.abs(result.trajectories[0, :, 2:] - 0.3 * np.sin(t)).max()
    np.testing.assert_allclose(turn, worst, atol=1e-9)
    assert gar.plot.plot_result(result, tasks, plant).axes
