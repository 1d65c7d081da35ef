"""The strongest textbook rival on linear and process plants.

It has the form of those in `learning_control.py`, and no setting for each rig. It is told
`rig.nudge`, how the reference enters (`rig.drive`), and `rig.room` where the rig has it.
"""

# ruff: noqa: E501, B905

import numpy as np
from peers.learning_control import MAX_TRIALS, SEED, excitation
from peers.rigs import rmse
from scipy import linalg, optimize, signal


def room(rig, q0):
    return rig.room(q0) if hasattr(rig, "room") else np.outer([-1, 1], rig.feedforward_limit)


def lagged(x, lags):
    """(trials, T, k) signals, at rest before they start, as rows of their values `lags` ago."""
    padded = np.pad(x, ((0, 0), (max(lags), 0), (0, 0)))
    steps = x.shape[1]
    return np.stack([padded[:, max(lags) - lag :][:, :steps] for lag in lags], axis=3).reshape(
        len(x) * steps, -1
    )


def least_squares(x, y):
    sizes = np.linalg.norm(x, axis=0) + 1e-300
    return (
        linalg.lstsq(x / sizes, y, cond=1e-11, lapack_driver="gelsy", check_finite=False)[0] / sizes
    )


def output_error(u, y, poles, taps):
    """y = sum_j B_j / A u_j by Steiglitz and McBride (1965), as (misfit, A, B). Unstable poles are mirrored."""
    a, best = np.poly(np.full(min(poles, 2), 0.8)), (np.inf,)
    inputs = lagged(signal.lfilter([1], a, u, axis=1), range(taps))
    for _ in range(5):
        past = signal.lfilter([1], a, y, axis=1)
        fit = least_squares(np.hstack([-lagged(past, range(1, poles + 1)), inputs]), past.ravel())
        roots = np.roots(np.r_[1, fit[:poles]])
        a = np.poly(np.where(abs(roots) > 1.005, roots / (abs(roots) ** 2 + 1e-300), roots)).real
        inputs = lagged(signal.lfilter([1], a, u, axis=1), range(taps))
        b = least_squares(inputs, y.ravel())
        misfit = np.sqrt(np.mean((inputs @ b - y.ravel()) ** 2))
        if misfit > 0.98 * best[0] and misfit < 1.02 * best[0]:
            break
        best = min(best, (misfit, a, b.reshape(-1, taps)), key=lambda model: model[0])
    return best


class OutputError:
    """Norm-optimal ILC on a linear output-error model, which is refitted to the latest trials after
    each one, with its order chosen by BIC (Ljung 1999). A new movement starts from the model's
    inverse. The very first trial is an excitation. It has no model of friction, and of a disturbance
    that repeats only a smooth one: `NormOptimal`, which fits differences, is the rival there."""

    ORDERS = (1, 2), (2, 3), (2, 10), (3, 4), (4, 5), (4, 10), (6, 8), (8, 10)  # poles, taps
    KEPT = 8  # trials; the excitation is always among them

    def __init__(self, rig):
        self.rig, self.rng, self.data = rig, np.random.default_rng(SEED), []
        rough = np.diff(np.eye(rig.steps), axis=0)
        self.weight = np.kron(
            linalg.cholesky(np.eye(rig.steps) + 30 * rough.T @ rough), np.eye(rig.n_joints)
        )

    def prepare(self):
        pass

    def pushed(self, reference, u):
        """The change of the whole drive, in nudges."""
        still = np.broadcast_to(reference[0], reference.shape)
        return (u + self.rig.drive(reference) - self.rig.drive(still)) / self.rig.nudge

    def run(self, reference, u):
        y = self.rig.trial(reference, u)
        self.data.append((self.pushed(reference, u), (y - reference[0])[1:]))
        del self.data[1 : 1 - self.KEPT]
        return y

    def identify(self):
        u, y = map(np.array, zip(*self.data))
        n, steps, rows = self.rig.n_joints, self.rig.steps, y[..., 0].size
        blocks, misfits, self.drift = [], [], np.zeros((steps, n))
        drifting = np.dstack([u, np.ones((len(u), steps))])  # for a plant that moves by itself
        for i in range(n):
            models = [output_error(u, y[..., [i]], *order) for order in self.ORDERS]
            if len(u) > 1:
                models += [output_error(drifting, y[..., [i]], *order) for order in self.ORDERS[:2]]
            misfit, a, b = min(
                models,
                key=lambda m: rows * np.log(m[0] ** 2) + np.log(rows) * (m[1].size + m[2].size),
            )
            blocks.append(
                [
                    np.tril(linalg.toeplitz(signal.lfilter(taps, a, np.eye(1, steps)[0])))
                    for taps in b[:n]
                ]
            )
            self.drift[:, i] = sum(signal.lfilter(taps, a, np.ones(steps)) for taps in b[n:])
            misfits.append(misfit)
        self.lifted, self.misfit = (
            np.array(blocks).transpose(2, 0, 3, 1).reshape(steps * n, -1),
            np.mean(misfits),
        )

    def step(self, reference, u, error, price):
        """The next feedforward, within its bounds. A step of one nudge must buy `price` of accuracy."""
        low, high = room(self.rig, reference[0])
        least, most = ((low - u) / self.rig.nudge).ravel(), ((high - u) / self.rig.nudge).ravel()
        stacked, wanted = (
            np.vstack([self.lifted, price * self.weight]),
            np.r_[error.ravel(), 0 * least],
        )
        change = least_squares(stacked, wanted)
        if (change < least).any() or (change > most).any():
            change = optimize.lsq_linear(
                stacked / price, wanted / price, (least, most), "bvls", max_iter=30
            ).x
        return np.clip(u + change.reshape(u.shape) * self.rig.nudge, low, high)

    def solve(self, reference):
        rig, start, u = self.rig, len(self.rig.log), np.zeros_like(reference[1:])
        if self.data:
            self.identify()
            wanted = (reference - reference[0])[1:] - self.drift
            error = wanted.ravel() - self.lifted @ self.pushed(reference, u).ravel()
            u = self.step(reference, u, error, 0.3 * self.misfit)
        else:
            low, high = room(rig, reference[0])
            u = np.clip(
                np.clip(0, low + rig.nudge, high - rig.nudge) + excitation(rig, self.rng), low, high
            )
        y, length = self.run(reference, u), 1.0
        while rmse(y, reference) > rig.tol and len(rig.log) - start < MAX_TRIALS:
            self.identify()
            price = 0.3 * min(self.misfit, rmse(y, reference)) / length
            tried = u + length * (self.step(reference, u, (reference - y)[1:], price) - u)
            got = self.run(reference, tried)
            better = rmse(got, reference) < rmse(y, reference)
            if better or rmse(got, reference) < 1.3 * rmse(
                y, reference
            ):  # or a lucky trial would be kept for ever
                u, y = tried, got
            length = min(1.3 * length, 1) if better else max(0.6 * length, 0.15)
