"""The batch path's plans: banded least squares on the inverse model's response at a few nodes."""

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.models.inverse.response import Response
from gar.settings import SETTINGS
from gar.solvers.options import Options
from gar.solvers.problem import Problem

_ACCURACY = 1e-3  # of the squared tolerance
_NEW_SHARE = 1e-11  # of a primitive's response, that those before it must leave unexplained


def plan(
    linear: Response,
    seen: Array,
    problem: Problem,
    options: Options,
    limits: Array,
    gaps: Array,
    efforts: Array,
    before: Array,
    scale: Array,
) -> tuple[Array, Array]:
    """Changes to the goal and to its efforts that best trade error for effort, within the limits.

    `seen` is the objective's metric, `gaps` are the goal's (A, T + 1, n) departures from the
    target, `before` the commands in force
    at the start, and `scale` the size of an error that matters.
    """
    batch, nodes, _, n, _ = linear.impedance.shape
    dt, bounds = linear.dt, options.bounds
    stiffness, damping, mass = np.moveaxis(
        linear.impedance * scale[:, None, None, None, None], 2, 0
    )
    mass, damping = mass / dt**2, damping / (2 * dt)
    # The unknowns are the changes at nodes 1 to S, after two nodes that are pinned at zero.
    stencil = np.concatenate([mass - damping, stiffness - 2 * mass, mass + damping], axis=3)
    stencil[:, 0, :, 2 * n :] = 2 * mass[:, 0] + 2 * damping[:, 0] + stiffness[:, 0] / 2
    stencil[:, 0, :, : 2 * n] = stencil[:, 1:2, :, :n] = 0
    coarse = signals.resample_held(efforts, nodes)
    knots = _core.model.effects(np.ascontiguousarray(coarse), 0.0, 0.0)
    rated = np.isfinite(bounds.command_rate).any()
    peaks = np.array([knots, knots]) if rated else _peaks(efforts, nodes)
    wanted = -(seen @ signals.resample(gaps, nodes)[:, 1:, :, None])[..., 0] / scale[:, None, None]
    rows = _Rows(batch, (3 + rated) * n)
    starts = n * np.arange(nodes)
    rows.add(np.eye(2 * n)[None, None], starts[:1], weights=1.0)
    rows.add(seen, starts + 2 * n, weights=1.0, targets=wanted)

    low, high = limits
    if options.plant.feedback is not None:
        low, high = limits - SETTINGS.feedback_room * np.abs(np.nan_to_num(limits)) * [[-1], [1]]
    unit = np.abs(efforts).max(axis=1, keepdims=True) + 1e-300
    durations = np.append(0.5, np.ones(nodes - 1))[:, None]
    price = (
        options.effort
        / (nodes * problem.targets.shape[2])
        * durations
        * (unit / scale[:, None, None]) ** 2
    )
    rows.add(
        stencil / unit[..., None],
        starts,
        price,
        -knots / unit,
        (low - peaks[0]) / unit,
        (high - peaks[1]) / unit,
    )
    if rated:
        change = np.pad(stencil, ((0, 0), (0, 0), (0, 0), (n, 0)))
        change[:, 1:, :, : 3 * n] -= stencil[:, :-1]
        change[:, 0] = np.roll(change[:, 0], -n, axis=2)
        now = np.diff(
            knots, axis=1, prepend=np.where(np.isnan(before), knots[:, 0], before)[:, None]
        )
        most = (
            bounds.command_rate * dt * np.append(problem.dt / dt / 2, np.ones(nodes - 1))[:, None]
        )
        most[0] = np.where(np.isnan(before).any(), np.inf, most[0])
        unit = np.where(np.isfinite(bounds.command_rate), bounds.command_rate * dt, unit)
        rows.add(
            change / unit[..., None],
            np.maximum(starts - n, 0),
            0.0,
            0.0,
            (-most - now) / unit,
            (most - now) / unit,
        )
    x = rows.solve(n * (nodes + 2)).reshape(batch, nodes + 2, n)
    windows = np.concatenate([x[:, :-2], x[:, 1:-1], x[:, 2:]], axis=2)
    pushes = (stencil @ windows[..., None])[..., 0]
    if rated:  # what lies between the nodes could pass the limit, so it is dropped
        pushes += knots
    pushes = np.append(pushes, pushes[:, -1:], axis=1)
    middles = (np.arange(problem.steps) + 0.5) * nodes / problem.steps
    moves = signals.resample(x[:, 1:], problem.steps) * scale[:, None, None]
    return signals.low_pass(
        moves, 0.7 * problem.steps / nodes * (nodes < problem.steps)
    ), signals.interpolate(pushes, middles) - rated * efforts


def _peaks(efforts: Array, nodes: int) -> Array:
    """The (2, A, S, n) least and greatest efforts around each node."""
    firsts = np.maximum(np.rint((np.arange(nodes) - 0.5) * efforts.shape[1] / nodes), 0).astype(int)
    if nodes == efforts.shape[1] or len(np.unique(firsts)) < nodes:
        return np.array(
            [
                _core.model.effects(
                    np.ascontiguousarray(signals.resample_held(efforts, nodes)), 0.0, 0.0
                )
            ]
            * 2
        )
    return np.array(
        [extreme.reduceat(efforts, firsts, axis=1) for extreme in (np.minimum, np.maximum)]
    )


class _Rows:
    """Gathers the arguments of the banded least-squares kernel."""

    def __init__(self, batch: int, width: int) -> None:
        self._batch, self._width = batch, width
        self._parts: list[list[Array]] = []

    def add(
        self,
        rows: Array,
        offsets: Array,
        weights: Array | float,
        targets: Array | float = 0.0,
        low: Array | float = -np.inf,
        high: Array | float = np.inf,
    ) -> None:
        """(A, S, d, k) rows, d for each of S offsets."""
        shape = self._batch, *rows.shape[1:3]
        wide = np.zeros((*shape, self._width))
        wide[..., : rows.shape[3]] = rows
        flat = [
            np.broadcast_to(x, shape).reshape(self._batch, -1)
            for x in (weights, targets, low, high)
        ]
        self._parts.append(
            [wide.reshape(self._batch, -1, self._width), np.repeat(offsets, shape[2])[None], *flat]
        )

    def solve(self, size: int) -> Array:
        rows, offsets, weights, targets, low, high = (
            np.concatenate(part, axis=1) for part in zip(*self._parts, strict=True)
        )
        return np.nan_to_num(
            _core.planning.bounded_least_squares(
                rows, offsets[0], weights, targets, low, high, size, _ACCURACY
            )
        )


def sparse_combination(
    linear: Response, seen: Array | None, options: Options, sequences: Array, efforts: Array
) -> tuple[Array, Array]:
    """The (A, K) few weights whose (K, T, n) sequences move the plant most as `efforts` would.

    Also returns the RMSE by which they fall short.
    """
    assert options.max_primitives is not None
    batch, count, feedback = len(efforts), len(sequences), options.plant.feedback
    moved = linear.respond(np.moveaxis(sequences, 0, 2)[None], feedback)
    wanted = linear.respond(efforts[..., None], feedback)
    if seen is not None:
        seen = seen * np.sqrt(moved[0, ..., 0].size)
        moved, wanted = seen @ moved, seen @ wanted
    samples = moved.shape[1] * efforts.shape[2]
    moved, wanted = moved.reshape(batch, -1, count), wanted.reshape(batch, -1, 1)
    gram, moment = moved.swapaxes(1, 2) @ moved, moved.swapaxes(1, 2) @ wanted
    chosen, gains = _core.planning.forward_selection(
        gram, moment, options.max_primitives, 0, _NEW_SHARE
    )
    rows, useful = np.arange(batch)[:, None], gains > 0
    normal = gram[rows[:, :, None], chosen[:, :, None], chosen[:, None]] * (
        useful[:, :, None] & useful[:, None]
    )
    diagonal = np.einsum("bii->bi", normal)
    diagonal += 1e-12 * diagonal + ~useful
    coefficients = np.zeros((batch, count))
    np.add.at(
        coefficients,
        (rows, chosen),
        np.linalg.solve(normal, moment[rows, chosen] * useful[..., None])[..., 0],
    )
    left = np.square(wanted).sum(axis=(1, 2)) - gains.sum(axis=1)
    return coefficients, np.sqrt(np.maximum(left, 0) / samples)
