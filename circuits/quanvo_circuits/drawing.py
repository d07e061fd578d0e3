"""The built-in circuits as Qiskit circuits with readable parameters, to draw or to run elsewhere.

They come from the same gate lists that the backends run. Wire w is Qiskit's qubit w.
"""

import numpy as np
from qiskit.circuit import ParameterExpression, ParameterVector, QuantumCircuit

from quanvo_circuits.contract.arrays import Array, finite_array
from quanvo_circuits.contract.specs import wires_for
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.programs.hqd import pooling_circuit
from quanvo_circuits.programs.quanv.encoding import encoding_for
from quanvo_circuits.programs.quanv.program import filter_circuit, moment_circuits


def encoding_circuit(wires: int) -> QuantumCircuit:
    """Build the amplitude encoding of `Quanv1d` on this many wires. `encoding_angles` gives its parameters.

    Examples:
        >>> import numpy as np
        >>> from quanvo_circuits.drawing import encoding_angles, encoding_circuit
        >>> angles = encoding_angles(np.array([[0.1, 0.5, 0.2, 0.9]]))
        >>> encoding_circuit(wires=2).assign_parameters(angles[0]).num_parameters
        0
    """
    _, all_z = moment_circuits(encoding_for(wires))
    return _named(all_z, "encoding", list(ParameterVector("x", all_z.slots)))


def encoding_angles(patches: Array, temperature: float = 1.0) -> Array:
    """Compute the parameters `x` of the encoding: (patches, patch length) → (patches, 2**wires − 1)."""
    patches = finite_array(patches, "patches", "patch length")
    return encoding_for(wires_for(patches.shape[1])).angles(patches, temperature)


def quanv1d_circuit(wires: int, layers: int) -> QuantumCircuit:
    """Build the encoding and one filter. `theta`, `lam` and `phi` are indexed by `layer * wires + wire`."""
    encoding = encoding_for(wires)
    theta, lam, phi = (ParameterVector(name, layers * wires) for name in ("theta", "lam", "phi"))
    angles = [*ParameterVector("x", encoding.slots), *(np.pi * angle for angle in theta), *lam, *phi]
    return _named(filter_circuit(encoding, layers), "quanv1d", angles)


def hqd_circuit(pixels: int) -> QuantumCircuit:
    """Build the pooling circuit, with the window's pixels `x` and the weights `theta`."""
    angles = [*ParameterVector("x", pixels), *ParameterVector("theta", pixels)]
    return _named(pooling_circuit(pixels), "hqd", angles)


def _named(circuit: Circuit, name: str, angles: list[ParameterExpression]) -> QuantumCircuit:
    named = circuit.to_qiskit().assign_parameters(angles)
    named.name = name
    return named
