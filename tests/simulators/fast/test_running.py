"""`fast` refuses what it cannot hold, and gives the same results however its work is divided."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.gates.experiment import Experiment
from quanvo_circuits.programs.hqd import pooling_circuit
from quanvo_circuits.simulators.fast.simulator import Fast
from tests.simulators.circuits import DAMPED_GATES, estimate, random_circuit, simulator


@pytest.mark.parametrize(
    ("wires", "options", "advice"),
    [
        (12, {"noise": DAMPED_GATES}, "aer backend"),
        (30, {}, "fewer qubits"),
        (21, {"shots": 10}, "shots=None"),
    ],
)
def test_a_circuit_that_is_too_large_is_refused_before_it_runs(wires, options, advice):
    circuit = random_circuit(np.random.default_rng(0), wires, 300, ["cx", "h"])
    with pytest.raises(
        InvalidRequest, match=f"{wires} qubits and 300 gates need [0-9,^]+ Pauli terms.*{advice}"
    ):
        simulator(Fast, **options).seconds_per_binding(circuit)


@pytest.mark.parametrize("shots", [None, 10])
@pytest.mark.parametrize("noise", [None, DAMPED_GATES])
def test_no_bindings_give_no_rows(noise, shots):
    assert estimate(Fast, pooling_circuit(2), np.zeros((0, 4)), noise=noise, shots=shots).means.shape == (
        0,
        1,
    )


def test_shots_on_many_qubits_do_not_depend_on_how_rows_are_grouped():
    circuit, fast = pooling_circuit(14), simulator(Fast, shots=20)
    angles = np.random.default_rng(0).normal(size=(100, 3, circuit.slots))
    whole = fast.run(Experiment(circuit, angles, seed=2, keep_samples=True))
    last = fast.run(Experiment(circuit, angles[70:], seed=2, first_patch=70, keep_samples=True))
    np.testing.assert_array_equal(whole.samples[210:], last.samples)


def everything(rows):
    """Enough work to be spread over threads. Only the first rows are returned."""
    circuit = random_circuit(np.random.default_rng(0), 4, 30)
    angles, results = np.random.default_rng(1).normal(size=(rows, circuit.slots)), []
    for noise in None, DAMPED_GATES:
        results += [estimate(Fast, circuit, angles, noise=noise, shots=shots).means for shots in (None, 1000)]
        results += [simulator(Fast, noise=noise).pullback(circuit, angles, np.ones((rows, 1, 3)))[:, 0]]
    return np.hstack(results)[:5]


def test_concurrent_calls_of_any_size_give_the_same_rows():
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(everything, [5, 4000, 4001, 13])
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_a_forked_process_runs_what_its_parent_ran():
    expected = everything(4000)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(everything, [4000]).get(120), expected)


@pytest.mark.parametrize("varying", [0, 3, 10])
def test_rows_that_share_their_later_angles_get_the_values_that_each_has_alone(varying):
    rng = np.random.default_rng(0)
    circuit = replace(random_circuit(rng, 5, 90), observables=tuple(((mask, 1.0),) for mask in range(11)))
    angles = np.tile(rng.normal(size=circuit.slots), (67, 1))
    angles[:, :varying] = rng.normal(size=(67, varying))
    noise = DAMPED_GATES | {"p": 0.005}
    alone = [estimate(Fast, circuit, row[None], noise=noise).means[0] for row in angles]
    np.testing.assert_allclose(estimate(Fast, circuit, angles, noise=noise).means, alone, atol=1e-13)


def test_bindings_that_are_sampled_in_parts_get_the_same_shots(monkeypatch):
    angles = np.random.default_rng(0).normal(size=(14, 3, 4))
    experiment = Experiment(pooling_circuit(2), angles, seed=1, first_patch=5, keep_samples=True)
    whole = simulator(Fast, shots=20).run(experiment)
    monkeypatch.setattr("quanvo_circuits.simulators.fast.simulator._PROBABILITIES_AT_ONCE", 1)
    np.testing.assert_array_equal(simulator(Fast, shots=20).run(experiment).samples, whole.samples)
