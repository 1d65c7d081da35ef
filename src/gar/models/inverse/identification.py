"""One regression of commands on movement: its rows, their weights, and the model that results."""

import copy
import dataclasses

import numpy as np

from gar._checks import Array
from gar.models.inverse import actuator, chain, mixing
from gar.models.inverse.growth import grow
from gar.models.inverse.model import InverseModel
from gar.models.inverse.regression import Posterior, Pruning, regress
from gar.models.inverse.samples import Samples, used_only
from gar.models.inverse.terms import Family, Term, Vocabulary, factor_table
from gar.plants.description import Description
from gar.settings import SETTINGS
from gar.signals import rms


@dataclasses.dataclass(frozen=True)
class Design:
    terms: list[Term]
    sizes: Array
    values: Array  # (F, rows), over their sizes
    families: Array
    known: Array | None = None  # (F, n) weights, that a fit only adds to


class Identification:
    """Targets are efforts, less the setpoints of a servo, over their typical size."""

    drive: actuator.Actuator
    mixing: Array
    dead_zone: Array
    targets: Array
    transients: Array
    scale: Array
    unshrunk: Array  # the size of the efforts, setpoints included

    def __init__(self, samples: Samples, vocabulary: Vocabulary, plant: Description) -> None:
        self.samples, self.vocabulary = samples, vocabulary
        self.nominal = {"position": Family.POSITION, "velocity": Family.VELOCITY}.get(plant.command)
        coupled = samples.n_commands == vocabulary.n >= SETTINGS.coupled_joints
        self._free = coupled and plant.command == "torque" and not plant.closed_loop
        self._plant = plant
        # Errors grow with a movement's size, so brisk ones must not drown out gentle ones.
        accelerations = self.design(vocabulary.singles(Family.ACCELERATION)).values
        sizes = np.sqrt(samples.mean_by_piece(np.square(accelerations).mean(axis=0)))
        weights = 1 / (sizes + np.sqrt(np.mean(sizes**2)) + 1e-12)[samples.owners]
        self.weights = weights / rms(weights) * np.where(samples.suspect, SETTINGS.suspect, 1)
        self.retry_weights = self.weights[samples.retries[0]]
        self.ages = np.ones(len(samples))

    def design(self, terms: list[Term]) -> Design:
        factors = factor_table(terms)
        sizes = self.vocabulary.sizes[factors].prod(axis=1)
        values = self.samples.terms(self.vocabulary.variables, factors)
        values /= sizes[:, None]
        return Design(terms, sizes, values, self.vocabulary.families(terms))

    def driven_by(self, drive: actuator.Actuator, dead_zone: Array | None = None) -> Identification:
        twin = copy.copy(self)
        twin.drive = drive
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

    def _places(self, design: Design, family: Family) -> list[int]:
        return [design.terms.index(term) for term in self.vocabulary.singles(family)]

    def _origin(self) -> Array | float:
        return self.samples.scales.centre if self.nominal == Family.POSITION else 0.0

    def regress(
        self, design: Design, start: Posterior | None = None, prune: Pruning | None = None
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
        guess = np.zeros((count + extra, self.vocabulary.n))
        if design.known is not None:
            guess[:count] = design.known
        elif (inertia := self._inertia()) is not None:
            places = self._places(design, Family.ACCELERATION)
            guess[places] = inertia.T * design.sizes[places, None] / self.scale
        targets = rows(self.targets.T).T - values.T @ guess
        fit = regress(values, targets, families, worth, independent, start, prune)
        fit = fit._replace(weights=fit.weights + guess)
        leftover = self.transients.T @ fit.weights[count:]
        return fit._replace(weights=fit.weights[:count], draws=fit.draws[:count], leftover=leftover)

    def _inertia(self) -> Array | None:
        """The mass matrix that the forward fit implies, as the prior's mean, where that is sound.

        Probes barely accelerate an arm's heavy directions, so a fit of the commands on the
        accelerations alone takes those for a hundred times lighter than they are.
        """
        mobility = self.drive.mobility
        if not self._free or self.drive.misfit > SETTINGS.rigid_misfit:
            return None
        sizes, axes = np.linalg.eigh((mobility + mobility.T) / 2)
        least = sizes[-1] / SETTINGS.heaviest_inertia
        if sizes[0] <= -least:  # not a mass, or not driven at its joints
            return None
        return axes / np.maximum(sizes, least) @ axes.T

    def misfit(self, posterior: Posterior) -> float:
        return float(np.exp(np.log(np.sqrt(posterior.noise) * self.scale / self._units()).mean()))

    def _units(self) -> Array | float:
        return 1.0 if self.mixing.shape[0] == self.mixing.shape[1] else self.scale

    def grown(self, design: Design, posterior: Posterior) -> list[Term]:
        """Exact terms of the posture, found greedily."""
        # Errors are weighed as accelerations, so that light directions count as heavy ones do.
        rows = self._places(design, Family.ACCELERATION)
        left, sizes, right = np.linalg.svd(posterior.weights[rows].T)
        inertias = np.maximum(sizes / (sizes[0] or 1.0), SETTINGS.lightest_inertia)
        targets = (self.targets - posterior.leftover) @ (right.T / inertias @ left.T).T
        return grow(self.samples, self.vocabulary, targets, self.weights * self.samples.shares)

    def as_chain(self, posterior: Posterior) -> tuple[Identification, Design]:
        """The basic terms, on top of the rigid chain that fits best."""
        n, scales, basic = self.vocabulary.n, self.samples.scales, self.vocabulary.basic()
        kinds = Family.POSITION, Family.VELOCITY, Family.ACCELERATION, Family.DIRECTION
        singles = (self.design(self.vocabulary.singles(kind)) for kind in kinds)
        q, v, a, signs = (design.values.T * design.sizes for design in singles)
        joints, weights = chain.fit_chain(
            np.array([q + scales.centre, v, a]),
            np.dstack([v**0, v, a, signs.reshape(len(v), n, -1)]),
            (self.targets - posterior.leftover) * self.scale,
            self.weights[:, None] / (np.sqrt(posterior.noise) * self.scale),
        )
        twin = copy.copy(self)
        twin.vocabulary = Vocabulary(scales, ["revolute"] * n, joints[:, 0].tolist())
        known = dict.fromkeys(basic, np.zeros(n))
        known |= chain.products(joints, weights, twin.vocabulary, self.scale)
        design = twin.design(list(known))
        design.families[len(basic) :] = -1
        return twin, dataclasses.replace(design, known=np.array([*known.values()]))

    def _residual(self, design: Design, posterior: Posterior) -> Array:
        return self.targets - posterior.leftover - design.values.T @ posterior.weights

    def keep_current(self, current: Array) -> None:
        """Let the other rows only fill what the `current` ones leave open."""
        self.ages = np.where(current, 1.0, np.sqrt(SETTINGS.old_weight))
        self.weights = self.weights * self.ages
        self.retry_weights = self.retry_weights * self.ages[self.samples.retries[0]]

    def reweigh(self, design: Design, posterior: Posterior) -> None:
        """Trust each piece, and each difference, as far as the fit explains it."""
        samples = self.samples
        residual = self._residual(design, posterior) / np.sqrt(posterior.noise)
        later, earlier = samples.retries
        changes = np.square(residual[later] - residual[earlier]).mean(axis=1)
        power = samples.mean_by_piece(np.square(residual).mean(axis=1))
        current = samples.mean_by_piece(self.ages) == 1
        sound = current & (samples.mean_by_piece(samples.suspect) == 0)
        sent = samples.mean_by_piece(np.square(self.targets).mean(axis=1))
        sound &= sent >= SETTINGS.quiet**2 * np.quantile(sent[current], 0.9)
        usual = np.median(power[sound if sound.any() else current]) + 1e-12
        self.weights = self.ages * np.sqrt(2 * usual / (power + usual))[samples.owners]
        owners = samples.owners[later]
        power = np.bincount(owners, changes)[owners] / np.bincount(owners)[owners]
        floor = SETTINGS.retry_weight**2 * usual
        self.retry_weights = self.ages[later] * np.sqrt(usual / (power + floor))

    def model(self, design: Design, posterior: Posterior) -> InverseModel:
        vocabulary, scales, plant = self.vocabulary, self.samples.scales, self._plant
        units = self.scale / design.sizes[:, None]
        weights, draws = posterior.weights * units, posterior.draws * units[:, None]
        if self.nominal is not None:
            weights[design.terms.index(())] += self._origin()
            weights[self._places(design, self.nominal)] += np.eye(vocabulary.n)
        kept = np.count_nonzero(weights, axis=1) > 0
        kept[0] |= not kept.any()  # the constant, so that the model of no commands has a term
        recent = self.ages == 1
        if not self.samples.suspect[recent].all():
            recent &= ~self.samples.suspect
        residual = self._residual(design, posterior)[recent]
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
            plant.command == "position"
            or (plant.gravity != "none" and bool(holding > SETTINGS.holding_share)),
            np.hstack(
                [scales.acceleration, scales.speed, 0.2 * scales.span, 0.8 * ones, self.scale, 1]
            ),
            len(np.unique(self.samples.movements[recent])),
        )
