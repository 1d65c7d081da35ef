"""Sweeps: grids of learning and solving, stored as they finish so that they can resume."""
