"""What trials teach: an inverse model, from a movement to the commands that make it."""

from gar.models.fitting import fit
from gar.models.inverse import InverseModel

__all__ = ["InverseModel", "fit"]
