import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit, qasm3, transpile
from qiskit.circuit import Gate, Parameter, ParameterVector
from qiskit.circuit import library as gates
from qiskit.quantum_info import SparseObservable, SparsePauliOp, random_clifford, random_unitary
from qiskit.synthesis import SuzukiTrotter
from qiskit.transpiler import CouplingMap
from qiskit_machine_learning.circuit.library import raw_feature_vector

import quanvo
from tests.programs.statevector import expectations, random_observable

T = Parameter("t")


def evolved(operator, time, **options):
    circuit = QuantumCircuit(operator.num_qubits)
    circuit.append(gates.PauliEvolutionGate(operator, time, **options), circuit.qubits)
    return circuit


def run(circuit, inputs, row, observables=None):
    return (
        quanvo.Backend().run(quanvo.custom_circuit(circuit, inputs, (), observables), [row]).expectations[0]
    )


@pytest.mark.parametrize(
    "operation",
    [
        gates.PermutationGate([2, 0, 1]),
        gates.UnitaryGate(random_unitary(4, seed=0)),
        random_clifford(3, seed=0),
        gates.CRYGate(T, ctrl_state=0),
        gates.RYGate(T).control(2, annotated=True),
        gates.SGate().power(3, annotated=True),
        gates.MCXGate(3),
        gates.PauliEvolutionGate(SparsePauliOp("XYZ", 0.5), T),
        gates.PauliEvolutionGate(SparsePauliOp(["ZIZ", "XII", "YIX", "III"], [1, -0.6, 0.3, 2]), T),
        gates.PauliEvolutionGate([SparsePauliOp("XX"), SparsePauliOp("ZI")], 1e-5),
        gates.PauliEvolutionGate(SparsePauliOp(["X", "Z"]), T).control(),
        evolved(SparsePauliOp(["X", "Z", "I"]), 0.8).to_gate().control(annotated=True),
        gates.QFTGate(3),
        gates.StatePreparation([0.6, 0, 0, 0.8j]),
        gates.GlobalPhaseGate(T),
        gates.real_amplitudes(2, reps=0).assign_parameters([T, 2 * T]).to_gate(label="mine"),
    ],
    ids=lambda operation: operation.name,
)
def test_composite_gates_act_as_qiskit_defines_them(operation):
    rng, circuit = np.random.default_rng(0), QuantumCircuit(4)
    for qubit in range(4):
        circuit.u(T, *rng.normal(size=2), qubit)
    circuit.barrier()
    circuit.append(operation, [2, 0, 3, 1][: operation.num_qubits])
    observables = [random_observable(rng, 4, terms=4) for _ in range(3)]
    assert_allclose(
        run(circuit, [T], [0.7], observables), expectations(circuit, [T], [0.7], observables), atol=1e-9
    )


def test_evolution_keeps_its_energy_unless_a_product_formula_is_asked_for():
    energy = SparsePauliOp(["ZZ", "XI"], [1, -0.6])
    assert_allclose(run(evolved(energy, 2), [], [], energy), 1)
    assert_allclose(run(evolved(energy, 2).decompose(), [], [], energy), -0.737, atol=1e-3)
    asked = evolved(energy, 2, synthesis=SuzukiTrotter())
    assert_allclose(run(asked, [], [], energy), expectations(asked.decompose(), [], [], [energy]))


def test_initialize_may_come_first_but_not_after_an_encoding():
    circuit = QuantumCircuit(2)
    circuit.initialize(np.array([1, 0, 1, 0]) / 2**0.5)
    assert_allclose(run(circuit, [], [], "XZ"), 1)
    with pytest.raises(quanvo.InvalidRequest, match="no longer at 0"):
        quanvo.custom_circuit(circuit, encoding="amplitude")


def test_openqasm_parameters_follow_the_names_given_and_not_the_alphabet():
    x, circuit = ParameterVector("x", 12), QuantumCircuit(12)
    for qubit in range(12):
        circuit.ry(x[qubit], qubit)
    circuit.measure_all()
    row = np.linspace(0, 3, 12)
    assert_allclose(run(qasm3.dumps(circuit), [f"_x_{at}_" for at in range(12)], row), np.cos(row), atol=1e-9)


def test_openqasm_may_define_its_own_ry_and_loop():
    program = """\ufeffOPENQASM 3.0;\r
        input float a; qubit q;
        gate ry(t) r { U(2 * t, 0, 0) r; }
        for int i in [1:3] { ry(a) q; }"""
    assert_allclose(run(program, ["a"], [0.2]), [np.cos(1.2)])


@pytest.mark.parametrize("width", [3, 100])
def test_a_transpiled_circuit_gives_the_values_of_its_source(width):
    circuit = gates.efficient_su2(3, reps=1, entanglement="full")
    layout = {
        "coupling_map": CouplingMap.from_line(width),
        "initial_layout": [width - 1, width - 3, width - 2],
    }
    routed = transpile(circuit, basis_gates=["cz", "rz", "sx"], seed_transpiler=0, **layout)
    row, names, observable = np.linspace(0, 3, 12), circuit.parameters, SparsePauliOp("XIZ")
    assert_allclose(run(routed, names, row), run(circuit, names, row), atol=1e-9)
    expected = run(circuit, names, row, observable)
    assert_allclose(run(routed, names, row, observable.apply_layout(routed.layout)), expected, atol=1e-9)
    if width > 3:
        assert_allclose(run(routed, names, row, observable), expected, atol=1e-9)


def built(*steps):
    circuit = QuantumCircuit(2, 2)
    circuit.ry(T, 0)
    for name, *arguments in steps:
        getattr(circuit, name)(*arguments)
    return circuit


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((built(("measure", 1, 0), ("cx", 0, 1)), [T]), "mid-circuit 'measure' of qubit 1 comes before 'cx'"),
        ((built(("reset", 0)), [T]), "'reset' is not unitary"),
        ((built(("initialize", [0, 1], 0)), [T]), "'reset' inside 'initialize'"),
        ((built(("if_test", (0, 1), built(), [0, 1], [0, 1])), [T]), "'if_else' is control flow"),
        ((built(("append", Gate("magic", 1, []), [0])), [T]), "'magic' is not defined"),
        ((built(("rx", Parameter("left"), 1)), [T]), r"\['left'\] are unbound"),
        ((built(), [T], [T]), r"list \['t'\] more than once"),
        ((built(), ["tt"]), "no parameter 'tt'. Did you mean 't'"),
        ((built(), [T], [], SparsePauliOp("ZZ", 1j)), "not Hermitian"),
        ((built(), [T], [], SparsePauliOp("Z")), "for each of 2 qubits"),
        ((built(), [T], [], SparsePauliOp("ZZ", np.array([T]))), "numbers as coefficients"),
        ((QuantumCircuit(40), [], [], SparseObservable("0" * 40)), "limit of 4,096 Pauli terms"),
        ((raw_feature_vector(2), [], ["x[0]", "x[1]"]), "List all of its parameters in `inputs`"),
        ((built().compose(raw_feature_vector(2)),), 'use encoding="state"'),
        ((built(), [T], [], ["00"]), 'such as "ZI".*use `probabilities`'),
        ((evolved(SparsePauliOp(["X" * 7, "Z" * 7]), 1),), "SuzukiTrotter"),
        (("OPENQASM 3; qubit[2] q; U(1, 0, 0) q[2];",), "as OpenQASM 3"),
        (("ansatz.qasm",), "as OpenQASM 3"),
        (("// nothing yet",), "holds no OpenQASM 3 statement"),
        (("OPENQASM 3; qubit q; for int i in [0:1000000000] { U(1, 0, 0) q; }",), "limit of 20,000 gates"),
    ],
)
def test_what_cannot_run_is_refused_by_name(arguments, message):
    with pytest.raises(quanvo.InvalidRequest, match=message):
        quanvo.nn.CircuitLayer(*arguments)
