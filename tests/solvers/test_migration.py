"""Files that earlier releases wrote open whole, and a search may be saved at any point."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import BlackBox, assert_same_library

import gar

FIXTURES = Path(__file__).parents[1] / "fixtures"
ARM = gar.TwoLinkArm()
HELD = gar.Robot.planar(
    [0.3, 0.3], [2.0, 1.0], gravity="on", damping=0.2, feedback=([20, 4], [2, 0.3])
)


def step(search, plant):
    trial = search.ask()
    given = {} if trial.reference is None else {"reference": trial.reference}
    search.tell(plant.rollout(trial.q0, trial.commands, trial.dt, **given))


def reopened(search, path):
    search.save(path)
    return gar.Search.load(path, kinematics=ARM)


def test_a_library_of_format_1_opens_whole_and_goes_on_learning(tmp_path):
    old = np.load(FIXTURES / "library-format-1.npz")
    library = gar.Library.load(FIXTURES / "library-format-1.npz")
    assert (len(library), library.tasks_seen, library.capacity) == (16, 43, 16)
    assert (library.dt, library.joint_names) == (0.7 / 25, ARM.joint_names)
    np.testing.assert_array_equal(library.activation, old["activation"])
    for name in "torques", "movements":
        np.testing.assert_array_equal(getattr(library, name).reshape(-1, 2), old[name])
    responses = np.vstack([primitive.response for primitive in library.primitives])
    np.testing.assert_array_equal(responses, old["responses"])
    library.save(tmp_path / "new.npz")
    assert_same_library(gar.Library.load(tmp_path / "new.npz"), library)
    tasks = gar.random_tasks(ARM, 20, seed=3)
    grown = gar.Learner(ARM, library=library).partial_fit(tasks[:10]).library
    assert grown.tasks_seen == 53
    assert gar.solve(ARM, tasks[10:], grown, max_trials=3).converged.all()


@pytest.mark.parametrize(
    ("name", "plant"),
    [
        ("", ARM),
        ("-cartesian-sparse-pending", ARM),
        ("-feedback-pending", HELD),
        ("-policy-gradient-untried", ARM),
    ],
)
def test_a_search_of_format_1_keeps_its_trials_and_can_be_finished(name, plant, tmp_path):
    old = np.load(FIXTURES / f"search-format-1{name}.npz")
    search = gar.Search.load(FIXTURES / f"search-format-1{name}.npz", kinematics=ARM)
    search = reopened(search, tmp_path / "new.npz")
    np.testing.assert_array_equal(search.trials, old["best.trials"])
    if search.trials.any():
        result = search.result()
        np.testing.assert_array_equal(result.torques, old["best.torques"])
        np.testing.assert_array_equal(result.trajectories, old["best.trajectories"])
        np.testing.assert_array_equal(result.errors, old["errors"])
    assert search.waiting == ("pending.torques" in old)
    if search.waiting:
        np.testing.assert_array_equal(search.ask().torques, old["pending.torques"])
    while not search.done:
        step(search, plant.with_payload(0.5))
    result = search.result()
    assert result.converged.any() if "policy-gradient" in name else result.converged.all()
    assert (search.trials > old["best.trials"]).all()


def test_a_finished_search_of_format_1_keeps_its_outcome():
    old = np.load(FIXTURES / "search-format-1-additive-finished.npz")
    search = gar.Search.load(FIXTURES / "search-format-1-additive-finished.npz")
    result = search.result()
    assert search.done
    assert result.status.tolist() == ["solved", "stalled"]
    np.testing.assert_array_equal(result.trials, old["best.trials"])
    np.testing.assert_array_equal(result.coefficients, old["best.coefficients"])


FORMAT_2 = json.loads((FIXTURES / "search-format-2.json").read_text())  # what that release said


@pytest.mark.parametrize("name", FORMAT_2)
def test_a_search_of_format_2_keeps_its_verdicts_and_its_pending_trial(name, tmp_path):
    said, path = FORMAT_2[name], FIXTURES / f"search-format-2-{name}.npz"
    search = reopened(gar.Search.load(path, kinematics=ARM), tmp_path / "new.npz")
    result = search.result()
    assert (search.done, search.trials.tolist()) == (said["done"], said["trials"])
    assert result.status.tolist() == said["status"]
    # That release did not store which trials it had set aside, so a best trial may now be better.
    assert (result.rmse <= [np.inf if x is None else x * (1 + 1e-9) for x in said["rmse"]]).all()
    assert search.waiting == ("pending" in name)
    if search.waiting:
        np.testing.assert_array_equal(search.ask().commands, np.load(path)["pending.commands"])
        while not search.done and search.trials.max() < 8:
            step(search, HELD if "feedback" in name else ARM.with_payload(0.5))
        assert (search.trials > said["trials"]).all()


@pytest.mark.parametrize("name", ["", "-servo"])
def test_a_library_of_format_2_opens_whole(name, tmp_path):
    path = FIXTURES / f"library-format-2{name}.npz"
    old, library = np.load(path), gar.Library.load(path)
    for key in "commands", "movements", "responses", "primitives", "activation", "model.weights":
        np.testing.assert_array_equal(library.to_arrays()[key], old[key])
    library.save(tmp_path / "new.npz")
    assert_same_library(gar.Library.load(tmp_path / "new.npz"), library)


@pytest.mark.parametrize("change", [{"model.novelty": 1.0}, {"model_version": 0}])
def test_a_stored_model_that_does_not_match_is_fitted_afresh(library, tasks, change, tmp_path):
    library.save(tmp_path / "old.npz")
    arrays = dict(np.load(tmp_path / "old.npz"))
    np.savez(
        tmp_path / "new.npz", **arrays | change | {"model.weights": 0 * arrays["model.weights"]}
    )
    assert gar.solve(ARM, tasks[:9], gar.Library.load(tmp_path / "new.npz")).trials.max() == 1


def test_loading_neither_fits_a_model_nor_judges_again(tmp_path, monkeypatch):
    search = gar.Search(gar.random_tasks(ARM, 1, seed=2), torque_limit=30)
    while not search.done:
        step(search, ARM)
    search.save(tmp_path / "search.npz")
    monkeypatch.setattr("gar.models.choice.MODELS", None)
    monkeypatch.setitem(vars(gar.settings.SETTINGS), "repeat_margin", 0.0)
    assert gar.Search.load(tmp_path / "search.npz").result().status.tolist() == ["solved"]


class Troubled(BlackBox):
    """Its second trial is aborted halfway, and its torques are noisy enough to call for repeats."""

    def rollout(self, q0, torques, dt):
        q = super().rollout(q0, torques + 0.02 * self._rng.normal(size=torques.shape), dt)
        if len(self.sent) == 2:
            q[0, q.shape[1] // 2 :] = np.nan
        return q


@pytest.mark.parametrize(
    "kind", ["empty", "noisy", "additive", "policy-gradient", "sparse", "model", "feedback"]
)
def test_saving_at_any_point_changes_no_trial(kind, library, tmp_path):
    plant = ARM.with_payload(0.5)
    tasks = gar.random_tasks(ARM, 1 if kind == "empty" else 3, seed=2)
    plant, library, options = {
        "empty": (plant, None, {}),
        "noisy": (Troubled(plant), library, {}),
        "additive": (plant, library, {"method": "additive"}),
        "policy-gradient": (plant, library, {"method": "policy-gradient", "seed": 4}),
        "sparse": (plant, library, {"max_primitives": 12}),
        "model": (plant, library, {"model": ARM.with_payload(0.4)}),
        "feedback": (HELD, None, {"feedback": HELD.feedback}),
    }[kind]
    search = gar.Search(tasks, library, torque_limit=30, max_trials=8, **options)
    path = tmp_path / "search.npz"
    while not search.done:
        before = reopened(search, path)
        trial = search.ask()
        for twin in before, reopened(search, path):
            for name, value in vars(trial).items():
                np.testing.assert_array_equal(getattr(twin.ask(), name), value, name)
        step(search, plant)
    assert search.trials.max() > 1
    twin = reopened(search, path)
    assert twin.done
    for name in "commands", "errors", "status", "noise_floor":
        np.testing.assert_array_equal(getattr(twin.result(), name), getattr(search.result(), name))
    assert_same_library(twin.library, search.library)
