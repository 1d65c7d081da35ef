"""Rollouts of a URDF arm by MuJoCo and by Pinocchio, each loading the file itself.

Each builder returns ``rollout(q0, torques, dt) -> (B, T + 1, n)``: RK4 from rest, under gravity,
with the given armature and damping and no friction, limits or contacts.
"""

import importlib.metadata
from xml.etree import ElementTree

import numpy as np

ARMS = {
    "Panda": ("panda_description/urdf/panda.urdf", "panda_hand"),
    "UR5": ("ur_description/urdf/ur5_robot.urdf", "tool0"),
}
TREES = {
    "Baxter": ("baxter_description/urdf/baxter.urdf", ["left_gripper", "right_gripper"]),
    "Allegro hand": ("allegro_hand_description/urdf/allegro_right_hand.urdf", "all"),
}


def urdf_path(name):
    """A file of the example-robot-data package."""
    files = importlib.metadata.files("example-robot-data")
    return str(next(file for file in files if file.as_posix().endswith("/" + name)).locate())


def mujoco_model(path, joint_names, armature, damping):
    import mujoco

    robot = ElementTree.parse(path).getroot()
    for link in robot.findall("link"):
        for shape in link.findall("visual") + link.findall("collision"):
            link.remove(shape)
    for joint in robot.findall("joint"):
        if joint.get("name") not in joint_names:
            joint.set("type", "fixed")
            for mimic in joint.findall("mimic"):
                joint.remove(mimic)
    # Some files' inertias are impossible, which MuJoCo refuses unless it may mend them.
    ElementTree.SubElement(
        ElementTree.SubElement(robot, "mujoco"), "compiler", balanceinertia="true"
    )
    model = mujoco.MjModel.from_xml_string(ElementTree.tostring(robot, encoding="unicode"))
    model.dof_armature, model.dof_damping, model.dof_frictionloss = armature, damping, 0
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_RK4
    for feature in "CONTACT", "CONSTRAINT", "ACTUATION", "SENSOR":
        model.opt.disableflags |= int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{feature}"))
    return model


def mujoco_rollout(path, joint_names, armature, damping, friction=None, gravity=True):
    """`friction` is each joint's frictionloss, with a constraint as hard as MuJoCo allows."""
    import mujoco
    from mujoco import rollout

    model = mujoco_model(path, joint_names, armature, damping)
    model.opt.gravity *= gravity
    if friction is not None:
        model.opt.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_LIMIT)
        model.dof_frictionloss = friction
        model.dof_solimp[:, :2], model.dof_solref[:, 0] = 0.9999, 1e-4
    data, n = mujoco.MjData(model), model.nv
    spec = mujoco.mjtState.mjSTATE_QFRC_APPLIED.value

    def run(q0, torques, dt):
        model.opt.timestep = dt
        start = np.zeros((len(q0), 1 + 2 * n))
        start[:, 1 : 1 + n] = q0
        states, _ = rollout.rollout(model, data, start, torques, control_spec=spec)
        return np.concatenate([q0[:, None], states[:, :, 1 : 1 + n]], axis=1)

    return run


def pinocchio_model(path, joint_names):
    import pinocchio

    model = pinocchio.buildModelFromUrdf(path)
    locked = [j for j in range(1, model.njoints) if model.names[j] not in joint_names]
    return pinocchio.buildReducedModel(model, locked, pinocchio.neutral(model))


def pinocchio_rollout(path, joint_names, armature, damping):
    import pinocchio

    model = pinocchio_model(path, joint_names)
    model.armature[:] = armature
    pool = pinocchio.ModelPool(model, 1)

    def accelerate(q, v, u):
        a = pinocchio.abaInParallel(1, pool, q.T, v.T, (u - damping * v).T)
        return a.T.reshape(q.shape)

    def run(q0, torques, dt):
        path = np.empty((len(q0), torques.shape[1] + 1, q0.shape[1]))
        path[:, 0] = q = q0
        v = np.zeros_like(q)
        for t in range(torques.shape[1]):
            u = np.ascontiguousarray(torques[:, t])
            a = accelerate(q, v, u)
            b = accelerate(q + dt / 2 * v, v + dt / 2 * a, u)
            c = accelerate(q + dt / 2 * (v + dt / 2 * a), v + dt / 2 * b, u)
            d = accelerate(q + dt * (v + dt / 2 * b), v + dt * c, u)
            path[:, t + 1] = q = q + dt * (v + dt / 6 * (a + b + c))
            v = v + dt / 6 * (a + 2 * (b + c) + d)
        return path

    return run


def pinocchio_linearise(path, joint_names, armature, damping):
    """[A B] of an RK4 step, from `computeABADerivatives` at each stage and the chain rule.

    Also returns a function that makes only those four calls a state, with none of the rest.
    """
    import pinocchio

    model = pinocchio_model(path, joint_names)
    model.armature[:] = armature
    data, n, derivatives = model.createData(), model.nv, pinocchio.computeABADerivatives

    def run(q, v, u, dt):
        x, identity = np.hstack([q, v]), np.eye(2 * n, 3 * n)
        rate, slope, total = np.zeros_like(x), np.zeros((len(q), 2 * n, 3 * n)), identity
        local = np.empty((len(q), 3, n, n))
        for lead, weight in (0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1, 1 / 6):
            y, moved = x + lead * dt * rate, identity + lead * dt * slope
            rate[:, :n], net = y[:, n:], u - damping * y[:, n:]
            for i in range(len(q)):
                local[i] = derivatives(model, data, y[i, :n], y[i, n:], net[i])
                rate[i, n:] = data.ddq
            in_q, in_v, mobility = local.swapaxes(0, 1)
            slope[:, :n] = moved[:, n:]
            slope[:, n:] = in_q @ moved[:, :n] + (in_v - damping * mobility) @ moved[:, n:]
            slope[:, n:, 2 * n :] += mobility
            total = total + weight * dt * slope
        return total

    def calls_alone(q, v, u, _):
        for state in list(zip(q, v, u, strict=True)) * 4:
            derivatives(model, data, *state)

    return run, calls_alone
