"""Benchmarks and experiments: `python -m experiments NAME`."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)  # A user's own folder of this name keeps working.
