"""What runs of the same commands show of chance.

White sensor noise adds the same to every trial's error. The rest, *wander*, is slow within a trial:
a late start, an offset, a disturbance, a machine that warms up. Only that can make a trial lucky.
"""

import numpy as np

from gar import signals
from gar._checks import Array
from gar.library import Library
from gar.settings import SETTINGS
from gar.solvers.base import Best
from gar.solvers.objective import EXCESS, Objective


class Repeats:
    """`count` holds each task's own repeats, and `drifting` whether they follow a trend."""

    def __init__(
        self, objective: Objective, best: Best, library: Library, repeatable: bool
    ) -> None:
        self._objective, self._best, batch = objective, best, len(best.trials)
        self._prior = np.square([0.0, 0.0] if repeatable else [library.scatter, library.wander])
        self._prior_count = 0 if np.isnan(self._prior[1]) else max(library.repeats, 1)
        self._squares = np.zeros((2, batch))  # of the scatter and of the wander
        self.count, self.drifting = np.zeros(batch, int), np.zeros(batch, bool)
        self._when = np.zeros(batch, int)  # the trial at which the best commands last ran
        self._runs: dict[int, list[tuple[Array, Array, Array]]] = {}  # positions, points, scores
        self._changes: dict[int, list[Array]] = {}  # in a trial, from each run to the next

    def pooled(self, tasks: slice | int = slice(None)) -> tuple[Array, Array, Array]:
        """These tasks' scatter and wander, from their repeats and all others; and how many."""
        squares, count = self._squares[:, tasks], self.count[tasks]
        # A task that shows far more than the others is on another machine.
        known = self._prior_count + self.count.sum() - count
        totals = np.nan_to_num(self._prior) * self._prior_count + self._squares.sum(axis=1)
        prior = np.where(known, (totals - squares.T).T.clip(0) / np.maximum(known, 1), 0)
        least = (SETTINGS.negligible_wander * self._objective.tol[tasks]) ** 2
        agrees = squares[1] <= count * (SETTINGS.clear_error**2 * prior[1] + least)
        share = np.where(agrees, np.minimum(known, SETTINGS.most_runs), 0)
        count = count + share
        scatter, wander = np.sqrt((squares + share * prior) / np.where(count, count, np.nan))
        return scatter, wander, count

    @property
    def scatter(self) -> Array:
        """(B,): how far a trial lies from the mean of its repeats, or NaN if that is not known."""
        if not self.count.any():
            return np.full(len(self.count), np.sqrt(self._prior[0]))
        return self.pooled()[0]

    def quiet(self, task: int) -> bool:
        return bool(self.pooled(task)[1] <= SETTINGS.negligible_wander * self._objective.tol[task])

    def white(self, task: int) -> bool:
        scatter, wander, _ = self.pooled(task)
        return bool(wander < scatter / 2)

    def would_pass(self, task: int, excess: float, own: int = 0) -> bool:
        """Whether the median repeat of a trial is expected to keep near the tolerance.

        Wander that few repeats have measured is taken to be far larger. If the excess is that of
        some of the trial's `own` repeats, it holds the more of that wander the more there are.
        """
        _, wander, count = self.pooled(task)
        doubt = (
            1.0 if self.drifting[task] else 1 + SETTINGS.wander_doubt / max(float(count), 1) ** 2
        )
        chance = (doubt**2 - own / (own + 3) * (not self.drifting[task])) * wander**2
        return bool(
            chance <= (SETTINGS.repeat_margin**2 - excess**2) * self._objective.tol[task] ** 2
        )

    def note_foreseen(self, task: int, miss: float) -> None:
        """A trial that a model foresaw, to within this many tolerances, is as good as a repeat."""
        if np.isnan(self.pooled(task)[1]):
            sensor = signals.noise_level(self._best.points[task, None])
            noise = self._objective.norm(task, sensor.repeat(self._best.points.shape[1], 0))
            wander = max((miss * self._objective.tol[task]) ** 2 - noise**2, 0) / 2
            if wander <= (SETTINGS.negligible_wander * self._objective.tol[task]) ** 2:
                self._prior, self._prior_count = np.array([wander + noise**2, wander]), 2

    def note_best(self, tasks: Array) -> None:
        """These tasks' latest trials are their best."""
        self._when[tasks] = self._best.trials[tasks]

    def add(self, task: int, positions: Array, points: Array, scores: Array) -> Array:
        """Take a repeat of the best trial, and return the excess of each of its runs.

        The median run becomes the best trial or, on a machine that drifts, the latest.
        """
        best, norm = self._best, self._objective.norm
        first = (
            best.trajectories[task].copy(),
            best.points[task].copy(),
            best.scores[:, task].copy(),
        )
        runs = self._runs.setdefault(task, [first])
        if scores[EXCESS] == np.inf:  # the commands cannot be relied on
            best.scores[:3, task] = np.inf
            self.close(task)
            return np.full(2, np.inf)
        departure = (points - np.mean([run[1] for run in runs], axis=0)) * (
            1 + 1 / len(runs)
        ) ** -0.5
        width = SETTINGS.residual_width
        slow = signals.smooth(departure[None], width)[0]
        white = norm(task, departure - slow) ** 2 / (2 * np.sqrt(np.pi) * width - 1.8)
        self._squares[:, task] += norm(task, departure) ** 2, max(norm(task, slow) ** 2 - white, 0)
        self.count[task] += 1
        changes = self._changes.setdefault(task, [])
        elapsed, self._when[task] = best.trials[task] - self._when[task], best.trials[task]
        changes.append(signals.smooth((points - runs[-1][1])[None], width)[0] / max(elapsed, 1))
        runs.append((positions.copy(), points.copy(), scores))
        # Chance undoes its last change as often as not, and a trend keeps it up.
        steady = norm(task, np.mean(changes, axis=0)) ** 2
        steady /= np.mean([norm(task, change) ** 2 for change in changes]) + 1e-300
        self.drifting[task] = (
            len(changes) > 1 and steady > SETTINGS.steady_drift and not self.quiet(task)
        )
        excesses = np.array([run[2][EXCESS] for run in runs])
        kept = runs[-1 if self.drifting[task] else np.argsort(excesses)[len(runs) // 2]]
        best.trajectories[task], best.points[task], best.scores[:, task] = kept
        return excesses[[-1, -1]] if self.drifting[task] else excesses

    def close(self, task: int) -> None:
        """The next repeat will be of other commands."""
        self._runs.pop(task, None)
