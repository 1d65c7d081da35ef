"""The library: a log of trials, the primitives among them, and the model that they teach."""

from gar.library.library import Library

__all__ = ["Library"]
