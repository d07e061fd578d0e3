"""Two standard errors hold the mean of many repeats 90% to 99% of the time."""

import numpy as np
import pytest
from qiskit.primitives import BitArray, DataBin

from harness.coverage import coverage, custom, hqd, quanv1d, repeats_of
from quanvo_circuits.contract.result import merge
from quanvo_circuits.devices import Device
from quanvo_circuits.request import Request
from quanvo_circuits.running.estimator_errors import variances_of
from quanvo_circuits.running.execution import execute
from quanvo_circuits.running.qpu import QpuPlan
from quanvo_circuits.running.sizing import Sizing
from quanvo_service.stand_in.chip import Chip

DEVICE = "fast:fake_algiers"


@pytest.mark.parametrize("shots", [32, 10_000])
@pytest.mark.parametrize("packing", [True, False])
@pytest.mark.parametrize("mitigation", ["none", "readout", "response"])
def test_on_a_simulated_device(mitigation, packing, shots):
    jobs = repeats_of(quanv1d(3), 24, 12, name=DEVICE, shots=shots, packing=packing, mitigation=mitigation)
    assert 0.9 <= coverage(map(execute, jobs)) <= 0.99


@pytest.mark.parametrize(
    ("circuit", "patches", "options"),
    [(hqd(4), 24, {}), (custom(), 24, {}), (quanv1d(3), 24, {"plan": "literal"}), (quanv1d(3), 4, {})],
    ids=["a sum of terms", "several settings", "literal", "fewer patches than regions"],
)
def test_where_the_regions_differ_by_more_than_shot_noise(circuit, patches, options):
    jobs = repeats_of(circuit, patches, 30, name=DEVICE, shots=30_000, **options)
    assert 0.9 <= coverage(map(execute, jobs)) <= 0.99


def test_on_a_chip_whose_regions_differ_by_more_than_its_calibration_says():
    chip = Chip("ibm_algiers", extra_noise=3)
    device = Device.from_ibm(chip.configuration, chip.properties())

    def run(job):
        plan, running = QpuPlan(job, device), chip.during_job(job.backend.seed)
        bits = (running.sample(*pub.for_sampler(), job.backend.shots)["meas"] for pub in plan.pubs)
        return plan.outcome(
            [DataBin(meas=BitArray.from_bool_array(b, "little"), shape=b.shape[:1]) for b in bits]
        )

    assert (
        0.9
        <= coverage(map(run, repeats_of(quanv1d(3), 24, 10, name="ibm:ibm_algiers", shots=10_000)))
        <= 0.99
    )


@pytest.mark.parametrize("name", ["fast", "aer"])
def test_a_few_shots_that_all_agree_claim_no_certainty(name):
    gates = [{"name": "ry", "qubits": [0], "params": ["x[0]"]}]
    circuit = {"kind": "custom", "qubits": 1, "inputs": 1, "gates": gates, "observables": ["Z"]}
    job = {"circuit": circuit, "patches": np.full((1000, 1), np.arccos(0.9))}
    result = execute(Request.parse(job | {"backend": {"name": name, "shots": 32, "seed": 0}})).result
    assert np.mean(result.expectations == 1) > 0.15
    assert np.mean(abs(result.expectations - 0.9) <= 2 * result.std_errors) > 0.9


def test_a_split_job_has_the_same_errors():
    (job,) = repeats_of(quanv1d(3), 50, 1, name=DEVICE, shots=1000)
    parts = Sizing(job).split(seconds=1e-9)
    assert len(parts) > 2
    joined = merge([execute(part) for part in parts], summed=False)
    np.testing.assert_allclose(joined.result.std_errors, execute(job).result.std_errors)


def test_an_extrapolation_whose_points_happen_to_lie_on_a_line_is_as_uncertain_as_they_are():
    errors = np.full((1, 3), 0.02)
    fields = {
        "evs": np.array([0.8]),
        "stds": np.array([0.0]),
        "evs_noise_factors": np.array([[0.75, 0.65, 0.55]]),
        "evs_extrapolated": np.full((1, 2, 4), np.nan),
    }
    data = DataBin(**fields, ensemble_stds_noise_factors=errors, stds_noise_factors=0 * errors, shape=(1,))
    intercept = np.linalg.pinv(np.vander([1, 3, 5], 2))[1]
    assert variances_of(data, 1000) == pytest.approx(0.02**2 * intercept @ intercept)
