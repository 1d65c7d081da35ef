"""Which model takes the next step: the one that best foresaw trials that it had not yet seen."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gar import signals
from gar._checks import Array
from gar.models import forward, inverse
from gar.models.protocol import Experience, Model
from gar.settings import SETTINGS
from gar.trials import Record


def _given(known: Experience) -> Model | None:
    """A fit to the user's approximate plant. Only the task's own trials correct it."""
    if known.prior is None:
        return None
    rehearsed = dataclasses.replace(known, **known.prior._asdict(), stored=None)
    return inverse.fit(rehearsed) or forward.fit(rehearsed, "uyv")


# Each gives None for a plant that it cannot describe. Of equals, the first is chosen.
MODELS: dict[str, Callable[[Experience], Model | None]] = {
    "given": _given,
    "inverse": inverse.fit,
    "linear": forward.fit,
    "curved": functools.partial(forward.fit, products="u"),
    "nonlinear": functools.partial(forward.fit, products="uyv"),
    "unhinted": functools.partial(forward.fit, hinted=False),
}
_INCUMBENTS = "given", "inverse"  # which need not invert what they predict


def losses(log: Sequence[Record]) -> dict[str, float]:
    """For each model, a fading sum of the logarithms of its misses over the least.

    A model that sat a trial out only has its loss fade, and so is soon tried again. After training
    in blocks, where no trial is foreseen, all but the incumbents begin by sitting out.
    """
    trained = sum(record.response is not None and not record.misses for record in log) > 1
    start = trained * SETTINGS.dormant_loss / SETTINGS.loss_memory
    totals = {name: start * (name not in _INCUMBENTS) for name in MODELS}
    for misses in [record.misses for record in log if record.misses][-SETTINGS.recent_trials :]:
        least = min(misses.values()) + SETTINGS.negligible_miss
        for name, loss in totals.items():
            ratio = (misses[name] + SETTINGS.negligible_miss) / least if name in misses else 1
            totals[name] = SETTINGS.loss_memory * loss + min(np.log(ratio), SETTINGS.dormant_loss)
    return {k: loss - SETTINGS.incumbency * (k in _INCUMBENTS) for k, loss in totals.items()}


def inverse_serves(log: Sequence[Record], near_enough: float) -> bool:
    """Whether the inverse model lately missed by few tolerances, or about as the best did."""
    totals = losses(log)
    rivals = min(loss for name, loss in totals.items() if name != "given")
    misses = [record.misses["inverse"] for record in log if "inverse" in record.misses][-3:]
    near = totals["inverse"] <= rivals + SETTINGS.dormant_loss / 2
    return near or bool(misses and np.median(misses) < near_enough)


class Contest:
    """The models of one experience. Each is fitted only when it is needed."""

    def __init__(self, known: Experience) -> None:
        self.known, log = known, [*known.log, *(x for x in known.trials if x not in known.log)]
        self._losses = losses(log)
        if not known.trials and known.plant.command == "torque" and not known.plant.closed_loop:
            # A forward model may mend one movement of a free arm well, yet fling it on the next.
            self._losses["inverse"] -= SETTINGS.dormant_loss / 2
        self._last = next((record.misses for record in reversed(log) if record.misses), {})
        self._fit = functools.cache(lambda name: MODELS[name](known))

    def _running(self, names: Sequence[str] | None = None) -> Iterator[tuple[str, Model]]:
        """Of these, from the least loss, those that apply and are not sitting out."""
        most = np.inf
        for name in sorted(MODELS if names is None else names, key=self._losses.__getitem__):
            if self._losses[name] <= most and (model := self._fit(name)):
                most = min(most, self._losses[name] + SETTINGS.dormant_loss)
                yield name, model

    def ranked(self) -> Iterator[tuple[str, Model]]:
        """From the best. Only a model that foresaw the latest trial may lead."""
        if self.known.prior is not None and "given" not in self._last:
            return self._running(["given"])
        if any(self._fit(name) for name in self._last if name in MODELS):
            return self._running([name for name in MODELS if name in self._last])
        models = dict(self._running())
        if len(models) == 1:
            return iter(models.items())
        # With no trial foreseen yet only the fits can speak, and a fit flatters many terms. The
        # inverse model is at its best on a mass, and at its worst on a probe about a stated rest.
        misses, known = self.misses(self.known.log[-1]), self.known
        power = 4 if known.plant.command == "torque" else 1 if known.wanted.rest is None else -2
        doubts = {"inverse": 0.5**power, "linear": 1, "curved": 2, "nonlinear": 3}

        def score(name: str) -> float:
            return (misses.get(name, 0) + SETTINGS.negligible_miss) * doubts.get(name, np.inf)

        return ((name, models[name]) for name in sorted(models, key=score))

    def misses(
        self, trial: Record, planner: str = "", miss: Array | None = None
    ) -> dict[str, float]:
        """By how many tolerances each model that is in the running misses a trial.

        The closed form of the `planner` is surer than its linearisation, so its real `miss` counts.
        """
        errors = {
            name: miss if name == planner and model.closed_form else model.miss(trial)
            for name, model in self._running()
        }
        scale = self.known.tolerances
        return {
            k: float(signals.rms(x / scale)) for k, x in errors.items() if x is not None and len(x)
        }
