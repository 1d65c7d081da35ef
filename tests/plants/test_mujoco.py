import copy
import pickle

import mujoco
import numpy as np
import pytest
from helpers import load_arm
from hypothesis import given
from hypothesis import strategies as st
from peers import robot as peer
from scipy.spatial.transform import Rotation

import gar

# A two-joint arm with a coupled gripper, after a loose box and beside a door.
SCENE = """
<mujoco>
  <compiler angle="radian"/> <option integrator="implicitfast"/>
  <default>
    <geom size=".03" contype="0" conaffinity="0"/> <joint damping=".1" armature=".01"/>
  </default>
  <worldbody>
    <geom type="plane" size="2 2 1" pos="0 0 -1" conaffinity="1"/>
    <body pos="1 0 -.9"><freejoint name="box"/><geom contype="1"/></body>
    <site name="front" pos=".05 0 .06"/> <site name="back" pos=".05 0 -.06"/>
    <body gravcomp="{gravcomp}">
      <joint name="shoulder" axis="0 1 0" range="-2 2" {joint}/>
      <geom type="capsule" fromto="0 0 0 .3 0 0"/> <site name="upper" pos=".2 0 0"/>
      <body pos=".3 0 0" gravcomp="{gravcomp}">
        <joint name="elbow" axis="0 1 0" {joint}/> <geom type="capsule" fromto="0 0 0 .3 0 0"/>
        <site name="tool" pos=".3 0 0" euler="0.3 0 0"/> <site name="lower" pos=".05 0 .03"/>
        <body name="pad" pos=".3 0 0" gravcomp="{gravcomp}">
          <joint name="left" type="slide" axis="0 1 0"/><geom/></body>
        <body pos=".3 0 0" gravcomp="{gravcomp}">
          <joint name="right" type="slide" axis="0 -1 0"/><geom/></body>
      </body>
    </body>
    <body pos="0 1 0"><joint name="door"/><geom/></body>
  </worldbody>
  <tendon>
    <fixed name="grip"><joint joint="left" coef=".5"/><joint joint="right" coef=".5"/></fixed>
    <spatial name="up"><site site="front"/><site site="upper"/></spatial>
    <spatial name="down"><site site="back"/><site site="upper"/></spatial>
    <spatial name="bend"><site site="upper"/><site site="lower"/></spatial>
  </tendon>
  <equality><joint joint1="left" joint2="right"/></equality>
  <actuator>
    <position name="gripper" tendon="grip" kp="200" forcerange="-40 40" ctrlrange="0 .04"/>
    {actuators}
  </actuator>
  <keyframe><key name="rest"/>
    <key name="home" qpos="1 0 -.9 1 0 0 0 .2 .5 .03 .03 .4" ctrl=".03 {ctrl}"/></keyframe>
</mujoco>
"""
MUSCLES = "".join(
    f'<muscle name="{name}" tendon="{name}" force="300" lengthrange=".1 .25"/>'
    for name in ("up", "down", "bend")
)


def pair(tag, settings=""):
    """Actuators for both joints, declared in the opposite order."""
    return "".join(f'<{tag} name="{j}" joint="{j}" {settings}/>' for j in ("elbow", "shoulder"))


def scene(actuators, joint="", gravcomp=0):
    ctrl = "0 " * actuators.count("<")
    text = SCENE.format(actuators=actuators, joint=joint, gravcomp=gravcomp, ctrl=ctrl)
    return mujoco.MjModel.from_xml_string(text)


def replay(model, plant, q0, commands, substeps):
    """As a user would, with nothing from the plant but names."""
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, model.key("home").id)
    for name, value in zip(plant.joint_names, q0, strict=True):
        data.joint(name).qpos = value
    path = [q0]
    for command in commands:
        for name, value in zip(plant.command_names, command, strict=True):
            data.actuator(name).ctrl = value
        for _ in range(substeps):
            mujoco.mj_step(model, data)
        path.append([data.joint(name).qpos[0] for name in plant.joint_names])
    return np.array(path)


@pytest.fixture(autouse=True)
def _keep_mujocos_log_out_of_the_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("actuators", "command", "limits"),
    [
        (pair("position", 'kp="50" kv="3" ctrlrange="-1 2"'), "position", [[-1, -1], [2, 2]]),
        (pair("velocity", 'kv="5" ctrlrange="-3 3"'), "velocity", [[-3, -3], [3, 3]]),
        (pair("motor", 'ctrlrange="-9 9" forcerange="-4 20"'), "torque", [[-4, -4], [9, 9]]),
        (pair("motor", 'gear="-8" ctrlrange="0 1"'), "signal", [[0, 0], [1, 1]]),
        (pair("position", 'gear="2" ctrlrange="-1 1"'), "signal", [[-1, -1], [1, 1]]),
        ('<motor name="a" joint="elbow"/><position name="b" joint="shoulder"/>', "signal", None),
        (MUSCLES, "signal", [[0, 0, 0], [1, 1, 1]]),
    ],
)
def test_actuators_replay_through_plain_steps(actuators, command, limits):
    model = scene(actuators)
    plant = gar.MujocoPlant(model, command="actuators")
    assert (plant.joint_names, plant.command) == (("shoulder", "elbow"), command)
    assert (plant.torque_limit is not None) == (command == "torque")
    np.testing.assert_array_equal(plant.home, [0.2, 0.5])
    np.testing.assert_array_equal(plant.joint_limits, [[-2, -np.inf], [2, np.inf]])
    if limits:
        np.testing.assert_array_equal(plant.command_limits, limits)
    rng = np.random.default_rng(0)
    q0, commands = rng.uniform(0, 0.5, (3, 2)), rng.normal(size=(3, 30, len(plant.command_names)))
    expected = [replay(model, plant, *row, 5) for row in zip(q0, commands, strict=True)]
    for workers in 1, 2:
        q = plant.rollout(q0, commands, plant.dt, workers=workers)
        np.testing.assert_array_equal(q, expected)


@pytest.mark.parametrize("name", ["panda", "iiwa14", "xarm7"])
def test_menagerie_arms_are_position_servos(data, name):
    path = data / "menagerie" / name / f"{name}.xml"
    model, plant = (
        mujoco.MjModel.from_xml_path(str(path)),
        gar.MujocoPlant(path, command="actuators"),
    )
    assert plant.joint_names == tuple(f"joint{j}" for j in range(1, 8))
    assert plant.command == "position"
    np.testing.assert_array_equal(plant.home, model.key("home").qpos[:7])
    np.testing.assert_array_equal(plant.command_limits, model.actuator_ctrlrange[:7].T)
    commands = plant.home + np.linspace(0, 0.3, 50)[:, None]
    q = plant.rollout(plant.home, commands, 0.01)
    np.testing.assert_array_equal(q, replay(model, plant, plant.home, commands, 5))
    limit = {"panda": [87] * 4 + [12] * 3, "xarm7": [50, 50, 30, 30, 30, 20, 20]}.get(name)
    np.testing.assert_array_equal(gar.MujocoPlant(path).torque_limit, limit)


@pytest.mark.parametrize("joints", [["elbow", "shoulder"], ["shoulder", "elbow"], ["elbow"]])
def test_setpoints_are_in_the_order_of_the_joints(joints):
    model = scene(pair("position", 'kp="200" kv="15"'), gravcomp=1)
    plant = gar.MujocoPlant(model, joints=joints, command="actuators")
    goal = np.array([0.7, -0.3])[: len(joints)]
    q = plant.rollout(plant.home, np.tile(goal, (100, 1)), 0.01)
    np.testing.assert_allclose(q[-1], goal, atol=1e-4)


@pytest.mark.parametrize(
    ("tag", "settings", "command"),
    [
        ("position", 'timeconst=".05"', "position"),
        ("position", 'delay=".02" nsample="12"', "position"),
        ("intvelocity", 'actrange="-3 3"', "velocity"),
    ],
)
def test_a_servo_with_memory_starts_without_a_lunge(tag, settings, command):
    if "delay" in settings and not hasattr(mujoco, "mj_initCtrlHistory"):
        pytest.skip("this MuJoCo has no delays")
    model = scene(pair(tag, f'kp="200" kv="15" {settings}'), gravcomp=1)
    plant, q0 = gar.MujocoPlant(model, command="actuators"), np.array([1.0, -1.0])
    assert plant.command == command
    q = plant.rollout(q0, np.tile(q0 * (command == "position"), (20, 1)), 0.01)
    assert np.abs(q - q0).max() < 1e-6


@given(st.sampled_from([0, 1]), st.floats(0.5, 8), st.integers(0, 99))
def test_torques_act_as_motors_with_the_same_limits_would(gravcomp, bound, seed):
    joint = f'actuatorfrcrange="{-bound} {bound}" actuatorgravcomp="true"'
    plant = gar.MujocoPlant(scene(pair("position", 'kp="90" forcerange="-6 6"'), joint, gravcomp))
    np.testing.assert_allclose(plant.torque_limit, min(bound, 6))
    torques = np.random.default_rng(seed).normal(0, 5, (10, 2))
    motors = scene(pair("motor", f'ctrlrange="{-min(bound, 6)} {min(bound, 6)}"'), joint, gravcomp)
    expected = replay(motors, plant, plant.home, torques, 5)
    np.testing.assert_allclose(plant.rollout(plant.home, torques, 0.01), expected, atol=1e-9)


@pytest.mark.parametrize("through_actuators", ["true", "false"])
def test_gravity_compensation_holds_the_arm(through_actuators):
    model = scene(pair("position", 'kp="90"'), f'actuatorgravcomp="{through_actuators}"', 1)
    q = gar.MujocoPlant(model).rollout([0.3, 0.3], np.zeros((50, 2)), 0.01)
    assert np.abs(q - 0.3).max() < 1e-6


def test_a_joints_force_range_is_the_default_limit():
    text = """<mujoco><worldbody>
        <body><joint actuatorfrcrange="-5 5"/><geom size=".1"/></body></worldbody></mujoco>"""
    model = mujoco.MjModel.from_xml_string(text)
    np.testing.assert_array_equal(gar.MujocoPlant(model).torque_limit, [5])
    np.testing.assert_array_equal(gar.MujocoPlant(model, torque_limit=7).torque_limit, [7])


def test_torque_limits_follow_gears_and_tendons_and_spare_passive_joints():
    model = scene('<motor joint="shoulder" gear="-30" ctrlrange="-1 2"/>')
    assert gar.MujocoPlant(model).joint_names == ("shoulder",)
    plant = gar.MujocoPlant(model, joints=["shoulder", "left", "door"])
    np.testing.assert_array_equal(plant.command_limits, [[-60, -20, 0], [30, 20, 0]])
    assert (plant.rollout(plant.home, np.ones((9, 3)), 0.01)[:, 2] == 0.4).all()


@pytest.mark.parametrize("finger", ["left", "right"])
def test_a_coupled_finger_takes_its_partner_along(finger):
    plant = gar.MujocoPlant(scene(pair("motor")), joints=[finger], command="actuators", tip="pad")
    assert (plant.command, plant.command_names) == ("signal", ("gripper",))
    q = plant.rollout([0.01], np.full((20, 1), 0.01), 0.01)
    assert np.abs(q - 0.01).max() < 1e-6
    assert plant.tip([0.01])[1] == pytest.approx(0.01)
    np.testing.assert_array_equal(plant.initial_data([0.01], [0.2]).qvel[8:10], 0.2)


def test_the_default_joints_carry_the_tip():
    model = scene(pair("motor") + '<motor joint="door"/>')
    assert gar.MujocoPlant(model).joint_names == ("shoulder", "elbow", "door")
    assert gar.MujocoPlant(model, tip="tool").joint_names == ("shoulder", "elbow")
    np.testing.assert_array_equal(gar.MujocoPlant(model, keyframe="rest").home, 0)


def test_the_pose_is_the_sites():
    q = np.random.default_rng(0).normal(size=(4, 3, 2))
    pose = gar.MujocoPlant(scene(pair("motor")), tip="tool").pose(q).reshape(12, 7)
    angles = q.reshape(12, 2).cumsum(axis=1)
    expected = 0.3 * np.stack([np.cos(angles), 0 * angles, -np.sin(angles)], axis=1).sum(axis=2)
    np.testing.assert_allclose(pose[:, :3], expected, atol=1e-12)
    turn = Rotation.from_euler("YX", np.column_stack([angles[:, 1], np.full(12, 0.3)]))
    assert (Rotation.from_quat(pose[:, 3:]) * turn.inv()).magnitude().max() < 1e-12


def test_the_model_is_not_copied_on_each_call(monkeypatch):
    plant, copies, original = gar.MujocoPlant(scene(pair("motor"))), [], copy.copy
    monkeypatch.setattr(copy, "copy", lambda model: copies.append(model) or original(model))
    paths = [plant.rollout(plant.home, np.ones((5, 2)), dt) for dt in (0.01, 0.007) * 3]
    assert len(copies) == 1  # for the step that does not divide 7 ms
    restored = pickle.loads(pickle.dumps(plant))
    np.testing.assert_array_equal(restored.rollout(plant.home, np.ones((5, 2)), 0.007), paths[1])


def test_divergence_in_the_very_first_step_is_seen():
    q = gar.MujocoPlant(scene(pair("motor"))).rollout([0.1, 0.1], np.full((3, 2), 1e14), 0.002)
    assert np.isnan(q[1:]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"joints": ["wrist"]}, "no joint 'wrist'.*shoulder, elbow"),
        ({"joints": ["box"]}, "'box' is a ball or free joint"),
        ({"joints": ["elbow", "elbow"]}, "twice"),
        ({"joints": []}, "at least one"),
        ({"joints": ["door"], "command": "actuators"}, "no actuator moves door"),
        ({"command": "position"}, "'torque', 'actuators'"),
        ({"command": "actuators", "torque_limit": 3}, "signals"),
        ({"keyframe": "start"}, "'rest', 'home'"),
        ({"tip": "hand"}, "tool"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gar.MujocoPlant(scene(MUSCLES), **options)


def test_bad_commands_are_named():
    plant = gar.MujocoPlant(scene(MUSCLES), command="actuators")
    with pytest.raises(ValueError, match=r"\(steps, 3\).*up, down, bend; got \(5, 2\)"):
        plant.rollout(plant.home, np.zeros((5, 2)), 0.01)
    with pytest.raises(ValueError, match="commands must be finite"):
        plant.rollout(plant.home, np.full((5, 3), np.nan), 0.01)


def test_a_model_of_ball_joints_is_refused():
    text = """<mujoco><worldbody>
        <body><joint name="hip" type="ball"/><geom size="1"/></body></worldbody></mujoco>"""
    with pytest.raises(ValueError, match="'hip'"):
        gar.MujocoPlant(mujoco.MjModel.from_xml_string(text))


def test_each_torque_is_held_over_its_substeps():
    robot = load_arm("UR5", armature=0.1, damping=1.0)
    model = peer.mujoco_model(peer.urdf_path(peer.ARMS["UR5"][0]), robot.joint_names, 0.1, 1.0)
    model.opt.timestep = 0.002
    plant = gar.MujocoPlant(model, tip="wrist_3_link", torque_limit=np.inf)
    rng = np.random.default_rng(0)
    q0, v0, torques = rng.normal(size=(3, 6)), rng.normal(size=(3, 6)), rng.normal(size=(3, 30, 6))
    expected = robot.rollout(q0, np.repeat(torques, 4, axis=1), 0.007 / 4, v0=v0)[:, ::4]
    torques[1, 10:] = 1e9
    q = plant.rollout(q0, torques, 0.007, v0=v0)
    expected[1, 11:] = np.nan
    np.testing.assert_allclose(q, expected, atol=1e-8)
    np.testing.assert_allclose(plant.tip(q0), robot.joint_positions(q0)[:, 5], atol=1e-9)
    assert model.opt.timestep == 0.002


ROD = '<joint name="{}" axis="0 1 0"/><geom type="capsule" size=".03" fromto="0 0 0 .4 0 0"/>'


@pytest.mark.parametrize("memory", ['delay=".02" nsample="12"', 'timeconst=".05"'])
@pytest.mark.parametrize(("command", "rest"), [("actuators", 0.7), ("torque", 0.0)])
def test_a_servo_outside_the_plant_keeps_the_keyframes_control(memory, command, rest):
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><option gravity="0 0 0"/><worldbody>
    <body>{ROD.format("j")}<body pos=".4 0 0">{ROD.format("k")}</body></body></worldbody>
    <actuator><position joint="j" kp="50" kv="2"/><position joint="k" kp="50" {memory}/></actuator>
    <keyframe><key name="home" qpos=".7 1" ctrl=".7 1"/></keyframe></mujoco>""")
    plant = gar.MujocoPlant(model, joints=["j"], command=command)
    np.testing.assert_allclose(plant.rollout([0.7], np.full((50, 1), rest), 0.01), 0.7)


def test_controls_are_free_where_the_model_does_not_clamp_them():
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><option><flag clampctrl="disable"/></option>
    <worldbody><body>{ROD.format("j")}</body></worldbody>
    <actuator><motor joint="j" ctrlrange="-1 1"/></actuator></mujoco>""")
    plant, data = gar.MujocoPlant(model, command="actuators"), mujoco.MjData(model)
    data.ctrl = 3
    mujoco.mj_step(model, data, 100)
    assert plant.rollout([0.0], np.full((20, 1), 3.0), 0.01)[-1] == data.qpos


GAINS = np.array([[30.0, 10.0], [2.0, 0.5]])


def controlled(**options):
    xml = SCENE.format(gravcomp=0, joint="", actuators="", ctrl="")
    model = mujoco.MjModel.from_xml_string(xml)
    return model, gar.MujocoPlant(model, joints=["elbow", "shoulder"], **options)


def test_feedback_equals_a_pd_loop_around_mj_step_and_shares_the_torque_limit():
    model, plant = controlled(feedback=GAINS, torque_limit=4.0)
    times = np.arange(41) * 0.01
    path = plant.home + np.outer(1 - np.cos(9 * times), [0.3, -0.4])
    torques = np.random.default_rng(0).normal(0, 3, (40, 2))
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 1)
    joints, expected, totals = [data.joint("elbow"), data.joint("shoulder")], [path[0]], []
    for tick in range(200):
        step = tick // 5
        for j, joint in enumerate(joints):
            wanted = np.interp(0.002 * tick, times, path[:, j])
            speed = (path[step + 1, j] - path[step, j]) / 0.01
            pull = GAINS[:, j] @ [wanted - joint.qpos[0], speed - joint.qvel[0]]
            totals.append(torques[step, j] + pull)
            joint.qfrc_applied = np.clip(totals[-1], -4, 4)
        mujoco.mj_step(model, data)
        expected += [[joint.qpos[0] for joint in joints]] * (tick % 5 == 4)
    assert np.abs(totals).max() > 4
    found = plant.rollout(path[0], torques, 0.01, reference=[path, path])
    np.testing.assert_allclose(found, [expected] * 2, atol=1e-10)


def test_a_plant_with_feedback_is_learned_and_replays():
    plant = controlled(feedback=GAINS, torque_limit=30.0)[1]
    tasks = gar.random_tasks(plant, 2, seed=0)
    result = gar.Learner(plant).solve(tasks, tol=2e-3)
    replay = plant.rollout(tasks.start, result.commands, tasks.dt, reference=result.reference)
    assert np.sqrt(np.mean((replay - tasks.targets)[:, 1:] ** 2, axis=(1, 2))).max() <= 2e-3


def test_feedback_needs_torques_and_a_reference_needs_feedback():
    plant = controlled()[1]
    assert plant.feedback is None
    assert not gar.Library.for_plant(plant).plant.controlled
    with pytest.raises(ValueError, match="reference= needs"):
        plant.rollout(plant.home, np.zeros((5, 2)), 0.01, reference=np.zeros((6, 2)))
    xml = SCENE.format(gravcomp=0, joint="", actuators=MUSCLES, ctrl="0 0 0")
    with pytest.raises(ValueError, match=r"adds torques.*feedback="):
        gar.MujocoPlant(mujoco.MjModel.from_xml_string(xml), command="actuators", feedback=(1, 1))
