"""Rollouts, gradients and muscles against their peers, on one core and each instruction set.

    python bench/rollouts.py [--release FOLDER] [--sets avx512 avx2] [--parts robots ...]

FOLDER holds an earlier gar to compare with, as `pip install --target FOLDER` leaves it. On AVX2,
Numba, JAX, PyTorch and the C compiler are held to AVX2 as well.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from peers import robot, two_link
from timing import race, require_agreement, table

import gar

DT, STEPS = 0.007, 100
DRIVES = {"armature": 0.1, "damping": 1.0}
AVX2_PEERS = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "XLA_FLAGS": f"{two_link.XLA_FLAGS} --xla_cpu_max_isa=AVX2",
}
quick_race = partial(race, seconds=0.3)


def import_release(folder):
    """The gar in `folder`, beside the one that is already imported."""

    def unload():
        return {name: sys.modules.pop(name) for name in list(sys.modules) if is_gar(name)}

    def is_gar(name):
        return name.partition(".")[0] == "gar"

    ours, finders = unload(), sys.meta_path[:]
    sys.meta_path[:] = [finder for finder in finders if isinstance(finder, type)]  # no editables
    sys.path.insert(0, folder)
    release = importlib.import_module("gar")
    if not Path(release.__file__).resolve().is_relative_to(Path(folder).resolve()):
        raise SystemExit(f"{folder} holds no gar")
    # Its URDF reader is imported on first use, so its robots are built now.
    arms = {name: load_robot(release, name) for name in robot.ARMS}
    arms |= {"two-link": release.TwoLinkArm(), "muscles": release.MuscleArm()}
    unload()
    sys.modules.update(ours)
    sys.meta_path[:] = finders
    sys.path.remove(folder)
    return arms


def load_robot(package, name, **options):
    file, tip = robot.ARMS[name]
    return package.Robot.from_urdf(robot.urdf_path(file), tip, **DRIVES | {"friction": 0} | options)


def peer_arguments(name, arm):
    return robot.urdf_path(robot.ARMS[name][0]), arm.joint_names, *DRIVES.values()


def robot_inputs(arm, batch):
    rng = np.random.default_rng(0)
    q0 = arm.home + rng.uniform(-0.5, 0.5, (batch, arm.n_joints))
    holding = arm.inverse_dynamics(q0, 0 * q0, 0 * q0)[:, None]
    return q0, holding + rng.normal(0, 2, (batch, STEPS, arm.n_joints))


def rolling(arm, *inputs, **options):
    return partial(arm.rollout, *inputs, workers=1, **options)


def compare(ours, peers, limit, columns, steps):
    """gar's ns a step, then each column's time over gar's, once their answers agree."""
    expected = ours()
    for name, call in peers.items():
        answer = call()
        require_agreement(name, np.abs(answer - expected[:, -answer.shape[1] :]).max(), limit)
    own, *times = quick_race(ours, *peers.values())
    ratios = {name: time / own for name, time in zip(peers, times, strict=True)}
    return own / steps * 1e9, *(ratios.get(name, "") for name in columns)


def two_link_arm(release):
    arm, columns = (
        gar.TwoLinkArm(),
        ["Numba", "JAX", "NumPy", "MuJoCo"] + ["Release"] * bool(release),
    )
    row = table(
        "Two-link arm; each peer's time over gar's", "Type", "Batch", "gar, ns a step", *columns
    )
    for real, limit in (np.float64, 1e-10), (np.float32, 1e-3):
        for batch in 1, 64, 4096, 65536:
            inputs = *(x.astype(real) for x in two_link.make_inputs(batch)), DT
            names = ["Numba", "JAX"] + ["NumPy"] * (batch <= 4096)
            names += ["MuJoCo"] * (real is np.float64 and batch <= 64)
            peers = {x: partial(getattr(two_link, f"{x.lower()}_rollout"), *inputs) for x in names}
            if release:
                peers["Release"] = rolling(release["two-link"], *inputs)
            row(
                real.__name__,
                batch,
                *compare(rolling(arm, *inputs), peers, limit, columns, batch * STEPS),
            )

    q0, torques = two_link.make_inputs(65536)
    one, two = (partial(arm.rollout, q0, torques, DT, workers=workers) for workers in (1, 2))
    require_agreement("Two workers", np.abs(one() - two()).max(), 0)
    tracemalloc.start()
    size = two().nbytes
    extra = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    first, second = quick_race(one, two)
    print(
        f"\nBatch 65536: two workers {first / second:.2f}x; peak memory {extra / size:.3f} outputs"
    )


def robots(release):
    from peers import generated

    columns = ["CasADi's C", "MuJoCo", "Pinocchio"] + ["Release"] * bool(release)
    row = table(
        "URDF arms; each peer's time over gar's", "Arm", "Batch", "gar, ns a step", *columns
    )
    flags = ["-march=native", *["-mno-avx512f"] * (gar.INSTRUCTION_SET == "avx2")]
    for name in robot.ARMS:
        arm = load_robot(gar, name)
        arguments = peer_arguments(name, arm)
        builders = robot.mujoco_rollout, robot.pinocchio_rollout
        others = [generated.casadi_rollout(*arguments, 0.01, flags)]
        others += [build(*arguments) for build in builders]
        for batch in 1, 256:
            inputs = *robot_inputs(arm, batch), 0.01
            peers = {x: partial(peer, *inputs) for x, peer in zip(columns, others, strict=False)}
            if release:
                peers["Release"] = rolling(release[name], *inputs)
            row(name, batch, *compare(rolling(arm, *inputs), peers, 1e-9, columns, batch * STEPS))


def trees(_):
    import pinocchio

    row = table("Trees, batch 256; MuJoCo's time over gar's", "Robot", "gar, ns a step", "MuJoCo")
    for name, (file, tip) in robot.TREES.items():
        arguments = (
            robot.urdf_path(file),
            gar.Robot.from_urdf(robot.urdf_path(file), tip).joint_names,
        )
        arguments += tuple(DRIVES.values())
        # The very model that MuJoCo simulates, since it mends the Allegro hand's inertias.
        arm = gar.Robot.from_mjcf(robot.mujoco_model(*arguments))
        peer = robot.mujoco_rollout(arguments[0], arm.joint_names, *DRIVES.values())
        inputs = *robot_inputs(arm, 256), 0.01
        times = compare(
            rolling(arm, *inputs), {"MuJoCo": partial(peer, *inputs)}, 1e-9, ["MuJoCo"], 256 * STEPS
        )
        row(f"{name}, {arm.n_joints} joints", *times)

    arm = load_robot(gar, "UR5")
    model = robot.pinocchio_model(*peer_arguments("UR5", arm)[:2])
    data, log = model.createData(), np.random.default_rng(0).normal(size=(3, 15_000, 6))

    def theirs():
        out = np.empty((log.shape[1], 6, 60))
        for i, state in enumerate(zip(*log, strict=True)):
            out[i] = pinocchio.computeJointTorqueRegressor(model, data, *state)
        return out

    require_agreement("Pinocchio", np.abs(arm.regressor(*log) - theirs()).max(), 1e-10)
    own, peer = quick_race(partial(arm.regressor, *log), theirs)
    print(
        f"\nThe UR5's regressor on 15,000 samples: {own / 15e3 * 1e9:.0f} ns each; "
        f"Pinocchio takes {peer / own:.1f} times as long"
    )


def gradients(_):
    from peers import jax_robot

    arm = load_robot(gar, "Panda")
    arguments = peer_arguments("Panda", arm)
    q0, torques = robot_inputs(arm, 64)
    cotangent = np.random.default_rng(1).normal(size=(64, STEPS + 1, 7))

    def ours():
        return arm.rollout_vjp(q0, torques, 0.01, workers=1)[1](cotangent).commands

    theirs = partial(jax_robot.jax_gradient(*arguments, 0.01), q0, torques, cotangent)
    require_agreement("jax.grad", np.abs(ours() - theirs()).max(), 1e-9)
    step = 1e-5 * np.random.default_rng(2).normal(size=torques.shape)
    change = arm.rollout(q0, torques + step, 0.01) - arm.rollout(q0, torques - step, 0.01)
    gap = abs(np.vdot(cotangent, change) / np.vdot(ours(), 2 * step) - 1)
    own, plain, jax = race(ours, rolling(arm, q0, torques, 0.01), theirs, seconds=0.3, rounds=2)
    row = table("Derivatives of the Panda, batch 64", "What", "gar, ns a step", "Compared")
    row(
        "`rollout_vjp` and its pullback",
        own / 64 / STEPS * 1e9,
        f"{own / plain:.1f} rollouts; `jax.grad` takes {jax / own:.0f} times as long; "
        f"relative gap to central differences {gap:.0e}",
    )
    names = "masses", "centres", "inertias", "damping", "payload"
    pullbacks = [
        arm.rollout_vjp(q0, torques, 0.01, parameters=x, workers=1)[1]
        for x in ((), names, (*names, "friction"))
    ]
    bare, some, every = quick_race(*(partial(x, cotangent) for x in pullbacks))
    row(
        "The pullback with parameters",
        some / 64 / STEPS * 1e9,
        f"{some / bare:.2f} plain pullbacks, or {every / bare:.2f} with a friction that is zero",
    )
    state = q0, cotangent[:, 0].copy(), torques[:, 0].copy(), 0.01
    linearise = partial(arm.linearise, *state, workers=1)
    whole, calls = (partial(peer, *state) for peer in robot.pinocchio_linearise(*arguments))
    require_agreement("Pinocchio", np.abs(np.concatenate(linearise(), -1) - whole()).max(), 1e-10)
    own, whole, calls = quick_race(linearise, whole, calls)
    row(
        "`linearise`",
        own / 64 * 1e9,
        f"Pinocchio takes {whole / own:.1f} times as long, "
        f"and its four calls alone {calls / own:.1f}",
    )


def options(release):
    batch, rng = 1024, np.random.default_rng(0)
    two, panda = gar.TwoLinkArm(), load_robot(gar, "Panda")
    reaches = gar.centre_out_tasks(two, batch, steps=STEPS, dt=DT).targets
    speeds = np.gradient(reaches, DT, axis=1)
    states = reaches, speeds, np.gradient(speeds, DT, axis=1)

    def timed(build, plain, inputs, varied):
        d, scale = len(plain.tip(plain.home)), rng.uniform(0.9, 1.1, batch)
        own = {name: np.multiply.outer(scale, getattr(plain, name)) for name in varied}
        fields = {
            "A curl field": [[0, 13], [-13, 0]],
            "The 1994 field": [[-10.1, -11.2], [-11.2, 11.1]],
        }
        calls = {"Every parameter for each rollout": rolling(build(payload=scale, **own), *inputs)}
        for name, field in fields.items():
            arm = build(field=np.pad(field, (0, d - 2)))
            # The 1994 field throws an unguided two-link arm about, so it follows reaches.
            guided = (
                (reaches[:, 0], arm.inverse_dynamics(*states)[:, 1:].copy(), DT)
                if d == 2
                else inputs
            )
            calls[name] = rolling(arm, *guided)
        calls["`tip_force`"] = rolling(plain, *inputs, tip_force=rng.normal(size=(batch, STEPS, d)))
        calls["Delayed feedback"] = rolling(build(feedback=(5, 0.5), feedback_delay=0.02), *inputs)
        calls["Noise"] = rolling(build(noise=0.1), *inputs, seed=0)
        calls["Stops"] = rolling(build(stops=True), *inputs)
        if d == 3:
            calls["Friction"] = rolling(build(friction=1.0), *inputs)
        q = plain.rollout(*inputs)
        calls["`tip` of the positions"] = partial(plain.tip, q)
        calls["The same in float32"] = partial(plain.tip, q.astype(np.float32))
        base, *times = quick_race(rolling(plain, *inputs), *calls.values())
        ratios = {name: time / base for name, time in zip(calls, times, strict=True)}
        if release:
            old = release["two-link" if d == 2 else "Panda"]
            times = quick_race(rolling(plain, *inputs), partial(old.tip, q))
            ratios["The release's `tip`"] = times[1] / times[0]
        return ratios

    shared = ["masses", "centres", "inertias", "damping"]
    first = timed(gar.TwoLinkArm, two, (*two_link.make_inputs(batch), DT), [*shared, "lengths"])
    second = timed(
        partial(load_robot, gar, "Panda"),
        panda,
        (*robot_inputs(panda, batch), 0.01),
        [*shared, "origins", "armature"],
    )
    row = table("Time over a plain float64 rollout's, batch 1024", "Option", "Two-link", "Panda")
    for name, ratio in second.items():
        row(name, first.get(name, ""), ratio)


def muscles(release):
    from peers import muscles as peer

    arm, rng = gar.MuscleArm(stops=False), np.random.default_rng(0)
    methods = {"MotorNet, Euler": "euler", "MotorNet, RK4": "rk4"}
    row = table(
        "Six muscles; each peer's time over gar's",
        "Batch",
        "gar, ns a step",
        "Numba",
        *methods,
        "gar with stops",
        *["Release"] * bool(release),
    )
    for batch in 64, 1024:
        inputs = (
            arm.home + rng.uniform(-0.5, 0.5, (batch, 2)),
            rng.uniform(0, 0.3, (batch, STEPS, 6)),
            0.01,
        )
        ours, numba = rolling(arm, *inputs), {"Numba": partial(peer.numba_rollout, *inputs)}
        others = [partial(peer.motornet_rollout(0.01, x), *inputs) for x in methods.values()]
        others.append(rolling(gar.MuscleArm(), *inputs))
        if release:
            others.append(rolling(release["muscles"], *inputs))
        own, *times = quick_race(ours, *others)
        row(
            batch,
            *compare(ours, numba, 1e-9, numba, batch * STEPS),
            *(time / own for time in times),
        )


PARTS = {part.__name__: part for part in (two_link_arm, robots, trees, gradients, options, muscles)}


def main():
    usable = [name for name in gar._core.instruction_sets() if name != "portable"] or ["portable"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", metavar="FOLDER")
    parser.add_argument("--sets", nargs="+", default=usable)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    given = parser.parse_args()
    if given.sets == [os.environ.get("GAR_INSTRUCTION_SET")]:
        print(f"\n### {gar.INSTRUCTION_SET}")
        release = given.release and import_release(given.release)
        for part in given.parts:
            PARTS[part](release)
        return
    for name in given.sets:
        environment = os.environ | {"GAR_INSTRUCTION_SET": name}
        environment |= AVX2_PEERS if name == "avx2" else {}
        command = [sys.executable, __file__, *sys.argv[1:], "--sets", name]
        subprocess.run(command, check=True, env=environment)


if __name__ == "__main__":
    main()
