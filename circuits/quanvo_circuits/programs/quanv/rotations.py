"""Quanv1D's filters: the observable Z of each wire, carried back through the wire's rotations."""

import math

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.jit import inner, kernel


@inner
def _rotated(first: float, second: float, angle: float) -> tuple[float, float]:
    cos, sin = math.cos(angle), math.sin(angle)
    return cos * first + sin * second, cos * second - sin * first


@kernel
def observables(theta: Array, phi: Array, lam: Array) -> Array:
    """Map weights (filters, layers, wires) to each output's X, Z and Y parts: (3, filters · wires)."""
    filters, layers, wires = theta.shape
    parts = np.empty((3, filters * wires), theta.dtype)
    for output in range(filters * wires):
        row, wire = divmod(output, wires)
        x, y, z = 0.0, 0.0, 1.0
        for layer in range(layers):
            x, y = _rotated(x, y, np.float64(phi[row, layer, wire]))
            z, x = _rotated(z, x, math.pi * theta[row, layer, wire])
            x, y = _rotated(x, y, np.float64(lam[row, layer, wire]))
        parts[0, output], parts[1, output], parts[2, output] = x, z, y
    return parts


@kernel
def pullback(theta: Array, phi: Array, lam: Array, parts: Array, d_parts: Array) -> Array:
    """Pull the gradients of the X and Z parts back to those of theta and lam, stacked.

    An angle's gradient is the part along its axis of (gradient × observable), which rotates back likewise.
    """
    filters, layers, wires = theta.shape
    gradients = np.empty((2, filters, layers, wires), theta.dtype)
    for output in range(filters * wires):
        row, wire = divmod(output, wires)
        d_x, d_z = np.float64(d_parts[0, output]), np.float64(d_parts[1, output])
        x, y, z = (
            -d_z * parts[2, output],
            d_z * parts[0, output] - d_x * parts[1, output],
            d_x * parts[2, output],
        )
        for layer in range(layers - 1, -1, -1):
            gradients[1, row, layer, wire] = z
            y, x = _rotated(y, x, np.float64(lam[row, layer, wire]))
            gradients[0, row, layer, wire] = math.pi * y
            x, z = _rotated(x, z, math.pi * theta[row, layer, wire])
            y, x = _rotated(y, x, np.float64(phi[row, layer, wire]))
    return gradients
