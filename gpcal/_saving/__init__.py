"""Calibrators as JSON files. docs/saving.md defines the format."""
