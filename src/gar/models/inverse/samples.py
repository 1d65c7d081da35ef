"""Records as rows of a regression: cut into pieces, scaled, and filtered on both sides alike."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.models.inverse import mixing
from gar.models.inverse.model import past_dead_zone, retention
from gar.models.inverse.scales import Scales, is_long, rows_each
from gar.settings import SETTINGS
from gar.trials import Record, groups


def _pieces(record: Record, scales: Scales) -> list[Record]:
    """A long record as overlapping pieces, so that each part is weighed by its own fit."""
    if not is_long(record, scales):
        return [record]
    resolution, steps = scales.resolution, len(record.commands)
    size = round(SETTINGS.piece * resolution / record.dt)
    overlap = size // 6
    speeds = np.gradient(signals.smooth(record.movement[None], resolution / record.dt)[0], axis=0)
    firsts = np.linspace(0, steps - size, -(-(steps - overlap) // (size - overlap))).astype(int)
    return [
        dataclasses.replace(
            record,
            commands=record.commands[first : first + size],
            movement=record.movement[first : first + size + 1],
            v0=speeds[first] / record.dt if first else record.v0,
            retry=False,
        )
        for first in firsts
    ]


class _Stack(NamedTuple):
    """Pieces of one timing. Row r is a mean under `window`, from step `first + r * stride`."""

    paths: Array
    v0: Array
    commands: Array
    dt: float
    window: Array
    first: int
    stride: int
    length: int  # rows of each piece
    rows: slice


class Samples:
    """Rows of terms and commands. `owners` and `movements` number each row's piece and movement."""

    def __init__(self, records: Sequence[Record], scales: Scales, closed_loop: bool) -> None:
        self.scales = scales
        pieces: list[Record] = []
        for record in reversed(records):
            parts = _pieces(record, scales)
            pieces[:0] = parts[:: -(-len(parts) // SETTINGS.most_pieces)]
            if len(pieces) >= SETTINGS.most_pieces:
                break
        each = rows_each(len(pieces))
        self._stacks: list[_Stack] = []
        owners, spans = [], []
        places: dict[int, Array] = {}
        for group in groups(pieces):
            width, resolution = scales.smoothing / group.dt, scales.resolution / group.dt
            usual = min(
                -(-group.steps // SETTINGS.rows_each), round(SETTINGS.widest_row * resolution)
            )
            stride = max(round(resolution), usual, -(-group.steps // each))
            stride = max(min(stride, group.steps // 6), 1)
            # The filter and the windows are wrong near the ends, and more so after a moving start.
            v0 = group.stack("v0")
            margins = (
                1.5 * width + (8 * resolution if v0.any() else 0),
                1.5 * width + SETTINGS.end_margin * resolution,
            )
            first, spare = (min(round(margin), group.steps // 4) for margin in margins)
            count = (group.steps - first - spare - 2 * stride + 1) // stride + 1
            window = (stride - np.abs(np.arange(1.0 - stride, stride))) / stride**2
            paths = signals.smooth(group.stack("movement"), width)
            start = self._stacks[-1].rows.stop if self._stacks else 0
            rows = slice(start, start + count * len(v0))
            self._stacks.append(
                _Stack(
                    paths, v0, group.stack("commands"), group.dt, window, first, stride, count, rows
                )
            )
            owners.append(np.repeat(group.indices, count))
            spans.append(np.full(count * len(v0), stride / resolution))
            places |= {k: start + count * i + np.arange(count) for i, k in enumerate(group.indices)}
        self._command_scale = (
            np.max([np.abs(s.commands).max(axis=(0, 1)) for s in self._stacks], axis=0) + 1e-300
        )
        self.n_commands = len(self._command_scale)
        self.owners, self.pieces = np.concatenate(owners), len(pieces)
        # Trials of one movement share their errors, so together they count as one.
        movements = np.cumsum([not piece.retry for piece in pieces])
        self.movements = movements[self.owners]
        # A movement that was given up may have met what no model has, such as a saturated motor.
        solved = (
            np.bincount(
                movements,
                [piece.response is not None or piece.verdict == "solved" for piece in pieces],
            )
            > 0
        )
        logged = np.bincount(movements, [piece.serial for piece in pieces]) > 0
        given_up = logged & ~solved & (np.bincount(movements) >= SETTINGS.given_up) & solved.any()
        self.suspect = given_up[self.movements]
        self.shares = np.bincount(movements)[self.movements] ** (-0.5 * SETTINGS.retry_overlap)
        apart = SETTINGS.closed_loop_samples if closed_loop else SETTINGS.samples_per_error
        self.worth = float(np.minimum(np.concatenate(spans) / apart, 1).mean())
        self.independent = self.worth * float(np.square(self.shares).sum())
        # Rows of a trial, above the same rows of the trial of that movement before it.
        pairs = [
            (places[k], places[k - 1])
            for k in range(1, len(pieces))
            if pieces[k].retry and pieces[k].commands.shape == pieces[k - 1].commands.shape
        ]
        self.retries = np.hstack([np.empty((2, 0), int), *map(np.array, pairs)])

    def __len__(self) -> int:
        return len(self.owners)

    def terms(self, variables: Array, factors: Array) -> Array:
        """(F, rows) values."""
        values = np.empty((len(factors), len(self)))
        variables, factors = used_only(variables, factors)
        for s in self._stacks:
            out = values[:, s.rows].reshape(len(factors), len(s.v0), s.length)
            _core.model.terms(
                s.paths, s.v0, s.dt, variables, factors, s.window, s.first, s.stride, out
            )
        return values

    def transients(self, delay: float, lag: float) -> Array:
        """(rows, K) terms for what still acts of the unknown command from before a piece's start.

        That is taken to depend on the start and on the first command.
        """
        parts = []
        for s in self._stacks:
            step = np.append(0.0, np.ones(s.commands.shape[1]))[None, :, None]
            acting = _core.model.effects(step, delay / s.dt, retention(lag, s.dt))[:, 1:]
            left = self._rows(s, 1 - acting if delay or lag else 0 * acting)
            start = (s.paths[:, 0] - self.scales.centre) / self.scales.span
            causes = np.column_stack(
                [np.ones(len(start)), start, s.commands[:, 0] / self._command_scale]
            )
            parts.append((causes[:, None] * left).reshape(-1, causes.shape[1]))
        return np.vstack(parts)

    def _rows(self, s: _Stack, values: Array) -> Array:
        values = signals.smooth(values, self.scales.smoothing / s.dt)[:, s.first :]
        views = np.lib.stride_tricks.sliding_window_view(values, len(s.window), axis=1)
        return (views[:, :: s.stride][:, : s.length] @ s.window).reshape(-1, values.shape[2])

    def features(self, frame: Array) -> Array:
        """(rows, K) features of the mixing."""
        held = [(s, mixing.features(frame, s.paths, s.dt)) for s in self._stacks]
        return np.vstack([self._rows(s, _core.model.effects(x, 0.0, 0.0)) for s, x in held])

    def commands(
        self, delay: float, lag: float, release: float = 0.0, dead_zone: Array | None = None
    ) -> Array:
        """(rows, m) commands, as they take effect after a delay and a lag."""
        parts = []
        for s in self._stacks:
            sent = s.commands if dead_zone is None else past_dead_zone(s.commands, dead_zone)
            sent = mixing.lingering(sent, retention(release, s.dt))
            acting = _core.model.effects(sent, delay / s.dt, retention(lag, s.dt))
            parts.append(self._rows(s, acting))
        return np.vstack(parts)

    def mean_by_piece(self, values: Array) -> Array:
        return np.bincount(self.owners, values) / np.bincount(self.owners)


def used_only(variables: Array, factors: Array) -> tuple[Array, Array]:
    """The same terms over only the variables that they use."""
    used, places = np.unique(np.append([0], factors), return_inverse=True)
    return variables[used[1:] - 1], places[1:].reshape(factors.shape).astype(np.intc)
