"""The estimators as a scikit-learn user meets them."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gar.experiments.papers.classification_data import draw_labels, make_signed_tasks
from gar.multitask import MultitaskClassifier, NeighborhoodClassifier, plot_hinton

SHARING = ["auto", "features", "symmetric", "ordered", "pooled", "none"]


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    X, truth, tasks = make_signed_tasks([1, 1, 1], rng, n_rows=60, n_features=3)
    return X, draw_labels(truth, 15, rng, tasks), tasks, truth


@pytest.mark.parametrize("estimator", [NeighborhoodClassifier(), MultitaskClassifier()])
def test_scikit_learn_conventions(estimator):
    expected = {"check_classifiers_classes": "it fits -1/+1 labels, and -1 means unlabelled"}
    if isinstance(estimator, MultitaskClassifier):
        estimator.set_params(nonlinear=False)  # the forest would only slow the checks down
    expected["check_sample_weight_equivalence_on_dense_data"] = "rows of weight 0 are unlabelled"
    results = check_estimator(estimator, expected_failed_checks=expected, on_skip=None)
    assert {row["check_name"] for row in results if row["status"] == "xfail"} == set(expected)


@pytest.mark.parametrize(
    "spell",
    [
        lambda names: names,
        lambda names: [np.nan if name is None else name for name in names],
        lambda names: np.array([-1 if name is None else name for name in names], dtype=object),
        lambda names: np.array([-1 if name is None else name for name in names]),
        lambda names: pd.Series(names, dtype="string"),
        lambda names: pd.Series(names, dtype="category"),
    ],
)
def test_frames_strings_and_blanks_give_the_same_model(problem, spell):
    X, y, tasks, _ = problem
    frame, ids = pd.DataFrame(X, columns=list("abc")), pd.Series(tasks).map("arm {}".format)
    labels = spell([["no", "yes", None][code] for code in y])
    model = MultitaskClassifier().fit(frame, labels, ids)
    plain = MultitaskClassifier().fit(X, y, tasks)
    assert model.classes_.tolist() == ["no", "yes"]
    assert_allclose(model.predict_proba(frame, ids), plain.predict_proba(X, tasks))
    assert_array_equal(model.transduction_ == "yes", plain.transduction_)
    assert model.score(frame, labels, tasks=ids) == plain.score(X, y, tasks=tasks)


@pytest.mark.parametrize("dtype", ["float64", "Int64", "boolean"])
def test_missing_numbers_are_unlabelled(problem, dtype):
    X, y, *_ = problem
    model = NeighborhoodClassifier().fit(X, pd.Series(y).where(y >= 0).astype(dtype))
    assert_allclose(model.coef_, NeighborhoodClassifier().fit(X, y).coef_)


def test_score_ignores_unlabelled_rows(problem):
    X, y, *_ = problem
    model, weights = NeighborhoodClassifier().fit(X, y), np.arange(len(y))
    right = (model.predict(X) == y)[y >= 0]
    assert model.score(X, y, weights) == pytest.approx(np.average(right, weights=weights[y >= 0]))


@pytest.mark.parametrize("piped", [False, True])
def test_grid_search_routes_tasks(piped):
    if piped and tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 8):
        pytest.skip("before 1.8, scikit-learn does not route metadata to a pipeline's score")
    model, name = MultitaskClassifier(), "sharing"
    if piped:
        model, name = make_pipeline(StandardScaler(), model), "multitaskclassifier__sharing"
    rng = np.random.default_rng(0)
    X, truth, tasks = make_signed_tasks([1, -1], rng, n_rows=90, n_features=2)
    search = GridSearchCV(
        model,
        {name: ["pooled", "none"]},
        cv=KFold(3, shuffle=True, random_state=0),
    )
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(X, draw_labels(truth, 30, rng, tasks), tasks=tasks)
        assert np.mean(search.best_estimator_.predict(X, tasks=tasks) == truth) > 0.85
    assert search.best_params_ == {name: "none"}


@given(seed=st.integers(0, 1000))
def test_units_row_order_and_constant_features_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    X, truth, tasks = make_signed_tasks([1, 1], rng, n_rows=40, n_features=3)
    y, order = draw_labels(truth, 10, rng, tasks), rng.permutation(80)
    changed = np.column_stack(
        [(X + rng.normal(0, 100, 3)) * 10 ** rng.uniform(-200, 200, 3), [0.1] * 80]
    )
    first = MultitaskClassifier(sharing="none").fit(X, y, tasks)
    second = MultitaskClassifier(sharing="none").fit(changed[order], y[order], tasks[order])
    assert_allclose(first.label_distributions_[order], second.label_distributions_, atol=1e-3)
    by_hand = expit(changed @ second.coef_[0, 0] + second.intercept_[0, 0])
    assert_allclose(second.predict_proba(changed, [0] * 80)[:, 1], by_hand, atol=1e-8)


@pytest.mark.parametrize(
    "model",
    [MultitaskClassifier(sharing=sharing) for sharing in SHARING]
    + [MultitaskClassifier.paper(sharing=sharing) for sharing in SHARING[2:]]
    + [MultitaskClassifier(n_steps=3)],
    ids=repr,
)
def test_awkward_tasks(problem, model):
    X, y, tasks, truth = problem
    y[(tasks == 1) & (y == 0)] = -1  # one class
    y[tasks == 2] = -1  # no label
    X = np.vstack([X, np.repeat(X[:1], 40, axis=0), np.ones((21, 3))])
    y = np.concatenate([y, [-1] * 40, [1], [-1] * 19, [0]])
    tasks = np.concatenate([tasks, [0] * 40, [3] * 20, [4]])  # duplicates; all alike; one row
    model.fit(X, y, tasks)
    assert_allclose(model.label_distributions_.sum(axis=1), 1)
    assert_allclose(model.task_similarity_.diagonal(), [1] * 5)
    assert np.mean(model.transduction_[:60] == truth[:60]) > 0.75


def test_unlabelled_and_unseen_tasks_borrow_from_the_rest(problem):
    X, y, tasks, truth = problem
    model = MultitaskClassifier().fit(X, np.where(tasks == 2, -1, y), tasks)
    assert np.mean((model.transduction_ == truth)[tasks == 2]) > 0.8
    assert model.score(X, truth, tasks=np.full(len(X), 99)) > 0.8


def test_an_unlabelled_task_follows_the_tasks_that_look_like_it():
    rng = np.random.default_rng(0)
    X, truth, tasks = make_signed_tasks([1, 1, 1, -1, -1, -1], rng, n_features=3)
    X = np.column_stack([X, rng.normal(4.0 * (tasks >= 3))])
    y = np.where(tasks == 5, -1, draw_labels(truth, 30, rng, tasks))
    model = MultitaskClassifier(sharing="features").fit(X, y, tasks)
    assert np.mean((model.transduction_ == truth)[tasks == 5]) > 0.8


def test_fitted_model_pickles_and_keeps_its_own_copy_of_the_rows(problem):
    X, y, tasks, _ = problem
    expected = MultitaskClassifier().fit(X, y, tasks).label_distributions_
    model = MultitaskClassifier().fit(X, y, tasks)
    X[:], y[:] = 0, 0
    assert_array_equal(pickle.loads(pickle.dumps(model)).label_distributions_, expected)


def test_transduction_waits_for_first_use(problem):
    model = NeighborhoodClassifier().fit(*problem[:2])
    sklearn.utils.estimator_html_repr(model)
    assert model._distributions is None
    assert model.label_distributions_ is model.label_distributions_


@pytest.mark.parametrize(("n_steps", "n_labels"), [(1, 50), (20, 50), (3, 5000)])
def test_memory_stays_far_below_a_dense_matrix(n_steps, n_labels):
    rng = np.random.default_rng(0)
    X, truth, _ = make_signed_tasks([1], rng, n_rows=10_000, n_features=2)
    y = draw_labels(truth, n_labels, rng)
    tracemalloc.start()
    labels = NeighborhoodClassifier(n_steps=n_steps).fit(X, y).transduction_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert np.mean(labels == truth) > 0.85


@pytest.mark.parametrize(
    ("y", "tasks", "message"),
    [
        ([-1, 1, -1, 1], None, "-1 means unlabelled"),
        ([-1, -1, -1, -1], None, "no labelled row"),
        ([0.5, 1.2, 0.1, 3.3], None, "continuous"),
        (["a", 1, "a", 1], None, "y mixes strings and numbers"),
        ([0, 1, 0], None, r"expected shape \(4,\), got \(3,\)"),
        ([0, 1, 0, 1], [0, 1], "tasks should be a 1d array"),
        ([0, 1, 0, 1], ["a", "a", None, "b"], "tasks is missing at row 2"),
    ],
)
def test_bad_input_is_named(y, tasks, message):
    with pytest.raises(ValueError, match=message):
        MultitaskClassifier().fit(np.identity(4), y, tasks)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sharing", "all"),
        ("eta", 0),
        ("alpha", np.nan),
        ("intercept_eta", -1),
        ("estimate", "mode"),
        ("unlabelled", [0, 1]),
        ("task_column", "site"),
        ("n_steps", 1.5),
        ("n_neighbors", 0),
        ("bandwidth", "wide"),
        ("bandwidth", -1),
    ],
)
def test_bad_parameters_are_named(problem, name, value):
    with pytest.raises(ValueError, match=name):
        MultitaskClassifier(**{name: value}).fit(*problem[:3])


def test_prediction_refuses_forgotten_or_mistyped_tasks(problem):
    X, y, tasks, _ = problem
    with pytest.raises(NotFittedError):
        _ = MultitaskClassifier().transduction_
    model = MultitaskClassifier().fit(X, y, tasks)
    with pytest.raises(ValueError, match=r"pass tasks=.*task_column="):
        model.predict(X)
    with pytest.raises(ValueError, match="strings and numbers never match"):
        model.predict(X, tasks.astype(str))


def test_an_unfinished_fit_warns(problem):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        NeighborhoodClassifier(max_iter=1).fit(*problem[:2])


def test_hinton_squares_have_the_areas_of_the_similarities():
    ax = plot_hinton([[1, 0.25], [0.5, 1]], ["a", "b"], ax=Figure().subplots())
    boxes = [path.get_extents() for path in ax.collections[0].get_paths()]
    assert_allclose(
        [box.width * box.height / boxes[0].width ** 2 for box in boxes], [1, 0.25, 0.5, 1]
    )
    assert_allclose(boxes[1].get_points().mean(axis=0), [1, 0], atol=1e-12)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b"]
    with pytest.raises(ValueError, match="square"):
        plot_hinton(np.ones((2, 3)))


def test_missing_scikit_learn_says_what_to_install():
    code = "import sys; sys.modules['sklearn'] = None; import gar.multitask"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert errors.splitlines()[-1] == (
        "ImportError: sklearn is not installed: install gar with its [multitask] extra, "
        "as in pip install '.[multitask]'"
    )
