"""A URDF arm's dynamics as one expression with its constants folded in, compiled as C.

CasADi builds the expression: Newton-Euler, composite bodies and LDL, in each link's own frame,
from Pinocchio's reading of the file. The arms have only revolute joints, and start at rest.
"""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import casadi as ca
import numpy as np
from peers.robot import pinocchio_model

DRIVER = """
#include "step.c"
void roll(long batch, long steps, const double* q0, const double* u, double* q) {
    for (long b = 0; b < batch; b++) {
        double x[2 * N] = {0}, next[2 * N];
        for (int j = 0; j < N; j++) *q++ = x[j] = *q0++;
        for (long t = 0; t < steps; t++, u += N) {
            const double* in[] = {x, u};
            double* out[] = {next};
            step(in, out, 0, 0, 0);
            for (int j = 0; j < 2 * N; j++) x[j] = next[j];
            for (int j = 0; j < N; j++) *q++ = x[j];
        }
    }
}
"""


def _exact(array):
    """With the zeros and ones that rounding has blurred, so that they fold away."""
    rounded = np.round(array)
    return ca.SX(ca.sparsify(ca.DM(np.where(np.abs(array - rounded) < 1e-14, rounded, array))))


def _symmetric(matrix):
    return ca.tril2symm(ca.tril(matrix))


def acceleration(path, joint_names, armature, damping):
    """The CasADi function from (q, v, torque) to the acceleration."""
    model = pinocchio_model(path, joint_names)
    n = model.nv
    q, v, torque = (ca.SX.sym(name, n) for name in ("q", "v", "torque"))
    spin, rate, lift = ca.SX(3, 1), ca.SX(3, 1), _exact(-model.gravity.linear)
    links = []
    for j in range(n):
        joint, data = model.joints[j + 1], model.joints[j + 1].createData()
        joint.calc(data, np.zeros(n))
        axis = _exact(np.ravel(data.S)[3:])
        along = axis @ axis.T
        turn = along + ca.cos(q[j]) * (ca.SX.eye(3) - along) + ca.sin(q[j]) * ca.skew(axis)
        placement, body = model.jointPlacements[j + 1], model.inertias[j + 1]
        turn, offset = _exact(placement.rotation) @ turn, _exact(placement.translation)
        moment, inertia = _exact(body.mass * body.lever), _exact(body.matrix()[3:, 3:])
        lift = turn.T @ (lift + ca.cross(rate, offset) + ca.cross(spin, ca.cross(spin, offset)))
        spin = turn.T @ spin
        rate = turn.T @ rate + ca.cross(spin, axis * v[j])
        spin = spin + axis * v[j]
        force = body.mass * lift + ca.cross(rate, moment) + ca.cross(spin, ca.cross(spin, moment))
        couple = inertia @ rate + ca.cross(spin, inertia @ spin) + ca.cross(moment, lift)
        links.append([axis, turn, offset, force, couple, body.mass, moment, inertia])

    def inward(j, force, couple):
        turn, offset = links[j][1:3]
        force = turn @ force
        return force, turn @ couple + ca.cross(offset, force)

    mass_matrix, net = ca.SX(n, n), torque - damping * v
    for j in reversed(range(n)):
        axis, turn, offset, force, couple, mass, moment, inertia = links[j]
        net[j] -= ca.dot(axis, couple)
        push = ca.cross(axis, moment), inertia @ axis
        for k in reversed(range(j + 1)):
            mass_matrix[j, k] = ca.dot(links[k][0], push[1]) + armature * (j == k)
            push = inward(k, *push)
        if j:
            moment = turn @ moment
            spread = ca.skew(offset) @ ca.skew(moment + mass / 2 * offset)
            inertia = _symmetric(turn @ inertia @ turn.T - spread - spread.T)
            more = (*inward(j, force, couple), mass, moment + mass * offset, inertia)
            links[j - 1][3:] = [a + b for a, b in zip(links[j - 1][3:], more, strict=True)]
    solution = ca.ldl_solve(net, *ca.ldl(_symmetric(mass_matrix), False))
    return ca.Function("acceleration", [q, v, torque], [ca.cse(solution)])


def casadi_rollout(path, joint_names, armature, damping, dt, flags):
    """C for the whole RK4 step, compiled with fast math and `flags`, under a loop in C."""
    accelerate, n = acceleration(path, joint_names, armature, damping), len(joint_names)
    x, u = ca.SX.sym("x", 2 * n), ca.SX.sym("u", n)
    rates = [ca.SX(2 * n, 1)]
    for lead in 0, dt / 2, dt / 2, dt:
        y = x + lead * rates[-1]
        rates.append(ca.vertcat(y[n:], accelerate(y[:n], y[n:], u)))
    after = x + dt / 6 * (rates[1] + 2 * (rates[2] + rates[3]) + rates[4])
    generator = ca.CodeGenerator("step.c")
    generator.add(ca.Function("step", [x, u], [after]))
    with tempfile.TemporaryDirectory() as folder:
        generator.generate(folder + "/")
        Path(folder, "roll.c").write_text(DRIVER)
        options = ["-O3", "-ffast-math", *flags, "-fPIC", "-fno-semantic-interposition", f"-DN={n}"]
        subprocess.run(["cc", *options, "-c", "roll.c"], cwd=folder, check=True)
        # Linked apart, since fast math at the link would flush denormals in the whole process.
        subprocess.run(["cc", "-shared", "roll.o", "-o", "roll.so", "-lm"], cwd=folder, check=True)
        roll = ctypes.CDLL(f"{folder}/roll.so").roll
    roll.argtypes = [ctypes.c_long] * 2 + [ctypes.c_void_p] * 3

    def run(q0, torques, _):
        q = np.empty((len(q0), torques.shape[1] + 1, n))
        roll(*torques.shape[:2], q0.ctypes.data, torques.ctypes.data, q.ctypes.data)
        return q

    return run
