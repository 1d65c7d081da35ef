"""Files that gar 0.1.0 wrote open whole, and a search may be saved at any point."""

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
