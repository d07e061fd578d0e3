"""Any Qiskit target can be the simulated device."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.circuit import Measure, Parameter
from qiskit.circuit.library import RXGate, RXXGate, RZGate, SXGate, UGate, iSwapGate
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import DensityMatrix, Pauli
from qiskit.transpiler import InstructionProperties, QubitProperties, Target
from qiskit_aer.noise import device

import quanvo
from quanvo_circuits.devices import device_for
from quanvo_circuits.devices.routing import route
from quanvo_circuits.programs.hqd import pooling_circuit
from tests.conformance import theory

ANGLE = Parameter("angle")
LINE = [(0, 1), (1, 0), (1, 2), (2, 1), (2, 3), (3, 2)]


def chip(single, double, pairs):
    rng = np.random.default_rng(0)
    target = Target(qubit_properties=[QubitProperties(t1=t1, t2=t1) for t1 in rng.uniform(5e-5, 1e-4, 4)])
    for gate in (*single, double, Measure()):
        places = pairs if gate is double else [(qubit,) for qubit in range(4)]
        target.add_instruction(
            gate, {p: InstructionProperties(1e-7, rng.uniform(0.002, 0.02)) for p in places}
        )
    return target


TARGETS = {
    "generic": lambda: GenericBackendV2(4, coupling_map=[[0, 1], [0, 2], [0, 3]], seed=1),
    "ions": lambda: chip([RXGate(ANGLE), RZGate(ANGLE)], RXXGate(ANGLE), list(permutations(range(4), 2))),
    "iswap": lambda: chip([UGate(*map(Parameter, "abc"))], iSwapGate(), LINE),
}


@pytest.mark.parametrize("kind", TARGETS)
def test_a_target_gives_the_density_matrix_under_aers_model_of_it(kind, backend):
    given, spec, window = TARGETS[kind](), theory.hqd(), theory.patches(1, 4)[0]
    target, on_chip = getattr(given, "target", given), backend(target=given)
    errors = {(name, tuple(on)): e for name, on, e in device.basic_device_gate_errors(target=target)}
    result = on_chip.run(spec, [window], gradients=["inputs"])
    routed = route(device_for(on_chip.options), pooling_circuit(4), tuple(result.provenance["regions"][0]))
    channels = {step: errors[gate.name, gate.qubits] for step, gate in routed.gates.items() if gate.error}
    channels = {step: error.to_quantumchannel() for step, error in channels.items()}

    def expected(pixels):
        state, angles = DensityMatrix.from_int(0, 16), [*pixels, *spec["theta"]]
        bound = routed.circuit.assign_parameters([angles[p.index] for p in routed.circuit.parameters])
        for step in bound:
            qubits = tuple(bound.find_bit(qubit).index for qubit in step.qubits)
            state = state.evolve(step.operation, list(qubits))
            if (step.name, qubits) in channels:
                state = state.evolve(channels[step.name, qubits], list(qubits))
        scales = [1 - 2 * target["measure"][routed.physical[qubit],].error for qubit in routed.measured]
        means = [state.expectation_value(Pauli("Z"), [qubit]).real for qubit in routed.measured]
        return np.array([np.dot(scales, means) / 4])

    assert_allclose(result.expectations[0], expected(window), atol=1e-6)
    assert_allclose(result.gradients["inputs"][0], theory.jacobian(expected, window), atol=1e-6)
    assert 1e-4 < abs(result.expectations[0] - theory.outputs(spec, window)) < 0.2


def test_a_target_without_a_calibration_or_couplers_changes_no_value(backend, plan):
    target = Target.from_configuration(["rz", "sx", "cz", "measure"], num_qubits=3)
    spec, patches = theory.quanv1d(wires=3), theory.patches(1, 8)
    result = backend(target=target, plan=plan).run(spec, patches)
    assert_allclose(result.expectations[0], theory.outputs(spec, patches[0]), atol=1e-6)


def test_shots_are_packed_and_mitigated_on_a_target(backend):
    spec, patches = theory.hqd(2), theory.patches(4, 2)
    result = backend(target=TARGETS["ions"](), shots=4000, mitigation="response", seed=0).run(spec, patches)
    assert len(result.provenance["regions"]) == 2
    assert (
        abs(result.expectations - [theory.outputs(spec, p) for p in patches]) < 5 * result.std_errors
    ).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "fast:fake_fez", "target": TARGETS["ions"]()}, "names a device already"),
        ({"target": Target(num_qubits=2)}, "no qubits that run one of"),
        ({"target": "fake_fez"}, "backend.target: expected an object"),
        ({"target": chip([SXGate(), RXGate(np.pi)], iSwapGate(), LINE)}, "cannot run the circuit"),
        ({"target": chip([RXGate(ANGLE), RZGate(ANGLE)], iSwapGate(), LINE[:2])}, "no 4 working qubits"),
        ({"target": {"qubits": [{}], "gates": [{"name": "cx", "qubits": [0, 1]}]}}, "qubits from 0 to 0"),
    ],
)
def test_a_target_that_cannot_serve_is_refused(options, message):
    with pytest.raises(quanvo.InvalidRequest, match=message):
        quanvo.Backend(**options).run(theory.hqd(), theory.patches(1, 4))
