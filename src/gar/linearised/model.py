"""The transfer functions of a log: how they are fitted, how well they predict, and their gains."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gar import _checks, signals
from gar._checks import Array
from gar.linearised import output_error
from gar.linearised.output_error import Series, Transfer
from gar.models.channels import Signals, sampled
from gar.models.protocol import Point
from gar.plants.description import Description
from gar.trials import Record, Role

_FEWEST_STEPS = 20  # of a trial that shows more than the plant's first reaction
_LONG_RECORDING = 200  # steps, of which the last quarter can be held out
_MOST_TRIALS, _MOST_PROBES = 12, 3
_SLOWEST = 0.007  # cycles a sample; slower movements are decimated, to keep the poles apart
_FREER = 4.0  # a freer model can mimic part of a disturbance, so it must divide the error by this
_REBALANCINGS = 4
_GROWING = 10.0  # the growth within a trial from which a mode counts as unstable
_STILL = 0.01  # of its spread, that an output moves in two samples from rest
_EXACT = 5e-4  # of it: an error that needs no freer model
_EXPLOSION = 1e8  # the growth within a trial up to which an unstable plant is recognised


class Linearised:
    """A linear model of the logged movements that are nearest `at`.

    Its inputs are the commands. Stated gains add their part to those, and a controller with unknown
    gains adds its reference as further inputs. Errors are (n,) RMSEs of whole simulated trials.
    A `loaded` plant need not be in balance under the command that it rests at, as where it sags.
    """

    def __init__(self, log: Sequence[Record], plant: Description, at: Any, loaded: bool) -> None:
        usable = [record for record in log if len(record.commands) >= _FEWEST_STEPS]
        if not usable:
            raise ValueError(
                f"there is too little data: the library has no trial of {_FEWEST_STEPS} steps; "
                "learn some movements with Learner.solve, or add recordings"
            )
        times = [record.dt for record in usable[::-1]]
        self.plant, self.dt = plant, max(times, key=times.count)
        usable = [record for record in usable if record.dt == self.dt]
        if at is None:
            at = np.mean([record.movement.mean(axis=0) for record in usable], axis=0)
        self.at = _checks.broadcast("at", _checks.finite_array("at", at), (plant.n_joints,))
        self._movements = _nearest(usable, self.at)
        self.trials = [record for movement in self._movements for record in movement]
        self.spread = _spread([record.movement for record in self.trials])
        if not (self.spread > 0).all():
            raise ValueError(f"there is too little data: output {self.spread.argmin()} never moved")
        self.noise = np.median([signals.noise_level(x.movement[None])[0] for x in self.trials], 0)
        self.duration = self.dt * max(len(record.commands) for record in self.trials)
        self._driven = {record: _driven(record, plant) for record in self.trials}
        self._input_spread = _spread([driven.inputs for driven in self._driven.values()], 1.0)
        self.command_spread = _spread([Point.of(x).commands for x in self.trials], 1.0)
        self._stride = max(1, int(_SLOWEST / (self.bandwidth * self.dt)))
        self.step = self._stride * self.dt
        self._series = {record: self._prepared(record) for record in self.trials}
        # A load acts through the commands. Its transient is left free at first, and then the
        # commands at rest are corrected until they explain it.
        unsure = [k for k, x in self._series.items() if x.still and (loaded or not x.balanced)]
        self._series |= {k: self._series[k]._replace(still=False, balanced=False) for k in unsure}
        self._fits = self._selected(loaded)
        for _ in range(_REBALANCINGS * bool(unsure)):
            for record in unsure:
                rest = self._holding(self._fits, self._driven[record].start, [record])
                self._driven[record] = self._driven[record]._replace(rest=rest)
                self._series[record] = self._prepared(record)._replace(balanced=False)
            self._fits = self._refitted(self.trials)
        if unsure:
            self._fits = self._selected(loaded)

    def _selected(self, loaded: bool) -> list[Transfer]:
        n, m, inputs = self.plant.n_joints, self.plant.n_commands, len(self._input_spread)
        own = [tuple(range(i, inputs, n)) * (m == n) for i in range(n)]
        first_lag = int(self._stride == 1)  # decimated, a command acts within its own step
        return [
            output_error.select(self._of(self.trials, i), own[i], first_lag, loaded)
            for i in range(n)
        ]

    @functools.cached_property
    def bandwidth(self) -> float:
        """The mean frequency of the movements' speeds (Hz)."""
        moves = [x.movement for x in self.trials if x.role != Role.PROBE]
        paths = [x / self.spread for x in moves or [x.movement for x in self.trials]]
        # Enough smoothing leaves the movement's own curvature, and not the noise's.
        width, noise = 1.0, signals.rms(self.noise / self.spread)
        while True:
            quiet = [signals.smooth(path[None], width)[0] for path in paths]
            speed, bend = (
                signals.rms(np.vstack([np.diff(x, k, axis=0) for x in quiet])) for k in (1, 2)
            )
            if noise * width**-2.5 < bend or 50 * width * self.dt > self.duration:
                return max(float(bend / speed) / (2 * np.pi * self.dt), 0.5 / self.duration)
            width *= 1.5

    def _prepared(self, record: Record) -> Series:
        """With every output."""
        from scipy.signal import lfilter

        driven = self._driven[record]
        inputs = np.vstack([driven.inputs, driven.inputs[-1:]]) - _rest(driven)
        outputs = driven.outputs - driven.start
        still = not (record.periodic or record.v0.any())
        if record.role == Role.RECORDED:  # it may have begun at any moment
            quiet = 5 * self.noise + _STILL * self.spread
            still &= bool((np.abs(outputs[: 2 * self._stride + 1]) <= quiet).all())
        # One filter on both sides leaves the transfer functions as they are.
        kernel = spline_kernel(self._stride)
        inputs, outputs = (lfilter(kernel, 1, x, 0)[:: self._stride] for x in (inputs, outputs))
        balanced = still and driven.rest is not None
        return Series(inputs / self._input_spread, outputs / self.spread, still, balanced)

    def _of(self, records: Sequence[Record], i: int) -> list[Series]:
        trials = (self._series[record] for record in records)
        return [trial._replace(output=trial.output[:, i]) for trial in trials]

    def _holding(self, fits: Sequence[Transfer], at: Array, others: Sequence[Record]) -> Array:
        """The inputs that hold the outputs at `at`, as the nearest of some trials shows them."""
        record = min(others, key=lambda x: float(signals.rms((x.movement[0] - at) / self.spread)))
        driven, m = self._driven[record], self.plant.n_commands
        loads = np.array([model.miss(*self._of([record], i))[1] for i, model in enumerate(fits)])
        if not loads.any() and (record.rest is None or self.plant.command == "position"):
            there = Record(record.commands[:1], np.array([at, at]), 0 * at, self.dt)
            return _rest(sampled(there, self.plant, self.dt))
        starts, rests = zip(*((x.start, _rest(x)) for x in self._driven.values()), strict=True)
        apart = np.ptp(starts, axis=0) > 5 * self.noise
        if (
            not loads.any()
            and (apart | (np.abs(at - driven.start) <= 5 * self.noise)).all()
            and not np.ptp(rests, axis=0).any()
        ):
            return rests[0]  # one command has held it everywhere
        # At rest A(1) y = B(1) u + load, and any reference among the inputs equals y.
        gains = np.array([x.numerators(x.b, len(self._input_spread)).sum(axis=0) for x in fits])
        gains, moved = gains / self._input_spread, at - driven.start
        followed = moved[: gains.shape[1] - m]
        needed = [x.a.sum() for x in fits] * moved / self.spread - gains[:, m:] @ followed - loads
        gains = gains[:, :m] * self._input_spread[:m]
        sizes = np.linalg.norm(gains, axis=1) + 1e-300
        extra = np.linalg.lstsq(gains / sizes[:, None], needed / sizes, rcond=1e-6)[0]
        return _rest(driven) + np.append(extra * self._input_spread[:m], followed)

    def holding(self) -> Array:
        """The (m,) command that holds the outputs at `at`."""
        held = self._holding(self._fits, self.at, self.trials)[: self.plant.n_commands]
        return held if self.plant.feedback is None else held - self.plant.feedback[0] @ self.at

    def _misses(self, fits: Sequence[Transfer], record: Record) -> Array:
        """A load is only what other movements foretell, since a filter can know no more."""
        trial, driven = self._series[record], self._driven[record]
        if trial.still and not trial.balanced:
            others = [x for part in self._movements if record not in part for x in part]
            shift = _rest(driven) - self._holding(fits, driven.start, others or [record])
            trial = trial._replace(inputs=trial.inputs + shift / self._input_spread)
        each = [x.foreseen(trial._replace(output=trial.output[:, i])) for i, x in enumerate(fits)]
        return np.column_stack(each) * self.spread

    def _error(self, fits: Sequence[Transfer], records: Sequence[Record]) -> Array:
        return signals.rms(np.vstack([self._misses(fits, record) for record in records]), 0)

    def _refitted(self, records: Sequence[Record], **options: Any) -> list[Transfer]:
        return [
            output_error.fit(self._of(records, i), model.orders, **options)
            for i, model in enumerate(self._fits)
        ]

    def fit_error(self) -> Array:
        """Of the trials that it was fitted to."""
        return self._error(self._fits, self.trials)

    def held_out_error(self) -> Array:
        """Of the newest movement, when the model is fitted to the others alone."""
        parts = self._movements
        tested = next((x for x in parts[::-1] if x[0].role != Role.PROBE), parts[-1])
        if rest := [record for part in parts if part is not tested for record in part]:
            return self._error(self._refitted(rest), tested)
        if tested[0].role != Role.RECORDED or len(tested[0].commands) < _LONG_RECORDING:
            raise ValueError(
                "there is too little data: the library has one movement, and the model needs "
                "another to be tested on; learn about five"
            )
        inputs, outputs, *start = self._series[tested[0]]
        end = 3 * len(inputs) // 4
        fits = [
            output_error.fit([Series(inputs[:end], outputs[:end, i], *start)], model.orders)
            for i, model in enumerate(self._fits)
        ]
        return signals.rms(self._misses(fits, tested[0])[end:], 0)

    def unstable_error(self) -> Array:
        """Of a model whose modes may grow, or infinite for an output none of whose modes does."""
        fits = self._refitted(self.trials, growth=_EXPLOSION)
        grows = [model.growth(round(self.duration / self.step)) > _GROWING for model in fits]
        return np.where(grows, self._error(fits, self.trials), np.inf)

    def undisturbed_error(self) -> Array:
        """Of a held-out difference between two movements, in which a disturbance cancels."""
        steps = max(len(record.commands) for record in self.trials)
        whole = [part[-1] for part in self._movements if len(part[-1].commands) == steps]
        if len(whole) < 4:
            return self.fit_error()
        errors = []
        for i, model in enumerate(self._fits):
            changes = [
                b._replace(inputs=b.inputs - a.inputs, output=b.output - a.output)
                for a, b in itertools.pairwise(self._of(whole, i))
            ]
            found = output_error.fit(changes[:-1], model.orders._replace(loaded=False))
            errors.append(signals.rms(found.foreseen(changes[-1])))
        return self.spread * errors

    def unaided_error(self) -> Array:
        """That which the logged feedforward removed. Without a controller, all of the movement."""
        if self.plant.command == "position":
            return signals.rms(np.vstack([x.commands - x.movement[1:] for x in self.trials]), 0)
        if not self.plant.controlled:
            return self.spread
        moved = []
        for record in self.trials:
            sent = Point.of(record).commands[:: self._stride]
            inputs = np.zeros((len(sent), len(self._input_spread)))
            inputs[:, : sent.shape[1]] = sent - sent[0]
            pushed = Series(inputs / self._input_spread, inputs[:, 0], True, True)
            moved.append(np.column_stack([x.regressors(pushed)[0] @ x.b for x in self._fits]))
        return signals.rms(np.vstack(moved), 0) * self.spread

    def response(self, hertz: Array, dt: float, unmodelled: bool = False) -> tuple[Array, Array]:
        """The frequency responses to commands that are held for `dt`, and to any reference.

        They are (1 + D, F, n, m) and (1 + D, F, n, n): the estimate, and then departures from it
        that the log would allow, which may include `unmodelled` dynamics.
        """
        m, w = self.plant.n_commands, 2j * np.pi * hertz[:, None, None]
        delay = np.exp(-w.ravel() * self.step)
        each = [
            x.response(self._of(self.trials, i), delay, unmodelled)
            for i, x in enumerate(self._fits)
        ]
        both = np.stack(each, axis=2) * self.spread[:, None] / self._input_spread
        both *= np.expm1(-w * dt) / dt / (np.expm1(-w * self.dt) / self.dt)
        commanded, z = both[..., :m], np.exp(w * dt)
        if self.plant.feedback is not None:
            return commanded, commanded @ _controller(self.plant, z.ravel(), dt)
        if self.plant.controlled:
            return commanded, both[..., m:] * z
        return commanded, np.zeros((*both.shape[:3], both.shape[2]), complex)


def linearise(log: Sequence[Record], plant: Description, at: Any = None) -> Linearised:
    """The first of ever freer models to predict the log to its noise, or else the best of them.

    Stated gains are a hint, so the last learns the controller in their place.
    """
    kinds = [(plant, False), (plant, True)]
    if plant.feedback is not None and all(record.reference is not None for record in log):
        kinds.append((dataclasses.replace(plant, feedback=None), False))
    tried: list[tuple[float, Linearised]] = []
    for described, loaded in kinds:
        model = Linearised(log, described, at, loaded)
        error = model.fit_error()
        if (error <= 1.5 * model.noise + _EXACT * model.spread).all():
            return model
        tried.append((float(signals.rms(error / model.spread)) * (_FREER if tried else 1), model))
    return min(tried, key=lambda pair: pair[0])[1]


def _driven(record: Record, plant: Description) -> Signals:
    """A record's inputs, with the timing that a stated controller gives its reference."""
    driven, (sent, outputs, path) = sampled(record, plant, record.dt), Point.of(record)
    if plant.feedback is None:
        return driven
    lag = (outputs if path is None else path) - driven.start
    pull = plant.feedback_effort(lag[None], record.dt)[0] + plant.feedback[0] @ driven.start
    return driven._replace(inputs=sent + pull)


def _controller(plant: Description, z: Array, dt: float) -> Array:
    """The (F, n, n) response of a stated controller to its reference, from that to a pulse."""
    reach, n = int(plant.feedback_delay / dt) + 4, plant.n_joints
    pulses = np.zeros((n, 2 * reach + 1, n))
    pulses[:, reach] = np.eye(n)
    delays = z[:, None] ** (reach - np.arange(2 * reach))
    return np.einsum("ft,jti->fij", delays, plant.feedback_effort(pulses, dt))


def _rest(driven: Signals) -> Array:
    return driven.inputs[0] if driven.rest is None else driven.rest


def spline_kernel(stride: int) -> Array:
    """A cubic B-spline whose knots are `stride` samples apart. It sums to one."""
    return functools.reduce(np.convolve, [np.full(stride, 1 / stride)] * 4)


def _spread(series: Sequence[Array], otherwise: float = 0.0) -> Array:
    """The standard deviation of each column within a trial."""
    spread = signals.rms(np.vstack([x - x.mean(axis=0) for x in series]), 0)
    return np.where(spread > 1e-12 * np.abs(np.vstack(series)).max(axis=0), spread, otherwise)


def _nearest(log: Sequence[Record], at: Array) -> list[list[Record]]:
    """The trials to fit, by movement and in their order. A probe is a movement of its own."""
    parts: list[list[Record]] = []
    for record in log:
        if not (parts and record.retry) or Role.PROBE in (record.role, parts[-1][-1].role):
            parts.append([])
        parts[-1].append(record)
    scale = np.vstack([record.movement for record in log]).std(axis=0) + 1e-300
    probes = [part[0] for part in parts if part[0].role == Role.PROBE][-_MOST_PROBES:]
    moves = [part for part in parts[::-1] if part[0].role != Role.PROBE]
    moves.sort(key=lambda part: float(signals.rms((part[-1].movement - at) / scale)))
    # The last trial of each movement comes before the last but one of any.
    ranked = [part[-k] for k in range(1, _MOST_TRIALS + 1) for part in moves if len(part) >= k]
    kept = {*[*probes, *ranked][:_MOST_TRIALS]}
    return [some for part in parts if (some := [record for record in part if record in kept])]
