"""A spring-mass chain with a cost on effort, whose optimal forces are known exactly."""

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.plants import LinearPlant
from gar.sampling import random_tasks
from gar.tasks import Tasks

EFFORT = 1e-4  # m^2/N^2


class SpringMass(LinearPlant):
    """Equal masses in a row, each with its own force, tied to each other and the first to a wall.

    Parameters
    ----------
    count : int
        How many masses.
    mass : float
        Of each, in kg.
    stiffness, damping : float
        Of each tie, in N/m and N s/m.

    Examples
    --------
    >>> chain = SpringMass()
    >>> forces, cost = chain.optimum(chain.random_tasks(3, seed=0))
    >>> forces.shape, cost.shape
    ((3, 50, 2), (3,))
    """

    dt = 0.02

    def __init__(
        self, count: int = 2, *, mass: float = 1.0, stiffness: float = 10.0, damping: float = 1.0
    ) -> None:
        count = _checks.count("count", count, most=100)
        stretch = np.eye(count) - np.eye(count, k=-1)
        ties = stretch.T @ stretch
        super().__init__(np.full(count, mass), damping * ties, stiffness * ties)

    def random_tasks(self, count: int, seed: object = None) -> Tasks:
        """One-second movements between random positions within half a metre of rest.

        Parameters
        ----------
        count : int
            How many.
        seed : optional
            As in `gar.random_tasks`.
        """
        return random_tasks(self, count, seed, span=1.0)

    def optimum(self, tasks: Tasks, effort: float = EFFORT) -> tuple[Array, Array]:
        """The (B, T, n) forces that minimise each task's `Result.cost`, and those (B,) costs.

        Parameters
        ----------
        tasks : Tasks
            Equally long, in joint space.
        effort : float
            The weight of squared force, as in `gar.solve`.
        """
        effort = _checks.positive("effort", effort)
        if tasks.space != "joint" or tasks.steps.min() != tasks.steps.max():
            raise ValueError("the optimum needs equally long tasks in joint space")
        batch, steps, n = shape = len(tasks), int(tasks.steps[0]), self.n_joints
        size = steps * n
        pulses = np.eye(size).reshape(size, steps, n)
        response = self.rollout(np.zeros(n), pulses, tasks.dt)[:, 1:].reshape(size, size)
        unforced = self.rollout(tasks.targets[:, 0], np.zeros(shape), tasks.dt, v0=tasks.v0)
        wanted = (tasks.targets - unforced)[:, 1:].reshape(batch, size)
        normal = response @ response.T + effort * np.eye(size)
        forces = np.linalg.solve(normal, response @ wanted.T).T
        cost = np.mean((forces @ response - wanted) ** 2 + effort * forces**2, axis=1)
        return forces.reshape(shape), cost
