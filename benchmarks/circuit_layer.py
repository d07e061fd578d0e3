"""`CircuitLayer` on `fast`, forward and backward, against PennyLane's default.qubit and Lightning.

Both circuits encode by RY angles and measure Z on each qubit. Where a peer is faster, or fits in memory, only
on part of a batch, it runs on that part and its time is scaled up.
"""

import argparse
from functools import partial

import pennylane as qml
import torch
from qiskit.circuit import ParameterVector, QuantumCircuit

import quanvo
from benchmarks.timing import duration, figure, print_table, side_by_side

LAYERS = 3
# default.qubit keeps a state for every gate and row, and is slower per row once those leave the cache.
AMPLITUDES_AT_ONCE = 2**18
LIGHTNING_ROWS = 16  # it runs a batch row by row


def strongly_entangling(qubits):
    """Three rotations on each qubit, then a ring of CX with a range that grows by layer."""
    for layer in range(LAYERS):
        yield from ((gate, [qubit]) for qubit in range(qubits) for gate in ("rz", "ry", "rz"))
        yield from (("cx", [qubit, (qubit + layer % (qubits - 1) + 1) % qubits]) for qubit in range(qubits))


def controlled_rotations(qubits):
    """RX on each qubit, a ring of trainable CRY, then a chain of CZ."""
    for _ in range(LAYERS):
        yield from (("rx", [qubit]) for qubit in range(qubits))
        yield from (("cry", [qubit, (qubit + 1) % qubits]) for qubit in range(qubits))
        yield from (("cz", [qubit, qubit + 1]) for qubit in range(qubits - 1))


ANSATZE = {"rotations and CX": strongly_entangling, "RX, CRY and CZ": controlled_rotations}
PEER_GATES = {"rx": qml.RX, "ry": qml.RY, "rz": qml.RZ, "cry": qml.CRY, "cx": qml.CNOT, "cz": qml.CZ}


def with_weights(gates, weights):
    weights = iter(weights)
    return ((name, [next(weights)] if "r" in name else [], wires) for name, wires in gates)


def quanvo_layer(gates, qubits):
    inputs, weights = (
        ParameterVector("x", qubits),
        ParameterVector("w", sum("r" in name for name, _ in gates)),
    )
    circuit = QuantumCircuit(qubits)
    for qubit in range(qubits):
        circuit.ry(inputs[qubit], qubit)
    for name, angles, wires in with_weights(gates, weights):
        getattr(circuit, name)(*angles, *wires)
    return quanvo.nn.CircuitLayer(circuit, inputs, weights, dtype=torch.float64)


def peer_layer(gates, qubits, weight, device, method):
    @qml.qnode(
        qml.device(device, wires=qubits),
        interface="torch",
        diff_method=method,
        device_vjp=method == "adjoint",
    )
    def circuit(x, weight):
        qml.AngleEmbedding(x, range(qubits), rotation="Y")
        for name, angles, wires in with_weights(gates, weight):
            PEER_GATES[name](*angles, wires=wires)
        return [qml.expval(qml.Z(qubit)) for qubit in range(qubits)]

    return lambda x: torch.stack(circuit(x, weight), dim=-1)


def step(layer, x):
    x = x.detach().requires_grad_()
    layer(x).square().sum().backward()
    return x.grad


def compare(ansatz, qubits, batch):
    gates, x = list(ANSATZE[ansatz](qubits)), torch.randn(batch, qubits, dtype=torch.float64)
    layer = quanvo_layer(gates, qubits)
    rows = batch, min(batch, AMPLITUDES_AT_ONCE >> qubits), min(batch, LIGHTNING_ROWS)
    layers = [layer] + [
        peer_layer(gates, qubits, layer.weight, *peer)
        for peer in (("default.qubit", "backprop"), ("lightning.qubit", "adjoint"))
    ]
    error = (step(layer, x[:2]) - step(layers[1], x[:2])).abs().max()
    times = side_by_side(
        *(partial(step, own, x[:count]) for own, count in zip(layers, rows, strict=True)), rounds=3
    )
    ours, *peers = (seconds * batch / count for seconds, count in zip(times, rows, strict=True))
    return (
        ansatz,
        qubits,
        batch,
        *map(duration, [ours, *peers]),
        f"{figure(min(peers) / ours)}×",
        f"{error:.0e}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, nargs="+", default=[4, 8, 12])
    parser.add_argument("--batches", type=int, nargs="+", default=[32, 4096])
    arguments = parser.parse_args()
    torch.manual_seed(0)
    print_table(
        ["ansatz", "qubits", "batch", "Quanvo", "default.qubit", "Lightning", "ratio", "largest difference"],
        (
            compare(a, qubits, batch)
            for a in ANSATZE
            for qubits in arguments.qubits
            for batch in arguments.batches
        ),
    )


if __name__ == "__main__":
    main()
