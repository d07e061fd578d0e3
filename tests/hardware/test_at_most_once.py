import asyncio
import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import quanvo
from harness.hardware_chaos import run_waves
from harness.lab import SMALL, job_body
from harness.services import eventually
from quanvo_circuits import wire
from quanvo_circuits.contract.errors import JobFailed, JobInDoubt
from quanvo_circuits.request import Request
from quanvo_service import hardware
from quanvo_service.context import open_context
from quanvo_service.hardware.record import Record
from quanvo_service.settings import ServiceSettings
from quanvo_service.stand_in import TOKEN, Fault
from quanvo_service.storage.parts import head_of, joined_request, rows_of


@pytest.mark.parametrize(
    "fault",
    [
        Fault(status=504, accepted=True),
        Fault(drop=True, accepted=True),
        Fault(delay=5.5, accepted=True),  # longer than the read timeout
    ],
)
def test_a_job_whose_reply_was_lost_is_found_by_its_tag(lab, ibm, fault):
    ibm.listing_lag = 0.5
    ibm.inject("submit", fault)
    assert lab.run(job_body())["status"] == "done"
    assert ibm.calls["submit"] == len(ibm.jobs) == 1


def test_a_rate_limited_submission_is_tried_again(lab, ibm):
    ibm.inject("submit", Fault(status=429), Fault(status=429))
    assert lab.run(job_body())["status"] == "done"
    assert (ibm.calls["submit"], len(ibm.jobs)) == (3, 1)


def test_doubt_is_reported_and_never_resolved_by_sending_again(lab, ibm):
    body = job_body()
    ibm.inject("submit", Fault(status=500))
    for _ in range(2):
        with pytest.raises(JobInDoubt, match=r"tagged quanvo-\w+-0") as doubt:
            lab.resume(body)
    assert ibm.calls["submit"] == 1
    assert lab.budget() == (0, 10)  # its cap
    lab.call("DELETE", f"/v1/jobs/{str(doubt.value).split('delete job ')[1].split()[0]}", key=lab.key)
    assert lab.resume(body).expectations.shape == (2, 1)


def test_a_failing_search_is_not_taken_for_a_missing_job(lab, ibm):
    ibm.inject("submit", Fault(drop=True, accepted=True))
    ibm.inject("find", Fault(), *[Fault(status=503, delay=2)] * 3)  # outlasts the time allowed for doubt
    assert lab.run(job_body())["status"] == "done"
    assert ibm.calls["submit"] == 1


def test_a_resumed_run_picks_up_its_paid_result_even_with_a_new_cap(lab, ibm):
    body = job_body()
    first = lab.resume(body)
    body["backend"]["max_qpu_seconds"] = 1
    np.testing.assert_array_equal(lab.resume(body).expectations, first.expectations)
    assert len(ibm.jobs) == 1


def test_a_training_run_that_stops_within_a_step_resumes_without_paying_twice(lab, ibm, tmp_path):
    def train(folder):
        backend = quanvo.Backend(
            "ibm:ibm_manila", shots=100, max_qpu_seconds=200, url=lab.url, api_key=lab.key
        )
        work = {"max_steps": 2, "test_cases": 4, "refit_cases": 0, "controls": False, "report": False}
        return quanvo.train("ItalyPowerDemand", folder, backend=backend, progress=False, **SMALL, **work)

    ibm.failures = [None] * 7 + ["chip fault"]  # a step takes five jobs
    with pytest.raises(JobFailed):
        train(tmp_path)
    assert train(tmp_path).metrics["usage"]["jobs"] == len(ibm.jobs) - 1 == 2 * 5 + 3


def test_after_a_failure_only_the_missing_parts_are_paid_again(lab, ibm):
    body = job_body(10, shots=40_000)
    ibm.failures = [None, "The control electronics failed"]
    with pytest.raises(JobFailed, match="control electronics"):
        lab.resume(body)
    assert len(lab.resume(body).provenance["provider_jobs"]) == 3
    assert [job.status for job in ibm.jobs.values()].count("Completed") == 3
    assert lab.budget() == (0, round(ibm.charged_seconds, 6))


def test_a_refusal_fails_the_job_frees_its_budget_and_hides_the_token(lab, ibm):
    ibm.inject("submit", Fault(status=400))
    job = lab.run(job_body())
    assert "error 400" in job["error"]["detail"]
    assert (ibm.calls["submit"], lab.budget()) == (1, (0, 0))
    stored = b"".join(path.read_bytes() for path in lab.state_dir.rglob("*") if path.is_file())
    assert b"Injected fault for [token]" in stored
    for secret in (TOKEN, ibm.access_token, lab.key):
        assert secret not in f"{job}{lab.log.read_text()}"
        assert secret.encode() not in stored


def test_a_cancel_that_comes_too_late_keeps_the_paid_result(lab, ibm):
    ibm.queue_seconds = math.inf
    job_id = lab.submit(job_body())
    eventually(lambda: lab.job(job_id)["queue_position"])
    ibm.inject("cancel", Fault(then=ibm.release))
    assert lab.cancel(job_id)["result"]["expectations"]


def test_killed_processes_never_submit_twice_or_lose_a_result(lab, ibm):
    kills = [("hardware", "submission accepted"), ("redis", "submission on its way"), ("api", "polling")]
    injected, audit = run_waves(lab, ibm, kills, jobs_per_wave=4, seed=0)
    assert [injected[f"kill -9 of {role}"] for role, _ in kills] == [1, 1, 1]
    assert audit["results delivered"] == audit["accepted by IBM"] >= 8
    faults = ("submitted twice", "finished results lost", "wrong results", "QPU seconds unaccounted for")
    assert [audit[fault] for fault in faults] == [0, 0, 0, 0]


def test_a_waiting_client_rides_out_a_restart_of_the_whole_service(lab, ibm):
    ibm.queue_seconds = math.inf
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(lab.resume, job_body())
        eventually(lambda: ibm.jobs)
        lab.stop()
        ibm.release()
        lab.start()
        assert waiting.result().provenance["provider_jobs"] == list(ibm.jobs)


def test_of_two_workers_with_the_same_job_only_one_submits(lab, ibm, account):
    async def as_a_second_worker():
        async with open_context(ServiceSettings(redis_url=lab.redis_url)) as context:
            await context.store.redis.delete("quanvo:qpu:submissions")  # this process has the default rate
            (job,) = await context.jobs.active("hardware")
            await hardware.advance(context, job.id)

    # The first has searched for the tag by now, and the second's job is not listed in time anyway.
    ibm.listing_lag = math.inf
    ibm.inject("quota", Fault(then=lambda: asyncio.run(as_a_second_worker())))
    assert lab.run(job_body())["status"] == "done"
    assert (ibm.calls["find"], ibm.calls["submit"]) == (2, 1)


def test_all_workers_together_keep_to_the_submission_rate(lab, account):
    async def turns():
        async with open_context(ServiceSettings(redis_url=lab.redis_url)) as context:
            await context.store.redis.delete("quanvo:qpu:submissions")
            return await asyncio.gather(*(context.ledger.claim_submission(5) for _ in range(8)))

    assert sum(asyncio.run(turns())) == 5


def test_a_stored_record_of_format_1_still_opens():
    record = Record.model_validate_json(Path(__file__).with_name("record-1.json").read_bytes())
    assert [part.stage for part in record.parts] == ["done", "sending", "planned"]
    assert (record.caps(75), record.charge(75)) == ([28, 28, 17], 22.5 + 28)


def test_a_stored_job_in_session_mode_still_opens_and_keeps_its_charge():
    request = Request.parse(job_body(mode="batch"))
    head = wire.from_binary(head_of(request))
    head["backend"]["mode"] = "session"
    assert joined_request(wire.to_binary(head), rows_of(request)).backend == request.backend
    stored = json.loads(Path(__file__).with_name("record-1.json").read_bytes())
    assert Record.model_validate(stored | {"bills_session": True, "session_used": 61}).charge(75) == 61
