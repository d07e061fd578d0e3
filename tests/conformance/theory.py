"""The two circuits written from their definitions with Qiskit alone, as an oracle."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix, Kraus, Statevector
from scipy.special import softmax

X, Y, Z = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])
CHANNELS = ["depolarizing", "amplitude_damping", "phase_flip", "bit_flip"]


def kraus(channel, p):
    """The HQD paper's equations 19 to 25."""
    if channel == "amplitude_damping":
        return Kraus([np.diag([1, np.sqrt(1 - p)]), np.array([[0, np.sqrt(p)], [0, 0]])])
    errors = {"depolarizing": [(p / 4, X), (p / 4, Y), (p / 4, Z)], "phase_flip": [(p, Z)]}
    terms = errors.get(channel, [(p, X)])
    terms = [(1 - sum(chance for chance, _ in terms), np.eye(2)), *terms]
    return Kraus([np.sqrt(chance) * operator for chance, operator in terms])


def quanv1d(wires=2, layers=2, out_channels=3, seed=0):
    shape = (-(-out_channels // wires), layers, wires)
    theta, phi, lam = np.random.default_rng(seed).normal(size=(3, *shape))
    return {"kind": "quanv1d", "theta": theta, "phi": phi, "lam": lam, "out_channels": out_channels}


def hqd(pixels=4):
    return {"kind": "hqd", "theta": np.resize([0.3, -1.2, -0.2, -1.8, 0.1], pixels)}


def patches(count, length, seed=1):
    return np.random.default_rng(seed).normal(size=(count, length))


def encoded(patch, wires):
    """Wire w is qubit w, and wire 0 is the amplitude index's most significant bit."""
    amplitudes = np.zeros(2**wires)
    amplitudes[: len(patch)] = np.sqrt(softmax(patch))
    return Statevector(amplitudes).reverse_qargs()


def filtered(spec, patch):
    """Each filter's final state."""
    _, layers, wires = spec["theta"].shape
    for theta, phi, lam in zip(spec["theta"], spec["phi"], spec["lam"], strict=True):
        circuit = QuantumCircuit(wires)
        for layer in reversed(range(layers)):
            for wire in range(wires):
                circuit.u(np.pi * theta[layer, wire], phi[layer, wire], lam[layer, wire], wire)
        yield encoded(patch, wires).evolve(circuit)


def pooling(spec, window):
    circuit = QuantumCircuit(len(window))
    for wire, (pixel, theta) in enumerate(zip(window, spec["theta"], strict=True)):
        if wire % 2:
            circuit.h(wire)
            circuit.rz(pixel, wire)
        else:
            circuit.rx(pixel, wire)
        circuit.ry(theta, wire)
    for wire in range(len(window) - 1):
        circuit.cx(wire, wire + 1)
    return circuit


def with_gate_noise(circuit, channel):
    state = DensityMatrix.from_int(0, 2**circuit.num_qubits)
    for step in circuit:
        qubits = [circuit.find_bit(qubit).index for qubit in step.qubits]
        state = state.evolve(step.operation, qubits)
        for qubit in qubits:
            state = state.evolve(channel, [qubit])
    return state


def z_statistics(state, channel=None):
    """The mean and the covariance of one shot of Z on every wire, after `channel` on each."""
    wires = state.num_qubits
    if channel is not None:
        state = DensityMatrix(state)
        for wire in range(wires):
            state = state.evolve(channel, [wire])
    signs = 1 - 2 * (np.arange(2**wires)[:, None] >> np.arange(wires) & 1)
    chances = state.probabilities()
    mean = chances @ signs
    return mean, signs.T @ (chances[:, None] * signs) - np.outer(mean, mean)


def outputs(spec, patch, channel=None):
    if spec["kind"] == "hqd":
        return z_statistics(Statevector(pooling(spec, patch)), channel)[0].mean(keepdims=True)
    means = [z_statistics(state, channel)[0] for state in filtered(spec, patch)]
    return np.concatenate(means)[: spec["out_channels"]]


def jacobian(function, point, step=1e-5):
    """Central differences, with shape (*function's, *point's)."""
    moves = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = np.stack([(function(point + move) - function(point - move)) / (2 * step) for move in moves], -1)
    return slopes.reshape(*slopes.shape[:-1], *point.shape)
