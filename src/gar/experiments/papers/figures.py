"""The look of the experiments' figures, and the two kinds of plot that they share."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gar._extras import require
from gar.experiments.papers.seeds import Estimate, by_seed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, SKY, GREEN, ORANGE, RED, PURPLE = (
    "#0072b2",
    "#56b4e9",
    "#009e73",
    "#e69f00",
    "#d55e00",
    "#cc79a7",
)
INK, GREY = "#22272e", "#98a1ab"
Styles = Mapping[str, tuple[str, str]]  # each series' colour and line style

_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceff2",
    "legend.frameon": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK),
}


def render(draw: Callable[[Figure], None], height: float) -> bytes:
    """A PNG of what `draw` puts on a figure, with a palette that keeps it small."""
    with require("matplotlib.style", extra="cli").context(["default", _STYLE]):
        figure = require("matplotlib.figure", extra="cli").Figure((9, height), layout="constrained")
        draw(figure)
        figure.savefig(full := io.BytesIO(), format="png", dpi=150)
    image = require("PIL.Image", extra="cli")
    palette = image.open(full).convert("RGB").quantize(256, image.Quantize.MAXCOVERAGE)
    palette.save(small := io.BytesIO(), "png", optimize=True)
    return small.getvalue()


def curves(
    ax: Axes, table: DataFrame, x: str, y: str, series: str, styles: Styles, **labels: Any
) -> None:
    """A line for each styled series: the mean over seeds, with its standard error."""
    shown = [name for name in styles if (table[series] == name).any()]
    for place, name in enumerate(shown):
        colour, line = styles[name]
        points = table[table[series] == name].groupby([x, "seed"])[y].mean().groupby(x)
        mean, error = points.mean(), points.sem()
        along = mean.index.to_numpy()
        look: Any = {"color": colour, "linestyle": line, "label": name}
        if len(along) > 8:
            ax.plot(along, mean, **look)
            ax.fill_between(along, mean - error, mean + error, color=colour, alpha=0.15, lw=0)
        else:
            # Set side by side, so that the bars do not hide each other.
            shifted = along + 0.008 * np.ptp(along) * (place - (len(shown) - 1) / 2)
            ax.plot(shifted, mean, marker="o", markersize=3, **look)
            ax.vlines(shifted, mean - error, mean + error, color=colour, linewidth=0.8)
            ax.set_xticks(along)
    ax.set(**labels)


def dots(
    ax: Axes, table: DataFrame, measure: str, series: str, styles: Styles, **labels: Any
) -> None:
    """A row for each styled series: its mean over seeds, with a bar of one standard error."""
    for row, (name, (colour, _)) in enumerate(styles.items()):
        mean, error = Estimate.of(by_seed(table, measure, **{series: name}))
        ax.errorbar(mean, row, xerr=error, fmt="o", color=colour, markersize=4, capsize=2)
    ax.set_yticks(range(len(styles)), list(styles))
    ax.set(ylim=(len(styles) - 0.5, -0.5), **labels)


def legend(figure: Figure, ax: Axes, columns: int = 5) -> None:
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=columns)
