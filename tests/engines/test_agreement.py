"""`fast` gives Aer's values and gradients."""

import numpy as np
import pytest
from qiskit.circuit import Gate as QiskitGate
from qiskit.circuit.library import get_standard_gate_name_mapping

from quanvo_circuits.backends import aer, fast
from quanvo_circuits.circuit import Circuit, Gate
from quanvo_circuits.experiment import Experiment
from quanvo_circuits.options import BackendOptions

STANDARD = {
    name: gate for name, gate in get_standard_gate_name_mapping().items() if isinstance(gate, QiskitGate)
}
TAKE_SLOTS = ["rx", "ry", "rz", "p", "u", "rxx", "ryy", "rzz", "rzx"]
# Aer has no instruction of these names, so it cannot check them.
FIXED = sorted(set(STANDARD) & set(aer.AerSimulator(method="density_matrix").operation_names))


def random_circuit(rng, wires, gates, fixed=FIXED):
    chosen, slots = [], 0
    while len(chosen) < gates:
        takes_slots = rng.random() < 0.4
        name = str(rng.choice(TAKE_SLOTS if takes_slots else fixed))
        angles, width = len(STANDARD[name].params), STANDARD[name].num_qubits
        if 1 <= width <= min(wires, 3):
            on = tuple(rng.permutation(wires)[:width].tolist())
            if takes_slots:
                chosen.append(Gate(name, on, tuple(range(slots, slots + angles))))
                slots += angles
            else:
                chosen.append(Gate(name, on, (), tuple(rng.uniform(-4, 4, angles).tolist())))
    masks = rng.integers(2**wires, size=(3, 2)).tolist()
    return Circuit(
        wires, slots, tuple(chosen), tuple(tuple((m, rng.normal()) for m in {*row}) for row in masks)
    )


def means(backend, circuit, angles, **options):
    return backend.run(Experiment(circuit, angles[:, None], seed=1), BackendOptions(**options)).means


def check_against_aer(circuit, rng, **options):
    angles = rng.uniform(-7, 7, (11, circuit.slots))
    expected = means(aer, circuit, angles[-1:], **options)
    np.testing.assert_allclose(means(fast, circuit, angles, **options)[-1:], expected, atol=1e-9)

    d_means = rng.normal(size=(11, 2, len(circuit.observables)))
    gradients = fast.pullback(circuit, BackendOptions(**options), angles, d_means)
    assert gradients.shape == (11, 2, circuit.slots)
    if circuit.slots:
        moves = np.pi / 2 * np.eye(circuit.slots)
        up, down = np.split(means(aer, circuit, angles[-1] + np.vstack([moves, -moves]), **options), 2)
        np.testing.assert_allclose(gradients[-1], d_means[-1] @ (up - down).T / 2, atol=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_random_ideal_circuits_agree_with_aer(seed):
    rng = np.random.default_rng(seed)
    noise = {"channel": "amplitude_damping", "p": 0.2} if seed % 2 else None
    check_against_aer(random_circuit(rng, 1 + seed % 6, 3 * seed), rng, noise=noise)


@pytest.mark.parametrize("seed", range(12))
def test_random_noisy_circuits_agree_with_aer(seed):
    rng = np.random.default_rng(seed)
    channels = rng.choice(["depolarizing", "amplitude_damping", "phase_flip", "bit_flip"], 1 + seed % 3)
    noise = [{"channel": str(channel), "p": rng.uniform(0, 0.2), "at": "gates"} for channel in channels]
    noise += [{"channel": "amplitude_damping", "p": 0.1}] * (seed % 2)
    check_against_aer(random_circuit(rng, 1 + seed % 5, 2 * seed), rng, noise=noise)


@pytest.mark.parametrize("seed", range(3))
def test_random_circuits_on_a_device_agree_with_aer(seed):
    rng = np.random.default_rng(seed)
    circuit, options = random_circuit(rng, 2 + seed, 10), {"name": "fast:fake_fez"}
    check_against_aer(circuit, rng, **options)
