"""The `gar` command. Each subcommand is a module with `add_arguments` and `run`."""

from gar.cli.entry import main

__all__ = ["main"]
