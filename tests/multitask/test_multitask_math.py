"""The graph, likelihood and priors against plain dense calculations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression

from gar.multitask import MultitaskClassifier, NeighborhoodClassifier
from gar.multitask._graph import Graph
from gar.multitask._hierarchy.resemblance import summarize_tasks
from gar.multitask._paper.likelihood import Likelihood, TaskEvidence
from gar.multitask._paper.links import ordered_links, symmetric_links
from gar.multitask._paper.prior import IndependentPrior, SharingPrior

seeds = st.integers(0, 2**32 - 1)


def dense_walk(X, n_neighbors, bandwidth, n_steps):
    distances = cdist(X, X)
    ranked = np.sort(distances, axis=1)
    farthest = ranked[:, [min(n_neighbors, len(X) - 1)]]
    sigma = ranked[:, [1]] / 3 if bandwidth == "nearest" else bandwidth * farthest
    weights = np.exp(-(distances**2) / (2 * sigma**2)) * (distances <= farthest)
    return np.linalg.matrix_power(weights / weights.sum(axis=1, keepdims=True), n_steps)


def assert_gradient(function, theta):
    numeric = approx_fprime(
        theta.ravel(), lambda flat: function(flat.reshape(theta.shape))[0], 1e-7
    )
    assert_allclose(function(theta)[1].ravel(), numeric, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("bandwidth", [0.4, 1.0, "nearest"])
@pytest.mark.parametrize("n_steps", [0, 1, 2, 7, 300])
@given(seed=seeds, n_features=st.sampled_from([1, 3, 20]), n_starts=st.sampled_from([1, 5, 40]))
def test_neighborhoods_match_a_dense_matrix_power(bandwidth, n_steps, seed, n_features, n_starts):
    rng = np.random.default_rng(seed)
    X, n_neighbors = rng.normal(size=(40, n_features)), int(rng.integers(1, 50))
    starts = np.sort(rng.choice(40, n_starts, replace=False))
    expected = dense_walk(X, n_neighbors, bandwidth, n_steps)
    graph = Graph(X, n_neighbors, bandwidth, n_steps)
    rows, reached = graph.neighborhoods(starts)
    assert_allclose(rows @ np.identity(40)[reached], expected[starts], atol=1e-11)
    assert_allclose(graph.smooth(X), expected @ X, atol=1e-10)


def test_large_tasks_find_nearly_all_true_neighbours():
    X = np.random.default_rng(0).normal(size=(30_000, 9))
    found = Graph(X, 10, 1.0, 1).neighborhoods(np.arange(300))
    true = np.argpartition(cdist(X[:300], X), 11)[:, :11]
    hits = [
        np.isin(*pair)
        for pair in zip(true, found[1][found[0].indices].reshape(300, 11), strict=True)
    ]
    assert np.mean(hits) > 0.97


@given(
    seed=seeds,
    n_classes=st.integers(2, 4),
    n_steps=st.sampled_from([0, 1, 5]),
    pooled=st.booleans(),
)
def test_likelihood_matches_its_definition(seed, n_classes, n_steps, pooled):
    rng = np.random.default_rng(seed)
    tasks = [rng.normal(size=(n_rows, 2)) for n_rows in (8, 15, 30)]
    codes = [np.append(rng.integers(n_classes, size=6), [-1] * (len(X) - 6)) for X in tasks]
    graphs = [Graph(X, 4, 1.0, n_steps) for X in tasks]
    likelihood = Likelihood(list(map(TaskEvidence.gather, graphs, codes, strict=True)), n_classes)
    likelihood = likelihood.pooled() if pooled else likelihood
    theta, weights = rng.normal(size=likelihood.shape), rng.random(18)

    losses = []
    for X, y, own in zip(tasks, codes, np.broadcast_to(theta, (3, *theta.shape[1:])), strict=True):
        logits = X @ own[:-1] + own[-1]
        base = softmax(np.hstack([0 * logits, logits]) if n_classes == 2 else logits, axis=1)
        losses.extend(-np.log((dense_walk(X, 4, 1.0, n_steps) @ base)[range(6), y[:6]]))
    assert_allclose(likelihood.loss_and_gradient(theta, weights)[0], weights @ losses)
    assert_gradient(lambda point: likelihood.loss_and_gradient(point, weights), theta)


@given(seed=seeds, n_tasks=st.integers(2, 6), ordered=st.booleans())
def test_sharing_priors_match_the_papers_equations(seed, n_tasks, ordered):
    rng = np.random.default_rng(seed)
    scales, alpha, eta = rng.uniform(0.5, 2, 3), rng.uniform(0.1, 2), rng.uniform(0.3, 1.5)
    prior = SharingPrior(
        scales, (ordered_links if ordered else symmetric_links)(n_tasks), alpha, eta
    )

    def by_definition(theta):
        total = 0
        for m, own in enumerate(theta):
            others = theta[:m] if ordered else np.delete(theta, m, axis=0)
            density = alpha * multivariate_normal.pdf(own, cov=np.diag(scales**2))
            density += sum(multivariate_normal.pdf(own, other, eta**2) for other in others)
            total -= np.log(density / (alpha + len(others)))
        return total

    first, second = rng.normal(size=(2, n_tasks, 3, 1))
    assert_allclose(
        prior.loss_and_gradient(first)[0] - prior.loss_and_gradient(second)[0],
        by_definition(first[..., 0]) - by_definition(second[..., 0]),
    )


@given(seed=seeds, n_outputs=st.sampled_from([1, 3]))
def test_prior_gradients_match_finite_differences(seed, n_outputs):
    rng = np.random.default_rng(seed)
    scales, theta = rng.uniform(0.5, 2, 3), rng.normal(0, 0.5, size=(4, 3, n_outputs))
    assert_gradient(IndependentPrior(scales).loss_and_gradient, theta)
    for links in (ordered_links(4), symmetric_links(4)):
        assert_gradient(SharingPrior(scales, links, 0.3, 0.6, 0.25).loss_and_gradient, theta)


@pytest.mark.parametrize("n_tasks", [2, 100, 101, 500])
def test_links_carry_the_weight_of_every_task_they_stand_for(n_tasks):
    own = np.arange(n_tasks)[:, None]
    partners, weights = ordered_links(n_tasks)
    assert_allclose(weights.sum(axis=1), range(n_tasks))
    assert (partners < own)[weights > 0].all()
    partners, weights = symmetric_links(n_tasks)
    assert_allclose(weights.sum(axis=1), n_tasks - 1)
    assert (partners != own).all()


def test_summaries_are_proportional_to_the_energy_distance():
    rng = np.random.default_rng(0)
    tasks = [rng.normal(rng.normal(0, 0.5, 3), rng.uniform(0.5, 2), (300, 3)) for _ in range(6)]
    exact = [
        2 * cdist(a, b).mean() - cdist(a, a).mean() - cdist(b, b).mean()
        for index, a in enumerate(tasks)
        for b in tasks[index + 1 :]
    ]
    # In three dimensions, a projection is half as long as its vector on average.
    assert_allclose(2 * pdist(summarize_tasks(tasks), "sqeuclidean"), exact, rtol=0.1)


@given(seed=seeds, n_classes=st.integers(2, 4), scale=st.floats(0.3, 3))
def test_no_graph_and_no_sharing_is_logistic_regression(seed, n_classes, scale):
    rng = np.random.default_rng(seed)
    X, y, tasks = rng.normal(size=(60, 3)), np.arange(60) % n_classes, np.repeat([0, 1], 30)
    y[rng.choice(60, 8)] = -1
    settings = {"n_steps": 0, "weight_scale": scale, "intercept_scale": 1e6, "standardize": False}
    ours = MultitaskClassifier(sharing="none", tol=1e-9, **settings).fit(X, y, tasks)
    for task in (0, 1):
        known = (tasks == task) & (y >= 0)
        peer = LogisticRegression(alpha=scale**-2, tol=1e-10, max_iter=1000).fit(X[known], y[known])
        assert_allclose(ours.coef_[task], peer.coef_, atol=1e-4)
        assert_allclose(ours.predict_proba(X, [task] * 60), peer.predict_proba(X), atol=1e-4)


def test_transduction_is_the_mixture_and_keeps_the_given_labels():
    X = np.random.default_rng(0).normal(size=(50, 3))
    y = np.append(np.arange(9) % 3, [-1] * 41)
    model = NeighborhoodClassifier(n_steps=4, bandwidth=0.7, standardize=False).fit(X, y)
    expected = dense_walk(X, 10, 0.7, 4) @ model.predict_proba(X)
    expected[:9] = np.identity(3)[y[:9]]
    assert_allclose(model.label_distributions_, expected, atol=1e-12)
