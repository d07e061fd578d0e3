"""Goes once tiles.py imports from `jit`."""

from quanvo_circuits.jit import inner, kernel

__all__ = ["inner", "kernel"]
