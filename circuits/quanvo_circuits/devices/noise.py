"""The noise that follows a gate: the device's own, then the user's."""

import math
from functools import reduce

import numpy as np
from qiskit.quantum_info import Choi, Kraus, SuperOp
from qiskit_aer.noise import QuantumError, amplitude_damping_error, depolarizing_error, pauli_error

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.options import Noise
from quanvo_circuits.devices.device import Device, NativeGate, Qubit


def native_error(device: Device, gate: NativeGate, added: tuple[Noise, ...]) -> QuantumError | None:
    """Build the channel after one of a device's gates, or give None if there is none."""
    return _native_error(tuple(device.qubits[qubit] for qubit in gate.qubits), gate, added)


@cached
def _native_error(
    qubits: tuple[Qubit, ...], gate: NativeGate, added: tuple[Noise, ...]
) -> QuantumError | None:
    if not gate.error and not gate.seconds:
        return added_error(len(gate.qubits), added)
    own = _calibrated(qubits, gate)
    return _as_error(own.compose(_added(len(gate.qubits), added)) if added else own)


@cached
def added_error(width: int, added: tuple[Noise, ...]) -> QuantumError | None:
    return _as_error(_added(width, added)) if added else None


def _calibrated(qubits: tuple[Qubit, ...], gate: NativeGate) -> SuperOp:
    """Aer's model of a device's gate: relaxation, after as much depolarising as makes up the measured error.

    Aer's own functions build it from up to 144 circuits, which takes half a minute for a packed chip.
    """
    relaxation = reduce(SuperOp.expand, (_relaxation(qubit, gate.seconds) for qubit in qubits))
    size = 2 ** len(qubits)
    fidelity = (relaxation.data.trace().real / size + 1) / (size + 1)
    missing = max(0.0, min(gate.error, size / (size + 1)) - (1 - fidelity))
    p = min(size * missing / (size * fidelity - 1), size**2 / (size**2 - 1)) if missing else 0.0
    identity = np.eye(size).ravel()
    return SuperOp((1 - p) * np.eye(size**2) + p * np.outer(identity, identity) / size).compose(relaxation)


def _relaxation(qubit: Qubit, seconds: float) -> SuperOp:
    t1 = qubit.t1 or math.inf
    excited, coherent = math.exp(-seconds / t1), math.exp(-seconds / min(qubit.t2 or math.inf, 2 * t1))
    matrix = np.diag([1, coherent, coherent, excited])
    matrix[0, 3] = 1 - excited
    return SuperOp(matrix)


@cached
def _added(width: int, added: tuple[Noise, ...]) -> SuperOp:
    on_one_wire = reduce(SuperOp.compose, (_channel(noise).to_quantumchannel() for noise in added))
    return reduce(SuperOp.tensor, [on_one_wire] * width)


def _channel(noise: Noise) -> QuantumError:
    if noise.channel == "depolarizing":
        return depolarizing_error(noise.p, 1)
    if noise.channel == "amplitude_damping":
        return amplitude_damping_error(noise.p)
    return pauli_error([("X" if noise.channel == "bit_flip" else "Z", noise.p), ("I", 1 - noise.p)])


def _as_error(channel: SuperOp) -> QuantumError:
    """As one Kraus map. Qiskit's own conversion drops terms under 1e-8, and those add up over a circuit."""
    weights, vectors = np.linalg.eigh(Choi(channel).data)
    operators = (vectors * np.sqrt(weights.clip(0))).T[weights > 1e-15].reshape(-1, *channel.dim)
    return QuantumError(Kraus(list(operators.swapaxes(1, 2))))
