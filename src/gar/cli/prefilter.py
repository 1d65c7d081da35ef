"""`gar prefilter`: export what a library has learned, for a controller that runs without gar."""

import argparse
from typing import Any

import gar
from gar import Library
from gar.cli.messages import counted, listed
from gar.cli.outcome import Outcome
from gar.cli.paths import check_outputs
from gar.cli.values import numbers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("library", metavar="LIBRARY", help="from gar train, solve or tell")
    add(
        "-o",
        "--output",
        action="append",
        default=[],
        metavar="FILE",
        help="the coefficients: .csv or a C header, .h; may be repeated",
    )
    add("--dt", type=float, metavar="S", help="the controller's step (default: the log's)")
    add("--at", type=numbers, metavar="Q,Q", help="the operating point (default: the log's middle)")
    add("--tol", type=numbers, metavar="RMSE", help="refuse a model that predicts the log worse")
    add("--plot", metavar="FILE", help="the frequency response: .png, .pdf, .svg or .jpg")


def run(arguments: argparse.Namespace) -> Outcome:
    outputs: list[Any] = [(path, gar.io.PREFILTER_FORMATS) for path in arguments.output]
    if arguments.plot:
        outputs.append((arguments.plot, gar.plot.PICTURE_FORMATS))
    check_outputs(arguments, outputs, [arguments.library])
    library = Library.load(arguments.library)
    if not library.log:
        raise ValueError(f"{arguments.library} holds no trials, so there is nothing to export")
    dt = library.log[-1].dt if arguments.dt is None else arguments.dt
    made = library.prefilter(dt, arguments.at, tol=arguments.tol)
    for path in arguments.output:
        gar.io.write_prefilter(path, made)
    if arguments.plot:
        gar.plot.save_figure(arguments.plot, gar.plot.plot_response(library, at=made.at))
    written = [path for path, _ in outputs]
    lines = [
        f"{counted(len(made.taps), 'tap')} at {dt:g} s, with a preview of "
        f"{counted(made.preview, 'sample')}, about {listed(made.at)}",
        f"Its model predicts the log to an RMSE of {listed(made.error, library.plant.unit)}, "
        f"or {100 * made.relative_error.max():.2g}% of the movements",
        f"Wrote {', '.join(written)}" if written else "-o FILE.h or -o FILE.csv writes it",
    ]
    fields = "taps", "preview", "offset", "dt", "at", "error", "relative_error"
    return Outcome("\n".join(lines), {k: getattr(made, k) for k in fields} | {"written": written})
