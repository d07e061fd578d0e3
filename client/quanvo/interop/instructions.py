"""The standard gates and final measurements that a `QuantumCircuit` comes down to."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from qiskit.circuit import (
    Barrier,
    BoxOp,
    CircuitInstruction,
    Clbit,
    ControlFlowOp,
    Delay,
    ForLoopOp,
    Instruction,
    Measure,
    Parameter,
    ParameterExpression,
    QuantumCircuit,
    Reset,
)
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.exceptions import QiskitError

from quanvo.interop.evolution import evolution_circuit, with_exact_evolutions
from quanvo.interop.qiskit_internals import expression_steps
from quanvo_circuits.contract.custom_spec import MAX_GATES
from quanvo_circuits.contract.errors import InvalidRequest


class StandardGate(NamedTuple):
    name: str
    qubits: tuple[int, ...]
    params: Sequence[float | ParameterExpression]


class Flattened(NamedTuple):
    gates: list[StandardGate]
    amplitudes: list[Parameter]  # those of a `raw_feature_vector` at the start, which the gates follow
    measured: dict[Clbit, int]  # the qubit that each classical bit reads


def flatten(circuit: QuantumCircuit, from_zero: bool = True) -> Flattened:
    """List a circuit's gates and measurements. `from_zero` says that no encoding goes in front of it."""
    gates: list[StandardGate] = []
    measured: dict[Clbit, int] = {}
    amplitudes: list[Parameter] = []
    finished: set[int] = set()
    used = set() if from_zero else set(range(circuit.num_qubits))
    for count, (instruction, qubits, clbits, within) in enumerate(
        _expand(circuit, range(circuit.num_qubits), circuit.clbits)
    ):
        if count > 10 * MAX_GATES or len(gates) > MAX_GATES:
            problem = f"it comes to more than the limit of {MAX_GATES:,} gates"
            raise InvalidRequest("circuit", problem, "Use fewer repetitions, or smaller unitaries.")
        if instruction.is_standard_gate():
            if late := finished.intersection(qubits):
                problem = f"a mid-circuit 'measure' of qubit {min(late)} comes before {instruction.name!r}"
                raise InvalidRequest("circuit", problem, "Measure each qubit only after its last gate.")
            if qubits:  # a global phase has none, and no effect
                gates.append(StandardGate(instruction.name, qubits, instruction.params))
                used.update(qubits)
        elif _is_raw_features(instruction):
            if amplitudes or (used | finished) & {*qubits} or not _all_different(instruction.params):
                problem = "this raw_feature_vector is not a single state that the circuit starts from"
                remedy = 'Put one first, with a parameter for each amplitude, or use encoding="state".'
                raise InvalidRequest("circuit", problem, remedy)
            amplitudes, gates[:0] = list(instruction.params), _swaps_to(qubits)
            used.update(qubits)
        elif isinstance(instruction.operation, Measure):
            measured[clbits[0]] = qubits[0]
            finished.add(qubits[0])
        elif isinstance(instruction.operation, Reset) and qubits[0] in used:
            problem = f"'reset'{within} is not unitary, and qubit {qubits[0]} is no longer at 0"
            remedy = "Put it before the qubit's first gate, or use `prepare_state`, which does not reset."
            raise InvalidRequest("circuit", problem, remedy)
    return Flattened(gates, amplitudes, measured)


def _is_raw_features(instruction: CircuitInstruction) -> bool:
    """Recognise qiskit-machine-learning's placeholder, which has no gates until its amplitudes are bound."""
    return instruction.name == "ParameterizedInitialize" and instruction.is_parameterized()


def _all_different(params: Sequence[object]) -> bool:
    return len({param for param in params if isinstance(param, Parameter)}) == len(params)


def _swaps_to(qubits: Sequence[int]) -> list[StandardGate]:
    """Move a state from the first qubits, where the encoding leaves it, to these."""
    places, swaps = list(range(len(qubits))), []
    for at, qubit in enumerate(qubits):
        if (place := places[at]) != qubit:
            swaps.append(StandardGate("swap", (place, qubit), ()))
            places = [{place: qubit, qubit: place}.get(other, other) for other in places]
    return swaps


def _expand(
    circuit: QuantumCircuit, qubits: Sequence[int], clbits: Sequence[Clbit], within: str = ""
) -> Iterator[tuple[CircuitInstruction, tuple[int, ...], list[Clbit], str]]:
    """List each instruction with its outermost bits and gate, followed by those that define it.

    A gate is known by its type and not by its name: a file can define its own `ry`.
    """
    qubit_at = dict(zip(circuit.qubits, qubits, strict=True))
    clbit_at = dict(zip(circuit.clbits, clbits, strict=True))
    for instruction in circuit.data:
        own_qubits = tuple(qubit_at[qubit] for qubit in instruction.qubits)
        own_clbits = [clbit_at[clbit] for clbit in instruction.clbits]
        yield instruction, own_qubits, own_clbits, within
        if not instruction.is_standard_gate() and not _is_raw_features(instruction):
            for body in _bodies(instruction, within):
                yield from _expand(body, own_qubits, own_clbits, within or f" inside {instruction.name!r}")


def _bodies(instruction: CircuitInstruction, within: str) -> Iterator[QuantumCircuit]:
    operation, named = instruction.operation, f"{instruction.name!r}{within}"
    if isinstance(operation, Barrier | Delay | Measure | Reset):
        return
    if isinstance(operation, BoxOp):
        yield operation.body
    elif isinstance(operation, ForLoopOp):
        values, counter, body = operation.params
        body = body.copy()
        body.barrier()  # so that an empty body counts towards the limit too
        for value in values:
            yield body if counter is None else body.assign_parameters({counter: value}, strict=False)
    elif isinstance(operation, ControlFlowOp):
        problem = f"{named} is control flow, which needs a mid-circuit measurement"
        raise InvalidRequest("circuit", problem, "Use a controlled gate, and measure at the end.")
    elif isinstance(operation, PauliEvolutionGate):
        yield evolution_circuit(operation)
    else:
        try:
            definition = operation.definition if isinstance(operation, Instruction) else None
            definition = _synthesised(instruction) if definition is None else definition
        except TypeError as error:
            problem = f"{named} has no gates while its parameters are unbound"
            raise InvalidRequest("circuit", problem, "Build it from standard gates, or bind them.") from error
        except QiskitError as error:
            remedy = 'For amplitudes that depend on the input, use encoding="state".'
            raise InvalidRequest("circuit", f"{named} has no gates: {error.message}", remedy) from error
        if definition is None:
            problem = f"{named} is not defined by Qiskit's standard gates"
            raise InvalidRequest("circuit", problem, "Give it a `definition`, or use a UnitaryGate.")
        yield definition


def _synthesised(instruction: CircuitInstruction) -> QuantumCircuit | None:
    """Find gates for a Clifford, a permutation or an annotated operation, which have no definition."""
    from qiskit.transpiler.passes import HighLevelSynthesis  # slow to import

    circuit = QuantumCircuit(list(instruction.qubits))
    circuit.append(with_exact_evolutions(instruction.operation), instruction.qubits)
    result = HighLevelSynthesis(qubits_initially_zero=False)(circuit)
    return None if result == circuit else result


_BINARY = {"ADD": "+", "SUB": "-", "MUL": "*", "DIV": "/", "POW": "**"}


def expression_text(param: float | ParameterExpression, names: Mapping[Parameter, str]) -> float | str:
    """Write a gate's parameter in the syntax of a custom circuit."""
    if isinstance(param, Parameter):
        return names[param]
    if not isinstance(param, ParameterExpression) or not param.parameters:
        return _real(param)

    stack: list[tuple[str, int]] = []  # texts, each with the precedence of its outermost operation

    def popped(precedence: int) -> str:
        text, own = stack.pop()
        return text if own >= precedence else f"({text})"

    for operation, *operands in expression_steps(param):
        for operand in operands:
            if isinstance(operand, Parameter):
                stack.append((names[operand], 4))
            elif operand is not None:
                value = expression_text(operand, names)
                stack.append((str(value), 4 if isinstance(value, float) and value > 0 else 0))
        if operation in ("RSUB", "RDIV", "RPOW"):
            operation, stack[-2:] = operation[1:], stack[:-3:-1]
        if operation in _BINARY:
            precedence = {"ADD": 1, "SUB": 1, "POW": 3}.get(operation, 2)
            right, left = popped(precedence + 1), popped(precedence + (operation == "POW"))
            stack.append((f"{left}{_BINARY[operation]}{right}", precedence))
        elif operation != "CONJ":  # parameters are real
            stack.append((f"{operation.lower()}({popped(0)})", 4))
    return popped(0)


def _real(number: complex | ParameterExpression) -> float:
    value = complex(number)
    if value.imag:
        raise InvalidRequest(
            "circuit", f"a gate's parameter holds the complex number {value}", "Give real angles."
        )
    return value.real
