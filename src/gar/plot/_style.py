"""The look that all pictures share."""

from typing import Any

from matplotlib.figure import Figure

INK, MUTED, GRID = "#22303f", "#6b7785", "#e8ebef"
ARM, ACCENT = "#44607f", "#d9480f"
WANTED: dict[str, Any] = {"color": "#c5ced8", "linewidth": 4.5, "solid_capstyle": "round"}
ACHIEVED: dict[str, Any] = {"color": ACCENT, "linewidth": 1.4, "solid_capstyle": "round"}
JOINTS = ("#1c6fb8", "#e69500", "#1a9872", "#b0509a", "#56b4e9", "#8a5a2b", "#555555", "#a3b018")


def dress(ax: Any, title: str, *labels: str) -> None:
    """Give a panel its title, its axis labels and quiet decorations."""
    ax.set_title(title, loc="left", fontsize=10.5, fontweight="bold", color=INK)
    for axis, label in zip("xyz", labels, strict=False):
        getattr(ax, f"set_{axis}label")(label, fontsize=9, color=MUTED)
    ax.tick_params(which="both", labelsize=8, colors=MUTED, length=0)
    if ax.name == "3d":
        for axis3d in ax.xaxis, ax.yaxis, ax.zaxis:
            axis3d.set_pane_color("#eff2f6")
            axis3d.line.set_color(GRID)
        ax.grid(False)
        ax.set_anchor("N")
        ax.locator_params(nbins=4)
    else:
        ax.spines[:].set_visible(False)
        ax.grid(color=GRID, linewidth=0.8)
        ax.set_axisbelow(True)


def legend(ax: Any, handles: list[Any], names: list[str], **place: Any) -> None:
    # Matplotlib drops a name that starts with an underscore.
    shown = [shorten(name.lstrip("_"), 24) for name in names]
    box = ax.legend(handles, shown, fontsize=8, labelcolor=INK, edgecolor="none", **place)
    for text in box.get_texts():
        text.set_parse_math(False)


def headline(figure: Figure, text: str, size: float) -> None:
    figure.suptitle(text, x=0.012, ha="left", fontsize=size, color=INK, parse_math=False)


def shorten(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else "\N{HORIZONTAL ELLIPSIS}" + text[1 - length :]


def literal(name: str) -> str:
    """A user's name for a title, where dollar signs would start a formula."""
    return shorten(name, 30).replace("$", r"\$")
