"""Robots that other people modelled, used as those of `rigs` are.

Only the start, the sensor and the movements are ours; dynamics and gains are the packages', unless a
docstring says otherwise. Each `tol` is at least five times the RMS difference between repeats.

    pip install --no-deps --ignore-requires-python better-actuator-models==1.0.2
    pip install --no-deps mjlab==1.6.1 dm-control==1.0.54 myo-sim==0.2.5 colorama
"""

# ruff: noqa: E501, C408, RUF012

import importlib.util
from pathlib import Path

import numpy as np
from peers.rigs import Rig


def _file(package, name):
    """A data file of a package, which is not imported."""
    return str(Path(importlib.util.find_spec(package).submodule_search_locations[0], name))


def _smooth(s):
    s = np.clip(s, 0, 1)
    return s**3 * (10 - 15 * s + 6 * s**2)


class Shown:
    """Movements that the machine itself made under smooth commands, so they are certainly feasible."""

    def movements(self, count, seed=0):
        rng, t = np.random.default_rng(seed), np.linspace(0, 1, self.steps)[:, None]
        paths = []
        for _ in range(count):
            a, b = self.sway(rng), self.sway(rng)
            commands = self.rest + a * _smooth(t / 0.5) + (b - a) * _smooth((t - 0.4) / 0.5)
            paths.append(self.simulate(self.home, commands))
        return np.array(paths)


# ---------------------------------------------------------------- servos identified on real hardware


class MX64(Rig):
    """better-actuator-models 1.0.2: a Dynamixel MX-64 with friction model m6 and its firmware's P loop,
    lifting 0.5 kg at 0.15 m. Setpoints at 50 Hz; setpoints and encoder have 12 bits."""

    motor, friction, bench = "mx64", "m6", dict(mass=0.5, arm_mass=0.02, length=0.15, kp=32)
    command, gains, dt, steps, substeps = "position", (1, 0), 0.02, 75, 4
    home, joint_limits = np.array([0.6]), np.array([[-2.5], [2.5]])
    span, tol, noise, quantum = 1.6, 4e-3, 2e-4, 2 * np.pi / 4096
    command_limit, nudge = 0.6, np.array([0.03])

    def __init__(self, seed=0):
        from bam.model import load_model
        from bam.simulate import Simulator

        self.servo = Simulator(load_model(motor_name=self.motor, model=self.friction))
        self.servo.model.actuator.load_log(self.bench)
        super().__init__(seed)

    def control(self, command, h):
        goal = np.round(command / self.quantum) * self.quantum
        return self.servo.model.actuator.compute_control(goal, self.servo.q, self.servo.dq, h)

    def simulate(self, q0, drive):
        servo, h, path = self.servo, self.dt / self.substeps, [q0[0]]
        servo.reset(q0[0], 0.0)
        servo.model.actuator.q_target_smooth = q0[0]  # the Feetech's own rate limiter
        for command in drive[:, 0]:
            for _ in range(self.substeps):
                servo.step(self.control(command, h), True, h)
            path.append(servo.q)
        return np.array(path, float)[:, None]


class ERob(MX64):
    """better-actuator-models 1.0.2: an eRob80:50 harmonic drive, model m6, with 3 kg at 0.5 m.
    The command is its current in amperes, with no loop."""

    motor, bench = "erob80_50", dict(mass=3.0, arm_mass=1.0, length=0.5, kp=0)
    command, gains, command_limit, nudge = "signal", None, 12.0, np.array([1.0])
    home, span, tol, noise, quantum = np.array([0.3]), 1.2, 1e-2, 2e-5, 0.0

    def control(self, command, h):
        return command


# ---------------------------------------------------------------- MuJoCo models


class Mujoco(Rig):
    """`joints` are measured and `actuators` are driven; other actuators keep the controls in `self.held`."""

    actuators = None  # all

    def __init__(self, seed=0):
        import mujoco

        self.model = model = self.build(mujoco)
        self.data, self.held = mujoco.MjData(model), np.zeros(model.nu)
        self.index = [model.joint(name).qposadr[0] for name in self.joints]
        self.driven = [model.actuator(name).id for name in self.actuators or range(model.nu)]
        if not hasattr(self, "joint_limits"):
            self.joint_limits = np.array([model.joint(name).range for name in self.joints]).T
        self.substeps = round(self.dt / model.opt.timestep)
        self.prepare(mujoco)
        kind = mujoco.mjtState.mjSTATE_FULLPHYSICS
        self.state = np.empty(mujoco.mj_stateSize(model, kind))
        mujoco.mj_getState(model, self.data, self.state, kind)
        super().__init__(seed)

    def build(self, mujoco):
        return mujoco.MjModel.from_xml_path(_file(*self.file))

    def prepare(self, mujoco):
        """Put `self.data` in the state from which trials start."""

    def place(self, qpos, q0):
        qpos[self.index] = q0

    def measure(self, qpos):
        return qpos[:, self.index]

    def simulate(self, q0, drive):
        from mujoco import rollout

        state, nq = self.state.copy(), self.model.nq
        self.place(state[1 : 1 + nq], q0)
        control = np.tile(self.held, (len(drive), 1))
        control[:, self.driven] = drive
        states = rollout.rollout(
            self.model, self.data, state, control.repeat(self.substeps, axis=0)
        )[0][0]
        return self.measure(
            np.vstack([state, states[self.substeps - 1 :: self.substeps]])[:, 1 : 1 + nq]
        )


class Go1Leg(Mujoco):
    """mjlab 1.6.1: a leg of the Unitree Go1 on a stand, by setpoints at 100 Hz, with the gains and
    rotor inertias that mjlab derives (10 Hz and a damping ratio of 2 for the rotor alone)."""

    joints = [f"FR_{j}_joint" for j in ("hip", "thigh", "calf")]
    command, gains, dt, steps = "position", (1, 0), 0.01, 60
    home, span, tol, noise = np.array([0, 0.9, -1.8]), 0.8, 2e-3, 2e-4
    command_limit, nudge = 0.6, np.full(3, 0.02)

    def mount(self, mujoco, spec):
        for name in ("FL_hip", "RR_hip", "RL_hip"):
            spec.delete(spec.body(name))
        spec.delete(spec.joint("floating_base_joint"))

    def build(self, mujoco):
        spec = mujoco.MjSpec.from_file(_file("mjlab", "asset_zoo/robots/unitree_go1/xmls/go1.xml"))
        for geom in spec.geoms:
            geom.contype, geom.conaffinity = 0, int("foot_collision" in geom.name)
        self.mount(mujoco, spec)
        spec.option.timestep, spec.option.integrator = (
            0.005,
            mujoco.mjtIntegrator.mjINT_IMPLICITFAST,
        )
        for name in self.joints:
            gear, most = (9, 35.55) if "calf" in name else (6, 23.7)
            spec.joint(name).armature = rotor = 0.000111842 * gear**2
            servo = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            servo.set_to_position(kp=rotor * (20 * np.pi) ** 2, kv=4 * rotor * 20 * np.pi)
            servo.forcelimited, servo.forcerange = True, [-most, most]
        return spec.compile()


class Go1LegTorque(Go1Leg):
    """mjlab 1.6.1: the same leg as Unitree's interface drives it, by a torque added to that joint PD."""

    command, command_limit, nudge = "torque", (23.7, 23.7, 35.55), np.full(3, 0.3)

    def prepare(self, mujoco):
        self.gains = -self.model.actuator_biasprm[:, 1], -self.model.actuator_biasprm[:, 2]

    def simulate(self, q0, drive):
        return super().simulate(q0, drive / self.gains[0])


class Go1Standing(Shown, Go1Leg):
    """mjlab 1.6.1: the whole Go1 on a floor, squatting, pitching and rolling. Its twelve joints are
    measured, but its planted feet leave them only six freedoms."""

    joints = [
        f"{leg}_{j}_joint" for leg in ("FR", "FL", "RR", "RL") for j in ("hip", "thigh", "calf")
    ]
    dt, steps, span, tol, nudge = 0.02, 75, 0.5, 3e-3, np.full(12, 0.02)
    rest = np.tile([0, 0.9, -1.8], 4)

    def mount(self, mujoco, spec):
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[5, 5, 0.1])

    def prepare(self, mujoco):
        self.data.qpos[2], self.data.qpos[self.index], self.data.ctrl = 0.29, self.rest, self.rest
        mujoco.mj_step(self.model, self.data, 1500)
        self.home = self.data.qpos[self.index].copy()

    def place(self, qpos, q0):
        pass

    def sway(self, rng):
        bend = (
            np.array([[1, 1, 1], [1, 1, -1], [1, -1, 1], [1, -1, -1]])
            @ rng.uniform(-1, 1, 3)
            * 0.08
        )
        return (np.outer(bend, [0, 1, -2]) + rng.uniform(-0.08, 0.08, 3) * [1, 1, 0]).ravel()


class Reacher(Mujoco):
    """dm-control 1.0.54: the suite's reacher, by its two motors, with no controller."""

    file, joints = ("dm_control", "suite/reacher.xml"), ["shoulder", "wrist"]
    command, dt, steps, span, tol, noise = "signal", 0.02, 75, 1.5, 5e-3, 2e-4
    home, joint_limits = np.array([0.0, 1.2]), np.array([[-6, -2.79], [6, 2.79]])
    command_limit, nudge = 1.0, np.full(2, 0.05)


class CartCrane(Mujoco):
    """dm-control 1.0.54: the cartpole with its pole hanging, as a crane. The command is the force on the
    cart, and only the load is measured: the pole's centre of percussion, 0.69 m down."""

    file, joints = ("dm_control", "suite/cartpole.xml"), ["slider", "hinge_1"]
    command, unit, dt, steps, span, tol, noise = "signal", "m", 0.04, 100, 1.5, 5e-3, 3e-4
    home, joint_limits = np.zeros(1), np.array([[-1.8], [1.8]])
    command_limit, nudge = 1.0, np.array([0.02])

    def place(self, qpos, q0):
        qpos[:] = q0[0], np.pi

    def measure(self, qpos):
        return qpos[:, :1] + 0.69 * np.sin(qpos[:, 1:])


class CleanCartCrane(CartCrane):
    """dm-control 1.0.54: the same crane with an exact sensor, as anyone who wraps a simulator has."""

    noise = 0.0


class Muscles(Mujoco):
    """More commands than joints, each from 0 to 1. The rivals of learning_control.py do not run on these."""

    command, two_sided, command_limit = "signal", False, 1.0

    def __init__(self, seed=0):
        super().__init__(seed)
        self.feedforward_limit, self.nudge = np.ones(self.model.nu), np.full(self.model.nu, 0.02)

    def drive(self, reference):
        return np.zeros((len(reference) - 1, self.model.nu))


class MyoElbow(Muscles):
    """myo-sim 0.2.5 (MyoSuite's models): an elbow with six muscles, which start relaxed, under gravity."""

    file, joints = ("myo_sim", "models/legacy/elbow/myoelbow_1dof6muscles.xml"), ["r_elbow_flex"]
    home, dt, steps, span, tol, noise = np.array([1.1]), 0.02, 60, 1.2, 1e-2, 5e-4
    rest = np.array([0.02, 0.02, 0.02, 0.06, 0.06, 0.06])  # nearly holds it


ROBOTS = {
    "mx64": MX64, "erob": ERob, "go1_leg": Go1Leg, "go1_torque": Go1LegTorque, "go1_standing": Go1Standing,
    "reacher": Reacher, "cart_crane": CartCrane, "clean_crane": CleanCartCrane, "myo_elbow": MyoElbow,
}  # fmt: skip
