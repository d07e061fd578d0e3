"""The noise that follows a gate: a device's or a noise model's, then the plain channels."""

import math
from functools import reduce

import numpy as np
from qiskit.quantum_info import Choi, Kraus, SuperOp
from qiskit_aer.noise import QuantumError, amplitude_damping_error, depolarizing_error, pauli_error

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.noise import GateError, Noise
from quanvo_circuits.devices.device import Device, NativeGate, Qubit


def native_error(device: Device, gate: NativeGate, added: tuple[Noise, ...]) -> QuantumError | None:
    """Build the channel after one of a device's gates, or give None if there is none."""
    if not gate.error and not gate.seconds:
        return added_error(len(gate.qubits), added, None)
    return _native_error(tuple(device.qubits[qubit] for qubit in gate.qubits), gate, added)


@cached
def _native_error(qubits: tuple[Qubit, ...], gate: NativeGate, added: tuple[Noise, ...]) -> QuantumError:
    return _as_error(_calibrated(qubits, gate), added)


@cached
def added_error(width: int, added: tuple[Noise, ...], modelled: GateError | None) -> QuantumError | None:
    """Build the channel after a gate on `width` qubits without a device, or give None if there is none."""
    if modelled is None:
        return _as_error(SuperOp(np.eye(4**width)), added) if added else None
    # Operators that were written with few digits keep probability only roughly, which Aer refuses.
    operators = modelled.operators
    sizes, axes = np.linalg.eigh(np.einsum("kji,kjl->il", operators.conj(), operators))
    return _as_error(SuperOp(Kraus(list(operators @ (axes / np.sqrt(sizes)) @ axes.conj().T))), added)


def kraus_operators(channel: SuperOp) -> Array:
    """Find a channel's fewest Kraus operators. Qiskit's conversion drops terms under 1e-8, which add up."""
    weights, vectors = np.linalg.eigh(Choi(channel).data)
    operators = (vectors * np.sqrt(weights.clip(0))).T[weights > 1e-15].reshape(-1, *channel.dim)
    return operators.swapaxes(1, 2)


def _as_error(own: SuperOp, added: tuple[Noise, ...]) -> QuantumError:
    if added:
        on_one_wire = reduce(SuperOp.compose, map(_channel, added))
        own = own.compose(reduce(SuperOp.tensor, [on_one_wire] * own.num_qubits))
    return QuantumError(Kraus(list(kraus_operators(own))))


def _calibrated(qubits: tuple[Qubit, ...], gate: NativeGate) -> SuperOp:
    """Build Aer's model of a device's gate: enough depolarising for the measured error, then relaxation."""
    relaxation = reduce(SuperOp.expand, (_relaxation(qubit.t1, qubit.t2, gate.seconds) for qubit in qubits))
    size = 2 ** len(qubits)
    fidelity = (relaxation.data.trace().real / size + 1) / (size + 1)
    missing = max(0.0, min(gate.error, size / (size + 1)) - (1 - fidelity))
    p = min(size * missing / (size * fidelity - 1), size**2 / (size**2 - 1)) if missing else 0.0
    identity = np.eye(size).ravel()
    return SuperOp((1 - p) * np.eye(size**2) + p * np.outer(identity, identity) / size).compose(relaxation)


def _relaxation(t1: float | None, t2: float | None, seconds: float) -> SuperOp:
    t1 = t1 or math.inf
    excited, coherent = math.exp(-seconds / t1), math.exp(-seconds / min(t2 or math.inf, 2 * t1))
    matrix = np.diag([1, coherent, coherent, excited])
    matrix[0, 3] = 1 - excited
    return SuperOp(matrix)


@cached
def _channel(noise: Noise) -> SuperOp:
    p = noise.chance
    if noise.channel == "thermal_relaxation":
        return _relaxation(noise.t1, noise.t2, noise.duration or 0)
    if noise.channel == "depolarizing":
        return depolarizing_error(p, 1).to_quantumchannel()
    if noise.channel == "amplitude_damping":
        return amplitude_damping_error(p).to_quantumchannel()
    return pauli_error([("X" if noise.channel == "bit_flip" else "Z", p), ("I", 1 - p)]).to_quantumchannel()
