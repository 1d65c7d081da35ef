"""The arm following a movement, as a GIF."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from gar import _checks
from gar._files import SIGNATURE, PathLike, atomic_write
from gar._labels import Labels
from gar._matching import matched
from gar.plot import _captions, _style
from gar.plot._scene import Scene, chosen_task
from gar.solvers import Result
from gar.tasks import Tasks

_FRAME_MS = 40
_PAUSE_MS = 1000
_MOST_FRAMES = 250


def animate(
    path: PathLike,
    result: Result,
    tasks: Tasks,
    plant: Any,
    *,
    task: int | None = None,
    speed: float = 1.0,
) -> None:
    """Write a GIF of the arm following one task, whole or not at all.

    Parameters
    ----------
    path : str or path
    result : Result
    tasks : Tasks
        Those that were solved.
    plant
        Needs `tip` and `joint_positions`, as gar's own arms have.
    task : int, optional
        The position of the task to show. The default is the one with the largest error.
    speed : float
        1 is real time. There are 25 frames a second, or 250 in all if that is fewer.
    """
    tasks = matched(tasks, plant)
    labels = Labels.of_result(result, tasks, plant)
    task, speed = chosen_task(result, task), _checks.positive("speed", speed)
    if Path(path).suffix.lower() != ".gif":
        raise ValueError(f"{os.fspath(path)} must end in .gif")
    if not (hasattr(plant, "tip") and hasattr(plant, "joint_positions")):
        raise TypeError("an animation needs a plant with tip and joint_positions methods")

    figure = Figure(figsize=(5.6, 5), dpi=100, layout="constrained")
    canvas: Any = FigureCanvasAgg(figure)
    scene = Scene(figure, 111, result, tasks, plant, task)
    _style.dress(scene.ax, "", *scene.axis_labels)
    _style.headline(figure, _captions.task_name(labels, task), 11)
    arm, trace = scene.arm(0), scene.trace()
    clock = figure.text(0.98, 0.99, "", ha="right", va="top", color=_style.MUTED)
    for artist in arm, trace, clock:
        artist.set_visible(False)
    # The axes are drawn once; each frame adds only what moves.
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)

    def frame(sample: int) -> Image.Image:
        canvas.restore_region(background)
        clock.set_text(f"{sample * result.dt:.2f} s")
        for line, points in (arm, scene.skeletons[sample]), (trace, scene.achieved[: sample + 1]):
            getattr(line, "set_data_3d", line.set_data)(*points.T)
        for artist in arm, trace, clock:
            artist.set_visible(True)
            figure.draw_artist(artist)
        return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")

    steps = int(result.steps[task])
    length_ms = min(1000 * steps * result.dt / speed, 60_000.0 * min(steps, _MOST_FRAMES))
    count = int(np.clip(round(length_ms / _FRAME_MS), 1, min(steps, _MOST_FRAMES)))
    samples = np.linspace(0, steps, count + 1).round().astype(int)
    # A GIF counts hundredths of a second, and viewers slow down any shorter delay than two.
    delays = np.maximum(np.diff(np.round(samples / steps * length_ms, -1)), 20).clip(max=600_000)
    palette = frame(int(np.isfinite(scene.achieved[:, 0]).sum()) - 1).quantize(
        64, Image.Quantize.FASTOCTREE
    )
    first, *rest = (frame(k).quantize(palette=palette, dither=Image.Dither.NONE) for k in samples)
    durations = [*delays.astype(int).tolist(), _PAUSE_MS]
    with atomic_write(path) as file:
        first.save(
            file,
            "GIF",
            save_all=True,
            append_images=rest,
            duration=durations,
            loop=0,
            comment=SIGNATURE,
            optimize=False,
        )
