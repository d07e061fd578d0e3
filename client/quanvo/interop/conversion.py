"""From a `QuantumCircuit` or OpenQASM 3 to a custom circuit."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Pauli, SparseObservable, SparsePauliOp

from quanvo.interop.instructions import Flattened, expression_text, flatten
from quanvo.interop.observables import ObservableLike, pauli_sum
from quanvo_circuits.contract.custom_spec import CustomSpec, InputEncoding
from quanvo_circuits.contract.errors import InvalidRequest, shown
from quanvo_circuits.contract.values import suggestion

CircuitLike: TypeAlias = QuantumCircuit | str
Parameters: TypeAlias = Iterable[Parameter | str]


def custom_circuit(
    circuit: CircuitLike,
    inputs: Parameters = (),
    weights: Parameters = (),
    observables: ObservableLike | Iterable[ObservableLike] | None = None,
    *,
    probabilities: Iterable[int] | None = None,
    encoding: InputEncoding = "angle",
    temperature: float = 1.0,
    values: ArrayLike | None = None,
) -> CustomSpec:
    """Convert a Qiskit circuit for `Backend.run` and `Backend.quote`, which need no torch.

    The arguments are those of `quanvo.nn.CircuitLayer`. `values` holds the weights, with shape (weights,),
    and is zeros by default. Final measurements are ignored.

    Returns:
        The job's circuit. Its `model_dump(mode="json")` is what the REST API takes.

    Examples:
        >>> import quanvo
        >>> from qiskit.circuit import Parameter, QuantumCircuit
        >>> circuit = QuantumCircuit(1)
        >>> _ = circuit.rx(Parameter("x"), 0)
        >>> spec = quanvo.custom_circuit(circuit, inputs=["x"])
        >>> quanvo.Backend().run(spec, [[0.0], [3.14159]]).expectations.round(3).tolist()
        [[1.0], [-1.0]]
    """
    circuit = as_circuit(circuit)
    inputs, weights = _resolved(circuit, inputs, "inputs"), _resolved(circuit, weights, "weights")
    flat = flatten(circuit, from_zero=encoding == "angle")
    _check_roles(circuit, inputs + weights)
    virtual = circuit.layout.final_index_layout() if circuit.layout else None
    if virtual and encoding != "angle":
        remedy = "Pass the circuit before transpiling: the backend lays it out."
        raise InvalidRequest("circuit", "amplitudes cannot go in front of a circuit with a layout", remedy)
    if isinstance(observables, SparsePauliOp | SparseObservable | Pauli | str | Mapping):
        observables = [observables]
    if observables is not None:
        observables = [pauli_sum(item, f"observables[{at}]") for at, item in enumerate(observables)]
        if virtual:
            observables = [_laid_out(terms, virtual, circuit.num_qubits) for terms in observables]
    if isinstance(probabilities, Iterable) and not isinstance(probabilities, str):
        probabilities = list(probabilities)
        if virtual:
            probabilities = _physical(probabilities, virtual)
    spec = build_spec(
        circuit.num_qubits,
        flat,
        inputs,
        weights,
        observables=observables,
        probabilities=probabilities,
        measure=virtual,
        encoding=encoding,
        temperature=temperature,
    )
    return spec if values is None else spec.with_weights(values)


def build_spec(
    qubits: int,
    flat: Flattened,
    inputs: Sequence[Parameter],
    weights: Sequence[Parameter],
    /,
    detached: Iterable[Parameter] = (),
    **fields: Any,
) -> CustomSpec:
    """Write the gates as a custom circuit. No gradient passes to the `detached` inputs."""
    names = {parameter: f"x[{at}]" for at, parameter in enumerate(inputs)}
    names |= {parameter: f"w[{at}]" for at, parameter in enumerate(weights)}
    names |= {parameter: f"detach({names[parameter]})" for parameter in detached}
    listed = [
        {"name": name, "qubits": on, "params": [expression_text(param, names) for param in params]}
        for name, on, params in flat.gates
    ]
    spec = {
        "qubits": qubits,
        "gates": listed,
        "inputs": len(inputs) or None,
        "weights": np.zeros(len(weights)),
    }
    if flat.amplitudes:
        position = {parameter: at for at, parameter in enumerate(inputs)}
        if not position.keys() >= set(flat.amplitudes):
            problem = "a parameter of the raw_feature_vector is a weight"
            raise InvalidRequest("weights", problem, "List all of its parameters in `inputs`.")
        fields |= {"encoding": "state", "amplitudes": [position[parameter] for parameter in flat.amplitudes]}
    return CustomSpec.parse(spec | fields, within="circuit")


def _physical(qubits: list[int], virtual: list[int]) -> list[int]:
    if not all(qubit in range(len(virtual)) for qubit in qubits):
        problem = f"expected qubits from 0 to {len(virtual) - 1}, got {shown(qubits)}"
        raise InvalidRequest("probabilities", problem, "Number them as they were before transpiling.")
    return [virtual[int(qubit)] for qubit in qubits]


def _laid_out(terms: dict[str, float], virtual: list[int], qubits: int) -> dict[str, float]:
    """Move an observable to physical qubits. As in Qiskit, one of the circuit's width is there already."""
    if len(next(iter(terms))) != len(virtual) or len(virtual) == qubits:
        return terms
    return pauli_sum(SparsePauliOp.from_list(terms.items()).apply_layout(virtual, qubits))


def as_circuit(circuit: CircuitLike) -> QuantumCircuit:
    if isinstance(circuit, QuantumCircuit):
        return circuit
    if not isinstance(circuit, str):
        raise InvalidRequest(
            "circuit",
            f"expected a QuantumCircuit or OpenQASM 3 text, got {shown(circuit)}",
            "Append a lone gate to a QuantumCircuit first.",
        )
    from openqasm3.parser import QASM3ParsingError
    from qiskit import qasm3

    try:
        return qasm3.loads(circuit.removeprefix("\ufeff"))
    except AttributeError as error:  # the parser's answer to a text without a statement
        raise InvalidRequest(
            "circuit",
            f"{shown(circuit)} holds no OpenQASM 3 statement",
            'Give text such as "OPENQASM 3.0; qubit q; U(1, 0, 0) q;".',
        ) from error
    # The importer lets Python's own errors through, for a wrong index, argument count or division.
    except (QiskitError, QASM3ParsingError, TypeError, IndexError, ZeroDivisionError) as error:
        problem = f"cannot read {shown(circuit)} as OpenQASM 3: {str(error) or 'its syntax is wrong'}"
        remedy = (
            "Give text that `qiskit.qasm3.loads` reads."
            if ";" in circuit
            else "Pass the program's text, not its path."
        )
        raise InvalidRequest("circuit", problem, remedy) from error


def _resolved(circuit: QuantumCircuit, given: Parameters, field: str) -> list[Parameter]:
    """Look the parameters up, in the order given. Names are unique in a circuit."""
    if isinstance(given, str | Parameter):
        given = [given]
    by_name = {parameter.name: parameter for parameter in circuit.parameters}
    parameters = []
    for item in given:
        if not isinstance(item, Parameter | str):
            raise InvalidRequest(
                field,
                f"expected Qiskit parameters or their names, got {shown(item)}",
                'Give a flat list, such as `features.parameters` or ["x", "y"].',
            )
        name = item if isinstance(item, str) else item.name
        if name not in by_name:
            remedy = suggestion(name, by_name) or f"It has {shown(list(by_name))}."
            raise InvalidRequest(field, f"the circuit has no parameter {shown(name)}", remedy)
        parameters.append(by_name[name])
    return parameters


def _check_roles(circuit: QuantumCircuit, listed: list[Parameter]) -> None:
    counts = Counter(listed)
    if repeated := [parameter.name for parameter, count in counts.items() if count > 1]:
        problem = f"inputs and weights list {shown(repeated)} more than once"
        raise InvalidRequest("circuit", problem, "List each parameter once, in one of the two.")
    if unbound := [parameter.name for parameter in circuit.parameters if parameter not in counts]:
        remedy = "Add them to `inputs` or `weights`, or assign them values."
        raise InvalidRequest("circuit", f"the parameters {shown(unbound)} are unbound", remedy)
