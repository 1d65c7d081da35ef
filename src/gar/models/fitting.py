"""From a log of trials to an inverse model. No parameter of the plant is read."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from gar._checks import Array
from gar.models import actuator, mixing, settings
from gar.models.growth import grow
from gar.models.inverse import InverseModel
from gar.models.regression import Posterior, Pruning, few_terms, regress, useful_families
from gar.models.samples import (
    Samples,
    Scales,
    has_raw_log,
    informative,
    measure,
    used_only,
    within_rows,
)
from gar.models.terms import Family, Term, Vocabulary, factor_table
from gar.plants.description import Description
from gar.signals import rms
from gar.trials import Record

_BETTER = 0.6  # the share of the error that a slower actuator may leave, to be chosen
_HOLDS = 0.05  # of the efforts, that posture alone must need to count


def fit(
    records: Sequence[Record], plant: Description, wanted: Sequence[Record] = ()
) -> InverseModel:
    """Regress what was sent on the movement that followed. `wanted` movements widen the priors."""
    records = informative(records[-settings.MOST_PIECES :])
    scales = measure(records, wanted)
    if not has_raw_log(records, scales):
        return _fit(records, plant, within_rows(records, scales), raw=False)
    model = _fit(records, plant, scales, raw=True)
    # A log's noise is seldom white, as when its clock jitters, so its fit is the better judge.
    most = settings.MOST_SMOOTHING * np.median(scales.speed / scales.acceleration)
    while (width := max(2 * model.smoothing, scales.resolution)) < most:
        wider = scales._replace(smoothing=width, resolution=max(scales.resolution, 0.7 * width))
        rival = _fit(records, plant, wider, raw=True)
        if rival.error > settings.SMOOTHING_GAIN * model.error:
            break
        model = rival
    return model


def _fit(records: Sequence[Record], plant: Description, scales: Scales, raw: bool) -> InverseModel:
    samples = Samples(records, scales, plant.closed_loop)
    vocabulary = Vocabulary(scales, plant.joint_types)
    problem = _Problem(samples, vocabulary, plant.command)
    basic = problem.design(vocabulary.basic() + vocabulary.products())
    attempts = []
    for drive in actuator.candidates(samples, vocabulary, problem.weights):
        rival = problem.driven_by(drive)
        attempts.append((rival, rival.regress(basic)))
    problem, posterior = attempts[0]
    slow, slow_posterior = attempts[-1]
    # Rows from before a command takes effect fit trivially, which flatters a long delay.
    reached = 1 - slow.transients[0].mean()
    if slow.misfit(slow_posterior) < _BETTER * reached**2 * problem.misfit(posterior):
        problem, posterior = slow, slow_posterior

    if plant.command in ("signal", "velocity") and plant.n_commands == plant.n_joints:
        problem, posterior = _with_dead_zone(problem, basic, posterior)
    problem.weights = problem.weights * _since_change(problem, basic, posterior)
    design, posterior = basic, problem.regress(basic, posterior)
    if plant.closed_loop:
        # On a stage that rings, terms of posture would stand in for the ringing, and mislead.
        plain = problem.design(vocabulary.basic())
        rival = problem.regress(plain, posterior)
        needed = settings.POSTURE_GAIN[vocabulary.n > 1]
        if problem.misfit(posterior) > needed * problem.misfit(rival):
            design, posterior = plain, rival
    products = (raw and vocabulary.chain()) or problem.grown(design, posterior)
    exact = problem.design(list(dict.fromkeys(vocabulary.basic() + products)))
    rival = problem.regress(exact, posterior)
    # Greedy choice flatters its own fit, so it must do far better than the series, unless it is
    # about to be pruned hard.
    if problem.misfit(rival) < (1 if raw else settings.GROWN_GAIN) * problem.misfit(posterior):
        design, posterior = exact, rival
    problem.reweigh(design, posterior)
    pruning = useful_families if samples.pieces >= settings.PRUNING_RECORDS else None
    posterior = problem.regress(design, posterior, few_terms if raw else pruning)
    return problem.model(design, posterior, plant)


@dataclasses.dataclass(frozen=True)
class _Design:
    terms: list[Term]
    sizes: Array
    values: Array  # (F, rows), over their sizes
    families: Array


class _Problem:
    """Targets are efforts, less the setpoints of a servo, over their typical size."""

    drive: actuator.Actuator
    mixing: Array
    dead_zone: Array
    targets: Array
    transients: Array
    scale: Array
    unshrunk: Array  # the size of the efforts, setpoints included

    def __init__(self, samples: Samples, vocabulary: Vocabulary, command: str) -> None:
        self.samples, self.vocabulary = samples, vocabulary
        self.nominal = {"position": Family.POSITION, "velocity": Family.VELOCITY}.get(command)
        # Errors grow with a movement's size, so brisk ones must not drown out gentle ones.
        accelerations = self.design(vocabulary.singles(Family.ACCELERATION)).values
        sizes = np.sqrt(samples.mean_by_piece(np.square(accelerations).mean(axis=0)))
        weights = 1 / (sizes + np.sqrt(np.mean(sizes**2)) + 1e-12)[samples.owners]
        self.weights = weights / rms(weights) * np.where(samples.suspect, settings.SUSPECT, 1)
        self.retry_weights = self.weights[samples.retries[0]]
        self.ages = np.ones(len(samples))

    def design(self, terms: list[Term]) -> _Design:
        factors = factor_table(terms)
        sizes = self.vocabulary.sizes[factors].prod(axis=1)
        values = self.samples.terms(self.vocabulary.variables, factors)
        values /= sizes[:, None]
        return _Design(terms, sizes, values, self.vocabulary.families(terms))

    def driven_by(self, drive: actuator.Actuator, dead_zone: Array | None = None) -> _Problem:
        twin = object.__new__(_Problem)
        vars(twin).update(vars(self), drive=drive)
        efforts = self.samples.commands(drive.delay, drive.lag, drive.release, dead_zone)
        n, m = drive.mobility.shape
        twin.dead_zone = np.zeros(n) if dead_zone is None else dead_zone
        twin.mixing = np.eye(n) if n == m else drive.mobility
        if n < m:
            values = self.samples.features(drive.frame)
            efforts = (mixing.matrices(drive.mobility, drive.slopes, values) @ efforts[..., None])[
                ..., 0
            ]
        twin.unshrunk = rms(efforts, 0)
        if self.nominal is not None:
            own = self.design(self.vocabulary.singles(self.nominal))
            efforts -= own.values.T * own.sizes + self._origin()
        scale = rms(efforts, 0)
        twin.scale = np.maximum(scale, 1e-3 * scale.max() or 1.0)
        twin.targets = efforts / twin.scale
        twin.transients = self.samples.transients(drive.delay, drive.lag).T
        return twin

    def _origin(self) -> Array | float:
        return self.samples.scales.centre if self.nominal == Family.POSITION else 0.0

    def regress(
        self, design: _Design, start: Posterior | None = None, prune: Pruning | None = None
    ) -> Posterior:
        """On every row, and on the differences between trials of one movement.

        What the terms cannot explain is alike in both trials, so their difference shows best how
        the plant answers a change, which is what a learning step depends on.
        """
        later, earlier = self.samples.retries

        def rows(values: Array) -> Array:
            changes = (values[:, later] - values[:, earlier]) * self.retry_weights
            return np.hstack([values * (self.weights * self.samples.shares), changes])

        worth = self.samples.worth
        independent = self.samples.independent + worth * len(later)
        count, extra = len(design.terms), len(self.transients)
        families = np.vstack(
            [design.families, np.full((extra, self.vocabulary.n), Family.TRANSIENT)]
        )
        values = rows(np.vstack([design.values, self.transients]))
        fit = regress(values, rows(self.targets.T).T, families, worth, independent, start, prune)
        leftover = self.transients.T @ fit.weights[count:]
        return fit._replace(weights=fit.weights[:count], draws=fit.draws[:count], leftover=leftover)

    def misfit(self, posterior: Posterior) -> float:
        return float(np.exp(np.log(np.sqrt(posterior.noise) * self.scale / self._units()).mean()))

    def _units(self) -> Array | float:
        return 1.0 if self.mixing.shape[0] == self.mixing.shape[1] else self.scale

    def grown(self, design: _Design, posterior: Posterior) -> list[Term]:
        """Exact terms of the posture, found greedily."""
        # Errors are weighed as accelerations, so that light directions count as heavy ones do.
        rows = [design.terms.index(t) for t in self.vocabulary.singles(Family.ACCELERATION)]
        left, sizes, right = np.linalg.svd(posterior.weights[rows].T)
        inertias = np.maximum(sizes / (sizes[0] or 1.0), settings.LIGHTEST_INERTIA)
        targets = (self.targets - posterior.leftover) @ (right.T / inertias @ left.T).T
        return grow(self.samples, self.vocabulary, targets, self.weights * self.samples.shares)

    def residual_power(self, design: _Design, posterior: Posterior) -> tuple[Array, Array]:
        residual = (
            self.targets - posterior.leftover - design.values.T @ posterior.weights
        ) / np.sqrt(posterior.noise)
        later, earlier = self.samples.retries
        return np.square(residual).mean(axis=1), np.square(
            residual[later] - residual[earlier]
        ).mean(axis=1)

    def reweigh(self, design: _Design, posterior: Posterior) -> None:
        """Trust each piece, and each difference, as far as the fit explains it."""
        samples = self.samples
        rows, changes = self.residual_power(design, posterior)
        power = samples.mean_by_piece(rows)
        current = samples.mean_by_piece(self.ages) == 1
        sound = current & (samples.mean_by_piece(samples.suspect) == 0)
        sent = samples.mean_by_piece(np.square(self.targets).mean(axis=1))
        sound &= sent >= settings.QUIET**2 * np.quantile(sent[current], 0.9)
        usual = np.median(power[sound if sound.any() else current]) + 1e-12
        self.weights = self.ages * np.sqrt(2 * usual / (power + usual))[samples.owners]
        owners = samples.owners[samples.retries[0]]
        power = np.bincount(owners, changes)[owners] / np.bincount(owners)[owners]
        floor = settings.RETRY_WEIGHT**2 * usual
        self.retry_weights = self.ages[samples.retries[0]] * np.sqrt(usual / (power + floor))

    def model(self, design: _Design, posterior: Posterior, plant: Description) -> InverseModel:
        vocabulary, scales = self.vocabulary, self.samples.scales
        units = self.scale / design.sizes[:, None]
        weights, draws = posterior.weights * units, posterior.draws * units[:, None]
        if self.nominal is not None:
            weights[design.terms.index(())] += self._origin()
            weights[[design.terms.index(t) for t in vocabulary.singles(self.nominal)]] += np.eye(
                vocabulary.n
            )
        kept = weights.any(axis=1)
        kept[0] |= not kept.any()  # the constant, so that the model of no commands has a term
        recent = self.ages == 1
        if not self.samples.suspect[recent].all():
            recent &= ~self.samples.suspect
        residual = (self.targets - posterior.leftover - design.values.T @ posterior.weights)[recent]
        still = {0, *vocabulary.of(Family.POSITION, Family.BEND, Family.POSTURE)}
        static = np.array([still.issuperset(term) for term in design.terms])
        holding = rms(design.values[static].T[recent] @ posterior.weights[static])
        ones = np.ones(vocabulary.n)
        return InverseModel(
            *used_only(vocabulary.variables, factor_table(design.terms)[kept]),
            np.ascontiguousarray(weights[kept]),
            draws[kept].reshape(kept.sum(), -1),
            self.mixing,
            self.drive.slopes,
            self.drive.frame,
            self.drive.release,
            self.dead_zone,
            self.drive.delay,
            self.drive.lag,
            scales.smoothing,
            float(rms(residual) / (rms(self.targets[recent]) + 1e-300)),
            plant.command == "position" or (plant.gravity != "none" and bool(holding > _HOLDS)),
            np.hstack(
                [scales.acceleration, scales.speed, 0.2 * scales.span, 0.8 * ones, self.scale, 1]
            ),
            len(np.unique(self.samples.movements[recent])),
        )


def _with_dead_zone(
    problem: _Problem, design: _Design, posterior: Posterior
) -> tuple[_Problem, Posterior]:
    """The fit under a dead zone of the commands, such as a valve's overlap, if one explains more."""
    commands = problem.samples.commands(0.0, 0.0)
    sizes, fits = rms(commands, 0), {0.0: (problem, posterior)}
    if not ((commands.min(axis=0) < -0.2 * sizes) & (commands.max(axis=0) > 0.2 * sizes)).any():
        return problem, posterior

    def misfit(share: float) -> float:
        if share not in fits:
            rival = problem.driven_by(problem.drive, share * sizes)
            fits[share] = rival, rival.regress(design, posterior)
        # A dead zone shrinks the targets, and so their errors, whether or not it is there.
        return fits[share][0].misfit(fits[share][1]) / float(rms(fits[share][0].unshrunk))

    best = min(settings.DEAD_ZONES, key=misfit)
    if misfit(best) < misfit(0.0):
        best = min((best, 0.75 * best, 1.3 * best), key=misfit)
    return fits[best if misfit(best) < settings.DEAD_ZONE_GAIN * misfit(0.0) else 0.0]


def _since_change(problem: _Problem, design: _Design, posterior: Posterior) -> Array:
    """Row weights that all but drop what came before the plant's last clear change.

    A change shows as a step in the ratio of the efforts sent to those that the fit expects. A piece
    with little of either, such as an idle one, has little say.
    """
    samples = problem.samples
    fitted = design.values.T @ posterior.weights
    sent, expected = (
        np.transpose([samples.mean_by_piece(column**2) for column in values.T])
        for values in (problem.targets, fitted)
    )
    balance = (sent - expected) / (sent + expected + 0.1 * sent.mean(axis=0) + 1e-300)
    sound, start = np.flatnonzero(samples.mean_by_piece(samples.suspect) == 0), 0
    while split := _last_step(balance[sound[start:]]):
        start += split
    current = samples.owners >= (start and sound[start])
    # Until the changed plant can be fitted by itself, the old one is the better model of it.
    fewest = settings.MOVEMENTS_PER_JOINT * (problem.vocabulary.n - 1)
    if start and len(np.unique(samples.movements[current])) < fewest:
        old = len(np.unique(samples.movements[~current]))
        current = ~current if old >= fewest else current
    problem.ages = np.where(current, 1.0, np.sqrt(settings.OLD_WEIGHT))
    problem.retry_weights = problem.retry_weights * problem.ages[samples.retries[0]]
    return problem.ages


def _last_step(balance: Array) -> int:
    """Where (P, n) values step to another level, or zero.

    Ever shorter stretches up to the newest are tried, since a change and its undoing cancel in a
    long one.
    """
    count = len(balance)
    while count >= settings.FEWEST_COMPARED:
        recent = balance[-count:] - balance[-count:].mean(axis=0)
        before = np.arange(1, count)[:, None]
        between = np.cumsum(recent, axis=0)[:-1] ** 2 * count / (before * (count - before))
        within = ((recent**2).sum(axis=0) - between) / (count - 2) + settings.LEAST_SCATTER**2
        # Two are too few to tell a change from an unusual movement.
        evidence = (between / within).max(axis=1)[:-2] * (before[:-2, 0] > 2)
        if evidence.max() >= settings.CHANGE_EVIDENCE:
            return len(balance) - count + 1 + int(evidence.argmax())
        count //= 2
    return 0
