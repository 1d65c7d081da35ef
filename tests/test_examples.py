"""The examples for real controllers, against stand-ins, and those of motor control."""

import runpy
import sys
from concurrent.futures import Future
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace as Message

import numpy as np
import pytest

import gar

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture(scope="module")
def servo():
    return Message(**runpy.run_path(str(EXAMPLES / "servo_loop.py")))


def test_the_servo_loops_best_commands_pass_when_replayed(servo):
    path = servo.stroke()
    result = servo.learn(servo.SimulatedDrive(), path)
    assert result.converged.all()
    assert result.errors[0, 0] > 100 * result.tol[0]
    servo.go_to(drive := servo.SimulatedDrive(seed=1), path[0])
    replay = servo.run_trial(drive, result.commands[0], path)
    assert np.sqrt(np.mean((replay - path)[1:] ** 2)) < 1.1 * result.tol[0]


def test_the_servo_loop_stops_a_blocked_axis(servo):
    class Blocked(servo.SimulatedDrive):
        furthest = 0

        def cycle(self, setpoint):
            super().cycle(setpoint)
            self.furthest = max(self.furthest, setpoint[0] * (self.position[0] < 0.2))
            self.position = np.minimum(self.position, 0.15)
            return True

    drive = Blocked()
    drive.position[:] = drive.setpoint[:] = 0.1
    path = servo.stroke()
    assert np.isnan(servo.run_trial(drive, path[1:], path)[-1]).all()
    assert 0.15 < drive.furthest < 0.15 + servo.FOLLOWING_ERROR + 0.005


def seconds(stamp):
    return stamp.sec + 1e-9 * stamp.nanosec


class Ros:
    """A node, its clock and a trajectory controller at 500 Hz, whose joints lag by 40 ms."""

    PERIOD, JOINTS = 0.002, ("lift", "gripper", "pan")

    def __init__(self, fails_at=None, ending=(6, -4)):
        self.time, self.q, self.goals, self.cancelled = 1.7e9, np.array([0.2, 0.0, -0.3]), 0, False
        self.setpoint, self.plan, self.fails_at = self.q.copy(), None, fails_at
        self.ending = ending  # the status and error code of the goal that fails

    def spin_once(self, node=None, timeout_sec=None):
        self.time += self.PERIOD
        if self.plan:
            times, points, columns, future = self.plan
            self.setpoint[columns] = [np.interp(self.time, times, q) for q in points.T]
            failed = self.goals == self.fails_at and self.time > times[len(times) // 2]
            if failed or self.time > times[-1]:
                status, code = self.ending if failed else (4, 0)
                future.set_result(Message(status=status, result=Message(error_code=code)))
                self.plan = None
        self.q += self.PERIOD / 0.04 * (self.setpoint - self.q)
        sec, nanosec = divmod(round(self.time * 1e9), 10**9)
        header = Message(stamp=Message(sec=sec, nanosec=nanosec))
        self.listener(Message(header=header, name=["wheel"], position=[9.0]))
        self.listener(Message(header=header, name=self.JOINTS, position=self.q.tolist()))

    def spin_until_future_complete(self, node, future, timeout_sec):
        while not future.done():
            self.spin_once()

    def send_goal_async(self, goal):
        trajectory, result = goal.trajectory, Future()
        columns = [self.JOINTS.index(name) for name in trajectory.joint_names]
        times = [seconds(point.time_from_start) for point in trajectory.points]
        times = np.r_[self.time, seconds(trajectory.header.stamp) + np.array(times)]
        assert (np.diff(times) > 0).all()
        points = np.array([self.setpoint[columns], *(p.positions for p in trajectory.points)])
        self.plan, self.goals = (times, points, columns, result), self.goals + 1
        handle = Message(accepted=True, get_result_async=lambda: result)
        handle.cancel_goal_async = lambda: done(setattr(self, "cancelled", True))
        return done(handle)

    def install(self, monkeypatch):
        clock = Message(now=lambda: Message(nanoseconds=round(self.time * 1e9)))
        node = Message(get_clock=lambda: clock)
        node.create_subscription = lambda _, __, call, ___: setattr(self, "listener", call)
        client = Message(send_goal_async=self.send_goal_async, wait_for_server=lambda **_: True)
        action = Message(Result=Message(SUCCESSFUL=0, INVALID_GOAL=-1))
        action.Goal = lambda: Message(trajectory=Message(header=Message()))
        modules = {
            "rclpy": Message(
                init=lambda args, **_: setattr(self, "arguments", args),
                utilities=Message(
                    remove_ros_args=lambda a: list(takewhile("--ros-args".__ne__, a))
                ),
                shutdown=lambda: None,
                create_node=lambda _: node,
                spin_once=self.spin_once,
                spin_until_future_complete=self.spin_until_future_complete,
                SignalHandlerOptions=Message(NO=0),
            ),
            "action_msgs.msg": Message(GoalStatus=Message(STATUS_SUCCEEDED=4, STATUS_CANCELED=5)),
            "rclpy.action": Message(ActionClient=lambda *_: client),
            "rclpy.qos": Message(qos_profile_sensor_data=None),
            "builtin_interfaces.msg": Message(Duration=Message, Time=Message),
            "control_msgs.action": Message(FollowJointTrajectory=action),
            "sensor_msgs.msg": Message(JointState=Message),
            "trajectory_msgs.msg": Message(JointTrajectoryPoint=Message),
        }
        for name, module in modules.items():
            monkeypatch.setitem(sys.modules, name, module)
        return runpy.run_path(str(EXAMPLES / "ros2/trajectory_controller.py"))["main"]


def done(value):
    future = Future()
    future.set_result(value)
    return future


@pytest.fixture
def words(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    t = np.linspace(0, 1, 101)
    ease = (1 - np.cos(np.pi * t)) / 2
    table = np.c_[t, 0.5 * ease, 0.4 - 0.3 * ease].tolist()
    gar.io.write_table("path.csv", ["time", "pan [rad]", "lift [rad]"], table)
    return ["path.csv", "/arm_controller", "--margin", "0.2"]


@pytest.mark.parametrize("fails_at", [None, 2])
def test_a_trajectory_controller_is_learned_despite_an_abort(monkeypatch, words, fails_at):
    result = Ros(fails_at).install(monkeypatch)(words)
    assert result.converged.all()
    assert result.errors[0, 0] == np.inf if fails_at else 0.01 < result.errors[0, 0] < 0.03
    # The setpoints lead the path by the joints' lag.
    path = gar.read_tasks("path.csv").targets[0]
    lead = (result.commands[0] - path[1:])[40:60] / (np.diff(path, axis=0)[40:60] / 0.01)
    np.testing.assert_allclose(lead.mean(axis=0), 0.04, rtol=0.15)
    assert gar.Search.load("search.npz").done


@pytest.mark.parametrize("ending", [(5, 0), (6, -1)], ids=["cancelled", "displaced"])
def test_no_trial_follows_a_cancelled_goal(monkeypatch, words, ending):
    with pytest.raises(RuntimeError, match="cancelled"):
        (ros := Ros(2, ending)).install(monkeypatch)(words)
    assert ros.goals == 2


def test_simulated_time_may_start_at_zero(monkeypatch, words):
    (ros := Ros()).time, own = 0.0, ["--ros-args", "-p", "use_sim_time:=true"]
    assert ros.install(monkeypatch)([*words, *own]).converged.all()
    assert ros.arguments[-3:] == own


def test_ctrl_c_cancels_the_trajectory(monkeypatch, words):
    class Interrupted(Ros):
        def spin_once(self, node=None, timeout_sec=None):
            if self.goals == 2:
                raise KeyboardInterrupt
            super().spin_once()

    with pytest.raises(KeyboardInterrupt):
        (ros := Interrupted()).install(monkeypatch)(words)
    assert ros.cancelled


def test_adapting_to_a_field_leaves_mirrored_after_effects():
    script = runpy.run_path(str(EXAMPLES / "force_field.py"))
    kinds, errors, paths = script["experiment"]()
    plans = script["FREE"].tip(script["REACHES"].targets)
    first, adapted, after = (hands - plans for hands in paths.values())
    assert np.abs(errors[kinds == "baseline"]).max() < 0.002
    assert np.abs(first).max(axis=(1, 2)).min() > 0.01
    assert np.abs(adapted).max() < 0.2 * np.abs(first).max()
    assert np.corrcoef(first.ravel(), after.ravel())[0, 1] < -0.7
    field, washout = errors[kinds == "field"], errors[kinds == "washout"]
    assert np.abs(field[-8:]).mean() < 0.2 * field[0]
    assert errors[kinds == "catch"].max() < -0.01
    assert np.abs(washout[-8:]).mean() < -0.3 * washout[0]


def check_muscle_example(words):
    reach, solutions = runpy.run_path(str(EXAMPLES / "muscle_activations.py"))["main"](words)
    arm = gar.MuscleArm()
    for result, _ in solutions.values():
        assert 0 <= result.commands.min() < result.commands.max() <= 1
        hand = arm.tip(arm.rollout(result.trajectories[0, 0], result.commands[0], reach.dt))
        assert np.sqrt(np.mean((hand - reach.targets[0])[1:] ** 2)) <= 0.002
    relaxed, stiff = (np.median(active.min(axis=1)) for _, active in solutions.values())
    assert relaxed < 0.02 < stiff


def test_muscles_follow_the_examples_reach(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_muscle_example([str(EXAMPLES / "reach.csv")])


def test_muscles_follow_a_persons_reach(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = ["--columns", "2", "4", "--time", "0", "--unit", "mm", "--window", "0.4", "1.1"]
    check_muscle_example([str(data / "tathum" / "par1_trial_0.csv"), *options])
