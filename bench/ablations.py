"""What each mechanism of the default method earns: one scenario with it, and without."""

import contextlib
import functools
from typing import NamedTuple
from unittest import mock

import numpy as np
from peers import robot
from peers.held_out import HELD_OUT
from peers.rigs import RIGS
from peers.tuning import TUNING
from timing import table

import gar
from gar.models import actuator, fitting, terms
from gar.models import settings as fit
from gar.solvers.newton import caution, evidence, learning
from gar.solvers.newton import settings as step

FIELD = [[-10.1, -11.2], [-11.2, 11.1]]  # N s/m: Shadmehr and Mussa-Ivaldi (1994)


class Outcome(NamedTuple):
    missed: int
    trials: int
    stray: float = np.nan  # of the rig's span

    def __str__(self):
        stray = "" if np.isnan(self.stray) else f", stray {self.stray:.2f}"
        return f"{self.trials} trials, {self.missed} missed{stray}"


def outcome(result):
    return Outcome(int((~result.converged).sum()), int(result.trials.sum()))


def on_rig(name, movements, seed=1):
    rig = (RIGS | TUNING | HELD_OUT)[name](seed=seed)
    learner, outcomes = gar.Learner(rig.plant()), []
    for path in rig.movements(movements, seed):
        rig.intended = path
        outcomes.append(outcome(learner.solve(gar.Tasks(path, rig.dt), tol=rig.tol)))
    missed, trials, _ = np.sum(outcomes, axis=0)
    return Outcome(int(missed), int(trials), max(record.stray for record in rig.log) / rig.span)


@functools.cache
def trained(name, count):
    arm = gar.TwoLinkArm()
    if name in robot.ARMS:
        file, tip = robot.ARMS[name]
        arm = gar.Robot.from_urdf(robot.urdf_path(file), tip)
    return arm, gar.Learner(arm).fit(gar.random_tasks(arm, count, seed=0)).library


def refitted(library):
    """A copy whose model is fitted afresh, under the settings now in force."""
    arrays = {k: np.array(x) for k, x in library.to_arrays().items() if not k.startswith("model.")}
    return gar.Library.from_arrays(arrays)


def falling_arm(name):
    arm, library = trained(name, 256)
    return outcome(gar.solve(arm, gar.random_tasks(arm, 20, seed=1), refitted(library)))


def with_payload():
    arm, library = trained("two-link", 100)
    return outcome(gar.solve(arm.with_payload(1.0), gar.random_tasks(arm, 40, seed=1), library))


def in_a_field(learning):
    arm, library = trained("two-link", 100)
    plant, tasks = gar.TwoLinkArm(field=FIELD), gar.centre_out_tasks(arm, 8)
    if not learning:
        return outcome(gar.solve(plant, tasks, library))
    outcomes = [outcome(gar.Learner(plant, library=library).solve(tasks[k])) for k in range(4)]
    return Outcome(*np.sum(outcomes, axis=0)[:2].astype(int))


def after_a_change():
    arm, library = trained("two-link", 100)
    learner = gar.Learner(arm.with_payload(1.0), library=library)
    return outcome(learner.solve(gar.random_tasks(arm, 10, seed=1)))


def on_muscles():
    arm = gar.MuscleArm()
    return outcome(gar.Learner(arm).solve(gar.random_tasks(arm, 6, seed=1)))


def setting(module, **values):
    return lambda: mock.patch.multiple(module, **values)


def replaced(owner, name, function):
    return lambda: mock.patch.object(owner, name, function)


def without_causal_mixing():
    kernel = evidence._core.steps.Steps

    class Whole:
        def __init__(self, *arguments):
            self.steps = kernel(*arguments)

        def take(self, *arguments):
            *others, causal, unstable = arguments
            return self.steps.take(*others, 0 * causal, 0 * unstable)

    return mock.patch.object(evidence._core.steps, "Steps", Whole)


@contextlib.contextmanager
def without_posture():
    with replaced(terms.Vocabulary, "products", lambda _: [])(), setting(fit, GROWN_GAIN=0)():
        yield


class WithoutRetries(fitting.Samples):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.retries = self.retries[:, :0]


def rig(name, movements, *seeds):
    def scenario():
        missed, trials, strays = np.transpose([on_rig(name, movements, seed) for seed in seeds])
        return Outcome(int(missed.sum()), int(trials.sum()), strays.max())

    return scenario, f"{len(seeds)} x {movements} movements of `{name}`"


FIELD_REACHES = functools.partial(in_a_field, False), "8 reaches in a force field"
FIRST_REACHES = functools.partial(in_a_field, True), "4 first reaches in a force field"
PANDA = functools.partial(falling_arm, "Panda"), "20 tasks, Panda under gravity, open loop"
UR5 = functools.partial(falling_arm, "UR5"), "20 tasks, UR5 under gravity, open loop"
PAYLOAD = with_payload, "40 tasks with an unknown 1 kg"
NEW_PAYLOAD = after_a_change, "10 tasks in turn with a new 1 kg"
MUSCLES = on_muscles, "6 reaches of `MuscleArm`"

# Each mechanism, a scenario that needs it, and how it is switched off.
MECHANISMS = {
    "Mixing of a task's trials": (FIELD_REACHES, setting(step, MEMORY=1)),
    "Causal mixing": (PANDA, without_causal_mixing),
    "A task's own correction": (PAYLOAD, setting(step, CORRECTION_PRIORS=(1e-12,) * 6)),
    "Grown terms": (UR5, setting(fit, GROWN_GAIN=0)),
    "Terms of posture": (rig("rigid", 7, 1), without_posture),
    "No posture where it earns little": (
        rig("stage", 7, 1, 2, 3),
        setting(fit, POSTURE_GAIN=(9, 9)),
    ),
    "Windows": (rig("stage", 7, 1, 2), setting(fit, NARROW_WINDOWS=(), WIDE_WINDOWS=())),
    "Friction and hysteresis": (
        rig("stage", 7, 1, 2),
        setting(fit, DIRECTION_CORNERS=(), HYSTERESIS_TRAVELS=()),
    ),
    "Differences between trials": (
        rig("stage", 7, 1, 2),
        replaced(fitting, "Samples", WithoutRetries),
    ),
    "Delay and lag": (rig("six_cables", 4, 1), setting(actuator, _CLEAR_GAIN=0)),
    "Dead zone": (rig("hydraulic", 7, 1, 2), setting(fit, DEAD_ZONE_GAIN=0)),
    "Harder pushes when nothing moves": (rig("hydraulic", 1, 5), setting(step, IDLE_SHARE=0)),
    "More probes when nothing moves": (rig("pneumatic", 2, 8), setting(step, IDLE_SHARE=0)),
    "Bracketing a one-sided hold": (
        rig("oven", 1, 2, 3, 5),
        replaced(learning, "pushes_one_way", lambda _: False),
    ),
    "Noise filter": (rig("noisy_open", 6, 1), setting(fit, NOISE_SHARE=1e9)),
    "A mixing that follows the movement": (MUSCLES, setting(fit, SLOPE_PRIOR=1e9)),
    "Slow release": (MUSCLES, setting(actuator, _RELEASES=(0,))),
    "Settled sharing": (rig("five_cables", 7, 1, 2, 3), setting(step, SETTLED_SHARING=0)),
    "Detection of a change": (NEW_PAYLOAD, setting(fit, CHANGE_EVIDENCE=np.inf)),
    "A founded model waits for the task's end": (FIRST_REACHES, setting(step, WELL_FOUNDED=np.inf)),
    "Steps from the trials alone": (rig("stiff_stage", 7, 1, 2), setting(step, ECHO_PROMISE=0)),
    "Shorter steps after a worse trial": (
        rig("stiction", 7, 1, 2),
        replaced(learning.StepLength, "shorten", lambda _, active, proposal: proposal),
    ),
    "Short trials": (
        rig("noisy_open", 7, 1, 2),
        replaced(caution.Caution, "horizon", lambda _, tasks, model, goal: goal.shape[1] - 1),
    ),
}


def main():
    row = table("What each mechanism earns", "Mechanism", "Scenario", "With it", "Without")
    for name, ((scenario, words), switch_off) in MECHANISMS.items():
        whole = scenario()
        with switch_off():
            row(name, words, whole, scenario())


if __name__ == "__main__":
    main()
