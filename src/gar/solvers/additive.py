"""Greedy additive regression (Chhabra and Jacobs 2008), `method="additive"`.

Each iteration adds the sequence whose response correlates most with the gradient of the cost, as
in the paper. The rest is ours: the line search is a predicted step and one secant step, and when
a sequence gains under 1% the next best are tried before giving up.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from gar import _core
from gar._checks import Array
from gar.library import Library, resample
from gar.solvers.base import CAUTIOUS_REACH, Proposal, Solver
from gar.solvers.identification import holding_model
from gar.solvers.problem import Options, Problem
from gar.solvers.result import Stop

PATIENCE = 16
LEAST_GAIN = 0.01


@dataclasses.dataclass(frozen=True)
class Atoms:
    """The library at a task's timing, with each sequence scaled to a response of unit cost."""

    sequences: Array
    responses: Array
    norms: Array
    response_table: Array
    sequence_table: Array

    @classmethod
    def of(cls, library: Library, steps: int, dt: float, effort: float = 0.0) -> Atoms:
        return library.derived(
            ("atoms", steps, dt, effort), lambda: cls._build(library, steps, dt, effort)
        )

    @classmethod
    def _build(cls, library: Library, steps: int, dt: float, effort: float) -> Atoms:
        model = holding_model(library)
        sequences, responses = np.empty((2, len(library), steps, library.n_joints))
        for group in library.groups():
            torques = group.stack("torques")
            if model is not None:
                torques -= model.holding(group.stack("movement"))
            sequences[group.indices] = group.retime(torques, steps, dt)
            from_start = np.insert(group.stack("response"), 0, 0, axis=1)
            responses[group.indices] = resample(from_start, steps)[:, 1:]
        norms = np.sqrt((responses**2 + effort * sequences**2).sum(axis=(1, 2)))
        norms[norms == 0] = np.inf
        scale = norms[:, None, None]
        return cls(
            sequences, responses, norms, _table(responses / scale), _table(sequences / scale)
        )


def _table(values: Array) -> Array:
    """(K, T, n) values as the (blocks, T * n, span) table that the correlation kernel reads."""
    span = _core.trials.CORRELATION_SPAN
    rows = np.pad(values.reshape(len(values), -1), ((0, -len(values) % span), (0, 0)))
    blocks = rows.reshape(-1, span, rows.shape[1]).swapaxes(1, 2)
    # Aligned to cache lines, which NumPy does not promise: a split load costs two.
    memory = np.empty(blocks.size + 16, np.float32)
    table = memory[-memory.ctypes.data % 64 // 4 :][: blocks.size].reshape(blocks.shape)
    table[...] = blocks
    return table


def holding_torques(library: Library, problem: Problem, options: Options) -> Array | float:
    """The base that sequences are added to: what holds the plant still, as far as is known."""
    model = holding_model(library)
    if model is None:
        return 0.0
    path = problem.path
    return model.holding(np.broadcast_to(path[:, :1], path.shape) if options.cautious else path)


class Additive(Solver):
    def __init__(self, problem: Problem, library: Library, options: Options) -> None:
        super().__init__(problem, library, options)
        batch, steps, n = problem.shape
        kernel, state = _core.trials, self.state
        self._atoms = Atoms.of(library, steps, problem.dt, options.effort)
        self.best.torques += holding_torques(library, problem, options)
        state.lines = np.zeros((batch, kernel.LINE_COLUMNS))
        state.lines[:, kernel.REACH_COLUMN] = CAUTIOUS_REACH if options.cautious else 1.0
        blocks, _, span = self._atoms.response_table.shape
        state.correlations = np.zeros((batch, blocks * span), np.float32)
        self._pullback = problem.jacobians()
        if self._pullback is not None:
            # Scaled so that a predicted step is of the right size in joint space.
            power = np.square(self._pullback).sum(axis=(2, 3)).mean(axis=1) / n
            self._pullback = np.ascontiguousarray(self._pullback / power[:, None, None, None])
        self._lines = kernel.LineSearches(
            self.scoreboard,
            self._atoms,
            state,
            np.tile(options.limit, steps),
            np.empty(steps * n),
            options.max_primitives or len(library),
            PATIENCE,
            LEAST_GAIN,
            Stop.STALLED,
        )

    def propose(self, active: Array) -> Proposal:
        torques = np.empty((len(active), *self.best.torques.shape[1:]))
        coefficients = np.empty((len(active), len(self._atoms.norms)))
        self._lines.propose(active, torques, coefficients)
        reference = None if self.options.feedback is None else self.problem.path[active]
        return Proposal(torques, coefficients, reference)

    def expected(self, active: Array, proposal: Proposal) -> Array:
        return shifted_best(self, self._atoms, active, proposal)

    def observe(
        self, active: Array, proposal: Proposal, positions: Array, points: Array, scores: Array
    ) -> None:
        self._lines.observe(
            active, proposal.torques, proposal.coefficients, points, scores, self._pullback
        )

    def check_state(self) -> None:
        chosen = self.state.lines[:, 0]
        if not ((chosen >= 0) & (chosen < len(self.library))).all():
            raise ValueError("its line searches name primitives that the library lacks")


def shifted_best(solver: Solver, atoms: Atoms, active: Array, proposal: Proposal) -> Array:
    """The best movement so far, plus the responses of what the proposal adds to it."""
    best = solver.best
    tried = np.isfinite(best.cost[active])[:, None, None]
    path = np.where(tried, best.trajectories[active], solver.problem.path[active, :1])
    path[:, 1:] += np.tensordot(
        proposal.coefficients - best.coefficients[active], atoms.responses, 1
    )
    return path
