"""Reading movements and tables from users' files."""

from gar.io._read import read_tasks
from gar.io._table import Table, read_table

__all__ = ["Table", "read_table", "read_tasks"]
