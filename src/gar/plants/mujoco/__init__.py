"""A plant from a MuJoCo model. Only `plant` may be imported without MuJoCo."""

from gar.plants.mujoco.plant import MujocoPlant

__all__ = ["MujocoPlant"]
