"""What a library's own torques and movements say about its plant. No plant parameter is read."""

from __future__ import annotations

import dataclasses
import functools

import numpy as np

from gar._checks import Array
from gar.library import Library
from gar.solvers.actuator import Actuator
from gar.solvers.regression import RoughFit, regress
from gar.solvers.samples import Sampler, Samples
from gar.solvers.torque_model import Kind, Term, TorqueModel, linearise, variable

_MOVES = (0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, -1), (-1, 1)


@dataclasses.dataclass(frozen=True)
class Fit:
    """What a library says about its plant."""

    model: TorqueModel
    actuator: Actuator
    error: float  # relative to the torques
    holds: bool  # whether there may be gravity, and posture alone needs much torque
    impedance: Array  # (3, n, n): the mean stiffness, damping and mass
    torque_scale: Array  # (n,)
    feature_scale: Array  # typical sizes of the features in _core/correction.pyx

    @property
    def doubt(self) -> float:
        """From 0 to 1: how little the model can be trusted away from its data."""
        return min(100 * self.error, 1.0) + 0.01


def identify(library: Library) -> Fit:
    return library.derived("fit", lambda: _identify(library))


def holding_model(library: Library) -> TorqueModel | None:
    """The fitted model, if the plant needs torque to stay still."""
    if library.gravity == "none":
        return None
    fit = identify(library)
    return fit.model if fit.holds else None


def _identify(library: Library) -> Fit:
    n, sampler = library.n_joints, Sampler(library)
    samples = sampler(Actuator())
    scale = _rms(samples.torques, (0, 1))
    scale = np.maximum(scale, max(1e-3 * scale.max(), 1e-30))
    rough = RoughFit(samples)
    inertia = well_conditioned(rough.inertia(samples.torques), scale)
    fit = functools.partial(regress, inertia=inertia, joint_types=library.joint_types)
    model, actuator = TorqueModel.of(*fit(samples)), Actuator()
    if (slow := _find_actuator(sampler, rough, library.dt or 0.0)) != actuator:
        late = sampler(slow)
        rival = TorqueModel.of(*fit(late))
        if _error(rival, late, scale) < 0.7 * _error(model, samples, scale):
            model, actuator, samples = rival, slow, late
    changed = _change_point(model(samples.states, samples.q0), samples.torques)
    old, new = samples[:changed], samples[changed:]
    if changed and len(new) > len(old):
        model = TorqueModel.of(*fit(new))
    elif changed:
        # A few new primitives cannot describe a plant, but they can describe a change to it.
        terms, weights = fit(old)
        left = new.torques - TorqueModel.of(terms, weights)(new.states, new.q0)
        more_terms, more_weights = fit(dataclasses.replace(new, torques=left))
        model = TorqueModel.of(terms + more_terms, np.vstack([weights, more_weights]))

    at_rest = new.states * np.array([1.0, 0, 0])[:, None, None, None]
    recent = new[-32:]
    kinds = Kind.ACCELERATION, Kind.VELOCITY, Kind.TRAVEL, Kind.DIRECTION
    adjustable: list[Term] = [*((variable(kind, j, n),) for kind in kinds for j in range(n)), ()]
    return Fit(
        model,
        actuator,
        _error(model, new, scale),
        library.gravity != "none" and bool(_rms(model(at_rest, new.q0) / scale, None) > 0.05),
        linearise(model, recent.states[:, :, ::4], recent.q0).mean(axis=(1, 2)),
        scale,
        np.append(_rms(samples.terms(adjustable), 1) + 1e-3, scale),
    )


def _rms(values: Array, axis: int | tuple[int, ...] | None) -> Array:
    return np.sqrt(np.mean(values**2, axis))


def _error(model: TorqueModel, samples: Samples, scale: Array) -> float:
    return float(_rms((model(samples.states, samples.q0) - samples.torques) / scale, None))


def well_conditioned(inertia: Array, torque_scale: Array) -> Array:
    """The nearest mass matrix that can safely be inverted."""
    left, sizes, right = np.linalg.svd(inertia / torque_scale[:, None])
    sizes = np.maximum(sizes, max(1e-3 * sizes[0], 1e-30))
    return torque_scale[:, None] * (left * sizes @ right)


def _find_actuator(sampler: Sampler, rough: RoughFit, dt: float) -> Actuator:
    """A candidate delay and lag, by descent in whole and half steps."""

    @functools.cache
    def misfit(steps: tuple[float, float]) -> float:
        return rough.misfit(sampler(Actuator(steps[0] * dt, steps[1] * dt)).torques)

    best = min(((float(delay), 0.0) for delay in range(0, 16, 2)), key=misfit)
    for stride in 2, 1, 0.5:
        for _ in range(20):
            moves = [(best[0] + stride * i, best[1] + stride * j) for i, j in _MOVES]
            found = min((move for move in moves if min(move) >= 0), key=misfit)
            if found == best:
                break
            best = found
    clear = misfit(best) < 0.95 * misfit((0.0, 0.0))
    return Actuator(best[0] * dt, best[1] * dt) if clear else Actuator()


def _change_point(predicted: Array, torques: Array) -> int:
    """The first primitive learned since the plant last changed clearly, or zero."""
    wanted, given = np.square(torques).sum(axis=1), np.square(predicted).sum(axis=1)
    balance = (wanted - given) / (wanted + given + 1e-300)
    start = 0
    while len(balance) - start >= 8:
        recent = balance[start:] - balance[start:].mean(axis=0)
        count = len(recent)
        before = np.arange(1, count)[:, None]
        between = np.cumsum(recent, axis=0)[:-1] ** 2 * count / (before * (count - before))
        within = ((recent**2).sum(axis=0) - between) / (count - 2) + 0.01**2
        # The newest two are too few to tell a change from an unusual movement.
        evidence = (between / within).max(axis=1)[:-2]
        if evidence.max() < 50:
            break
        start += 1 + int(evidence.argmax())
    return start
