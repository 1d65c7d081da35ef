"""The default model: its inference against exact calculations, and what each term is for."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg
from scipy.special import expit, log_expit, softmax
from sklearn.metrics import log_loss

from gar.multitask import MultitaskClassifier
from gar.multitask._hierarchy.propagation import Design, Sites, expected_probability

seeds = st.integers(0, 2**32 - 1)


def draw(log_odds, n_tasks, n_labels, n_features=4, n_rows=60, seed=0, shift=0.0):
    """Rows, partly hidden labels, tasks and all labels, from a rule for the log-odds."""
    rng = np.random.default_rng(seed)
    tasks = np.repeat(np.arange(n_tasks), n_rows)
    X = rng.normal(size=(len(tasks), n_features)) + np.resize(shift, n_tasks)[tasks, None]
    truth = (log_odds(X, tasks) > rng.logistic(size=len(X))).astype(int)
    return X, np.where(np.arange(len(X)) % n_rows < n_labels, truth, -1), tasks, truth


def loss(problem, **settings):
    X, y, tasks, truth = problem
    model = MultitaskClassifier(**settings).fit(X, y, tasks)
    return log_loss(truth[y < 0], model.label_distributions_[y < 0])


def settle(sites, shared_variances, own_covariance):
    for _ in range(40):
        posterior = sites.posterior(shared_variances, own_covariance)
        sites.update(*posterior.log_odds(sites.design))
    return posterior


@given(mean=st.floats(-8, 8), variance=st.floats(0, 30))
def test_expected_probability_matches_quadrature(mean, variance):
    z = np.linspace(-8, 8, 4001)
    exact = softmax(-(z**2) / 2) @ expit(mean + np.sqrt(variance) * z)
    assert_allclose(expected_probability(np.array([mean]), np.array([variance])), exact, atol=5e-5)


@given(seed=seeds, n_tasks=st.integers(1, 5), width=st.integers(1, 3))
def test_block_elimination_matches_one_dense_solve(seed, n_tasks, width):
    rng = np.random.default_rng(seed)
    tasks = rng.integers(n_tasks, size=20)
    design = Design(rng.normal(size=(20, 4)), rng.normal(size=(20, width)), tasks)
    sites = Sites(design, rng.random(20) < 0.5, rng.uniform(0.2, 3, 20), n_tasks)
    sites.precision, sites.shift = rng.random(20), rng.normal(size=20)
    shared, own = rng.uniform(0.1, 2, 4), np.atleast_2d(np.cov(rng.normal(size=(width, 9))))
    moments = sites.posterior(shared, own).log_odds(design)

    dense = np.hstack(
        [design.shared, *(design.own * (tasks == k)[:, None] for k in range(n_tasks))]
    )
    prior = linalg.inv(linalg.block_diag(np.diag(shared), *[own] * n_tasks))

    def by_definition(weights):
        covariance = linalg.inv(prior + dense.T * (weights * sites.precision) @ dense)
        kernel = dense @ covariance @ dense.T
        return np.array([kernel @ (weights * sites.shift), kernel.diagonal()])

    assert_allclose(moments, by_definition(sites.weights), atol=1e-8)
    left_out = np.array(sites.without(*moments, sites.weights))[:, 0]
    assert_allclose(left_out, by_definition(np.append(0, sites.weights[1:]))[:, 0], atol=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_propagation_matches_the_exact_posterior(seed):
    rng = np.random.default_rng(seed)
    design = Design(rng.normal(size=(8, 1)), np.ones((8, 1)), np.zeros(8, int))
    positive, weights = design.shared[:, 0] > 0, rng.integers(1, 4, 8).astype(float)
    posterior = settle(Sites(design, positive, weights, 1), np.array([4.0]), np.identity(1))

    w, u = np.reshape(np.meshgrid(*[np.linspace(-12, 12, 241)] * 2), (2, -1, 1))
    f = w * design.shared[:, 0] + u
    exact = softmax(log_expit(np.where(positive, f, -f)) @ weights - (w**2 / 8 + u**2 / 2)[:, 0])
    # The labels are separable, so the mode lies well short of the mean.
    assert_allclose(posterior.shared_mean, exact @ w, rtol=0.02)
    assert_allclose(expected_probability(*posterior.log_odds(design)), exact @ expit(f), atol=0.02)


@pytest.mark.parametrize("sharing", ["auto", "symmetric", "features"])
def test_a_small_eta_approaches_pooling(sharing):
    X, y, tasks, _ = draw(lambda X, t: X[:, 0] * (1 + t % 2) + t % 3 - 1, 30, 20, shift=[0, 1])

    def fit(**settings):
        return MultitaskClassifier(nonlinear=False, **settings).fit(X, y, tasks)

    pooled = fit(sharing="pooled").label_distributions_
    gaps = [
        np.abs(fit(sharing=sharing, eta=eta).label_distributions_ - pooled).mean()
        for eta in (1, 0.2, 1e-3)
    ]
    assert gaps[0] > gaps[1] > 1e-3 > gaps[2]


def test_intercepts_and_slopes_are_shared_separately():
    offsets = draw(lambda X, t: 1.5 * X[:, 0] + 2 * np.cos(t), 40, 30)[:3]
    slopes = draw(lambda X, t: 2 * np.cos(t) * X[:, 0], 40, 30)[:3]
    first, second = MultitaskClassifier().fit(*offsets), MultitaskClassifier().fit(*slopes)
    assert first.intercept_eta_ > 5 * first.eta_
    assert second.eta_ > 2 * second.intercept_eta_
    assert_allclose(first.coef_.mean(axis=(0, 1)), [1.5, 0, 0, 0], atol=0.3)
    assert np.corrcoef(second.coef_[:, 0, 0], np.cos(np.arange(40)))[0, 1] > 0.9
    told = MultitaskClassifier(eta=1e-3, intercept_eta=2).fit(*offsets)
    assert told.coef_.std(axis=0).max() < 1e-3 < 1 < told.intercept_.std()


def test_tasks_that_look_alike_share_more():
    problem = draw(lambda X, t: 2 * (-1) ** t * (X[:, 0] - X[:, 1]), 40, 3, shift=[-1, 1])
    assert loss(problem) < loss(problem, sharing="symmetric") - 0.05


@pytest.mark.parametrize(
    ("rule", "n_labels", "most"),
    [
        (lambda X, t: 3 * X[:, 0] ** 2 - 3, 10, 0.45),
        (lambda X, t: 4 * X[:, 0] * X[:, 1], 20, 0.5),
        (lambda X, t: np.where((X[:, 0] > 0.5) ^ (X[:, 1] > 0.3), 9, -9), 50, 0.17),
    ],
    ids=["curve", "interaction", "thresholds"],
)
def test_a_nonlinear_rule_is_found(rule, n_labels, most):
    problem = draw(rule, 30, n_labels)
    assert loss(problem) < most < loss(problem, nonlinear=False) - 0.1


def test_tasks_of_one_linear_rule_do_nearly_as_well_as_pooling():
    problem = draw(lambda X, t: X[:, 0] - 0.5 * X[:, 1], 50, 10)
    assert loss(problem) < loss(problem, sharing="pooled", estimate="mode") + 0.01


def test_noise_is_predicted_at_about_the_base_rate():
    excess = []
    for seed in range(10):
        _, y, _, truth = problem = draw(lambda X, t: -0.5, 20, 5, n_features=12, seed=seed)
        base = log_loss(truth[y < 0], np.full((y < 0).sum(), y[y >= 0].mean()))
        excess.append(loss(problem) - base)
    assert np.mean(excess) < 0.006


def test_an_unseen_task_is_less_certain_than_a_typical_one():
    X, y, tasks, _ = draw(lambda X, t: 2 * X[:, 0] + 4 * np.cos(t), 40, 50)
    model = MultitaskClassifier().fit(X, y, tasks)
    row = [[1.5, 0, 0, 0]]
    exact = expit(3 + 4 * np.cos(np.arange(40))).mean()  # .77, where the mean task gives .95
    assert model.predict_proba(row, [99])[0, 1] == pytest.approx(exact, abs=0.06)


@pytest.mark.parametrize(("n_features", "n_labels"), [(40, 30), (700, 10)])
def test_wide_rows(n_features, n_labels):
    rng = np.random.default_rng(0)
    X, y, tasks, truth = draw(lambda X, t: 4 * X[:, 0], 6, n_labels, n_features=3)
    X = X @ rng.normal(size=(3, n_features)) + rng.normal(size=(len(X), n_features))
    assert loss((X, y, tasks, truth)) < 0.5  # the base rate gives 0.69


def test_three_classes_are_calibrated():
    rng = np.random.default_rng(0)
    X, tasks = rng.normal(size=(3000, 3)), np.arange(3000) % 20
    logits = 1.5 * X + rng.normal(size=(20, 3))[tasks]
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    y = np.where(np.arange(3000) < 800, truth, -1)
    assert loss((X, y, tasks, truth)) < log_loss(truth[800:], softmax(logits[800:], axis=1)) + 0.06


@given(seed=seeds)
def test_any_small_problem_gives_probabilities(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_features = rng.integers(3, 30), rng.integers(1, 6)
    X = rng.standard_cauchy((n_rows, n_features)).round(rng.integers(-2, 3))
    y = np.append([0, 1, 2], rng.integers(-1, 3, n_rows - 3))
    tasks = rng.integers(rng.integers(1, 30), size=n_rows)
    model = MultitaskClassifier(nonlinear=bool(seed % 2))
    model.fit(X, y, tasks, sample_weight=10 ** rng.uniform(-3, 3, n_rows))
    probabilities = model.predict_proba(X * 10 ** rng.uniform(0, 200), tasks + 1)
    assert (probabilities >= 0).all()
    assert_allclose(probabilities.sum(axis=1), 1)
