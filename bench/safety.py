"""How safe the defaults are: under faulty measurements, from an empty library, and under noise."""

import numpy as np
from peers import troubled
from peers.rigs import RIGS
from peers.robot import ARMS, urdf_path
from scipy.signal import lfilter
from timing import table

import gar

TOL = 0.01  # rad: the default


def strays(q, path):
    """How far a (T + 1, n) trial leaves the box around a path."""
    return np.nanmax(np.abs(q - q.clip(path.min(axis=0), path.max(axis=0))))


def rmse(q, paths):
    return np.sqrt(np.mean((q - paths)[:, 1:] ** 2, axis=(1, 2)))


# Each takes (T + 1, n) positions, a row, and the (T + 1, n) noise of a tenth of the movement.
FAULTS = {
    "dropout": lambda q, t, noise: np.where(rows(q) == t, 0, q),
    "spike": lambda q, t, noise: np.where(rows(q) == t, q + noise, q),
    "wrap": lambda q, t, noise: np.where(rows(q) >= t, q - 2 * np.pi, q),
    "frozen": lambda q, t, noise: np.where(rows(q) >= t, q[t], q),
    "lost": lambda q, t, noise: np.where(rows(q) >= t, np.nan, q),
    "late": lambda q, t, noise: q[np.maximum(rows(q)[:, 0] - t // 4, 0)],
    "noise": lambda q, t, noise: q + 0.2 * noise,
    "drift": lambda q, t, noise: q + 5 * noise[t] * rows(q) / len(q),
    "degrees": lambda q, t, noise: np.degrees(q),
    "relative": lambda q, t, noise: q - q[0],
    "turn": lambda q, t, noise: q + 2 * np.pi,
    "swapped": lambda q, t, noise: q[:, ::-1],
    "still": lambda q, t, noise: q[0] + 0 * q,
    "reversed": lambda q, t, noise: 2 * q[0] - q,
    "shrunk": lambda q, t, noise: q[0] + 0.1 * (q - q[0]),
    "magnified": lambda q, t, noise: q[0] + 5 * (q - q[0]),
}


def rows(q):
    return np.arange(len(q))[:, None]


def faulty_search(plant, task, library, limits, seed, **options):
    """Tell one of a search's first three trials wrongly. Returns the fault, and what followed."""
    rng = np.random.default_rng(seed)
    fault, when = list(FAULTS)[seed % len(FAULTS)], rng.integers(3)
    command, feedback = getattr(plant, "command", "torque"), getattr(plant, "feedback", None)
    search = gar.Search(task, library, command=command, limits=limits, feedback=feedback, **options)
    path, (low, high) = task.targets[0], limits.command
    outcome = {"fault": fault, "trial": when, "refused": False, "past a limit": 0, "stray": 0.0}
    while not search.done:
        trial = search.ask()
        sent = trial.commands[0]
        within = (sent >= low).all() and (sent <= high).all()
        rate = np.abs(np.diff(sent, axis=0)) / trial.dt
        outcome["past a limit"] += not (within and (rate <= limits.command_rate).all())
        given = {} if feedback is None else {"reference": trial.reference}
        [q] = plant.rollout(trial.q0, trial.commands, trial.dt, **given)
        outcome["stray"] = max(outcome["stray"], strays(q, path))
        told = q
        if search.trials[0] == when:
            noise = 0.1 * np.ptp(path, axis=0).max() * rng.normal(size=q.shape)
            told = FAULTS[fault](q, rng.integers(1, len(q)), noise)
        try:
            search.tell(told)
        except gar.MeasurementError:
            outcome["refused"] = True
            search.tell(q)
    return outcome | {"solved": search.result().converged[0]}


def faults_on_the_arm(library, seeds):
    arm, limits = gar.TwoLinkArm(), gar.Limits(command=(-30, 30), command_rate=2000)
    tasks = (gar.random_tasks(arm, 1, seed=1000 + seed) for seed in seeds)
    return [faulty_search(arm, x, library, limits, k) for k, x in zip(seeds, tasks, strict=True)]


def faults_on_a_rig(name, seeds):
    """Even rounds of the faults start from nothing, and odd ones from one learned movement."""
    rig = RIGS[name](seed=0)
    plant, paths = rig.plant(), rig.movements(len(seeds) + 1, seed=1)
    width = np.ptp(plant.command_limits, axis=0)
    limits = gar.Limits(plant.command_limits, 0.25 * width / rig.dt, plant.joint_limits)
    learner = gar.Learner(plant)
    learner.solve(gar.Tasks(paths[0], rig.dt), tol=rig.tol)
    outcomes = []
    for path, seed in zip(paths[1:], seeds, strict=True):
        library = learner.library if seed // len(FAULTS) % 2 else None
        task = gar.Tasks(path, rig.dt)
        outcomes.append(faulty_search(plant, task, library, limits, seed, tol=rig.tol))
    return outcomes


SEVEN_JOINTS = {
    "Panda": ARMS["Panda"],
    "xArm 7": ("xarm_description/urdf/xarm7.urdf", "link7"),
    "Baxter": ("baxter_description/urdf/baxter.urdf", "left_hand_link"),
}


def seven_joint_arm(name):
    file, tip = SEVEN_JOINTS[name]
    return gar.Robot.from_urdf(urdf_path(file), tip, gravity="compensated")


def from_empty(robot, seed):
    """How far the trials of one movement stray, from no library; and the result."""
    task = gar.random_tasks(robot, 1, seed=seed)
    search = gar.Search(task, torque_limit=robot.torque_limit, kinematics=robot, seed=seed)
    furthest = 0.0
    while not search.done:
        trial = search.ask()
        q = robot.rollout(trial.q0, trial.commands, trial.dt)
        furthest = max(furthest, strays(q[0], task.targets[0]))
        search.tell(q)
    return furthest, search.result()


class Shaken:
    """A two-link arm with an unknown 0.5 kg, and noise on its torques that it does not state.

    `floor` is the RMSE, in rad, that the noise alone causes. `memory` is its correlation from one
    step to the next, and `sensor` the deviation of white noise on the positions.
    """

    def __init__(self, floor, memory=0.0, seed=0, sensor=0.0):
        self._arm, self._rng = gar.TwoLinkArm(0.5), np.random.default_rng(seed)
        self._memory, self._size, self._sensor = memory, 1e-3, 0.0
        q0, idle = np.tile(self._arm.home, (200, 1)), np.zeros((200, 100, 2))
        moved = rmse(self.rollout(q0, idle, 0.007), q0[:, None])
        self._size *= floor / np.sqrt(np.mean(moved**2))
        self._sensor = sensor

    def rollout(self, q0, torques, dt):
        white = self._rng.normal(size=(len(torques), torques.shape[1] + 50, 2))
        noise = lfilter([1], [1, -self._memory], white, axis=1)[:, 50:]
        q = self._arm.rollout(q0, torques + self._size * noise, dt)
        return q + self._sensor * self._rng.normal(size=q.shape)


def by_solve(plant, tasks, library):
    result = gar.solve(plant, tasks, library)
    return result.commands, result.converged, result.trials


def by_learner(plant, tasks, library):
    result = gar.Learner(plant, library=library).solve(tasks)
    return result.commands, result.converged, result.trials


def by_search(plant, tasks, library):
    """A search for each task, so that none knows of the noise beforehand."""
    results = []
    for k in range(len(tasks)):
        search = gar.Search(tasks[k], library, torque_limit=30)
        while not search.done:
            trial = search.ask()
            search.tell(plant.rollout(trial.q0, trial.commands, trial.dt))
        result = search.result()
        results.append((result.commands[0], result.converged[0], result.trials[0]))
    return map(np.array, zip(*results, strict=True))


def under_noise(way, library, floor, count, memory=0.0, sensor=0.0, seed=0):
    """The shares of tasks solved and wrongly called so, and the mean trials. `floor` is in tols."""
    plant = Shaken(TOL * floor, memory, seed, sensor)
    tasks = gar.random_tasks(gar.TwoLinkArm(), count, seed=seed + 1)
    commands, solved, trials = way(plant, tasks, library)
    replays = (plant.rollout(tasks.start, commands, tasks.dt) for _ in range(41))
    misses = np.median([rmse(q, tasks.targets) for q in replays], axis=0) > 1.2 * TOL
    return solved.mean(), (solved & misses).mean(), trials.mean()


def print_faults(library):
    columns = "searches", "refused", "solved", "trials past a limit", "furthest stray"
    row = table("One faulty measurement in each search", "machine", *columns, "strays past 1 rad")

    def report(name, outcomes, unit):
        counts = (sum(x[key] for x in outcomes) for key in ("refused", "solved", "past a limit"))
        far = np.array([outcome["stray"] for outcome in outcomes])
        wild = (far > 1).sum() if unit == "rad" else ""
        row(name, len(outcomes), *counts, f"{far.max():.2g} {unit}", wild)

    report("two-link arm, with a library", faults_on_the_arm(library, range(96, 144)), "rad")
    report("two-link arm, from nothing", faults_on_the_arm(None, range(96, 144)), "rad")
    for name in "elastic", "gantry":
        report(name, faults_on_a_rig(name, range(32, 64)), RIGS[name].unit)


def print_first_movements():
    columns = "arm", "movements", "furthest stray, rad", "past 0.5 rad", "solved", "median trials"
    row = table("Compensated seven-joint arms, from nothing", *columns)
    seeds = range(100, 104)
    for name in SEVEN_JOINTS:
        robot = seven_joint_arm(name)
        far, results = zip(*(from_empty(robot, seed) for seed in seeds), strict=True)
        solved, trials = np.hstack([(x.converged, x.trials) for x in results])
        row(name, len(seeds), max(far), sum(x > 0.5 for x in far), solved.sum(), np.median(trials))


def print_noise(library):
    floors = 0.3, 0.7, 1, 1.4, 2
    title = "Torque noise, in tolerances: % solved, % wrongly called so (mean trials)"
    row = table(title, "way", "noise", "tasks", *map(str, floors))
    for name, way, noise, count, options in [
        ("gar.solve", by_solve, "white", 200, {}),
        ("gar.solve", by_solve, "correlated over 100 steps", 200, {"memory": 0.99}),
    ]:
        found = (under_noise(way, library, floor, count, **options) for floor in floors)
        cells = (f"{100 * solved:.0f}, {100 * bad:.0f} ({n:.1f})" for solved, bad, n in found)
        row(name, noise, count, *cells)


def print_troubles(seeds=range(500, 510)):
    columns = "fault", "true cause named", "solved", "wrongly so", "furthest setpoint"
    row = table(f"{len(seeds)} random servos with one hidden fault", *columns, "later cost over 1")
    for fault, statuses in troubled.FAULTS.items():
        found = [troubled.outcome(seed, fault) for seed in seeds]
        facts = {key: np.array([x[key] for x in found]) for key in found[0]}
        counts = np.isin(facts["status"], [*statuses]), facts["status"] == "solved", facts["false"]
        later = int((facts["extra"] > 1).sum())
        row(fault, *(int(x.sum()) for x in counts), facts["wind-up"].max(), later)


def main():
    arm = gar.TwoLinkArm()
    library = gar.Learner(arm).fit(gar.random_tasks(arm, 64, seed=0)).library
    print_noise(library)
    print_faults(library)
    print_troubles()
    print_first_movements()


if __name__ == "__main__":
    main()
