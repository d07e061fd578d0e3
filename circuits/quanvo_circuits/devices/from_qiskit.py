"""Turns Aer's noise models and Qiskit's targets into the data that a request carries."""

import math
from itertools import permutations
from typing import Any

import numpy as np
from qiskit.circuit import Parameter
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import BackendV2
from qiskit.quantum_info import Kraus, Operator, Pauli, SuperOp
from qiskit.transpiler import InstructionProperties, QubitProperties, Target
from qiskit_aer.noise import NoiseModel

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.custom_spec import GATES
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.noise import MAX_MODEL_NUMBERS, GateError
from quanvo_circuits.contract.target import MAX_TARGET_GATES, NATIVE_GATES
from quanvo_circuits.devices.noise import kraus_operators

_NEVER_RUN = ("reset", "delay", "barrier")


def as_data(options: dict[str, Any]) -> dict[str, Any]:
    """Replace Qiskit's objects among a backend's options by plain data. The rest is left for validation."""
    options, noise, target = dict(options), options.get("noise"), options.get("target")
    if isinstance(noise, NoiseModel | list | tuple):
        items = [noise] if isinstance(noise, NoiseModel) else noise
        options["noise"] = [_noise_model(item) if isinstance(item, NoiseModel) else item for item in items]
    if isinstance(target, BackendV2):
        options["target"] = _target(target.target) | {"name": (target.name or "target")[:64]}
    elif isinstance(target, Target):
        options["target"] = _target(target)
    return options


def _noise_model(model: NoiseModel) -> dict[str, Any]:
    errors, readouts, channels, numbers = [], [], _Channels(), 0
    for error in model.to_dict()["errors"]:
        (gate,), (qubits,) = error["operations"], error.get("gate_qubits", [None])
        if error["type"] == "roerror":
            if len(chances := error["probabilities"]) > 2:
                problem = "a readout error on several qubits is never applied, since each is measured alone"
                raise InvalidRequest("backend.noise", problem, "Give each qubit its own.")
            qubit = qubits[0] if qubits else None
            readouts.append({"qubit": qubit, "zero_to_one": chances[0][1], "one_to_zero": chances[1][0]})
        elif gate not in GATES and gate != "measure" and gate not in _NEVER_RUN:
            problem = f"the model has an error on {gate!r}, which is not one of Qiskit's standard gates"
            raise InvalidRequest("backend.noise", problem, "Attach it to a gate's name; labels are not kept.")
        elif gate not in _NEVER_RUN and numbers <= MAX_MODEL_NUMBERS:  # past it, validation refuses the model
            kraus = kraus_operators(SuperOp(channels.of_error(error, GATES.get(gate, (1, 0))[0])))
            pairs = np.stack([kraus.real, kraus.imag], axis=-1)
            errors.append(GateError.parse({"gate": gate, "qubits": qubits, "kraus": pairs}, "backend.noise"))
            numbers += pairs.size
    basis = [gate for gate in model.basis_gates if gate in GATES]
    return {"channel": "model", "basis_gates": basis, "errors": errors, "readouts": readouts}


class _Channels:
    """Builds superoperators from Aer's description of errors, converting each distinct operation once."""

    def __init__(self) -> None:
        self._standard = get_standard_gate_name_mapping()
        self._known: dict[tuple[object, ...], Array] = {}

    def of_error(self, error: dict[str, Any], width: int) -> Array:
        identity = np.eye(4**width)
        branches = [self._of_branch(steps, width) for steps in error["instructions"]]
        if error["type"] != "plerror":
            return np.tensordot(error["probabilities"], branches, 1)
        total = identity  # each generator of a Pauli-Lindblad error acts independently
        for rate, pauli in zip(error["rates"], branches, strict=True):
            total = total - math.expm1(-2 * rate) / 2 * (pauli - identity) @ total
        return total

    def _of_branch(self, steps: list[dict[str, Any]], width: int) -> Array:
        total = np.eye(4**width)
        for step in steps:
            name, qubits, params = step["name"], step["qubits"], step.get("params", [])
            key = name, width, *qubits, *(np.asarray(param).tobytes() for param in params)
            if key not in self._known:
                self._known[key] = (
                    SuperOp(np.eye(4**width)).compose(self._operation(name, params), qubits).data
                )
            total = self._known[key] @ total
        return total

    def _operation(self, name: str, params: list[Any]) -> SuperOp:
        if name in ("kraus", "unitary"):
            return SuperOp(Kraus(params))
        if name == "pauli":
            return SuperOp(Operator(Pauli(params[0])))
        if name not in GATES and name != "reset":
            remedy = "Build it from standard gates, resets, unitaries and Kraus operators."
            raise InvalidRequest("backend.noise", f"an error holds the operation {name!r}", remedy)
        return SuperOp(self._standard[name].base_class(*params))


def _target(target: Target) -> dict[str, Any]:
    count = target.num_qubits or 0
    gates, unknown = [], InstructionProperties()
    for name in sorted(set(target.operation_names).intersection(NATIVE_GATES) - {"id"}):
        operation, places = target.operation_from_name(name), target[name]
        if not all(isinstance(param, Parameter) for param in operation.params):
            continue  # it runs at one fixed angle only
        if None in places:  # it runs on any qubits
            if count**operation.num_qubits > MAX_TARGET_GATES:
                problem = f"{name} on any of {count} qubits passes the limit of {MAX_TARGET_GATES:,} gates"
                raise InvalidRequest("backend.target", problem, "Use fewer qubits, or a coupling map.")
            places = dict.fromkeys(permutations(range(count), operation.num_qubits), places[None])
        for qubits, found in places.items():
            error, seconds = (found or unknown).error, (found or unknown).duration
            gates.append({"name": name, "qubits": qubits, "error": error or 0, "seconds": seconds or 0})
    if not gates:
        problem = f"it has no qubits that run one of {', '.join(NATIVE_GATES)}"
        raise InvalidRequest(
            "backend.target", problem, "Give a target with a number of qubits and such gates."
        )
    qubits, measures = [], target.get("measure", {})
    for qubit, own in enumerate(target.qubit_properties or [None] * count):
        own, read = own or QubitProperties(), measures.get((qubit,)) or measures.get(None) or unknown
        flips = dict.fromkeys(("zero_to_one", "one_to_zero"), read.error or 0)
        qubits.append(
            {"t1": own.t1 or None, "t2": own.t2 or None, "readout_seconds": read.duration or 0} | flips
        )
    return {"qubits": qubits, "gates": gates}
