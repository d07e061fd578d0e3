import copy
import math

import numpy as np
import pytest

import quanvo
from harness.hardware_chaos import rush
from harness.lab import job_body
from harness.services import eventually
from quanvo_circuits.contract.errors import BudgetExceeded
from quanvo_service.stand_in import Fault


def test_without_a_key_a_budget_or_a_cap_nothing_is_sent(lab, ibm):
    uncapped = lab.post(job_body(max_qpu_seconds=None))
    assert (uncapped.status, uncapped.json()["field"]) == (422, "backend.max_qpu_seconds")
    assert lab.post(job_body(max_qpu_seconds=2)).status == 402
    assert lab.call("POST", "/v1/jobs", job_body()).status == 401
    lab.use_new_key(0)
    assert "quanvo keys top-up" in lab.post(job_body()).json()["detail"]
    assert not ibm.calls["submit"]


def test_fifty_concurrent_requests_cannot_overdraw_a_budget(lab, ibm):
    lab.use_new_key(36)
    ibm.queue_seconds, ibm.slowness = math.inf, 100  # each job takes all that its cap allows
    replies = rush(lab, job_body)
    accepted = [reply.json()["id"] for reply in replies if reply.status == 202]
    assert len(accepted) == 50 - [reply.status for reply in replies].count(402) == 4
    eventually(lambda: len(ibm.jobs) == 4)
    assert sum(job.payload["cost"] for job in ibm.jobs.values()) == lab.budget()[0] == 36
    ibm.release()
    assert all("1305" in lab.ended(job_id)["error"]["detail"] for job_id in accepted)
    assert (lab.budget(), ibm.charged_seconds) == ((0, 36), 36)


def test_copying_or_resuming_a_backend_does_not_renew_its_cap(lab, ibm):
    body = job_body(max_qpu_seconds=8)
    job, access = (body["circuit"], np.array(body["patches"])), {"url": lab.url, "api_key": lab.key}
    backend = quanvo.Backend(**body["backend"], **access)
    backend.run(*job)
    copy.deepcopy(backend).run(*job)
    again = quanvo.Backend(**body["backend"], **access)
    again.load_state_dict(backend.state_dict())
    with pytest.raises(BudgetExceeded, match="max_qpu_seconds of 8"):
        again.run(*job)
    assert len(ibm.jobs) == 2


def test_cancelling_reaches_ibm_and_frees_the_reservation(lab, ibm):
    ibm.queue_seconds = math.inf
    job_id = lab.submit(job_body(10, shots=40_000))
    eventually(lambda: len(ibm.jobs) == 3)
    assert lab.budget()[0] >= sum(job.payload["cost"] for job in ibm.jobs.values()) > 0
    ibm.inject("cancel", Fault(status=503))
    assert lab.cancel(job_id)["status"] == "cancelled"
    assert [job.status for job in ibm.jobs.values()] == ["Cancelled"] * 3
    assert lab.budget() == (0, 0)


def test_a_revoked_key_sends_nothing_more(lab, ibm):
    ibm.inject("submit", Fault(accepted=True, then=lambda: lab.keys("revoke", lab.owner)))
    lab.submit(job_body(10, shots=40_000))
    eventually(lambda: lab.budget() == (0, round(ibm.charged_seconds, 6)) and ibm.jobs)
    assert len(ibm.jobs) == 1


def test_a_service_without_keys_refuses_paid_work(service):
    refusal = service.call("POST", "/v1/jobs", job_body())
    assert (refusal.status, "quanvo keys create" in refusal.json()["detail"]) == (403, True)


def test_a_service_that_could_forget_refuses_paid_work_and_still_quotes(start_service):
    key = "an-admin-key-for-this-test"
    service = start_service(
        in_memory=True, workers=0, admin_key=key, env={"QUANVO_IBM_DOLLARS_PER_MINUTE": "30"}
    )
    refusal = service.call("POST", "/v1/jobs", job_body(), key)
    assert (refusal.status, "in-memory" in refusal.json()["detail"]) == (403, True)
    quote = service.call("POST", "/v1/quotes", job_body(), key).json()
    assert (quote["device"], quote["dollars"]) == (
        "fake_manila",
        pytest.approx(quote["usage"]["qpu_seconds"] / 2),
    )
