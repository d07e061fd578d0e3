"""Refuses a circuit that a device would drown in noise."""

import math
from dataclasses import replace

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.devices.device import Device
from quanvo_circuits.devices.regions import regions_for
from quanvo_circuits.devices.routing import route
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.programs.hqd import pooling_circuit
from quanvo_circuits.programs.quanv.encoding import encoding_for
from quanvo_circuits.programs.quanv.program import moment_circuits

MIN_FIDELITY = 0.1


def check_signal(device: Device, circuit: Circuit, kind: str, options: BackendOptions) -> None:
    """Raise `InvalidRequest`, naming a size that works, if the circuit's estimated fidelity is too low."""
    if options.allow_low_fidelity or (estimate := fidelity(device, circuit, options)) >= MIN_FIDELITY:
        return
    problem = (
        f"this {kind} circuit on {circuit.wires} qubits leaves no signal on {device.name}: "
        f"its estimated fidelity is at most {estimate:.2g}, and {MIN_FIDELITY} is needed"
    )
    remedy = f"{_smaller(device, circuit, kind, options)}, or insist with allow_low_fidelity=True."
    raise InvalidRequest("circuit", problem, remedy, circuit.wires)


def fidelity(device: Device, circuit: Circuit, options: BackendOptions) -> float:
    """Estimate the fidelity in the best region. A hopeless circuit gets a bound, without transpiling."""
    if (bound := _bound(device, circuit)) < MIN_FIDELITY**2:
        return bound
    return route(device, circuit, regions_for(device, circuit, options)[0]).fidelity


@cached
def _bound(device: Device, circuit: Circuit) -> float:
    return (1 - min((gate.error for gate in device.couplers.values()), default=0)) ** _entangling(circuit)


def _entangling(circuit: Circuit) -> int:
    return sum(len(gate.wires) > 1 for gate in circuit.gates)


def _smaller(device: Device, circuit: Circuit, kind: str, options: BackendOptions) -> str:
    def works(smaller: Circuit) -> bool:
        return fidelity(device, smaller, options) >= MIN_FIDELITY

    if kind == "quanv1d":
        for wires in range(min(circuit.wires - 1, 10), 0, -1):
            if works(moment_circuits(encoding_for(wires, device, options.qubits))[0]):
                return f"Keep in_channels × kernel_size to {2**wires} or less ({wires} qubits)"
    elif kind == "hqd":
        for side in range(math.isqrt(circuit.wires - 1), 0, -1):
            if works(pooling_circuit(side**2)):
                return f"Use a window of {side}×{side} or less ({side**2} qubits)"
    else:
        for share in (0.9, 0.75, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01):
            if works(replace(circuit, gates=circuit.gates[: int(share * len(circuit.gates))])):
                return f"Cut it to about {share:.0%} of its gates"
        return "Use fewer qubits"
    return "Use other qubits or another device"
