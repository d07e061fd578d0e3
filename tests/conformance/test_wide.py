"""Wide, shallow circuits give joint samples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector
from scipy import stats

import quanvo
from quanvo_circuits.gates.outcomes import sample_bits


def gate(name, *qubits, params=()):
    return {"name": name, "qubits": qubits, "params": params}


def custom(qubits, gates, **fields):
    return {"kind": "custom", "qubits": qubits, "gates": gates, **fields}


def layers(qubits, depth):
    """Rotations by the one input, and a ring of CX in two rounds."""
    gates = []
    for layer in range(depth):
        gates += [gate("ry", q, params=[f"{0.1 + 0.1 * ((q + layer) % 5)}*x[0]"]) for q in range(qubits)]
        gates += [gate("cx", q, (q + 1) % qubits) for start in (0, 1) for q in range(start, qubits, 2)]
    return gates


def ghz(qubits):
    return custom(qubits, [gate("h", 0), *(gate("cx", q, q + 1) for q in range(qubits - 1))])


@pytest.mark.parametrize("qubits", [30, 100])
def test_sampled_values_are_the_exact_ones(qubits, backend):
    spec = custom(qubits, layers(qubits, 2))
    exact = quanvo.Backend().run(spec, [[1.0]]).expectations
    sampled = backend(shots=1000, seed=0).run(spec, [[1.0]])
    assert (abs(sampled.expectations - exact) < 4.5 * sampled.std_errors).all()


def test_sampled_gradients_are_the_exact_ones(backend):
    gates = [gate("ry", 0, params=["x[0]"]), gate("ry", 15, params=["w[0]"]), *ghz(30)["gates"][1:]]
    spec, job = custom(30, gates, weights=[0.4]), {"gradients": ["inputs", "weights"]}
    exact = quanvo.Backend().run(spec, [[1.0]], **job).gradients
    for name, gradient in backend(shots=2000, seed=0).run(spec, [[1.0]], **job).gradients.items():
        assert_allclose(gradient, exact[name], atol=0.07)


def test_distant_qubits_have_the_joint_distribution_of_the_state_vector(backend):
    rng, small, places = np.random.default_rng(0), QuantumCircuit(4), [3, 29, 11, 20]
    gates = [gate("h", q) for q in range(30) if q not in places]
    for name in ["cx", "swap", "rzz", "ecr", "cx", "ccx", "cz"]:
        own = rng.permutation(4)[: 3 if name == "ccx" else 2].tolist()
        for step, angles, on in (
            ("u", rng.normal(size=3).tolist(), own[:1]),
            (name, [0.7] * (name == "rzz"), own),
        ):
            getattr(small, step)(*angles, *on)
            gates.append(gate(step, *(places[q] for q in on), params=angles))
    spec = custom(30, gates, measure=[*places, *(q for q in range(30) if q not in places)])

    samples = backend(shots=4000, seed=0).run(spec, [[]], samples=True).samples

    counts, expected = np.bincount(samples[0] % 16, minlength=16), Statevector(small).probabilities()
    assert stats.chisquare(counts, 4000 * expected).pvalue > 1e-3


def test_samples_past_62_bits_are_joint_and_depend_only_on_the_seed_and_the_row(backend):
    sampler, job = backend(shots=200, seed=0), {"samples": True, "stream": 1}
    samples = sampler.run(ghz(100), [[]] * 3, **job).samples
    ones = np.sum(sample_bits(samples, 100), axis=0)
    assert samples.shape == (3, 200, 13)
    assert set(ones.ravel()) == {0, 100}
    assert (ones[0] != ones[1]).any()
    assert_array_equal(sampler.run(ghz(100), [[]], first_patch=2, **job).samples, samples[2:])


@pytest.mark.parametrize("qubits", [20, 27, 156])
def test_one_gate_among_many_measured_qubits_runs_through_the_sampler(qubits, backend):
    circuit = QuantumCircuit(qubits)
    circuit.x(0)
    circuit.measure_all()
    counts = quanvo.Sampler(backend()).run([circuit], shots=50).result()[0].data.meas.get_counts()
    assert counts == {"1".zfill(qubits): 50}


@pytest.mark.parametrize(
    "spec", [custom(70, [gate("x", 0)]), custom(30, layers(30, 1))], ids=["idle", "busy"]
)
def test_noise_at_the_end_reaches_every_qubit(spec, backend):
    noise = [{"channel": "amplitude_damping", "p": 0.2}, {"channel": "readout", "p": 0.1}]
    patches = [[1.0] * (spec["qubits"] == 30)]
    exact = quanvo.Backend(noise=noise).run(spec, patches).expectations
    sampled = backend(noise=noise, shots=2000, seed=0).run(spec, patches)
    assert (abs(sampled.expectations - exact) < 4.5 * sampled.std_errors).all()


@pytest.mark.parametrize(
    ("device", "noise"),
    [("", {"channel": "amplitude_damping", "p": 0.1, "gates": ["cx"]}), (":fake_fez", None)],
)
def test_noisy_gates_are_sampled_too(device, noise, simulator):
    spec = custom(22, [gate("x", 0), *ghz(22)["gates"][1:]])
    exact = quanvo.Backend(f"fast{device}", noise=noise).run(spec, [[]]).expectations
    sampled = quanvo.Backend(simulator + device, noise=noise, shots=200, seed=0).run(spec, [[]])
    assert (abs(sampled.expectations - exact) < 4.5 * sampled.std_errors).all()
    assert sampled.expectations.mean() > -0.99


@pytest.mark.parametrize(
    ("spec", "shots", "message"),
    [
        (custom(30, layers(30, 9)), 10, "too entangled for shots: 30 qubits .* above 256"),
        (custom(102, layers(102, 1)), 10, "gates act on 102 qubits, and shots can be drawn for 100"),
        (custom(100, layers(100, 3)), 10**6, "would take about"),
        (custom(1000, layers(2, 1)), 10**6, "Use at most 134,217"),
    ],
)
def test_what_is_too_large_is_refused_before_it_runs(spec, shots, message, simulator):
    with pytest.raises(quanvo.InvalidRequest, match=message):
        quanvo.Backend(simulator, shots=shots).quote(spec, [[1.0]])
