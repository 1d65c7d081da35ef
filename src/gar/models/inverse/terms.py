"""The terms that a plant's inverse may have, in groups that share a prior."""

import enum
import itertools
from collections.abc import Sequence

import numpy as np

from gar._checks import Array
from gar.models.inverse.model import Kind
from gar.models.inverse.scales import Scales
from gar.settings import SETTINGS

Term = tuple[int, ...]  # the sorted variables of a product
_COUPLED_PAIRS = 64  # of joints, whose products are fitted: the time grows as the cube of this


class Family(enum.IntEnum):
    """Terms whose weights are expected to be of one size."""

    CONSTANT = 0
    POSITION = enum.auto()
    VELOCITY = enum.auto()
    ACCELERATION = enum.auto()
    # These only act on the joint that they are of.
    TRAVEL = enum.auto()
    DIRECTION = enum.auto()
    ASYMMETRY = enum.auto()
    HYSTERESIS = enum.auto()
    MEMORY = enum.auto()
    NARROW = enum.auto()
    WIDE = enum.auto()
    # These act on every joint.
    OTHER_POSITION = enum.auto()
    OTHER_VELOCITY = enum.auto()
    OTHER_ACCELERATION = enum.auto()
    BEND = enum.auto()  # products of the joints' departures from their centres: gravity, springs
    CUBIC = enum.auto()
    CORIOLIS = enum.auto()  # products of two speeds
    INERTIA = enum.auto()  # accelerations times a bend
    CURVED_INERTIA = enum.auto()  # times its square
    POSTURE = enum.auto()  # whatever has a sine or cosine as a factor
    TRANSIENT = enum.auto()  # of a recording's start: fitted, and then left out


_PRODUCTS = {  # by the first family among a term's factors, and their number
    (Family.BEND, 2): Family.BEND,
    (Family.BEND, 3): Family.CUBIC,
    (Family.VELOCITY, 2): Family.CORIOLIS,
    (Family.ACCELERATION, 2): Family.INERTIA,
    (Family.ACCELERATION, 3): Family.CURVED_INERTIA,
}


class Vocabulary:
    """The variables of a plant. Number 0 is the constant, and `sizes` holds each one's scale."""

    def __init__(
        self, scales: Scales, joint_types: Sequence[str], zeros: Sequence[float] = ()
    ) -> None:
        self.n = len(scales.span)
        self._rows: list[tuple[float, ...]] = []
        self._families, self.sizes = [Family.CONSTANT], np.ones(1)
        unit = scales.resolution
        for j, (centre, span, speed, acceleration) in enumerate(zip(*scales[:4], strict=True)):
            # Sines and cosines are a bounded basis for any smooth function of position. They are
            # exact for a revolute joint, and as good as any where the range suits radians.
            angular = joint_types[j] == "revolute" if joint_types else 0.3 < span < 7
            frequency, zero = (1.0, zeros[j] if zeros else 0) if angular else (1.5 / span, centre)
            self._add(Family.POSTURE, 1, Kind.COS, j, frequency, zero)
            self._add(Family.POSTURE, 1, Kind.SIN, j, frequency, zero)
            self._add(Family.BEND, min(0.3 * span * frequency, 0.7), Kind.SIN, j, frequency, centre)
            self._add(Family.POSITION, 0.3 * span, Kind.POSITION, j, 0, centre)
            self._add(Family.VELOCITY, speed, Kind.VELOCITY, j)
            self._add(Family.ACCELERATION, acceleration, Kind.ACCELERATION, j)
            self._add(Family.TRAVEL, 0.3 * span, Kind.TRAVEL, j)
            self._add(Family.ASYMMETRY, speed, Kind.SPEED, j)
            for corner, later in itertools.product(SETTINGS.direction_corners, (0, 2 * unit)):
                self._add(Family.DIRECTION, 1, Kind.DIRECTION, j, corner * speed, later)
            for travel in SETTINGS.hysteresis_travels:
                self._add(Family.HYSTERESIS, 1, Kind.HYSTERESIS, j, travel * span)
            for memory in SETTINGS.memories:
                self._add(Family.MEMORY, speed, Kind.MEMORY, j, memory * unit)
            for later in SETTINGS.narrow_windows:
                self._add(Family.NARROW, acceleration, Kind.WINDOW, j, unit, later * unit)
            for later in SETTINGS.wide_windows:
                self._add(
                    Family.WIDE, acceleration, Kind.WINDOW, j, SETTINGS.wide * unit, later * unit
                )
        self.variables = np.array(self._rows)

    def _add(
        self, family: Family, scale: float, kind: int, j: int, size: float = 0, offset: float = 0
    ) -> None:
        self._rows.append((kind, j, size, offset))
        self._families.append(family)
        self.sizes = np.append(self.sizes, scale)

    def of(self, *families: Family) -> list[int]:
        return [k for k, family in enumerate(self._families) if family in families]

    def singles(self, *families: Family) -> list[Term]:
        return [(k,) if k else () for k in self.of(*families)]

    def basic(self) -> list[Term]:
        """Each variable alone."""
        return self.singles(*(family for family in Family if family < Family.BEND))

    def products(self) -> list[Term]:
        """The first terms of the series of any arm's dynamics about its centre."""
        bends, accelerations = self.of(Family.BEND), self.of(Family.ACCELERATION)
        products = [
            *itertools.combinations_with_replacement(bends, 2),
            *((bend,) * 3 for bend in bends),
            *itertools.combinations_with_replacement(self.of(Family.VELOCITY), 2),
            *itertools.product(bends, accelerations),
            *((bend, bend, a) for bend, a in itertools.product(bends, accelerations)),
        ]
        return [tuple(sorted(term)) for term in products if self._neighbours(term).any()]

    def _neighbours(self, term: Term) -> Array:
        """(n,): the joints near all those of a product. Of a few joints, that is every one."""
        joints = self.variables[np.subtract(term, 1), 1]
        gaps = np.abs(np.arange(self.n)[:, None] - joints).max(axis=1)
        return gaps < max(_COUPLED_PAIRS // self.n, 1)

    def chain(self) -> list[Term]:
        """Every term of a short planar chain, which leaves no room for a greedy wrong turn."""
        if self.n > SETTINGS.short_chain:
            return []
        postures = self.of(Family.POSTURE)
        joints = [
            [(), (cos,), (sin,)] for cos, sin in zip(postures[::2], postures[1::2], strict=True)
        ]
        speeds = itertools.combinations_with_replacement(self.of(Family.VELOCITY), 2)
        motions = [*self.singles(Family.ACCELERATION), *speeds]
        # No inertia depends on the first joint.
        choices = [*itertools.product(*joints), *itertools.product(motions, *joints[1:])]
        terms = (tuple(sorted(itertools.chain(*factors))) for factors in choices)
        return [term for term in terms if {*term} & {*postures}]

    def families(self, terms: Sequence[Term]) -> Array:
        """(F, n): each term's family in the model of each joint, or -1 where it has no part."""
        table = np.empty((len(terms), self.n), int)
        for row, term in zip(table, terms, strict=True):
            kinds = [self._families[k] for k in term or (0,)]
            if Family.POSTURE in kinds or not term:
                row[:] = max(kinds)
            elif len(term) == 1:
                shared = kinds[0] <= Family.ACCELERATION
                row[:] = kinds[0] + Family.OTHER_POSITION - Family.POSITION if shared else -1
                row[int(self.variables[term[0] - 1, 1])] = kinds[0]
            else:
                row[:] = np.where(self._neighbours(term), _PRODUCTS[min(kinds), len(term)], -1)
        return table


def factor_table(terms: Sequence[Term]) -> Array:
    table = np.zeros((len(terms), max([1, *map(len, terms)])), np.intc)
    for row, term in zip(table, terms, strict=True):
        row[: len(term)] = term
    return table
