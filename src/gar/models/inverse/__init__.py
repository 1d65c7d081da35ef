"""The inverse model, from a movement to the commands that make it."""

from gar.models.inverse.fitting import fit_inverse
from gar.models.inverse.model import InverseModel
from gar.models.inverse.step import fit

__all__ = ["InverseModel", "fit", "fit_inverse"]
