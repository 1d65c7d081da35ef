"""A plant's errors name flags on the command line, and following them works."""

import re
from pathlib import Path

import numpy as np
import pytest

import gar
from gar.errors import UnreachableError

BODY = """<inertial><origin xyz="0.15 0 0"/><mass value="{}"/>
<inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/></inertial>"""
JOINT = """<joint name="{0}" type="revolute"><parent link="base"/><child link="{0}_link"/>
<limit lower="-1" upper="1" effort="{1}" velocity="5"/><axis xyz="0 1 0"/></joint>"""
SERVO = """<mujoco><worldbody><body><joint name="j" axis="0 1 0"/>
<geom size="0.1" pos="0.2 0 0"/><body><joint name="k"/><geom size="0.1"/></body></body></worldbody>
<actuator><position joint="j" kp="10"/></actuator></mujoco>"""


def write_robot(name, joints=("j",), mass=1, effort=50):
    links = [f'<link name="{j}_link">{BODY.format(mass)}</link>' for j in joints]
    parts = "".join(links + [JOINT.format(j, effort) for j in joints])
    Path(name).write_text(f'<robot name="r"><link name="base"/>{parts}</robot>')


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_robot("one.urdf")
    write_robot("fork.urdf", joints=("a", "b"))
    write_robot("weak.urdf", effort=0.01)
    write_robot("light.urdf", mass=1e-7)
    write_robot("massless.urdf", mass=0)
    Path("servo.xml").write_text(SERVO)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("--dt 0.01 --steps 10 --duration 1", "at most two of --duration, --dt and --steps"),
        ("--urdf weak.urdf", "another --home, a longer --duration"),
        ("--urdf fork.urdf", r"^fork.urdf: the tip .* --tip 'all' .* --tip 'a_link'"),
        ("--urdf one.urdf --tip {x}", "'{x}' is not a link.* --tip"),
        ("--urdf one.urdf --root nowhere", "as --root"),
        ("--urdf one.urdf --lock j=3", "--lock must put it between -1 and 1"),
        ("--urdf one.urdf --xacro-args a=1", "leave out --xacro-args"),
        ("--urdf massless.urdf", "set --armature"),
        ("--urdf light.urdf --damping 1", "--armature 0.01, or lower --damping"),
        ("--mujoco servo.xml --tip hand", "as --tip"),
        ("--mujoco servo.xml --joints j,j", "check --joints"),
        ("--mujoco servo.xml --space cartesian", "with --tip"),
        ("--mujoco servo.xml --actuators --joints k", "other --joints, .* --no-actuators"),
        ("--mujoco servo.xml --actuators --kp 1 --kd 1", "leave out --kp and --kd"),
    ],
)
def test_advice_names_flags(run, options, advice):
    if "--mujoco" in options:
        pytest.importorskip("mujoco")
    error = run(f"train -o out.npz --tasks 2 {options}", 2)["error"]
    assert re.search(advice, error), error
    assert not re.search(r"\w=", error)


def test_a_xacro_argument_is_asked_for_and_kept(run):
    pytest.importorskip("xacrodoc")
    write_robot("arm.xacro", mass="$(arg mass)")
    train = "train -o arm.npz --tasks 2 --urdf arm.xacro"
    assert run(train, 2)["error"].endswith("give --xacro-args mass=VALUE")
    run(f"{train} --xacro-args mass=2")
    assert run("train --resume arm.npz --in-place --tasks 2")["plant"]["differences"] == {}


def test_an_unreachable_point_has_fields():
    write_robot("one.urdf")
    robot, arm = gar.Robot.from_urdf("one.urdf"), gar.TwoLinkArm()
    for plant, near, far, distance in (
        (arm, [0.3, 0.3], [1.0, 0.0], 1 - sum(arm.lengths)),
        (robot, [0.0, 0.0, 0.0], [0.0, 0.5, 0.0], 0.5),
    ):
        with pytest.raises(UnreachableError) as caught:
            plant.inverse_kinematics([near, far])
        assert (caught.value.index, caught.value.target) == ((1,), tuple(far))
        assert np.isclose(caught.value.distance, distance)
