"""Pullbacks and linearisations, against central differences."""

import dataclasses

import numpy as np
import pytest
from arms import every_option, random_links, random_tree
from helpers import load_arm

import gar
from gar.plants.rigid.links import Mimic

GAINS = [[15.0, 6], [5, 16]], [[2.3, 0.9], [0.8, 2.4]]


def chain(kinds, mimic=None, **options):
    links = random_links(np.random.default_rng(0), kinds)
    links[1] = dataclasses.replace(links[1], mimic=mimic)
    return gar.Robot(links, [0.1, 0.2, 0.1], **options)


ARMS = {
    "two-link": lambda: gar.TwoLinkArm(payload=[0, 1, 2]),
    "field": lambda: gar.TwoLinkArm(field=[[-3, 7], [2, -9]], noise=0.1),
    "delay": lambda: gar.TwoLinkArm(feedback=GAINS, feedback_delay=0.023, noise=0.1),
    "uneven substeps": lambda: gar.TwoLinkArm(damping=[[0.1], [9], [30]]),
    "muscles": lambda: gar.MuscleArm(field=[[-3, 7], [2, -9]]),
    "Panda": lambda: load_arm("Panda", armature=0.1, damping=1.0),
    "UR5": lambda: load_arm("UR5", feedback=True, gravity="compensated", payload=2.0),
    "sliders": lambda: chain("prprr", field=np.arange(9.0).reshape(3, 3) - 5, damping=0.3),
    "mimic": lambda: chain("rrpr", Mimic("j3", -0.6, 0.1), field=-2.0),
    "friction": lambda: chain("rrpr", friction=[3, 1, 2, 0], gravity="none"),
    "tree": lambda: random_tree(
        np.random.default_rng(0), "rprrpr", [-1, 0, 1, 1, 0, -1], field=-2.0
    ),
}


def inputs(arm, rng, steps=21):
    n, d = arm.n_joints, arm.tip(arm.home).shape[-1]
    given = {"q0": arm.home + rng.normal(0, 0.4, (3, n)), "v0": rng.normal(0, 0.3, (3, n))}
    if isinstance(arm, gar.MuscleArm):
        given |= {"commands": rng.uniform(-0.1, 0.5, (3, steps, 6)), "a0": rng.uniform(0.1, 0.3, 6)}
    else:
        given["commands"] = rng.normal(0, 3, (3, steps, n))
    return given | {"tip_force": rng.normal(0, 3, (steps, d))}


def run(arm, q0, commands, **options):
    return arm.rollout(q0, commands, 0.01, seed=0, **options)


@pytest.mark.parametrize("name", ARMS)
@pytest.mark.parametrize("pushed", [False, True])
def test_pullbacks_match_central_differences(name, pushed):
    arm, rng = ARMS[name](), np.random.default_rng(1)
    given = inputs(arm, rng)
    if not pushed:
        del given["tip_force"]
    elif getattr(arm, "feedback", None) is not None:
        given["reference"] = arm.home + rng.normal(0, 0.01, (22, arm.n_joints))
    outputs, pullback = arm.rollout_vjp(dt=0.01, seed=0, velocities=True, **given)
    np.testing.assert_array_equal(outputs, run(arm, velocities=True, **given))
    cotangent = rng.normal(size=np.shape(outputs))
    gradients = pullback(tuple(cotangent))
    for key, value in given.items():
        for direction in rng.normal(size=(2, *value.shape)):
            ahead, behind = (
                np.vdot(
                    cotangent, run(arm, velocities=True, **given | {key: value + h * direction})
                )
                for h in (1e-6, -1e-6)
            )
            ours = getattr(gradients, key)
            assert ours.shape == value.shape
            assert abs(np.vdot(ours, direction) - (ahead - behind) / 2e-6) < 1e-6 * np.linalg.norm(
                ours
            ), key


def assert_slope(gradient, value, loss, rng, what):
    assert gradient.shape == np.shape(value)
    direction = rng.normal(size=np.shape(value)) * (np.abs(value) + 1e-2 * np.any(value))
    # A long difference may span the kink where a stop is met, and a short one rounds more.
    slopes = [
        (loss(value + h * direction) - loss(value - h * direction)) / (2 * h) for h in (1e-6, 1e-8)
    ]
    gap = np.abs(np.vdot(gradient, direction) - slopes).min()
    assert gap < 1e-5 * np.linalg.norm(gradient * direction) + 1e-7, what


@pytest.mark.parametrize("name", ["two-link", "muscles", "tree"])
@pytest.mark.parametrize("shared", [False, True])
def test_gradients_in_gains_and_parameters_through_stops_and_springs(name, shared):
    (arm, given), rng = every_option(name, steps=20), np.random.default_rng(1)
    arm = arm.with_payload(0.7 if shared else [0.2, 0.5, 1])
    if name == "tree":
        arm = arm.replace(gravity="compensated" if shared else "on")
    else:
        arm = arm.replace(damping=0.1, masses=arm.masses * (1 if shared else [[1], [0.9], [1.1]]))
    m, states = given["commands"].shape[-1], 2 * arm.n_joints + 6 * (name == "muscles")
    given["gains"] = rng.normal(0, 0.01, (20, m, states) if shared else (3, 20, m, states))
    given["nominal"] = rng.normal(size=(21, states) if shared else states)
    names = arm._DIFFERENTIABLE
    q, pullback = arm.rollout_vjp(dt=0.01, seed=0, parameters=names, **given)
    assert (q > arm.joint_limits[1]).any()
    cotangent = rng.normal(size=q.shape)
    gradients = pullback(cotangent)
    for key, value in given.items():

        def in_input(x, key=key):
            return np.vdot(cotangent, run(arm, **given | {key: x}))

        assert_slope(getattr(gradients, key), value, in_input, rng, key)
    for key in names:

        def in_parameter(x, key=key):
            return np.vdot(cotangent, run(arm.replace(**{key: x}), **given))

        assert_slope(gradients.parameters[key], getattr(arm, key), in_parameter, rng, key)


@pytest.mark.parametrize("name", ["friction", "payload"])
def test_a_parameter_that_is_zero_has_the_slope_above_it(name):
    arm, rng = chain("rrpr", gravity="compensated"), np.random.default_rng(0)
    q0, commands, v0 = arm.home, rng.normal(0, 9, (30, 4)), rng.normal(0, 0.3, 4)
    q, pullback = arm.rollout_vjp(q0, commands, 0.01, v0=v0, parameters=[name])
    change = run(arm.replace(**{name: 1e-7}), q0, commands, v0=v0) - q
    assert pullback(q).parameters[name].sum() == pytest.approx(np.vdot(q, change) / 1e-7, 1e-4)
    with pytest.raises(ValueError, match="one of 'masses'"):
        arm.rollout_vjp(q0, commands, 0.01, parameters=["mass"])


@pytest.mark.parametrize("name", [name for name in ARMS if name not in ("field", "delay")])
def test_linearise_matches_central_differences(name):
    arm, rng = ARMS[name](), np.random.default_rng(2)
    given, n = inputs(arm, rng), arm.n_joints
    muscles = "a0" in given
    state = np.hstack([given["q0"], given["v0"], *[np.tile(given.get("a0"), (3, 1))] * muscles])
    u = given["commands"][:, 0]

    def step(x, u):
        more = {"a0": x[:, 4:], "activations": True} if muscles else {}
        parts = run(arm, x[:, :n], u[:, None], v0=x[:, n : 2 * n], velocities=True, **more)
        return np.hstack([part[:, 1] for part in parts])

    more = {"activations": given["a0"]} if muscles else {}
    A, B = arm.linearise(given["q0"], given["v0"], u, 0.01, **more)
    in_state = [step(state + h, u) - step(state - h, u) for h in 1e-6 * np.eye(state.shape[1])]
    in_commands = [step(state, u + h) - step(state, u - h) for h in 1e-6 * np.eye(u.shape[1])]
    np.testing.assert_allclose(A, np.stack(in_state, axis=-1) / 2e-6, atol=1e-7)
    np.testing.assert_allclose(B, np.stack(in_commands, axis=-1) / 2e-6, atol=1e-7)


def test_gradients_do_not_depend_on_workers_neighbours_or_later_edits(arm):
    rng = np.random.default_rng(0)
    q0, torques, forces = rng.normal(size=(1500, 2)), *rng.normal(size=(2, 1500, 100, 2))
    torques[7, 50] = 1e12
    q, pullback = arm.rollout_vjp(q0, torques, 0.007, tip_force=forces, workers=3)
    cotangent = np.ones_like(q)
    alone = arm.rollout_vjp(q0[901], torques[901], 0.007, tip_force=forces[901])[1](cotangent[0])
    q[:] = torques[:] = forces[:] = 0
    gradients = pullback(cotangent)
    np.testing.assert_array_equal(gradients.commands[901], alone.commands)
    assert np.flatnonzero(np.isnan(gradients.commands).any(axis=(1, 2))).tolist() == [7]
    with pytest.raises(ValueError, match=r"cotangent.*\(1500, 101, 2\), got \(101, 2\)"):
        pullback(cotangent[0])


def test_float32_gradients_agree_with_float64():
    arm = ARMS["Panda"]()
    given = inputs(arm, np.random.default_rng(0))
    q, pullback = arm.rollout_vjp(given["q0"], given["commands"], 0.01)
    single = arm.rollout_vjp(given["q0"], given["commands"].astype(np.float32), 0.01)[1](q).commands
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, pullback(q).commands, atol=1e-4)
