"""The textbook method for each of `job_plants`.

Each is told the rest command and a safe size of excitation, and every trial counts. `solve(path)`
gives the start and the commands of its best trial.
"""

import numpy as np
from peers.job_plants import smooth
from peers.output_error import OutputError, output_error
from scipy import linalg, signal

MAX_TRIALS = 20


class Rival:
    def __init__(self, job):
        self.job, self.rng, self.data = job, np.random.default_rng(1), []

    def excitation(self):
        steps, harmonics = self.job.steps, np.arange(1, self.job.steps // 3)
        waves = np.sin(np.pi * np.outer(np.linspace(0, 1, steps), harmonics)) / (1 + harmonics / 6)
        wave = waves @ self.rng.normal(size=(len(harmonics), len(self.job.nudge)))
        return 0.5 * self.job.nudge * wave / wave.std(axis=0)

    def run(self, q0, commands):
        return self.job.run(q0, commands)

    def solve(self, path):
        job, best, self.length = self.job, None, 1.0
        for _ in range(MAX_TRIALS):
            q0 = job.start(path)
            commands = np.clip(self.propose(path, q0, best), *job.bounds)
            outputs = self.run(q0, commands)
            self.data.append((q0, commands, outputs))
            miss = job.miss(outputs, path)
            better = best is None or miss < best[0]
            best = (miss, *self.data[-1]) if better else best
            self.length = min(1.3 * self.length, 1) if better else max(0.6 * self.length, 0.15)
            if miss <= 1:
                break
        return best[1:3]


class PointToPoint(Rival):
    """Norm-optimal learning control that weighs only the samples that matter, and so takes the
    least change of command. Its output-error model is refitted after every trial, with its order
    chosen by BIC, and a new movement starts from that model's inverse."""

    name = "Point-to-point norm-optimal ILC"

    def propose(self, path, q0, best):
        job = self.job
        commands, outputs = np.tile(job.rest(q0), (job.steps, 1)), np.tile(q0, (job.steps + 1, 1))
        if not self.data:
            return commands + self.excitation()
        if best is not None:
            commands, outputs = best[2:]
        lifted, misfit = self.identify()
        weight = np.sqrt(job.weight().ravel())
        rough = np.diff(np.eye(job.steps), axis=0)
        price = np.kron(np.eye(job.steps) + 30 * rough.T @ rough, np.eye(len(job.nudge)))
        lifted, error = weight[:, None] * lifted, weight * ((path - outputs)[1:] / job.tol).ravel()
        damping = weight.mean() * (0.3 * misfit / self.length) ** 2
        change = linalg.solve(lifted.T @ lifted + damping * price, lifted.T @ error, assume_a="pos")
        return commands + self.length * change.reshape(commands.shape) * job.nudge

    def identify(self):
        """The lifted plant from nudges to tolerances, and its misfit."""
        job, kept = self.job, self.data[:1] + self.data[1:][-5:]
        u = np.array([(commands - job.rest(q0)) / job.nudge for q0, commands, _ in kept])
        y = np.array([(outputs - q0)[1:] / job.tol for q0, _, outputs in kept])
        rows, pulse, blocks, misfits = y[..., 0].size, np.eye(1, job.steps)[0], [], []
        for i in range(y.shape[2]):
            misfit, a, b = min(
                (output_error(u, y[..., [i]], *order) for order in OutputError.ORDERS),
                key=lambda m: rows * np.log(m[0] ** 2) + np.log(rows) * (m[1].size + m[2].size),
            )
            blocks.append([np.tril(linalg.toeplitz(signal.lfilter(x, a, pulse))) for x in b])
            misfits.append(misfit)
        return np.array(blocks).transpose(2, 0, 3, 1).reshape(y[0].size, -1), np.mean(misfits)


class Repetitive(Rival):
    """Repetitive control, updated once the cycle has settled, through the inverse of a frequency
    response that its second trial measures with a multisine. Harmonics at which that response is
    lost in the noise are left alone."""

    name = "Repetitive control, measured inverse"

    def run(self, q0, commands):
        job = self.job
        return job.run(q0, np.tile(commands, (job.SETTLING, 1)))[-job.steps - 1 :]

    def propose(self, path, q0, best):
        job = self.job
        if len(self.data) < 2:
            phases = np.exp(2j * np.pi * self.rng.random((job.steps // 2 + 1, 1)))
            wave = np.fft.irfft(phases, job.steps, axis=0)
            return path[1:] + len(self.data) * job.nudge * wave / wave.std()
        (_, u0, y0), (_, u1, y1) = self.data[:2]
        response = np.fft.rfft((y1 - y0)[1:], axis=0) / np.fft.rfft(u1 - u0, axis=0)
        inverse = response.conj() / (
            abs(response) ** 2 + (3 * job.noise * job.tol / job.nudge) ** 2
        )
        error = np.fft.rfft((path - best[3])[1:], axis=0)
        return best[2] + self.length * np.fft.irfft(inverse * error, job.steps, axis=0)


class BasisFunctions(Rival):
    """Learning control with a two-link arm's own equations as basis functions, which gar is not
    told. It plans from the measured start, and rejoins the path within a ninth of the movement."""

    name = "Basis-function ILC, told the arm's equations"

    def terms(self, outputs):
        """(T, 2, 5): the torques for a unit of each inertia and each damping."""
        q, dt = outputs / self.job.units, self.job.dt
        q, v, a = (signal.savgol_filter(q, 9, 5, k, dt, axis=0) for k in range(3))
        cos, sin, zero = np.cos(q[:, 1]), np.sin(q[:, 1]), np.zeros(len(q))
        (v1, v2), (a1, a2) = v.T, a.T
        shoulder = a1, a2, cos * (2 * a1 + a2) - sin * v2 * (2 * v1 + v2), v1, zero
        elbow = zero, a1 + a2, cos * a1 + sin * v1**2, zero, v2
        terms = np.array([shoulder, elbow]).transpose(2, 0, 1)
        return (terms[1:] + terms[:-1]) / 2

    def propose(self, path, q0, best):
        if not self.data:
            return 4 * self.excitation()
        # Smoothing both sides keeps the noise of second differences from biasing the fit.
        window = signal.windows.hann(21)[:, None, None]
        both = [np.dstack([self.terms(y), u]) for _, u, y in self.data]
        rows = np.vstack([signal.convolve(x[4:-4], window, "valid") for x in both]).reshape(-1, 6)
        parameters = linalg.lstsq(rows[:, :5], rows[:, 5])[0]
        left = 1 - smooth(np.linspace(0, 9, len(path)))[:, None]
        commands = self.exact(path + left * (q0 - path[0])) @ parameters
        if best is None:
            return commands
        goal = path + left * (best[1] - path[0])
        missed = signal.savgol_filter(goal - best[3], 31, 4, axis=0)
        corrected = best[2] - self.exact(goal - self.length * (missed - missed[0])) @ parameters
        return commands + corrected

    def exact(self, path):
        """`terms` of a path that starts from rest, mirrored so that the filter sees that."""
        return self.terms(np.vstack([path[8:0:-1], path]))[8:]


RIVALS = {
    "via": PointToPoint, "cart": PointToPoint, "tool": PointToPoint, "cycle": Repetitive,
    "units": BasisFunctions, "starts": BasisFunctions,
}  # fmt: skip
