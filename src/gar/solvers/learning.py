"""The default method: fit the models, choose one, plan, and trust the plan only so far.

Each proposal is a function of the log alone, so a saved search needs nothing replayed.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gar import signals
from gar._checks import Array
from gar.models.choice import INCUMBENT, Contest
from gar.models.protocol import Experience, Point
from gar.settings import SETTINGS
from gar.solvers import probes, targets, trust
from gar.solvers.base import Job, Method
from gar.solvers.log import Attempt, Proposal, Round
from gar.solvers.plan import Aim, Plan, plan
from gar.solvers.problem import rest_commands
from gar.trials import Record, Role

_COMING = 64  # wanted paths: enough to show the sizes of a batch


class Step(NamedTuple):
    point: Point
    role: Role
    shortfall: float = 0.0
    growth: float = 0.0
    model: str = ""


class Learning(Method):
    stateful = False

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        if not (self.options.learning or self.library.log):
            raise ValueError(EMPTY)
        self._goals = targets.smoothed(self.problem.path, self.objective.tol)
        self._rehearsal: Round | None = None
        self._fits: dict[Hashable, Any] = {}
        self._contests: dict[tuple[Any, ...], Contest] = {}
        self._rounds = -1  # that those are of

    def prime(self, rehearsal: Round) -> None:
        self._rehearsal = rehearsal

    def propose(self, active: Array, start: Array | None = None, rest: Any = None) -> Proposal:
        """`start` replaces the tasks' own, and `rest` is `rest_command`, to be worked out there."""
        rests = None
        if start is not None and callable(rest):
            rests = rest_commands(rest, start, self.options.plant.n_commands)
        steps = [
            self._step(task, *(None if x is None else x[row] for x in (start, rests)))
            for row, task in enumerate(active.tolist())
        ]
        length = min(len(step.point.commands) for step in steps)
        commands, outputs, references = zip(*(step.point for step in steps), strict=True)
        short = length < self.problem.steps
        proposal = Proposal(
            np.array([x[:length] for x in commands]),
            None,
            None if references[0] is None else np.array([x[: length + 1] for x in references]),
            np.array([x[: length + 1] for x in outputs]),
            np.array([Role.PARTIAL if short and x.role == Role.STEP else x.role for x in steps]),
            np.array([step.shortfall for step in steps]),
            np.array([step.growth for step in steps]),
            np.array([step.model for step in steps]),
            start,
            rests,
        )
        if short and self.problem.rest is not None:
            proposal.commands[:, -1] = self.problem.rest[active] if rests is None else rests
        return proposal

    def misses(self, trial: Round) -> tuple[Mapping[str, float], ...]:
        found = []
        for row, task in enumerate(trial.tasks.tolist()):
            attempt = self.log.attempt(trial, row)
            record, misses = attempt.record, {}
            if record and attempt.role in (Role.STEP, Role.PARTIAL):
                given = (None if x is None else x[row] for x in trial.proposal[-2:])
                known, contest = self._experience(task, self.log.attempts(task), *given)
                if known.log and len(record.commands) >= 2 * known.stride:
                    misses = contest.misses(record)
                    # The closed form is surer than its linearisation, where it planned the trial.
                    if trial.proposal.models is not None and trial.proposal.models[row] == INCUMBENT:
                        misses[INCUMBENT] = float(signals.rms(trust.miss(attempt) / known.tolerances))
            found.append(misses)
        return tuple(found)

    def _experience(
        self, task: int, attempts: Sequence[Attempt], start: Array | None, rest: Array | None
    ) -> tuple[Experience, Contest]:
        problem, options, library = self.problem, self.options, self.library
        if self._rounds != len(self.log.rounds):
            self._rounds, self._fits, self._contests = len(self.log.rounds), {}, {}
        learning = options.learning
        log = [*library.lessons]
        log += [x for other in range(len(problem) * learning) for x in self.log.records(other)]
        trials = [attempt for attempt in attempts if attempt.record]
        records = [attempt.record for attempt in trials if attempt.record]
        founded = library.founded or not learning
        known = Experience(
            options.plant,
            options.bounds,
            self._wanted(task, _reach(attempts), start, rest),
            self.objective.precision[task],
            float(self.objective.sizes[task].max()),
            options.co_contraction,
            log,
            [self._wanted(k, 1.0) for k in range(min(len(problem), _COMING))]
            if learning
            else library.lessons[-1:],
            records,
            _shares(trials, problem.steps),
            (lambda: library.model) if founded else None,
            self._memo if learning else library.derived,
        )
        key = task, known.wanted.movement.tobytes()
        if key not in self._contests:
            self._contests[key] = Contest(known, log if learning else [*log, *records])
        return known, self._contests[key]

    def _memo(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        if key not in self._fits:
            self._fits[key] = compute()
        return self._fits[key]

    def _wanted(
        self, task: int, reach: float, start: Array | None = None, rest: Array | None = None
    ) -> Record:
        """The goal, of which this share is attempted, with the commands of doing nothing extra."""
        problem, plant, goal = self.problem, self.options.plant, self._goals[task]
        phase = np.linspace(0, 1, len(goal))[:, None]
        if reach < 1:  # toward the nearest thing to holding still: any starting speed dies away
            coasting = -0.2 * problem.steps * problem.dt * np.expm1(-5 * phase) * problem.v0[task]
            goal = goal - (1 - reach) * (goal - goal[0] - coasting)
        if start is not None:
            left = np.clip(1 - phase / SETTINGS.rejoining, 0, 1)
            goal = goal + (start - goal[0]) * left**3 * (10 - 15 * left + 6 * left**2)
        stated = problem.rest[task] if rest is None and problem.rest is not None else rest
        commands = np.tile(
            self.envelope.idle[task] if stated is None else stated, (problem.steps, 1)
        )
        if plant.command in ("position", "velocity"):
            commands = np.asarray(plant.setpoints(goal[None], problem.dt))[0]
        return Record(
            commands,
            goal,
            problem.v0[task],
            problem.dt,
            periodic=problem.periodic,
            rest=stated,
            reference=goal if plant.controlled else None,
        )

    def _step(self, task: int, start: Array | None, rest: Array | None) -> Step:
        options, plant = self.options, self.options.plant
        attempts = self.log.attempts(task)
        known, contest = self._experience(task, attempts, start, rest)
        roles, whole = [attempt.role for attempt in attempts], _reach(attempts) == 1
        silent = options.learning and probes.unheard(known).any()
        silent &= roles.count(Role.PROBE) < SETTINGS.most_probes or not known.log
        if self._rehearsal is not None and not known.trials and whole:
            rehearsed = self._rehearsal.proposal.of(np.array([task]))
            reference = None if rehearsed.reference is None else rehearsed.reference[0]
            return Step(
                Point(rehearsed.commands[0], self._rehearsal.positions[task], reference), Role.GIVEN
            )
        if plant.closed_loop:
            # The last trial does nothing extra too, so that no result is worse than that.
            last = len(attempts) + 1 == options.max_trials > 1 and Role.PLAIN not in roles
            if last or (silent and not known.trials):
                return Step(Point.of(known.wanted), Role.PLAIN if whole else Role.PARTIAL)
        rng = np.random.default_rng([options.seed, task, len(attempts)])
        if silent:
            return Step(probes.probe(known, attempts, self.envelope.room[task], rng), Role.PROBE)
        step = self._planned(task, known, contest, attempts)
        return step if whole else step._replace(role=Role.PARTIAL)

    def _planned(
        self, task: int, known: Experience, contest: Contest, attempts: Sequence[Attempt]
    ) -> Step:
        options, plant, tasks = self.options, self.options.plant, np.array([task])
        seen, rest = trust.efforts_seen(known, self.envelope.idle[task]), known.wanted.rest
        before = self.envelope.before(tasks, known.wanted.movement[:1], None if rest is None else rest[None])
        plans = []
        for name, model in contest.ranked():
            found = Plan(model.start())
            beyond = options.bounds.exceeded(found.point.commands[None], self.problem.dt, before)[0]
            if beyond or options.effort or not model.closed_form:
                found = plan(model, found.point, self._aim(task, known, attempts, seen, before[0]))
            else:
                found = Plan(found.point._replace(commands=targets.as_smooth_as(found.point.commands, known)))
            plans.append((found.error, len(plans), name, model, found))
            # A young model may predict the trials so far, and yet see no way to the goal.
            if found.error < SETTINGS.broken_promise or self.best.cost[task] < np.inf or options.effort:
                break
        _, _, name, model, found = min(plans)
        point = found.point
        shortfall = 0.0
        if found.bound or options.effort:
            points = self.problem.points(point.outputs[None], tasks)
            shortfall = self.objective.norm(task, points[0] - self.problem.targets[task])

        anchor, share, steps, growth = _anchor(known), 1.0, self.problem.steps, 0.0
        if known.stored is None or known.shares.any():
            share = trust.amplitude_share(known, attempts, anchor, point, model.error, seen)
        if plant.command == "position" and not self.library.primitives and len(known.trials) < 2:
            low, high = self.envelope.setpoint_range(task, SETTINGS.risk_allowed)
            point = point._replace(commands=point.commands.clip(low, high))
        if attempts and attempts[-1].aborted and self.best.cost[task] < np.inf:
            # After an abort the step is shorter than the aborted one, whatever was learned from it.
            sent = attempts[-1].commands
            sizes = [
                signals.rms(x[: len(sent)] - anchor.commands[: len(sent)])
                for x in (sent, point.commands)
            ]
            share = min(share, SETTINGS.after_abort * sizes[0] / (sizes[1] + 1e-300))
        elif attempts and attempts[-1].role == Role.STEP and name != INCUMBENT:
            share *= SETTINGS.after_worse ** (attempts[-1].cost > self.best.cost[task])
        bold = plant.closed_loop or plant.simulated or known.wanted.periodic
        if not (bold or (options.trusting and self.library.primitives)):
            scaled = _between(anchor, point, share)
            linear = (share == 1 and found.linearisation) or model.linearise(scaled)
            room, unchecked = self.envelope.room[task], options.cautious and bool(self.library.log)
            further, steps, growth = trust.allowance(
                known, attempts, anchor, scaled, linear, room, unchecked
            )
            share *= further
        commands, outputs, reference = _between(anchor, point, share)
        role = Role.STEP if share == 1 or self.best.cost[task] < np.inf else Role.PARTIAL
        return Step(
            Point(commands[:steps], outputs[: steps + 1], reference), role, shortfall, growth, name
        )

    def _aim(
        self, task: int, known: Experience, attempts: Sequence[Attempt], seen: Array, before: Array
    ) -> Aim:
        bounds, step = self.options.bounds, known.stride * self.problem.dt
        unit = float(signals.rms(known.tolerances))
        limits = np.array(
            [
                bounds.command,
                *(
                    np.outer([-1, 1], most)
                    for most in (bounds.command_rate * step, bounds.command_acceleration * step**2)
                ),
            ]
        )
        if self.options.plant.command == "position":
            limits[0] = self.envelope.setpoint_range(task).clip(*bounds.command)
        elif self.options.plant.feedback is not None:
            limits[0] -= SETTINGS.feedback_room * np.abs(np.nan_to_num(limits[0])) * [[-1], [1]]
        scale = np.where(seen > 0, seen, seen.max() or 1.0)
        if self.options.plant.command in ("position", "velocity"):
            scale = np.maximum(scale, np.ptp(known.wanted.commands, axis=0))
        tried = [len(x.commands) for x in known.trials if x.role != Role.PROBE]
        caution, least = 1.0, np.inf
        for attempt in attempts:
            if attempt.role == Role.STEP:
                caution = max(caution / 3, 1) if attempt.cost < least else 4 * caution
            least = min(least, attempt.cost)
        metric = self.objective.metric(np.array([task]), known.nodes)[0] / unit
        # A model of short trials knows nothing of the end, so the start must not be traded for it.
        longest = max(len(x.commands) * x.dt for x in known.log[-SETTINGS.logged_misses :])
        metric[int(SETTINGS.longest_leap * longest / step) :] *= SETTINGS.free_weight**0.5
        return Aim(
            known.wanted.movement,
            metric,
            self.objective.effort_price(known.nodes) / unit**2,
            known.wanted.commands,
            scale,
            limits,
            before[1] - np.outer([known.stride, 0], before[1] - before[0]),
            min(caution, 1e4) * SETTINGS.caution[len(tried[:1]) + (len(known.wanted.commands) in tried)],
            int(max(tried, default=0) / known.stride),
        )


EMPTY = "the library is empty: use Learner.solve, or fill it with Learner.fit or Library.add"


def _reach(attempts: Sequence[Attempt]) -> float:
    """The share of the movement to attempt. An abort that came no later than before halves it."""
    reach, furthest = 1.0, 0
    for attempt in attempts:
        if attempt.cost < np.inf and attempt.role in (Role.STEP, Role.PLAIN, Role.GIVEN):
            return 1.0
        if attempt.role != Role.PROBE:
            stuck = attempt.lasted <= furthest
            reach = reach * SETTINGS.after_abort**stuck if attempt.aborted else min(4 * reach, 1)
            furthest = max(furthest, attempt.lasted * attempt.aborted)
    return reach


def _shares(trials: Sequence[Attempt], steps: int) -> Array:
    """How much each trial counts as a guide to the next: the more, the better and the newer."""
    costs = np.array([attempt.cost for attempt in trials])
    fading = SETTINGS.anchor_memory ** np.arange(len(trials))[::-1]
    shares = np.array([(attempt.lasted / steps) ** 2 for attempt in trials]) * fading**4
    if np.isfinite(costs).any():
        shares = fading * ((costs.min() + 1e-300) / (costs + 1e-300)) ** 2
    return shares


def _anchor(known: Experience) -> Point:
    """The trial that guides the next, continued by doing nothing extra."""
    commands, outputs, reference = Point.of(known.wanted)
    if not known.plant.closed_loop:
        outputs = np.tile(outputs[0], (len(outputs), 1))
    if known.shares.any():
        best = Point.of(known.trials[known.shares.argmax()])
        steps, commands, outputs = len(best.commands), commands.copy(), outputs.copy()
        commands[:steps], outputs[: steps + 1] = best.commands, best.outputs
        reference = best.reference if steps == len(commands) else reference
    return Point(commands, outputs, reference)


def _between(anchor: Point, planned: Point, share: float) -> Point:
    if share == 1:
        return planned
    return Point(
        *(b if a is None else a + share * (b - a) for a, b in zip(anchor, planned, strict=True))
    )
