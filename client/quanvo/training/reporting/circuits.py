"""Text drawings of a model's circuits."""

from typing import Any, NamedTuple

from torch import nn

from quanvo.training.fitting.optimizing import quantum_layers

_MOST_WIRES_DRAWN = 9
_MOST_ENCODING_WIRES_DRAWN = 3  # the encoding doubles with each wire
_MOST_GATES_DRAWN = 400


class Drawing(NamedTuple):
    layers: list[str]
    qubits: int
    text: str | None  # None for a circuit that is too large to read


def drawings(network: nn.Module) -> list[Drawing]:
    """Draw each circuit once for all the layers that run it."""
    found: dict[tuple[int, str | None], list[str]] = {}
    for name, layer in quantum_layers(network).items():
        found.setdefault(_drawn(layer), []).append(name or type(layer).__name__)
    return [Drawing(names, *circuit) for circuit, names in found.items()]


def _drawn(layer: Any) -> tuple[int, str | None]:
    from qiskit import QuantumCircuit
    from qiskit.circuit import Gate

    wires = getattr(layer, "wires", 0) if hasattr(layer, "lam") else 0  # of a quanvolution
    if wires > _MOST_WIRES_DRAWN:
        return wires, None
    circuit = layer.circuit()
    if wires > _MOST_ENCODING_WIRES_DRAWN:
        taps = layer.theta.shape[1]
        filter_gates, circuit = circuit.data[-wires * taps :], QuantumCircuit(wires)
        circuit.append(Gate("encoding(x)", wires, []), range(wires))
        for gate in filter_gates[: 2 * wires]:
            circuit.append(gate.operation, gate.qubits)
        if taps > 2:
            circuit.append(Gate(f"(U × {taps - 2})", wires, []), range(wires))
    fits = circuit.num_qubits <= _MOST_WIRES_DRAWN and len(circuit) <= _MOST_GATES_DRAWN
    return circuit.num_qubits, str(circuit.draw("text", fold=-1)) if fits else None
