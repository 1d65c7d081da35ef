"""The experiments of the two papers, and sweeps."""
