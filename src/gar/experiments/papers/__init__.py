"""The experiments of the two papers: their jobs, claims, figures and report."""
