"""The PCA library, policy gradient and the spring-mass system, against independent results."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares
from sklearn.decomposition import TruncatedSVD

import gar
from gar import pca_library
from gar.experiments import SpringMass
from gar.experiments.papers.spring_mass import EFFORT

ARM, CHAIN = gar.TwoLinkArm(), SpringMass()
GRADIENT = {"method": "policy-gradient"}


@pytest.fixture(scope="module")
def library():
    return pca_library(ARM, gar.random_tasks(ARM, 300, seed=0), 12)


@pytest.fixture(scope="module")
def optimal_library():
    tasks = CHAIN.random_tasks(30, seed=0)
    forces, _ = CHAIN.optimum(tasks)
    movements = CHAIN.rollout(tasks.start, forces, tasks.dt)
    responses = CHAIN.rollout([0, 0], forces, tasks.dt)[:, 1:]
    return gar.Library.for_plant(CHAIN).add(forces, movements, tasks.dt, responses=responses)


def test_components_are_scikit_learns_at_their_rms_scores():
    torques = np.random.default_rng(0).normal(0.1, 1, (60, 10, 2))
    library = pca_library(ARM, torques, 5, dt=0.01)
    svd = TruncatedSVD(5, algorithm="arpack", random_state=0)
    scores = svd.fit_transform(torques.reshape(60, -1))
    expected = svd.components_ * np.sqrt(np.mean(scores**2, axis=0))[:, None]
    assert_allclose(np.abs(library.torques.reshape(5, -1)), np.abs(expected), atol=1e-9)
    assert_array_equal(library.movements, ARM.rollout(ARM.home, library.torques, 0.01))


def test_components_stop_at_the_rank():
    forces, _ = CHAIN.optimum(CHAIN.random_tasks(50, seed=0))
    # A task is four points for each of two masses, and its optimum is linear in them.
    assert len(pca_library(CHAIN, forces, 30, dt=CHAIN.dt)) == 8


def test_pca_names_what_it_cannot_use():
    with pytest.raises(TypeError, match="pass torques"):
        pca_library(CHAIN, CHAIN.random_tasks(5, seed=0))
    with pytest.raises(TypeError, match="dt"):
        pca_library(ARM, np.ones((3, 5, 2)))
    with pytest.raises(ValueError, match="not all zero"):
        pca_library(ARM, np.zeros((3, 5, 2)), dt=0.01)
    with pytest.raises(ValueError, match="compensated"):
        pca_library(gar.Robot.planar([1], [1], gravity="on"), np.ones((3, 5, 1)), dt=0.01)


def test_the_chain_obeys_newtons_law():
    def rates(_, state):
        (x1, x2), (v1, v2) = state[:2], state[2:]
        wall, between = 10 * x1 + v1, 10 * (x2 - x1) + (v2 - v1)
        return [v1, v2, 1 - wall + between, -2 - between]

    exact = solve_ivp(rates, (0, 1), [0.1, 0.3, 0, 0], rtol=1e-11, atol=1e-12).y[:2, -1]
    assert_allclose(CHAIN.rollout([0.1, 0.3], np.tile([1, -2], (50, 1)), 0.02)[-1], exact, 1e-8)


def test_the_optimum_is_scipys():
    path = np.random.default_rng(0).normal(size=(9, 3))
    chain, tasks = SpringMass(3), gar.Tasks(path, 0.05, v0=[1, 0, -1])

    def residuals(forces):
        q = chain.rollout(path[0], forces.reshape(8, 3), 0.05, v0=[1, 0, -1])
        return np.append((q - path)[1:], 0.1 * forces)

    found = least_squares(residuals, np.zeros(24), xtol=1e-14, ftol=1e-14)
    forces, cost = chain.optimum(tasks, effort=0.01)
    assert_allclose(forces.ravel(), found.x, atol=1e-5)
    assert_allclose(cost, 2 * found.cost / 24)


@pytest.mark.parametrize(("method", "trials"), [("newton", 10), ("policy-gradient", 1500)])
def test_solvers_come_within_one_percent_of_the_optimum(optimal_library, method, trials):
    tasks = CHAIN.random_tasks(10, seed=1)
    result = gar.solve(
        CHAIN, tasks, optimal_library, method=method, effort=EFFORT, max_trials=trials
    )
    ratio = result.cost / CHAIN.optimum(tasks)[1]
    assert ((ratio > 1 - 1e-9) & (ratio < 1.01)).all()


@pytest.mark.parametrize("space", ["joint", "cartesian"])
def test_policy_gradient_solves_tasks_whatever_their_neighbours(library, space):
    tasks = gar.random_tasks(ARM, 12, seed=1, space=space)
    result = gar.solve(ARM, tasks, library, **GRADIENT)
    assert result.converged.mean() > 0.7
    assert_allclose(
        np.tensordot(result.coefficients, library.torques, 1), result.torques, atol=1e-9
    )
    last = int(np.argsort(result.trials)[6])
    assert_array_equal(
        gar.solve(ARM, tasks[last], library, **GRADIENT).torques[0], result.torques[last]
    )
    assert gar.solve(ARM, tasks[last], library, seed=1, **GRADIENT).rmse != result.rmse[last]


def test_policy_gradient_resumes_and_backs_off_within_its_limit(library):
    def finish(pause):
        tasks = gar.random_tasks(ARM, 3, seed=2)
        search = gar.Search(tasks, library, torque_limit=3.0, max_trials=400, **GRADIENT)
        for count in range(400):
            if count == pause:
                search = pickle.loads(pickle.dumps(search))
            trial = search.ask()
            assert np.abs(trial.torques).max() <= 3
            search.tell(ARM.rollout(trial.q0, trial.torques, trial.dt), aborted=count in (0, 40))
        return search.result()

    whole = finish(None)
    assert_array_equal(finish(101).torques, whole.torques)
    assert (whole.rmse < 0.5 * whole.errors[:, 1]).all()


@pytest.mark.parametrize("plant", [ARM, gar.Robot.planar([0.3, 0.3], [1, 1], payload=0.2), CHAIN])
def test_plants_libraries_and_results_pickle(plant):
    library = gar.Learner(plant, 20).fit(gar.random_tasks(plant, 30, seed=0)).library
    tasks = gar.random_tasks(plant, 3, seed=1)
    result = gar.solve(plant, tasks, library)
    *inputs, copy = pickle.loads(pickle.dumps((plant, tasks, library, result)))
    assert_array_equal(gar.solve(*inputs).torques, result.torques)
    for name in vars(result).keys() - {"_coefficients"} | {"coefficients"}:
        assert_array_equal(getattr(copy, name), getattr(result, name))
