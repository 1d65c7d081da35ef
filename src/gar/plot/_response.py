"""The Bode plot of what a library has learned."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from gar import signals
from gar._checks import Array
from gar._labels import Channels
from gar._parallel import single_threaded_blas
from gar.library import Library
from gar.linearised import linearise
from gar.plot import _style

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_RANGE = 80  # dB


def plot_response(library: Library, *, at: ArrayLike | None = None) -> Figure:
    """Draw the frequency response from each command to each output, with two standard deviations.

    It is that of the linear model behind `Library.prefilter`, with any controller's loop closed.
    The band widens where the trials had little power, since a mode could hide there. The title says
    how well the model fits, which is poorly on a nonlinear plant.

    Parameters
    ----------
    library : Library
    at : (n,) array, optional
        The operating point. The default is the middle of the log.
    """
    if not isinstance(library, Library):
        raise TypeError(f"library must be a gar.Library, got {type(library).__name__}")
    with single_threaded_blas():
        model = linearise(library.lessons, library.plant, at)
        hertz = np.geomspace(0.2 / model.duration, 0.499 / model.step, 500)
        response = model.response(hertz, model.dt, unmodelled=True)[0]
        share = model.fit_error() / model.spread
    plant, (n, m) = library.plant, response.shape[2:]
    channels = Channels.of(plant, plant.command, n, m, plant.controlled)
    figure = Figure(figsize=(max(8, 3.2 * n), 5), dpi=120, layout="constrained")
    panels = figure.subplots(2, n, sharex=True, squeeze=False, height_ratios=[3, 2])
    lines = {}
    for i, (gain, phase) in enumerate(panels.T):
        for j in np.flatnonzero(response[0, :, i].any(axis=0)).tolist():
            colour = _style.JOINTS[j % len(_style.JOINTS)]
            lines[j] = _draw(gain, phase, hertz, response[:, :, i, j], colour)
        low, high = gain.get_ylim()
        gain.set(xscale="log", xlim=hertz[[0, -1]], ylim=(max(low, high - _RANGE), high + 3))
        phase.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 1.8, 3.6, 4.5, 9, 10]))
        phase.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        title = _style.literal(channels.joints[i])
        _style.dress(gain, f"To {title}", "", "" if i else "gain (dB)")
        _style.dress(phase, "", "frequency (Hz)", "" if i else "phase (degrees)")
    if m > 1:
        signal = plant.command == "signal"  # whose commands belong to no one output
        names = [f"from {f'u{j + 1}' if signal else channels.commands[j]}" for j in lines]
        _style.legend(figure, [*lines.values()], names, loc="outside lower right", ncols=m)
    _style.headline(
        figure,
        f"Learned response to the {channels.meaning}, with two standard deviations\n"
        f"The model fits {len(model.trials)} trials to {100 * share.max():.2g}% of their movement",
        11,
    )
    return figure


def _draw(gain: Any, phase: Any, hertz: Array, response: Array, colour: str) -> Any:
    """`response` is the (1 + D, F) estimate and its departures."""
    share = 2 * signals.rms(np.abs(response[1:] / response[0]), 0)
    size, angle = 20 * np.log10(np.abs(response[0])), np.degrees(np.unwrap(np.angle(response[0])))
    turn = np.where(share < 1, np.degrees(np.arcsin(share.clip(max=1))), 180)
    decibels = 20 * np.log10(np.clip([1 - share, 1 + share], 1e-9, None))
    for ax, middle, band in (gain, size, decibels), (phase, angle, np.array([-turn, turn])):
        [line] = ax.plot(hertz, middle, color=colour, linewidth=1.4)
        limits = ax.dataLim.frozen()  # a band may be of any width, and must not set the scale
        ax.fill_between(hertz, *(middle + band), color=colour, alpha=0.2, lw=0)
        ax.dataLim.set(limits)
    return line
