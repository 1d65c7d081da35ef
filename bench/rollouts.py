"""Batched rollouts against NumPy, Numba, JAX, MuJoCo and Pinocchio."""

import tracemalloc
from functools import partial

import numpy as np
from peers import robot, two_link
from timing import race, require_agreement, table

import gar

DT = 0.007


def two_link_arm():
    arm = gar.TwoLinkArm()
    peers = {
        name: getattr(two_link, f"{name.lower()}_rollout")
        for name in ("Numba", "JAX", "NumPy", "MuJoCo")
    }
    row = table(
        "Two-link arm, one core; each peer's time over gar's",
        "Type",
        "Batch",
        "gar, ns a step",
        *peers,
    )
    for real, limit in (np.float64, 1e-10), (np.float32, 1e-3):
        for batch in 1, 64, 4096, 65536:
            q0, torques = (x.astype(real) for x in two_link.make_inputs(batch))
            ours = partial(arm.rollout, q0, torques, DT, workers=1)
            calls = {name: partial(peer, q0, torques, DT) for name, peer in peers.items()}
            if real is np.float32 or batch > 4096:
                del calls["MuJoCo"]
            for name, call in calls.items():
                require_agreement(name, np.abs(call() - ours()[:, 1:]).max(), limit)
            own, *times = race(ours, *calls.values(), seconds=0.6)
            ratios = [time / own for time in times] + [""] * (len(peers) - len(calls))
            row(real.__name__, batch, own / batch * 1e7, *ratios)

    q0, torques = two_link.make_inputs(65536)
    one, two = (partial(arm.rollout, q0, torques, DT, workers=workers) for workers in (1, 2))
    require_agreement("Two workers", np.abs(one() - two()).max(), 0)
    tracemalloc.start()
    size = two().nbytes
    extra = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    first, second = race(one, two)
    print(
        f"\nBatch 65536: two workers {first / second:.2f}x; peak memory {extra / size:.3f} outputs"
    )


def urdf_arms():
    row = table(
        "URDF arms, float64, one core; each peer's time over gar's",
        "Arm",
        "Batch",
        "gar, ns a step",
        "MuJoCo",
        "Pinocchio",
        "Gap to MuJoCo, rad",
    )
    for name, (file, tip) in robot.ARMS.items():
        path = robot.urdf_path(file)
        arm = gar.Robot.from_urdf(path, tip, armature=0.1, damping=1.0, friction=0.0)
        peers = [
            build(path, arm.joint_names, 0.1, 1.0)
            for build in (robot.mujoco_rollout, robot.pinocchio_rollout)
        ]
        for batch in 1, 1024:
            rng = np.random.default_rng(0)
            q0 = arm.home + rng.uniform(-0.5, 0.5, (batch, arm.n_joints))
            torques = arm.inverse_dynamics(q0, 0 * q0, 0 * q0)[:, None]
            torques = torques + rng.normal(0, 2, (batch, 100, arm.n_joints))
            ours = partial(arm.rollout, q0, torques, 0.01, workers=1)
            calls = [partial(peer, q0, torques, 0.01) for peer in peers]
            gaps = [np.abs(call() - ours()).max() for call in calls]
            require_agreement(f"A peer on the {name}", max(gaps), 1e-7)
            own, *times = race(ours, *calls)
            row(name, batch, own / batch * 1e7, *(time / own for time in times), f"{gaps[0]:.0e}")


def main():
    print(f"Instruction set: {gar.INSTRUCTION_SET}")
    two_link_arm()
    urdf_arms()


if __name__ == "__main__":
    main()
