"""Closed loops and single states against their peers, on one core.

    python bench/stepping.py [--release FOLDER] [--parts jax_policy torch_policy small_calls]

FOLDER holds an earlier gar, whose rollout of one command is what a step is compared with.
"""

import argparse
import os
from functools import partial

import numpy as np
from peers import robot, two_link
from rollouts import import_release, load_robot, peer_arguments
from timing import race, require_agreement, table

import gar

os.environ["XLA_FLAGS"] = two_link.XLA_FLAGS


def shown(state):
    return state.q, state.v, state.activations, state.tip


def jax_policy(_):
    import jax
    from peers import policy

    row = table(
        "A training iteration in JAX; each peer's time over gar's",
        *("Batch", "gar, ms", "Plain JAX, RK4", "Plain JAX, Euler"),
    )
    arm = gar.MuscleArm(stops=False)  # as the peers are
    ours = partial(gar.autodiff.jax_step, arm, dt=policy.DT)
    for batch in 32, 1024:
        weights, q0, goals = policy.problem(batch)

        def iteration(carry, *functions, weights=weights, goals=goals):
            gradient = jax.jit(jax.grad(lambda w, start: policy.loss(w, start, goals, *functions)))
            carry = jax.device_put(carry)
            return lambda: jax.block_until_ready(gradient(weights, carry))

        calls = [iteration(arm.initial_state(q0), ours, shown)]
        calls += [iteration(policy.start(q0), x) for x in (policy.rk4_step, policy.euler_step)]
        found, expected, _ = (call()["again"] for call in calls)
        require_agreement("Plain JAX", np.abs(found - expected).max() / np.abs(found).max(), 1e-2)
        own, *times = race(*calls)
        row(batch, 1e3 * own, *(time / own for time in times))


def torch_policy(_):
    import torch
    from peers import policy, torch_policy

    torch.set_num_threads(1)
    row = table(
        "A training iteration in PyTorch; each peer's time over gar's",
        *("Batch", "gar, ms", "MotorNet, Euler", "MotorNet, RK4", "The network alone"),
    )
    arm = gar.MuscleArm()
    ours = partial(gar.autodiff.torch_step, arm, dt=policy.DT)
    for batch in (32,):
        weights, q0, goals = torch_policy.problem(batch)
        start = arm.initial_state(q0)
        start = start._make(map(torch.from_numpy, start))
        plants = [(lambda start=start: start, ours, shown)]
        plants += [torch_policy.motornet_plant(q0, method) for method in ("euler", "rk4")]
        plants += [torch_policy.no_plant(q0)]
        own, *times = race(*(partial(torch_policy.iteration, weights, goals, *x) for x in plants))
        row(batch, 1e3 * own, *(time / own for time in times))


def repeated(function, *arguments, count=200, **options):
    call = partial(function, *arguments, **options)

    def run():
        for _ in range(count):
            call()

    return run


def small_calls(release):
    import pinocchio as pin

    row = table("One state of the Panda", "Call", "gar, µs", "Over Pinocchio's time")
    arm = load_robot(gar, "Panda")
    model = robot.pinocchio_model(*peer_arguments("Panda", arm)[:2])
    data, frame = model.createData(), model.getFrameId(robot.ARMS["Panda"][1])
    state = q, _, _ = tuple(np.random.default_rng(0).normal(size=(3, 7)))
    pairs = {
        "forward_dynamics": (state, pin.aba, state),
        "inverse_dynamics": (state, pin.rnea, state),
        "mass_matrix": ([q], pin.crba, [q]),
        "jacobian": ([q], pin.computeFrameJacobian, [q, frame, pin.LOCAL_WORLD_ALIGNED]),
        "tip": ([q], pin.forwardKinematics, [q]),
    }
    for name, (ours, function, theirs) in pairs.items():
        calls = repeated(getattr(arm, name), *ours), repeated(function, model, data, *theirs)
        own, peer = race(*calls, seconds=0.3)
        row(f"`{name}`", own / 200 * 1e6, own / peer)

    batches, arms = (1, 32, 1024), {"two-link": gar.TwoLinkArm(), "Panda": arm}
    arms["muscles"] = gar.MuscleArm()
    row = table(
        "`step`, in µs" + " (and over the release's rollout of one command)" * bool(release),
        *("Arm", *(f"Batch {batch}" for batch in batches)),
    )
    for name, arm in arms.items():
        cells = []
        for batch in batches:
            state, count = arm.initial_state(np.tile(arm.home, (batch, 1))), 200 // batch + 1
            u, more = np.full((batch, 6 if name == "muscles" else arm.n_joints), 0.1), {}
            if name == "muscles":
                more = {"a0": state.activations, "activations": True}
            calls = [repeated(arm.step, state, u, 0.01, count=count)]
            if release:
                more |= {"v0": state.v, "velocities": True, "workers": 1, "count": count}
                calls.append(repeated(release[name].rollout, state.q, u[:, None], 0.01, **more))
            own, *old = race(*calls, seconds=0.3)
            cells.append(f"{own / count * 1e6:.3g}" + "".join(f" ({own / x:.2f})" for x in old))
        row(name, *cells)


PARTS = {part.__name__: part for part in (jax_policy, torch_policy, small_calls)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", metavar="FOLDER")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    given = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):  # XLA would use every core
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    release = given.release and import_release(given.release)
    for part in given.parts:
        PARTS[part](release)


if __name__ == "__main__":
    main()
