"""Plants: things that turn torques into movements."""

from gar.plants.function import FunctionPlant
from gar.plants.linear import LinearPlant
from gar.plants.mujoco import MujocoPlant
from gar.plants.muscles import MuscleArm
from gar.plants.protocol import Plant
from gar.plants.rigid.robot import Robot
from gar.plants.rigid.two_link import TwoLinkArm

__all__ = [
    "FunctionPlant",
    "LinearPlant",
    "MujocoPlant",
    "MuscleArm",
    "Plant",
    "Robot",
    "TwoLinkArm",
]
