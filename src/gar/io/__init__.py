"""Reading movements, logs and tables from users' files, and writing results."""

from gar.io._csv import write_table
from gar.io._log import Log, read_log
from gar.io._measurement import read_measurement
from gar.io._prefilter import PREFILTER_FORMATS, write_prefilter
from gar.io._read import read_joint_types, read_tasks
from gar.io._table import Table
from gar.io._write import (
    RESULT_FORMATS,
    TRIAL_FORMATS,
    check_result_path,
    write_result,
    write_summary,
    write_trial,
)
from gar.io.formats import read_table

__all__ = [
    "PREFILTER_FORMATS",
    "RESULT_FORMATS",
    "TRIAL_FORMATS",
    "Log",
    "Table",
    "check_result_path",
    "read_joint_types",
    "read_log",
    "read_measurement",
    "read_table",
    "read_tasks",
    "write_prefilter",
    "write_result",
    "write_summary",
    "write_table",
    "write_trial",
]
