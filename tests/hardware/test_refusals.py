"""The account's instances, and what becomes of work that IBM will not take."""

import json
import math

import pytest

from harness.lab import job_body
from harness.services import eventually
from quanvo_circuits.contract.errors import BudgetExceeded, JobInDoubt
from quanvo_service.hardware.failures import Rejected
from quanvo_service.hardware.provider import Provider
from quanvo_service.stand_in import FREE_INSTANCE, PAID_INSTANCE, TOKEN, Fault


def test_the_variable_names_the_instance_also_with_a_saved_account(ibm, account, monkeypatch, tmp_path):
    saved = {"channel": "ibm_quantum_platform", "token": TOKEN, "url": ibm.url, "instance": PAID_INSTANCE}
    (path := tmp_path / "qiskit-ibm.json").write_text(json.dumps({"default-ibm-quantum-platform": saved}))
    monkeypatch.setattr("qiskit_ibm_runtime.accounts.management._DEFAULT_ACCOUNT_CONFIG_JSON_FILE", str(path))
    monkeypatch.delenv("QISKIT_IBM_TOKEN")

    def instance(variable):
        monkeypatch.setenv("QISKIT_IBM_INSTANCE", variable)
        return str(Provider(f"{ibm.url}/api/v1", 30).instance())

    assert instance("") == "the instance paygo (pay-as-you-go plan, paid) has no limit"
    assert instance("free") == "the instance free (open plan, free) has 600 QPU seconds left"
    with pytest.raises(Rejected, match=r"no instance 'fre' \(it has: paygo, free\)"):
        instance("fre")


def test_a_job_that_would_stall_until_the_next_period_is_not_sent(lab, ibm):
    body, instance = job_body(), ibm.instances[FREE_INSTANCE]
    instance.used_elsewhere, instance.queues_past_limit = 600, True
    with pytest.raises(BudgetExceeded, match=r"has 0 QPU seconds left until 20\d\d-"):
        lab.resume(body)
    assert (ibm.calls["submit"], lab.budget()) == (0, (0, 0))
    instance.used_elsewhere = 0
    assert lab.resume(body).provenance["provider_jobs"] == list(ibm.jobs)


def test_a_queued_job_says_when_the_instance_has_run_out_meanwhile(lab, ibm):
    ibm.queue_seconds = math.inf
    job_id = lab.submit(job_body())
    eventually(lambda: ibm.jobs)
    ibm.instances[FREE_INSTANCE].used_elsewhere = 600
    eventually(lambda: "has 0 QPU seconds left" in (lab.job(job_id)["detail"] or ""))
    assert lab.cancel(job_id)["status"] == "cancelled"


def test_a_409_fails_the_job_in_ibms_words_and_costs_nothing(lab, ibm):
    def use_up():
        ibm.instances[FREE_INSTANCE].used_elsewhere = 600

    ibm.inject("upload", Fault(then=use_up))
    error = lab.run(job_body())["error"]
    assert error["detail"] == "Could not submit the job: Usage exceeds the instance's limit (error 409)"
    assert (error["title"], ibm.calls["submit"], lab.budget()) == ("JobFailed", 1, (0, 0))


@pytest.mark.parametrize(
    ("route", "status", "tries"), [("open_session", 400, 1), ("find", 403, 1), ("submit", 401, 3)]
)
def test_a_refusal_that_will_not_change_fails_the_job(lab, ibm, route, status, tries):
    ibm.inject(route, *[Fault(status=status)] * 100)
    job = lab.run(job_body(mode="batch"))
    assert job["error"]["detail"].endswith(f"Injected fault for [token] (error {status})")
    assert (ibm.calls[route], ibm.jobs, lab.budget()) == (tries, {}, (0, 0))


def test_a_job_fails_if_its_device_leaves_before_it_is_sent(lab, ibm):
    ibm.inject("find", Fault(then=lambda: ibm.withdrawn.add("ibm_manila")))
    assert "no longer has the device ibm_manila" in lab.run(job_body())["error"]["detail"]
    assert lab.budget() == (0, 0)


@pytest.mark.parametrize("route", ["status", "results"])
def test_a_job_that_ibm_has_lost_ends_in_doubt_and_is_not_bought_again(lab, ibm, route):
    body = job_body()
    ibm.inject(route, *[Fault(status=404)] * 1000)
    for _ in range(2):
        with pytest.raises(JobInDoubt, match="no longer shows it"):
            lab.resume(body)
    assert len(ibm.jobs) == 1
