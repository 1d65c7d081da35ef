"""Imports of the packages that only an extra installs."""

from importlib import import_module
from types import ModuleType


def require(module: str, *, extra: str) -> ModuleType:
    """Import and return `module`, or say in one line which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        # A package that is present but lacks one of its own imports needs a different remedy.
        if error.name and error.name.partition(".")[0] != module.partition(".")[0]:
            raise
        raise ImportError(
            f"{module} is not installed: install gar with its [{extra}] extra, "
            f"as in pip install '.[{extra}]'"
        ) from None
