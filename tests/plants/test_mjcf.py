"""Robots from MuJoCo's models, against MuJoCo."""

import mujoco
import numpy as np
import pytest

import gar

MODEL = """<mujoco><compiler angle="radian"/><option gravity="1 -2 -9" {option}/>
<default><geom type="box" size=".1 .05 .03" pos=".1 .02 0" contype="0"/>
<joint damping=".2" armature=".03"/></default>
<worldbody><body name="stand" pos="0 0 1" euler=".3 .2 .1" gravcomp="{gravcomp}">
  <body name="upper" pos=".1 0 0" quat="1 2 3 4" gravcomp="{gravcomp}"><geom/>
    <joint name="a" axis="1 1 0" pos="0 .1 0" ref=".4" range="-9 9" frictionloss="{friction}"/>
    <joint name="b" type="slide" axis="0 1 1" ref="-.1"/>
    <body name="lower" pos=".3 0 0" gravcomp="{gravcomp}"><geom/>
      <joint name="c" axis="0 1 0" pos=".05 0 0" {joint}/>
      <body name="tool" pos=".2 0 0" euler="1 0 0" gravcomp="{gravcomp}"><geom/>
        <site name="end" pos=".1 .1 0" euler="0 1 0"/></body></body>
    <body name="side" pos="0 .3 0" gravcomp="{gravcomp}"><geom/><joint name="d" ref=".2"/></body>
  </body></body>{beside}</worldbody>{extra}</mujoco>"""


def compiled(**parts):
    parts = dict.fromkeys(("option", "joint", "beside", "extra"), "") | parts
    return mujoco.MjModel.from_xml_string(MODEL.format(**{"gravcomp": 0, "friction": 0} | parts))


def assert_moves_as_in_mujoco(robot, model, scale=1.0):
    model.opt.integrator, model.opt.timestep = mujoco.mjtIntegrator.mjINT_RK4, 0.002
    for name in "CONSTRAINT", "ACTUATION":
        model.opt.disableflags |= int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{name}"))
    data, torques = mujoco.MjData(model), np.random.default_rng(0).normal(0, scale, (150, model.nv))
    data.qpos, path = robot.home, []
    for data.qfrc_applied in torques:
        mujoco.mj_step(model, data)
        path.append(data.qpos.copy())
    np.testing.assert_allclose(robot.rollout(robot.home, torques, 0.002)[1:], path, 0, 1e-8)
    mujoco.mj_kinematics(model, data)
    return data


@pytest.mark.parametrize("gravcomp", [0, 1])
def test_offset_joints_references_and_branches(gravcomp):
    motor = '<actuator><motor joint="c" gear="3" ctrlrange="-2 2"/></actuator>'
    model = compiled(gravcomp=gravcomp, extra=motor)
    robot = gar.Robot.from_mjcf(model)
    assert robot.tip_names == ("end", "side")
    assert robot.joint_limits[:, 0].tolist() == [-9, 9]
    assert robot.torque_limit.tolist() == [np.inf, np.inf, 6, np.inf]
    data = assert_moves_as_in_mujoco(robot, model)
    np.testing.assert_allclose(robot.tip(data.qpos), [data.site_xpos[0], data.body("side").xpos])
    assert gar.Robot.from_mjcf(compiled(friction=0.5)).friction.tolist() == [0.5, 0, 0, 0]


@pytest.mark.skipif(not hasattr(mujoco.MjModel, "actuator_armature"), reason="an older MuJoCo")
def test_an_actuators_own_armature_and_damping_count():
    model = compiled(
        extra='<actuator><motor joint="c" gear="3" armature=".02" damping=".1"/></actuator>'
    )
    assert_moves_as_in_mujoco(gar.Robot.from_mjcf(model), model)


def test_held_and_tied_joints_keep_their_mass():
    tie = '<equality><joint joint1="d" joint2="a" polycoef=".1 -2 0 0 0"/></equality>'
    whole, q = gar.Robot.from_mjcf(compiled()), np.array([0.7, 0.2, -0.5])
    for robot, fourth, gear in [
        (gar.Robot.from_mjcf(compiled(), "end"), 0.2, 0),
        (gar.Robot.from_mjcf(compiled(), lock={"d": 1.0}), 1.0, 0),
        (gar.Robot.from_mjcf(compiled(extra=tie)), 0.2 + 0.1 - 2 * (0.7 - 0.4), -2),
    ]:
        gearing = np.vstack([np.eye(3), [gear, 0, 0]])
        expected = gearing.T @ whole.mass_matrix([*q, fourth]) @ gearing
        np.testing.assert_allclose(robot.mass_matrix(q), expected, atol=1e-12)


TENDON = '<tendon><fixed name="t" {}><joint joint="c" coef="1"/></fixed></tendon>'
SPATIAL = '<tendon><spatial damping="1"><site site="end"/><site site="wall"/></spatial></tendon>'
CONNECT = '<equality><connect site1="end" site2="wall"/></equality>'


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"joint": 'stiffness="2"'}, "spring .* of joint 'c'"),
        ({"option": 'viscosity="1"'}, "viscosity"),
        ({"gravcomp": 0.5}, "gravcomp"),
        ({"beside": '<body><freejoint name="cube"/><geom/></body>'}, "'cube' is a ball or free"),
        ({"extra": TENDON.format('stiffness="3"')}, "spring .* of tendon 't'"),
        ({"extra": TENDON.format('range="0 1"')}, "range of tendon 't'"),
        ({"extra": SPATIAL, "beside": '<site name="wall"/>'}, "damping of tendon 'tendon0'"),
        ({"extra": CONNECT, "beside": '<site name="wall"/>'}, "loop .* 'tool' and 'world'"),
        ({"extra": TENDON.format("") + '<equality><tendon tendon1="t"/></equality>'}, "tendon 't'"),
        ({"extra": '<equality><weld body1="tool"/></equality>'}, "loop .* 'tool' and 'world'"),
        (
            {"extra": '<equality><joint joint1="c" joint2="a" polycoef="0 1 1 0 0"/></equality>'},
            "joint 'c', which is not a ratio",
        ),
    ],
)
def test_what_is_not_simulated_is_refused_by_name(parts, message):
    with pytest.raises(ValueError, match=message):
        gar.Robot.from_mjcf(compiled(**parts))


def test_what_is_held_still_is_no_fault():
    parts = {"joint": 'stiffness="2"', "extra": TENDON.format('stiffness="3"')}
    model = compiled(beside="<body><freejoint/><geom/></body>", **parts)
    assert gar.Robot.from_mjcf(model, "side").joint_names == ("a", "b", "d")


@pytest.mark.parametrize(
    ("name", "tip"), [("panda", "hand"), ("iiwa14", None), ("xarm7", "link_tcp")]
)
def test_menageries_arms(data, name, tip):
    path = data / "menagerie" / name / f"{name}.xml"
    robot, spec = gar.Robot.from_mjcf(path, tip, friction=0), mujoco.MjSpec.from_file(str(path))
    assert robot.n_joints == 7
    for part in *spec.keys, *spec.actuators, *spec.equalities, *spec.tendons, *spec.joints[7:]:
        spec.delete(part)
    assert_moves_as_in_mujoco(robot, spec.compile())


def test_menageries_grippers(data):
    folder = data / "menagerie"
    assert gar.Robot.from_mjcf(folder / "panda/panda.xml").n_joints == 8
    with pytest.raises(ValueError, match=r"loop .* 'right_finger'.* tip="):
        gar.Robot.from_mjcf(folder / "xarm7/xarm7.xml")
