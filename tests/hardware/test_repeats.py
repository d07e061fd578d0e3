"""Paid work is found again, or the call stops and says why."""

import contextlib
import copy
import uuid

import numpy as np
import pytest

import quanvo
from harness.lab import job_body
from quanvo.training.spending import Work
from quanvo_circuits.contract.errors import Conflict, InvalidRequest, JobFailed
from quanvo_service.stand_in import FREE_INSTANCE


def changed(body, by):
    other = copy.deepcopy(body)
    other["patches"] = (np.array(body["patches"]) * (1 + by)).tolist()
    other["circuit"]["theta"][0] *= 1 - by
    return other


def test_a_run_that_resumes_on_a_cpu_that_rounds_differently_pays_nothing_again(lab, ibm):
    body = job_body()
    first = lab.resume(body)
    np.testing.assert_array_equal(lab.resume(changed(body, 1e-6)).expectations, first.expectations)
    assert len(ibm.jobs) == 1
    lab.resume(changed(body, 0.01))  # other work
    assert len(ibm.jobs) == 2


def test_such_a_run_also_keeps_the_finished_parts_of_a_failed_job(lab, ibm):
    body, ibm.failures = job_body(10, shots=40_000), [None, "The control electronics failed"]
    with pytest.raises(JobFailed):
        lab.resume(body)
    lab.resume(changed(body, 1e-6))
    assert [job.status for job in ibm.jobs.values()].count("Completed") == 3


def test_a_resumed_run_reports_what_its_failed_jobs_cost_too(lab, ibm):
    body, ibm.failures = job_body(10, shots=40_000), [None, "The control electronics failed"]
    for _ in range(2):
        backend = quanvo.Backend(**body["backend"], url=lab.url, api_key=lab.key, run_id="resumed")
        with contextlib.suppress(JobFailed):
            backend.run(body["circuit"], np.array(body["patches"]))
    assert backend.usage.qpu_seconds == ibm.charged_seconds


def test_a_caller_can_still_repeat_a_measurement_within_a_run(lab, ibm):
    body = job_body(fields={"run": "repeats"})
    for key in ("first", "second"):
        lab.ended(lab.post(body, idempotency_key=key).json()["id"])
    assert len(ibm.jobs) == 2


def test_a_replacement_key_is_told_to_rotate_and_then_finds_the_work(lab, ibm):
    body, run_id = job_body(), uuid.uuid4().hex
    first, old = lab.resume(body, run_id), lab.owner
    lab.use_new_key(100)
    with pytest.raises(Conflict, match=f"quanvo keys rotate {old}`"):
        lab.resume(body, run_id)
    lab.key = lab.keys("rotate", old)
    assert lab.resume(body, run_id).provenance == first.provenance
    assert len(ibm.jobs) == 1


def test_two_people_may_follow_the_same_example_with_the_same_run_name(lab, ibm):
    body = job_body()
    lab.resume(body)
    lab.use_new_key(100)
    lab.resume(body)
    assert len(ibm.jobs) == 2


def test_paid_results_are_collected_when_the_device_the_budget_and_the_instances_time_are_gone(lab, ibm):
    body = job_body()
    lab.use_new_key(4)
    first, job = lab.resume(body), (body["circuit"], np.array(body["patches"]))
    ibm.withdrawn.add("ibm_manila")
    ibm.instances[FREE_INSTANCE].used_elsewhere = 600
    lab.forget_the_account()

    backend = quanvo.Backend(**body["backend"], url=lab.url, api_key=lab.key, run_id="resumed")
    Work(backend, lambda counter: counter.run(*job)).check_budget()
    assert backend.run(*job).provenance == first.provenance
    with pytest.raises(InvalidRequest, match="no device 'ibm_manila'"):
        backend.run(*job)


def test_work_that_redis_has_forgotten_is_found_at_ibm_also_after_a_new_calibration(lab, ibm, monkeypatch):
    body, unseeded = job_body(10, shots=40_000), job_body(seed=None, mitigation="response")

    def results():
        job = lab.ended(lab.post(unseeded, idempotency_key="over REST").json()["id"])
        return lab.resume(body).expectations.tolist(), job["result"]["expectations"]

    with lab.losing_writes():
        first = results()
        assert lab.budget()[1] > 0
    assert lab.budget() == (0, 0)

    chip = ibm.chips["ibm_manila"]
    then, now = chip.properties, copy.deepcopy(chip.properties(None))
    now["last_update_date"] = "2031-01-01T00:00:00Z"
    for gate in now["gates"]:  # a broken coupler moves the regions
        if sorted(gate["qubits"]) in ([0, 1], [3, 4]):
            gate["parameters"][0]["value"] = 1
    monkeypatch.setattr(chip, "properties", lambda at=None: then(at) if at else now)
    lab.redis().delete("quanvo:qpu:answer:ibm_manila")
    try:
        assert results() == first
    finally:
        lab.redis().delete("quanvo:qpu:answer:ibm_manila")
    assert (len(ibm.jobs), lab.budget()) == (4, (0, ibm.charged_seconds))
