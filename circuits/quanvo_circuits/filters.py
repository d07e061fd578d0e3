"""Quanv1D's filters as a linear map of the moments.

A filter has no entangling gate and the amplitudes are real, so output `filter * wires + wire` is
a·⟨X⟩ + b·⟨Z⟩ of that wire, where (a, b) depends on the weights alone.
"""

import numpy as np

from quanvo_circuits.arrays import Array
from quanvo_circuits.specs import Quanv1dSpec


def _turn(vector: Array, first: int, second: int, angle: Array) -> None:
    cos, sin = np.cos(angle), np.sin(angle)
    vector[[first, second]] = (
        cos * vector[first] + sin * vector[second],
        cos * vector[second] - sin * vector[first],
    )


def _coefficients(theta: Array, phi: Array, lam: Array) -> Array:
    """Z carried back through the layers: (…, filters, layers, wires) → (2, …, filters, wires)."""
    vector = np.zeros((3, *theta[..., 0, :].shape))
    vector[2] = 1
    for layer in range(theta.shape[-2]):
        _turn(vector, 0, 1, phi[..., layer, :])
        _turn(vector, 2, 0, np.pi * theta[..., layer, :])
        _turn(vector, 0, 1, lam[..., layer, :])
    return vector[::2]


def coefficients(spec: Quanv1dSpec) -> Array:
    """(a, b) of every filter and wire: shape (2, filters, wires)."""
    return _coefficients(*(w.astype(np.float64) for w in (spec.theta, spec.phi, spec.lam)))


def coefficient_slopes(spec: Quanv1dSpec) -> dict[str, Array]:
    """The derivatives of (a, b) by the shift rule: shape (2, filters, layers, wires) for each weight."""
    theta, phi, lam = (w.astype(np.float64) for w in (spec.theta, spec.phi, spec.lam))
    shifts = np.stack([np.eye(theta.shape[1]), -np.eye(theta.shape[1])])[:, :, None, :, None]
    shifted = {
        "theta": np.pi * _coefficients(theta + shifts / 2, phi, lam),
        "lam": _coefficients(theta + 0 * shifts, phi, lam + shifts * np.pi / 2),
    }
    return {name: (pair[:, 0] - pair[:, 1]).swapaxes(1, 2) / 2 for name, pair in shifted.items()}


def filter_outputs(spec: Quanv1dSpec, moments: Array, weights: Array | None = None) -> Array:
    """Map moments (patches, 2, wires) to outputs. `weights` stands in for the coefficients."""
    outputs = np.einsum("pmw,mfw->pfw", moments, coefficients(spec) if weights is None else weights)
    return outputs.reshape(len(moments), -1)[:, : spec.out_channels]


def by_filter(spec: Quanv1dSpec, cotangents: Array) -> Array:
    """(…, outputs) as (…, filters, wires), with zeros for the dropped outputs."""
    filters, _, wires = spec.theta.shape
    padded = np.zeros((*cotangents.shape[:-1], filters * wires))
    padded[..., : spec.out_channels] = cotangents
    return padded.reshape(*cotangents.shape[:-1], filters, wires)


def weight_gradients(spec: Quanv1dSpec, moments: Array, cotangent: Array | None) -> dict[str, Array]:
    """The gradients of theta and lam, or without a cotangent their Jacobians."""
    if cotangent is None:
        d_coefficients = np.einsum("pmw,ofw->pomfw", moments, by_filter(spec, np.eye(spec.out_channels)))
    else:
        d_coefficients = np.einsum("pmw,pfw->mfw", moments, by_filter(spec, cotangent))
    slopes = coefficient_slopes(spec)
    return {name: np.einsum("...mfw,mflw->...flw", d_coefficients, slope) for name, slope in slopes.items()}
