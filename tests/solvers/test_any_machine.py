"""One learner for plants of any kind, through every door."""

import numpy as np
import pytest
from machines import by_search
from peers.outside_plants import PLANTS
from peers.random_plants import RandomPlant
from peers.rigs import score
from scipy.optimize import lsq_linear, minimize
from scipy.signal import lfilter

import gar
from gar.models.protocol import Linearisation
from gar.solvers.plan import bounded_minimum


def by_learner(rig, plant=None):
    learner = gar.Learner(plant or rig.plant())
    return lambda path: learner.solve(gar.Tasks(path, rig.dt), tol=rig.tol)


def test_random_plants_are_learned_in_few_trials():
    rigs = [RandomPlant(seed) for seed in range(300, 312)]
    scores = [score(rig, by_learner(rig), 0, 5) for rig in rigs]
    assert sum(x["solved"] for x in scores) >= 59
    assert sum(x["total"] for x in scores) <= 160
    assert sum(x["stray"] > 0.5 for x in scores) <= 1


@pytest.mark.parametrize(
    ("name", "most"),
    [("still", 10), ("gantry_pi", 14), ("wood_berry", 9), ("swapped", 9), ("disk", 9)],
)
def test_published_plants_are_learned_in_few_trials(name, most):
    rig = PLANTS[name](seed=1)
    found = score(rig, by_learner(rig), 1, 4)
    assert found["solved"] == 4
    assert found["total"] <= most


def test_a_controller_need_not_state_its_gains():
    rig = PLANTS["gantry_pi"](seed=1)
    plant = rig.plant()
    del plant.feedback
    found = score(rig, by_learner(rig, plant), 1, 3)
    assert found["solved"] == 3
    assert found["total"] <= 14


@pytest.mark.parametrize("name", ["landau", "wood_berry"])
def test_a_search_takes_the_trials_of_a_learner(name):
    rigs = [PLANTS[name](seed=2) for _ in "ab"]
    ways = by_learner(rigs[0]), by_search(rigs[1])
    learner, search = (score(rig, way, 2, 4) for rig, way in zip(rigs, ways, strict=True))
    assert search["total"] == learner["total"]


def test_with_a_rest_command_one_small_whole_trial_starts_and_a_short_one_returns_to_it():
    rig = PLANTS["wood_berry"](seed=1)
    task, limits = gar.Tasks(rig.movements(1, 1), rig.dt), gar.Limits(command=rig.bounds)
    trial = gar.Search(task, command="signal", limits=limits, rest_command=rig.holding).ask()
    assert trial.commands.shape[1] == rig.steps
    assert np.abs(trial.commands - rig.holding(task.start[0])).max() < 0.03

    arm = gar.TwoLinkArm()
    library = gar.Learner(arm).fit(gar.random_tasks(arm, 40, seed=0)).library
    task = gar.random_tasks(arm, 1, seed=1)
    trial = gar.Search(task, library, torque_limit=20, rest_command=[0.01, 0.0]).ask()
    assert trial.commands.shape[1] < 100
    assert trial.commands[0, -1].tolist() == trial.rest_command[0].tolist() == [0.01, 0.0]


def test_a_batch_is_solved_with_the_model_that_suits_the_library():
    rig = PLANTS["wood_berry"](seed=1)
    learner, paths = gar.Learner(rig.plant()), rig.movements(9, 1)
    learner.solve(gar.Tasks(paths[:4], rig.dt), tol=rig.tol)
    result = gar.solve(rig.plant(), gar.Tasks(paths[4:], rig.dt), learner.library, tol=rig.tol)
    assert result.converged.all()
    assert result.trials.sum() <= 7


def reach(steps, size=0.5):
    s = np.linspace(0, 1, steps + 1)[:, None]
    return size * s**3 * (10 - 15 * s + 6 * s * s)


def lagging(q0, commands, dt):
    return np.vstack([q0, q0 + lfilter([0, 0, 0.01], [1, -1.8, 0.81], commands, axis=0)])


def test_a_long_quick_movement_is_planned_in_windows():
    path = 0.1 * (1 - np.cos(0.12 * np.arange(3001)[:, None])) * reach(3000, 1.0)
    plant = gar.FunctionPlant(
        lambda q0, u, dt: lagging(q0, u @ [[1.0], [0.5]], dt) * [1, 2],
        command="signal",
        limits=gar.Limits(command=([-3, -3], [3, 3])),
        rest_command=[0, 0],
    )
    result = gar.Learner(plant).solve(gar.Tasks(path * [1, 2], 0.01), tol=1e-3)
    assert result.converged.all()
    assert result.trials[0] <= 6


@pytest.mark.parametrize("order", [1, 2])
def test_within_a_limit_on_its_changes_the_error_is_near_the_least_possible(order):
    path, most = reach(60), [0.9, 5.0][order - 1]
    limit = {["command_rate", "command_acceleration"][order - 1]: most}
    limits = gar.Limits(command=(-3, 3), **limit)
    plant = gar.FunctionPlant(lagging, command="signal", limits=limits, rest_command=[0.0])
    result = gar.Learner(plant).solve(gar.Tasks(path, 0.01), tol=1e-3)
    changes = np.diff(np.r_[0, 0, result.commands[0, :, 0]], order) / 0.01**order
    assert np.abs(changes).max() <= most
    sums = np.linalg.matrix_power(np.tri(60), order) * 0.01**order
    least = lsq_linear(lagging(np.zeros(60), sums, 0.01)[1:], path[1:, 0], (-most, most))
    assert result.rmse[0] < 1.1 * np.sqrt(2 * least.cost / 60)
    assert result.status.tolist() == ["command_limit"]


def test_a_price_on_effort_reaches_the_exact_optimum():
    path, gain = reach(60), lagging(np.zeros(60), np.eye(60), 0.01)[1:]
    best = np.linalg.solve(gain.T @ gain + 0.01 * np.eye(60), gain.T @ path[1:])
    limits = gar.Limits(command=(-3, 3))
    plant = gar.FunctionPlant(lagging, command="signal", limits=limits, rest_command=[0.0])
    result = gar.Learner(plant).solve(gar.Tasks(path, 0.01), effort=0.01)
    optimum = np.mean((gain @ best - path[1:]) ** 2 + 0.01 * best**2)
    assert result.cost[0] == pytest.approx(optimum, rel=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_the_bounded_minimum_is_scipys(seed):
    rng = np.random.default_rng(seed)
    rows, pull, slope = rng.normal(size=(12, 8)), 9 * rng.normal(size=8), np.diff(np.eye(8), axis=0)
    sides = [(d, np.multiply.outer([-1, 1], np.full((len(d), 1), 0.5))) for d in (np.eye(8), slope)]
    found, bound = bounded_minimum(rows.T @ rows, pull, sides)

    def cost(x):
        return np.sum((rows @ x) ** 2) / 2 - pull @ x

    within = {"type": "ineq", "fun": lambda x: 0.5 + np.r_[slope @ x, -slope @ x]}
    theirs = minimize(cost, np.zeros(8), bounds=[(-0.5, 0.5)] * 8, constraints=within)
    assert bound
    assert cost(found) == pytest.approx(theirs.fun, abs=2e-3)
    assert max(np.abs(found).max(), np.abs(slope @ found).max()) < 0.5 + 1e-5


@pytest.mark.parametrize("periodic", [False, True])
def test_a_linearisation_responds_as_scipys_filter(periodic):
    changes = np.random.default_rng(0).normal(size=(30, 1, 3))
    a, b = (
        np.broadcast_to(np.reshape(x, (3, 1)), (1, 30, 1, 3, 1))
        for x in ([0, 1.0, -0.3], [0.2, 0, 0.5])
    )
    found = Linearisation(np.arange(3), a, b, np.zeros((1, 30, 1)), periodic).respond(changes)
    looped = np.tile(changes, (9 if periodic else 1, 1, 1))
    expected = lfilter([0.2, 0, 0.5], [1, -1, 0.3], looped, axis=0)[-30:]
    np.testing.assert_allclose(found[0], expected, atol=1e-7)
