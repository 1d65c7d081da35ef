import importlib.util
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import run_python

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_the_optimiser_swings_up_an_arm_too_weak_to_lift_itself():
    script = example("trajectory_optimisation")
    torques, q = script["swing_up"]()
    level = script["arm"].inverse_dynamics(*np.zeros((3, 3)))[0]
    assert np.abs(torques).max() <= script["LIMIT"] < level
    assert np.abs(q[-1] - script["UPRIGHT"]).max() < 0.05


def test_sampling_mpc_reaches_round_the_obstacle():
    script = example("sampling_mpc")
    path = script["reach"]()
    assert np.linalg.norm(path[-1] - script["GOAL"]) < 0.02
    assert np.linalg.norm(path - script["OBSTACLE"], axis=1).min() > script["RADIUS"]


def test_the_vector_environment_is_seeded_restarts_and_can_be_solved():
    script = example("gymnasium_reaching")
    paths, targets = script["episode"](32)
    np.testing.assert_array_equal(paths, script["episode"](32)[0])
    before, after = np.linalg.norm(paths[[0, -1]] - targets, axis=-1)
    assert np.median(after) < 0.2 * np.median(before)

    env = script["Reaching"](3, steps=2)
    env.reset(seed=0)
    results = [env.step(np.full((3, 6), 0.1, np.float32)) for _ in range(3)]
    assert [result[3].all() for result in results] == [False, True, False]
    assert all(result[0] in env.observation_space for result in results)
    assert not results[2][0][:, 2:10].any()
    assert not results[2][1].any()


def test_planning_for_the_noise_lowers_the_cost_under_it():
    script = example("ilqg")
    blind, aware = (script["plan"](noise) for noise in (0, script["NOISE"]))
    costs = [script["run"](*plan)[1].mean() for plan in (aware, blind)]
    open_loop = script["run"](aware[0], 0 * aware[1], aware[2])[1].mean()
    assert costs[0] < costs[1] < open_loop


def test_channel_trials_show_the_force_that_was_learned():
    script = example("channel_trials")
    forces, ideal, strayed = script["experiment"]()
    shares = forces @ ideal / (ideal @ ideal)
    assert abs(shares[0]) < 0.1
    assert 0.8 < shares[-1] < 1.1
    assert strayed < 0.002


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="jax is not installed")
def test_the_recurrent_policy_learns_to_reach(tmp_path):
    code = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
    printed = run_python(code, EXAMPLES / "reaching_policy.py", cwd=tmp_path)
    before, after = map(float, re.findall(r"(\d+) mm", printed))
    assert after < 0.15 * before
