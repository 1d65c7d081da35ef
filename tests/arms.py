"""Random chains, and plain NumPy twins of the simulator's parts."""

import numpy as np
from scipy.spatial.transform import Rotation

from gar.plants.rigid.links import Body, Link, translation


def random_links(rng, kinds):
    """A link for each letter: r turns and p slides."""
    links = []
    for j, kind in enumerate(kinds):
        pose, centre = translation(rng.uniform(-0.3, 0.3, (2, 3)))
        pose[:3, :3], centre[:3, :3] = Rotation.from_rotvec(rng.normal(size=(2, 3))).as_matrix()
        body = Body(rng.uniform(1, 3), inertia=np.diag(rng.uniform(0.1, 0.2, 3))).placed(centre)
        joint_type = "prismatic" if kind == "p" else "revolute"
        links.append(Link(f"l{j}", f"j{j}", joint_type, pose, rng.normal(size=3), body))
    return links


def rk4_step(rate, x, dt):
    a = rate(x)
    b = rate(x + dt / 2 * a)
    c = rate(x + dt / 2 * b)
    return x + dt / 6 * (a + 2 * b + 2 * c + rate(x + dt * c))


def rk4(accelerate, q0, v0, steps, dt):
    """(B, T + 1, n) positions under ``accelerate(q, v, step)``."""
    states = [np.array([q0, v0])]
    for t in range(steps):
        states.append(rk4_step(lambda x, t=t: np.array([x[1], accelerate(*x, t)]), states[-1], dt))
    return np.array(states)[:, 0].swapaxes(0, 1)


def two_link_acceleration(arm, q, v, torques, force=0.0):
    """The textbook equations, in joint angles, for (B, 2) arrays."""
    (l1, l2), m2, s2, (i1, i2) = arm.lengths, arm.masses[1], arm.centres[1], arm.inertias
    g, h = m2 * l1 * s2 * np.cos(q[:, 1]), m2 * l1 * s2 * np.sin(q[:, 1])
    mass = np.array([[i1 + i2 + m2 * l1**2 + 2 * g, i2 + g], [i2 + g, i2 + 0 * g]]).T
    coriolis = np.array([-h * v[:, 1] * (2 * v[:, 0] + v[:, 1]), h * v[:, 0] ** 2]).T
    upper, lower = l1 * np.exp(1j * q[:, 0]), l2 * np.exp(1j * q.sum(axis=1))
    columns = 1j * np.array([upper + lower, lower]).T
    jacobian = np.stack([columns.real, columns.imag], axis=1)
    field = np.zeros((2, 2)) if arm.field is None else arm.field
    force = force + np.einsum("ij,bjk,bk->bi", field, jacobian, v)
    net = torques + np.einsum("bij,bi->bj", jacobian, force) - coriolis - v @ arm.damping.T
    return np.linalg.solve(mass, net[..., None])[..., 0]
