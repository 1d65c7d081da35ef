import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from peers.robot import urdf_path

import gar
from gar.plants.rigid.urdf import URDFError

INERTIAL = """<inertial><origin xyz="0 0 -0.5"/><mass value="2"/>
<inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>"""
PENDULUM = f"""<robot name="pendulum"><link name="base"/><link name="rod">{INERTIAL}</link>
<joint name="pivot" type="revolute"><parent link="base"/><child link="rod"/><axis xyz="0 1 0"/>
<limit lower="-1" upper="2" effort="30" velocity="5"/><dynamics damping="0.3" friction="0.1"/>
</joint></robot>"""


def plus(*parts):
    return PENDULUM.replace("</robot>", "".join(parts) + "</robot>")


def attach(name, kind, parent="rod", body="", xyz="0 0 -1"):
    return f"""<link name="{name}">{body}</link><joint name="to_{name}" type="{kind}">
    <parent link="{parent}"/><child link="{name}"/><origin xyz="{xyz}"/></joint>"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **options):
        (tmp_path / "robot.urdf").write_text(text, encoding=encoding)
        return gar.Robot.from_urdf(tmp_path / "robot.urdf", **options)

    return load


def swing(robot, angle=0.4):
    return robot.forward_dynamics([angle], [0.0], [0.0])[0]


def test_a_pendulum_swings_as_the_closed_form_says_with_the_files_defaults(load):
    robot = load(PENDULUM)
    assert swing(robot) == pytest.approx(-2 * 9.81 * 0.5 * np.sin(0.4) / 0.6)
    assert (robot.damping, robot.friction, robot.torque_limit, robot.home) == (0.3, 0.1, 30, 0.5)
    assert load(PENDULUM, damping=0.0, friction=2.0).friction == 2


@pytest.mark.parametrize(
    "text",
    [
        PENDULUM.replace("revolute", "continuous"),
        PENDULUM.replace("0 1 0", "0 -3 0"),
        plus(attach("tool", "fixed")),
        plus(attach("flange", "fixed"), attach("tool", "fixed")),
        plus('<transmission name="t"><joint name="pivot"/></transmission>'),
        plus("<gazebo><sensor:camera/></gazebo>"),
        PENDULUM.replace("<robot ", '\n<?xml version="1.0"?><robot xmlns:xacro="x" '),
        PENDULUM.replace('<link name="base"/>', "").replace('"base"', '"world"'),
    ],
)
def test_equivalent_files_give_the_same_dynamics(load, text):
    assert swing(load(text)) == pytest.approx(swing(load(PENDULUM)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_encodings_of_windows_editors(load, encoding):
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    assert swing(load(mark + PENDULUM + "\r\n", encoding)) == swing(load(PENDULUM))


def test_a_locked_branch_keeps_its_mass(load):
    robot = load(plus(attach("finger", "prismatic", body=INERTIAL)), tip="rod")
    assert robot.mass_matrix([0.0]) == pytest.approx(0.6 + 0.1 + 2 * 1.5**2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("  \n", "empty"),
        ("<robot/>", "empty"),
        (PENDULUM[:-5], "not well-formed"),
        ("<mujoco/>", "<mujoco>"),
        (plus('<xacro:include filename="a"/>'), "xacro"),
        (PENDULUM.replace('value="2"', 'value="${mass}"'), "xacro"),
        (PENDULUM.replace('value="2"', 'value="2,5"'), "link 'rod'.*'2,5'"),
        (PENDULUM.replace('value="2"', 'value="-2"'), "negative"),
        (PENDULUM.replace('parent link="base"', 'parent link="rod"'), "cycle"),
        (
            plus('<joint name="j" type="fixed"><parent link="rod"/><child link="base"/></joint>'),
            "cycle",
        ),
        (PENDULUM.replace('child link="rod"', 'child link="bar"'), "'bar', which is not defined"),
        (plus('<link name="rod"/>'), "defined twice"),
        (plus(attach("a", "revolute"), attach("b", "revolute")), "ambiguous.*a, b.*tip="),
        (plus(attach("a", "fixed"), attach("b", "fixed", xyz="1 0 0")), "ambiguous"),
        (PENDULUM.replace("0 1 0", "0 0 0"), "zero length"),
        (PENDULUM.replace("revolute", "floating"), "'pivot' is a floating joint"),
        (PENDULUM.replace("<axis", '<mimic joint="x"/><axis'), "mimic"),
        (PENDULUM.replace("revolute", "fixed"), "no moving joint"),
    ],
)
def test_faulty_files_name_their_cause(load, text, message):
    with pytest.raises(URDFError, match=message):
        load(text)


def test_a_massless_moving_tip_and_an_unknown_tip_are_named(load):
    with pytest.raises(ValueError, match="link 'wrist' has no mass"):
        load(plus(attach("wrist", "continuous")))
    with pytest.raises(URDFError, match="the links are base, rod"):
        load(PENDULUM, tip="hand")


def test_the_ur5_needs_no_tip_and_the_panda_does():
    assert gar.Robot.from_urdf(urdf_path("ur_description/urdf/ur5_robot.urdf")).n_joints == 6
    with pytest.raises(URDFError, match="ambiguous"):
        gar.Robot.from_urdf(urdf_path("panda_description/urdf/panda.urdf"))


def test_an_effort_of_zero_needs_a_torque_limit(data):
    robot = gar.Robot.from_urdf(data / "double_pendulum" / "pendubot.urdf")
    tasks = gar.random_tasks(robot, 3, seed=0)
    with pytest.raises(ValueError, match=r"zero for joint 'Joint2'.*torque_limit="):
        gar.Learner(robot).fit(tasks)
    assert len(gar.Learner(robot, torque_limit=30.0).fit(tasks).library) == 3


@settings(max_examples=150)
@given(
    place=st.integers(0, len(PENDULUM)),
    cut=st.integers(0, 30),
    junk=st.sampled_from(["", "0", "-", "e999", "nan", "\0", "<", '"', "é"]),
)
def test_damaged_files_load_or_raise_value_errors(tmp_path_factory, place, cut, junk):
    path = tmp_path_factory.mktemp("damaged") / "robot.urdf"
    path.write_text(PENDULUM[:place] + junk + PENDULUM[place + cut :], encoding="utf-8")
    try:
        robot = gar.Robot.from_urdf(path)
    except ValueError:
        return
    assert np.isfinite(swing(robot))
