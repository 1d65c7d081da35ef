"""The first trials of a plant whose commands each push their own joint, and only one way.

A heater or a pump is there to hold something up. A harder push always means less of a fall,
whatever the delay or dead zone, so the hold can be bracketed.
"""

from __future__ import annotations

import numpy as np

from gar import signals
from gar._checks import Array
from gar.solvers.newton import settings
from gar.solvers.newton.excitation import Excitation, shared_steps
from gar.solvers.options import Options
from gar.solvers.problem import Problem

_LONGER = 3  # the last probe, over those that found the hold


def pushes_one_way(options: Options) -> bool:
    low, high = options.bounds.command
    one_sided = np.isfinite(high - low) & ((low >= 0) | (high <= 0))
    return options.plant.n_commands == options.plant.n_joints and bool(one_sided.all())


class OneWay(Excitation):
    """Faint probes until the plant falls, then steady pushes, then waves about the hold."""

    first_steps = settings.FIRST_HELD_STEPS

    def __init__(self, problem: Problem, options: Options, stray: Array) -> None:
        super().__init__(problem, options, stray)
        low, high = self._bounds
        self._range = np.where(low >= 0, high, low) - self._rest
        self._fall: Array | None = None  # (B, S, n), under no push
        self._tried: list[tuple[Array, Array]] = []  # (B, m) shares of the range, and of that fall

    @property
    def enough(self) -> bool:
        if self._fall is None:
            return super().enough
        return self.settles or self.count >= settings.MOST_PROBES

    def return_to(self, commands: Array) -> None:
        super().return_to(commands)
        self._fall = None

    def once_more(self, commands: Array, positions: Array) -> None:
        super().once_more(commands, positions)
        self._fall = None

    def observe(self, commands: Array, positions: Array) -> None:
        seen = self._departure(positions[:, : shared_steps(positions) + 1])
        if self._fall is None:
            super().observe(commands, positions)
            if not (seen.shape[1] and self._falls_freely(commands, seen)):
                return
            fallen = signals.first_true((np.abs(seen) > self._stray).any(axis=(0, 2))[None])[0]
            self._fall = seen[
                :, : max(fallen + 1, -(-2 * seen.shape[1] // 3), self.first_steps - 1)
            ]
            self._tried = [(np.zeros(seen[:, 0].shape), np.ones(seen[:, 0].shape))]
            self.settles = self._falling = False
        else:
            self.count += 1
            steps = self._fall.shape[1]
            self.settles = commands.shape[1] > steps
            if seen.shape[1] >= steps:
                shares = (commands.mean(axis=1) - self._rest) / self._range
                self._tried.append((shares, seen[:, steps - 1] / (self._fall[:, -1] + 1e-300)))
        self._push(self._fall.shape[1])

    def _falls_freely(self, commands: Array, seen: Array) -> bool:
        """Whether every joint has moved far, under commands that were next to nothing."""
        sent = np.abs(commands - self._rest).max(axis=(0, 1))
        noise = signals.noise_level(seen).max(axis=0)
        far = np.maximum(settings.DRIFT_ALLOWED * self._stray, settings.CLEAR_FALL * noise)
        faint = sent <= 2 * settings.FIRST_SHARE * self._room
        return bool((faint & (np.abs(seen).max(axis=(0, 1)) > far)).all())

    def _push(self, steps: int) -> None:
        shares, falls = (np.array(part) for part in zip(*self._tried, strict=True))
        guess = np.empty(shares.shape[1:])
        for place in np.ndindex(guess.shape):
            guess[place] = _next_share(shares[:, *place], falls[:, *place])
        self._centre[:] = (self._rest + self._range * guess)[:, None]
        found = bool(np.abs(falls[-1]).max() < settings.NEAR_HOLD)
        self.moved |= found
        self._amplitude = found * settings.HELD_WAVES * np.abs(self._range) * guess.min(axis=0)
        longer = max(min(_LONGER * steps, self._problem.steps // 2), steps + 1)
        self._steps = min(longer, self._problem.steps) if found else steps


def _next_share(shares: Array, falls: Array) -> float:
    """Where the falls, of which the free one is 1, should reach zero."""
    weak, strong = np.flatnonzero(falls > 0), np.flatnonzero(falls <= 0)
    low = weak[shares[weak].argmax()]
    if strong.size:
        high = strong[shares[strong].argmin()]
        return float(np.interp(0, falls[[high, low]], shares[[high, low]]))
    most = min(settings.HOLD_GROWTH * shares[low] + settings.FIRST_HOLD, 1)
    other = np.flatnonzero(falls > falls[low] + settings.CLEAR_HOLD)
    if not other.size:
        return float(most)
    nearest = other[falls[other].argmin()]
    slope = (shares[low] - shares[nearest]) / (falls[nearest] - falls[low])
    return float(np.clip(shares[low] + slope * falls[low], shares[low], most))
