"""Our prototype of learning with forward models:  python forward.py [plant ...]

It has no setting for any rig. It is told `rig.nudge`, `rig.noise`, the holding command where the rig has one, and how
the reference enters (`rig.drive`). It bounds no step, and its matrices are dense, so it is neither safe nor scalable.
"""

# ruff: noqa: E501, B905

import itertools
import sys

import numpy as np
from peers.learning_control import MAX_TRIALS, SEED
from peers.output_error import room
from peers.rigs import rmse, score
from scipy import linalg, signal

LAGS = 0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 13, 17, 23, 32, 46, 70, 110
BANDS = np.r_[0, 1, 2, 3, 3, 3, 3, 4, 4, 4, 4, 5, 5, 5, 6, 6, 6]  # of lags that share a prior
DRAWS, KEPT = 4, 24  # from the posterior; trials


def past(steps):
    """Causal filters (F, steps, steps): the level, the last change, and differences between means of older changes."""
    lags = [lag for lag in LAGS if lag <= steps // 2]
    shifts = [np.eye(steps)[np.clip(np.arange(steps) - lag, 0, None)] for lag in lags]
    slopes = [(a - b) / (j - i) for a, b, i, j in zip(shifts, shifts[1:], lags, lags[1:])]
    return np.array([shifts[0], slopes[0], *(a - b for a, b in itertools.pairwise(slopes))])


def products(a, b):
    return (a[:, :, None] * b[:, None]).reshape(len(a), -1)


def bounded_minimum(hessian, pull, low, high):
    """Of x'Hx / 2 - pull'x, by projected Newton."""
    x = np.clip(0 * pull, low, high)
    for _ in range(30):
        slope, step = hessian @ x - pull, np.zeros_like(x)
        free = ~(((x <= low + 1e-12) & (slope > 0)) | ((x >= high - 1e-12) & (slope < 0)))
        step[free] = -linalg.cho_solve(linalg.cho_factor(hessian[np.ix_(free, free)]), slope[free])
        if ((x + step >= low) & (x + step <= high)).all() and (
            free.all() or abs(step).max() < 1e-6
        ):
            return x + step
        x = min(
            [x, *(np.clip(x + 0.5**k * step, low, high) for k in range(14))],
            key=lambda z: z @ (hessian @ z / 2 - pull),
        )
    return x


def holding(rig, q0):
    return rig.holding(q0) if hasattr(rig, "holding") else 0.0


def at_rest(rig, q0):
    """The whole drive before a trial."""
    return rig.drive(np.array([q0, q0]))[0] + holding(rig, q0)


class Model:
    """Each output's next change, by Bayesian regression on the past of every output and command.

    Both sides pass a low-pass filter with this `pole`, against sensor noise in the regressors. A residual is a part
    that all trials share at that time (a repeating disturbance), a part that one movement's trials share, and noise.
    Drives `u` have T + 1 rows, the first being the drive at rest.
    """

    def __init__(self, rig, nonlinear, pole):
        self.rig, self.nonlinear, self.pole, self.rng = (
            rig,
            nonlinear,
            pole,
            np.random.default_rng(SEED),
        )
        self.n, self.m, self.past = rig.n_joints, len(rig.nudge), past(rig.steps + 1)
        self.servo = rig.gains is not None and rig.gains[0].all()
        # Under a servo, the level that matters is the error which it sees.
        self.stiffness = rig.gains[0] * rig.span / rig.nudge if self.servo else None
        self.centre = at_rest(rig, rig.home)

    def signals(self, u, y):
        """(T, n + m, F) filtered outputs and commands, and (T, n) changes of the outputs' changes."""
        y, u = (y - self.rig.home) / self.rig.span, (u - self.centre) / self.rig.nudge
        outputs, commands = (
            (self.past @ y).transpose(1, 2, 0)[:-1],
            (self.past @ u).transpose(1, 2, 0)[1:],
        )
        if self.servo:
            commands[:, :, 0] -= outputs[:, :, 0] * self.stiffness
        return np.concatenate([outputs, commands], axis=1), np.diff(y, axis=0) - outputs[:, :, 1]

    def terms(self, z, start):
        """Beyond the linear ones, by family."""
        q, v, u = z[:, : self.n, 0], z[:, : self.n, 1] / self.speed, z[:, self.n :, 0] / self.push
        fading = np.exp(-np.arange(len(q))[:, None] / np.array([1.5, 5, 15, 45]))
        terms = [np.ones((len(q), 1)), products(fading, np.tile(np.r_[1, start], (len(q), 1)))]
        if self.nonlinear:
            i, j = np.triu_indices(self.n)
            terms += [
                np.tanh(v / 0.03),
                np.tanh(v / 0.15),
                v * abs(v),
                q[:, i] * q[:, j],
                q**3,
                v[:, i] * v[:, j],
            ]
            terms += [products(q, v), products(q, u), products(q**2, u), products(v, u), u**2, u**3]
        return terms

    def design(self, z):
        return np.hstack([z.reshape(len(z), -1), *self.terms(z, z[0, : self.n, 0])])

    def families(self, z, output):
        others = np.arange(self.n) != output
        kinds = np.r_[others, 2 + (others if self.servo else np.arange(self.m))]
        linear, sizes = (
            (7 * kinds[:, None] + BANDS[: z.shape[2]]).ravel(),
            [t.shape[1] for t in self.terms(z, z[0, : self.n, 0])],
        )
        return np.r_[linear, np.repeat(7 * kinds.max() + 7 + np.arange(len(sizes)), sizes)]

    def lowpass(self, x):
        return signal.lfilter([(1 - self.pole) ** 2], np.poly([self.pole] * 2), x, axis=1)

    def fit(self, trials):
        z, changes = map(np.array, zip(*(self.signals(u, y) for u, y, _ in trials)))
        eye, same = (
            np.eye(len(trials)),
            np.equal.outer(*[[movement for *_, movement in trials]] * 2),
        )
        self.speed = np.maximum(z[..., : self.n, 1].std((0, 1)), 0.5 / self.rig.steps)
        self.push = np.sqrt((z[..., self.n :, 0] ** 2).mean((0, 1))) + 1e-9
        raw = np.array([self.design(one) for one in z])
        design = self.lowpass(raw)
        sizes = np.sqrt((design**2).mean((0, 1))) + 1e-12
        sizes[z[0, 0].size :] = 1
        design, weights, self.disturbance = design / sizes, [], np.zeros(changes.shape[1:])
        for i in range(self.n):
            family, wanted = self.families(z[0], i), self.lowpass(changes[..., i])
            size = wanted.std() + 1e-15
            wanted, noise, prior, covariance = (
                wanted / size,
                1e-2,
                np.ones(family.max() + 1),
                eye + same,
            )
            for _ in range(2):
                whiten = np.linalg.inv(np.linalg.cholesky(covariance))
                x, t = (
                    (whiten @ design.reshape(len(eye), -1)).reshape(-1, len(sizes)),
                    (whiten @ wanted).ravel(),
                )
                gram, pull = x.T @ x, x.T @ t
                for _ in range(6):  # MacKay's updates
                    posterior = np.linalg.inv(gram / noise + np.diag(prior[family]))
                    w = posterior @ pull / noise
                    used = np.bincount(
                        family, 1 - prior[family] * np.diag(posterior), len(prior)
                    ).clip(0)
                    noise = (
                        2
                        * max(((t - x @ w) ** 2).sum(), 1e-9 * t @ t)
                        / max(len(t) - used.sum(), 5)
                    )
                    prior = (used + 0.05) / (np.bincount(family, w**2, len(prior)) + 5e-4)
                moments = (left := wanted - design @ w) @ left.T
                by_all = 0.0 if same.all() else max(moments[~same].mean(), 0)
                by_movement = (
                    max(moments[same & (eye == 0)].mean(), by_all)
                    if same.sum() > len(eye)
                    else by_all
                )
                by_trial = max(moments.diagonal().mean() - by_movement, 0.02 * by_movement)
                covariance = eye + (by_all + (by_movement - by_all) * same) / by_trial
            left = changes[..., i] - size * (raw / sizes) @ w
            self.disturbance[:, i] = by_all / by_trial * np.linalg.solve(covariance, left).sum(0)
            variances, ways = np.linalg.eigh((posterior + posterior.T) / 2)
            draws = (ways * np.sqrt(variances.clip(0))) @ self.rng.normal(size=(len(w), DRAWS))
            weights.append(np.column_stack([w, draws]) * (size / sizes)[:, None])
        self.weights = np.array(weights)  # (n, terms, 1 + DRAWS): the mean, then departures from it

    def linearise(self, u, y):
        """Residuals r, and A dy = B du - r about this trajectory; then each draw's part of -A and of B."""
        n, m, steps = self.n, self.m, self.rig.steps
        z, changes = self.signals(u, y)
        linear, start = z[0].size, z[0, :n, 0]
        slopes = (
            self.weights[:, :linear]
            .reshape(n, n + m, -1, 1 + DRAWS)
            .transpose(3, 0, 1, 2)[:, None]
            .repeat(steps, axis=1)
        )
        for channel, lag in [(c, 0) for c in range(n + m)] + [(c, 1) for c in range(n)]:
            nudge = np.zeros_like(z)
            nudge[:, channel, lag] = h = 0.1 * self.speed[channel] if lag else 1e-5
            gained = np.hstack(self.terms(z + nudge, start)) - np.hstack(
                self.terms(z - nudge, start)
            )
            slopes[..., channel, lag] += (gained / (2 * h) @ self.weights[:, linear:]).T
        if self.servo:
            slopes[..., :n, 0] -= slopes[..., n:, 0] * self.stiffness
        slopes[0, :, range(n), range(n), 1] += 1

        def lifted(part, filters):
            rows = part.reshape(len(part), steps, -1, part.shape[-1]) @ filters.swapaxes(0, 1)
            return (
                rows.reshape(len(part), steps, n, -1, steps)
                .swapaxes(3, 4)
                .reshape(len(part), steps * n, -1)
            )

        a, b = (
            lifted(slopes[:, :, :, :n], self.past[:, :-1, 1:]),
            lifted(slopes[:, :, :, n:], self.past[:, 1:, 1:]),
        )
        residuals = changes - self.design(z) @ self.weights[..., 0].T - self.disturbance
        return (
            residuals.ravel(),
            np.kron(np.eye(steps) - np.eye(steps, k=-1), np.eye(n)) - a[0],
            b[0],
            zip(a[1:], b[1:]),
        )


class Forward:
    """Four models are refitted after every trial. The one that best foresaw the latest trials takes the next step,
    which minimises the expected squared error under its posterior, within the commands' bounds."""

    def __init__(self, rig, weights=1.0):
        self.rig, self.trials, self.movement, self.rng = rig, [], 0, np.random.default_rng(0)
        self.models = [
            Model(rig, nonlinear, pole) for nonlinear in (False, True) for pole in (0.7, 0.0)
        ]
        self.losses = np.zeros(len(self.models))
        self.weights = np.broadcast_to(weights, (rig.steps, rig.n_joints))  # of each error

    def prepare(self):
        pass

    def error(self, y, reference):
        return np.sqrt(((y - reference)[1:] ** 2 * self.weights).sum() / self.weights.sum())

    def miss(self, model, trial, known=None):
        """The log of its error in predicting a trial, from a known one of that movement or from nothing."""
        residuals, a, *_ = model.linearise(*trial[:2])
        if known:
            residuals = residuals - model.linearise(*known[:2])[0]
        error = np.sqrt(
            np.mean(linalg.solve_triangular(a, residuals, lower=True, check_finite=False) ** 2)
        )
        return np.log(np.fmin(error, 1e9) + 0.1 * self.rig.tol / self.rig.span)

    def run(self, reference, u):
        rig, q0 = self.rig, reference[0]
        plain = rig.drive(reference) + holding(rig, q0)
        extra = np.clip(u - plain, *room(rig, q0))
        measured = rig.trial(reference, extra)
        # On exact data the fit would chase effects far below the tolerance, and its poles would wander.
        dither = np.sqrt(max((0.03 * rig.tol) ** 2 - rig.noise**2, 0)) * self.rng.normal(
            size=measured.shape
        )
        trial = np.vstack([at_rest(rig, q0), plain + extra]), measured + dither, self.movement
        if self.trials:
            known = min(
                (t for t in self.trials if t[2] == self.movement),
                key=lambda t: rmse(t[1], trial[1]),
                default=None,
            )
            misses = np.array([self.miss(model, trial, known) for model in self.models])
            self.losses = 0.7 * self.losses + (misses - misses.min()).clip(0, 2.5)
        self.trials = [*self.trials[:1], *self.trials[1:][1 - KEPT :], trial]
        for model in self.models:
            model.fit(self.trials)
        if len(self.trials) == 1:
            self.losses = np.array(
                [0.3 * self.miss(model, trial) + model.nonlinear for model in self.models]
            )
        return trial[:2]

    def step(self, u, y, reference, measured, caution):
        """Better drives, the movement expected of them, and the model's largest gain."""
        rig, model, emphasis = (
            self.rig,
            self.models[self.losses.argmin()],
            np.sqrt(self.weights).reshape(-1, 1),
        )
        residuals, a, b, draws = model.linearise(u, y)

        def answer(push):
            return linalg.solve_triangular(a, push, lower=True, check_finite=False)

        gain = answer(b)
        drift = 0 if measured else -answer(residuals)  # a measured trial's residuals will repeat
        seen = emphasis * gain
        hessian = seen.T @ seen
        for more_a, more_b in draws:
            spread = emphasis * answer(more_b + more_a @ gain)
            hessian += caution / DRAWS * spread.T @ spread
        rough = np.diff(np.eye(rig.steps), axis=0)
        price = max(caution, 0.1) * (0.05 * rig.tol / rig.span) ** 2
        hessian += price * np.kron(1e-3 * np.eye(rig.steps) + rough.T @ rough, np.eye(model.m))
        hessian += 1e-13 * hessian.diagonal().mean() * np.eye(len(hessian))
        pull = seen.T @ (emphasis[:, 0] * (((reference - y)[1:] / rig.span).ravel() - drift))
        extra = u[1:] - rig.drive(reference) - holding(rig, reference[0])
        change = bounded_minimum(
            hessian,
            pull,
            *(((bound - extra) / rig.nudge).ravel() for bound in room(rig, reference[0])),
        )
        u, y = u.copy(), y.copy()
        u[1:] += change.reshape(rig.steps, -1) * rig.nudge
        y[1:] += (gain @ change + drift).reshape(rig.steps, -1) * rig.span
        return u, y, abs(gain).sum(1).max()

    def first_guess(self, reference):
        rig, q0 = self.rig, reference[0]
        if not self.trials:
            low, high = room(rig, q0)
            orders = np.arange(1, rig.steps // 3)
            waves = np.sin(np.pi * np.outer(np.linspace(0, 1, rig.steps), orders)) / (
                1 + orders / 6
            )
            waves = waves @ np.random.default_rng(SEED).normal(size=(len(low), len(orders))).T
            middle = np.clip(
                getattr(rig, "rest", 0) * (rig.gains is None), low + rig.nudge, high - rig.nudge
            )
            return (
                rig.drive(reference)
                + holding(rig, q0)
                + middle
                + 0.5 * rig.nudge * waves / waves.std(axis=0)
            )
        u, y, least = (
            np.tile(at_rest(rig, q0), (rig.steps + 1, 1)),
            np.tile(q0, (rig.steps + 1, 1)),
            np.inf,
        )
        for _ in range(4):  # Gauss-Newton on the model alone, for as long as it stays stable
            try:
                *better, gain = self.step(u, y, reference, False, 0.01)
            except ValueError:
                break
            if not gain < 10 * least:
                break
            (u, y), least = better, min(gain, least)
        return u[1:]

    def solve(self, reference):
        self.movement += 1
        best, caution = self.run(reference, self.first_guess(reference)), 1.0
        for _ in range(MAX_TRIALS - 1):
            if self.error(best[1], reference) <= self.rig.tol:
                return
            try:
                u = self.step(*best, reference, True, caution)[0]
            except ValueError:
                u = best[0]
            new = self.run(reference, u[1:])
            better = self.error(new[1], reference) < self.error(best[1], reference)
            best, caution = (new, max(caution / 3, 1)) if better else (best, 4 * caution)


if __name__ == "__main__":
    from peers.outside_plants import PLANTS
    from peers.outside_robots import ROBOTS
    from peers.rigs import RIGS

    for name in sys.argv[1:] or PLANTS:
        rig = (RIGS | PLANTS | ROBOTS)[name](seed=SEED)
        print(name, score(rig, Forward(rig).solve, SEED, 7), flush=True)
