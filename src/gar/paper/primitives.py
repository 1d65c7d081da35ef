"""A library's primitives at a task's timing, and what the methods that combine them share."""

import dataclasses
import functools

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar._parallel import single_threaded_blas
from gar.library import Library
from gar.limits import Bounds
from gar.models.inverse.allocation import allocate
from gar.settings import SETTINGS
from gar.solvers.base import Job, Method
from gar.solvers.log import Proposal
from gar.solvers.result import Result
from gar.trials import groups

_RIDGE = 1e-6  # of the strongest direction's power: it keeps nearest coefficients from cancelling


@dataclasses.dataclass(frozen=True)
class Atoms:
    """The primitives' (K, T, m) commands, less what only holds the plant, and their responses."""

    sequences: Array
    responses: Array
    effort: float

    @classmethod
    def of(cls, library: Library, steps: int, dt: float, effort: float = 0.0) -> Atoms:
        def build() -> Atoms:
            sequences = np.empty((len(library), steps, library.plant.n_commands))
            responses = np.empty((len(library), steps, library.n_joints))
            for group in groups(library.primitives):
                commands = group.stack("commands") - holding(library, group.stack("movement"))
                sequences[group.indices] = library.retime(group, commands, steps, dt)
                from_start = np.insert(group.stack("response"), 0, 0, axis=1)
                responses[group.indices] = signals.resample(from_start, steps)[:, 1:]
            return cls(sequences, responses, effort)

        return library.derived(("atoms", steps, dt, effort), build)

    @functools.cached_property
    def norms(self) -> Array:
        """The root of each one's cost."""
        squares = (np.square(x).sum(axis=(1, 2)) for x in (self.responses, self.sequences))
        norms = np.sqrt(next(squares) + self.effort * next(squares))
        return np.where(norms == 0, np.inf, norms)

    @functools.cached_property
    def response_table(self) -> Array:
        return _table(self.responses / self.norms[:, None, None])

    @functools.cached_property
    def sequence_table(self) -> Array:
        return _table(self.sequences / self.norms[:, None, None])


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


def holding(library: Library, paths: Array) -> Array | float:
    """The commands that should hold the plant still along (B, T + 1, n) paths."""
    if library.command != "position" and library.gravity == "none":
        return 0.0
    model = library.model
    if model is None or not model.holds:
        return 0.0
    return allocate(model, model.holding(paths), paths, np.inf, Bounds.free(*model.mixing.shape))


def nearest_coefficients(library: Library, result: Result) -> Array:
    """The (B, K) weights of the primitives whose sum is nearest each task's commands."""
    coefficients = np.zeros((len(result), len(library)))
    for steps in np.unique(result.steps) if len(library) else ():
        rows = result.steps == steps
        coefficients[rows] = project(library, result.commands[rows, :steps], result.dt)
    return coefficients


def project(library: Library, commands: Array, dt: float) -> Array:
    def solver() -> Array:
        flat = library.sequences(commands.shape[1], dt).reshape(len(library), -1)
        gram = flat @ flat.T
        return np.linalg.solve(gram + (_RIDGE * gram.trace() + 1e-300) * np.eye(len(gram)), flat).T

    with single_threaded_blas():
        matrix = library.derived(("projection", commands.shape[1], dt), solver)
        return (commands.reshape(len(commands), 1, -1) @ matrix)[:, 0]


class Combiner(Method):
    """Base of the paper's methods, whose commands are a holding command plus primitives."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        problem, options = self.problem, self.options
        self.atoms = Atoms.of(self.library, problem.steps, problem.dt, options.effort)
        still = np.broadcast_to(problem.path[:, :1], problem.path.shape)
        self.best.commands[...] = holding(self.library, still if options.cautious else problem.path)
        self.reach = SETTINGS.cautious_reach if options.cautious else 1.0

    def proposal(self, active: Array, commands: Array, coefficients: Array) -> Proposal:
        feedback = self.options.plant.controlled
        return Proposal(commands, coefficients, self.problem.path[active] if feedback else None)

    def expected(self, active: Array, proposal: Proposal) -> Array:
        """The best movement so far, plus the responses of what the proposal adds to it."""
        if proposal.coefficients is None:  # a repeat
            return super().expected(active, proposal)
        best = self.best
        tried = np.isfinite(best.cost[active])[:, None, None]
        path = np.where(tried, best.trajectories[active], self.problem.path[active, :1])
        added = proposal.coefficients - best.coefficients[active]
        path[:, 1:] += np.tensordot(added, self.atoms.responses, 1)
        return path
