"""Pictures and animations of results. Nothing here touches pyplot's global state."""

from gar._extras import require

require("matplotlib", extra="cli")

from gar.plot._animation import animate  # noqa: E402
from gar.plot._figure import PICTURE_FORMATS, plot_result, save_figure  # noqa: E402
from gar.plot._response import plot_response  # noqa: E402
from gar.plot._trials import plot_trials  # noqa: E402

__all__ = [
    "PICTURE_FORMATS",
    "animate",
    "plot_response",
    "plot_result",
    "plot_trials",
    "save_figure",
]
