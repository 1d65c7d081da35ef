"""Whatever the layout, type or size of an array: the right answer, or a clear error."""

import traceback
from pathlib import Path

import numpy as np
import pytest

import gar

PACKAGE = Path(gar.__file__).parent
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


def arrays(draws, shapes):
    """Arrays of any layout and type. Most have one of `shapes`, and values that make sense."""
    rng = np.random.default_rng(0)

    def pick(usual, odd=()):
        options = odd if odd and rng.random() < 0.12 else usual
        return options[rng.integers(len(options))]

    for _ in range(draws):
        values = np.array(rng.uniform(0.1, 0.4, pick(shapes, SHAPES)))
        values *= pick([1], [0, 1e-300, 50, 1e9, 1e12, 1e150, 1e308])
        if values.size and rng.random() < 0.05:
            values.flat[-1] = pick([np.nan, np.inf])
        kind = pick(["f8", ">f8", "f2", "g", "O"], ["i1", "u8", "?", "c16", "U8"])
        with np.errstate(all="ignore"):
            values = values.astype(kind)
        yield pick(LAYOUTS)(values) if values.ndim else values


def tell(x, library):
    # A measurement that starts elsewhere is refused, so the task starts where this one does.
    usable = x.shape == PATH.shape and x.dtype.kind not in "cU" and (abs(x[0]) < 100).all()
    path = PATH - PATH[0] + x[0].astype(float) if usable else PATH
    path = path + 1e-3 * np.arange(len(path))[:, None]  # a copy of it would be no measurement
    search = gar.Search(
        gar.Tasks(path, 0.05), library, torque_limit=5.0, max_trials=3, cautious=False
    )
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


JOINTS, PATHS = [(2,), (1, 2), (7, 2)], [(2, 2), (7, 2), (1, 7, 2), (3, 7, 2)]
FITTING_SHAPES = {
    **dict.fromkeys(["torques", "linear", "newton", "careful", "cartesian", "learn"], PATHS),
    **dict.fromkeys(["additive", "policy gradient"], PATHS),
    **dict.fromkeys(["lengths", "planar", "mass", "random tasks", "limit"], ((2,),)),
    **dict.fromkeys(["reference", "tell", "recorded torques", "recorded movement"], ((7, 2),)),
    "payload": [(), (3,)],
}
DRAWS = 150


@pytest.mark.parametrize("name", CALLS)
def test_any_array_acts_as_its_plain_copy_or_is_refused(library, name):
    answered = 0
    for x in arrays(DRAWS, FITTING_SHAPES.get(name, JOINTS)):
        try:
            answer = CALLS[name](x, library)
        except ValueError as error:
            # An error from deep inside NumPy names no cause.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if Path(frame.filename).is_relative_to(PACKAGE) and frame.line.startswith("raise"):
                continue
            raise
        assert x.dtype.kind not in "cU"
        np.testing.assert_array_equal(answer, CALLS[name](np.array(x, float, order="C"), library))
        answered += 1
    assert 0.6 * DRAWS < answered < DRAWS
