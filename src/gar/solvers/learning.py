"""The default method: fit the models, choose one, plan, and trust the plan only so far.

Each proposal is a function of the log alone, so a saved search needs nothing replayed.
"""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gar import signals
from gar._checks import Array
from gar.library import Library
from gar.models.choice import Contest
from gar.models.protocol import Experience, Model, Point, Prior
from gar.settings import SETTINGS
from gar.solvers import probes, targets
from gar.solvers.base import Job, Method
from gar.solvers.log import Attempt, Proposal, Round
from gar.solvers.plan import Aim, Plan, plan
from gar.solvers.problem import rest_commands
from gar.solvers.trust import Trust, attempted_share
from gar.trials import Record, Role

EMPTY = "the library is empty: use Learner.solve, or fill it with Learner.fit or Library.add"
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
        if not (self.options.learning or self.library.lessons):
            raise ValueError(EMPTY)
        self._goals = targets.smoothed(self.problem.path, self.objective.tol)
        self._prior: Prior | None = None
        self._memos: dict[Hashable, Any] = {}
        self._memos_of = 0  # this many rounds

    def propose(self, active: Array, start: Array | None = None, rest: Any = None) -> Proposal:
        """`start` replaces the tasks' own, and `rest` is `rest_command`, to be worked out there."""
        rests = None
        if start is not None and callable(rest):
            rests = rest_commands(rest, start, self.options.plant.n_commands)
        steps = [
            self._step(task, *(None if x is None else x[row] for x in (start, rests)))
            for row, task in enumerate(active.tolist())
        ]
        points, roles, *facts = zip(*steps, strict=True)
        commands, outputs, references = zip(*points, strict=True)
        length = min(map(len, commands))
        short = length < self.problem.steps
        proposal = Proposal(
            np.array([x[:length] for x in commands]),
            None,
            None if references[0] is None else np.array([x[: length + 1] for x in references]),
            np.array([x[: length + 1] for x in outputs]),
            np.array([Role.PARTIAL if short and role == Role.STEP else role for role in roles]),
            *map(np.array, facts),
        )
        if short and self.problem.rest is not None:
            proposal.commands[:, -1] = self.problem.rest[active] if rests is None else rests
        return proposal._replace(start=start, rest=rests)

    def prime(self, rehearsal: Round) -> None:
        attempts = (self.log.attempt(rehearsal, row) for row in range(len(rehearsal.tasks)))
        self._prior = Prior([x.record for x in attempts if x.record], Library().derived)

    def misses(self, trial: Round) -> tuple[Mapping[str, float], ...]:
        found: list[Mapping[str, float]] = [{}] * len(trial.tasks)
        proposal = trial.proposal
        for row in np.flatnonzero(proposal.has(Role.STEP, Role.PARTIAL)).tolist():
            attempt = self.log.attempt(trial, row)
            given = (None if x is None else x[row] for x in (proposal.start, proposal.rest))
            contest = self._contest(int(trial.tasks[row]), *given)
            if attempt.record and attempt.lasted >= 2 * contest.known.stride:
                planner = "" if proposal.models is None else str(proposal.models[row])
                found[row] = contest.misses(attempt.record, planner, attempt.miss)
        return tuple(found)

    def _memo(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        """Keeps a value until the next trial."""
        if self._memos_of != len(self.log.rounds):
            self._memos_of, self._memos = len(self.log.rounds), {}
        if key not in self._memos:
            self._memos[key] = compute()
        return self._memos[key]

    def _attempts(self, task: int) -> list[Attempt]:
        return self._memo(("attempts", task), lambda: self.log.attempts(task))

    def _contest(self, task: int, start: Array | None, rest: Array | None) -> Contest:
        key = "contest", task, None if start is None else start.tobytes()
        return self._memo(key, lambda: Contest(self._experience(task, start, rest)))

    def _experience(self, task: int, start: Array | None, rest: Array | None) -> Experience:
        options, library, attempts = self.options, self.library, self._attempts(task)
        log, coming, everyone = [*library.lessons], library.lessons[-1:], range(len(self.problem))
        wanted = self._wanted(task, attempted_share(attempts), start, rest)
        stored = library.founded or not options.learning
        if self._contradicted(task):
            log, stored = [], False
        if options.learning:
            log += [x.record for other in everyone for x in self._attempts(other) if x.record]
            coming = self._memo("coming", lambda: tuple(map(self._wanted, everyone[:_COMING])))
        trials = [attempt for attempt in attempts if attempt.record]
        return Experience(
            options.plant,
            options.bounds,
            wanted,
            self.objective.precision[task],
            float(self.objective.sizes[task].max()),
            options.co_contraction,
            log,
            coming,
            [attempt.record for attempt in trials if attempt.record],
            _shares(trials, self.problem.steps),
            (lambda: library.model) if stored else None,
            self._prior,
            self._memo if options.learning else library.derived,
        )

    def _contradicted(self, task: int) -> bool:
        """Whether a check missed by more than it was to move. The library would then mislead."""
        tested = (x for x in self._attempts(task) if x.record and x.role == Role.PARTIAL)
        if not (self.options.cautious and self.library.log and (first := next(tested, None))):
            return False
        travel = first.expectation - first.expectation[0]
        miss, meant = (
            signals.rms(x / self.objective.precision[task]) for x in (first.miss, travel)
        )
        return bool(miss > max(meant, SETTINGS.clear_error))

    def _wanted(
        self, task: int, share: float = 1.0, start: Array | None = None, rest: Array | None = None
    ) -> Record:
        """The goal, of which this share is attempted, with the commands of doing nothing extra."""
        problem, plant, goal = self.problem, self.options.plant, self._goals[task]
        if share < 1:
            goal = targets.shrunk(goal, share, problem.v0[task] * problem.dt)
        if start is not None:
            weights = None if problem.weights is None else problem.weights[task]
            goal = targets.rejoined(goal, start, self.objective.precision[task], weights)
        if rest is None and problem.rest is not None:
            rest = problem.rest[task]
        commands = np.tile(self.envelope.idle[task] if rest is None else rest, (problem.steps, 1))
        if plant.command in ("position", "velocity"):
            commands = np.asarray(plant.setpoints(goal[None], problem.dt))[0]
        wanted = commands, goal, problem.v0[task], problem.dt
        reference = goal if plant.controlled else None
        return Record(*wanted, periodic=problem.periodic, rest=rest, reference=reference)

    def _step(self, task: int, start: Array | None, rest: Array | None) -> Step:
        options, attempts = self.options, self._attempts(task)
        contest, roles = self._contest(task, start, rest), [attempt.role for attempt in attempts]
        known, full_size = contest.known, attempted_share(attempts) == 1
        silent = options.learning and self._prior is None
        silent = silent and (bool(probes.unheard(known).any()) or probes.hold(known) is not None)
        silent &= roles.count(Role.PROBE) < SETTINGS.most_probes or not known.log
        # The last trial does nothing extra too, so that no result is worse than that.
        last = len(attempts) + 1 == options.max_trials > 1 and Role.PLAIN not in roles
        # If the step from it misses by much of the movement, the plain trial may be a false log.
        again = roles == [Role.PLAIN, Role.STEP] and attempts[1].record is not None
        again = again and float(signals.rms(attempts[1].miss)) > SETTINGS.idle_share * known.size
        if options.plant.closed_loop and (last or again or (silent and not known.trials)):
            step = Step(Point.of(known.wanted), Role.PLAIN)
        elif not attempts and start is None and (made := self._made_before(task, known)):
            step = Step(Point.of(made), Role.STEP)
        elif silent:
            rng = np.random.default_rng([options.seed, task, len(attempts)])
            return Step(probes.probe(known, attempts, self.envelope.room[task], rng), Role.PROBE)
        else:
            step = self._planned(task, contest)
        return step if full_size else step._replace(role=Role.PARTIAL)

    def _made_before(self, task: int, known: Experience) -> Record | None:
        """The last task's solution, for the same movement under a controller."""
        wanted, options, library = known.wanted, self.options, self.library
        if options.effort or not (options.plant.closed_loop and library.primitives and library.log):
            return None
        if library.log[-1].verdict != "solved":  # the plant may have changed since
            return None
        made = library.primitives[-1]
        ours, theirs = (
            (x.dt, x.periodic, x.movement.shape, x.reference is None) for x in (wanted, made)
        )
        if ours != theirs:
            return None
        near = signals.rms((made.movement - wanted.movement) / known.tolerances) < 1
        return made if near else None

    def _planned(self, task: int, contest: Contest) -> Step:
        options, plant, known = self.options, self.options.plant, contest.known
        unchecked = options.cautious and bool(known.solved or self._prior)
        trust = Trust(known, self._attempts(task), self.envelope.room[task], unchecked)
        plans, now = [], self.best.rmse[task] / signals.rms(known.tolerances)
        for name, model in contest.ranked():
            found = self._plan(task, name, model, trust)
            # A young model may predict the trials so far, and yet see no way to the goal, or only
            # one that is too wild to be tried in full.
            withheld = 1 - trust.amplitude_share(found.point, model.error) if now < np.inf else 0
            plans.append((found.error + (withheld and withheld * now), found, name, model))
            promising = not withheld if now < np.inf else found.error < SETTINGS.broken_promise
            if promising or options.effort:
                break
        _, (point, bound, _), name, model = min(plans, key=lambda found: found[0])
        shortfall = 0.0
        if bound or options.effort:
            [points] = self.problem.points(point.outputs[None], np.array([task]))
            shortfall = self.objective.norm(task, points - self.problem.targets[task])
        if plant.command == "position" and not known.solved and len(known.trials) < 2:
            low, high = self.envelope.setpoint_range(task, SETTINGS.risk_allowed)
            point = point._replace(commands=point.commands.clip(low, high))  # one log may be wrong
        whole = plant.closed_loop or plant.simulated or known.wanted.periodic
        whole |= options.trusting and bool(known.solved)
        point, all_of_it, growth = trust.trial(model, point, whole)
        role = Role.STEP if all_of_it or self.best.cost[task] < np.inf else Role.PARTIAL
        return Step(point, role, shortfall, growth, name)

    def _plan(self, task: int, name: str, model: Model, trust: Trust) -> Plan:
        known, options, start = trust.known, self.options, model.start()
        rest = None if known.wanted.rest is None else known.wanted.rest[None]
        [before] = self.envelope.before(np.array([task]), start.outputs[:1], rest)
        if model.closed_form and not options.effort:
            commands = targets.as_smooth_as(start.commands, known)
            if not options.bounds.exceeded(commands[None], self.problem.dt, before[None]):
                return Plan(start._replace(commands=commands))
        unit = float(signals.rms(known.tolerances))
        scale = np.where(trust.seen > 0, trust.seen, trust.seen.max() or 1.0)
        step = known.stride * self.problem.dt
        metric = self.objective.metric(np.array([task]), known.nodes)[0] / unit
        # A model of short trials knows nothing of the end, so the start must not be traded for it.
        if lengths := [len(x.commands) * x.dt for x in known.log[-SETTINGS.recent_trials :]]:
            known_nodes = int(SETTINGS.longest_leap * max(lengths) / step)
            metric[known_nodes:] *= SETTINGS.free_weight**0.5 if name != "given" else 1
        tried = max((len(x.commands) for x in known.trials if x.role != Role.PROBE), default=0)
        aim = Aim(
            known.wanted.movement,
            metric,
            self.objective.effort_price(known.nodes) / unit**2,
            known.wanted.commands,
            scale,
            self.envelope.plan_limits(task, step),
            before[1] - np.outer([known.stride, 0], before[1] - before[0]),
            int(tried / known.stride + 1e-9),
            [0.0, *(x.misses[name] for x in known.trials if name in x.misses)][-1],
            functools.reduce(_wariness, trust.attempts, (1.0, np.inf))[0],
        )
        return plan(model, start, aim)


def _wariness(state: tuple[float, float], attempt: Attempt) -> tuple[float, float]:
    """Levenberg and Marquardt's factor and the least cost, after one more trial."""
    factor, least = state
    if attempt.role == Role.STEP:
        factor = max(factor / 3, 1) if attempt.cost < least else min(4 * factor, 1e4)
    return factor, min(least, attempt.cost)


def _shares(trials: Sequence[Attempt], steps: int) -> Array:
    """How much each trial counts as a guide to the next: the more, the better and the newer."""
    costs = np.array([attempt.cost for attempt in trials])
    fading = SETTINGS.anchor_memory ** np.arange(len(trials))[::-1]
    if np.isfinite(costs).any():
        return fading * ((costs.min() + 1e-300) / (costs + 1e-300)) ** 2
    return np.array([(attempt.lasted / steps) ** 2 for attempt in trials]) * fading**4
