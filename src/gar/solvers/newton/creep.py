"""The first movements of an arm with many joints and no controller: a little further each trial.

Where two of its axes line up, such an arm can double an error in three steps, which nothing in
the earlier steps foretells.
"""

from __future__ import annotations

import numpy as np

from gar import signals
from gar._checks import Array
from gar.library import Library
from gar.solvers.newton import settings


class Creep:
    def __init__(self, steps: int, stray: Array, n_commands: int, library: Library) -> None:
        self._steps, self._stray = steps, stray
        self._pace = 1 + settings.CREEP_EXPERIENCE * len(library)
        first = round(self._pace * settings.FIRST_CREEP_STEPS)
        self.frontier = np.full(len(stray), first)  # the longest next trial
        self._loudest = np.zeros((len(stray), n_commands))
        self._sums = np.zeros((3, n_commands))
        for record in library.log:
            self.hear_probe(np.arange(len(stray)), record.commands[None], record.movement[None])

    def _viscous(self) -> bool:
        """Whether the probes' speeds followed their commands: such an arm runs away slowly."""
        work, pushes, speeds = self._sums
        return bool(np.median(work / np.sqrt(pushes * speeds + 1e-300)) > settings.VISCOUS)

    def hear_probe(self, tasks: Array, commands: Array, positions: Array) -> None:
        self.hear(tasks, commands)
        speeds = np.diff(positions, axis=1)
        self._sums += np.nansum([commands * speeds, commands**2, speeds**2], axis=(1, 2))

    def hear(self, tasks: Array, commands: Array) -> None:
        self._loudest[tasks] = np.maximum(self._loudest[tasks], np.abs(commands).max(axis=1))

    def observe(self, tasks: Array, misses: Array) -> None:
        """Go on from where the (A, S + 1, n) misses grew large, and further if they never did."""
        least, most = settings.CREEP_MISSES
        sizes = np.minimum(misses / self._stray[tasks, None], 1).max(axis=2)
        end = np.minimum(signals.first_true(sizes > most), sizes.shape[1] - 1)
        room = np.log(most / (sizes[np.arange(len(tasks)), end] + least)) / np.log(most / least)
        shortest, longest = settings.CREEP_STRIDES
        pace = self._pace * (settings.VISCOUS_PACE if self._viscous() else 1.0)
        stride = np.ceil(pace * self._steps * np.maximum(longest * room, shortest))
        self.frontier[tasks] = np.maximum(end + stride, settings.FIRST_STEPS)

    def share(self, tasks: Array, efforts: Array) -> Array:
        """(A,): how much of these efforts each task may try, beside the largest that it has."""
        loudest = np.where(self._loudest[tasks] > 0, self._loudest[tasks], np.inf)
        wanted = np.abs(efforts[:, : self.frontier[tasks].min()]).max(axis=1) + 1e-300
        return np.minimum((settings.CREEP_GROWTH * loudest / wanted).min(axis=1), 1)
