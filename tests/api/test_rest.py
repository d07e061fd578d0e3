import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import quanvo
from harness.jobs import endless_job, expected, job
from harness.services import eventually
from quanvo.remote import Service
from quanvo_circuits import wire
from quanvo_circuits.request import Request

DOCS = Path(__file__).parents[2] / "docs"


def newest_id(service):
    return [one["id"] for one in service.call("GET", "/v1/jobs?limit=1").json()["jobs"]]


@pytest.mark.parametrize("sent", [wire.JSON, wire.BINARY])
@pytest.mark.parametrize("accepted", [wire.JSON, wire.BINARY])
def test_either_format_goes_in_and_either_comes_out(service, sent, accepted):
    body = job() if sent == wire.JSON else wire.to_binary(Request.parse(job()))
    reply = service.call("POST", "/v1/jobs?wait=90", body, headers={"Content-Type": sent, "Accept": accepted})
    document = reply.json() if accepted == wire.JSON else wire.from_binary(reply.data)
    assert (reply.status, reply.headers["Content-Type"], document["status"]) == (200, accepted, "done")
    assert document["usage"] == {"circuits": 2, "shots": 0, "qpu_seconds": 0}
    np.testing.assert_allclose(document["result"]["expectations"], expected(job()))


def test_a_job_can_be_fetched_again_until_it_is_released_or_deleted(service):
    path = service.call("POST", "/v1/jobs", job()).headers["Location"]
    first = service.call("GET", f"{path}?wait=90").json()
    assert service.call("GET", f"{path}?release=true").json() == first
    assert service.call("GET", path).json() == first | {"result": None}
    assert service.call("DELETE", path).status == 204
    assert service.call("GET", path).status == 404


def test_an_idempotency_key_gives_one_job_and_refuses_another_body(service):
    def submit(body):
        return service.call("POST", "/v1/jobs?wait=90", body, headers={"Idempotency-Key": "once"})

    with ThreadPoolExecutor(8) as threads:
        replies = [reply.json() for reply in threads.map(submit, [job(backend={"shots": 10})] * 8)]
    assert all(reply == replies[0] for reply in replies)
    assert submit(job(seed=1)).status == 409


@pytest.mark.parametrize(
    "change",
    [
        {"patches": [[1, 2, 3]]},
        {"patches": [[1, 2, float("nan"), 4]]},
        {"patches": [[1, 2, "3", 4]]},
        {"backend": {"name": "aerr"}},
        {"backend": {"name": "aer:fake_fezz"}},
        {"backend": {"shot": 5}},
        {"circuit": {"kind": "hqd", "theta": [0] * 30}, "patches": [[0] * 30], "backend": {"name": "aer"}},
    ],
)
def test_bad_input_gets_pythons_own_message_and_queues_nothing(service, change):
    with pytest.raises(quanvo.InvalidRequest) as in_process:
        expected(job() | change)
    before = newest_id(service)
    reply = service.call("POST", "/v1/jobs", job() | change)
    assert (reply.status, reply.headers["Content-Type"]) == (422, wire.PROBLEM)
    assert (reply.json()["detail"], reply.json()["field"]) == (str(in_process.value), in_process.value.field)
    assert newest_id(service) == before


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "words"),
    [
        ("/v1/jobs", b"{", {}, 400, "not valid JSON"),
        ("/v1/jobs", b"[" * 100_000, {}, 422, "max_nesting"),
        ("/v1/jobs?wait=nan", job(), {}, 422, "wait"),
        ("/v1/job", job(), {}, 404, "/docs"),
        ("/v1/jobs", job(), {wire.VERSION_HEADER: "2"}, 400, "same release"),
        ("/v1/jobs", job(), {"Content-Type": "text/plain"}, 415, "application/json"),
        ("/v1/jobs", job(), {"Origin": "https://example.test"}, 403, "may not call"),
        ("/v1/jobs/any/cancel", None, {"Origin": "null"}, 403, "may not call"),
        ("/v1/jobs", job(), {"Host": "rebound.test:8000"}, 403, "only on loopback"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_or_cross_site_call_is_refused_by_name(service, path, body, headers, status, words):
    reply = service.call("POST", path, body, headers=headers)
    assert reply.status == reply.json()["status"] == status
    assert words in reply.json()["detail"]


def test_the_openapi_examples_run_and_use_what_was_quoted(service):
    operation = service.call("GET", "/openapi.json").json()["paths"]["/v1/jobs"]["post"]
    for example in operation["requestBody"]["content"][wire.JSON]["examples"].values():
        done = service.call("POST", "/v1/jobs?wait=90", example["value"]).json()
        assert done["status"] == "done"
        assert done["usage"] == service.call("POST", "/v1/quotes", example["value"]).json()["usage"]


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_curl_command_in_the_docs_prints_the_reply_shown(service):
    command, shown = re.findall(r"```(?:sh|json)\n(.*?)```", (DOCS / "rest.md").read_text(), re.DOTALL)[:2]
    reply = subprocess.check_output(command.replace("http://127.0.0.1:8000", service.url), shell=True)
    results = (json.loads(text)["result"]["expectations"] for text in (reply, shown))
    np.testing.assert_allclose(*results, atol=1e-4)


def test_small_jobs_overtake_large_ones_which_can_then_be_cancelled(service):
    large = [service.call("POST", "/v1/jobs", endless_job()).headers["Location"] for _ in range(3)]
    try:
        eventually(lambda: service.call("GET", large[0]).json()["status"] == "running")
        small = service.call("POST", "/v1/jobs", job()).headers["Location"]
        before = sum(service.call("GET", path).json()["parts_done"] for path in large)
        assert service.call("GET", f"{small}?wait=90").json()["status"] == "done"
        # Two workers finish the parts that they held, and little more.
        assert sum(service.call("GET", path).json()["parts_done"] for path in large) - before <= 4
        assert service.call("DELETE", large[0]).status == 409
    finally:
        cancelled = [service.call("POST", f"{path}/cancel").json()["status"] for path in large]
    assert cancelled == ["cancelled"] * 3


def test_a_job_of_tenths_of_a_second_is_shared_and_gives_the_unsplit_samples(service):
    body = job(100, backend={"name": "aer", "shots": 2000, "seed": 1})
    done = service.call("POST", "/v1/jobs?wait=90", body).json()
    assert done["parts_done"] == done["parts"] > 1
    np.testing.assert_array_equal(done["result"]["expectations"], expected(body))


def test_health_metrics_and_logs_follow_a_job(service):
    def jobs_done():
        families = text_string_to_metric_families(service.call("GET", "/metrics").data.decode())
        samples = [sample for family in families for sample in family.samples]
        return next(one.value for one in samples if one.labels == {"queue": "simulator", "status": "done"})

    def events():
        lines = [json.loads(line) for line in service.log.read_text().splitlines() if job_id in line]
        return {line["event"] for line in lines if line["job"] == job_id}

    before = jobs_done()
    job_id = service.call("POST", "/v1/jobs?wait=90", job()).json()["id"]
    assert jobs_done() == before + 1
    assert eventually(lambda: events() == {"job accepted", "job ended"})
    assert service.call("GET", "/healthz").status == service.call("GET", "/readyz").status == 200


def test_the_commands_show_jobs_and_backends_as_tables_and_json(service):
    from typer.testing import CliRunner

    from quanvo.cli import app

    def run(*args):
        return CliRunner().invoke(app, [*args, "--url", service.url], catch_exceptions=False)

    Service(service.url).run(Request.parse(job(7)))
    newest = json.loads(run("jobs", "--json").stdout)[0]
    assert run("jobs").stdout.splitlines()[1].split()[:4] == [newest["id"], "done", "fast", "7"]
    assert re.search(r"aer:fake_fez +simulated device +156", run("backends").stdout)
    assert "fast" in [backend["name"] for backend in json.loads(run("backends", "--json").stdout)]
    assert run("jobs", newest["id"], "--delete").exit_code == 0
    assert "no job" in run("jobs", newest["id"]).stderr
