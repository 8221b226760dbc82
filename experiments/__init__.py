"""Benchmarks and experiments: `python -m experiments NAME`."""
