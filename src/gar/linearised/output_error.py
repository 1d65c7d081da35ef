"""One output's transfer functions: ``y = sum_j B_j(q) / A(q) u_j + noise``, with q the delay.

The iteration of Steiglitz and McBride (1965) starts a Gauss-Newton descent on the error of the
simulation. The Bayesian information criterion chooses the orders.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gar._checks import Array

_POLES = 1, 2, 3, 4, 5, 6, 8
_DELAYS = 1, 6, 14  # samples of delay that the numerator leaves room for
_REFILTERINGS, _DESCENTS = 5, 6
_RESOLUTION = 1e-5  # of the output's spread: a smaller error earns no further term
_STABLE = 3.0  # the most that a mode may grow in a trial, which lets an integrator be fitted
_DRAWS, _UNMODELLED = 32, 24  # departures, and the samples of a pulse response that they may add


class Series(NamedTuple):
    """One trial's changes from its start, in units of each signal's spread."""

    inputs: Array  # (T + 1, k)
    output: Array  # (T + 1,)
    still: bool  # whether it started at rest
    balanced: bool  # and whether the inputs before that are known


class Orders(NamedTuple):
    poles: int
    lags: range  # of the numerators
    inputs: tuple[int, ...]
    loaded: bool  # whether each trial has a constant load of its own, as where a servo sags


class Transfer(NamedTuple):
    orders: Orders
    a: Array  # (1 + poles,)
    b: Array  # (lags * inputs,)

    def regressors(self, trial: Series) -> tuple[Array, Array]:
        """The lagged inputs through 1 / A, and the answers to what is unknown about the start."""
        orders, rows = self.orders, len(trial.output)
        inputs = _lagged(_through(self.a, trial.inputs[:, orders.inputs]), orders.lags)
        unknown = 0 if trial.still else max(orders.poles, orders.lags.stop)
        load = np.minimum(np.arange(rows), 1.0)[:, None][:, : orders.loaded or not trial.balanced]
        return inputs, _through(self.a, np.hstack([load, np.eye(rows, unknown)]))

    def miss(self, trial: Series) -> tuple[Array, float]:
        """The error of a trial's simulation, under the load that suits it best, and that load."""
        inputs, start = self.regressors(trial)
        left = trial.output - inputs @ self.b
        found = _solve(start, left)
        return left - start @ found, float(found[:1].sum())

    def foreseen(self, trial: Series) -> Array:
        """The error of a simulation with no load. Only its first part may tell a moving start."""
        inputs, start = self.regressors(trial)
        left = trial.output - inputs @ self.b
        if trial.still:
            return left
        first = slice(max(len(left) // 4, 2 * start.shape[1]))
        return left - start @ _solve(start[first], left[first])

    def growth(self, steps: int) -> float:
        """By how much its least stable mode grows in these steps."""
        return float(np.abs(np.roots(self.a)).max(initial=0) ** steps)

    def numerators(self, b: Array, count: int) -> Array:
        """(..., last lag + 1, count) coefficients, from (..., lags * inputs) that are not zero."""
        lags, inputs = self.orders.lags, self.orders.inputs
        full = np.zeros((*b.shape[:-1], lags.stop, count))
        full[..., lags.start :, inputs] = b.reshape(*b.shape[:-1], len(lags), len(inputs))
        return full

    def response(self, trials: Sequence[Series], delay: Array, unmodelled: bool) -> Array:
        """(1 + D, F, k) gains at these values of q: the estimate, then plausible departures.

        With `unmodelled`, those may add any short pulse response that the trials would not show.
        """
        slopes, left = _problem(self, trials, descent=True)
        count, further = trials[0].inputs.shape[1], range(_UNMODELLED * unmodelled)
        if unmodelled:
            added = [_lagged(trial.inputs[:, self.orders.inputs], further) for trial in trials]
            slopes = np.hstack([slopes, np.vstack(added)])
        sizes = np.linalg.norm(slopes, axis=0) + 1e-300
        _, singular, axes = np.linalg.svd(slopes / sizes, full_matrices=False)
        deviation = np.sqrt((np.mean(left**2) + _RESOLUTION**2) * _correlation_time(left))
        normal = np.random.default_rng(0).standard_normal((_DRAWS, len(singular)))
        draws = deviation * (normal / singular.clip(1e-10)) @ axes / sizes
        da, db, pulses = np.split(draws, np.cumsum([self.orders.poles, len(self.b)]), axis=1)
        powers = delay[:, None] ** np.arange(max(len(self.a), self.orders.lags.stop, len(further)))
        a, b = powers[:, : len(self.a)] @ self.a, self.numerators(np.vstack([self.b, db]), count)
        gains = powers[:, : b.shape[1]] @ b / a[:, None]
        gains[1:] -= gains[0] * (da @ powers[:, 1 : len(self.a)].T / a)[:, :, None]
        pulses = pulses.reshape(_DRAWS, len(further), len(self.orders.inputs))
        gains[1:, :, self.orders.inputs] += powers[:, : len(further)] @ pulses
        return gains


def fit(trials: Sequence[Series], orders: Orders, growth: float = _STABLE) -> Transfer:
    """No mode of it grows by more than `growth` during the longest trial."""
    radius = growth ** (1 / max(len(trial.output) for trial in trials))
    a = np.pad(np.poly([0.8] * min(orders.poles, 2)), (0, max(orders.poles - 2, 0)))

    def completed(a: Array) -> tuple[float, Transfer]:
        roots = np.roots(a)  # mirrored, an unstable pole keeps its gain
        if (outside := np.abs(roots) > radius).any():
            roots[outside] = 1 / roots[outside].conj()
            a = np.poly(roots).real
        model = Transfer(orders, a, np.zeros(0))
        parts = [_without(*_stacked(model, trial)) for trial in trials]
        inputs, output = np.split(np.vstack(parts), [-1], axis=1)
        b = _solve(inputs, output[:, 0])
        return float(np.mean((output[:, 0] - inputs @ b) ** 2)), model._replace(b=b)

    least, best = cost, model = completed(a)
    for _ in range(_REFILTERINGS):
        step = _solve(*_problem(model, trials, descent=False))[: orders.poles]
        before, (cost, model) = cost, completed(model.a + np.append(0, step))
        least, best = (cost, model) if cost < least else (least, best)
        if abs(cost - before) < 0.01 * before:
            break
    for _ in range(_DESCENTS):
        step = np.append(0, _solve(*_problem(best, trials, descent=True))[: orders.poles])
        tried = (completed(best.a + share * step) for share in (1, 0.3, 0.1))
        before, (least, best) = least, next((x for x in tried if x[0] < least), (least, best))
        if least > 0.995 * before:
            break
    return best


def select(
    trials: Sequence[Series], own: tuple[int, ...], first_lag: int, loaded: bool
) -> Transfer:
    """The best of many orders. `own` are the inputs that may be the only ones to matter."""

    @functools.cache
    def scored(orders: Orders) -> tuple[float, Transfer]:
        model = fit(trials, orders)
        left = np.concatenate([model.miss(trial)[0] for trial in trials])
        terms = orders.poles + len(model.b)
        # An error that is smooth is the model's own, and its samples are not as many witnesses.
        price = np.log(len(left)) * min(_correlation_time(left), 5) / len(left)
        return float(np.log(np.mean(left**2) + _RESOLUTION**2) + price * terms), model

    def best(candidates: Sequence[Orders]) -> Orders:
        return min(candidates, key=lambda orders: scored(orders)[0])

    every = tuple(range(trials[0].inputs.shape[1]))
    kinds = [(inputs, loaded) for inputs in (own or every, every)]
    found = best([Orders(5, range(first_lag, 11), *kind) for kind in kinds])
    sizes = [(poles, range(first_lag, poles + delay)) for poles in _POLES for delay in _DELAYS]
    found, before = best([found, *(Orders(*size, *found[2:]) for size in sizes)]), None
    while found != before:
        before, (poles, lags, *_) = found, found
        shorter = lags[1:], lags[:-1], lags[3:], lags[:-3]
        simpler = [found._replace(lags=x) for x in shorter if x]
        simpler += [Orders(poles, lags, *kind) for kind in kinds]
        simpler += [found._replace(poles=max(poles - 1, 1))]
        found = best([found, *simpler])
    return scored(found)[1]


def _stacked(model: Transfer, trial: Series) -> tuple[Array, Array]:
    inputs, start = model.regressors(trial)
    return np.column_stack([inputs, trial.output]), start


def _problem(model: Transfer, trials: Sequence[Series], descent: bool) -> tuple[Array, Array]:
    """The slopes of the simulation by A and B, and its errors.

    Steiglitz and McBride take the slopes at the measured output, and a `descent` at the simulated.
    """
    parts = []
    for trial in trials:
        inputs, start = model.regressors(trial)
        left = _without(trial.output - inputs @ model.b, start)
        past = _through(model.a, (trial.output - descent * left)[:, None])
        slopes = -_lagged(past, range(1, len(model.a)))
        parts.append(_without(np.column_stack([slopes, inputs, left]), start))
    whole = np.vstack(parts)
    return whole[:, :-1], whole[:, -1]


def _through(a: Array, values: Array) -> Array:
    from scipy.signal import lfilter

    return lfilter([1.0], a, values, axis=0) if values.size else values


def _lagged(values: Array, lags: range) -> Array:
    out = np.zeros((len(values), len(lags), values.shape[1]))
    for k, lag in enumerate(lags):
        out[lag:, k] = values[: max(len(values) - lag, 0)]
    return out.reshape(len(values), -1)


def _solve(x: Array, y: Array) -> Array:
    from scipy.linalg import lstsq

    if not x.size:
        return np.zeros((0, *y.shape[1:]))
    sizes = np.linalg.norm(x, axis=0) + 1e-300
    return (lstsq(x / sizes, y, 1e-11, check_finite=False, lapack_driver="gelsy")[0].T / sizes).T


def _without(values: Array, nuisance: Array) -> Array:
    return values - nuisance @ _solve(nuisance, values) if nuisance.size else values


def _correlation_time(left: Array) -> float:
    """How many of these errors count as one."""
    alike = np.clip(left[1:] @ left[:-1] / (left @ left + 1e-300), 0, 0.95)
    return float((1 + alike) / (1 - alike))
