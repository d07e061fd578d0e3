"""Quanv1D under its two plans."""

import numpy as np

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.contract.result import Result
from quanvo_circuits.contract.specs import Quanv1dSpec
from quanvo_circuits.devices import Device
from quanvo_circuits.gates.circuit import Circuit, Gate, z_on_each
from quanvo_circuits.gates.readout import remaining_offset
from quanvo_circuits.programs.base import Program
from quanvo_circuits.programs.quanv import filters
from quanvo_circuits.programs.quanv.encoding import Encoding, encoding_for
from quanvo_circuits.request import Target


@cached
def moment_circuits(encoding: Encoding) -> tuple[Circuit, Circuit]:
    """Build the encoding measured in all-X, and in all-Z."""
    wires = range(encoding.wires)
    to_x = tuple(Gate("h", (wire,)) for wire in wires)
    return (
        Circuit(encoding.wires, encoding.slots, encoding.gates + to_x, z_on_each(wires)),
        Circuit(encoding.wires, encoding.slots, encoding.gates, z_on_each(wires)),
    )


@cached
def filter_circuit(encoding: Encoding, layers: int) -> Circuit:
    """Build the encoding and one filter. After the encoding's slots come all of θ, then λ, then φ."""
    wires, size = encoding.wires, layers * encoding.wires
    gates = []
    for layer in reversed(range(layers)):
        for wire in range(wires):
            theta = encoding.slots + layer * wires + wire
            gates.append(Gate("u", (wire,), (theta, theta + 2 * size, theta + size)))
    return Circuit(wires, encoding.slots + 3 * size, (*encoding.gates, *gates), z_on_each(range(wires)))


class SharedQuanv1d(Program):
    """Two circuits a patch give its moments, and those give every filter's output and weight gradient."""

    weights_act_on_means = True

    def __init__(self, spec: Quanv1dSpec, options: BackendOptions, device: Device | None) -> None:
        self._spec = spec
        self._encoding = encoding_for(spec.wires, device, options.qubits)
        self._offset = remaining_offset(options)
        self.circuits = moment_circuits(self._encoding)
        self.slots = {"inputs": range(self._encoding.slots), "weights": ()}
        self.closed_form = spec

    def angles(self, patches: Array) -> Array:
        return self._encoding.angles(patches, self._spec.temperature)[:, None]

    def _moments(self, means: Array) -> Array:
        return means.reshape(len(means), 2, -1) - self._offset

    def result(self, means: Array, variances: Array) -> Result:
        moments, weights = self._moments(means), filters.coefficients(self._spec)
        return Result(
            expectations=filters.filter_outputs(self._spec, moments, weights) + self._offset,
            std_errors=np.sqrt(
                filters.filter_outputs(self._spec, variances.reshape(moments.shape), weights**2)
            ),
            moments=moments,
        )

    def to_means(self, cotangents: Array) -> Array:
        spread = filters.by_filter(self._spec, cotangents)
        d_moments = np.einsum("pcfw,mfw->pcmw", spread, filters.coefficients(self._spec))
        return d_moments.reshape(*cotangents.shape[:2], 1, -1)

    def chain(self, patches: Array, d_angles: Array, target: Target, by_shifts: bool) -> dict[str, Array]:
        return {"inputs": self._encoding.pullback(patches, self._spec.temperature, d_angles[:, :, 0])}

    def mean_gradients(self, means: Array, cotangent: Array | None) -> dict[str, Array]:
        return filters.weight_gradients(self._spec, self._moments(means), cotangent)


class LiteralQuanv1d(Program):
    """Every filter's circuit, gate for gate."""

    def __init__(self, spec: Quanv1dSpec, options: BackendOptions, device: Device | None) -> None:
        self._spec = spec
        self._encoding = encoding_for(spec.wires, device, options.qubits)
        self.copies, layers, wires = spec.theta.shape
        self.circuits = (filter_circuit(self._encoding, layers),)
        first = self._encoding.slots
        self.slots = {"inputs": range(first), "weights": range(first, first + 2 * layers * wires)}

    def angles(self, patches: Array) -> Array:
        spec, first = self._spec, self._encoding.slots
        angles = np.empty((len(patches), self.copies, self.circuits[0].slots))
        angles[..., :first] = self._encoding.angles(patches, spec.temperature)[:, None]
        weights = np.stack([np.pi * spec.theta.astype(np.float64), spec.lam, spec.phi], axis=1)
        angles[..., first:] = weights.reshape(self.copies, -1)
        return angles

    def result(self, means: Array, variances: Array) -> Result:
        kept = np.s_[:, : self._spec.out_channels]
        return Result(
            expectations=means.reshape(len(means), -1)[kept],
            std_errors=np.sqrt(variances.reshape(len(means), -1)[kept]),
        )

    def to_means(self, cotangents: Array) -> Array:
        return filters.by_filter(self._spec, cotangents)

    def chain(self, patches: Array, d_angles: Array, target: Target, by_shifts: bool) -> dict[str, Array]:
        first = self._encoding.slots
        if target == "inputs":
            d_encoding = d_angles[..., :first].sum(axis=2)
            return {"inputs": self._encoding.pullback(patches, self._spec.temperature, d_encoding)}
        d_weights = d_angles[..., first:].reshape(*d_angles.shape[:3], 3, *self._spec.theta.shape[1:])
        return {"theta": np.pi * d_weights[:, :, :, 0], "lam": d_weights[:, :, :, 1]}
