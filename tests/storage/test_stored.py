import subprocess

import numpy as np
import pytest

from harness.jobs import expected, job
from harness.services import COMMAND, eventually
from harness.stored import restored_service

pytestmark = pytest.mark.needs_redis


@pytest.fixture(scope="module")
def restored(tmp_path_factory):
    with restored_service(tmp_path_factory.mktemp("restored")) as running:
        yield running


def test_a_stored_paid_job_is_found_again_under_a_higher_cap_and_never_released(restored):
    body = restored.sample["paid_body"]
    body = body | {"backend": body["backend"] | {"max_qpu_seconds": 5000}}
    for _ in range(2):
        reply = restored.call(
            "POST", "/v1/jobs?release=true", body, restored.key, {"Idempotency-Key": "paid"}
        )
        assert reply.json()["result"]["expectations"] == restored.sample["paid_expectations"]
    (budget,) = restored.call("GET", "/v1/overview", key=restored.key).json()["budgets"]
    assert (budget["qpu_seconds"], budget["qpu_spent"]) == (100, reply.json()["usage"]["qpu_seconds"])


def test_stored_jobs_show_as_a_run_with_its_cost_and_cap(restored):
    (run,) = restored.call("GET", "/v1/runs", key=restored.key).json()["runs"]
    assert (run["id"], run["backend"], run["jobs"], run["active_jobs"]) == ("sample", "ibm:ibm_manila", 1, 0)
    assert (round(run["qpu_spent"], 2), run["max_qpu_seconds"]) == (2.26, 1000)
    (paid,) = restored.call("GET", "/v1/jobs?run=sample", key=restored.key).json()["jobs"]
    assert paid["created"] == run["created"]


def test_a_stored_queued_job_runs(restored):
    done = restored.call("GET", "/v1/jobs/d69e86ac02bf93d02b91c2c5?wait=90", key=restored.key).json()
    np.testing.assert_allclose(done["result"]["expectations"], expected(job()))


def test_only_paid_work_waits_for_the_disk(restored):
    def fsync():
        return restored.redis().config_get("appendfsync")["appendfsync"]

    eventually(lambda: fsync() == "no")
    restored.call("POST", "/v1/jobs", restored.sample["paid_body"], restored.key, {"Idempotency-Key": "paid"})
    assert fsync() == "always"
    assert eventually(lambda: fsync() == "no")


def test_records_of_a_later_format_are_refused_with_a_remedy(restored):
    restored.redis().set("quanvo:format", 2)
    refused = subprocess.run([*COMMAND, "keys", "list"], env=restored.env, capture_output=True, text=True)
    restored.redis().set("quanvo:format", 1)
    assert refused.returncode == 1
    assert "format 2" in refused.stderr
