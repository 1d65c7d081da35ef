"""No wild command: mistakes are refused, surprises abort, and every limit binds."""

import numpy as np
import pytest
from helpers import BlackBox, assert_same_library, load_arm
from peers.robot import urdf_path

import gar


def run(trial, plant):
    given = {} if trial.reference is None else {"reference": trial.reference}
    return plant.rollout(trial.q0, trial.commands, trial.dt, **given)


def strays(q, paths):
    """How far (B, T + 1, n) trials leave the boxes around their paths."""
    low, high = paths.min(axis=1, keepdims=True), paths.max(axis=1, keepdims=True)
    return np.nanmax(np.abs(q - q.clip(low, high)))


def with_dropout(q):
    q[:, 50] = 0
    return q


def wrapped_midway(q):
    q[:, 60:, 1] -= 2 * np.pi
    return q


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (with_dropout, r"joint 'shoulder' jumps.*row 50.*dropout"),
        (wrapped_midway, r"joint 'elbow' jumps.*row 60.*wrapped"),
        (np.degrees, "in degrees"),
        (lambda q: q - q[:, :1], "relative to the start"),
        (lambda q: q + 2 * np.pi, "turns of 2 pi"),
        (lambda q: q[:, :, ::-1], "joints 0 and 1 seem to be swapped"),
        (lambda q: 1000 * q, "thousand times smaller"),
        (np.negative, "signs"),
        (lambda q: q + 0.4, "bring the machine to the trial's q0"),
    ],
)
def test_a_plain_mistake_is_named_and_changes_nothing(arm, library, tasks, fault, message):
    options = {"torque_limit": 30, "kinematics": arm, "cautious": False, "tol": 1e-6}
    search, twin = (gar.Search(tasks[0], library, **options) for _ in "ab")
    q = run(search.ask(), arm)
    with pytest.raises(gar.MeasurementError, match=message):
        search.tell(fault(q.copy()))
    assert search.waiting
    assert not search.trials.any()
    twin.ask()
    for each in search, twin:
        each.tell(q)
    np.testing.assert_array_equal(search.ask().commands, twin.ask().commands)
    assert_same_library(search.library, twin.library)


@pytest.mark.parametrize("learning", [False, True])
def test_a_plant_is_held_to_the_same_checks(arm, library, tasks, learning):
    def solve(plant):
        if learning:
            return gar.Learner(plant, library=library).solve(tasks[0])
        return gar.solve(plant, tasks[0], library)

    with pytest.raises(gar.MeasurementError, match="in degrees"):
        solve(gar.FunctionPlant(lambda *given: np.degrees(arm.rollout(*given))))
    sent = []

    def glitching(q0, torques, dt):
        sent.append(torques)
        q = arm.rollout(q0, torques, dt)
        q[len(q) // 2] += 0.2 * (len(sent) == 1)
        return q

    result = solve(gar.FunctionPlant(glitching))
    assert result.converged.all()
    assert result.errors[0, 0] == np.inf
    assert np.abs(np.vstack(sent)).max() < 1.2 * np.abs(result.commands).max()


def test_an_impact_is_no_mistake(arm, library, tasks):
    search = gar.Search(tasks[0], library, torque_limit=30, cautious=False)
    q = run(search.ask(), arm)
    q[0, 50:, 0] += 0.1 * np.arange(51)
    search.tell(q)
    assert search.result().errors.tolist() == [[np.inf]]


def test_a_jump_that_a_command_caused_is_no_mistake():
    forces = np.zeros((50, 1))
    forces[30] = 1
    q = np.vstack([0, 0.5 * forces.cumsum(axis=0)])
    task = gar.Tasks(np.linspace(0, 1, 51)[:, None], 0.01)
    search = gar.Search(task, torque_limit=1, first_commands=forces)
    search.ask()
    with pytest.raises(gar.MeasurementError, match="row 21"):
        search.tell(np.vstack([q[10:], q[-10:]]))
    search.tell(q)
    assert np.isfinite(search.result().rmse).all()


def test_noise_and_a_quick_actuator_are_no_mistakes():
    still = gar.Tasks(np.full((50, 1), 0.5), 0.01)
    search = gar.Search(still, command="position", limits=gar.Limits(position=(0, 1)), tol=1e-6)
    search.tell(search.ask().expected + np.random.default_rng(0).normal(0, 1e-4, (1, 50, 1)))
    search = gar.Search(still, command="signal", limits=gar.Limits(command=(0, 1)))
    search.tell(np.vstack([[0.5], search.ask().commands[0]]))
    assert search.trials.tolist() == [1]


def test_a_trial_that_strays_counts_as_aborted_there(arm, library, tasks):
    limits = gar.Limits(command=(-30, 30), stray=0.3)
    search = gar.Search(tasks[0], library, limits=limits, cautious=False)
    trial = search.ask()
    q = run(trial, arm) + np.linspace(0, 1.5, 101)[:, None] ** 2
    search.tell(q)
    assert search.result().errors.tolist() == [[np.inf]]
    kept = search.library.log[-1].movement
    assert 10 < len(kept) < 101
    assert strays(kept[None], tasks.targets[:1]) <= 0.3


@pytest.mark.parametrize("scale", [0.0, 0.02, -1.0])
def test_a_believable_lie_moves_the_next_command_only_so_far(arm, library, tasks, scale):
    for task in range(4):
        search = gar.Search(tasks[task], library, torque_limit=30)
        trial = search.ask()
        search.tell(trial.q0 + scale * (run(trial, arm) - trial.q0))
        while not search.done:
            q = run(search.ask(), arm)
            assert strays(q, tasks[task].targets) < 1
            search.tell(q)
        assert search.result().converged.all()


def test_a_far_weaker_answer_is_believed_only_when_seen_twice(arm, library, tasks):
    search, plant = gar.Search(tasks[0], library, torque_limit=300), arm.with_payload(10.0)
    sent = []
    for _ in range(3):
        sent.append(search.ask().commands)
        search.tell(run(search.ask(), plant))
    np.testing.assert_array_equal(sent[0], sent[1])
    assert np.abs(sent[2]).max() > 1.5 * np.abs(sent[1]).max()
    assert len(search.library.log) - len(library.log) == 2


def test_a_trial_that_strayed_is_not_repeated(arm, library, tasks):
    search = gar.Search(tasks[0], library, torque_limit=30)
    search.tell(run(search.ask(), arm))
    trial = search.ask()
    search.tell(trial.q0 + 5 * (run(trial, arm) - trial.q0))
    following = search.ask().commands
    steps = following.shape[1]
    assert steps < 50 or np.abs(following).max() < 0.8 * np.abs(trial.commands).max()


class Watched:
    """States what `plant` does, and keeps the commands and positions of every trial."""

    def __init__(self, plant):
        self._plant, self.sent, self.moved = plant, [], []

    def __getattr__(self, name):
        if name in ("select", "track"):
            raise AttributeError(name)
        return getattr(self._plant, name)

    def rollout(self, q0, commands, dt, **options):
        self.sent.append(commands)
        self.moved.append(self._plant.rollout(q0, commands, dt, **options))
        return self.moved[-1]


def test_a_machine_that_needs_a_hold_starts_with_short_trials():
    robot = gar.Robot.planar([0.3, 0.3], [2.0, 1.0], gravity="on", damping=0.2)
    plant, tasks = Watched(robot), gar.random_tasks(robot, 1, seed=0)
    plant.simulated = False
    result = gar.Learner(plant, torque_limit=[40, 15]).solve(tasks, max_trials=30)
    dropped = robot.rollout(tasks.start, np.zeros((1, 100, 2)), tasks.dt)
    assert max(strays(q, tasks.targets) for q in plant.moved) < 0.5 < strays(dropped, tasks.targets)
    assert plant.sent[0].shape[1] <= 10
    assert result.converged.all()


@pytest.mark.parametrize("method", ["newton", "additive", "policy-gradient"])
def test_every_method_keeps_the_rate_limit_from_the_first_step(arm, library, tasks, method):
    free, bound = Watched(arm), Watched(arm)
    gar.solve(free, tasks[:4], library, method=method, max_trials=30)
    limits = gar.Limits(command=(-0.8, 2), command_rate=[8, 3])
    gar.solve(bound, tasks[:4], library, method=method, max_trials=30, limits=limits)

    def rates(plant):
        return np.abs(np.diff(np.vstack(plant.sent), axis=1, prepend=0)).max((0, 1)) / tasks.dt

    assert (rates(bound) <= [8, 3]).all()
    assert (rates(free) > [8, 3]).any()
    assert -0.8 <= np.vstack(bound.sent).min() < np.vstack(bound.sent).max() <= 2


@pytest.mark.parametrize("how", ["solve", "fit"])
def test_probes_and_teachers_keep_the_limits(arm, tasks, how):
    plant = Watched(arm)
    learner = gar.Learner(plant, limits=gar.Limits(command=(-3, 4), command_rate=60))
    getattr(learner, how)(tasks[:3])
    assert len(learner.library)
    for commands in plant.sent:
        assert np.abs(np.diff(commands, axis=1, prepend=0)).max() <= 60 * tasks.dt
        assert -3 <= commands.min() <= commands.max() <= 4


def test_a_first_command_is_limited_too(arm, tasks):
    search = gar.Search(tasks[0], torque_limit=2, first_commands=np.full((100, 2), 50.0))
    assert search.ask().commands.max() == 2


@pytest.fixture(scope="module")
def ur5_library():
    robot = load_arm("UR5", gravity="on", feedback=True)
    return gar.Learner(robot).fit(gar.random_tasks(robot, 4, seed=0)).library


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("UR5", {"gravity": "compensated", "feedback": True}, "gravity 'on'.*'compensated'"),
        ("UR5", {"gravity": "on"}, "joint feedback"),
        ("UR10", {"gravity": "on", "feedback": True}, "links of"),
    ],
)
def test_a_library_of_another_structure_is_refused(ur5_library, tmp_path, name, options, message):
    ur5_library.save(tmp_path / "ur5.npz")
    library = gar.Library.load(tmp_path / "ur5.npz")
    urdf = urdf_path(f"ur_description/urdf/{name.lower()}_robot.urdf")
    robot = gar.Robot.from_urdf(urdf, "tool0", **options)
    tasks = gar.random_tasks(robot, 1, seed=1)
    for attempt in (
        lambda: gar.solve(robot, tasks, library),
        lambda: gar.Learner(robot, library=library).solve(tasks),
        lambda: gar.Learner(robot, library=library).partial_fit(tasks),
        lambda: gar.Search(
            tasks, library, torque_limit=50, kinematics=robot, gravity=robot.gravity
        ),
    ):
        with pytest.raises(gar.PlantMismatchError, match=message):
            attempt()


def test_a_hold_that_the_machine_does_not_need_cannot_fling_it():
    heavy, robot = load_arm("UR5", gravity="on"), load_arm("UR5", gravity="compensated")
    library = gar.Learner(heavy).fit(gar.random_tasks(heavy, 64, seed=0)).library
    tasks = gar.random_tasks(heavy, 1, seed=1)
    search = gar.Search(tasks, library, torque_limit=robot.torque_limit, max_trials=5)
    while not search.done:
        q = run(search.ask(), robot)
        assert strays(q, tasks.targets) < 1
        search.tell(q)


def test_an_effort_limit_of_zero_is_named(arm, tasks):
    plant = BlackBox(arm)
    plant.torque_limit, plant.joint_names = [5, 0], arm.joint_names
    with pytest.raises(ValueError, match="effort limit of zero for joint 'elbow'"):
        gar.Learner(plant).solve(tasks[0])
    assert gar.Learner(plant, torque_limit=5).solve(tasks[0]).converged.all()


def test_a_search_refuses_forgotten_feedback_and_another_kind_of_command(
    ur5_library, library, tasks
):
    six = gar.Tasks(ur5_library.movements[0], 0.01)
    with pytest.raises(gar.PlantMismatchError, match="joint feedback"):
        gar.Search(six, ur5_library, torque_limit=50)
    with pytest.raises(gar.PlantMismatchError, match="position commands"):
        gar.Search(tasks[0], library, command="position", limits=gar.Limits(position=(-4, 4)))


def test_what_else_differs_is_told(arm, library):
    heavy = gar.Library.for_plant(arm.with_payload(1.0)).plant
    assert library.plant.differences(heavy) == {"payload": ([0.0], [1.0])}


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-4, 1e-3])
def test_idle_records_are_not_taken_for_a_changed_plant(arm, library, tasks, noise):
    rng = np.random.default_rng(0)
    recorded = gar.Library().add(library.torques[:30], library.movements[:30], dt=0.007)
    before = gar.Search(tasks[:5], recorded, torque_limit=np.inf).ask().commands
    idle = tasks.start[:3, None] + noise * rng.normal(size=(3, 101, 2))
    recorded.add(10 * noise * rng.normal(size=(3, 100, 2)), idle)
    after = gar.Search(tasks[:5], recorded, torque_limit=np.inf).ask().commands
    assert np.abs(after - before[:, : after.shape[1]]).max() < 0.2 * np.abs(before).max()
