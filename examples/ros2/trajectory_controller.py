"""
A ROS 2 trajectory controller
=============================

Learn setpoints with which a ROS 2 joint_trajectory_controller follows a movement closely::

    python trajectory_controller.py path.csv /arm_controller --margin 0.1

The file's columns are named after the controller's joints, and state their units. Before each
trial the arm goes to the start along a straight line in joint space, which must be clear.
In a simulator, add ``--ros-args -p use_sim_time:=true``. A cancelled goal ends the learning.

This has run only against the stand-in in tests/test_examples.py, and has not met ROS or hardware.
"""

import argparse
import sys

import numpy as np
import rclpy
from action_msgs.msg import GoalStatus
from builtin_interfaces.msg import Duration, Time
from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionClient
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectoryPoint

import gar

APPROACH_SPEED = 0.2  # rad/s or m/s
LEAD = 0.3  # s: a trajectory is sent this long before it starts
SETTLE = 1.0  # s
PATIENCE = 10.0  # s


def stamp(kind, seconds):
    whole, rest = divmod(round(seconds * 1e9), 10**9)
    return kind(sec=whole, nanosec=rest)


class Arm:
    """Sends trajectories, and samples /joint_states on the same clock."""

    def __init__(self, node, controller, joints):
        self.node, self.joints, self.samples, self.goal = node, list(joints), {}, None
        action = f"{controller}/follow_joint_trajectory"
        self.client = ActionClient(node, FollowJointTrajectory, action)
        node.create_subscription(JointState, "/joint_states", self.record, qos_profile_sensor_data)
        if not self.client.wait_for_server(timeout_sec=PATIENCE):
            raise RuntimeError(f"there is no action server at {action}")
        # Simulated time is zero until the first message on /clock.
        for _ in range(round(PATIENCE / 0.01)):
            if self.now():
                return
            rclpy.spin_once(node, timeout_sec=0.01)
        raise RuntimeError("use_sim_time is set, but nothing publishes /clock")

    def record(self, state):
        positions = dict(zip(state.name, state.position, strict=False))
        if all(joint in positions for joint in self.joints):
            time = state.header.stamp.sec + 1e-9 * state.header.stamp.nanosec
            self.samples[time] = [positions[joint] for joint in self.joints]

    def now(self):
        return 1e-9 * self.node.get_clock().now().nanoseconds

    def wait(self, seconds):
        end = self.now() + seconds
        while self.now() < end:
            rclpy.spin_once(self.node, timeout_sec=0.01)

    def finish(self, future, seconds):
        # On the node's clock, as a simulator may run far slower than real time.
        end = self.now() + seconds + PATIENCE
        while not future.done():
            before = self.now()
            rclpy.spin_until_future_complete(self.node, future, timeout_sec=PATIENCE)
            if not future.done() and not before < self.now() < end:
                raise RuntimeError("the controller does not answer")
        return future.result()

    def follow(self, times, setpoints):
        """When the trajectory began, and whether the controller followed it to its end."""
        goal, begin = FollowJointTrajectory.Goal(), self.now() + LEAD
        goal.trajectory.header.stamp = stamp(Time, begin)
        goal.trajectory.joint_names = self.joints
        goal.trajectory.points = [
            JointTrajectoryPoint(positions=q.tolist(), time_from_start=stamp(Duration, t))
            for t, q in zip(times, setpoints, strict=True)
        ]
        self.goal = self.finish(self.client.send_goal_async(goal), 0)
        if not self.goal.accepted:
            raise RuntimeError("the controller rejected the trajectory")
        outcome = self.finish(self.goal.get_result_async(), LEAD + times[-1])
        self.goal = None
        # A cancelled goal's result is empty, which reads as a success. One that another goal
        # displaced has INVALID_GOAL. Either way someone else wants the arm.
        codes, code = FollowJointTrajectory.Result, outcome.result.error_code
        if outcome.status == GoalStatus.STATUS_CANCELED or code == codes.INVALID_GOAL:
            raise RuntimeError("the trajectory was cancelled")
        return begin, outcome.status == GoalStatus.STATUS_SUCCEEDED and code == codes.SUCCESSFUL

    def go_to(self, q0):
        self.samples.clear()
        self.wait(LEAD)
        if not self.samples:
            raise RuntimeError(f"/joint_states does not report all of {self.joints}")
        distance = np.abs(q0 - self.samples[max(self.samples)]).max()
        if not self.follow([SETTLE + distance / APPROACH_SPEED], [q0])[1]:
            raise RuntimeError("the arm did not reach the start")
        self.wait(SETTLE)

    def run(self, q0, commands, dt):
        """The (T + 1, n) positions at the trial's own times, and whether it was aborted."""
        self.go_to(q0)
        grid = dt * np.arange(len(commands) + 1)
        begin, completed = self.follow(grid, np.vstack([q0, commands]))
        end = self.now() - begin
        self.wait(LEAD)
        times = sorted(self.samples)
        columns = np.transpose([self.samples[time] for time in times])
        positions = np.column_stack([np.interp(begin + grid, times, q) for q in columns])
        positions[grid > (times[-1] - begin if completed else end)] = np.nan
        return positions, not completed

    def stop(self):
        if self.goal is not None and self.goal.accepted:
            self.finish(self.goal.cancel_goal_async(), 0)


def main(words=None):
    words = [sys.argv[0], *(sys.argv[1:] if words is None else words)]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("movement", help="a file of joint positions")
    parser.add_argument("controller", help="such as /arm_controller")
    parser.add_argument("--margin", type=float, required=True, help="clear room around the path")
    parser.add_argument("--tol", type=float, default=1e-3)
    parser.add_argument("--save", default="search.npz", help="written after every trial")
    options = parser.parse_args(rclpy.utilities.remove_ros_args(words)[1:])
    tasks = gar.read_tasks(options.movement, space="joint", initial="rest")[0]
    path = tasks.targets[0]
    room = path.min(axis=0) - options.margin, path.max(axis=0) + options.margin
    limits = gar.Limits(position=room, stray=options.margin)
    search = gar.Search(tasks, command="position", limits=limits, tol=options.tol)

    # With rclpy's own handler, Ctrl-C would shut the node down before it could cancel its goal.
    rclpy.init(args=words, signal_handler_options=rclpy.SignalHandlerOptions.NO)
    arm = Arm(rclpy.create_node("gar"), options.controller, tasks.joint_names)
    try:
        while not search.done:
            trial = search.ask()
            positions, aborted = arm.run(trial.q0[0], trial.commands[0], trial.dt)
            search.tell(positions[None], aborted=aborted)
            search.save(options.save)
            print(search.result())
    finally:
        arm.stop()
        rclpy.shutdown()
    return search.result()


if __name__ == "__main__":
    main()
