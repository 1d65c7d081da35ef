"""The inverse model: ``effort(t) = sum_f weights[f] * term_f(path, t)``.

An *effort* has one value for each joint. With as many commands as joints it is the command, and
with more it is `mixing @ command`. It takes effect after a delay and a first-order lag.
"""

import dataclasses
import functools
from typing import Any

import numpy as np

from gar import _checks, _core, signals
from gar._checks import Array
from gar.models.inverse import mixing

Kind = _core.model.Kind

_TRACE = 0.1  # the gain within a dead zone, which keeps its inverse continuous


@dataclasses.dataclass(frozen=True, eq=False)
class InverseModel:
    """Paths are (B, T + 1, n), and `v0` is (B, n). `_core/model.pyx` defines the terms."""

    variables: Array  # (V, 4)
    factors: Array  # (F, depth)
    weights: Array  # (F, n)
    draws: Array  # (F, draws * n): departures from the weights that the data would allow
    mixing: Array  # (n, m)
    mixing_slopes: Array  # (K, n, m), and
    mixing_frame: Array  # (K, 2 n + 1): see mixing.py
    release: float  # s: the extra lag of a falling command
    dead_zone: Array  # (n,): commands smaller than this have next to no effect
    delay: float  # s
    lag: float  # s
    smoothing: float  # s: the width of the filter that quiets the sensors' noise
    error: float  # of the fit, relative to the efforts
    holds: bool  # whether posture alone needs much effort
    feature_scale: Array  # typical sizes of the features in _core/steps.pyx
    movements: int  # that it was fitted to, since the plant last changed

    @property
    def doubt(self) -> float:
        """From 0 to 1: how little the model can be trusted away from its data."""
        return min(100 * self.error, 1.0) + 0.01

    @property
    def acceleration_scale(self) -> Array:
        return self.feature_scale[: self.weights.shape[1]]

    @property
    def effort_scale(self) -> Array:
        n = self.weights.shape[1]
        return self.feature_scale[4 * n : 5 * n]

    @functools.cached_property
    def redundant(self) -> bool:
        return self.mixing.shape[0] != self.mixing.shape[1]

    def lead(self, dt: float) -> float:
        """The steps by which a command precedes the movement that it depends on."""
        return (self.delay + self.lag + 2 * self.smoothing) / dt

    def efforts(self, paths: Array, v0: Array, dt: float, weights: Array | None = None) -> Array:
        """The (B, T, n) held efforts that make the plant follow the paths."""
        return _core.model.commands(
            *self._arguments(paths, v0, dt),
            self.weights if weights is None else weights,
            self.delay / dt,
            retention(self.lag, dt),
        )

    @functools.cached_property
    def friction_weights(self) -> Array | None:
        """The weights of the terms that switch with the direction of motion, if it has any."""
        terms = self._factors_among(Kind.DIRECTION, Kind.HYSTERESIS).any(axis=1, keepdims=True)
        return self.weights * terms if terms.any() else None

    def _factors_among(self, *kinds: int) -> Array:
        return np.append(False, np.isin(self.variables[:, 0], kinds))[self.factors]

    def efforts_of(self, commands: Array) -> Array:
        return (
            commands @ self.mixing.T if self.redundant else past_dead_zone(commands, self.dead_zone)
        )

    def efforts_along(self, commands: Array, paths: Array, dt: float) -> Array:
        """`efforts_of` (B, T, m) commands, allowing for the movement that they act on."""
        if not self.redundant:
            return self.efforts_of(commands)
        levels = mixing.lingering(commands, retention(self.release, dt))
        return (self.mixing_along(paths, dt) @ levels[..., None])[..., 0]

    def mixing_along(self, paths: Array, dt: float) -> Array:
        """The (B, T, n, m) mixing that each step's command meets once it takes effect."""
        steps = paths.shape[1] - 1
        rows = np.minimum(np.arange(steps) + (self.delay + self.lag) / dt, steps - 1)
        values = signals.interpolate(mixing.features(self.mixing_frame, paths, dt), rows)
        return mixing.matrices(self.mixing, self.mixing_slopes, values)

    def holding(self, paths: Array) -> Array:
        """The (B, T, n) efforts that would keep the plant still at each point of the paths."""
        moving = self._factors_among(*(kind for kind in Kind if kind > Kind.TRAVEL))
        weights = self.weights * ~moving.any(axis=1, keepdims=True)
        arguments = self._arguments(paths, np.zeros(paths[:, 0].shape), 1.0)
        return _core.model.commands(*arguments, weights, 0.0, 0.0)

    def impedance(self, paths: Array, v0: Array, dt: float) -> Array:
        """The (B, T, 3, n, n) stiffness, damping and mass along the paths."""
        return _core.model.impedance(*self._arguments(paths, v0, dt), self.weights)

    def _arguments(
        self, paths: Array, v0: Array, dt: float
    ) -> tuple[Array, Array, float, Array, Array]:
        return (
            np.ascontiguousarray(paths),
            np.ascontiguousarray(v0),
            dt,
            self.variables,
            self.factors,
        )

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], n: int, m: int) -> InverseModel:
        """Checked closely, because the kernels take its indices on trust."""
        fields = {name: _checks.finite(name, array) for name, array in arrays.items()}
        values: dict[str, Any] = {
            k: _checks.frozen(x) if x.ndim else x.item() for k, x in fields.items()
        }
        model = cls(**values)
        count, variables, factors = len(model.weights), model.variables, model.factors
        floats = (
            variables,
            model.weights,
            model.draws,
            model.mixing,
            model.mixing_slopes,
            model.mixing_frame,
            model.feature_scale,
            model.dead_zone,
        )
        if not (
            all(array.dtype == float for array in floats)
            and factors.dtype == np.intc
            and (variables.shape[1:], model.weights.shape[1:]) == ((4,), (n,))
            and (model.mixing.shape, model.feature_scale.shape) == ((n, m), (5 * n + 1,))
            and model.mixing_slopes.shape == (len(model.mixing_frame), n, m)
            and model.mixing_frame.shape[1:] == (2 * n + 1,)
            and model.dead_zone.shape == (n,)
            and factors.ndim == model.draws.ndim == 2
            and len(factors) == len(model.draws) == count
            and 0 <= factors.min() <= factors.max() <= len(variables)
            and np.isin(variables[:, 0], list(Kind)).all()
            and np.isin(variables[:, 1], range(n)).all()
            and min(model.delay, model.lag, model.release, model.smoothing) >= 0
        ):
            raise ValueError("its model is inconsistent")
        return model


def past_dead_zone(commands: Array, widths: Array) -> Array:
    """What a dead zone leaves of commands. Within it they keep a trace of their effect."""
    return commands - (1 - _TRACE) * commands.clip(-widths, widths) if widths.any() else commands


def across_dead_zone(efforts: Array, widths: Array) -> Array:
    """The inverse of `past_dead_zone`."""
    return (
        efforts + (1 - _TRACE) * (efforts / _TRACE).clip(-widths, widths)
        if widths.any()
        else efforts
    )


def retention(lag: float, dt: float) -> float:
    """The share of its state that a first-order lag keeps over a step."""
    return float(np.exp(-dt / lag)) if lag else 0.0
