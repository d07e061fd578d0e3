"""Quanv1D's filters as a linear map of the moments.

A filter has no entangling gate and the amplitudes are real, so output `filter * wires + wire` is
a·⟨X⟩ + b·⟨Z⟩ of that wire, where (a, b) depends on the weights alone.
"""

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.specs import Quanv1dSpec


def _weights(spec: Quanv1dSpec) -> list[Array]:
    return [np.array(weights, np.float64, order="C") for weights in (spec.theta, spec.phi, spec.lam)]


def coefficients(spec: Quanv1dSpec) -> Array:
    """Compute (a, b) of every filter and wire, with shape (2, filters, wires)."""
    from quanvo_circuits.programs.quanv import rotations  # it imports numba

    return rotations.observables(*_weights(spec))[:2].reshape(2, -1, spec.wires)


def _slopes(spec: Quanv1dSpec) -> Array:
    """The derivatives of (a, b) by theta and by lam: shape (2, 2, filters, layers, wires)."""
    from quanvo_circuits.programs.quanv import rotations  # it imports numba

    weights = _weights(spec)
    parts = rotations.observables(*weights)
    units = np.repeat(np.eye(2)[:, :, None], parts.shape[1], axis=2)
    return np.stack([rotations.pullback(*weights, parts, unit) for unit in units], axis=1)


def filter_outputs(spec: Quanv1dSpec, moments: Array, weights: Array | None = None) -> Array:
    """Map moments (patches, 2, wires) to outputs. `weights` stands in for the coefficients."""
    outputs = np.einsum("pmw,mfw->pfw", moments, coefficients(spec) if weights is None else weights)
    return outputs.reshape(len(moments), -1)[:, : spec.out_channels]


def by_filter(spec: Quanv1dSpec, cotangents: Array) -> Array:
    """Reshape (…, outputs) to (…, filters, wires), with zeros for the dropped outputs."""
    filters, _, wires = spec.theta.shape
    padded = np.zeros((*cotangents.shape[:-1], filters * wires))
    padded[..., : spec.out_channels] = cotangents
    return padded.reshape(*cotangents.shape[:-1], filters, wires)


def weight_gradients(spec: Quanv1dSpec, moments: Array, cotangent: Array | None) -> dict[str, Array]:
    """Compute the gradients of theta and lam, or without a cotangent their Jacobians."""
    if cotangent is None:
        d_coefficients = np.einsum("pmw,ofw->pomfw", moments, by_filter(spec, np.eye(spec.out_channels)))
    else:
        d_coefficients = np.einsum("pmw,pfw->mfw", moments, by_filter(spec, cotangent))
    slopes = zip(("theta", "lam"), _slopes(spec), strict=True)
    return {name: np.einsum("...mfw,mflw->...flw", d_coefficients, slope) for name, slope in slopes}
