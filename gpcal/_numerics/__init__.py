"""Arithmetic that several calibrators and metrics share."""
