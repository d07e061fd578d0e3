import itertools

import numpy as np
import pytest
import rustworkx
from qiskit.primitives import StatevectorEstimator
from qiskit_aer.primitives import SamplerV2
from scipy.stats import chisquare

from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.result import merge
from quanvo_circuits.devices import Device, device_named
from quanvo_circuits.running.execution import execute
from quanvo_circuits.running.packing import IDLE, assign_regions, schedule
from quanvo_circuits.running.pricing import HERON, qpu_cost
from quanvo_circuits.running.qpu import QpuPlan
from quanvo_circuits.running.sizing import Sizing
from tests.devices.jobs import hqd, ibm_json, quanv1d, quote, request

FEZ = device_named("fake_fez")
# Three one-qubit regions that can be told apart: they scale ⟨Z⟩ by 1, 0.96 and 0.92.
UNEVEN = Device.from_ibm(*ibm_json({}, [(0, 0), (0.02, 0.02), (0.04, 0.04)]))
ROTATION = {"kind": "custom", "qubits": 1, "gates": [{"name": "ry", "qubits": [0], "params": ["x[0]"]}]}
PERFECT_LINE = Device.from_ibm(*ibm_json({(qubit, qubit + 1): 0 for qubit in range(9)}, [(0, 0)] * 10))


@pytest.mark.parametrize(("wires", "least"), [(4, 20), (5, 18), (6, 14)])
def test_many_regions_fit_on_a_heron(wires, least):
    assert qpu_cost(quanv1d(wires, name="ibm:fake_fez", shots=1)).regions >= least


@pytest.mark.parametrize("spacing", [0, 1, 2])
def test_regions_are_disjoint_and_keep_their_distance(spacing):
    regions = QpuPlan(hqd(4, name="ibm:x", shots=1, spacing=spacing), FEZ).provenance["regions"]
    graph = rustworkx.PyGraph()
    graph.extend_from_edge_list(FEZ.edges)
    distances = rustworkx.distance_matrix(graph)
    assert min(distances[np.ix_(a, b)].min() for a, b in itertools.combinations(regions, 2)) == spacing + 1


def test_exact_values_and_unpacked_shots_use_the_one_best_region():
    def regions(**options):
        return execute(hqd(2, name="fast:fake_guadalupe", **options)).result.provenance["regions"]

    packed = regions(shots=1)
    assert len(packed) > 1
    assert regions() == regions(shots=1, packing=False) == packed[:1]
    assert regions(shots=1, qubits=[1, 0]) == [[1, 0]]


def test_every_binding_runs_once_on_a_full_chip_with_its_shift_pair():
    for patches, variants, regions in itertools.product([1, 2, 5, 7, 23], [1, 3, 4, 30], [2, 5, 22]):
        table = schedule(assign_regions(0, 0, patches, regions), patches, variants)
        assert sorted(table[table != IDLE]) == list(range(patches * variants))
        assert (table == IDLE).sum() < 2 * regions
        assert (np.diff((table == IDLE).astype(int), axis=0) >= 0).all()
        if variants % 2 == 0:
            assert (table[1::2] == table[::2] + 1)[table[::2] != IDLE].all()


def region_scales(stream, patches=6):
    """How much each patch's value and gradient shrank, which tells the region that they ran in."""
    job = {"stream": stream, "gradients": ["inputs"], "expectations": False}
    options = {"name": "fast:ibm_toy", "shots": 10**6}
    forward = execute(
        request(ROTATION, np.ones((patches, 1)), job={"stream": stream}, **options), UNEVEN
    ).result
    backward = execute(request(ROTATION, np.ones((patches, 1)), job=job, **options), UNEVEN).result
    scales = forward.expectations.ravel() / np.cos(1), backward.gradients["inputs"].ravel() / -np.sin(1)
    return np.round((1 - np.array(scales)) / 0.04).astype(int)


def test_a_patch_has_the_same_region_forward_and_backward_but_no_position_keeps_one():
    forward, backward = np.stack([region_scales(stream, patches=7) for stream in range(120)], axis=1)
    assert (forward == backward).all()
    assert all(chisquare(np.bincount(position, minlength=3)).pvalue > 1e-3 for position in forward.T)


def test_a_job_smaller_than_the_chip_gets_the_best_regions():
    assert all(sorted(region_scales(stream, patches=2)[0]) == [0, 1] for stream in range(5))


@pytest.mark.parametrize("provider", ["fast", "aer"])
@pytest.mark.parametrize("mitigation", ["none", "response"])
def test_splitting_changes_neither_samples_nor_usage(provider, mitigation):
    options = {"shots": 20, "mitigation": mitigation} | ({"probes": 3} if mitigation == "response" else {})
    job = quanv1d(2, 23, name=f"{provider}:fake_lima", job={"gradients": ["inputs"]}, **options)
    parts, whole = Sizing(job).split(seconds=1e-9), execute(job)
    joined = merge([execute(part) for part in parts], summed=False)
    assert len(parts) > 2
    assert joined.usage == whole.usage == quote(job)
    np.testing.assert_allclose(joined.result.expectations, whole.result.expectations, atol=1e-12)
    np.testing.assert_allclose(
        joined.result.gradients["inputs"], whole.result.gradients["inputs"], atol=1e-12
    )


def test_equal_patches_get_independent_noise_in_every_region():
    result = execute(
        request(ROTATION, np.ones((2000, 1)), name="fast:ibm_toy", shots=10**6), PERFECT_LINE
    ).result
    assert result.expectations.std() == pytest.approx(result.std_errors.mean(), rel=0.1)
    assert len(np.unique(result.expectations)) > 1000


def run_on_a_perfect_chip(job, max_executions=10**7):
    sent = QpuPlan(job, PERFECT_LINE)
    slices = [(sent.pubs[index], rows) for one in sent.jobs(max_executions) for index, *rows in one]
    if job.backend.resilience_level is None:
        results = SamplerV2(seed=0).run([p.for_sampler(*rows) for p, rows in slices], shots=job.backend.shots)
    else:
        results = StatevectorEstimator().run([pub.for_estimator(*rows) for pub, rows in slices])
    data = [result.data for result in results.result()]
    rebuilt = QpuPlan(job, Device.from_snapshot(PERFECT_LINE.snapshot()))
    return rebuilt.outcome(data, max_executions), data


@pytest.mark.parametrize("options", [{}, {"mitigation": "response", "probes": 6}, {"resilience_level": 0}])
def test_chip_wide_results_find_their_patches_and_cost_what_was_quoted(options):
    gradients = {"gradients": ["inputs"]}
    job = quanv1d(2, 7, name="ibm:ibm_toy", shots=2000, job=gradients, **options)
    outcome, data = run_on_a_perfect_chip(job, max_executions=10_000)
    expected = execute(quanv1d(2, 7, job=gradients)).result
    np.testing.assert_allclose(outcome.result.moments, expected.moments, atol=0.1)
    np.testing.assert_allclose(outcome.result.gradients["inputs"], expected.gradients["inputs"], atol=0.06)
    cost = qpu_cost(job, PERFECT_LINE, max_executions=10_000)
    assert outcome.usage == cost.usage
    assert cost.circuits == sum(piece.shape[0] for piece in data)
    assert cost.jobs == -(-cost.circuits // 5)


def test_samples_of_a_circuit_without_parameters_come_back_by_patch():
    circuit = {"kind": "custom", "qubits": 2, "gates": [{"name": "x", "qubits": [1]}], "measure": [0, 1]}
    outcome, _ = run_on_a_perfect_chip(
        request(circuit, np.zeros((3, 0)), name="ibm:x", shots=5, job={"samples": True})
    )
    assert outcome.result.samples.tolist() == [[0b10] * 5] * 3


def test_a_quote_from_shapes_equals_the_quote_of_the_job():
    options = {"shots": 1000, "mitigation": "response", "job": {"gradients": ["inputs"]}}
    cost = qpu_cost(quanv1d(4, 1, name="fast:fake_fez", **options), patches=8000)
    assert cost.usage == quote(quanv1d(4, 8000, name="ibm:fake_fez", **options))
    assert cost.jobs == 3
    assert cost.seconds == pytest.approx(HERON.seconds(cost.circuits, 1000, cost.circuit_seconds, 3), 1e-3)
    simulated = quote(quanv1d(4, 8000, name="aer:fake_fez", **options))
    assert (simulated.circuits, simulated.shots, simulated.qpu_seconds) == (cost.circuits, cost.executions, 0)


def test_a_quote_counts_what_ibms_resilience_adds():
    def counts(**options):
        cost = qpu_cost(hqd(4, name="ibm:fake_fez", shots=1000, packing=False, **options))
        return cost.circuits, cost.executions // cost.circuits

    assert counts() == (4, 1000)
    assert counts(twirling=True) == (4, 1024)
    assert counts(resilience_level=1) == (5, 1024)
    assert counts(resilience_level=2) == (13, 1024)


def test_more_shots_than_the_device_takes_are_refused():
    with pytest.raises(InvalidRequest, match="at most 100000 shots"):
        quote(hqd(4, name="ibm:fake_fez", shots=100_001))
