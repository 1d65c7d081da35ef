"""Forward models: each output's next sample, from the past of the outputs and the commands.

    y_i[t + 1] - 2 y_i[t] + y_i[t - 1] = sum_c sum_l theta[i, c, l] z_c[t - l] + d_i[t]

The channels z are the outputs, the commands and, in a nonlinear model, products of them. Lags widen
with age. d is a disturbance that repeats in every trial. Both sides are filtered by the inverse of
the output's own dynamics, so that the fit minimises the error of a simulation and sensor noise does
not bias it (Steiglitz and McBride 1965).
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.models.channels import LAGS, Channels, Signals, sampled
from gar.models.forward_fit import Terms, filtered_by, fit_output
from gar.models.protocol import Experience, Linearisation, Point
from gar.plants.description import Description
from gar.settings import SETTINGS
from gar.trials import Record, Role


class Fit(NamedTuple):
    channels: Channels
    theta: Array  # (1 + D, n, C, L): the estimate, then departures from it
    poles: list[Array]  # of each output
    disturbance: Array  # (S, n), of the outputs
    error: float


def fit(experience: Experience, products: str = "", hinted: bool = True) -> Forward | None:
    """A `hinted` model takes stated gains at their word, and any other learns the controller."""
    plant = experience.plant
    if not (hinted or plant.feedback is not None):
        return None
    if not hinted:
        plant = dataclasses.replace(plant, feedback=None)
    step = experience.stride * experience.wanted.dt

    def fitted() -> Fit | None:
        trials = _latest(experience.log, plant, step)
        wanted = sampled(experience.coming[0], plant, step)
        return (
            _fit(trials, Channels(trials, wanted, plant, products), experience) if trials else None
        )

    found = experience.memo(("forward", products, hinted, step), fitted)
    return None if found is None else Forward(experience, found, plant, step)


def _latest(log: Sequence[Record], plant: Description, step: float) -> list[Signals]:
    """The newest trials, as many as a quick fit allows, and the last probe: it is the richest."""
    probes = [k for k, record in enumerate(log) if record.role == Role.PROBE][-1:]
    kept: dict[int, Signals] = {}
    for k in [*probes, *reversed(range(len(log)))]:
        if len(log[k].commands) * log[k].dt > 1.001 * step or log[k].dt == step:
            kept[k] = sampled(log[k], plant, step, SETTINGS.forward_rows)
        if sum(len(x.inputs) for x in kept.values()) >= SETTINGS.forward_rows:
            break
        if len(kept) >= SETTINGS.forward_trials:
            break
    # Trials of one movement share the model's error, but a probe is a movement of its own.
    fresh = [
        not record.retry or Role.PROBE in (record.role, log[k - 1].role)
        for k, record in enumerate(log)
    ]
    movements = np.cumsum(fresh)
    return [kept[k]._replace(movement=movements[k]) for k in sorted(kept)]


def _fit(trials: list[Signals], channels: Channels, experience: Experience) -> Fit:
    design, targets = channels.design(trials)
    floors = SETTINGS.noise_floor * experience.tolerances / channels.output_scale
    theta = np.zeros((1 + SETTINGS.draws, targets.shape[2], channels.count, len(LAGS)))
    disturbance, errors, poles = np.zeros(targets[:, 0].shape), [], []
    for i, families in enumerate(channels.families):
        used = np.flatnonzero(families >= 0)
        own = channels.basis[used] * (channels.owners[used] == i)[:, None]
        step = int(np.flatnonzero(channels.owners[used] == channels.step)[0])
        terms = Terms(families[used], own, channels.least[i, used], step)
        weights, roots, disturbance[:, i], error = fit_output(
            design[:, :, used], targets[:, :, i], trials, terms, floors[i]
        )
        each = weights[:, :, None] * channels.basis[used]
        np.add.at(theta[:, i].swapaxes(0, 1), channels.owners[used], each.swapaxes(0, 1))
        errors.append(error)
        poles.append(roots)
    return Fit(channels, theta, poles, disturbance, float(signals.rms(np.array(errors))))


class Forward:
    closed_form = False

    def __init__(self, experience: Experience, found: Fit, plant: Description, step: float) -> None:
        self._known, self._fit, self._plant, self._step = experience, found, plant, step
        self.error = found.error
        self._carried = self._carried_residuals()

    def _carried_residuals(self) -> Array:
        """(1 + D, S, n): what the equation is expected to leave over in this task's next trial.

        That is the mean of the task's own trials, and beyond them the repeating disturbance. They
        are joined as errors of the outputs, since a cut in a noisy residual would act as a kick.
        """
        known, (_, theta, poles, disturbance, _) = self._known, self._fit
        nodes, n, cycle = known.nodes, len(poles), known.wanted.periodic
        errors = np.zeros((nodes, len(theta), n))
        errors[:, 0] = disturbance[np.minimum(np.arange(nodes), len(disturbance) - 1)]
        sums, totals = np.zeros(errors.shape), np.zeros(nodes)
        for k in np.argsort(-known.shares).tolist():
            trial, share = known.trials[k], known.shares[k]
            if share > 1e-3 * totals[max(int(len(trial.commands) / known.stride) - 1, 0)]:
                left = self._residuals(sampled(trial, self._plant, self._step)).swapaxes(0, 1)
                for i in range(n * bool(len(left))):
                    sums[: len(left), :, i] += share * filtered_by(left[:, :, i], poles[i], cycle)
                totals[: len(left)] += share
        if seen := np.count_nonzero(totals):
            own = sums[:seen] / totals[:seen, None, None]
            errors[seen:] += own[-1] - errors[seen - 1]
            errors[:seen] = own
        for i in range(n):
            errors[:, :, i] = filtered_by(errors[:, :, i], poles[i], cycle, 1)
        return errors.swapaxes(0, 1)

    def _residuals(self, trial: Signals) -> Array:
        channels, theta = self._fit[:2]
        values, level, targets = channels.values(trial)
        flat = theta.reshape(-1, *theta.shape[2:]).swapaxes(1, 2)
        explained = np.zeros((len(values), len(flat), 1))
        coefficients = np.broadcast_to(flat, (len(values), *flat.shape))
        _core.filters.add_lagged(coefficients, LAGS, values[:, :, None], explained, trial.periodic)
        explained = explained[:, :, 0] + flat.sum(axis=1) @ level
        residuals = -explained.reshape(len(values), len(theta), -1).swapaxes(0, 1)
        residuals[0] += targets
        return residuals

    def start(self) -> Point:
        """The best trial so far, continued along the goal."""
        wanted, guide = Point.of(self._known.wanted), self._known.guide
        return wanted if guide is None else wanted.beginning_with(guide)

    def linearise(self, point: Point) -> Linearisation:
        planned = dataclasses.replace(
            self._known.wanted,
            commands=point.commands,
            feedforward=point.commands,
            movement=point.outputs,
            reference=point.reference,
        )
        return self._about(sampled(planned, self._plant, self._step), slice(None))

    def miss(self, trial: Record) -> Array:
        measured = sampled(trial, self._plant, self._step, self._known.nodes)
        return self._about(measured, slice(1)).drift()

    def _about(self, trial: Signals, draws: slice) -> Linearisation:
        channels, theta = self._fit.channels, self._fit.theta[draws]
        steps, n, m = len(trial.inputs), theta.shape[1], self._plant.n_commands
        forcing = (self._carried[:, :steps] - self._residuals(trial))[draws]
        slopes = np.zeros((len(theta), 1, n, len(LAGS), 2 * n + m))
        linear = theta[:, :, : n + m].swapaxes(2, 3)
        slopes[:, 0, :, :, :n], slopes[:, 0, :, :, 2 * n :] = linear[..., :n], linear[..., n:]
        if (curves := channels.slopes(trial)) is not None:
            slopes, bent = slopes.repeat(steps, axis=1), theta[:, :, -curves.shape[1] :]
            for k in np.flatnonzero(bent.any(axis=(0, 1, 2))):
                then = curves[(np.arange(steps) - LAGS[k]) % steps, :, : 2 * n + m]
                slopes[:, :, :, k] += bent[:, None, :, :, k] @ then
        # A channel at lag l sees the output at lag l + 1 of the next, and its speed the one before.
        lags = np.unique(np.concatenate([LAGS, LAGS + 1, LAGS[:3] + 2]))
        a, b = (np.zeros((*slopes.shape[:3], len(lags), width)) for width in (n, m))
        speeds = slopes[..., n : 2 * n]
        a[:, :, :, lags.searchsorted(LAGS + 1)] = slopes[..., :n] + speeds
        a[:, :, :, lags.searchsorted(LAGS[:3] + 2)] -= speeds[:, :, :, :3]
        a[0, :, :, 1] += 2 * np.eye(n)
        a[0, :, :, 2] -= np.eye(n)
        b[:, :, :, lags.searchsorted(LAGS)] = slopes[..., 2 * n :]
        units = channels.output_scale[:, None, None]
        a, b = a * (units / channels.output_scale), b * (units / channels.input_scale[:m])
        a, b = (np.broadcast_to(x, (len(x), steps, *x.shape[2:])) for x in (a, b))
        return Linearisation(lags, a, b, forcing * channels.output_scale, trial.periodic)
