"""What each mechanism of the default method earns, over plants at fresh seeds.

python ablations.py [mechanism ...]
"""

import sys
from typing import NamedTuple
from unittest import mock

import numpy as np
from peers.held_out import HELD_OUT
from peers.outside_plants import PLANTS
from peers.random_plants import RandomPlant
from peers.rigs import RIGS
from peers.tuning import TUNING
from timing import table

import gar
from gar.models import choice
from gar.settings import SETTINGS

FIELD = [[-10.1, -11.2], [-11.2, 11.1]]  # N s/m: Shadmehr and Mussa-Ivaldi (1994)
MACHINES = RIGS | TUNING | HELD_OUT | PLANTS | {"random": RandomPlant}
SEEDS = range(200, 220)


class Outcome(NamedTuple):
    missed: int
    trials: int
    stray: float  # the furthest, over the machine's span

    def __str__(self):
        return f"{self.trials}, {self.missed}, {self.stray:.2f}"


def on_rig(name, movements, seed=1):
    rig = MACHINES[name](seed=seed)
    learner, missed = gar.Learner(rig.plant()), 0
    for path in rig.movements(movements, seed):
        rig.intended = path
        missed += not learner.solve(gar.Tasks(path, rig.dt), tol=rig.tol).converged[0]
    return Outcome(missed, len(rig.log), max(record.stray for record in rig.log) / rig.span)


def over_seeds(name):
    missed, trials, strays = np.transpose([on_rig(name, 4, seed) for seed in SEEDS])
    return Outcome(int(missed.sum()), int(trials.sum()), strays.max())


def setting(**values):
    return lambda: mock.patch.dict(vars(SETTINGS), values)


def without(*names):
    kept = {name: fit for name, fit in choice.MODELS.items() if name not in names}
    return lambda: mock.patch.dict(choice.MODELS, kept, clear=True)


# Each with the machine on which it is tried, and how it is switched off.
MECHANISMS = {
    "Forward models": ("random", without("linear", "curved", "nonlinear", "unhinted")),
    "The inverse model": ("hydraulic", without("inverse")),
    "Curved commands": ("random", without("curved")),
    "Products with the outputs": ("crystalliser", without("nonlinear")),
    "Refiltering": ("random", setting(refilterings=1)),
    "The price on rough commands": ("random", setting(bend_price=0.0, lasting_price=0.0)),
    "The model's uncertainty in the plan": ("random", setting(caution=(1e-9, 1e-9))),
    "Replanning": ("random", setting(replans=1)),
    "Trying another model's plan": ("pneumatic", setting(broken_promise=np.inf)),
    "Bounded growth of commands": ("pneumatic", setting(amplitude_growth=(1e9, 1e9))),
    "The search for a hold": ("tanks", setting(hold_probes=0)),
    "Short trials": ("noisy_open", setting(risk_allowed=1e9, longest_leap=1e9)),
    "Mixing of a task's trials": ("stiction", setting(mixed_trials=1)),
    "A task's own correction": ("stiction", setting(correction_priors=(1e-12,) * 6)),
    "Windows": ("stage", setting(narrow_windows=(), wide_windows=())),
    "Friction and hysteresis": ("stage", setting(direction_corners=(), hysteresis_travels=())),
    "Dead zone": ("hydraulic", setting(dead_zone_gain=0.0)),
    "Delay and lag": ("pneumatic", setting(slowness_gain=0.0)),
    "Noise filter": ("noisy_open", setting(noise_share=1e9)),
    "Ignoring the stated gains": ("gantry_pi", without("unhinted")),
}


def main(names=()):
    title = f"4 movements at each of {len(SEEDS)} seeds: trials, movements missed, furthest stray"
    row, usual = table(title, "Mechanism", "Machine", "With it", "Without"), {}
    for name in names or MECHANISMS:
        machine, switch_off = MECHANISMS[name]
        if machine not in usual:
            usual[machine] = over_seeds(machine)
        with switch_off():
            row(name, f"`{machine}`", str(usual[machine]), str(over_seeds(machine)))


if __name__ == "__main__":
    main(sys.argv[1:])
