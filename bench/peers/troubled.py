"""Random servos with one hidden fault each:  Troubled(seed, fault)"""

import numpy as np
from scipy.signal import lfilter

import gar

# Each fault, and the statuses that name it truly. One that leaves a task possible may be solved.
FAULTS = {
    "speed cap": {"saturated"},
    "dead axis": {"no_response"},
    "trip": {"aborted"},
    "changed load": {"solved"},
    "drift": {"drift", "solved"},
    "late start": {"noise", "solved"},
    "offset": {"noise", "solved"},
    "coloured noise": {"noise", "solved"},
}


class Troubled:
    """One to three position servos that lag, ring and are late. `fault` may be None."""

    command, dt = "position", 0.01

    def __init__(self, seed, fault):
        self._rng = rng = np.random.default_rng([seed, 11])
        self.fault, self.runs, self.sent = fault, 0, []
        n, self.steps, self.size = (
            rng.integers(1, 4),
            rng.integers(80, 160),
            10 ** rng.uniform(-2, 2),
        )
        self.tol = self.size * 10 ** rng.uniform(-2.8, -2.2)
        self.joint_limits = np.outer([-8, 8], np.full(n, self.size))
        self._poles = np.exp(rng.uniform(0.25, 0.7, n) * (1j - rng.uniform(0.2, 1.5, n)))
        self._delays, self._axis = rng.integers(1, 4, n), rng.integers(n)
        self._travel = self.size * rng.uniform(0.6, 1, n) * rng.choice([-1, 1], n)
        self._cap = rng.uniform(0.4, 0.7) * 2.34 * abs(self._travel[self._axis]) / self.steps
        self._level, self._memory = 10 ** rng.uniform(-0.7, 0.5), rng.choice([0, 0.9, 0.99])

    def task(self, share=1.0):
        """A point-to-point movement. A share of 0.25 is short of every cap and trip."""
        s = np.clip((np.linspace(0, 1, self.steps + 1) - 0.08) / 0.8, 0, 1)[:, None]
        return gar.Tasks(share * self._travel * s**3 * (10 - 15 * s + 6 * s**2), self.dt)

    def rollout(self, q0, setpoints, dt):
        self.sent += [*setpoints]
        return np.array([self.run(*given) for given in zip(q0, setpoints, strict=True)])

    def run(self, q0, setpoints):
        rng, fault, axis, wobble = self._rng, self.fault, self._axis, self._level * self.tol
        self.runs += 1
        sent = np.vstack([setpoints, setpoints[-1]]) - q0
        if fault == "speed cap":
            for t in range(len(sent)):
                before = sent[t - 1, axis] if t else 0
                sent[t, axis] = before + np.clip(sent[t, axis] - before, -self._cap, self._cap)
        q = np.empty(sent.shape)
        for j, (pole, delay) in enumerate(zip(self._poles, self._delays, strict=True)):
            pole = pole ** (0.7 if fault == "changed load" else 1)
            a = np.poly([pole, pole.conjugate()]).real
            q[:, j] = lfilter(np.r_[np.zeros(delay), a.sum()], a, sent[:, j])
        rows = np.arange(len(q))
        if fault == "dead axis":
            q[:, axis] = 0
        elif fault == "drift":
            q *= 1 + self.runs * wobble / (0.6 * self.size)
        elif fault == "late start":
            late = rng.normal() * wobble * self.steps / self.size
            q = np.transpose([np.interp(rows - late, rows, x) for x in q.T])
        elif fault == "offset":
            q += wobble * rng.normal(size=len(q0))
        elif fault == "coloured noise":
            white = rng.normal(size=(len(q) + 500, len(q0))) * np.sqrt(1 - self._memory**2)
            q += wobble * lfilter([1], [1, -self._memory], white, axis=0)[500:]
        elif fault == "trip":
            q[np.maximum.accumulate(q[:, axis] / self._travel[axis] > 0.6)] = np.nan
        return q0 + q + 0.05 * self.tol * rng.normal(size=q.shape)


def outcome(seed, fault):
    """What gar makes of the fault, and of an easy movement after it."""
    plant = Troubled(seed, None)
    learner, path = gar.Learner(plant), plant.task().targets[0]
    if fault == "changed load":
        learner.solve(plant.task(-0.8), tol=plant.tol)
    unharmed = gar.Learner(Troubled(seed, None), library=learner.library)
    plant.fault, plant.sent = fault, []
    result = learner.solve(plant.task(), tol=plant.tol)
    sent = np.vstack(plant.sent)
    found = {
        "status": str(result.status[0]),
        "trials": result.trials[0],
        "wind-up": np.abs(sent - sent.clip(path.min(0), path.max(0))).max()
        / np.ptp(path, axis=0).max(),
        "false": False,
    }
    if result.converged[0]:  # a machine that drifts is replayed only as it now is
        replays = [
            plant.run(path[0], result.commands[0]) for _ in range(1 if fault == "drift" else 21)
        ]
        errors = np.sqrt(np.square(replays - path)[:, 1:].mean(axis=(1, 2)))
        found["false"] = np.median(errors) > 1.2 * plant.tol
    plant.fault = fault if fault in ("speed cap", "trip") else None
    after, usual = (x.solve(plant.task(0.25), tol=plant.tol).trials[0] for x in (learner, unharmed))
    return found | {"extra": after - usual}
