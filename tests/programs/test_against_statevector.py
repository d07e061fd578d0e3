from functools import cache, partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterExpression, ParameterVector
from qiskit.circuit.library import efficient_su2, real_amplitudes, zz_feature_map
from scipy.special import softmax

import quanvo
from tests.programs.statevector import STANDARD, expectations, jacobian, random_circuit, random_observable

CASES = 12


@cache
def random_case(seed):
    """Together the cases hold every standard gate, each with a parameter if it takes one."""
    rng = np.random.default_rng(seed)
    circuit, inputs, weights = random_circuit(rng, list(STANDARD)[seed % CASES :: CASES])
    observables = [random_observable(rng, 4) for _ in range(2)]
    patches, values = rng.normal(size=(2, 3)), rng.normal(size=4)
    spec = quanvo.custom_circuit(circuit, inputs, weights, observables, values=values)
    exact = partial(expectations, circuit, inputs + weights, observables=observables)
    rows = [np.concatenate([patch, values]) for patch in patches]
    return spec, patches, np.array([exact(row) for row in rows]), np.array([jacobian(exact, r) for r in rows])


def check(backend, spec, patches, values, slopes):
    result = backend.run(spec, patches, gradients=["inputs", "weights"])
    assert_allclose(result.expectations, values, atol=1e-6, rtol=0)
    found = np.concatenate([result.gradients["inputs"], result.gradients["weights"]], axis=-1)
    assert_allclose(found, slopes, atol=1e-6, rtol=0)


@pytest.mark.parametrize("seed", range(CASES))
def test_random_circuits_of_standard_gates_match_in_values_and_gradients(backend, seed):
    check(backend, *random_case(seed))


@pytest.mark.parametrize("name", ["fast", "aer"])
@pytest.mark.parametrize("seed", range(0, CASES, 3))
def test_random_circuits_match_on_the_density_matrix_too(name, seed):
    spec, patches, values, _ = random_case(seed)
    backend = quanvo.Backend(name, noise={"channel": "depolarizing", "p": 1e-10, "at": "gates"})
    assert_allclose(backend.run(spec, patches).expectations, values, atol=1e-6)


def test_the_zz_feature_map_and_more_than_ten_weights_keep_their_order(backend):
    rng, features, ansatz = np.random.default_rng(0), zz_feature_map(3), efficient_su2(3, reps=1)
    circuit, inputs = features.compose(ansatz), list(features.parameters)[::-1]
    weights = [ansatz.parameters[at] for at in rng.permutation(12)]
    row, observables = rng.normal(size=15), ["IIZ", "XYI"]
    exact = partial(expectations, circuit, inputs + weights, observables=observables)
    spec = quanvo.custom_circuit(circuit, inputs, weights, observables, values=row[3:])
    check(backend, spec, row[None, :3], [exact(row)], [jacobian(exact, row)])


@pytest.mark.parametrize("length", [3, 7])
def test_amplitudes_enter_an_entangling_ansatz_in_qiskits_order(backend, length):
    rng, ansatz, observables = np.random.default_rng(1), real_amplitudes(3, reps=1), ["IIZ", "ZXI"]

    def exact(row):
        start = np.pad(np.sqrt(softmax(row[:length] / 0.7)), (0, 8 - length))
        return expectations(ansatz, ansatz.parameters, row[length:], observables, start)

    row = rng.normal(size=length + 6)
    options = {"encoding": "amplitude", "temperature": 0.7, "values": row[length:]}
    spec = quanvo.custom_circuit(ansatz, (), ansatz.parameters, observables, **options)
    check(backend, spec, row[None, :length], [exact(row)], [jacobian(exact, row)])


def random_expression(rng, leaves, depth):
    if not depth:
        return leaves[rng.integers(len(leaves))]
    a = random_expression(rng, leaves, depth - 1)
    b = (
        rng.choice([-1.5, 2.0, 0.3]).item()
        if rng.random() < 0.3
        else random_expression(rng, leaves, depth - 1)
    )
    bounded, positive = a.sin() / 2, a.cos() + 2
    forms = [a + b, a - b, b - a, a * b, b / -positive, -a / (positive / 3), positive**b, 2**bounded, a**2]
    forms += [bounded.tan(), bounded.arcsin(), bounded.arccos(), a.arctan(), bounded.exp(), positive.log()]
    forms += [abs(a), a.conjugate(), positive.sign() * a]
    return forms[rng.integers(len(forms))]


def test_every_operation_of_qiskits_expressions_has_its_value_and_derivative():
    rng, x = np.random.default_rng(2), ParameterVector("x", 3)
    for _ in range(100):
        angle = random_expression(rng, x, 3) + 0.1 * sum(x)
        circuit, row = QuantumCircuit(1), rng.uniform(0.2, 1, 3)
        circuit.ry(angle, 0)

        def exact(row, angle: ParameterExpression = angle):
            return np.cos([float(angle.bind_all(dict(zip(x, row, strict=True))))])

        check(
            quanvo.Backend(),
            quanvo.custom_circuit(circuit, x),
            row[None],
            [exact(row)],
            [jacobian(exact, row)],
        )
