"""How a layer computes: as jobs on its backend, or for exact values with kernels or tensor operations."""
