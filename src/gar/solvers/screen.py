"""One policy for measurements, the same behind `Search`, `Learner` and `solve`."""

import dataclasses
import itertools

import numpy as np

from gar import signals
from gar._checks import Array
from gar.errors import MeasurementError
from gar.plants.description import Description
from gar.plants.protocol import blank_after
from gar.settings import SETTINGS
from gar.solvers.base import Job
from gar.solvers.log import Proposal, Round
from gar.trials import Role

_KINKS_OF_A_SPIKE = 3
_ROUNDING = 1e-6  # of a movement, that writing it to a file may change it by


class Screen:
    def __init__(self, job: Job) -> None:
        (
            self._problem,
            self._library,
            self._options,
            self._objective,
            self._envelope,
            _,
            self._log,
        ) = job

    def passed(
        self,
        tasks: Array,
        proposal: Proposal,
        positions: Array,
        strict: bool,
        aborted: Array | None = None,
    ) -> Array:
        """The positions as far as they can be believed. What is plainly a mistake is refused.

        A jump is one if the screen is `strict`, as when it can be told again, and else an abort.
        """
        problem, plant = self._problem, self._options.plant
        path = problem.path[tasks, : positions.shape[1]]
        expectation = Expectation(
            tasks,
            problem.path[tasks, 0] if proposal.start is None else proposal.start,
            proposal.commands,
            path if proposal.goal is None else proposal.goal,
            np.maximum(
                self._objective.sizes[tasks], np.nan_to_num(self._envelope.room[tasks], posinf=0)
            ),
            problem.dt,
            plant,
        )
        if aborted is not None and aborted.any():
            positions[aborted] = expectation.before_abort(positions.copy())[aborted]
        if not problem.periodic:
            expectation.require_start(positions)
        if not plant.simulated:
            expectation.require_measured(
                positions, path, proposal.has(Role.STEP, Role.GIVEN, Role.REPEAT)
            )
        if strict:
            expectation.require_no_jump(positions)
        return expectation.before_jumps(positions)

    def require_near(self, q0: Array) -> None:
        """Refuse (B, n) starts that are further from their tasks' than a trial may stray."""
        wanted, room = self._problem.path[:, 0], self._envelope.room
        for task in np.flatnonzero((np.abs(q0 - wanted) > room).any(axis=1)):
            cause = _cause(q0[task], wanted[task], SETTINGS.start_share * room[task])
            raise MeasurementError(
                f"q0 is too far from the start of task {task}, {wanted[task].round(6).tolist()}: "
                f"{cause}"
            )

    def doubts(self, trial: Round) -> Array | None:
        """Which trials to set aside until the next agrees, or None if there are none.

        A sensor's fault can look like a real trial, and make the commands wild. So gar asks to
        see twice a trial that is far noisier than the last, that moves far less than expected or
        the other way, or that misses grossly just after one that was exact.
        """
        if (
            self._options.plant.repeatable
            or not self._options.learning
            or trial.proposal.goal is None
        ):
            return None
        doubted = np.zeros(len(trial.tasks), bool)
        for row in np.flatnonzero(
            trial.proposal.has(Role.STEP, Role.PARTIAL, Role.PLAIN, Role.PROBE)
        ):
            task, now = trial.tasks[row], self._log.attempt(trial, int(row))
            earlier, precision = self._log.attempts(task), self._objective.precision[task]
            known = [*self._library.lessons[-1:], *(x.record for x in earlier if x.record)]
            if not (now.record and known) or (earlier and not earlier[-1].record):
                continue
            before, noise = (
                signals.noise_level(x.movement[None])[0] for x in (known[-1], now.record)
            )
            doubted[row] = (
                len(known[-1].movement) > 20
                and (noise > np.maximum(SETTINGS.noisier * before, precision)).any()
            )
            if now.role in (Role.STEP, Role.PARTIAL):
                gain, miss = likeness(now.expected, now.record.movement, precision)
                last = [
                    (*likeness(x.expected, x.record.movement, precision), x.lasted)
                    for x in earlier[-1:]
                    if x.record and x.role != Role.PROBE
                ]
                sound, exact, rows = (
                    last[0] if last else (float(bool(self._library.primitives)), 1.0, 0)
                )
                doubted[row] |= (
                    sound > SETTINGS.gross_miss and gain < SETTINGS.weak_answer and miss < 3
                )
                doubted[row] |= (
                    rows >= now.lasted
                    and exact < SETTINGS.exact_miss
                    and miss > SETTINGS.gross_miss
                )
        return doubted if doubted.any() else None


def likeness(expected: Array | None, measured: Array, precision: Array) -> tuple[float, float]:
    """The multiple of the expected movement that is nearest the measured, and the relative miss."""
    assert expected is not None
    meant, made = ((x[: len(measured)] - expected[0]) / precision for x in (expected, measured))
    if (travel := signals.rms(meant)) < SETTINGS.clear_error:
        return 1.0, SETTINGS.exact_miss
    return float(np.mean(meant * made) / travel**2), float(signals.rms(made - meant) / travel)


@dataclasses.dataclass(frozen=True)
class Expectation:
    """What a trial of some tasks should look like. Its methods take (A, T + 1, n) positions."""

    tasks: Array
    q0: Array
    commands: Array
    path: Array
    sizes: Array  # (A, n): the scale of each movement
    dt: float
    plant: Description

    def require_measured(self, positions: Array, wanted: Array, learned: Array) -> None:
        """Refuse positions that only repeat what was sent or wanted.

        A `learned` trial of a machine with no noise may come very near what was wanted.
        """
        travel = np.ptp(wanted, axis=1).max(axis=1)
        copies = [("wanted", positions - wanted, np.where(learned, _ROUNDING**2, _ROUNDING))]
        if self.plant.command == "position":
            copies += [
                ("sent", x - self.commands, np.array(_ROUNDING))
                for x in (positions[:, 1:], positions[:, :-1])
            ]
        for name, gaps, share in copies:
            for row in np.flatnonzero(np.abs(gaps).max(axis=(1, 2)) < share * travel):
                raise MeasurementError(
                    f"the positions of task {self.tasks[row]} equal what was {name}, which no "
                    "sensor would show: give the measured ones, or state simulated=True for an "
                    "ideal plant"
                )

    def require_start(self, positions: Array) -> None:
        """Refuse positions that begin elsewhere than their task, naming the likely cause."""
        misplaced, slack = self._misplaced(positions)
        for row in np.flatnonzero(misplaced):
            start, q0 = positions[row, 0], self.q0[row]
            raise MeasurementError(
                f"task {self.tasks[row]} should start at {q0.round(6).tolist()}, but its positions "
                f"start at {start.round(6).tolist()}: {_cause(start, q0, slack[row])}"
            )

    def require_no_jump(self, positions: Array) -> None:
        names = self.plant.joint_names
        for row, sample, joint in np.argwhere(self._jumps(positions)).tolist():
            before, after = positions[row, sample - 1 : sample + 1, joint]
            raise MeasurementError(
                f"in task {self.tasks[row]}, joint {names[joint] if names else joint!r} jumps from "
                f"{before:.6g} to {after:.6g} at row {sample} ({sample * self.dt:.4g} s): a "
                "dropout, or a wrapped angle? Mend the sample, or put NaN from there on to abort"
            )

    def before_jumps(self, positions: Array) -> Array:
        """Make the positions NaN from the first jump on."""
        return blank_after(positions, self._jumps(positions).any(axis=2))

    def before_abort(self, positions: Array) -> Array:
        """Make the positions of aborted trials NaN from where they can no longer be believed.

        That is the first NaN, jump or frozen sample, or the moment furthest from what was expected.
        A trial that shows none of these tells nothing of when it was stopped.
        """
        frozen = _frozen(positions)
        misses = np.nan_to_num(np.abs(positions - self.path) / self.sizes[:, None]).max(axis=2)
        furthest = (misses > SETTINGS.start_share) & (misses >= misses.max(axis=1, keepdims=True))
        ends = (np.isnan(positions) | self._jumps(positions)).any(axis=2) | frozen | furthest
        ends[:, 0] |= ~ends.any(axis=1) | self._misplaced(positions)[0]
        return blank_after(positions, ends)

    def _misplaced(self, positions: Array) -> tuple[Array, Array]:
        """Whether each trial started too far from its task, and the (A, n) slack that it had."""
        gaps, slack = np.abs(positions[:, 0] - self.q0), SETTINGS.start_share * self.sizes
        if (gaps > slack).any():
            slack = slack + SETTINGS.clear_signal * np.nan_to_num(signals.noise_level(positions))
        return np.any(gaps > slack, axis=1), slack

    def _jumps(self, positions: Array) -> Array:
        """(A, T + 1, n): the samples at which a joint leaps as no machine can."""
        found, rows = np.zeros(positions.shape, bool), positions.shape[1]
        kinks = np.diff(positions, 2, axis=1, prepend=positions[:, :1])
        large = np.abs(kinks) > SETTINGS.jump_share * self.sizes[:, None]
        if rows <= _KINKS_OF_A_SPIKE + 1 or not large.any():
            return found
        # An impact or a runaway changes the speed for good, and a jump for one sample only.
        large[:, :-1] &= kinks[:, :-1] * kinks[:, 1:] < -0.5 * kinks[:, :-1] ** 2
        large[:, -1] &= (
            rows > 2 * SETTINGS.first_steps
        )  # a short probe may end as its answer begins
        planned = np.abs(np.diff(self.path, 2, axis=1, prepend=self.path[:, :1])).max(axis=1)
        for row in np.flatnonzero(large.any(axis=(1, 2))):
            sizes = np.abs(kinks[row])
            count = np.isfinite(sizes).all(axis=1).sum()
            rank = max(min(int(SETTINGS.usual_quantile * count), count - _KINKS_OF_A_SPIKE - 1), 0)
            usual = np.maximum(np.sort(sizes, axis=0)[rank], planned[row])
            found[row, 1:] = large[row] & (sizes > SETTINGS.jump_ratio * usual)
        if self.plant.command == "signal":
            found[:, : 4 + int((1 - SETTINGS.usual_quantile) * rows)] = False
        return found & ~self._kicked()[:, :, None]

    def _kicked(self) -> Array:
        """(A, T + 1): the samples just after a command leaps, which a light joint may follow."""
        changes = np.abs(np.diff(self.commands, axis=1))
        usual = SETTINGS.jump_ratio * np.quantile(
            changes, SETTINGS.usual_quantile, axis=1, keepdims=True
        )
        least = SETTINGS.start_share * np.ptp(self.commands, axis=1, keepdims=True)
        kicks = np.pad((changes > np.maximum(usual, least)).any(axis=2), ((0, 0), (2, 0)))
        counts = np.pad(kicks.cumsum(axis=1), ((0, 0), (SETTINGS.kick_rows, 0)))
        return counts[:, SETTINGS.kick_rows :] > counts[:, : -SETTINGS.kick_rows]


def _frozen(positions: Array) -> Array:
    """(A, T + 1): the samples that every later one repeats exactly, but for the last."""
    as_last = (positions == positions[:, -1:]).all(axis=2)
    frozen = np.logical_and.accumulate(as_last[:, ::-1], axis=1)[:, ::-1]
    frozen[:, -1] = False
    return frozen


def _cause(start: Array, q0: Array, slack: Array) -> str:
    def fits(values: Array) -> bool:
        return bool((np.abs(values - q0) <= slack).all())

    turns = np.rint((start - q0) / (2 * np.pi))
    guesses = {
        "they seem to be in degrees, not radians": np.radians(start),
        "they seem to be in radians, not degrees": np.degrees(start),
        "they seem to be in a unit a thousand times smaller, such as mm": start / 1000,
        "they seem to be in a unit a thousand times larger": start * 1000,
        "they seem to be relative to the start": start + q0,
        "they seem to be off by whole turns of 2 pi": start - 2 * np.pi * turns,
        "their signs seem to be reversed": np.copysign(start, q0),
    }
    for first, second in itertools.combinations(range(len(q0)), 2):
        swapped = start.copy()
        swapped[[first, second]] = start[[second, first]]
        guesses[f"joints {first} and {second} seem to be swapped"] = swapped
    guesses["the joints seem to be in another order"] = np.sort(start)[q0.argsort().argsort()]
    default = "bring the machine to the trial's q0 first, and give the start as row 0"
    return next((cause for cause, values in guesses.items() if fits(values)), default)
