"""Numba kernels for the built-in circuits, and what all kernels share: compiling, threads and SIMD values."""
