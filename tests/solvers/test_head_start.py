"""An approximate plant as a head start, and plants that gar must feel out for itself."""

import numpy as np
import pytest
from helpers import BlackBox, load_arm
from scipy.signal import lfilter

import gar


def identified_panda(seed):
    """A Panda with wrong masses and a payload, and what 30 s of its noisy log identify."""
    rng, file = np.random.default_rng(seed), load_arm("Panda", armature=0.1, damping=0.5)
    true = file.replace(masses=file.masses * rng.uniform(0.8, 1.25, 7)).with_payload(1.0)
    angles = np.outer(np.arange(3001) * 0.01, 0.21 * np.arange(1, 13))[:, :, None]
    q = file.home + 0.12 * np.sin(angles + rng.uniform(0, 6, (12, 7))).sum(axis=1)
    v = np.gradient(q, 0.01, axis=0)
    u = true.inverse_dynamics(q, v, np.gradient(v, 0.01, axis=0))
    u = (u[1:] + u[:-1]) / 2
    noisy = u + 0.02 * u.std(axis=0) * rng.normal(size=u.shape), q + rng.normal(0, 2e-5, q.shape)
    return true, gar.identify(file, *noisy, 0.01)


@pytest.mark.parametrize("seed", [20, 21])
def test_an_identified_robot_lets_a_bare_arm_solve_its_first_movement(seed, tmp_path):
    true, found = identified_panda(seed)
    task = gar.random_tasks(true, 1, seed=seed)
    search = gar.Search(task, torque_limit=true.torque_limit, kinematics=true, model=found)
    path = task.targets[0]
    while not search.done:
        trial = search.ask()
        q = true.rollout(trial.q0, trial.commands, trial.dt)
        assert np.abs(q - q.clip(path.min(axis=0), path.max(axis=0))).max() < 0.2
        assert (np.abs(np.diff(q, axis=1)) <= 1.05 * true.velocity_limit * task.dt).all()
        search.save(tmp_path / "search.npz")
        search = gar.Search.load(tmp_path / "search.npz")
        search.tell(q)
    assert search.result().converged.all()
    assert search.trials[0] <= 5


def test_a_model_of_any_kind_saves_a_learner_trials(arm, tasks):
    rough = BlackBox(arm.with_payload(0.4))
    with_it, without = (
        gar.Learner(BlackBox(arm.with_payload(0.5)), torque_limit=20, model=model).solve(tasks[0])
        for model in (rough, None)
    )
    assert with_it.converged.all()
    assert with_it.trials[0] < without.trials[0]


def test_the_rollout_of_an_arm_with_no_controller_is_a_plain_function(arm, tasks):
    plant = gar.FunctionPlant(arm.rollout, torque_limit=20)
    assert gar.Learner(plant).solve(tasks[0]).converged.all()


def test_a_spring_that_is_let_go_is_not_taken_to_answer_a_faint_probe():
    plant = gar.LinearPlant([1.0, 0.5], damping=0.4, stiffness=[[8.0, -4.0], [-4.0, 4.0]])
    tasks = gar.random_tasks(plant, 2, seed=3, steps=40, duration=1.0)
    assert gar.Learner(plant).solve(tasks).converged.all()


def test_a_joint_that_sticks_is_not_flung_when_it_breaks_away():
    def joint(q0, torques, dt):
        q, v, path, h = q0[0], 0.0, [q0], dt / 5
        for u in np.repeat(torques[:, 0], 5).tolist():
            if v or abs(u) > 1.3:
                w = v + h * (u - np.sign(v or u) - 0.1 * v) / 0.1
                v = 0.0 if w * v < 0 else w
            path.append([q := q + h * v])
        return path[::5]

    plant = gar.FunctionPlant(joint, torque_limit=12.0)
    library = gar.Learner(plant).fit(gar.random_tasks(plant, 30, seed=2, centre=[0.0])).library
    result = gar.solve(plant, gar.random_tasks(plant, 20, seed=3, centre=[0.0]), library)
    assert result.converged.sum() >= 17


def test_thirty_two_servos_are_learned():
    def servos(q0, setpoints, dt):
        return q0 + lfilter([0.3], [1, -0.7], setpoints - q0, axis=0)

    plant = gar.FunctionPlant(servos, command="position", limits=gar.Limits(command=(-2, 2)))
    task = gar.random_tasks(plant, 1, seed=0, centre=np.zeros(32), steps=40, duration=1.0)
    assert gar.Learner(plant).solve(task, tol=2e-3, max_trials=6).converged.all()


def test_an_override_of_an_arms_rollout_is_not_taken_for_a_simulation(library, tasks):
    class Wired(gar.TwoLinkArm):
        def rollout(self, q0, torques, dt):
            lengths.append(np.shape(torques)[-2])
            return super().rollout(q0, torques, dt)

    lengths = []
    assert gar.solve(Wired(), tasks[0], library).converged.all()
    assert lengths[0] < tasks.steps[0]


def test_probes_find_the_command_that_holds_a_leaking_tank():
    def tank(q0, volts, dt):
        return (
            0.5
            + (q0 - 0.5) * 0.97 ** np.arange(1, len(volts) + 1)[:, None]
            + lfilter([0.003], [1, -0.97], volts - 5, axis=0)
        )

    plant = gar.FunctionPlant(tank, command="signal", limits=gar.Limits(command=(0, 12)))
    learner = gar.Learner(plant)
    path = 0.55 - 0.05 * np.cos(np.linspace(0, np.pi, 101))[:, None]
    assert learner.solve(gar.Tasks(path, 1.0), tol=1e-3).converged.all()
    last = [record for record in learner.library.log if record.role == "probe"][-1]
    assert last.commands.mean() == pytest.approx(5, abs=0.5)
