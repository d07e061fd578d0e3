"""Shows the circuits that a model's layers really run on a backend."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from qiskit.circuit import ClassicalRegister, ParameterVector, QuantumCircuit, QuantumRegister
from qiskit.circuit.library import get_standard_gate_name_mapping
from torch import Tensor, nn

from quanvo._auto_shots import AutoShotOptions
from quanvo._backend import Backend, as_backend
from quanvo._notebook import html_table
from quanvo.quoting import one_pass, text_table, transpiled_quotes
from quanvo_circuits.contract import expressions
from quanvo_circuits.contract.transpiled import TranspiledCircuit

_HEADINGS = "layer", "circuit", "qubits", "depth", "two-qubit gates"
_DEVICE_HEADINGS = "duration", "estimated fidelity", "regions"


class LayerCircuit(TranspiledCircuit):
    """One of a layer's circuits, with its `qubits`, `depth`, `two_qubit_gates`, `seconds` and `fidelity`."""

    layer: str
    setting: int  # a layer has a circuit for each basis that it measures in

    @cached_property
    def circuit(self) -> QuantumCircuit:
        """The Qiskit circuit. Its qubits bear their numbers on the device, and `x` holds the angles."""
        registers = (QuantumRegister(1, f"q{qubit}") for qubit in self.qubits)
        circuit = QuantumCircuit(*registers, ClassicalRegister(len(self.measured), "meas"), name=self.layer)
        standard, x = get_standard_gate_name_mapping(), ParameterVector("x", self.angles)

        def value(angle: expressions.Expression) -> Any:
            if isinstance(angle, expressions.Call):
                return expressions.OPERATIONS[angle.operation].value(*map(value, angle.arguments))
            return x[angle.position] if isinstance(angle, expressions.Variable) else angle

        for gate in self.gates:
            angles = (value(expressions.parse(p)) if isinstance(p, str) else p for p in gate.params)
            circuit.append(standard[gate.name].base_class(*angles), gate.qubits, copy=False)
        circuit.measure(self.measured, circuit.clbits)
        return circuit

    def __repr__(self) -> str:
        return f"<LayerCircuit {self.setting} of {self.layer}: {len(self.qubits)} qubits, depth {self.depth}>"


@dataclass(frozen=True)
class Transpiled:
    """The circuits of a model's layers, in the order in which they run. `str()` gives them as a table."""

    circuits: list[LayerCircuit]
    device: str | None

    def table(self) -> list[tuple[str, ...]]:
        """Write the headings, then each circuit's figures. Some exist only on a device."""
        rows: list[tuple[str, ...]] = [_HEADINGS + (_DEVICE_HEADINGS if self.device else ())]
        for each in self.circuits:
            counts = each.setting, len(each.qubits), each.depth, each.two_qubit_gates
            rows.append((each.layer, *(f"{count:,}" for count in counts)))
            if each.seconds is not None:
                rows[-1] += f"{each.seconds * 1e6:,.2f} µs", f"{each.fidelity:.3f}", str(each.regions)
        return rows

    def __str__(self) -> str:
        return text_table(*self.table())

    def _repr_html_(self) -> str:
        return html_table(*self.table())


def transpile(
    model: nn.Module, batch: Tensor, backend: Backend | str, *, training: bool = False
) -> Transpiled:
    """Show the circuits that a layer or a whole model runs on `backend`, with their size and fidelity.

    Nothing runs, and the model is left as it is. A circuit whose fidelity is too low to run is shown too.

    Args:
        model: A quantum layer, or any module that holds some.
        batch: An input of the model. Only its shape matters.
        backend: A `Backend` or its name.
        training: Put the model in training mode.

    Returns:
        A table to print. Each of its `circuits` has its `layer`, the Qiskit `circuit`, and its `qubits`,
            `depth`, `two_qubit_gates`, `seconds` and `fidelity`.

    Examples:
        >>> import quanvo, torch
        >>> found = quanvo.transpile(quanvo.nn.Quanv1d(2, 2, 2), torch.zeros(1, 2, 8), "fast:fake_manila")
        >>> found.circuits[0].two_qubit_gates
        1
    """
    return transpile_work(one_pass(model, [batch], training), backend)


def transpile_work(work: Callable[[Backend], object], backend: Backend | str) -> Transpiled:
    """Give the circuits of the jobs that `work` sends to its argument, which answers with zeros."""
    backend, device = as_backend(backend), None
    if isinstance(backend.options, AutoShotOptions):  # the circuits are the same for any number
        backend = backend.with_options(shots=1)
    by_layer: dict[str, dict[TranspiledCircuit, None]] = {}
    for layer, quote in transpiled_quotes(work, backend):
        by_layer.setdefault(layer, {}).update(dict.fromkeys(quote.transpiled or ()))
        device = quote.device
    circuits = [
        LayerCircuit(**dict(circuit), layer=layer, setting=setting)
        for layer, distinct in by_layer.items()
        for setting, circuit in enumerate(distinct)
    ]
    return Transpiled(circuits, device)
