"""`fast` gives Aer's and Qiskit's values, gradients and distributions."""

import numpy as np
import pytest
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator

from quanvo_circuits.contract.specs import HqdSpec
from quanvo_circuits.gates.circuit import Circuit, Gate, z_on_each
from quanvo_circuits.gates.experiment import eigenvalues
from quanvo_circuits.programs.hqd import pooling_circuit
from quanvo_circuits.programs.quanv.encoding import encoding_for
from quanvo_circuits.simulators.aer import Aer
from quanvo_circuits.simulators.fast.simulator import Fast, engine_for
from quanvo_circuits.simulators.fast.statevector import engine as statevector
from quanvo_circuits.simulators.fast.tape.engine import Tape
from tests.simulators.circuits import DAMPED_GATES, STANDARD, estimate, random_circuit, simulator

CHANNELS = ["depolarizing", "amplitude_damping", "phase_flip", "bit_flip"]
AERS_GATES = sorted(set(STANDARD) & set(AerSimulator(method="density_matrix").operation_names))
# Sends a circuit to the Pauli tape without changing its values.
NO_NOISE = {"channel": "bit_flip", "p": 1e-15, "at": "gates"}


def check(circuit, rng, reference=None, **options):
    """The last of 11 rows, which is in a second, partly filled block."""
    reference = reference or (lambda angles: estimate(Aer, circuit, angles, **options).means)
    angles = rng.uniform(-7, 7, (11, circuit.slots))
    d_means = rng.normal(size=(11, 2, len(circuit.observables)))
    some = rng.permutation(circuit.slots)[:6]
    moves = np.pi / 2 * np.eye(circuit.slots)[some]
    means, *shifted = reference(np.vstack([angles[-1], angles[-1] + moves, angles[-1] - moves]))
    np.testing.assert_allclose(estimate(Fast, circuit, angles, **options).means[-1], means, atol=1e-7)

    gradients = simulator(Fast, **options).pullback(circuit, angles, d_means)
    assert gradients.shape == (11, 2, circuit.slots)
    up, down = np.reshape(shifted, (2, len(some), len(means)))
    np.testing.assert_allclose(gradients[-1][:, some], d_means[-1] @ (up - down).T / 2, atol=1e-7)


def encoding_circuit(wires, **options):
    encoding = encoding_for(wires, simulator(Fast, **options).device)
    gates = (*encoding.gates, *(Gate("h", (wire,)) for wire in range(0, wires, 2)))
    return Circuit(wires, encoding.slots, gates, z_on_each(range(wires)))


@pytest.mark.parametrize("noise", [None, NO_NOISE], ids=["state vector", "tape"])
@pytest.mark.parametrize("name", STANDARD)
def test_every_standard_gate_acts_as_in_qiskit(name, noise):
    rng = np.random.default_rng(0)
    circuit = random_circuit(rng, 3, 14, [name])
    values, gates = eigenvalues(circuit.observables, np.arange(8)), circuit.to_qiskit()

    def reference(angles):
        return [Statevector(gates.assign_parameters(row)).probabilities() @ values for row in angles]

    check(circuit, rng, reference, noise=noise)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("wide", [False, True])
def test_waiting_cz_gates_and_joined_passes_change_nothing_in_either_kernel(seed, wide, monkeypatch):
    monkeypatch.setattr(statevector, "WIDE_QUBITS", 3 if wide else 99)
    rng = np.random.default_rng([seed, wide])
    circuit = random_circuit(rng, 2 + wide + seed % 4, 50, ["cz", "cz", "cx", "cx", "cry", "swap"])
    values, gates = eigenvalues(circuit.observables, np.arange(2**circuit.wires)), circuit.to_qiskit()
    check(
        circuit,
        rng,
        lambda rows: [Statevector(gates.assign_parameters(row)).probabilities() @ values for row in rows],
    )


def test_a_state_of_several_chunks_agrees_with_aer():
    rng = np.random.default_rng(0)
    circuit = random_circuit(rng, 16, 300, ["cz", "cx", "h"])
    assert not isinstance(engine_for(simulator(Fast).compiled(circuit), sampled=False).instructions, Tape)
    check(circuit, rng)


@pytest.mark.parametrize("seed", range(12))
def test_random_ideal_circuits_agree_with_aer(seed):
    rng = np.random.default_rng(seed)
    noise = {"channel": "amplitude_damping", "p": 0.2} if seed % 2 else None
    check(random_circuit(rng, 1 + seed, 6 * seed, AERS_GATES), rng, noise=noise)


@pytest.mark.parametrize("seed", range(15))
def test_random_noisy_circuits_agree_with_aer(seed):
    rng = np.random.default_rng(seed)
    channels = rng.choice(CHANNELS, 1 + seed % 3).tolist()
    noise = [{"channel": channel, "p": rng.uniform(0, 0.1), "at": "gates"} for channel in channels]
    noise += [{"channel": "amplitude_damping", "p": 0.1}] * (seed % 2)
    check(random_circuit(rng, 1 + seed % 5, 2 * seed, AERS_GATES), rng, noise=noise)


@pytest.mark.parametrize("p", [0.5, 1.0])
@pytest.mark.parametrize("channel", CHANNELS)
def test_noise_that_erases_terms_agrees_with_aer(channel, p):
    check(pooling_circuit(4), np.random.default_rng(0), noise={"channel": channel, "p": p, "at": "gates"})


@pytest.mark.parametrize("device", ["fake_fez", "fake_sherbrooke", "fake_manila", "fake_ourense"])
def test_random_circuits_on_a_device_agree_with_aer(device):
    rng = np.random.default_rng(len(device))
    check(random_circuit(rng, 4, 12), rng, name=f"fast:{device}")


@pytest.mark.parametrize("options", [{}, {"noise": DAMPED_GATES}, {"name": "fast:fake_fez"}])
def test_the_encoding_agrees_with_aer(options):
    check(encoding_circuit(5, **options), np.random.default_rng(0), **options)


@pytest.mark.parametrize("noise", [None, DAMPED_GATES])
def test_huge_angles_lose_no_precision(noise):
    circuit = encoding_circuit(4)
    angles = np.geomspace(1, 1e300, circuit.slots)[None]
    small = np.arctan2(np.sin(angles), np.cos(angles))
    expected = estimate(Aer, circuit, small, noise=noise).means
    np.testing.assert_allclose(estimate(Fast, circuit, angles, noise=noise).means, expected, atol=1e-9)


@pytest.mark.parametrize("wires", [14, 30, 100])
def test_wide_near_clifford_circuits_give_their_formula(wires):
    def reference(angles):
        pixels, theta = np.split(angles, 2, axis=1)
        factors = np.where(np.arange(wires) % 2, -np.sin(theta), np.cos(theta)) * np.cos(pixels)
        return np.cumprod(factors, axis=1).mean(axis=1, keepdims=True)

    check(pooling_circuit(wires), np.random.default_rng(0), reference)


@pytest.mark.parametrize(
    "options",
    [
        {"noise": {"channel": "amplitude_damping", "p": 0.2}},
        {"noise": DAMPED_GATES},
        {"name": "fast:fake_fez"},
    ],
)
@pytest.mark.parametrize("keep_samples", [False, True])
def test_shots_have_aers_joint_distribution(options, keep_samples):
    rng = np.random.default_rng(3)
    gates = random_circuit(rng, 4, 16, AERS_GATES)
    every_product = tuple(((mask, 1.0),) for mask in range(16))
    circuit, angles = Circuit(4, gates.slots, gates.gates, every_product), rng.normal(size=(1, gates.slots))
    sampled = estimate(Fast, circuit, angles, keep_samples, shots=1_000_000, **options)
    expected = estimate(Aer, circuit, angles, **options).means
    np.testing.assert_allclose(sampled.means, expected, atol=0.004)
    np.testing.assert_allclose(sampled.variances * 1e6, 1 - expected**2, atol=0.01)
    if keep_samples:
        shares = np.bincount(sampled.samples[0], minlength=16) / 1e6
        np.testing.assert_allclose(
            shares @ eigenvalues(every_product, np.arange(16)), sampled.means[0], atol=1e-12
        )


@pytest.mark.parametrize("pixels", [1, 4, 9, 49])
def test_shifted_pooling_circuits_are_sampled_at_any_width(pixels):
    circuit, noise = pooling_circuit(pixels), {"channel": "amplitude_damping", "p": 0.2}
    angles = np.random.default_rng(0).normal(0, 0.4, (5, circuit.slots))
    angles[:, pixels + 1 :: 2] -= np.pi / 2
    form = HqdSpec(theta=np.zeros(pixels))
    sampled = estimate(Fast, circuit, angles, closed_form=form, noise=noise, shots=1_000_000)
    np.testing.assert_allclose(sampled.means, estimate(Fast, circuit, angles, noise=noise).means, atol=0.004)
    if pixels < 10:
        shot_by_shot = estimate(Fast, circuit, angles, keep_samples=True, noise=noise, shots=100_000)
        np.testing.assert_allclose(10 * sampled.variances, shot_by_shot.variances, rtol=0.1)
