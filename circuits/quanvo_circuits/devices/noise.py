"""A device's gate noise: Aer's own model, built only for the gates that run."""

from functools import lru_cache

from qiskit.providers import QubitProperties
from qiskit.transpiler import InstructionProperties
from qiskit_aer.noise import QuantumError
from qiskit_aer.noise.device import basic_device_gate_errors

from quanvo_circuits.devices.device import Device, NativeGate
from quanvo_circuits.devices.routing import target_of


@lru_cache(maxsize=4096)
def gate_error(device: Device, gate: NativeGate) -> QuantumError | None:
    """Relaxation for the gate's length, and as much depolarising as makes up its measured error."""
    qubits = [QubitProperties(device.qubits[qubit].t1, device.qubits[qubit].t2) for qubit in gate.qubits]
    step = gate.name, tuple(range(len(qubits)))
    target = target_of({step: InstructionProperties(gate.seconds, gate.error)}, qubits)
    return next((error for _, _, error in basic_device_gate_errors(target=target)), None)
