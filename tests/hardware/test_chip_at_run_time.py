"""A job leaves the rest of the chip alone, and is read by the calibration that it ran under."""

import math
import time

import numpy as np
import pytest

import quanvo
from harness.lab import job_body
from harness.services import eventually
from quanvo_service.stand_in import Fault


@pytest.mark.parametrize("options", [{}, {"twirling": True}, {"resilience_level": 1}])
def test_dynamical_decoupling_pulses_only_the_qubits_in_use(lab, ibm, options):
    body = job_body(1, dynamical_decoupling="XY4", packing=False, **options)
    body |= {"circuit": {"kind": "hqd", "theta": [0.1, -1.4, 0.1, -1.4]}, "patches": [[0.1, 0.2, 0.3, 0.4]]}
    (region,) = lab.run(body)["provenance"]["regions"]
    (sent,) = ibm.jobs.values()
    circuit = sent.program.items[0].circuit
    pulsed = {circuit.find_bit(step.qubits[0]).index for step in circuit.get_instructions("x")}
    assert pulsed and pulsed <= set(region)
    assert len(region) < circuit.num_qubits


def test_readout_mitigation_uses_the_calibration_under_which_each_job_ran(lab, ibm):
    chip, ibm.queue_seconds = ibm.chips["ibm_manila"], math.inf
    body = job_body(mitigation="readout", shots=50_000) | {"patches": np.zeros((6, 2)).tolist()}
    job_id = lab.submit(body)
    eventually(lambda: len(ibm.jobs) == 2)
    first, _ = ibm.jobs.values()
    chip.recalibrate(readout_factor=4)
    first.starts = time.monotonic()
    chip.recalibrate(readout_factor=2)
    ibm.inject("results", Fault(then=lambda: chip.recalibrate(readout_factor=0.1)))  # too late for both
    ibm.release()
    result = lab.ended(job_id)["result"]
    ideal = quanvo.Backend().run(body["circuit"], np.array(body["patches"])).expectations
    np.testing.assert_allclose(result["expectations"], ideal, atol=0.04)
    dates = [result["provenance"]["calibrated_at"], *result["provenance"]["readout_calibrated_at"]]
    assert dates == sorted(set(dates)) and len(dates) == 3


def test_a_paid_result_is_still_read_when_ibm_no_longer_has_that_calibration(lab, ibm):
    ibm.inject("results", Fault(accepted=True, then=lambda: ibm.withdrawn.add("ibm_manila")))
    provenance = lab.run(job_body(mitigation="readout"))["result"]["provenance"]
    assert provenance["readout_calibrated_at"] == [provenance["calibrated_at"]]
