import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, transpile
from qiskit.circuit import Clbit, Parameter
from qiskit.circuit.library import RYGate, efficient_su2, real_amplitudes
from qiskit.primitives import BaseEstimatorV2, BaseSamplerV2, StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparseObservable, SparsePauliOp
from qiskit.transpiler import CouplingMap

import quanvo

ANSATZ = efficient_su2(2, reps=2)


def values(*shape):
    return np.random.default_rng(shape).normal(size=(*shape, ANSATZ.num_parameters))


def test_the_estimator_broadcasts_as_qiskits_and_sends_one_job_a_circuit(backend):
    bell = QuantumCircuit(2)
    bell.h(0)
    bell.cx(0, 1)
    pubs = [
        (ANSATZ, [["ZZ"], [{"XI": 0.5, "YY": -1, "II": 2}]], values(3)),
        (bell, ["XX", "YY"]),
        (ANSATZ.copy(), SparsePauliOp("IZ"), values()),
        (ANSATZ, ["IX", "ZZ"], values(4, 2)),
        (ANSATZ, "ZZ", {tuple(ANSATZ.parameters)[::-1]: values(3)}),
        (ANSATZ, "ZZ", values(0)),
    ]
    estimator = quanvo.Estimator(backend)
    results = estimator.run(pubs).result()
    assert isinstance(estimator, BaseEstimatorV2) and backend.usage.jobs == 2
    for ours, theirs in zip(results, StatevectorEstimator().run(pubs).result(), strict=True):
        assert ours.data.shape == ours.data.evs.shape == theirs.data.evs.shape
        assert_allclose(ours.data.evs, theirs.data.evs, atol=1e-9)
        assert not ours.data.stds.any()


def test_observables_of_one_row_share_a_circuit_and_repeated_rows_get_their_own_noise():
    def run():
        backend, rows = quanvo.Backend(shots=10_000, seed=0), np.tile(values(), (2, 1))
        results = quanvo.Estimator(backend).run([(ANSATZ, label, rows) for label in ("IZ", "ZI")]).result()
        assert backend.usage.circuits == 2
        return results[0].data.evs.tolist()

    assert run() == run()
    assert len(set(run())) == 2


def test_a_precision_is_met_by_shots_and_the_networks_default_leaves_the_backends():
    backend, plus = quanvo.Backend(shots=100, seed=0), QuantumCircuit(1)
    plus.h(0)
    pubs = [(plus, "Z"), (plus, "Z", None, 0.01), (plus, "Z", None, 1 / 64)]
    results = quanvo.Estimator(backend).run(pubs).result()
    assert [result.metadata["shots"] for result in results] == [100, 10_000, 100]
    assert_allclose([result.data.stds for result in results], [0.1, 0.01, 0.1], rtol=0.05)
    assert (backend.usage.jobs, backend.usage.shots) == (2, 10_200)


def test_the_estimator_sees_every_change_to_a_circuit():
    estimator, circuit = quanvo.Estimator(), QuantumCircuit(1)
    one = SparseObservable("1")
    assert estimator.run([(circuit, one)]).result()[0].data.evs == 0
    circuit.x(0)
    assert estimator.run([(circuit, one)]).result()[0].data.evs == pytest.approx(1)
    for angle in (1, 1 + 1e-6):
        circuit = QuantumCircuit(1)
        circuit.unitary(RYGate(angle).to_matrix(), 0)
        assert_allclose(estimator.run([(circuit, "Z")]).result()[0].data.evs, np.cos(angle), rtol=1e-10)


def test_circuits_laid_out_on_a_large_device_run_on_their_active_qubits():
    layout = {"coupling_map": CouplingMap.from_line(127), "initial_layout": [100, 98]}
    routed = transpile(ANSATZ, basis_gates=["cz", "rz", "sx"], seed_transpiler=0, **layout)
    observable = SparsePauliOp("XZ")
    pubs = [(ANSATZ, observable, values(2)), (routed, observable.apply_layout(routed.layout), values(2))]
    plain, laid_out = quanvo.Estimator("aer").run(pubs).result()
    assert_allclose(laid_out.data.evs, plain.data.evs, atol=1e-9)


def test_the_sampler_fills_registers_as_qiskits_and_sends_one_job_a_circuit(backend):
    flip, low, wide = Parameter("flip"), ClassicalRegister(2, "low"), ClassicalRegister(11, "wide")
    circuit = QuantumCircuit(QuantumRegister(4), low, wide)
    circuit.rx(flip, 3)
    circuit.x(0)
    circuit.measure([3, 1, 0, 3], [low[0], low[1], wide[9], wide[2]])
    pubs = [(circuit, [[[0], [np.pi]]] * 3), (circuit, [np.pi]), (circuit, [0], 7)]
    sampler = quanvo.Sampler(backend)
    results = sampler.run(pubs, shots=5).result()
    assert isinstance(sampler, BaseSamplerV2) and backend.usage.jobs == 2
    for ours, theirs in zip(results, StatevectorSampler().run(pubs, shots=5).result(), strict=True):
        assert dict(ours.data) == dict(theirs.data)
        assert (ours.data.shape, ours.metadata) == (theirs.data.shape, theirs.metadata)


@pytest.mark.parametrize("name", ["fast", "aer"])
def test_the_sampler_draws_from_the_joint_distribution(name):
    circuit = real_amplitudes(3, reps=1).assign_parameters(np.arange(6.0))
    circuit.measure_all()
    samplers = (
        quanvo.Sampler(quanvo.Backend(name, shots=20_000, seed=0)),
        StatevectorSampler(default_shots=20_000, seed=0),
    )
    ours, theirs = (
        np.bincount(s.run([circuit]).result()[0].data.meas.array.ravel(), minlength=8) for s in samplers
    )
    assert_allclose(ours / 20_000, theirs / 20_000, atol=0.02)


def test_the_sampler_refuses_a_circuit_without_measurements():
    with pytest.raises(quanvo.InvalidRequest, match="measures nothing"):
        quanvo.Sampler().run([QuantumCircuit(1)])


def test_a_measurement_outside_any_register_is_not_lost_in_silence():
    circuit = QuantumCircuit(QuantumRegister(2), [Clbit()])
    circuit.measure(0, 0)
    with pytest.raises(quanvo.InvalidRequest, match="outside any register"):
        quanvo.Sampler().run([circuit])
    circuit.add_register(ClassicalRegister(1, "kept"))
    circuit.measure(1, 1)
    with pytest.warns(UserWarning, match="outside any register"):
        assert list(quanvo.Sampler().run([circuit]).result()[0].data) == ["kept"]
