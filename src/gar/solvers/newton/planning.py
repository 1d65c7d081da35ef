"""Steps that need the plant's linear response along a movement.

That is ``mass x'' + damping x' + stiffness x = change of effort``, at a few even nodes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.models import InverseModel
from gar.solvers.newton import settings
from gar.solvers.options import Options
from gar.solvers.problem import Problem

_JOINT_TRACE = 0.02  # of the joint error, which keeps a redundant arm from drifting
_ACCURACY = 1e-3  # of the squared tolerance
_NEW_SHARE = 1e-11  # of a primitive's response, that those before it must leave unexplained
_BRIEF = 0.05  # of a movement's duration
_HUGE = 1e60


class Linear(NamedTuple):
    """The plant about some tasks' goals."""

    impedance: Array  # (A, S, 3, n, n), at the start of each of S steps
    dt: float

    @classmethod
    def about(
        cls,
        model: InverseModel,
        problem: Problem,
        goal: Array,
        correction: Array | None = None,
        most: int = settings.NODES,
    ) -> Linear:
        (batch, _, n), nodes = goal.shape, min(problem.steps, most)
        dt = problem.dt * problem.steps / nodes
        coarse = signals.resample(signals.smooth(goal, 0.5 * problem.steps / nodes), nodes)
        impedance = model.impedance(coarse, problem.v0, dt)
        if correction is not None:
            gains = correction[:, :-1].reshape(batch, 5, n, n).swapaxes(2, 3)[:, None]
            impedance = impedance + gains[:, :, 4:] @ impedance + gains[:, :, 2::-1]
        impedance = np.nan_to_num(impedance, copy=False).clip(-_HUGE, _HUGE)
        # A plant with no mass or no damping is fitted a trace of either sign. The wrong sign would
        # be an instability far quicker than any that a machine could be tried with.
        for order, lower, brief in (2, 1, _BRIEF), (1, 0, _BRIEF), (2, 0, _BRIEF / 5):
            top, below = (
                np.diagonal(impedance[:, :, k], 0, 2, 3).mean(axis=1) for k in (order, lower)
            )
            spurious = (top * below < 0) & (
                np.abs(top) < np.abs(below) * (brief * nodes * dt) ** (order - lower)
            )
            if spurious.any():
                impedance[:, :, order] *= ~spurious[:, None, :, None] & ~spurious[:, None, None]
        return cls(impedance, dt)

    def respond(self, efforts: Array, feedback: Array | None = None) -> Array:
        """The (A, S, n, K) displacements that (A or 1, T, n, K) efforts cause."""
        batch, nodes, _, n, _ = self.impedance.shape
        flat = signals.resample_held(efforts.reshape(*efforts.shape[:2], -1), nodes)
        inputs = np.broadcast_to(
            flat.reshape(len(flat), nodes, n, -1), (batch, nodes, *efforts.shape[2:])
        )
        impedance = self.impedance
        if feedback is not None:
            impedance = impedance + np.append(feedback, 0 * feedback[:1], axis=0)
        moved = _core.planning.respond(impedance, inputs, self.dt)
        return (
            moved
            if np.abs(moved[:, -1]).max() < _HUGE
            else np.nan_to_num(moved, nan=_HUGE).clip(-_HUGE, _HUGE)
        )

    def growth(self) -> Array:
        """(A,): the response to a steady push at the end, over that in the middle."""
        n = self.impedance.shape[3]
        moved = signals.rms(self.respond(np.eye(n)[None, None]), (2, 3))
        return moved[:, -1] / (moved[:, moved.shape[1] // 2] + 1e-300)


def safe_steps(
    model: InverseModel, problem: Problem, goal: Array, seen: Array, stray: Array
) -> Array:
    """(A,): how long each trial may run before the model's doubt could take it far off its path.

    The first `seen` steps have been run before, so their doubt is settled.
    """
    batch, steps, n = len(goal), problem.steps, goal.shape[2]
    doubts = model.efforts(goal, problem.v0, problem.dt, model.draws).reshape(batch, steps, -1, n)
    doubts *= (np.arange(steps) >= seen[:, None])[:, :, None, None]
    moved = Linear.about(model, problem, goal).respond(doubts.swapaxes(2, 3))
    risky = settings.DOUBTS * signals.rms(moved, 3) > settings.DRIFT_ALLOWED * stray[:, None]
    return signals.first_true(risky.any(axis=2)) * steps // moved.shape[1]


def _seen(problem: Problem, nodes: int) -> Array:
    """(A, S, d, n) maps from the nodes' joint errors to errors whose squares sum to a mean."""
    n = problem.path.shape[2]
    jacobians = problem.jacobians(np.rint(np.linspace(0, problem.steps, nodes + 1)[1:]).astype(int))
    joints = np.broadcast_to(np.eye(n), (len(problem), nodes, n, n))
    if jacobians is None:
        return joints / np.sqrt(nodes * n)
    return np.concatenate([jacobians, _JOINT_TRACE * joints], axis=2) / np.sqrt(
        nodes * jacobians.shape[2]
    )


def plan(
    linear: Linear,
    problem: Problem,
    options: Options,
    limits: Array,
    gaps: Array,
    efforts: Array,
    before: Array,
    scale: Array,
) -> tuple[Array, Array]:
    """Changes to the goal and to its efforts that best trade error for effort, within the limits.

    `gaps` are the goal's (A, T + 1, n) departures from the target, `before` the commands in force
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
    seen = _seen(problem, nodes)
    wanted = -(seen @ signals.resample(gaps, nodes)[:, 1:, :, None])[..., 0] / scale[:, None, None]
    rows = _Rows(batch, (3 + rated) * n)
    starts = n * np.arange(nodes)
    rows.add(np.eye(2 * n)[None, None], starts[:1], weights=1.0)
    rows.add(seen, starts + 2 * n, weights=1.0, targets=wanted)

    low, high = limits
    if options.plant.feedback is not None:
        low, high = limits - settings.FEEDBACK_ROOM * np.abs(np.nan_to_num(limits)) * [[-1], [1]]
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
    linear: Linear, problem: Problem, options: Options, sequences: Array, efforts: Array
) -> tuple[Array, Array]:
    """The (A, K) few weights whose (K, T, n) sequences move the plant most as `efforts` would.

    Also returns the RMSE by which they fall short.
    """
    assert options.max_primitives is not None
    batch, count, feedback = len(efforts), len(sequences), options.plant.feedback
    moved = linear.respond(np.moveaxis(sequences, 0, 2)[None], feedback)
    wanted = linear.respond(efforts[..., None], feedback)
    if problem.space != "joint":
        seen = _seen(problem, moved.shape[1]) * np.sqrt(moved[0, ..., 0].size)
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
