import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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


def versioned(version):
    return PENDULUM.replace("<robot", f'<robot version="{version}"')


def soft(attributes):
    return PENDULUM.replace("<axis", f'<safety_controller k_velocity="1" {attributes}/><axis')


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
    assert swing(robot) == pytest.approx((0.1 - 2 * 9.81 * 0.5 * np.sin(0.4)) / 0.6)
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
        (plus(attach("a", "revolute"), attach("b", "revolute")), "ambiguous.*a, b.*tip='rod'"),
        (versioned("1.3"), "up to 1.2"),
        (PENDULUM.replace('-0.5"', '-0.5" quat_xyzw="0 0 0 1"'), 'add version="1.1"'),
        (versioned("1.1").replace('-0.5"', '-0.5" quat_xyzw="0 0 0 1" rpy="0 0 0"'), "both"),
        (versioned("1.1").replace('-0.5"', '-0.5" quat_xyzw="0 0 0 0"'), "zero length"),
        (versioned("1.1").replace('-0.5"', '-0.5" quat_wxyz="1 0 0 0"'), "has quat_wxyz="),
        (versioned("1.2").replace('lower="-1"', ""), "lacks the lower and upper"),
        (PENDULUM.replace("mass value", "mass kg"), "no <mass value"),
        (soft('soft_lower_limit="3"'), "outside"),
        (plus(attach("a", "fixed"), attach("b", "fixed", xyz="1 0 0")), "ambiguous"),
        (PENDULUM.replace("0 1 0", "0 0 0"), "zero length"),
        (PENDULUM.replace("revolute", "floating"), "'pivot' is a floating joint"),
        (PENDULUM.replace("<axis", '<mimic joint="x"/><axis'), "mimics 'x'.*lock="),
        (PENDULUM.replace("<axis", '<mimic joint="pivot"/><axis'), "mimics it in turn"),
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


@pytest.mark.parametrize(
    ("attributes", "limits"),
    [
        ('soft_lower_limit="-0.9" soft_upper_limit="1.5"', [-0.9, 1.5]),
        ('soft_lower_limit="-7" soft_upper_limit="1.5"', [-1, 1.5]),
        ('soft_upper_limit="1.5"', [-1, 1.5]),
        ('soft_lower_limit="0" soft_upper_limit="0"', [-1, 2]),
        ("", [-1, 2]),
    ],
)
def test_soft_limits_narrow_the_hard_ones(load, attributes, limits):
    np.testing.assert_array_equal(load(soft(attributes)).joint_limits[:, 0], limits)


def test_version_1_2_needs_no_effort_or_velocity(load):
    robot = load(versioned("1.2").replace('effort="30" velocity="5"', 'jerk="9"'))
    assert robot.torque_limit == robot.velocity_limit == np.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"root": "floor"}, "'floor' is not a link.*root="),
        ({"root": "rod"}, "no moving joint; check root="),
        ({"root": "rod", "tip": "base"}, "from 'rod' out to 'base'; check root=, tip="),
        ({"lock": {"rod": 0}}, "moving joints, which are pivot; check lock="),
        ({"lock": {"pivot": 90}}, "between -1 and 2"),
        ({"lock": {"pivot": np.nan}}, "between -1 and 2"),
        ({"xacro_args": {"mass": 3}}, "plain URDF"),
    ],
)
def test_bad_options_are_named(load, options, message):
    with pytest.raises(URDFError, match=message):
        load(PENDULUM, **options)


def test_a_floating_base_is_passed_by_the_root_that_is_offered(load):
    mount = '<joint name="free" type="floating"><parent link="world"/><child link="base"/></joint>'
    with pytest.raises(URDFError, match="root='base'"):
        load(plus(mount))
    assert swing(load(plus(mount), root="base")) == swing(load(PENDULUM))


def test_a_mimic_joint_is_held_where_its_locked_leader_puts_it(load):
    second = attach("b", "prismatic", "a", INERTIAL).replace(
        "</joint>", '<mimic joint="to_a" multiplier="2" offset="0.1"/></joint>'
    )
    robot = load(plus(attach("a", "prismatic"), second), lock={"to_a": 0.3})
    np.testing.assert_allclose(robot.tip([0.0]), [0.3 + 0.7, 0, -2])


def follower(name, parent, mimic):
    return attach(name, "revolute", parent, INERTIAL).replace(
        "</joint>", f'<axis xyz="0 1 0"/><mimic {mimic}/></joint>'
    )


def test_mimic_joints_follow_their_leader_and_each_other(load):
    first = follower("a", "rod", 'joint="pivot" multiplier="-2" offset="0.1"')
    robot = load(plus(first, follower("b", "a", 'joint="to_a" multiplier="0.5" offset="0.2"')))
    assert robot.joint_names == ("pivot",)
    angles = np.cumsum([0.3, -0.5, -0.05])
    expected = [-np.sin(angles[:2]).sum(), 0, -np.cos(angles[:2]).sum()]
    turn = [0, np.sin(angles[2] / 2), 0, np.cos(angles[2] / 2)]
    np.testing.assert_allclose(robot.pose([0.3]), expected + turn, atol=1e-12)


def test_a_follower_stands_in_for_a_leader_off_the_chain(load):
    first = follower("a", "base", 'joint="pivot" multiplier="-2" offset="0.1"')
    robot = load(plus(first, follower("b", "a", 'joint="pivot" offset="0.2"')), tip="b")
    assert (robot.joint_names, robot.torque_limit, robot.velocity_limit) == (("to_a",), 15, 10)
    np.testing.assert_allclose(robot.joint_limits[:, 0], [-3.9, 2.1])
    pivot = 0.3
    assert robot.pose([0.1 - 2 * pivot])[4] == pytest.approx(np.sin((0.3 - pivot) / 2), abs=1e-12)
    assert robot.pose([0.1])[4] == pytest.approx(np.sin(0.15))


def test_a_jaw_of_any_name_is_known_by_the_tool_frame_before_it(load):
    with pytest.raises(URDFError, match=r"'to_b' looks like a gripper's.*tip='tcp'"):
        load(plus(attach("tcp", "fixed"), attach("b", "revolute", body=INERTIAL)))


def write_package(folder, name, files):
    (folder / "urdf").mkdir(parents=True)
    (folder / "package.xml").write_text(f"<package><name>{name}</name></package>")
    for file, body in files.items():
        (folder / "urdf" / file).write_text(
            f'<robot name="r" version="1.1" xmlns:xacro="http://www.ros.org/wiki/xacro">{body}</robot>'
        )
    return folder / "urdf" / next(iter(files))


def test_xacro_finds_its_includes_packages_and_arguments(tmp_path):
    body = PENDULUM.partition(">")[2].removesuffix("</robot>").replace('"2"/>', '"${mass}"/>')
    body = body.replace('-0.5"', '-0.5" quat_xyzw="0 0 0 1"')
    main = """<xacro:include filename="$(find parts)/urdf/rod.xacro"/>
        <xacro:include filename="beside.xacro"/> <xacro:rod mass="${scale * $(arg load)}"/>"""
    write_package(
        tmp_path / "elsewhere",
        "parts",
        {"rod.xacro": f'<xacro:macro name="rod" params="mass">{body}</xacro:macro>'},
    )
    for scale in 1, 5:  # two checkouts of one package
        files = {
            "arm.urdf.xacro": main,
            "beside.xacro": '<xacro:include filename="$(find arm)/urdf/scale.xacro"/>',
            "scale.xacro": f'<xacro:property name="scale" value="{scale}"/>',
        }
        path = write_package(tmp_path / f"my checkout {scale}", "arm", files)
        options = {"packages": {"parts": tmp_path / "elsewhere"}}
        if scale == 1:
            with pytest.raises(URDFError, match=r"packages=\{'parts'"):
                gar.Robot.from_urdf(path)
        with pytest.raises(URDFError, match=r"xacro_args=\{'load'"):
            gar.Robot.from_urdf(path, **options)
        robot = gar.Robot.from_urdf(path, xacro_args={"load": 3}, **options)
        assert robot.mass_matrix([0.0]) == pytest.approx(0.1 + 3 * scale * 0.25)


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


@pytest.mark.parametrize("declared", ['<xacro:arg name="mass" default="1"/>', ""])
def test_a_misspelt_xacro_argument_is_refused(tmp_path, declared):
    text = PENDULUM.replace('value="2"', 'value="$(arg mass)"').replace(
        "<link", declared + "<link", 1
    )
    (path := tmp_path / "a.xacro").write_text(text.replace("<robot ", '<robot xmlns:xacro="x" '))
    assert gar.Robot.from_urdf(path, xacro_args={"mass": 5}).masses.sum() == 5
    with pytest.raises(ValueError, match="no xacro argument 'mas'; its arguments are mass"):
        gar.Robot.from_urdf(path, xacro_args={"mass": 5, "mas": 5})
