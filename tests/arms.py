"""Random chains, and plain NumPy twins of the simulator's parts."""

import dataclasses

import numpy as np
from scipy.spatial.transform import Rotation

import gar
from gar.plants.rigid.links import Body, Link, Mimic, Tips, translation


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


def random_tree(rng, kinds, parents, mimics=None, **options):
    """A robot with a tip at the end of each branch, the last first."""
    links = [
        dataclasses.replace(link, parent=parent, mimic=(mimics or {}).get(j))
        for j, (link, parent) in enumerate(zip(random_links(rng, kinds), parents, strict=True))
    ]
    ends = tuple(j for j in reversed(range(len(links))) if j not in parents)
    frames = np.array([link.pose for link in random_links(rng, "r" * len(ends))])
    return gar.Robot(links, Tips(tuple(f"t{j}" for j in ends), ends, frames), **options)


def every_option(name, steps):
    """An arm with all that it can have, for three rollouts, and inputs that meet its stops."""
    rng, d = np.random.default_rng(0), 3 if name == "tree" else 2
    options = {"payload": [0, 0.5, 1], "noise": 0.1, "anchor": rng.normal(0, 0.3, d)}
    options |= {"field": rng.normal(0, 2, (d, d)), "stiffness": rng.normal(0, 20, (d, d))}
    control = {"feedback": (20, 1), "feedback_delay": 0.023}
    if name == "tree":
        options |= control | {
            "friction": 0.5,
            "damping": 0.1,
            "armature": 0.05,
            "stops": (-0.2, 0.2),
        }
        parents, mimics = [-1, 0, 1, 0, -1, 4, 5, 4, 7], {3: Mimic("j6", -0.6, 0.1)}
        arm = random_tree(rng, "rrprrprrr", parents, mimics, **options)
    else:
        arm = (
            gar.MuscleArm(**options)
            if name == "muscles"
            else gar.TwoLinkArm(stops=True, **options | control)
        )
    n = arm.n_joints
    q0 = arm.joint_limits[1] - rng.uniform(0, 0.03, (3, n))
    given = {"q0": q0, "v0": rng.normal(0.5, 1, (3, n)), "tip_force": rng.normal(size=(steps, d))}
    if name == "muscles":
        return arm, given | {"commands": rng.uniform(0.05, 0.5, (3, steps, 6))}
    given["reference"] = q0[0] + rng.normal(0, 0.01, (steps + 1, n))
    return arm, given | {"commands": rng.normal(0, 3, (3, steps, n))}


def stepped(arm, step, dt, q0, v0, commands, tip_force, reference=None):
    """Every state of a rollout that is taken by `step`."""
    states = [arm.initial_state(q0, v0, seed=3)]
    for t, force in enumerate(tip_force):
        rows = None if reference is None else reference[t : t + 2]
        states.append(step(states[-1], commands[:, t], dt, rows, force))
    return states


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
