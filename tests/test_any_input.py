"""Whatever the layout, type or size of an array: the right answer, or a clear error."""

import traceback

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gar

ARM = gar.TwoLinkArm()
ROBOT = gar.Robot.planar([0.3, 0.3], [1.0, 1.0], gravity="on", feedback=True)
LINEAR = gar.LinearPlant([1.0, 2.0], stiffness=1.0)
PATH = np.linspace([0.2, 0.3], [0.3, 0.4], 7)
SHAPES = [
    (),
    (0,),
    (2,),
    (3,),
    (0, 2),
    (1, 2),
    (2, 2),
    (7, 2),
    (2, 7),
    (1, 7, 2),
    (3, 7, 2),
    (3, 0, 2),
    (0, 7, 2),
    (3, 1, 2),
    (3, 2, 2),
    (65, 21, 2),
    (1, 1, 7, 2),
]


def unaligned(array):
    shifted = np.frombuffer(bytearray(array.nbytes + 1), array.dtype, array.size, 1)
    shifted[:] = array.ravel()
    return shifted.reshape(array.shape)


LAYOUTS = [
    lambda x: x,
    lambda x: np.array(x, order="F"),
    lambda x: np.flip(np.flip(x).copy()),
    lambda x: np.stack([x, x], axis=-1)[..., 0],
    lambda x: np.broadcast_to(x, x.shape),
    lambda x: x if x.dtype == object else unaligned(x),
]


@st.composite
def arrays(draw):
    rng = np.random.default_rng(draw(st.integers(0, 9)))
    values = np.array(rng.uniform(0.1, 0.4, draw(st.sampled_from(SHAPES))))
    values *= draw(st.sampled_from([1, 1, 1, 1, 0, 1e-300, 50, 1e9, 1e12, 1e150, 1e308]))
    if values.size and draw(st.integers(0, 7)) == 0:
        values.flat[-1] = draw(st.sampled_from([np.nan, np.inf]))
    kind = draw(st.sampled_from(["f8", "f8", ">f8", "f2", "g", "i1", "u8", "?", "O", "c16", "U8"]))
    with np.errstate(all="ignore"):
        values = values.astype(kind)
    return draw(st.sampled_from(LAYOUTS))(values) if values.ndim else values


def tell(x, library):
    search = gar.Search(gar.Tasks(PATH, 0.05), library, torque_limit=5.0, max_trials=3)
    while not search.done:
        assert (np.abs(search.ask().torques) <= 5).all()
        search.tell(x)
    return search.result().rmse


def solver(method, space="joint", **options):
    def solve(x, library):
        tasks = gar.Tasks(x, 0.05, space=space)
        return gar.solve(ARM, tasks, library, method=method, max_trials=4, **options).rmse

    return solve


def recorded(torques, movement):
    return gar.solve(
        ARM, gar.Tasks(PATH, 0.05), gar.Library().add(torques, movement, 0.05), max_trials=4
    ).rmse


CALLS = {
    "torques": lambda x, _: ARM.rollout(PATH[0], x, 0.01),
    "q0": lambda x, _: ARM.rollout(x, PATH, 0.01),
    "v0": lambda x, _: ROBOT.rollout(PATH[0], PATH, 0.01, v0=x),
    "reference": lambda x, _: ROBOT.rollout(PATH[0], PATH[1:], 0.01, reference=x),
    "linear": lambda x, _: LINEAR.rollout(PATH[0], x, 0.01),
    "payload": lambda x, _: ARM.with_payload(x).rollout(PATH[0], PATH, 0.01),
    "lengths": lambda x, _: gar.TwoLinkArm(lengths=x).tip(PATH),
    "planar": lambda x, _: gar.Robot.planar(x, x).home,
    "mass": lambda x, _: gar.LinearPlant(x).mass,
    "tip": lambda x, _: np.stack([ARM.tip(x), ROBOT.tip(x)]),
    "joint positions": lambda x, _: np.stack([ARM.joint_positions(x), ROBOT.joint_positions(x)]),
    "inverse kinematics": lambda x, _: np.stack([a.inverse_kinematics(x) for a in (ARM, ROBOT)]),
    "forward dynamics": lambda x, _: ROBOT.forward_dynamics(x, x, PATH[0]),
    "inverse dynamics": lambda x, _: ARM.inverse_dynamics(PATH[0], x, x),
    "mass matrix": lambda x, _: ROBOT.mass_matrix(x),
    "random tasks": lambda x, _: gar.random_tasks(ROBOT, 2, 0, centre=x, steps=5).targets,
    "newton": solver("newton"),
    "careful": solver("newton", torque_limit=1.0, max_primitives=5, effort=0.1),
    "cartesian": solver("newton", "cartesian"),
    "additive": solver("additive"),
    "policy gradient": solver("policy-gradient"),
    "limit": lambda x, library: gar.solve(ARM, gar.Tasks(PATH, 0.05), library, torque_limit=x).rmse,
    "tell": tell,
    "recorded torques": lambda x, _: recorded(x, np.vstack([PATH[:1], PATH])),
    "recorded movement": lambda x, _: recorded(PATH[1:], x),
    "learn": lambda x, _: gar.Learner(ARM).fit(gar.Tasks(x, 0.05)[:3]).library.torques,
}


@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=150)
@given(x=arrays())
def test_any_array_acts_as_its_plain_copy_or_is_refused(library, name, x):
    try:
        answer = CALLS[name](x, library)
    except ValueError as error:
        # An error from deep inside NumPy names no cause.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        if "/gar/" in frame.filename and frame.line.startswith("raise"):
            return
        raise
    assert x.dtype.kind not in "cU"
    np.testing.assert_array_equal(answer, CALLS[name](np.array(x, float, order="C"), library))
