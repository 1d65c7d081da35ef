"""The default model: shared and per-task terms, averaged over their posterior."""
