"""The error against time in every trial of one movement."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from gar import signals
from gar._checks import Array
from gar._labels import Labels, has_own_tolerances, with_unit
from gar._matching import matched
from gar.library import Library
from gar.plot import _captions, _style
from gar.plot._scene import chosen_task
from gar.solvers import Result
from gar.tasks import Tasks
from gar.trials import Record, Role

_MOST_NAMED = 8  # trials in the legend


def plot_trials(
    result: Result, tasks: Tasks, library: Library, plant: Any = None, *, task: int | None = None
) -> Figure:
    """Draw each output's error against time in every trial, with the tolerance and noise floor.

    The scale is linear within the tolerance, and logarithmic beyond it.

    Parameters
    ----------
    result : Result
    tasks : Tasks
        Those that were solved, in joint or Cartesian space.
    library : Library
        That of the `Learner` or `Search`, afterwards. Its log holds the trials.
    plant : optional
        Gives the outputs' names. Cartesian tasks need its `tip`.
    task : int, optional
        The position of the task to show. The default is the one with the largest error.
    """
    tasks = matched(tasks, plant, result)
    labels, shown = Labels.of_result(result, tasks, plant), chosen_task(result, task)
    if tasks.space != "joint" and not (tasks.space == "cartesian" and hasattr(plant, "tip")):
        raise ValueError("plot_trials needs joint tasks, or Cartesian ones and a plant with a tip")
    rows = result.steps[shown] + 1
    trials, best = _trials_of(library, result.trajectories[shown, :rows])
    paths = [x.movement if tasks.space == "joint" else plant.tip(x.movement) for x in trials]
    errors = [path - tasks.targets[shown, : len(path)] for path in paths]
    floors, floor_name = signals.noise_level(paths[best][None])[0], "sensor noise"
    if np.isfinite(result.noise_floor[shown]) and not has_own_tolerances(result):
        floors, floor_name = np.full(len(floors), result.noise_floor[shown]), "noise floor"
    looks = _looks(trials, best)
    times, count = result.dt * np.arange(rows), len(floors)
    columns = 1 + (count > 3)
    height = -(-count // columns)
    figure = Figure(figsize=(6 + 3 * columns, 1.6 + 2 * height), dpi=120, layout="constrained")
    for j, (name, unit) in enumerate(zip(labels.coordinates, labels.coordinate_units, strict=True)):
        ax, tol = figure.add_subplot(height, columns, j + 1), result.tolerances[shown, j]
        marked = np.zeros(rows, bool) if tasks.weights is None else tasks.weights[shown, :rows, j]
        lines = [
            ax.plot(times[: len(e)], e[:, j], **x)[0] for e, x in zip(errors, looks, strict=True)
        ]
        bands: list[Any] = [
            ax.axhspan(-size, size, color=colour, linewidth=0, zorder=0)
            for size, colour in ((tol, "#e3f2e6"), (floors[j], "#b5d9bf"))
        ]
        if marked.any() and not marked[1:].all():
            at = np.flatnonzero(marked[: len(errors[best])])
            bands += ax.plot(
                times[at], errors[best][at, j], "o", ms=3.5, color=_style.INK, zorder=5
            )
        _scale(ax, tol, np.concatenate([error[:, j] for error in errors]))
        ax.set_xlim(0, times[-1])
        _style.dress(ax, _style.literal(name), "time (s)", with_unit("error", unit, "()"))
    named = np.union1d(np.linspace(0, len(trials) - 1, _MOST_NAMED).astype(int), [best])
    names = [
        f"trial {k + 1}"
        + ", best" * (k == best)
        + f", {trials[k].role}" * (trials[k].role != "step")
        for k in named.tolist()
    ]
    names += ["tolerance (RMS)", floor_name, "samples that count"][: len(bands)]
    _style.legend(figure, [lines[k] for k in named] + bands, names, loc="outside right center")
    _style.headline(figure, _captions.title(result, labels, shown), 12)
    return figure


def _trials_of(library: Library, movement: Array) -> tuple[list[Record], int]:
    """The logged trials among which this movement was measured, and its place among them."""
    if not isinstance(library, Library):
        raise TypeError(f"library must be a gar.Library, got {type(library).__name__}")
    log = library.log
    found = [k for k, record in enumerate(log) if np.array_equal(record.movement, movement)]
    if not found:
        raise ValueError(
            "the library's log does not hold this task's best trial; pass learner.library or "
            "search.library, since gar.solve keeps no trials"
        )
    first = max(k for k in range(found[-1] + 1) if not (k and log[k].retry))
    end = next((k for k in range(found[-1] + 1, len(log)) if not log[k].retry), len(log))
    return list(log[first:end]), found[-1] - first


def _looks(trials: list[Record], best: int) -> list[dict[str, Any]]:
    """Later trials are darker, probes are dashed, and the best stands out."""
    shades = colormaps["Blues"](np.linspace(0.45, 0.95, len(trials)))
    looks = [
        {"color": shade, "linewidth": 1.2, "linestyle": "--" if x.role == Role.PROBE else "-"}
        for x, shade in zip(trials, shades, strict=True)
    ]
    looks[best] = _style.ACHIEVED | {"zorder": 4}
    return looks


def _scale(ax: Any, tol: float, errors: Array) -> None:
    largest = max(np.abs(errors).max(), 2 * tol) or 1.0
    linear = max(tol, 1e-6 * largest)
    ax.set_yscale("symlog", linthresh=linear)
    decades = linear * 10.0 ** np.arange(np.log10(2 * largest / linear))
    ax.set(ylim=(-2 * largest, 2 * largest), yticks=[*-decades[::-1], 0, *decades])
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:.3g}"))
    ax.minorticks_off()
