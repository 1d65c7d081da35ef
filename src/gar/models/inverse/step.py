"""The inverse model as one of the competing models."""

import functools

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.models.inverse.allocation import allocate
from gar.models.inverse.evidence import Evidence
from gar.models.inverse.fitting import fit_inverse
from gar.models.inverse.model import InverseModel
from gar.models.inverse.response import Response
from gar.models.protocol import Experience, Linearisation, Point
from gar.settings import SETTINGS
from gar.trials import Record, Role


def fit(experience: Experience) -> InverseStep | None:
    plant, log = experience.plant, experience.log
    if not (plant.invertible and log) or experience.wanted.periodic:
        return None
    if experience.stored is not None:
        model = experience.stored()
    else:
        model = experience.memo("inverse", lambda: fit_inverse(log, plant, experience.coming))
    return None if model is None else InverseStep(experience, model)


class InverseStep:
    """Its start is the closed form of `Evidence`, which is also the batch path of `gar.solve`."""

    closed_form = True

    def __init__(self, experience: Experience, model: InverseModel) -> None:
        self._known, self._model, self.error = experience, model, model.error
        wanted = experience.wanted
        self._goal, self._v0, self._dt = wanted.movement[None], wanted.v0[None], wanted.dt
        self._task = np.zeros(1, np.intp)

    @functools.cached_property
    def _evidence(self) -> Evidence:
        known, sizes = self._known, np.array([self._known.size])
        rehearsed = known.prior is not None and known.log is known.prior.log
        refitted = known.stored is None and not rehearsed
        evidence = Evidence(
            self._goal, self._v0, self._dt, known.plant, self._model, sizes, refitted
        )
        if rehearsed:
            whole = (x for x in known.log if x.movement.shape == self._goal[0].shape)
            if x := min(whole, key=lambda x: signals.rms(x.movement - self._goal), default=None):
                evidence.prime(self._task, x.commands[None], x.movement[None])
        for trial in known.trials:
            if trial.role != Role.PROBE or known.plant.closed_loop:
                near = self._goal + (0 if trial.start is None else trial.start - self._goal[0, 0])
                evidence.add(self._task, trial.commands[None], trial.movement[None], near)
        if known.trials:
            evidence.test_stability(self._task, self._goal)
        return evidence

    def start(self) -> Point:
        known, goal = self._known, self._goal
        efforts, _ = self._evidence.efforts(self._task, goal)
        near = None if known.wanted.rest is None else known.wanted.commands[None]
        if best := known.guide:
            close = SETTINGS.settled_sharing * known.size
            if best.movement.shape == goal[0].shape and signals.rms(best.movement - goal) < close:
                near = best.commands[None]
        tone = known.co_contraction
        [commands] = allocate(self._model, efforts, goal, self._dt, known.bounds, tone, near)
        return Point(commands, goal[0], goal[0] if known.plant.controlled else None)

    def linearise(self, point: Point) -> Linearisation:
        return self._about(point.commands, point.outputs, None)

    def miss(self, trial: Record) -> Array:
        known, goal, steps = self._known, self._goal[0], len(trial.commands)
        missing = (0, max(len(goal) - 1 - steps, 0)), (0, 0)
        gaps = np.pad(trial.movement[: len(goal)] - goal[: steps + 1], missing, "edge")
        width = self._model.smoothing / self._dt
        smooth = signals.low_pass(gaps[None], width)[0]
        commands = np.pad(trial.commands[: len(goal) - 1], missing, "edge")
        drift = self._about(commands, goal + smooth, known.plant.feedback).drift()
        drift += signals.resample((smooth - gaps)[None], known.nodes)[0, 1:]
        if missing[0][1]:  # its last commands depend on a future that was not measured
            steps -= int(self._model.lead(self._dt))
        return drift[: max(int(steps / known.stride), 1)]

    def _about(self, commands: Array, outputs: Array, feedback: Array | None) -> Linearisation:
        """Newmark's rule on ``mass x'' + damping x' + stiffness x = change of effort``."""
        model, nodes, path, dt = self._model, self._known.nodes, outputs[None], self._dt
        needed, correction = self._evidence.efforts(self._task, path)
        spare = model.efforts_along(commands[None], path, dt) - needed
        doubts = model.efforts(path, self._v0, dt, model.draws).reshape(
            len(commands), -1, spare.shape[2]
        )
        # What has been run before is known by its trial, whatever the model's doubt.
        doubts[
            : max((len(x.commands) for x in self._known.trials if x.role != Role.PROBE), default=0)
        ] = 0
        efforts = signals.resample_held(np.vstack([spare, doubts.swapaxes(0, 1)]), nodes)

        response = Response.about(model, path, self._v0, dt, correction, nodes)
        h, impedance = response.dt, response.impedance[0]
        if feedback is not None:
            impedance = impedance + np.append(feedback, 0 * feedback[:1], axis=0)
        if feedback is not None or self._known.plant.command in ("position", "velocity"):
            # A controller keeps the plant stable, whatever the fit says.
            sizes, axes = np.linalg.eigh((impedance + impedance.swapaxes(2, 3)) / 2)
            impedance = axes * np.abs(sizes)[:, :, None] @ axes.swapaxes(2, 3)
        # The stiffness is weighted a little toward the future, to damp what the fit gets wrong.
        stencil = np.array([[0.3, 0.45, 0.25], [0.5 / h, 0, -0.5 / h], np.array([1, -2, 1]) / h**2])
        new, now, old = np.einsum("kl,tkij->ltij", stencil, impedance)
        inverse = np.linalg.pinv(new)
        late = min(round((model.delay + model.lag) / h), nodes - 1)
        lags = np.array([1, 2, late, late + 1])
        a, b = np.zeros((2, 1, nodes, len(inverse[0]), 4, len(inverse[0])))
        a[0, :, :, 0], a[0, :, :, 1] = -inverse @ now, -inverse @ old
        b[0, :, :, 2] = b[0, :, :, 3] = inverse / 2
        forcing = np.zeros((nodes, len(inverse[0]), len(efforts)))
        _core.filters.add_lagged(b[0], lags, np.moveaxis(efforts, 0, 2).copy(), forcing, False)
        if model.redundant:
            mixing = model.mixing_along(path, dt)
            b = b @ signals.interpolate(mixing, np.arange(nodes) * self._known.stride)[:, :, None]
        return Linearisation(lags, a, b, np.moveaxis(forcing, 2, 0), False)
