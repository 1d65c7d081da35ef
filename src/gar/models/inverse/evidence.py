"""Each task's recent trials, and the command that they and the inverse model imply for a goal.

A model F gives the command for any movement. With goal g, and trials h that sent u_h and moved as
y_h, the next command is

    F(g) + C(g) + sum_h w_h (u_h - F(y_h) - C(y_h))

where C is this task's own correction of F, and the weights w best cancel the trials' errors.
"""

import functools

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.models.inverse.model import InverseModel
from gar.models.inverse.response import Response
from gar.plants.description import Description
from gar.settings import SETTINGS


class Evidence:
    """Slot h of a task holds a trial's path, the model's effort for it, and what that left over.

    A slot is `valid` for that many steps, so it is empty at zero. `growth` is how much each task's
    movement amplifies a disturbance, once that has been tested.
    """

    def __init__(
        self,
        targets: Array,
        v0: Array,
        dt: float,
        plant: Description,
        model: InverseModel,
        sizes: Array,
        refitted: bool = False,
    ) -> None:
        self._targets, self._v0, self._dt, self._plant = targets, v0, dt, plant
        self._model, self._sizes, self._refitted = model, sizes, refitted
        self._count, self.growth = 0, np.zeros(len(targets))
        self.offsets: Array | None = None

    @functools.cached_property
    def _kernel(self) -> _core.steps.Steps:
        """Built with the first trial, since most tasks of a batch need no second."""
        (batch, rows, n), slots = self._targets.shape, SETTINGS.mixed_trials
        self.paths = np.empty((slots, batch, rows, n))
        self.residuals, self.modelled = np.empty((2, slots, batch, rows - 1, n))
        self.valid, self._ages = np.zeros((2, slots, batch), np.intp)
        self._errors = np.full((slots, batch), np.inf)
        return _core.steps.Steps(
            self, self._v0, self._dt, _windows(rows - 1), self._model, SETTINGS
        )

    def add(self, tasks: Array, totals: Array, positions: Array, goal: Array) -> None:
        """Take a trial of these tasks, which may be short or end in NaN."""
        model, steps, _ = self._model, goal.shape[1] - 1, self._kernel
        dt, gaps = self._dt, positions - goal[:, : positions.shape[1]]
        valid: Array | int = steps
        lead = model.lead(dt)
        if gaps.shape[1] <= steps or not np.isfinite(gaps[:, -1]).all():
            last = signals.first_true(~np.isfinite(gaps).all(axis=2)) - 1
            valid = np.where(last == steps, steps, np.maximum(last - int(lead) - 2, 0))
            rows = np.arange(len(tasks))[:, None], np.minimum(np.arange(steps + 1), last[:, None])
            gaps = np.nan_to_num(gaps[rows])
            totals = np.nan_to_num(np.pad(totals, ((0, 0), (0, steps - totals.shape[1]), (0, 0))))
        widths = np.maximum(model.smoothing / dt, self._quieting(positions))
        gaps = signals.low_pass(gaps, widths) if widths.any() else gaps
        # No command can reach the first moments, so no step should try to.
        fade = _fade_in(steps, model.delay / dt, lead)
        gaps[:, : len(fade)] *= fade
        paths = np.add(gaps, goal, out=gaps)
        modelled = self._modelled(tasks, paths)
        if (switching := model.friction_weights) is not None:
            v0 = self._v0[tasks]
            # Where a joint is stuck, friction takes up whatever it is sent. With no controller,
            # adding that to the next trial would fling it.
            stuck = np.abs(np.diff(paths, axis=1)) < SETTINGS.stuck_speed * np.abs(
                np.diff(goal, axis=1)
            )
            modelled += np.where(
                stuck & (not self._plant.closed_loop), 1, SETTINGS.friction_at_goal
            ) * (model.efforts(goal, v0, dt, switching) - model.efforts(paths, v0, dt, switching))
        errors = (
            np.einsum("btj,btj->b", *[paths - self._targets[tasks]] * 2)
            * (steps / np.maximum(valid, 1)) ** 4
        )
        slots = np.where(self.valid[:, tasks] == 0, np.inf, self._errors[:, tasks]).argmax(axis=0)
        self._count += 1
        place = slots, tasks
        self.paths[place] = paths
        self.residuals[place] = model.efforts_along(totals, paths, dt) - modelled
        self.modelled[place] = self._learned(modelled, paths)
        self.valid[place], self._ages[place], self._errors[place] = valid, self._count, errors

    def _quieting(self, positions: Array) -> Array | float:
        """The filter width for each trial's own noise, which the library may never have met."""
        if self._plant.repeatable or self._refitted:
            return 0.0
        noise, dt = np.nan_to_num(signals.noise_level(positions)), self._dt
        allowed = SETTINGS.noise_share * self._model.acceleration_scale * dt**2
        return signals.quieting_width(noise, allowed).max(axis=1).clip(max=positions.shape[1] / 12)

    def prime(self, tasks: Array, totals: Array, paths: Array) -> None:
        """Add to the model whatever it leaves out of a rehearsal of each of these tasks."""
        model, self.offsets = self._model, np.zeros(self._targets[:, 1:].shape)
        left = model.efforts_along(totals, paths, self._dt) - self._modelled(tasks, paths)
        self.offsets[tasks] = np.where(np.isfinite(left).all(axis=(1, 2), keepdims=True), left, 0)

    def _modelled(self, tasks: Array, paths: Array) -> Array:
        efforts = self._model.efforts(paths, self._v0[tasks], self._dt)
        return efforts if self.offsets is None else efforts + self.offsets[tasks]

    def _learned(self, efforts: Array, paths: Array) -> Array:
        if self._plant.command not in ("position", "velocity"):
            return efforts
        return efforts - self._plant.setpoints(paths, self._dt)

    def test_stability(self, tasks: Array, goal: Array) -> None:
        if self._model.holds and not self._plant.closed_loop and len(tasks):
            self.growth[tasks] = Response.about(
                self._model, goal, self._v0[tasks], self._dt
            ).growth()

    def efforts(self, tasks: Array, goal: Array) -> tuple[Array, Array | None]:
        """The efforts for these tasks' goals, and each task's correction of the model."""
        efforts = self._modelled(tasks, goal)
        if not self._count:
            return efforts, None
        steps, valid = efforts.shape[1], self.valid[:, tasks]
        unstable = self.growth[tasks] > SETTINGS.falling_growth
        least = np.where(valid > 0, self._errors[:, tasks], np.inf).min(axis=0)
        wild = least > steps * goal.shape[2] * (SETTINGS.linear_range * self._sizes[tasks]) ** 2
        if self._refitted or self._plant.closed_loop:
            wild[:] = False
        causal = unstable | wild | ((valid > 0) & (valid < steps)).any(axis=0)
        order = np.ascontiguousarray(self._ages[:, tasks].argsort(axis=0).T)
        learned = self._learned(efforts, goal)
        added, correction = self._kernel.take(
            tasks,
            order,
            goal,
            learned,
            self._sizes[tasks],
            causal.view(np.uint8),
            unstable.view(np.uint8),
        )
        return np.add(efforts, added, out=added), correction


@functools.lru_cache(maxsize=16)
def _fade_in(steps: int, delay: float, length: float) -> Array:
    rows = np.arange(min(steps + 1, int(delay + length) + 2))
    return np.sin(0.5 * np.pi * np.clip((rows - delay) / (length + 1), 0, 1))[:, None] ** 2


@functools.lru_cache(maxsize=64)
def _windows(steps: int) -> tuple[Array, Array, Array]:
    """(W, T) bumps that each sum to one, the same summing to one at each step, and their ends."""
    count = min(SETTINGS.mixing_windows, steps)
    place = (np.arange(steps) + 0.5) / steps * (count + 1) - np.arange(1, count + 1)[:, None]
    bumps = np.where(np.abs(place) < 1, np.cos(0.5 * np.pi * place) ** 2, 0)
    ends = np.column_stack(
        [(bumps > 0).argmax(axis=1), steps - (bumps[:, ::-1] > 0).argmax(axis=1)]
    )
    return bumps / bumps.sum(axis=1, keepdims=True), bumps / bumps.sum(axis=0), ends
