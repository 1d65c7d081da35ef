"""Rigid arms that gar simulates itself: their model, URDF and kinematics."""
