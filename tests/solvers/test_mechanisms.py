"""Each mechanism of the default method, in a scenario that goes clearly worse without it."""

import pytest
from ablations import MECHANISMS

# The most trials with it, which lie between what the scenario takes with it and without.
BOUNDS = {
    "Mixing of a task's trials": 85,
    "Causal mixing": 200,
    "A task's own correction": 160,
    "Grown terms": 44,
    "Terms of posture": 21,
    "Windows": 36,
    "Friction and hysteresis": 37,
    "Delay and lag": 20,
    "Dead zone": 29,
    "Harder pushes when nothing moves": 13,
    "More probes when nothing moves": 28,
    "Noise filter": 28,
    "A mixing that follows the movement": 34,
    "Detection of a change": 38,
    "A founded model waits for the task's end": 43,
    "Bracketing a one-sided hold": 42,
    "Steps from the trials alone": 92,
}


@pytest.mark.parametrize("name", BOUNDS)
def test_it_saves_trials(name):
    (scenario, _), switch_off = MECHANISMS[name]
    assert scenario().trials <= BOUNDS[name]
    with switch_off():
        assert scenario().trials > BOUNDS[name]


def test_short_trials_keep_an_arm_near_its_path():
    (scenario, _), switch_off = MECHANISMS["Short trials"]
    assert scenario().stray <= 0.35
    with switch_off():
        assert scenario().stray > 0.35
