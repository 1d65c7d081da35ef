"""What a model is given, and what it must provide."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.limits import Bounds
from gar.plants.description import Description
from gar.settings import SETTINGS
from gar.trials import Record


class Point(NamedTuple):
    """A trajectory, real or planned. It may be shorter than its task."""

    commands: Array  # (T, m), without whatever the plant's own controller adds
    outputs: Array  # (T + 1, n)
    reference: Array | None  # for that controller

    @classmethod
    def of(cls, record: Record) -> Point:
        sent = record.commands if record.feedforward is None else record.feedforward
        return cls(sent, record.movement, record.reference)

    def beginning_with(self, trial: Record) -> Point:
        """This trajectory, from its own start, with a trial in place of as much as that ran."""
        sent, moved, reference = Point.of(trial)
        commands, outputs = self.commands.copy(), self.outputs.copy()
        commands[: len(sent)], outputs[1 : len(moved)] = sent, moved[1:]
        if trial.periodic:
            outputs[0] = moved[0]
        return Point(commands, outputs, reference if len(sent) == len(commands) else self.reference)

    def toward(self, other: Point, share: float) -> Point:
        if share == 1:
            return other
        pairs = zip(self, other, strict=True)
        return Point(*(b if a is None or b is None else a + share * (b - a) for a, b in pairs))  # type: ignore[arg-type]


class Prior(NamedTuple):
    """Trials on the approximate plant that the user gave."""

    log: Sequence[Record]
    memo: Callable[[Hashable, Callable[[], Any]], Any]


@dataclasses.dataclass(frozen=True)
class Experience:
    """One task, and all that is known of its plant."""

    plant: Description
    bounds: Bounds
    wanted: Record  # the movement, with the commands of doing nothing extra
    tolerances: Array  # (n,), in the outputs' own units
    size: float  # of the movement
    co_contraction: float
    log: Sequence[Record]  # to be fitted
    coming: Sequence[Record]  # all the wanted movements, which set the scale of a young fit
    trials: Sequence[Record]  # of this task
    shares: Array  # the weight of each of those, as a guide to the next
    stored: Callable[[], Any] | None  # the library's inverse model, where it needs no refit
    prior: Prior | None
    memo: Callable[[Hashable, Callable[[], Any]], Any]  # keeps a fit to this log

    @property
    def guide(self) -> Record | None:
        """The trial that the next is planned from."""
        return self.trials[int(self.shares.argmax())] if self.trials else None

    @functools.cached_property
    def solved(self) -> int:
        """Movements in the log that were made well."""
        return sum(record.response is not None for record in self.log)

    @functools.cached_property
    def nodes(self) -> int:
        """At which the movement is modelled and planned: every step, unless it is oversampled."""
        path, steps = self.wanted.movement, len(self.wanted.commands)
        usual = np.clip(SETTINGS.plan_unknowns // self.plant.n_commands, *SETTINGS.nodes)
        speeds = np.diff(signals.smooth(path[None], steps / (4 * usual))[0], axis=0)
        if steps <= usual or not speeds.any():
            return min(steps, int(usual))
        turns = steps * signals.rms(np.diff(speeds, axis=0)) / signals.rms(speeds)
        return int(min(steps, max(usual, SETTINGS.nodes_per_radian * turns)))

    @property
    def stride(self) -> float:
        return len(self.wanted.commands) / self.nodes


class Linearisation(NamedTuple):
    """``dy[t + 1] = sum_l (a[t, l] dy[t + 1 - l] + b[t, l] du[t - l]) + forcing[t]`` at S nodes.

    The first axis of each array holds the estimate, and then departures from it that the log would
    allow. `a` and `b` may have none. `forcing` is what moves the plant off the trajectory even if
    no command changes.
    """

    lags: Array  # (L,)
    a: Array  # (1 + D, S, n, L, n), zero at lag 0
    b: Array  # (1 + D, S, n, L, m)
    forcing: Array  # (1 + D, S, n)
    periodic: bool

    def respond(self, changes: Array, forced: bool = False, draws: bool = False) -> Array:
        """The (1 or 1 + D, S, n, K) movements that K changes of command, (S, m, K), cause."""
        count = (len(self.forcing) if forced else len(self.a)) if draws else 1
        moved = np.zeros((count, *self.forcing.shape[1:], changes.shape[2]))
        if forced:
            moved += self.forcing[:count, :, :, None]
        for k, out in enumerate(moved):
            if k < len(self.a):
                self._add(self.b[k], np.ascontiguousarray(changes), out)
            if 0 < k < len(self.a):
                self._add(self.a[k], moved[0], out)
            self._solve(out)
        return np.nan_to_num(moved, False, _HUGE).clip(-_HUGE, _HUGE, out=moved)

    def drift(self) -> Array:
        """The (S, n) movement with no change of command."""
        return self.respond(np.zeros((len(self.b[0]), self.b.shape[4], 1)), True)[0, :, :, 0]

    def part(self, nodes: slice) -> Linearisation:
        return self._replace(a=self.a[:, nodes], b=self.b[:, nodes], forcing=self.forcing[:, nodes])

    def _add(self, coefficients: Array, values: Array, out: Array) -> None:
        _core.filters.add_lagged(coefficients, self.lags, values, out, self.periodic)

    def _solve(self, out: Array) -> None:
        if not self.periodic:
            return self._add(self.a[0], out, out)
        size = out[..., 0].size
        past = np.zeros((*out.shape[:2], size))
        self._add(self.a[0], np.eye(size).reshape(past.shape), past)
        # The trace of leak gives an integrator, whose level no cycle fixes, a finite gain.
        system = (1 + 1e-9) * np.eye(size) - past.reshape(size, size)
        out[:] = np.linalg.solve(system, out.reshape(size, -1)).reshape(out.shape)
        return None


_HUGE = 1e60  # an unstable model's answer, whose square is still finite


class Model(Protocol):
    """A fit to an `Experience`. `choice.MODELS` lists the functions that make one."""

    closed_form: bool  # whether `start` needs no plan, unless a limit or a price binds
    error: float  # of the fit, as a share of what it explains

    def start(self) -> Point:
        """The trajectory of full length from which the next trial is planned."""

    def linearise(self, point: Point) -> Linearisation:
        """About a trajectory of full length, allowing for what the task's own trials showed."""

    def miss(self, trial: Record) -> Array:
        """The (S, n) errors, at the nodes, with which it would have predicted a trial."""
