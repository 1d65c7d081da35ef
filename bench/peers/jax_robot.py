"""The gradient of a URDF arm's rollout by `jax.grad`. The arm has only revolute joints.

Arrays are (3, link, batch), in the world's axes, so that each operation covers all the links. That
was twice as fast as XLA's fusions of link-by-link code.
"""

import numpy as np
from peers.robot import pinocchio_model
from peers.two_link import _make_sincos, configured_jax

jax = configured_jax()
jnp = jax.numpy


def _cross(a, b):
    return jnp.stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)])


def _apply(matrix, vector):
    return sum(matrix[:, k] * vector[k] for k in range(3))


def _product(a, b):
    return sum(a[:, k, None] * b[None, k] for k in range(3))


def _eliminate(mass, net):
    """Gauss-Jordan with the batch last, which beats LAPACK on matrices this small."""

    def pivot(rows, j):
        row = rows[j] / rows[j, j]
        return (rows - rows[:, j, None] * row).at[j].set(row), None

    rows = jnp.concatenate([mass, net[:, None]], axis=1)
    return jax.lax.scan(pivot, rows, jnp.arange(len(net)))[0][:, -1]


def _solve(mass, net):
    return jax.lax.custom_linear_solve(
        lambda x: (mass * x).sum(1), net, lambda _, b: _eliminate(mass, b), symmetric=True
    )


def _acceleration(model, armature, damping):
    n, sincos = model.nv, _make_sincos(np.float64, jnp.rint)
    axes = []
    for joint in list(model.joints)[1:]:
        data = joint.createData()
        joint.calc(data, np.zeros(n))
        axes.append(np.ravel(data.S)[3:])
    placements, bodies = list(model.jointPlacements)[1:], list(model.inertias)[1:]
    fixed = np.array([placement.rotation for placement in placements])
    along = np.array([np.outer(axis, axis) for axis in axes])
    skews = np.array([np.cross(np.eye(3), axis) for axis in axes])
    turns = [x[..., None] for x in (fixed @ along, fixed - fixed @ along, fixed @ skews)]
    offsets = np.array([placement.translation for placement in placements])[..., None]
    axes = np.transpose(axes)[..., None]
    masses = np.array([body.mass for body in bodies])[:, None]
    centres = np.transpose([body.lever for body in bodies])[..., None]
    inertias = np.transpose([body.inertia for body in bodies], (1, 2, 0))[..., None]
    before = np.tri(n)

    def outward(x):
        return jnp.einsum("ij,...jb->...ib", before, x)

    def inward(x):
        return jnp.einsum("ji,...jb->...ib", before, x)

    def place(frame, link):
        after = _product(frame[0], link[0]), frame[1] + _apply(frame[0], link[1])
        return after, after

    def accelerate(q, v, torque):
        sin, cos = (x[:, None, None] for x in sincos(q))
        base = np.eye(3)[..., None] + 0 * q[0], np.zeros((3, 1)) * q[0]
        local = turns[0] + cos * turns[1] + sin * turns[2]
        rotation, origin = (
            jnp.moveaxis(x, 0, -2) for x in jax.lax.scan(place, base, (local, offsets))[1]
        )
        z, centre = _apply(rotation, axes), origin + _apply(rotation, centres)
        sweep, moment = _cross(origin, z), masses * centre
        inertia = _product(_product(rotation, inertias), rotation.swapaxes(0, 1))
        inertia += np.eye(3)[..., None, None] * (moment * centre).sum(0) - moment[:, None] * centre

        def momentum(mass, moment, inertia, w, u):
            return _apply(inertia, w) + _cross(moment, u), mass * u - _cross(moment, w)

        w, u = outward(jnp.stack([z, sweep]) * v)
        rates = outward(jnp.stack([_cross(w, z), _cross(w, sweep) + _cross(u, z)]) * v)
        lift = rates[1] - model.gravity.linear[:, None, None]
        turning, moving = momentum(masses, moment, inertia, w, u)
        couple, force = momentum(masses, moment, inertia, rates[0], lift)
        couple, force = inward(
            jnp.stack([couple + _cross(w, turning) + _cross(u, moving), force + _cross(w, moving)])
        )
        net = torque - damping * v - (z * couple + sweep * force).sum(0)
        couple, force = momentum(before.T @ masses, inward(moment), inward(inertia), z, sweep)
        lower = sum(couple[k, :, None] * z[k] + force[k, :, None] * sweep[k] for k in range(3))
        mass = jnp.where(before[..., None] > 0, lower, lower.swapaxes(0, 1))
        return _solve(mass + armature * np.eye(n)[..., None], net)

    return accelerate


def jax_gradient(path, joint_names, armature, damping, dt):
    """The gradient of sum(cotangent * positions) in the torques, for RK4 from rest."""
    accelerate = _acceleration(pinocchio_model(path, joint_names), armature, damping)
    stages = dt * np.array([[0, 1 / 6], [0.5, 1 / 3], [0.5, 1 / 3], [1, 1 / 6]])

    def step(x, u):
        def stage(carry, shares):
            y = x + shares[0] * carry[0]
            rate = jnp.stack([y[1], accelerate(y[0], y[1], u)])
            return (rate, carry[1] + shares[1] * rate), None

        after = jax.lax.scan(stage, (jnp.zeros_like(x), x), stages)[0][1]
        return after, after[0]

    def loss(torques, q0, cotangent):
        start = jnp.stack([q0.T, jnp.zeros_like(q0.T)])
        path = jax.lax.scan(jax.checkpoint(step), start, torques.transpose(1, 2, 0))[1]
        return jnp.vdot(path, cotangent[:, 1:].transpose(1, 2, 0))

    gradient = jax.jit(jax.grad(loss))
    return lambda q0, torques, cotangent: np.asarray(gradient(torques, q0, cotangent))
