"""Runs: their lists, their cancelling, and what was refused."""

import json

import pytest
from typer.testing import CliRunner

import quanvo
from harness.jobs import endless_job, job
from harness.services import RunningService, eventually
from quanvo.cli import app
from quanvo.remote import Service
from quanvo_circuits.contract.errors import JobCancelled
from quanvo_circuits.contract.replies import Progress
from quanvo_circuits.request import Request

pytestmark = pytest.mark.needs_redis

ADMIN = "an-admin-key-for-tests"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with RunningService(
        tmp_path_factory.mktemp("runs"), admin_key=ADMIN, history_jobs=20, history_runs=3
    ) as running:
        running.ada, running.bob = running.create_key("ada"), running.create_key("bob")
        yield running


def run_job(shared, key, run, **fields):
    return Service(shared.url, key).run(Request.parse(job(run=run, **fields)))


def test_a_run_adds_up_its_jobs_and_shows_only_to_its_key_and_to_admins(shared):
    ada = Service(shared.url, shared.ada)
    ada.report("counted", Progress(name="Ada's <run>", step=1, steps=4, stage="epoch 1/2"))
    for key, patches in (shared.ada, 2), (shared.ada, 3), (shared.bob, 7):
        run_job(shared, key, "counted", patches=patches)
    (run,) = ada.runs(search="ADA'S")
    assert (run.name, run.status, run.step, run.steps, run.backend) == (
        "Ada's <run>",
        "running",
        1,
        4,
        "fast",
    )
    assert (run.jobs, run.active_jobs, run.circuits) == (2, 0, 5)
    assert [one.patches for one in ada.jobs(run="counted")] == [3, 2]
    assert {one.owner for one in Service(shared.url, ADMIN).runs(search="counted")} == {"ada", "bob"}
    for method, action in ("GET", ""), ("POST", "/cancel"), ("POST", "/resume"):
        assert shared.call(method, f"/v1/runs/counted{action}?owner=ada", key=shared.bob).status == 404
    assert shared.call("GET", "/v1/jobs?owner=ada&run=counted", key=shared.bob).json() == {"jobs": []}
    ada.report("counted", Progress(status="done"))
    assert [(one.status, one.name) for one in ada.runs(search="counted")] == [("done", "Ada's <run>")]


def test_a_cancelled_run_loses_its_live_jobs_and_takes_no_more_until_it_is_resumed(shared):
    def command(*arguments):
        arguments = ["runs", *arguments, "--url", shared.url]
        return (
            CliRunner().invoke(app, arguments, env={"QUANVO_API_KEY": ADMIN}, catch_exceptions=False).stdout
        )

    doomed, spared = (
        [
            shared.call("POST", "/v1/jobs", endless_job() | {"run": run}, shared.ada).json()["id"]
            for _ in range(2)
        ]
        for run in ("doomed", "spared")
    )
    ada = Service(shared.url, shared.ada)
    assert json.loads(command("doomed", "--cancel", "--owner", "ada", "--json"))[0]["status"] == "cancelled"
    assert [ada.job(one).has_ended for one in doomed + spared] == [True, True, False, False]
    assert ada.runs()[0].id == "spared"
    ada.cancel_run("spared")
    with pytest.raises(JobCancelled, match="quanvo runs doomed --resume"):
        run_job(shared, shared.ada, "doomed")
    run_job(shared, shared.bob, "doomed")
    assert command("doomed", "--resume", "--owner", "ada").splitlines()[1].split()[:3] == [
        "doomed",
        "ada",
        "running",
    ]
    assert run_job(shared, shared.ada, "doomed").usage.circuits == 2


def test_a_refusal_shows_once_with_its_reason_and_only_to_its_key_and_to_admins(shared):
    def refusals(key):
        found = shared.call("GET", "/v1/overview", key=key).json()["refusals"]
        return [(one["owner"], one["status"]) for one in found if "'aerr'" in one["detail"]]

    for _ in range(3):
        shared.call("POST", "/v1/jobs", job(backend={"name": "aerr"}), shared.bob)
    assert eventually(lambda: refusals(shared.bob)) == refusals(ADMIN) == [("bob", 422)]
    assert not refusals(shared.ada)


def test_a_refused_or_cancelled_large_job_leaves_no_data(shared):
    before = set(shared.redis().keys("quanvo:data:*"))
    body = endless_job() | {"run": "large"}
    body["patches"] *= 2
    assert shared.call("POST", "/v1/jobs", body, shared.ada).status == 202
    Service(shared.url, shared.ada).cancel_run("large")
    assert shared.call("POST", "/v1/jobs", body, shared.ada).status == 409
    assert set(shared.redis().keys("quanvo:data:*")) <= before


def test_runs_outlast_their_jobs_and_only_the_newest_such_stay(shared):
    key = shared.create_key("eve")
    for number in range(30):
        run_job(shared, key, f"run{number}")
    kept = Service(shared.url, key).runs()
    assert [run.id for run in kept] == [f"run{number}" for number in range(29, 6, -1)]
    assert len(shared.redis().keys("quanvo:run:eve:*")) == 23
    assert len(shared.redis().keys("quanvo:run-jobs:eve:*")) == 20


@pytest.mark.parametrize("device_training", ["steps", "adapt"])
def test_training_is_named_reports_its_progress_and_resumes_after_a_cancel(
    shared, tmp_path, monkeypatch, device_training
):
    ada, report = Service(shared.url, shared.ada), Service.report

    def train():
        backend = quanvo.Backend(shots=100, url=shared.url, api_key=shared.ada)
        work = {
            "device_training": device_training,
            "max_steps": 3,
            "test_cases": 4,
            "controls": False,
            "report": False,
            "progress": False,
        }
        quanvo.train("ItalyPowerDemand", tmp_path / "runs" / device_training, backend=backend, **work)

    def cancel_after_a_step(self, run_id, progress):
        report(self, run_id, progress)
        if progress.step == 1:
            ada.cancel_run(run_id)

    with monkeypatch.context() as patch, pytest.raises(JobCancelled):
        patch.setattr(Service, "report", cancel_after_a_step)
        train()
    assert [run.status for run in ada.runs(search=f"runs/{device_training}")] == ["cancelled"]
    train()
    (run,) = ada.runs(search=f"runs/{device_training}")
    assert (run.name, run.status, run.stage) == (f"runs/{device_training}", "done", "scoring 4 cases")
    assert run.step == run.steps > 1


def test_a_loop_of_ones_own_is_named_and_only_starting_it_again_lifts_a_cancel(shared):
    backend, ada = (
        quanvo.Backend(url=shared.url, api_key=shared.ada, run_id="own"),
        Service(shared.url, shared.ada),
    )

    def work():
        with backend.reporting("mine"), backend.reporting("a part of it"):
            backend.run(**job())
            backend.report(step=2, steps=2, stage="last")

    work()
    assert [(run.name, run.status, run.step, run.stage) for run in ada.runs(search="own")] == [
        ("mine", "done", 2, "last")
    ]
    ada.cancel_run("own")
    with pytest.raises(JobCancelled):
        work()
    work()
    with pytest.raises(KeyboardInterrupt), backend.reporting("mine"):
        raise KeyboardInterrupt
    assert [(run.status, run.jobs) for run in ada.runs(search="own")] == [("stopped", 2)]


def test_runs_also_work_in_memory(start_service):
    service = start_service(in_memory=True)
    client = Service(service.url)
    client.report("kept", Progress(name="In memory"))
    client.run(Request.parse(job(3000, run="kept")))
    assert [(run.name, run.circuits, run.status) for run in [client.cancel_run("kept")]] == [
        ("In memory", 3000, "cancelled")
    ]
    assert service.call("POST", "/v1/jobs", job(run="kept")).status == 409
    assert eventually(lambda: service.call("GET", "/v1/overview").json()["refusals"])
    assert [
        len(client.runs(search="memory")),
        len(client.jobs("done", run="kept")),
        len(client.jobs("queued")),
    ] == [1, 1, 0]
    assert service.call("GET", "/readyz").status == 200
    assert len(client.run(Request.parse(job(400_000))).result.expectations) == 400_000  # read apart
    assert "Warning" not in service.log.read_text()
