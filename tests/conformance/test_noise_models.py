"""Aer's noise models and the plain channels' choices give the values of Qiskit's density matrix."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import CRXGate, get_standard_gate_name_mapping
from qiskit.quantum_info import DensityMatrix, Pauli, random_quantum_channel, random_unitary
from qiskit_aer import noise as aer
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

import quanvo
from tests.conformance import theory

STANDARD = get_standard_gate_name_mapping()
BASES = [
    ["rz", "sx", "cx"],
    ["u", "cz", "ccx"],
    ["rx", "ry", "rz", "h", "cx", "iswap"],
    ["u1", "u2", "u3", "cx"],
]
QUBITS, X, W = 4, ParameterVector("x", 2), ParameterVector("w", 2)
POINT = np.array([0.3, -1.1, 0.8, 2.0])


def random_circuit(rng, basis):
    """It leaves qubit 1 idle, so the others' numbers must survive."""
    circuit, used = QuantumCircuit(QUBITS), [0, 2, 3]
    for parameter, name in zip([*X, *W], ["ry", "rx", "rzz", "ry"], strict=True):
        for gate in (
            STANDARD[name].base_class(parameter),
            *(STANDARD[str(n)] for n in rng.choice([*basis, "h"], 2)),
        ):
            angles = [parameter] if gate.params == [parameter] else rng.uniform(-3, 3, len(gate.params))
            circuit.append(gate.base_class(*angles), rng.permutation(used)[: gate.num_qubits].tolist())
    return circuit


def random_error(rng, width):
    seed, p = int(rng.integers(1000)), rng.uniform(0.02, 0.2)
    relaxation = aer.thermal_relaxation_error(1.0, rng.uniform(0.3, 2), p, excited_state_population=0.1)
    kinds = [
        lambda: aer.QuantumError(
            [(random_quantum_channel(2**width, rank=2, seed=seed), p), (Pauli("I" * width), 1 - p)]
        ),
        lambda: aer.pauli_error([("Y" * width, p), ("I" * width, 1 - p)]),
        lambda: aer.PauliLindbladError(["XYZ"[:width], "ZII"[:width]], [p, p / 2]),
        lambda: aer.coherent_unitary_error(random_unitary(2**width, seed).power(p)),
        lambda: relaxation if width == 1 else relaxation.expand(aer.depolarizing_error(p, width - 1)),
    ]
    return kinds[rng.integers(len(kinds))]()


def random_model(rng, basis):
    """The model, and its errors and readout matrices by place."""
    model, errors, readouts = aer.NoiseModel(basis), {}, {}
    for name in [*basis, "measure"]:
        width = STANDARD[name].num_qubits
        errors[name, None] = random_error(rng, width)
        model.add_all_qubit_quantum_error(errors[name, None], name)
        qubits = tuple(rng.permutation([0, 2, 3])[:width].tolist())
        errors[name, qubits] = random_error(rng, width)
        model.add_quantum_error(errors[name, qubits], name, qubits, warnings=False)
    for qubit, (up, down) in zip([None, 3], rng.uniform(0, 0.2, (2, 2)), strict=True):
        readouts[qubit] = np.array([[1 - up, up], [down, 1 - down]])
    model.add_all_qubit_readout_error(readouts[None])
    model.add_readout_error(readouts[3], [3], warnings=False)
    return model, errors, readouts


def chances(circuit, basis, errors, readouts):
    """A function from the parameters to the distribution of what is read."""
    native = transpile(circuit.measure_all(inplace=False), basis_gates=basis, optimization_level=0)
    channels = {place: error.to_quantumchannel() for place, error in errors.items()}

    def distribution(point):
        state = DensityMatrix.from_int(0, 2**QUBITS)
        for step in native.assign_parameters({X: point[:2], W: point[2:]}):
            qubits = [native.find_bit(qubit).index for qubit in step.qubits]
            if step.name not in ("measure", "barrier"):
                state = state.evolve(step.operation, qubits)
            if channel := channels.get((step.name, tuple(qubits))) or channels.get((step.name, None)):
                state = state.evolve(channel, qubits)
        confusion = np.ones((1, 1))
        for qubit in range(QUBITS):
            confusion = np.kron(readouts.get(qubit, readouts.get(None, np.eye(2))), confusion)
        return state.probabilities() @ confusion

    return distribution


def signs(*labels):
    masks = [int(label.replace("I", "0").replace("Z", "1"), 2) for label in labels]
    return 1.0 - 2 * (np.bitwise_count(np.arange(2**QUBITS)[:, None] & masks) & 1)


def spec_of(circuit, observables=("ZIII", "IZIZ", "ZZIZ")):
    spec = quanvo.custom_circuit(circuit, X, W, observables=list(observables))
    return spec.with_weights(POINT[2:]), signs(*observables)


@pytest.mark.parametrize("seed", range(8))
def test_random_models_give_the_density_matrix_and_its_gradients(seed, backend):
    rng, basis = np.random.default_rng(seed), BASES[seed % len(BASES)]
    circuit, (model, *known) = random_circuit(rng, basis), random_model(rng, basis)
    (spec, values), distribution = spec_of(circuit), chances(circuit, basis, *known)

    exact = backend(noise=model).run(spec, [POINT[:2]], gradients=["inputs", "weights"])
    sampled = backend(noise=model, shots=2000, seed=0).run(spec, [POINT[:2]])

    assert_allclose(exact.expectations[0], distribution(POINT) @ values, atol=1e-6)
    slopes = np.hstack([exact.gradients["inputs"][0], exact.gradients["weights"][0]])
    assert_allclose(slopes, theory.jacobian(lambda point: distribution(point) @ values, POINT), atol=1e-6)
    assert (abs(sampled.expectations - exact.expectations) < 4.5 * sampled.std_errors).all()


@pytest.mark.parametrize("seed", range(3))
def test_probabilities_and_second_derivatives_follow_a_random_model(seed, backend):
    rng, basis = np.random.default_rng([seed, 1]), BASES[seed % len(BASES)]
    circuit, (model, *known) = random_circuit(rng, basis), random_model(rng, basis)
    layer = quanvo.set_backend(
        quanvo.nn.CircuitLayer(circuit, X, W, probabilities=[0, 2, 3]), backend(noise=model)
    )
    distribution, point = chances(circuit, basis, *known), torch.tensor(POINT)

    def found(point):
        return torch.func.functional_call(layer, {"weight": point[2:]}, point[:2])

    def expected(point):
        return distribution(point).reshape(4, 2, 2).sum(axis=1).ravel()  # without qubit 1

    assert_allclose(found(point), expected(POINT), atol=1e-6)
    _, curvature = torch.autograd.functional.vhp(lambda at: found(at)[5], point, torch.ones_like(point))
    step = 1e-3 * np.ones(4)
    second = (expected(POINT + step) - 2 * expected(POINT) + expected(POINT - step))[5] / 1e-6
    assert curvature.sum().item() == pytest.approx(second, abs=1e-5)


def test_readout_mitigation_undoes_a_models_readout_errors(backend):
    rng = np.random.default_rng(0)
    circuit, (model, errors, _) = random_circuit(rng, BASES[0]), random_model(rng, BASES[0])
    spec, values = spec_of(circuit)
    result = backend(noise=model, mitigation="readout").run(spec, [POINT[:2]])
    assert_allclose(result.expectations[0], chances(circuit, BASES[0], errors, {})(POINT) @ values, atol=1e-6)


def test_a_model_of_readout_errors_alone_scales_the_built_in_circuits(backend, plan):
    model, spec, patches = aer.NoiseModel(), theory.quanv1d(), theory.patches(1, 4)
    model.add_all_qubit_readout_error([[0.9, 0.1], [0.1, 0.9]])
    result = backend(noise=model, plan=plan).run(spec, patches)
    assert_allclose(result.expectations[0], 0.8 * theory.outputs(spec, patches[0]), atol=1e-6)


def test_a_model_from_a_backend_is_the_same_on_both_simulators(url):
    model, spec, patches = aer.NoiseModel.from_backend(FakeManilaV2()), theory.hqd(), theory.patches(2, 4)
    fast, on_aer = (quanvo.Backend(name, noise=model, url=url).run(spec, patches) for name in ("fast", "aer"))
    assert_allclose(fast.expectations, on_aer.expectations, atol=1e-6)
    assert 1e-3 < abs(fast.expectations[0] - theory.outputs(spec, patches[0])) < 0.2


@pytest.mark.parametrize("where", [{"at": "end"}, {"at": "gates"}, {"gates": ["cx", "ry"]}, {"gates": "ccx"}])
def test_thermal_relaxation_acts_where_it_is_told_to(where, backend):
    circuit = random_circuit(np.random.default_rng(1), ["cx"])
    circuit.cx(0, 2)
    if where.get("gates") == "ccx":
        circuit.ccx(0, 2, 3)
    names = {"end": ["measure"], "gates": list(circuit.count_ops())}.get(where.get("at")) or where["gates"]
    one = aer.thermal_relaxation_error(50e-6, 70e-6, 4e-6)
    errors = {
        (name, None): [one, one.tensor(one), one.tensor(one).tensor(one)][STANDARD[name].num_qubits - 1]
        for name in np.atleast_1d(names)
    }
    noise = {"channel": "thermal_relaxation", "t1": 50e-6, "t2": 70e-6, "duration": 4e-6} | where
    spec, values = spec_of(circuit)

    result = backend(noise=noise).run(spec, [POINT[:2]])

    expected = chances(circuit, list(circuit.count_ops()), errors, {})(POINT) @ values
    assert_allclose(result.expectations[0], expected, atol=1e-6)


def model_with(gate, *qubits, basis=("rz", "sx", "cx"), width=2):
    model, error = aer.NoiseModel(list(basis)), aer.depolarizing_error(0.1, width)
    model.add_quantum_error(error, gate, qubits) if qubits else model.add_all_qubit_quantum_error(error, gate)
    return model


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (model_with("cx", 5, 6), "touches no gate that runs: only cx, rz, sx"),
        (model_with("swap"), "touches no gate that runs"),
        ({"channel": "bit_flip", "p": 0.1, "gates": ["cz"]}, "touches no gate that runs: only cx"),
        (model_with("crx"), "crx runs as several gates"),
        (model_with("cx", basis=["h", "t"]), "cannot be written exactly in the model's gates"),
    ],
)
def test_noise_that_would_not_be_applied_is_refused(noise, message, backend):
    circuit = QuantumCircuit(2)
    circuit.append(CRXGate(X[0]), [0, 1])
    with pytest.raises(quanvo.InvalidRequest, match=message):
        backend(noise=noise).run(quanvo.custom_circuit(circuit, [X[0]], []), [[0.1]])


def written(kraus, gate="x", copies=1):
    return {"basis_gates": ["x"], "errors": [{"gate": gate, "kraus": kraus}] * copies}


FLIP = [[[[0, 0], [1, 0]], [[1, 0], [0, 0]]]]
WIDE_IDENTITY = [np.stack([np.eye(16), np.zeros((16, 16))], -1).tolist()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": aer.NoiseModel()}, "touches no gate and no measurement"),
        ({"noise": model_with("my_label")}, "'my_label', which is not one of Qiskit's standard gates"),
        ({"noise": model_with("cx"), "name": "fast:fake_fez"}, "cannot be combined with a device"),
        ({"noise": model_with("cx"), "name": "ibm:ibm_fez", "shots": 1}, "noise"),
        ({"noise": written(FLIP * 2)}, r"noise\[0\].errors\[0\].kraus: .*misses the identity by 1"),
        ({"noise": written(FLIP, "cx")}, "cx takes matrices of 4 rows"),
        ({"noise": written("not base64")}, "x takes matrices of 2 rows"),
        ({"noise": written("")}, "misses the identity by 1"),
        ({"noise": written(FLIP, copies=2)}, "two of them have the same place"),
        ({"noise": written(WIDE_IDENTITY, "c3sx", 1025)}, "the limit is 524,288"),
        ({"noise": {"channel": "thermal_relaxation", "t1": 1, "t2": 3, "duration": 1}}, "above 2·t1"),
        ({"noise": {"channel": "thermal_relaxation", "p": 0.1}}, "takes t1, t2, duration"),
        ({"noise": {"channel": "bit_flip"}}, r"noise\[0\].p: this field is required"),
        ({"noise": {"channel": "bit_flip", "p": 0.1, "gates": ["cxx"]}}, "Did you mean 'cx'"),
        ({"noise": {"channel": "bit_flip", "p": 0.1, "gates": ["cx"], "at": "end"}}, "either after gates or"),
    ],
)
def test_bad_noise_names_its_cause(options, message):
    with pytest.raises(quanvo.InvalidRequest, match=message):
        quanvo.Backend(**options)


def test_a_model_near_the_size_limit_passes_a_services_default_limits(service_url):
    identity = np.tile(np.stack([np.eye(4), np.zeros((4, 4))], -1) / 4, (16, 1, 1, 1))
    errors = [{"gate": "cx", "qubits": [qubit, qubit + 1], "kraus": identity} for qubit in range(1000)]
    backend = quanvo.Backend(noise={"basis_gates": ["u", "cx"], "errors": errors}, url=service_url)
    spec, patches = theory.hqd(), theory.patches(1, 4)
    assert_allclose(backend.run(spec, patches).expectations[0], theory.outputs(spec, patches[0]), atol=1e-9)
