"""Frames, scorers, weights and labels, as scikit-learn's users bring them."""

import doctest

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from gar.cli import main
from gar.multitask import (
    MultitaskClassifier,
    NeighborhoodClassifier,
    _multitask,
    _neighborhood,
    _scoring,
    labelled_scorer,
)


@pytest.fixture
def table():
    """A frame whose label depends on its site, a number, a word and whether a value is missing."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "speed": rng.normal(size=600),
            "site": rng.choice(["north", "south", "west"], 600),
            "grip": rng.choice(["soft", "hard", None], 600),
            "load": np.where(rng.random(600) < 0.3, np.nan, rng.normal(size=600)),
        }
    )
    score = frame.speed + 2 * (frame.site == "west") + 2 * (frame.grip == "soft")
    return frame, (score + 2 * frame.load.isna() > 2).to_numpy(int)


def hide(truth):
    return np.where(np.arange(len(truth)) % 3, -1, truth)


@pytest.mark.parametrize("module", [_multitask, _neighborhood, _scoring])
def test_doctests(module):
    result = doctest.testmod(module)
    assert result.attempted
    assert not result.failed


def test_text_and_gaps_are_features(table):
    frame, truth = table
    model = MultitaskClassifier(task_column="site").fit(frame, hide(truth))
    assert model.score(frame, truth) > 0.93
    assert " ".join(model.encoded_features_) == "speed grip_ grip_hard grip_soft load load_missing"
    apart = MultitaskClassifier().fit(frame.drop(columns="site"), hide(truth), frame.site)
    assert_allclose(model.label_distributions_, apart.label_distributions_)
    new = frame[:2].assign(grip="never seen", speed=np.nan, site="east")
    assert np.isfinite(model.predict_proba(new)).all()
    assert NeighborhoodClassifier().fit(frame, hide(truth)).score(frame, truth) > 0.9


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype({"grip": "category", "site": "category"}),
        lambda frame: frame.assign(grip=frame.grip.map({"hard": 1, "soft": 7}).astype("category")),
        lambda frame: frame.assign(speed=pd.to_datetime(frame.speed * 1e6, unit="s", utc=True)),
        lambda frame: frame.assign(speed=frame.speed.map(str)),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_numpy().tolist(),
    ],
)
def test_the_types_of_the_columns_do_not_matter(table, convert):
    frame, truth = table
    model = MultitaskClassifier(task_column=1, nonlinear=False)
    expected = model.fit(frame, hide(truth)).predict_proba(frame)
    X = convert(frame)
    assert_allclose(model.fit(X, hide(truth)).predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("cell", "message"), [("1,5", "'speed' of X mixes.*1,5"), (np.inf, "'speed'.*infinity.*row 3")]
)
def test_a_bad_cell_is_named(table, cell, message):
    frame, truth = table
    frame = frame.astype(object)
    frame.loc[3, "speed"] = cell
    with pytest.raises(ValueError, match=message):
        MultitaskClassifier().fit(frame, truth)


def test_named_scorers_predictions_and_calibration(table):
    frame, truth = table
    model, folds = MultitaskClassifier(task_column="site", nonlinear=False), KFold(2)
    grid = {"sharing": ["pooled", "auto"]}
    for scoring, y in ("roc_auc", truth), (labelled_scorer("neg_log_loss"), hide(truth)):
        search = GridSearchCV(model, grid, scoring=scoring, cv=folds, error_score="raise")
        assert search.fit(frame, y).best_params_ == {"sharing": "auto"}
    held_out = cross_val_predict(model, frame, truth, cv=folds, method="decision_function")
    assert roc_auc_score(truth, held_out) > 0.97
    assert CalibratedClassifierCV(model, cv=2).fit(frame, truth).score(frame, truth) > 0.93


def test_scikit_learns_output_setting_changes_nothing(table):
    model = MultitaskClassifier(task_column="site")
    expected = model.fit(*table).predict_proba(table[0])
    with sklearn.config_context(transform_output="pandas"):
        assert_allclose(model.fit(*table).predict_proba(table[0]), expected)


def test_the_default_model_always_standardises(table):
    frame, truth = table
    frame = frame.assign(speed=1e9 * frame.speed + 1e12)
    with pytest.warns(UserWarning, match="standardize has no effect"):
        model = MultitaskClassifier(task_column="site", standardize=False).fit(frame, truth)
    assert model.score(frame, truth) > 0.93


def test_the_scorer_skips_the_models_own_mark(table):
    frame, truth = table
    y = np.array(["no", "yes", "?"])[hide(truth)]
    model = make_pipeline(MultitaskClassifier(task_column="site", unlabelled="?")).fit(frame, y)
    decisions = model.decision_function(frame)
    assert_allclose(expit(decisions), model.predict_proba(frame)[:, 1])
    assert labelled_scorer("roc_auc")(model, frame, y) == roc_auc_score(truth[::3], decisions[::3])


@pytest.mark.parametrize(
    ("model", "gap"),
    [
        (NeighborhoodClassifier(n_steps=0, standardize=False), 1e-3),
        (MultitaskClassifier(nonlinear=False), 0.03),
    ],
)
def test_a_weight_counts_as_copies_of_a_row(model, gap):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = (2 * X[:, 0] > rng.logistic(size=200)).astype(int)
    weights = rng.integers(0, 2, 200) + 3 * y
    copied = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).predict_proba(X)
    assert_allclose(model.fit(X, y, sample_weight=weights).predict_proba(X), copied, atol=gap)
    assert np.abs(model.fit(X, y).predict_proba(X) - copied).max() > 0.2


@pytest.mark.parametrize("make", [MultitaskClassifier, NeighborhoodClassifier])
def test_minus_one_is_not_lost_when_it_is_a_class(make):
    X = np.random.default_rng(0).normal(size=(150, 2))
    y = np.digitize(X[:, 0], [-0.5, 0.5]) - 1
    with pytest.raises(ValueError, match="unlabelled=None"):
        make().fit(X, y)
    assert make(unlabelled=-1).fit(X, y).classes_.tolist() == [0, 1]
    assert make(unlabelled=None).fit(X, y).score(X, y) > 0.9
    assert make().fit(X, np.where(X[:, 1] > 1, np.nan, y)).classes_.tolist() == [-1, 0, 1]
    assert make().fit(X, y - 1).classes_.tolist() == [-2, -1, 0]
    at_random = np.where(np.arange(150) % 3, X[:, 0] > 0, -1)
    assert make().fit(X, at_random).classes_.tolist() == [0, 1]


@pytest.mark.parametrize(
    "settings", [{"eta": 0.1, "sharing": "pooled"}, {"alpha": 1.0}, {"shrink": False}]
)
def test_a_parameter_without_effect_is_named(table, settings):
    with pytest.warns(UserWarning, match=f"{next(iter(settings))} has no effect"):
        MultitaskClassifier(**settings).fit(*table)


def test_the_command_reads_text_and_gaps(table, tmp_path, capsys):
    frame, truth = table
    frame = frame.assign(label=np.array(["no", "yes", ""])[hide(truth)])
    frame.loc[::2, "grip"] = frame.grip[::2].str.upper()
    source, output = tmp_path / "in.csv", tmp_path / "out.csv"
    command = ["classify", str(source), "--task", "site", "-o", str(output)]
    frame.to_csv(source, index=False, sep=";", decimal=",")
    assert main(command) == 0
    assert np.mean((pd.read_csv(output).predicted == "yes") == truth) > 0.93
    frame.astype(object).replace({frame.speed[4]: "fast"}).to_csv(source, index=False)
    assert main(command[:-2]) == 2
    assert "'fast'" in capsys.readouterr().err


def test_labelled_scorers_in_a_dict_are_weighted():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(60, 2)), rng.uniform(0, 2, 60)
    y = np.where(np.arange(60) % 4, X[:, 0] + rng.normal(size=60) > 0, -1)
    train, test = np.arange(30), np.arange(30, 60)
    scoring = {"auc": labelled_scorer("roc_auc")}
    model = MultitaskClassifier(nonlinear=False)
    search = GridSearchCV(model, {}, scoring=scoring, refit=False, cv=[(train, test)])
    [score] = search.fit(X, y, sample_weight=weights).cv_results_["mean_test_auc"]
    model.fit(X[train], y[train], sample_weight=weights[train])
    rows = test[y[test] >= 0]
    decisions = model.decision_function(X[rows])
    assert score == pytest.approx(roc_auc_score(y[rows], decisions, sample_weight=weights[rows]))
