"""Accuracy on real and made data, and the experiments that measure it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_blobs

from gar.experiments.papers import classification_rivals as rivals
from gar.experiments.papers import classification_studies as studies
from gar.experiments.papers.classification_data import (
    FOLIATED_FIELDS,
    draw_labels,
    load_uci,
    make_parallel_bars,
    make_signed_tasks,
)
from gar.multitask import MultitaskClassifier, NeighborhoodClassifier


def accuracy_by_sharing(signs, n_labels, seed, n_rows=200):
    rng = np.random.default_rng(seed)
    X, truth, tasks = make_signed_tasks(signs, rng, n_rows)
    y = draw_labels(truth, n_labels, rng, tasks)
    models = [MultitaskClassifier(sharing=sharing) for sharing in ("auto", "none")]
    return [np.mean((model.fit(X, y, tasks).transduction_ == truth)[y < 0]) for model in models]


@pytest.mark.parametrize("n_pairs", [1, 3])
def test_opposite_tasks_do_no_harm(n_pairs):
    shared, alone = np.mean(
        [accuracy_by_sharing([1, -1] * n_pairs, 40, s) for s in range(5)], axis=0
    )
    assert shared >= alone - 0.01


@pytest.mark.parametrize("signs", [[1] * 8, [1, -1] * 5, [1, -1] * 130])
def test_groups_of_like_tasks_gain_from_sharing(signs):
    shared, alone = accuracy_by_sharing(signs, 12, seed=0, n_rows=60)
    assert shared > alone + 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_long_walk_follows_parallel_bars(seed):
    X, y, truth = make_parallel_bars(np.random.default_rng(seed))
    assert np.mean(NeighborhoodClassifier(n_steps=1000).fit(X, y).transduction_ == truth) >= 0.97
    assert np.mean(NeighborhoodClassifier(n_steps=0).fit(X, y).transduction_ == truth) < 0.8


def test_unlabelled_digits_help_with_ten_classes():
    X, truth = load_digits(return_X_y=True)
    y = draw_labels(truth, 40, np.random.default_rng(0))
    walk, plain = (NeighborhoodClassifier(n_steps=n).fit(X, y).transduction_ for n in (10, 0))
    assert np.mean(walk == truth) > np.mean(plain == truth) + 0.05


@pytest.mark.parametrize("dataset", ["wdbc", "pima", "ionosphere"])
def test_defaults_hold_their_own_on_uci_sets(dataset, request):
    data = None if dataset == "wdbc" else request.getfixturevalue("data")
    rows = [row for seed in range(8) for row in studies.uci_job(dataset, 20, seed, data)]
    accuracy = pd.DataFrame(rows).groupby("method").accuracy.mean()
    assert accuracy[studies.DEFAULT] >= accuracy["logistic regression"] - 0.01
    assert accuracy[studies.DEFAULT] > accuracy["LabelSpreading, knn"]


def test_sharing_leads_on_landmine(data):
    rows = [row for seed in range(3) for row in studies.landmine_job(20, seed, data)]
    auc = pd.DataFrame(rows).groupby("method").auc.mean()
    assert auc[studies.DEFAULT] > max(0.745, auc[studies.SHARED_LOGISTIC] + 0.01)
    assert auc["semi-supervised multitask"] > auc["semi-supervised single-task"] + 0.03


def test_landmine_fields_form_two_groups(data):
    table = pd.DataFrame(studies.landmine_similarity_job(140, 0, data)).query(
        "field != other_field"
    )
    alike = table.field.isin(FOLIATED_FIELDS) == table.other_field.isin(FOLIATED_FIELDS)
    within, between = (table[rows].groupby("method").similarity.mean() for rows in (alike, ~alike))
    assert (within > 1.5 * between).all()


@pytest.mark.parametrize("job", [studies.uci_job, studies.uci_inductive_job])
def test_jobs_pickle_and_follow_their_seed(job):
    rows = job("wdbc", 10, 0)
    assert pickle.loads(pickle.dumps(job))("wdbc", 10, 0) == rows
    assert [row["accuracy"] for row in job("wdbc", 10, 1)] != [row["accuracy"] for row in rows]


@pytest.mark.parametrize(
    "rival", [rivals.gaussian_field, rivals.self_trained_svm, rivals.markov_walk]
)
def test_rivals_label_two_clear_clusters(rival):
    X, truth = make_blobs(60, centers=[[-2] * 8, [2] * 8], random_state=0)
    y = np.full(60, -1)
    for label in (0, 1):
        y[np.flatnonzero(truth == label)[:5]] = label
    assert np.mean(rival(X, y) == truth) >= 0.95


def test_logistic_field_without_smoothing_is_logistic_regression():
    X, truth, _ = make_signed_tasks([1], np.random.default_rng(0))
    y = draw_labels(truth, 20, np.random.default_rng(0))
    plain = rivals.logistic_regression(X, y, X)
    assert_array_equal(rivals.logistic_gaussian_field(X, y, X, smoothness=0), plain)
    assert (rivals.logistic_gaussian_field(X, y, X, smoothness=100) != plain).any()


def test_a_draw_has_both_classes_in_every_task():
    truth, tasks = np.arange(200) % 50 == 0, np.repeat([3, 7], 100)
    y = draw_labels(truth, 5, np.random.default_rng(0), tasks)
    assert_allclose(y[y >= 0], truth[y >= 0])
    for own in y.reshape(2, 100):
        assert (own >= 0).sum() == 5
        assert set(own) == {-1, 0, 1}


def test_missing_data_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"pima\.csv does not ship"):
        load_uci("pima")
    with pytest.raises(FileNotFoundError, match=r"pima\.csv is in neither"):
        load_uci("pima", tmp_path)
