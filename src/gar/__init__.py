"""Find the torques that make an arm follow a new movement in a few trials."""
