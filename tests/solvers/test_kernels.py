"""The solvers' kernels against plain NumPy."""

import numpy as np
import pytest
from helpers import rmse
from hypothesis import given
from hypothesis import strategies as st

import gar
from gar._core import correction, response
from gar.solvers.selection import forward_selection

SIZES = st.integers(1, 4), st.integers(1, 300), st.integers(0, 99)


@given(*SIZES)
def test_terms_are_products_of_their_variables(n, samples, seed):
    rng = np.random.default_rng(seed)
    q, v, a = states = rng.normal(size=(3, 2, samples, n))
    q0, weights = rng.normal(size=(2, n)), rng.normal(size=(9, n))
    kinds = [q[..., :1] ** 0, np.cos(q), np.sin(q), q, q - q0[:, None], v, a, v / np.hypot(v, 0.02)]
    variables = np.concatenate(kinds, axis=2)
    factors = -np.sort(-rng.integers(0, variables.shape[2], (9, 3), np.intc))
    expected, terms = variables[:, :, factors].prod(axis=3), np.empty((2, 9, samples))
    response.terms(states, q0, factors, terms)
    np.testing.assert_allclose(terms, expected.swapaxes(1, 2), atol=1e-13)
    np.testing.assert_allclose(
        response.torques(states, q0, factors, weights), expected @ weights, atol=1e-12
    )


@given(*SIZES)
def test_responses_follow_their_recurrence(n, steps, seed):
    rng = np.random.default_rng(seed)
    nodes, inputs = rng.uniform(-0.1, 0.1, (1, 2, n, 3 * n)), rng.normal(size=(steps, n, 6))
    x = [np.zeros((n, 6))] * 2
    for t, share in enumerate(np.linspace(0, 1, steps)):
        gain = (1 - share) * nodes[0, 0] + share * nodes[0, 1]
        x.append(gain @ np.vstack([x[-1], x[-2], inputs[t] * (1 if t else 0.5)]))
    ours = response.respond(nodes, inputs[..., :5].copy(), inputs[None, ..., 5])
    np.testing.assert_allclose(ours[0], x[2:], atol=1e-12)


def test_differences_are_exact_for_constant_acceleration():
    t = 0.1 * np.arange(8)[:, None]
    q, v, a = response.differentiate((1 + 2 * t + 1.5 * t**2)[None], np.array([[2.0]]), 0.1)[:, 0]
    np.testing.assert_allclose(np.hstack([v, a]), np.hstack([2 + 3 * t, 3 + 0 * t])[:-1])
    assert q[0] == 1


def test_denoising_smooths_only_what_is_noisy():
    goal = np.zeros((1, 101, 2))
    smooth = goal + np.linspace(0, 1, 101)[:, None] ** 2
    noisy = smooth + np.random.default_rng(0).normal(0, 0.003, goal.shape)
    np.testing.assert_array_equal(response.denoise(smooth, goal, 0.007), smooth)
    assert rmse(response.denoise(noisy, goal, 0.007), smooth) < 0.6 * rmse(noisy, smooth)


def test_forward_selection_equals_trying_every_column():
    rng = np.random.default_rng(0)
    design, target = rng.normal(size=(30, 8)), rng.normal(size=(30, 2))
    chosen = []

    def error(columns):
        return np.linalg.lstsq(design[:, columns], target, rcond=None)[1].sum()

    for (column,), _ in forward_selection((design.T @ design)[None], (design.T @ target)[None], 5):
        others = [k for k in range(8) if k not in chosen]
        assert column == min(others, key=lambda k: error([*chosen, k]))
        chosen.append(column)


def test_additive_regression_first_adds_the_most_correlated_sequence(library, tasks, arm):
    result = gar.solve(arm, tasks[:50], library, method="additive", max_trials=3)
    responses = np.array([p.response.ravel() for p in library.primitives])
    errors = (tasks.targets[:50, 1:] - tasks.targets[:50, :1]).reshape(50, -1)
    correlation = np.abs(errors @ responses.T) / np.linalg.norm(responses, axis=1)
    np.testing.assert_array_equal(
        np.abs(result.coefficients).argmax(axis=1), correlation.argmax(axis=1)
    )
    assert result.rmse == pytest.approx(rmse(result.trajectories, tasks.targets[:50]))


def test_a_correction_recovers_an_added_mass_and_damping():
    rng, n, size = np.random.default_rng(0), 2, 11
    evidence, modelled = rng.normal(size=(4, 1, 60, n)), rng.normal(size=(1, 60, n))
    evidence[3] = evidence[2] @ [[0.3, 0.1], [0.1, 0.2]] + 0.5 * evidence[1]
    equations, latest = np.zeros((1, size, size + n)), np.zeros((1, 60, size + n))
    task, scale = np.zeros(1, np.intp), rng.uniform(1, 2, size)
    state = equations, latest, task
    correction.update(*state, evidence, modelled, evidence[0], np.eye(60), scale, 1.0, 1.0)
    weights = correction.weights(*state, np.full(size, 1e-12), scale, 0.0)
    np.testing.assert_allclose(
        weights[0, :4], [[0.3, 0.1], [0.1, 0.2], [0.5, 0], [0, 0.5]], atol=1e-9
    )
    explained = correction.torques(weights, evidence[:3], evidence[0, :, 0], modelled)
    np.testing.assert_allclose(explained, evidence[3], atol=1e-9)
