"""Policy gradient over all coefficients at once, `method="policy-gradient"`: the paper's baseline.

The policy perturbs its mean coefficients at random, and the mean follows the likelihood-ratio
gradient of the cost (Williams 1992). Of a trial it sees only that cost. The rest is ours:

- Perturbations come in mirrored pairs, which removes the baseline, and in orthogonal sets.
- Their covariance undoes the overlap of the sequences' responses, so the gradient is natural.
- Each task's rate grows while its cost falls, and is cut when it rises.
"""

import numpy as np

from gar._checks import Array
from gar.paper.primitives import Atoms, Combiner
from gar.solvers.base import Job
from gar.solvers.log import Proposal, Round

# Chosen by coordinate search, over GAR and PCA libraries, on tasks that no experiment uses.
RIDGE = 0.3  # of a unit response's power: whitening further asks for violent commands
CUTOFF = 1e-4
RATE, LEAST_RATE = 0.2, 0.01
GROWTH, CUT = 1.03, 0.9
SPREAD = 0.1  # of a recent step
LONGEST_STEP = 0.1  # of the movement
SETTLING_TRIALS = 500


class PolicyGradient(Combiner):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        problem, library, options = job[:3]
        if options.max_primitives is not None:
            raise ValueError("policy gradient uses every primitive, so it takes no max_primitives")
        batch, steps = len(problem), problem.steps
        self._axes = library.derived(
            ("policy", steps, problem.dt, options.effort),
            lambda: _policy_axes(self.atoms, options.effort),
        )
        self._drawn = -1, self._axes  # the latest orthogonal set, which follows from its number
        self._base = self.best.commands.copy()
        self._round = 0
        # Turns a difference of costs into one of squared errors in joint space.
        self._cost_scale = np.full(batch, float(problem.targets[0, 1:].size))
        if (jacobians := problem.jacobians()) is not None:
            self._cost_scale /= np.square(jacobians).sum(axis=2).mean(axis=(1, 2)) + 1e-12
        # Coefficients, then the commands that they make, which saves a matrix product each trial.
        self._mean = np.hstack([self.best.coefficients, self._base.reshape(batch, -1)])
        self._rate = np.full(batch, RATE)
        self._first_cost, self._last_cost, self._checkpoint = np.full((3, batch), np.inf)
        travel = (
            np.linalg.norm(problem.path - problem.path[:, :1], axis=(1, 2))
            + 0.1 * self.objective.tol
            + 1e-300
        )
        self._longest = LONGEST_STEP * travel * self.reach
        self._stride = 0.1 * self._longest

    def _direction(self) -> tuple[int, Array]:
        """The number of the coming trial, and its pair's perturbation, shared by all tasks."""
        trial, rank = self._round, len(self._axes)
        draw, row = divmod(trial // 2, rank)
        if draw != self._drawn[0]:
            normal = np.random.default_rng([self.options.seed, draw]).standard_normal((rank, rank))
            self._drawn = draw, np.linalg.qr(normal)[0].T @ self._axes
        return trial, self._drawn[1][row]

    def propose(self, active: Array) -> Proposal:
        trial, direction = self._direction()
        spread = (-1) ** trial * SPREAD * self._stride[active]
        mean, count = self._mean[self.rows(active)], len(self.library)
        coefficients = _moved(mean[:, :count], spread, direction[:count])
        commands = _moved(mean[:, count:], spread, direction[count:])
        return self.proposal(active, commands.reshape(-1, *self._base.shape[1:]), coefficients)

    def observe(self, trial: Round, points: Array, scores: Array) -> None:
        active = trial.tasks
        best, rows = self.best, self.rows(active)
        number, direction = self._direction()
        self._round += 1
        if number % 2 == 0:
            self._first_cost[rows] = scores[0]
            return
        first, second = self._first_cost[rows], scores[0]
        cost = first / 2 + second / 2
        sound = cost < np.inf
        rate = self._rate[rows] * np.where(cost < self._last_cost[rows], GROWTH, CUT)
        self._rate[rows], self._last_cost[rows] = np.maximum(rate, LEAST_RATE), cost
        longest, stride = self._longest[rows], self._stride[rows]
        with np.errstate(all="ignore"):
            descent = (second - first) * self._cost_scale[rows] / (2 * SPREAD * stride)
            step = np.where(sound, np.clip(rate * descent, -longest, longest), 0)
        self._mean[rows] += np.einsum("b,k->bk", step, direction)
        self._stride[rows] += 0.05 * (np.abs(step) + 1e-6 * longest - stride)
        for task in active[~sound]:
            self._back_off(task)
        if self.options.effort and number % SETTLING_TRIALS == SETTLING_TRIALS - 1:
            best.exhausted[active] = best.cost[active] > 0.999 * self._checkpoint[active]
            self._checkpoint[active] = best.cost[active]

    def _back_off(self, task: int) -> None:
        """After a trial that diverged or was aborted, go halfway back to the best one."""
        mean, count = self._mean[task], len(self.library)
        mean[:count] = (mean[:count] + self.best.coefficients[task]) / 2
        commands = self._base[task] + np.tensordot(mean[:count], self.atoms.sequences, 1)
        mean[count:] = commands.ravel()
        self._stride[task] = max(self._stride[task] / 2, 1e-6 * self._longest[task])


def _moved(means: Array, distances: Array, direction: Array) -> Array:
    moved = np.einsum("b,k->bk", distances, direction)
    moved += means
    return moved


def _policy_axes(atoms: Atoms, effort: float) -> Array:
    """The square root of the policy's covariance: rows of coefficients, then their commands."""
    sequences = atoms.sequences.reshape(len(atoms.norms), -1)
    effects = np.hstack([atoms.responses.reshape(len(sequences), -1), np.sqrt(effort) * sequences])
    turn, sizes, _ = np.linalg.svd(effects / atoms.norms[:, None], full_matrices=False)
    rank = max(1, int(np.sum(sizes**2 > CUTOFF)))
    coefficients = (turn / np.sqrt(sizes**2 + RIDGE)).T[:rank] / atoms.norms
    return np.hstack([coefficients, coefficients @ sequences])
