"""What the service makes of IBM's bills, and of its dry runs."""

import math

import numpy as np
import pytest

from harness.lab import job_body
from harness.services import eventually
from quanvo_circuits.contract.errors import JobFailed
from quanvo_circuits.contract.quotes import JobSize
from quanvo_circuits.devices import device_named
from quanvo_circuits.running.pricing import HERON
from quanvo_service.hardware.bills import corrected_prices
from quanvo_service.hardware.record import Bill
from quanvo_service.stand_in import FREE_INSTANCE, billing


def size(rows, shots):
    return JobSize(rows, rows * shots, rows * shots * 257e-6)


def test_the_rounding_of_small_bills_does_not_change_the_quote_of_a_large_job():
    rounded_up = [Bill(size(100, 4), 3), Bill(size(20, 1000), 8), Bill(size(300, 10), 4)] * 15
    prices = corrected_prices(device_named("fake_fez"), rounded_up)
    assert prices.seconds(30_000, 32) == pytest.approx(HERON.seconds(30_000, 32), rel=0.1)


def test_one_bill_teaches_a_dear_row_and_another_a_dear_shot():
    device, rows, shots = device_named("fake_fez"), size(3000, 10), size(10, 30_000)
    prices = corrected_prices(device, [Bill(rows, 43), Bill(shots, 82)])
    assert prices.row_seconds == pytest.approx(0.011, rel=0.1)
    assert prices.bill(shots) == pytest.approx(82, rel=0.03)
    slow = corrected_prices(device, [Bill(rows, 21), Bill(shots, 162)])
    assert slow.seconds(100, 1000) == pytest.approx(2.5 + 100 * 1000 * 532e-6, rel=0.1)


def test_quotes_follow_the_services_own_bills_on_that_device(lab, ibm):
    def quotes():
        bodies = (job_body(4000, name, shots=10) for name in ("ibm:ibm_manila", "ibm:ibm_quito"))
        return [lab.quote(body)["usage"]["qpu_seconds"] for body in bodies]

    ibm.row_seconds, before = billing.WORST_ROW_SECONDS, quotes()
    assert lab.run(job_body(2000, shots=10))["status"] == "done"  # its cap allowed for that
    after, charged = quotes(), lab.run(job_body(4000, shots=10))["usage"]["qpu_seconds"]
    assert before[0] < charged / 2
    assert after == [pytest.approx(charged, rel=0.15), before[1]]


def test_a_job_that_ibm_stopped_at_its_cap_says_so_and_then_gets_a_wider_one(lab, ibm):
    body, ibm.slowness = job_body(), 6
    quoted = lab.quote(body)["usage"]["qpu_seconds"]
    with pytest.raises(JobFailed, match="stopped at its cap of 10 QPU seconds"):
        lab.resume(body)
    assert lab.quote(body)["usage"]["qpu_seconds"] > 2 * quoted
    lab.resume(body)
    assert [job.status for job in ibm.jobs.values()] == ["Cancelled", "Completed"]
    assert lab.budget() == (0, ibm.charged_seconds)


def test_a_job_is_not_sent_again_with_a_cap_that_has_proved_too_low(lab, ibm):
    body, ibm.slowness = job_body(max_qpu_seconds=20), 6
    for expected in ("stopped at its cap of 10", "Raise it to go on"):
        with pytest.raises(Exception, match=expected):
            lab.resume(body)
    assert len(ibm.jobs) == 1


def test_usage_that_is_late_counts_at_the_cap_until_it_corrects_the_budget_and_the_job(lab, ibm):
    ibm.usage_lag = math.inf
    job = lab.run(job_body())
    assert (job["status"], job["usage"]["qpu_seconds"], lab.budget()) == ("done", 10, (0, 10))
    ibm.usage_lag = 0
    eventually(lambda: lab.budget() == (0, ibm.charged_seconds))
    assert lab.job(job["id"])["usage"] == job["usage"] | {"qpu_seconds": ibm.charged_seconds}


def test_work_goes_on_without_the_fields_that_ibm_is_retiring(lab, ibm):
    ibm.has_retiring_fields = False
    lab.redis().delete("quanvo:qpu:answer:ibm_quito")
    body = job_body(name="ibm:ibm_quito")
    assert lab.quote(body)["instance"]["seconds_left"] == 600
    assert lab.run(body)["usage"]["qpu_seconds"] == ibm.charged_seconds > 0


def test_a_shorter_delay_reaches_ibm_and_costs_what_was_quoted(lab, ibm):
    body = job_body(4, shots=40_000, rep_delay=50e-6)
    quoted, job = lab.quote(body)["usage"]["qpu_seconds"], lab.run(body)
    assert [sent.rep_delay for sent in ibm.jobs.values()] == [50e-6]
    assert job["usage"]["qpu_seconds"] == pytest.approx(quoted, abs=1)
    assert quoted < 10


def test_a_quote_takes_ibms_dry_run_where_the_plan_has_one_and_spends_nothing(lab, ibm):
    def dry_run(body):
        return lab.call("POST", "/v1/quotes?dry_run=true", body, lab.key).json()

    body, ibm.slowness = job_body(10, shots=40_000), 2
    estimate = dry_run(body)
    assert (estimate["dry_run"], ibm.dry_runs) == (False, {})

    ibm.instances[FREE_INSTANCE].plan = billing.FLEX
    lab.forget_the_account()
    checked = dry_run(body)
    assert (checked["dry_run"], len(ibm.dry_runs), ibm.jobs, lab.budget()) == (True, 3, {}, (0, 0))
    np.testing.assert_allclose(checked["dollars"], 2 * estimate["dollars"], rtol=0.05)
    assert lab.run(body)["usage"] == checked["usage"]  # which needs caps that follow the dry run

    ibm.max_executions = 10
    assert "the limit is 10" in dry_run(job_body())["detail"]
