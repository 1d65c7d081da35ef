"""Which model takes the next step: the one that best foresaw trials that it had not yet seen."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gar import signals
from gar.models import forward, inverse
from gar.models.protocol import Experience, Model
from gar.settings import SETTINGS
from gar.trials import Record

# Each gives None for a plant that it cannot describe. Of equals, the first is chosen.
MODELS: dict[str, Callable[[Experience], Model | None]] = {
    "inverse": inverse.fit,
    "linear": forward.fit,
    "curved": functools.partial(forward.fit, products="u"),
    "nonlinear": functools.partial(forward.fit, products="uyv"),
    "unhinted": functools.partial(forward.fit, hinted=False),
}
INCUMBENT = "inverse"  # of a log whose trials were never foreseen, as after training in blocks


def losses(log: Sequence[Record]) -> dict[str, float]:
    """For each model, a fading sum of the logarithms of its misses over the least.

    A model that sat a trial out only has its loss fade, and so is soon tried again.
    """
    scored = [record.misses for record in log if record.misses]
    asleep = SETTINGS.dormant_loss / SETTINGS.loss_memory if log and not log[0].misses else 0.0
    asleep *= sum(record.response is not None and not record.misses for record in log[:99]) > 1
    totals = {name: asleep * (name != INCUMBENT) for name in MODELS}
    for misses in scored[-SETTINGS.logged_misses :]:
        least = min(misses.values()) + SETTINGS.negligible_miss
        for name, loss in totals.items():
            ratio = (misses[name] + SETTINGS.negligible_miss) / least if name in misses else 1
            totals[name] = SETTINGS.loss_memory * loss + min(np.log(ratio), SETTINGS.worst_loss)
    totals[INCUMBENT] -= SETTINGS.incumbency
    return totals


def serves(name: str, log: Sequence[Record]) -> bool:
    """Whether a model has lately missed by little, or not by far more than the best."""
    totals = losses(log)
    misses = [record.misses[name] for record in log if name in record.misses][-3:]
    near = totals[name] <= min(totals.values()) + SETTINGS.batch_lead
    return near or bool(misses and np.median(misses) < SETTINGS.clear_error)


class Contest:
    """The models of one experience. Each is fitted only when it is needed."""

    def __init__(self, experience: Experience, log: Sequence[Record]) -> None:
        self._experience, self._losses = experience, losses(log)
        self._last = next((record.misses for record in reversed(log) if record.misses), None)
        self._fit = functools.cache(lambda name: MODELS[name](experience))

    def _awake(self) -> list[str]:
        names = sorted(self._losses, key=self._losses.__getitem__)
        leader = next(name for name in names if self._fit(name))
        most = self._losses[leader] + SETTINGS.dormant_loss
        return [name for name in names if self._losses[name] <= most and self._fit(name)]

    def ranked(self) -> Iterator[tuple[str, Model]]:
        """From the best. Only a model that foresaw the latest trial may lead."""
        names = sorted((k for k in MODELS if k in (self._last or ())), key=self._losses.__getitem__)
        if not any(map(self._fit, names)):
            names = self._awake()
            if len(names) > 1 and self._experience.log:
                # With no trial foreseen yet only the fit can speak, which flatters many terms.
                misses = self.misses(self._experience.log[-1])
                doubt = dict(zip(MODELS, SETTINGS.first_doubts, strict=False))
                if self._experience.plant.command == "torque":  # a mass is what it describes best
                    doubt[INCUMBENT] *= SETTINGS.first_doubts[0] ** 3
                names.sort(key=lambda k: (misses.get(k, 0) + SETTINGS.negligible_miss) * doubt.get(k, 1e6))
        return ((name, model) for name in names if (model := self._fit(name)))

    def misses(self, trial: Record) -> dict[str, float]:
        """By how many tolerances each model that is in the running misses a trial."""
        errors = {name: self._fit(name).miss(trial) for name in self._awake()}
        tolerances = self._experience.tolerances
        return {k: float(signals.rms(x / tolerances)) for k, x in errors.items() if len(x)}
