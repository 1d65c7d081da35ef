"""The regressors of a forward model: signals at its nodes, their products, and their lags."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gar import signals
from gar._checks import Array
from gar.models.protocol import Point
from gar.plants.description import Description
from gar.settings import SETTINGS
from gar.trials import Record

LAGS = np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 13, 17, 23, 32], np.intp)
_BANDS = 0, 1, 2, 3, 3, 3, 3, 4, 4, 4, 4, 5, 5, 5  # of features that share a prior
_BRIEF, _COARSE = (0, 1, 2), (0, 2, 5, 10)
_FULLY_COUPLED = 3  # outputs, up to which every product of two signals is a channel
_MOST_PAIRS = 24  # of an output and a command, likewise


class Signals(NamedTuple):
    """A record at a model's nodes."""

    inputs: Array  # (S, k): the commands, and any reference of a controller with unknown gains
    outputs: Array  # (S + 1, n)
    start: Array  # (n,)
    speed: Array  # (n,): at the start, over one node
    rest: Array | None  # (k,): the inputs before the start
    periodic: bool
    movement: int = 0


def sampled(record: Record, plant: Description, step: float, most: int = 2**31) -> Signals:
    inputs, outputs, reference = Point.of(record)
    start, rest = outputs[0], record.rest
    if record.start is not None:  # it is free of noise, and so better unless the plant missed it
        near = np.abs(start - record.start) <= 4 * signals.noise_level(outputs[None])[0]
        start = np.where(near | record.periodic, record.start, start)
    if rest is None and plant.closed_loop:
        rest = start * np.ones(inputs.shape[1]) if plant.command == "position" else 0 * inputs[0]
    if plant.controlled:
        assert rest is not None
        reference = outputs if reference is None else reference
        followed = (reference[1:] + reference[:-1]) / 2
        if plant.feedback is None:
            inputs, rest = np.hstack([inputs, reference[1:]]), np.append(rest, start)
        else:
            (kp, kd), speeds = plant.feedback, np.diff(reference, axis=0) / record.dt
            inputs, rest = inputs + followed @ kp.T + speeds @ kd.T, rest + kp @ start
    stride = step / record.dt
    nodes = min(int(len(inputs) / stride + 1e-6), most)
    if abs(stride - 1) > 1e-9:
        rows = np.minimum(stride * np.arange(nodes + 1), len(inputs))
        impulse = np.insert(np.cumsum(inputs - inputs[0], axis=0), 0, 0, axis=0)[None]
        inputs = inputs[0] + np.diff(signals.interpolate(impulse, rows)[0], axis=0) / stride
        quiet = signals.low_pass(outputs[None], 0.5 * np.sqrt(max(stride**2 - 1, 0)))
        outputs = signals.interpolate(quiet, rows)[0]
    outputs = np.vstack([outputs[nodes] if record.periodic else start, outputs[1 : nodes + 1]])
    return Signals(inputs[:nodes], outputs, start, record.v0 * step, rest, record.periodic)


def _basis(lags: Sequence[int]) -> Array:
    """(F, L) features: the level, its first slope, and differences between older slopes.

    Smooth signals make plain lags all but equal. These are not, and the later ones are small.
    """
    shifts = np.eye(len(LAGS))[LAGS.searchsorted(lags)]
    slopes = -np.diff(shifts, axis=0) / np.diff(lags)[:, None]
    return np.vstack([shifts[:1], slopes[:1], -np.diff(slopes, axis=0)])


class Channels:
    """The channels are the outputs, the inputs, steps at the start, and then any products.

    Feature p is channel `owners[p]` under `basis[p]`. `families[i, p]` numbers its prior in the
    equation of output i, and is -1 where it has no part.
    """

    def __init__(
        self, trials: Sequence[Signals], wanted: Signals, plant: Description, products: str
    ) -> None:
        outputs = np.vstack([trial.outputs for trial in (*trials, wanted)])
        inputs = np.vstack([trial.inputs for trial in trials])
        self._output_centre, self._input_centre = outputs.mean(axis=0), inputs.mean(axis=0)
        self.output_scale, self.input_scale = _spread(outputs), _spread(inputs)
        # Products are scaled for the commands that the wanted movement is likely to need.
        seen = np.vstack([trial.outputs - trial.start for trial in trials])
        further = signals.rms(wanted.outputs - wanted.start, 0) / (signals.rms(seen, 0) + 1e-300)
        self.input_scale *= np.clip(np.median(further), 1, 1e3)
        speeds = np.vstack([np.diff(trial.outputs, axis=0) for trial in (*trials, wanted)])
        self._speed_scale = np.maximum(signals.rms(speeds, 0) / self.output_scale, 1e-3)
        # A known rest is an exact equilibrium, which the equation is then written about.
        self._balanced = all(trial.rest is not None for trial in trials)
        self._nonlinear = products
        starts = np.mean([trial.start for trial in trials], axis=0)
        self._usual_start = (starts - self._output_centre) / self.output_scale
        n, k, m = outputs.shape[1], inputs.shape[1], plant.n_commands
        self._coupled = n <= _FULLY_COUPLED and n * m <= _MOST_PAIRS
        self._paired = (n == m and plant.command != "signal") or plant.feedback is not None
        self._m = m

        longest = max(len(trial.inputs) for trial in trials)
        rich = [lag for lag in LAGS if lag <= max(longest // 2, 2)]
        own = np.eye(n, dtype=bool)
        rows: list[tuple[int, str, Sequence[int], Array]] = []  # channel, kind, lags and equations
        for j in range(n):
            rows.append((j, "output", rich[: SETTINGS.poles], own[j]))
            if "y" in products:
                rows.append((j, "other output", _BRIEF, ~own[j]))
        lags: Sequence[int]
        for j in range(k):
            if self._coupled or not (self._paired or j >= m):
                lags = rich if k <= 2 * _FULLY_COUPLED else rich[:4] + rich[5::3]
                rows.append((n + j, f"input {j}", lags, own.any(axis=0)))
            else:
                joint = own[j if j < m else j - m]
                rows.append((n + j, f"input {j // m}", rich, joint))
                rows.append((n + j, f"other input {j // m}", _BRIEF, ~joint))
        rows.append((n + k, "step", rich[:9], own.any(axis=0)))
        for j in range(n):
            users = own[j] | self._coupled
            rows.append((n + k + 1 + j, "start", _BRIEF if self._balanced else rich[:6], users))
        self.step, self.count = n + k, 2 * n + k + 1
        zeros = np.zeros((1, n)), np.zeros((1, n)), np.zeros((1, k))
        for kind, (values, lags) in self._products(*zeros).items():
            for j in range(values.shape[1]):
                users = own[j] if values.shape[1] == n and not self._coupled else own.any(axis=0)
                rows.append((self.count, kind, lags, users))
                self.count += 1
        rows = [row for row in rows if row[3].any()]
        kinds = list(dict.fromkeys(row[1] for row in rows))
        self.basis = np.vstack([_basis(lags) for _, _, lags, _ in rows])
        self.owners = np.concatenate([[channel] * len(lags) for channel, _, lags, _ in rows])
        families = [
            np.where(users[:, None], 6 * kinds.index(kind) + np.array(_BANDS[: len(lags)]), -1)
            for _, kind, lags, users in rows
        ]
        self.families = np.hstack(families)
        # A product that has hardly varied must not be free to take any weight. Nor must another
        # joint's command, which in one movement may rise and fall just as this joint's does.
        orders = np.concatenate([np.arange(len(lags)).clip(0, 2) for _, _, lags, _ in rows])
        joints = np.where(self.owners < n + m, self.owners - n, self.owners - n - m)
        crossed = self._paired & (self.owners >= n) & (joints != np.arange(n)[:, None])
        unlikely = np.where(self.owners < self.step, crossed, self.owners > self.step)
        self.least = unlikely * SETTINGS.unseen_size * SETTINGS.unseen_slope**orders

    def _products(self, y: Array, v: Array, u: Array) -> dict[str, tuple[Array, tuple[int, ...]]]:
        """Static functions of (S, n) outputs, speeds and inputs, by kind, with their lags."""

        def times(a: Array, b: Array) -> Array:
            if not self._coupled:
                return a * b if a.shape == b.shape else a[:, :0]
            pairs = np.ones((a.shape[1], b.shape[1]), bool)
            i, j = np.nonzero(np.triu(pairs) if a is b else pairs)
            return a[:, i] * b[:, j]

        # Far from the trials a power would grow without bound, so each signal levels off there.
        most = SETTINGS.product_range
        y, v, u = (most * np.tanh(x / most) for x in (y, v / self._speed_scale, u[:, : self._m]))
        kinds = {
            "uu": (times(u, u) if self._paired or self._coupled else u * u, _COARSE),
            "uuu": (u**3, _COARSE[:3]),
            "uuuu": (u**4, _COARSE[:2]),
            "yy": (times(y, y), _BRIEF[:2]),
            "yyy": (y**3, _BRIEF[:1]),
            "yu": (times(y, u), _BRIEF[:2]),
            "yyu": (times(y * y, u), _BRIEF[:1]),
            "yv": (times(y, v), _BRIEF[:2]),
            "vv": (times(v, v), _BRIEF[:1]),
            "vu": (times(v, u), _BRIEF[:1]),
            "v": (np.tanh(v / 0.1), _BRIEF[:2]),  # friction
        }
        return {kind: x for kind, x in kinds.items() if {*kind} <= {*self._nonlinear}}

    def _scaled(self, trial: Signals) -> tuple[Array, Array, Array]:
        """Outputs, speeds and inputs at each node, after a first row of their values at rest."""
        y = (np.vstack([trial.start, trial.outputs]) - self._output_centre) / self.output_scale
        v = np.diff(y, axis=0, prepend=y[:1])
        v[1] = v[-1] if trial.periodic else trial.speed / self.output_scale
        rest = self._input_centre if trial.rest is None else trial.rest
        return y, v, (np.vstack([rest, trial.inputs]) - self._input_centre) / self.input_scale

    def values(self, trial: Signals) -> tuple[Array, Array, Array]:
        """The (S, C) channels less their values at rest, those, and (S, n) second differences."""
        y, v, u = self._scaled(trial)
        step = np.minimum(np.arange(len(u)), 1.0)[:, None]
        parts = [y[:-1], u, step, step * (y[0] - self._usual_start)]
        if self._nonlinear:
            parts += [values for values, _ in self._products(y[:-1], v[:-1], u).values()]
        z = np.hstack(parts)
        return z[1:] - z[0], z[0] * (not self._balanced), np.diff(v[1:], axis=0)

    def slopes(self, trial: Signals) -> Array | None:
        """(S, products, 2 n + k): their derivatives by the outputs, their speeds and the inputs."""
        if not self._nonlinear:
            return None
        y, v, u = self._scaled(trial)
        state, n = np.hstack([y[1:-1], v[1:-1], u[1:]]), y.shape[1]
        # Speeds move by a good part of their size, which rounds off the corner of friction.
        nudges = np.concatenate(
            [np.full(n, 1e-4), 0.1 * self._speed_scale, np.full(u.shape[1], 1e-4)]
        )
        moved = state + np.multiply.outer([1, -1], np.diag(nudges))[:, :, None]
        products = self._products(*np.split(moved.reshape(-1, len(nudges)), [n, 2 * n], axis=1))
        up, down = np.hstack([x for x, _ in products.values()]).reshape(*moved.shape[:3], -1)
        return (up - down).transpose(1, 2, 0) / (2 * nudges)

    def design(self, trials: Sequence[Signals]) -> tuple[Array, Array]:
        """The (S, K, P) features and (S, K, n) targets of K trials, zero past each one's end."""
        steps, n = max(len(trial.inputs) for trial in trials), len(self.output_scale)
        design = np.zeros((steps, len(trials), len(self.owners)))
        targets = np.zeros((steps, len(trials), n))
        for k, trial in enumerate(trials):
            values, level, targets[: len(trial.inputs), k] = self.values(trial)
            then = np.arange(len(values))[:, None] - LAGS
            lagged = values[then % len(values)] * ((then >= 0) | trial.periodic)[:, :, None] + level
            for channel in range(self.count):
                columns = self.owners == channel
                design[: len(values), k, columns] = lagged[:, :, channel] @ self.basis[columns].T
        return design, targets


def _spread(values: Array) -> Array:
    spread = values.std(axis=0)
    return np.where(spread > 1e-12 * np.abs(values).max(axis=0), spread, 1.0)
