"""Parameters for each rollout."""

import pickle

import numpy as np
import pytest
from helpers import load_arm
from hypothesis import given
from hypothesis import strategies as st

import gar

PANDA = load_arm("Panda")
SKELETON = {"lengths": [0.3, 0.33], "masses": [1.4, 1], "centres": [0.11, 0.14]}
SKELETON |= {"inertias": [0.04, 0.06], "payload": 0.5, "field": [[-3, 7], [2, -9]]}
KINDS = {
    "two-link": (gar.TwoLinkArm, SKELETON | {"damping": [[6, 1], [1, 6]], "feedback": np.eye(2)}),
    "muscles": (gar.MuscleArm, SKELETON | {"max_forces": np.full(6, 900), "noise": 0.1}),
    "planar": (gar.Robot.planar, SKELETON | {"friction": [0.3, 0.2], "feedback": [1, 2]}),
    "Panda": (
        lambda **options: load_arm("Panda", feedback=True, **options),
        {name: getattr(PANDA, name) for name in ("masses", "centres", "inertias", "origins")}
        | {"armature": np.full(7, 0.05), "damping": np.full(7, 8), "gravity_vector": [1, 0, -9]},
    ),
}


def build(kind, options):
    if "feedback" in options:
        options = options | {"feedback": (10 * options["feedback"], options["feedback"])}
    return KINDS[kind][0](**options)


@pytest.mark.parametrize("kind", KINDS)
@given(seed=st.integers(0, 999))
def test_one_call_equals_a_call_for_each_rollout(kind, seed):
    rng, rows = np.random.default_rng(seed), 11
    options = {name: np.array(value, float) for name, value in KINDS[kind][1].items()}
    varied = rng.choice(list(options), rng.integers(1, 4), replace=False)
    each = {name: np.multiply.outer(rng.uniform(0.8, 1.2, rows), options[name]) for name in varied}
    arm, row = build(kind, options | each), rng.integers(rows)
    alone = build(kind, options | {name: values[row] for name, values in each.items()})
    assert (arm.batch_size, alone.batch_size, arm.select(row).batch_size) == (rows, None, None)
    commands = rng.uniform(0, 0.3, (10, 6 if kind == "muscles" else arm.n_joints))
    q = arm.rollout(arm.home, commands, 0.01, seed=np.arange(rows))
    np.testing.assert_allclose(
        q[row], alone.rollout(arm.home, commands, 0.01, seed=[row]), atol=1e-12
    )
    np.testing.assert_allclose(arm.tip(q)[row], alone.tip(q[row]), atol=1e-14)
    part = rng.permutation(rows)[: rng.integers(1, 5)]
    chosen = pickle.loads(pickle.dumps(arm.select(part)))
    np.testing.assert_array_equal(
        chosen.rollout(arm.home, commands[None], 0.01, seed=part), q[part]
    )


def test_a_heavier_last_link_is_a_payload_at_its_centre():
    masses = np.array([PANDA.masses, PANDA.masses + 2 * np.eye(7)[6]])
    q, rest = PANDA.home + 0.3, np.zeros(7)
    light, heavy = load_arm("Panda", masses=masses).inverse_dynamics(q, rest, rest)
    np.testing.assert_allclose(light, PANDA.inverse_dynamics(q, rest, rest), atol=1e-12)
    centres = PANDA.centres.copy()
    centres[6] = 0
    moved = load_arm("Panda", masses=masses, centres=centres).inverse_dynamics(q, rest, rest)
    lift = (PANDA.joint_positions(q + 1e-6 * np.eye(7)) - PANDA.joint_positions(q))[:, 6, 2] / 1e-6
    np.testing.assert_allclose(moved[1] - moved[0], 2 * 9.81 * lift, atol=1e-4)
    assert np.abs(heavy - moved[1]).max() > 0.1


def test_inverse_kinematics_uses_each_rollouts_lengths():
    arm = gar.TwoLinkArm(lengths=[[0.3, 0.33], [0.2, 0.4], [0.35, 0.3]])
    np.testing.assert_allclose(arm.tip(arm.inverse_kinematics([0.2, 0.4])), [[0.2, 0.4]] * 3)
    assert gar.TwoLinkArm(payload=[0, 1, 2]).tip(np.zeros((5, 2))).shape == (5, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"masses": np.ones((3, 2)), "payload": [0, 1]}, "payload has 2, masses has 3"),
        ({"masses": np.ones((3, 3))}, r"masses must have shape \(2,\) or \(rollouts, 2\)"),
        ({"masses": [[1, 1], [1, -1], [1, 1]]}, "masses must not be negative"),
        ({"masses": [[1, 1], [1, 1], [1, 90]]}, "singular"),
        ({"field": np.ones((3, 3))}, "field must have shape"),
        ({"feedback": (np.ones((3, 2)), np.ones((4, 2)))}, "kp has 3, kd has 4"),
        ({"feedback": (-np.eye(2), 1)}, "negative"),
        ({"feedback": True}, "pair"),
        ({"feedback_delay": 0.05}, "needs joint feedback"),
        ({"noise": -1}, "noise must not be negative"),
    ],
)
def test_bad_parameters_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        gar.TwoLinkArm(**options)
