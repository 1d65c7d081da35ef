"""The default method, `method="newton"`.

A model F gives the command for any movement. With goal g, and trials h that sent u_h and moved as
y_h, the next command is

    F(g) + C(g) + sum_h w_h (u_h - F(y_h) - C(y_h))

where C is this task's own correction of F, and the weights w best cancel the trials' errors.
"""

from __future__ import annotations

import numpy as np

from gar import models, signals
from gar._checks import Array
from gar.library import Library
from gar.solvers.allocation import allocate
from gar.solvers.base import Proposal, Solver
from gar.solvers.judge import stray_limits
from gar.solvers.newton import echoes, planning, settings, targets
from gar.solvers.newton.caution import Caution
from gar.solvers.newton.evidence import Evidence
from gar.solvers.newton.excitation import Excitation
from gar.solvers.newton.planning import Linear
from gar.solvers.options import Options
from gar.solvers.primitives import Atoms, holding
from gar.solvers.problem import Problem
from gar.solvers.result import Status
from gar.trials import Record

_PLANNED_VALUES = 400_000  # held at a time, so that they stay in cache
_LOST = 1e4  # sizes of the movement, at which a trial counts as diverged


class Newton(Solver):
    def __init__(self, problem: Problem, library: Library, options: Options, tol: Array) -> None:
        self.combines_primitives = options.max_primitives is not None
        super().__init__(problem, library, options, tol)
        batch, self._plant = len(problem), options.plant
        # The priors of a young model depend on the size of what is asked of it.
        self._stale = (
            options.learning and len(library) < settings.young_library and not options.cautious
        )
        self._model = None if self._stale else library.model
        if self._model is None and not options.learning:
            raise ValueError(
                "the library is empty: use Learner.solve, or fill it with Learner.fit or Library.add"
            )
        self._target = targets.smoothed(problem.path, tol)
        self._sizes = np.maximum(problem.sizes, 20 * tol + 1e-300)
        self._caution = Caution(self, self._model) if options.learning else None
        self._evidence: Evidence | None = None
        self._trials: list[
            tuple[Array, Array, Array, Array]
        ] = []  # for the evidence of a new model
        self._primed = False
        self._short_trials = not (
            self._plant.closed_loop
            or self.combines_primitives
            or (options.trusting and len(library))
        )
        self._excitation: Excitation | None = None
        rows = sum(len(record.commands) for record in library.log)
        if options.learning and not (
            self._plant.closed_loop
            or len(library)
            or (rows >= 4 * settings.rows_per_command * self._plant.n_commands)
        ):
            self._excitation = Excitation(problem, options, stray_limits(self))
        self._plans: Array | None = None  # goals that give up some of the target, where `_planned`
        self._planned, self._unstable, self._plain_tried = np.zeros((3, batch), bool)
        self._stuck, self._echoed = np.zeros((2, batch), bool)
        self._whole: dict[
            int, list[tuple[Array, Array]]
        ] = {}  # commands and errors of whole trials
        self._shortfall, self._stalls = np.zeros((2, batch))
        self._step_length = np.ones(batch)

    @property
    def probing(self) -> bool:
        return self._excitation is not None and not self._excitation.enough

    def expected(self, active: Array, proposal: Proposal) -> Array:
        assert proposal.goal is not None
        return proposal.goal

    def propose(self, active: Array) -> Proposal:
        rows, problem = self.rows(active), self.problem
        if self._excitation is not None and self.probing:
            commands = self._excitation.commands()[rows]
            return Proposal(
                commands, goal=np.repeat(problem.path[rows, :1], commands.shape[1] + 1, axis=1)
            )
        if self._stale:
            self._refit()
        if self._model is None:
            return self._plain(active)
        model, goal = self._model, self._target[rows]
        if self._plans is not None:
            goal = np.where(self._planned[rows, None, None], self._plans[rows], goal)
        if self._caution is not None:
            goal = self._caution.part_of(active, goal)
        efforts, correction = self._efforts(active, goal)
        if self.options.effort or self.options.bounds.binds_commands:
            goal, efforts = self._within_limits(active, goal, efforts, correction)
        coefficients = None
        if self.combines_primitives:
            commands, coefficients = self._combination(active, goal, efforts, correction)
        else:
            if self._caution is not None:
                goal, efforts = self._caution.bound(active, model, goal, efforts)
            commands = allocate(model, efforts, self.options.bounds, self.options.co_contraction)
        if self._step_length[rows].min() < 1:
            goal, commands, coefficients = self._shortened(active, goal, commands, coefficients)
        if self._caution is not None and settings.echoes:
            self._echo(active, commands)
        if self._plant.closed_loop and self._caution is not None and not self.combines_primitives:
            goal = self._last_resort(active, goal, commands)
        elif (
            self._caution is not None
            and not self._plant.closed_loop
            and not self.combines_primitives
        ):
            steps = self._caution.horizon(active, model, goal)
            goal, commands = goal[:, : steps + 1], np.ascontiguousarray(commands[:, :steps])
        return Proposal(
            commands, coefficients, None if self._plant.feedback is None else goal, goal
        )

    def _echo(self, active: Array, commands: Array) -> None:
        """Where the model's last step gained little, take a step from the trials alone."""
        model, wanted = (
            self._model,
            self._stuck[active] & ~self._planned[active] & ~self._unstable[active],
        )
        self._echoed[active] = False
        for row in np.flatnonzero(wanted) if model and not self.combines_primitives else ():
            task = active[row]
            trials = self._whole.get(task, [])
            if len(trials) < 3:
                continue
            sent, errors = map(np.array, zip(*trials, strict=True))
            efforts, left = echoes.step(
                model.efforts_of(sent), errors, int(signals.rms(errors, (1, 2)).argmin())
            )
            if left < settings.echo_promise:
                commands[row] = allocate(
                    model, efforts[None], self.options.bounds, self.options.co_contraction
                )[0]
                self._echoed[task] = True

    def _plain(self, active: Array) -> Proposal:
        """The plant's own controller on the wanted path, with nothing added."""
        path = self.problem.path[active]
        self._plain_tried[active] = True
        commands = np.zeros(path[:, 1:].shape) + self._plant.setpoints(path, self.problem.dt)
        return Proposal(commands, None, None if self._plant.feedback is None else path, path)

    def _last_resort(self, active: Array, goal: Array, commands: Array) -> Array:
        """Spend the last trial on doing nothing extra, so that no result is worse than that."""
        last = (self.best.trials[active] == self.options.max_trials - 1) & ~self._plain_tried[
            active
        ]
        if self.options.max_trials > 1 and last.any():
            plain, goal = self._plain(active[last]), goal.copy()
            commands[last], goal[last] = plain.commands, plain.goal
        return goal

    def _refit(self) -> None:
        problem = self.problem
        records = [
            *self.library.log,
            *(record for task in self.records.values() for record in task),
        ]
        wanted = [Record(path[1:], path, path[0], problem.dt) for path in problem.path[:64]]
        self._model = models.fit(records, self._plant, wanted) if records else None
        self._evidence, self._stale = None, False
        for trial in self._trials if self._model else ():
            self._digest(*trial)

    def _digest(self, tasks: Array, totals: Array, positions: Array, goal: Array) -> None:
        assert self._model is not None
        self._evidence = self._evidence or Evidence(
            self.problem, self.options, self._model, self._sizes
        )
        self._evidence.add(tasks, totals, positions, goal)

    def _efforts(self, tasks: Array, goal: Array) -> tuple[Array, Array | None]:
        assert self._model is not None
        efforts = self._model.efforts(goal, self.problem.v0[self.rows(tasks)], self.problem.dt)
        if self._evidence is None:
            return efforts, None
        added, correction = self._evidence.step(tasks, goal, efforts, self._unstable[tasks])
        return np.add(efforts, added, out=added), correction

    def _parts(self, rows: Array, values_each: int) -> list[Array]:
        size = max(_PLANNED_VALUES // values_each, 1)
        return [rows[first : first + size] for first in range(0, len(rows), size)]

    def _within_limits(
        self, active: Array, goal: Array, efforts: Array, correction: Array | None
    ) -> tuple[Array, Array]:
        """Where the target costs too much effort, or more than the limits allow, plan a compromise."""
        model, options, dt = self._model, self.options, self.problem.dt
        assert model is not None
        if model.redundant:
            return goal, efforts
        before = self.commands_before[active]
        needed = self._planned[active] | bool(options.effort)
        needed |= options.bounds.exceeded(allocate(model, efforts, options.bounds), dt, before)
        if not needed.any():
            return goal, efforts
        if self._plans is None:
            self._plans = np.empty(self._target.shape)
        goal, target = goal.copy(), self._target[active]
        if self._caution is not None:
            target = self._caution.part_of(active, target)
        for rows in self._parts(np.flatnonzero(needed), 12 * settings.nodes * goal.shape[2] ** 2):
            gains = None if correction is None else correction[rows]
            for left in reversed(range(settings.replans)):
                tasks = active[rows]
                problem, gaps = self.problem[tasks], goal[rows] - target[rows]
                scale = (
                    np.maximum(self.tol[tasks], self._shortfall[tasks]) + 1e-6 * self._sizes[tasks]
                )
                linear = Linear.about(model, problem, goal[rows], gains)
                moves, pushes = planning.plan(
                    linear,
                    problem,
                    options,
                    model.efforts_of(options.bounds.command),
                    gaps,
                    efforts[rows],
                    before[rows],
                    scale,
                )
                goal[rows] += moves
                efforts[rows] += pushes
                self._shortfall[tasks] = self.problem[tasks].rmse(
                    goal[rows] - target[rows] + problem.path
                )
                rows = rows[signals.rms(moves, (1, 2)) > 0.05 * self._sizes[tasks]]
                if not (left and rows.size):
                    break
                efforts[rows], gains = self._efforts(active[rows], goal[rows])
        whole = needed if self._caution is None else needed & (self._caution.reach[active] == 1)
        self._plans[active[whole]], self._planned[active[whole]] = goal[whole], True
        return goal, efforts

    def _combination(
        self, active: Array, goal: Array, efforts: Array, correction: Array | None
    ) -> tuple[Array, Array]:
        """The few primitives that come nearest these efforts, and their commands."""
        model, problem = self._model, self.problem
        assert model is not None
        sequences = Atoms.of(self.library, problem.steps, problem.dt).sequences
        base = holding(self.library, goal)
        wanted = efforts - model.efforts_of(np.zeros(sequences.shape[1:]) + base)
        coefficients = np.empty((len(active), len(sequences)))
        for rows in self._parts(np.arange(len(active)), settings.nodes * sequences[:, 0].size):
            part = problem[active[rows]]
            linear = Linear.about(
                model, part, goal[rows], None if correction is None else correction[rows]
            )
            coefficients[rows], self._shortfall[active[rows]] = planning.sparse_combination(
                linear, part, self.options, model.efforts_of(sequences), wanted[rows]
            )
        commands = coefficients[:, None] @ sequences.reshape(len(sequences), -1)
        return commands.reshape(-1, *sequences.shape[1:]) + base, coefficients

    def _shortened(
        self, active: Array, goal: Array, commands: Array, coefficients: Array | None
    ) -> tuple[Array, Array, Array | None]:
        """The step from each task's best trial, at its present length."""
        best = self.best
        rows = np.flatnonzero((self._step_length[active] < 1) & (best.rmse[active] < np.inf))
        tasks, goal = active[rows], goal.copy()
        back = 1 - self._step_length[tasks, None, None]
        commands[rows] += back * (best.commands[tasks] - commands[rows])
        if coefficients is not None:
            coefficients[rows] += back[:, 0] * (best.coefficients[tasks] - coefficients[rows])
        anchor = best.trajectories if best.reference is None else best.reference
        goal[rows] += back * (anchor[tasks] - goal[rows])
        goal[rows, 0] = self.problem.path[tasks, 0]
        return goal, commands, coefficients

    def observe(
        self, active: Array, proposal: Proposal, positions: Array, points: Array, scores: Array
    ) -> None:
        cost, rmse = scores
        if self._excitation is not None and self.probing:
            if (
                positions.shape[1] > self.problem.steps
                and not self._excitation.count
                and self.given_start
            ):
                self._excitation.start_from(proposal.commands, positions)
            else:
                self._excitation.observe(proposal.commands, positions)
                if self._excitation.enough and not self._excitation.moved:
                    self.best.halted[active] = Status.NO_RESPONSE.code
            self._learn(active, proposal, positions, evidence=False)
            return
        if self._caution is not None:
            self._caution.observe(active, self._model, proposal, positions)
            short = proposal.commands.shape[1] < self.problem.steps / 2
            if (
                short
                and len(active) == len(self.problem)
                and self._caution.setbacks.min() >= settings.setbacks
            ):
                self._excitation = self._excitation or Excitation(
                    self.problem, self.options, stray_limits(self)
                )
                self._excitation.return_to(proposal.commands)
                self._caution.setbacks[:] = 0
        # Without a library to learn for, a trial that ends its task has nothing left to teach.
        going = rmse > (
            self.tol[active]
            if self._plant.repeatable
            and not self.options.learning
            and not self.options.effort
            and not self.options.bounds.binds_commands
            and not self.options.bounds.binds_motion
            else -1
        )
        if not going.any():
            return
        if not going.all():
            active, positions, cost, rmse = (
                active[going],
                positions[going],
                cost[going],
                rmse[going],
            )
            proposal = Proposal(*(None if part is None else part[going] for part in proposal))
        if self._primed and self._evidence is not None:
            # Its difference from a trial may be that of two plants, not of two movements.
            self._evidence.forget(active)
        self._primed = False
        if rmse.max() > _LOST * self._sizes[active].min():
            far = np.abs(positions - positions[:, :1]) > _LOST * self._sizes[active, None, None]
            positions = np.where(np.logical_or.accumulate(far, axis=1), np.nan, positions)
        self._learn(active, proposal, positions)
        if positions.shape[1] > self.problem.steps:
            self._adapt(active, proposal, positions, cost)

    def observe_repeat(self, active: Array, proposal: Proposal, positions: Array) -> None:
        self._learn(active, proposal, positions)

    def prime(self, active: Array, proposal: Proposal, positions: Array) -> None:
        self._digest(active, self.totals(proposal, positions), positions, self._target)
        self._primed = True

    def _learn(
        self, tasks: Array, proposal: Proposal, positions: Array, evidence: bool = True
    ) -> None:
        totals, rows = self.totals(proposal, positions), self.rows(tasks)
        # Noise is smoothed out of a trial's departure from this path, which should be near it.
        goal = self._target[rows]
        if (
            proposal.goal is not None
            and proposal.goal.shape == goal.shape
            and (self._plans is not None or self._caution is not None)
        ):
            goal = np.where(
                (self._planned[rows] | (self._caution is not None and self._caution.partial[rows]))[
                    :, None, None
                ],
                proposal.goal,
                goal,
            )
        if not self.options.learning:
            self._digest(tasks, totals, positions, goal)
            return
        lasted = signals.first_true(np.isnan(positions).any(axis=2)) - 1
        for task, steps, sent, moved in zip(tasks, lasted, totals, positions, strict=True):
            if steps >= min(4, self.problem.steps):
                earlier = self.records.setdefault(int(task), [])
                earlier.append(
                    Record(
                        sent[:steps],
                        moved[: steps + 1],
                        self.problem.v0[task],
                        self.problem.dt,
                        bool(earlier),
                    )
                )
                self._stale = True
        if evidence:
            self._trials.append((tasks, totals, positions, goal))

    def _adapt(self, tasks: Array, proposal: Proposal, positions: Array, cost: Array) -> None:
        """Set each task's next step length and kind of mixing, or give it up."""
        options, best = self.options, self.best
        before = (
            np.where(best.cost[tasks] > 1e20 * best.rmse[tasks] ** 2, np.inf, best.cost[tasks])
            if not options.effort
            else best.cost[tasks]
        )
        length = self._step_length[tasks]
        worse = cost > before
        if self._caution is not None:
            self._stuck[tasks] = np.where(
                self._echoed[tasks], cost < 0.36 * before, cost > settings.stuck * before
            )
            for row in np.flatnonzero((cost < np.inf) & ~self._caution.partial[tasks]):
                error = (positions[row] - self._target[tasks[row]])[1:]
                self._whole.setdefault(tasks[row], []).append((proposal.commands[row], error))
        slow = ((cost > 0.36 * before) | (before == np.inf)) & ~self._unstable[tasks]
        if (
            slow.any()
            and self._model is not None
            and self._model.holds
            and not self._plant.closed_loop
        ):
            growth = Linear.about(
                self._model, self.problem[tasks[slow]], self._target[tasks[slow]]
            ).growth(None)
            self._unstable[tasks[slow]] = growth > settings.unstable_growth
        shrink = np.where(cost == np.inf, settings.after_abort, settings.shorter)
        backs_off = (
            worse & ~self._unstable[tasks] & ~self._planned[tasks]
            if options.learning
            else np.zeros(len(tasks), bool)
        )
        self._step_length[tasks] = np.where(
            backs_off,
            np.maximum(length * shrink, settings.shortest * (cost < np.inf)),
            np.minimum(length * settings.longer, 1),
        )
        if not (self._planned[tasks].any() or self.combines_primitives):
            return
        whole = True if self._caution is None else ~self._caution.partial[tasks]
        stalled = whole & (cost > (0.999 if options.effort else 0.95) * before)
        self._stalls[tasks] = stalls = (self._stalls[tasks] + 1) * stalled
        if options.effort:
            level = np.abs(cost - before) < 1e-3 * cost
            best.halted[tasks[stalled & (level | (stalls >= 3))]] = Status.SETTLED.code
            return
        floor = self._shortfall[tasks]
        blocked = (
            (floor > self.tol[tasks]) & (floor**2 > 0.7 * np.minimum(cost, before)) & (stalls >= 2)
        )
        best.halted[tasks[blocked]] = self._obstacle()

    def _obstacle(self) -> int:
        return (Status.SPARSITY if self.combines_primitives else Status.COMMAND_LIMIT).code

    def explain(self, codes: Array) -> Array:
        unexplained, rmse = codes == Status.OUT_OF_TRIALS.code, self.best.rmse
        codes = np.where(unexplained & self._unstable, Status.UNSTABLE.code, codes)
        blocked = self._shortfall > np.maximum(self.tol, 0.5 * rmse)
        if not self.options.effort:
            codes[unexplained & blocked] = self._obstacle()
        jumps = targets.leaps(self.problem.path, self.tol) & (rmse < np.inf)
        return np.where(
            jumps & (unexplained | (codes == self._obstacle())), Status.ROUGH_TARGET.code, codes
        )
