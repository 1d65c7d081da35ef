"""Reading movements and tables from users' files, and writing results."""

from gar.io._csv import write_table
from gar.io._read import read_tasks
from gar.io._table import Table, read_table
from gar.io._write import RESULT_FORMATS, write_result, write_summary

__all__ = [
    "RESULT_FORMATS",
    "Table",
    "read_table",
    "read_tasks",
    "write_result",
    "write_summary",
    "write_table",
]
