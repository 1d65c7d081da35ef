"""Exporting a prefilter, for a controller that runs without gar."""

import json
import re
from pathlib import Path

import numpy as np

from gar._files import SIGNATURE, PathLike, atomic_write
from gar._labels import Channels
from gar.io._csv import write_table
from gar.io._write import checked_suffix
from gar.prefilter import Prefilter

PREFILTER_FORMATS = (".csv", ".h")


def write_prefilter(path: PathLike, prefilter: Prefilter) -> None:
    """Write a prefilter's coefficients at full precision, whole or not at all.

    Parameters
    ----------
    path : path
        A `.csv` file has a row for each tap and command: how far ahead it reads, the command's
        offset, and a gain for each output. A `.h` file is a C99 header with the coefficients and a
        function that applies them. Its names begin with the file's, as in `axis_taps`.
    prefilter : Prefilter
        From `Library.prefilter`.
    """
    if not isinstance(prefilter, Prefilter):
        raise TypeError(f"expected a gar.Prefilter, got {type(prefilter).__name__}")
    plant, (_, m, n) = prefilter.plant, prefilter.taps.shape
    channels = Channels.of(plant, plant.command, n, m, plant.controlled)
    if checked_suffix(path, PREFILTER_FORMATS) == ".h":
        with atomic_write(path) as file:
            file.write(_header(Path(path).stem, prefilter, channels).encode())
        return
    header = ["tap", "samples ahead", "dt [s]", "command", "offset"]
    commands = list(zip(channels.commands, prefilter.offset.tolist(), strict=True))
    rows = (
        [k, prefilter.preview - k, prefilter.dt, *command, *gains]
        for k, tap in enumerate(prefilter.taps.tolist())
        for command, gains in zip(commands, tap, strict=True)
    )
    write_table(path, header + [f"{joint} gain" for joint in channels.joints], rows)


def _header(stem: str, prefilter: Prefilter, channels: Channels) -> str:
    name = re.sub(r"^(?![a-z])", "prefilter_", re.sub(r"[^a-z0-9]+", "_", stem.lower()))
    macro, (count, m, n) = name.upper(), prefilter.taps.shape
    commands = _quoted(channels.commands, channels.command_units)
    outputs = _quoted(channels.joints, channels.position_units)
    reference = " The machine's own controller is given y too." * prefilter.plant.controlled
    at = ", ".join(f"{x:.6g}" for x in prefilter.at)
    error = ", ".join(f"{x:.2g}" for x in prefilter.error)
    taps = ",\n".join(f"    {_braced(tap)}" for tap in prefilter.taps)
    return f"""\
/* {SIGNATURE}: u[t] = offset + sum_k taps[k] y[t + PREVIEW - k], with y held at its ends.
 * Commands u: {commands}, each a {channels.meaning}.
 * Outputs y: {outputs}.{reference}
 * Linearised about {at}. Its model predicted the log to an RMSE of {error}.
 * The taps nearly cancel, so keep them and the path in double precision. No limit is enforced. */
#ifndef {macro}_H
#define {macro}_H

#define {macro}_TAPS {count}
#define {macro}_COMMANDS {m}
#define {macro}_OUTPUTS {n}
#define {macro}_PREVIEW {prefilter.preview}
#define {macro}_DT {prefilter.dt!r} /* s */

static const double {name}_offset[{macro}_COMMANDS] = {_braced(prefilter.offset)};
static const double {name}_taps[{macro}_TAPS][{macro}_COMMANDS][{macro}_OUTPUTS] = {{
{taps}
}};

/* Write to u the commands of step t, for a path of `rows` rows of outputs. */
static inline void {name}_command(const double *path, long rows, long t, double *u)
{{
    for (int i = 0; i < {macro}_COMMANDS; i++) {{
        u[i] = {name}_offset[i];
        for (long k = 0; k < {macro}_TAPS; k++) {{
            long row = t + {macro}_PREVIEW - k;
            row = row < 0 ? 0 : row < rows ? row : rows - 1;
            for (int j = 0; j < {macro}_OUTPUTS; j++)
                u[i] += {name}_taps[k][i][j] * path[row * {macro}_OUTPUTS + j];
        }}
    }}
}}

#endif
"""


def _braced(values: np.ndarray) -> str:
    return str(values.tolist()).replace("[", "{").replace("]", "}")


def _quoted(names: list[str], units: list[str]) -> str:
    """Users' names on one line, with nothing that could end a comment or make a trigraph."""
    quoted = (re.sub(r"[*?]", lambda x: f"\\u{ord(x[0]):04x}", json.dumps(name)) for name in names)
    return ", ".join(x + f" in {unit}" * bool(unit) for x, unit in zip(quoted, units, strict=True))
