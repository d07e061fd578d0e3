"""Gates and noise as Pauli transfer matrices.

Such a matrix maps a state's means of I, X, Y and Z to those afterwards. On two qubits, the index is
4 × the second qubit's Pauli + the first's.
"""

import math
from functools import cache, reduce

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit.library import get_standard_gate_name_mapping

from quanvo_service.stand_in.chip.calibration import Calibration

_PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_BASES = {2: _PAULIS, 4: np.array([np.kron(second, first) for second in _PAULIS for first in _PAULIS])}


def unitary(matrix: NDArray) -> NDArray:
    basis = _BASES[len(matrix)]
    conjugated = matrix @ basis @ matrix.conj().T
    return (np.einsum("iab,jba->ij", basis, conjugated).real / len(matrix)).round(15)


def zz_rotation(angle: float) -> NDArray:
    """exp(−i·angle·ZZ / 2)."""
    still, cosine, sine = _zz_terms()
    return still + math.cos(angle) * cosine + math.sin(angle) * sine


@cache
def _zz_terms() -> tuple[NDArray, NDArray, NDArray]:
    none, quarter, half = (unitary(np.diag([1, phase, phase, 1])) for phase in (1, 1j, -1))
    return (none + half) / 2, (none - half) / 2, quarter - (none + half) / 2


def relaxation(decay: float, dephasing: float) -> NDArray:
    """One qubit after a time t, where `decay` is t / T1 and `dephasing` is t / T2."""
    kept, coherent = math.exp(-decay), math.exp(-dephasing)
    return np.array([[1, 0, 0, 0], [0, coherent, 0, 0], [0, 0, coherent, 0], [1 - kept, 0, 0, kept]])


def noisy_gate(
    calibration: Calibration, name: str, qubits: tuple[int, ...], excess: float, over_rotation: float
) -> NDArray:
    """A gate with Aer's model of its calibrated error, and `excess` times that error on top."""
    error, seconds = calibration.gates[name, qubits]
    own = (calibration.qubits[qubit] for qubit in reversed(qubits))
    relaxed = reduce(np.kron, (relaxation(seconds / qubit.t1, seconds / qubit.t2) for qubit in own))
    # Depolarising makes up whatever relaxation leaves of the calibrated error.
    size = 2 ** len(qubits)
    fidelity = (np.trace(relaxed) / size + 1) / (size + 1)
    kept = max(0, 1 - size * max(0, error - (1 - fidelity)) / (size * fidelity - 1))
    kept *= max(0, 1 - excess * error * size / (size - 1))
    return relaxed @ np.diag([1] + [kept] * (size**2 - 1)) @ _ideal_gate(name, over_rotation)


def _ideal_gate(name: str, over_rotation: float) -> NDArray:
    """Build a gate's channel. CZ, CX and ECR each give one subspace a phase of π, plus `over_rotation`."""
    matrix = _matrix(name)
    subspace = (np.eye(len(matrix)) - matrix) / 2
    return unitary(matrix - np.expm1(1j * over_rotation) * subspace)


@cache
def _matrix(name: str) -> NDArray:
    return get_standard_gate_name_mapping()[name].to_matrix()


def readout(zero_to_one: float, one_to_zero: float) -> NDArray:
    """Build the map that puts the chance of reading 0 in the place of I, and that of 1 in the place of Z."""
    reads_one = np.array([1 + zero_to_one - one_to_zero, 0, 0, zero_to_one + one_to_zero - 1]) / 2
    return np.array([[1, 0, 0, 0] - reads_one, [0, 1, 0, 0], [0, 0, 1, 0], reads_one])
