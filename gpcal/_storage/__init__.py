"""Saved calibrators: JSON files, their migration, and what old pickles need."""
