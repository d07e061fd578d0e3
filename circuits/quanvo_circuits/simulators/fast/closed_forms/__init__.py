"""Kernels that compute the built-in circuits without a state."""
