"""Each effect of the stand-in's chip, measured as a physicist would, against its formula or against Aer."""

import math
from datetime import UTC, datetime

import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, transpile
from qiskit.circuit import Parameter
from qiskit_aer.noise import NoiseModel
from qiskit_aer.primitives import EstimatorV2
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from quanvo_service.stand_in.chip import Chip

SHOTS = 400_000
A, B = 136, 143  # coupled on Fez
WAIT = 10e-6


def ones(job, circuit, values=((),), shots=SHOTS):
    """The share of ones in each row and bit."""
    return job.sample(circuit, np.array(values, dtype=float), shots)["c"].mean(axis=1)


def z_of_a(job, circuit, values=((),)):
    """⟨Z⟩ of qubit A in each row, without its calibrated readout error."""
    circuit.measure(A, 0)
    qubit = job.calibration.qubits[A]
    true = (ones(job, circuit, values)[:, 0] - qubit.zero_to_one) / (
        1 - qubit.zero_to_one - qubit.one_to_zero
    )
    return 1 - 2 * true


def fez(**effects):
    return Chip("ibm_fez", effects).during_job(0)


def ramsey(job, before=lambda circuit: None, during=lambda circuit: circuit.delay(WAIT, A, "s"), values=()):
    """The phase that qubit A gathers on the equator, and the length of its Bloch vector."""
    circuit = QuantumCircuit(156, 1)
    before(circuit)
    circuit.barrier(A, B)
    circuit.sx(A)
    during(circuit)
    circuit.rz(Parameter("z"), A)
    circuit.sx(A)
    cosine, sine = -z_of_a(job, circuit, [[*values, 0], [*values, -math.pi / 2]])
    return math.atan2(sine, cosine), math.hypot(sine, cosine)


def test_without_extra_noise_its_parts_have_the_noise_that_aer_gives_the_whole_chip():
    angle, other, device = Parameter("angle"), Parameter("other"), FakeManilaV2()
    circuit = QuantumCircuit(5)
    circuit.ry(angle, [0, 3])
    circuit.rx(2 * angle - other, 2)
    circuit.ry(angle * other.sin(), 4)
    for _ in range(9):
        circuit.cx([0, 2, 3], [1, 1, 4])
    circuit = transpile(circuit, device, initial_layout=range(5), optimization_level=0)
    values = np.random.default_rng(0).uniform(-20, 20, (70, 2))  # more rows than one block
    model = {"backend_options": {"noise_model": NoiseModel.from_backend(device), "method": "density_matrix"}}
    wires = [["I" * (4 - wire) + "Z" + "I" * wire] for wire in range(5)]
    true = (1 - EstimatorV2(options=model).run([(circuit, wires, values)]).result()[0].data.evs.T) / 2
    qubits = [device.properties().qubit_property(wire) for wire in range(5)]
    up, down = (
        np.array([one[name][0] for one in qubits]) for name in ("prob_meas1_prep0", "prob_meas0_prep1")
    )
    circuit.add_register(ClassicalRegister(5, "c"))
    circuit.measure(range(5), range(5))
    measured = ones(Chip("ibm_manila", extra_noise=0).during_job(0), circuit, values)
    np.testing.assert_allclose(measured, true * (1 - down) + (1 - true) * up, atol=0.003)


def test_bits_keep_their_correlations_and_reach_their_own_registers():
    circuit = QuantumCircuit(QuantumRegister(156), ClassicalRegister(2, "pair"), ClassicalRegister(2, "rest"))
    circuit.sx([A, B, 5])
    circuit.cz(A, B)
    circuit.sx(B)
    circuit.x(20)
    circuit.measure([B, A, 20, 5], range(4))
    bits = fez().sample(circuit, np.empty((1, 0)), 20_000)
    assert abs(np.corrcoef(bits["pair"][0].T)[0, 1]) > 0.95
    np.testing.assert_allclose(bits["rest"][0].mean(axis=0), [1, 0.5], atol=0.05)


def test_a_detuned_qubit_turns_while_it_waits_and_an_echo_undoes_that():
    job = fez(detuning=1)
    assert ramsey(job)[0] == pytest.approx(job.noise.detuning[A] * WAIT, abs=0.01)

    def echo(circuit):
        for _ in range(2):
            circuit.delay(WAIT / 2, A, "s")
            circuit.x(A)

    assert ramsey(job, during=echo)[0] == pytest.approx(0, abs=0.01)


def test_an_idle_qubit_dephases_faster_than_its_calibration_says():
    job = fez(idle_decay=1)
    assert ramsey(job)[1] == pytest.approx(
        math.exp(-WAIT / (86 / 181 * job.calibration.qubits[A].t2)), abs=0.005
    )
    assert ramsey(fez())[1] == pytest.approx(1, abs=0.005)


def test_an_idle_qubit_relaxes():
    job, circuit = fez(idle_decay=2), QuantumCircuit(156, 1)
    circuit.x(A)
    circuit.delay(WAIT, A, "s")
    left = math.exp(-2 * WAIT / job.calibration.qubits[A].t1)
    assert z_of_a(job, circuit) == pytest.approx(1 - 2 * left, abs=0.005)


@pytest.mark.parametrize("joined", [False, True], ids=["across regions", "within a region"])
@pytest.mark.parametrize("excited", [0, 0.5, 1])
def test_zz_turns_a_qubit_as_far_as_its_neighbour_is_excited_in_that_row(joined, excited):
    def tilt_neighbour(circuit):
        if joined:
            circuit.cz(A, B)
        circuit.sx(B)
        circuit.rz(Parameter("tilt"), B)
        circuit.sx(B)

    job = fez(zz=3)
    phase, length = ramsey(job, tilt_neighbour, values=[math.acos(2 * excited - 1)])
    full = job.noise.zz[A, B] * WAIT
    assert full > 0.3
    assert phase == pytest.approx(excited * full, abs=0.01)
    # Only within a region does a neighbour in superposition also entangle.
    entangled = joined and excited == 0.5
    assert length == pytest.approx(math.cos(full / 2) if entangled else 1, abs=0.008)


def test_over_rotation_adds_up_from_gate_to_gate():
    job = fez(over_rotation=1)
    phase, _ = ramsey(job, lambda circuit: circuit.x(B), lambda circuit: circuit.cz([A] * 10, [B] * 10))
    assert phase == pytest.approx(10 * job.noise.over_rotation[A, B], abs=0.01)


def test_two_qubit_gates_err_more_when_they_run_side_by_side():
    def gates(circuit):
        circuit.cz([A] * 40, [B] * 40)

    def with_others(circuit):
        gates(circuit)
        circuit.cz([0] * 60, [1] * 60)

    job = fez(layered_error=3)
    alone, among_others = ramsey(job, during=gates)[1], ramsey(job, during=with_others)[1]
    assert alone == pytest.approx(ramsey(fez(), during=gates)[1], abs=0.005)
    excess = job.noise.layered_error[A, B] * job.calibration.gates["cz", (A, B)].error
    assert among_others / alone == pytest.approx((1 - 4 / 3 * excess) ** 40, abs=0.01)
    assert among_others < 0.95 * alone


def test_readout_drifts_from_job_to_job_and_the_other_effects_stay():
    chip, circuit = Chip("ibm_fez"), QuantumCircuit(156, 156)
    circuit.measure(range(156), range(156))
    jobs = [chip.during_job(number) for number in range(20)]
    factors = 1 + np.array([job.noise.readout_drift for job in jobs])
    assert (factors > 1.5).mean() == pytest.approx(8 / 99, abs=0.015)
    assert factors.max() == pytest.approx(8)
    assert abs(np.corrcoef(np.log(factors[:2]))[0, 1]) < 0.3
    assert jobs[0].noise.zz == jobs[1].noise.zz
    listed = np.array([qubit.zero_to_one for qubit in jobs[0].calibration.qubits])
    expected = np.minimum(factors[0] * listed, np.maximum(listed, 0.5))
    np.testing.assert_allclose(ones(jobs[0], circuit, shots=100_000)[0], expected, atol=0.005)


@pytest.mark.parametrize(
    ("name", "layered", "zz", "detuning"),
    [("ibm_fez", 1.4, 4e3, (8e3, 22e3)), ("ibm_phoenix", 2.7, 9e3, (2e4, 5e4))],
)
def test_the_default_sizes_are_the_reported_ones(name, layered, zz, detuning):
    noise = Chip(name).during_job(0).noise
    assert 1 + np.mean([*noise.layered_error.values()]) == pytest.approx(layered, rel=0.05)
    assert np.median([*noise.zz.values()]) / math.tau == pytest.approx(zz, rel=0.1)
    assert np.percentile(abs(noise.detuning), [0, 100]) / math.tau == pytest.approx(detuning, rel=0.05)
    assert np.percentile([*noise.over_rotation.values()], [0, 100]) == pytest.approx((0.01, 0.03), rel=0.05)


def test_one_number_scales_every_effect():
    def sizes(scale):
        noise = vars(Chip("ibm_manila", scale).during_job(0).noise).values()
        return np.concatenate([[*one.values()] if isinstance(one, dict) else one for one in noise])

    assert sizes(1).all()
    np.testing.assert_allclose(sizes(2.5), 2.5 * sizes(1))
    assert not sizes(0).any()


def test_the_seed_and_the_jobs_number_decide_the_shots():
    circuit = QuantumCircuit(5, 1)
    circuit.sx(0)
    circuit.measure(0, 0)
    shots = [
        Chip("ibm_manila", seed=seed).during_job(number).sample(circuit, np.empty((2, 0)), 64)["c"].tobytes()
        for seed, number in [(0, 0), (0, 0), (1, 0), (0, 1)]
    ]
    assert shots[0] == shots[1]
    assert len(set(shots)) == 3


def test_a_job_meets_the_calibration_of_its_own_time():
    chip, before = Chip("ibm_manila"), datetime.now(UTC)
    chip.recalibrate(readout_factor=3)
    earlier, later = (chip.during_job(0, at).calibration.qubits[0] for at in (before, datetime.now(UTC)))
    assert later.one_to_zero == pytest.approx(3 * earlier.one_to_zero)


@pytest.mark.parametrize("extra_noise", [-1, math.nan, math.inf, {"crosstalk": 1}])
def test_impossible_extra_noise_is_refused(extra_noise):
    with pytest.raises(ValueError, match="extra_noise"):
        Chip("ibm_manila", extra_noise)


def test_it_refuses_what_it_cannot_simulate():
    chip, wide, reused = Chip("ibm_fez"), QuantumCircuit(156), QuantumCircuit(156, 1)
    wide.cz(range(10), range(1, 11))
    reused.measure(0, 0)
    reused.x(0)
    assert "at most 10 connected qubits" in chip.unsupported(wide)
    assert "after measuring" in chip.unsupported(reused)
