"""HQD's pooling circuit."""

import numpy as np

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.result import Result
from quanvo_circuits.contract.specs import HqdSpec
from quanvo_circuits.gates.circuit import Circuit, Gate
from quanvo_circuits.programs.base import Program
from quanvo_circuits.request import Target


@cached
def pooling_circuit(pixels: int) -> Circuit:
    """Build the circuit for one window. The pixels take the first slots, and θ the rest."""
    gates = []
    for wire in range(pixels):
        if wire % 2 == 0:
            gates.append(Gate("rx", (wire,), (wire,)))
        else:
            gates += [Gate("h", (wire,)), Gate("rz", (wire,), (wire,))]
        gates.append(Gate("ry", (wire,), (pixels + wire,)))
    gates += [Gate("cx", (wire, wire + 1)) for wire in range(pixels - 1)]
    mean_z = tuple((1 << wire, 1 / pixels) for wire in range(pixels))
    return Circuit(pixels, 2 * pixels, tuple(gates), (mean_z,))


class Hqd(Program):
    """One circuit for each window, whose mean ⟨Z⟩ is the output."""

    def __init__(self, spec: HqdSpec) -> None:
        self._theta = spec.theta
        self.circuits = (pooling_circuit(spec.wires),)
        self.slots = {"inputs": range(spec.wires), "weights": range(spec.wires, 2 * spec.wires)}
        self.closed_form = spec

    def angles(self, patches: Array) -> Array:
        return np.hstack(np.broadcast_arrays(patches, self._theta), dtype=np.float64)[:, None]

    def result(self, means: Array, variances: Array) -> Result:
        return Result(expectations=means[:, 0], std_errors=np.sqrt(variances[:, 0]))

    def to_means(self, cotangents: Array) -> Array:
        return cotangents[:, :, None]

    def chain(self, patches: Array, d_angles: Array, target: Target, by_shifts: bool) -> dict[str, Array]:
        d_pixels, d_theta = np.split(d_angles[:, :, 0], 2, axis=-1)
        return {"inputs": d_pixels} if target == "inputs" else {"theta": d_theta}
