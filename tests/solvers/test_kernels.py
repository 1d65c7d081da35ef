"""The kernels of the model and the solvers, against NumPy, SciPy and closed forms."""

import numpy as np
import pytest
from helpers import rmse
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal
from scipy.optimize import lsq_linear

import gar
from gar import _core, signals
from gar.models.inverse.model import Kind

SEEDS = st.integers(0, 99)


def terms(paths, dt, variables, factors, v0=0.0):
    factors, speeds = np.array(factors, np.intc), np.zeros(paths[:, 0].shape) + v0
    out = np.empty((len(factors), len(paths), paths.shape[1] - 1))
    _core.model.terms(paths, speeds, dt, np.array(variables, float), factors, np.ones(1), 0, 1, out)
    return out


@given(st.integers(3, 300), SEEDS)
def test_terms_are_products_of_their_variables(steps, seed):
    q0, v0, a = np.random.default_rng(seed).normal(size=(3, 2))
    t = 0.01 * np.arange(steps + 1)[:, None]
    q, v = q0 + v0 * t + a * t**2 / 2, v0 + a * t
    variables = [
        (Kind.COS, 0, 2.0, 0.3),
        (Kind.SIN, 1, 1.0, 0.0),
        (Kind.TRAVEL, 1, 0, 0),
        (Kind.VELOCITY, 0, 0, 0),
        (Kind.ACCELERATION, 1, 0, 0),
        (Kind.SPEED, 1, 0, 0),
    ]
    found = terms(q[None], 0.01, variables, [[0, 0, 0], [1, 2, 5], [4, 4, 3], [6, 0, 0]], v0)
    expected = [
        t[:, 0] ** 0,
        np.cos(2 * (q[:, 0] - 0.3)) * np.sin(q[:, 1]) * a[1],
        v[:, 0] ** 2 * (q[:, 1] - q0[1]),
        np.abs(v[:, 1]),
    ]
    np.testing.assert_allclose(found[:, 0], np.array(expected)[:, :-1], atol=1e-9)


@given(st.floats(1, 6), st.floats(-12, 12), st.integers(0, 8))
def test_a_window_adds_no_impulse_even_at_the_start(width, later, kick):
    path = np.maximum(np.arange(81.0) - kick, 0)[None, :, None]
    window = terms(path, 1.0, [(Kind.WINDOW, 0, width, later)], [[1]])[0, 0]
    assert window.sum() - window[0] / 2 == pytest.approx(0, abs=1e-9)


def test_commands_invert_a_delayed_lagging_mass():
    t = np.linspace(0, 1, 201)
    path = np.sin(np.pi * np.clip((t - 0.1) / 0.8, 0, 1))[None, :, None] ** 6
    model = np.array([(Kind.ACCELERATION, 0, 0, 0)], float), np.ones((1, 1), np.intc)
    sent = _core.model.commands(path, np.zeros((1, 1)), t[1], *model, np.full((1, 1), 3.0), 4, 0.8)
    acting = signal.lfilter([0, 0, 0, 0, 0.2], [1, -0.8], sent, axis=1)
    assert rmse(gar.LinearPlant([3.0]).rollout([0.0], acting, t[1]), path) < 1e-4


def test_the_impedance_is_that_of_the_arm(arm, library, tasks):
    impedance = library.model.impedance(tasks.targets[:5], np.zeros((5, 2)), tasks.dt)
    np.testing.assert_allclose(
        impedance[:, :, 2], arm.mass_matrix(tasks.targets[:5, :-1]), atol=2e-3
    )


def test_responses_follow_a_spring_and_damper():
    impedance = np.broadcast_to(np.reshape([9.0, 0.6, 1.0], (3, 1, 1)), (1, 4000, 3, 1, 1))
    moved = _core.planning.respond(impedance, np.ones((1, 4000, 1, 1)), 0.001)
    _, exact = signal.step(([1], [1, 0.6, 9]), T=0.001 * np.arange(4001))
    np.testing.assert_allclose(moved.ravel(), exact[1:], atol=1e-3)


@given(st.integers(1, 6), SEEDS)
def test_bounded_least_squares_matches_scipy(size, seed):
    rng = np.random.default_rng(seed)
    design, target = rng.normal(size=(12, size)), 3 * rng.normal(size=12)
    free, box = np.full(12, np.inf), np.full(size, 0.3)
    found = _core.planning.bounded_least_squares(
        np.vstack([design, np.eye(size)])[None],
        np.zeros(12 + size, np.intp),
        np.append(np.ones(12), 0 * box)[None],
        np.append(target, 0 * box)[None],
        -np.append(free, box)[None],
        np.append(free, box)[None],
        size,
        1e-10,
    )
    expected = lsq_linear(design, target, (-0.3, 0.3), method="bvls").x
    np.testing.assert_allclose(found[0], expected, atol=1e-4)


@pytest.mark.parametrize("width", [1.5, 4.0, 20.0])
def test_smoothing_is_nearly_gaussian_and_keeps_a_line(width):
    pulse, line = np.eye(401)[None, 200, :, None], np.linspace(3, 5, 401)[None, :, None]
    gaussian = ndimage.gaussian_filter1d(pulse, width, axis=1)
    np.testing.assert_allclose(signals.smooth(pulse, width), gaussian, atol=0.1 * gaussian.max())
    np.testing.assert_allclose(signals.smooth(line, width), line)


def test_the_noise_level_ignores_the_movement(tasks):
    noisy = tasks.targets[:50] + np.random.default_rng(0).normal(0, 1e-5, (50, 101, 2))
    assert signals.noise_level(noisy).mean() == pytest.approx(1e-5, rel=0.1)


def test_forward_selection_equals_trying_every_column():
    rng = np.random.default_rng(0)
    design, target = rng.normal(size=(30, 8)), rng.normal(size=(30, 2))
    gram, moment = design.T @ design, design.T @ target
    (columns,), _ = _core.planning.forward_selection(gram[None], moment[None], 5, 0, 1e-11)

    def error(columns):
        return np.linalg.lstsq(design[:, columns], target, rcond=None)[1].sum()

    for count, column in enumerate(columns):
        others = set(range(8)) - {*columns[:count]}
        assert column == min(others, key=lambda k, count=count: error([*columns[:count], k]))


def test_additive_regression_first_adds_the_most_correlated_sequence(library, tasks, arm):
    result = gar.solve(arm, tasks[:50], library, method="additive", max_trials=3)
    responses = np.array([p.response.ravel() for p in library.primitives])
    errors = (tasks.targets[:50, 1:] - tasks.targets[:50, :1]).reshape(50, -1)
    correlation = np.abs(errors @ responses.T) / np.linalg.norm(responses, axis=1)
    np.testing.assert_array_equal(
        np.abs(result.coefficients).argmax(axis=1), correlation.argmax(axis=1)
    )
    assert result.rmse == pytest.approx(rmse(result.trajectories, tasks.targets[:50]))
