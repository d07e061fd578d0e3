import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from harness.jobs import expected, job
from harness.service_chaos import run_with_kills
from harness.services import COMMAND, RunningService, alive, eventually

pytestmark = pytest.mark.needs_redis


@pytest.fixture(scope="module")
def fragile(tmp_path_factory):
    # Too long for a Unix socket, and awkward for a shell.
    folder = tmp_path_factory.mktemp("recovery") / f'a lab\'s %20 "folder" é{" with spaces" * 6}'
    folder.mkdir()
    with RunningService(folder, lease_seconds=2, max_attempts=3) as running:
        yield running


def stuck_job(service):
    """A job's path, and the stopped process that holds it."""
    assert service.call("POST", "/v1/jobs?wait=90", job()).status == 200
    (compute,) = service.processes("compute")
    compute.suspend()
    path = service.call("POST", "/v1/jobs", job()).headers["Location"]
    eventually(lambda: service.call("GET", path).json()["status"] == "running")
    return path, compute


def ended(service, path):
    return service.call("GET", f"{path}?wait=90").json()


def test_no_job_is_lost_or_wrong_while_processes_are_killed(fragile):
    report = run_with_kills(fragile, jobs=48, clients=4, jobs_per_kill=12, seed=0)
    assert report.kills == {"api": 1, "redis": 1, "worker": 1}
    assert (report.right, report.lost, report.wrong) == (48, 0, 0)


def test_a_running_job_survives_the_death_of_everything(fragile):
    path, _ = stuck_job(fragile)
    family = psutil.Process(fragile.process.pid).children(recursive=True)
    fragile.process.kill()
    assert eventually(lambda: not alive(family))
    fragile.start()
    np.testing.assert_array_equal(ended(fragile, path)["result"]["expectations"], expected(job()))


def test_training_through_kills_ends_with_the_same_weights(fragile):
    import torch

    import quanvo

    def train(kills):
        torch.manual_seed(0)
        model = torch.nn.Sequential(quanvo.nn.Quanv1d(2, 2, 2), quanvo.nn.Quanv1d(2, 2, 2))
        quanvo.set_backend(model, quanvo.Backend("fast", shots=100, seed=0, url=fragile.url))
        optimizer, x = torch.optim.SGD(model.parameters(), lr=0.5), torch.randn(3, 2, 5)
        for role in kills:
            optimizer.zero_grad()
            loss = model(x).square().mean()
            if role:
                fragile.kill(role)
            loss.backward()
            optimizer.step()
        return model.state_dict()

    torch.testing.assert_close(train(["api", "redis", "compute"]), train([None] * 3), rtol=0, atol=0)


def test_cancelling_ends_the_computing_process(fragile):
    path, compute = stuck_job(fragile)
    assert fragile.call("POST", f"{path}/cancel").json()["status"] == "cancelled"
    assert eventually(lambda: not alive([compute]))


def test_a_job_that_keeps_crashing_its_worker_fails_with_the_reason(fragile):
    path, _ = stuck_job(fragile)

    def crash_again():
        reply = fragile.call("GET", path).json()
        return reply if reply["ended"] else fragile.kill("compute")

    assert "crashed its worker 3 times" in eventually(crash_again)["error"]["detail"]
    assert fragile.call("POST", "/v1/jobs?wait=90", job()).json()["status"] == "done"


def test_a_job_whose_ticket_never_reached_the_queue_still_runs(fragile):
    (worker,) = fragile.processes("worker")
    worker.suspend()
    paths = [fragile.call("POST", "/v1/jobs", job()).headers["Location"] for _ in range(3)]
    fragile.redis().xtrim("quanvo:simulator:stream", maxlen=0, approximate=False)
    fragile.redis().delete(*fragile.redis().keys("quanvo:simulator:runs:*"))
    worker.resume()
    assert [ended(fragile, path)["status"] for path in paths] == ["done"] * 3


def test_two_services_cannot_share_a_state_folder(fragile):
    second = subprocess.run(
        [*COMMAND, "serve", "--port", "0"], env=fragile.env, capture_output=True, text=True
    )
    assert second.returncode == 1
    assert "another service is using" in second.stderr


def test_sigterm_answers_waiting_calls_and_finishes_the_part_in_hand(fragile):
    path, compute = stuck_job(fragile)
    family = psutil.Process(fragile.process.pid).children(recursive=True)
    with ThreadPoolExecutor() as threads:
        waiter = threads.submit(fragile.call, "GET", f"{path}?wait=300")
        eventually(lambda: fragile.call("GET", "/v1/overview").json()["waiting_calls"])
        fragile.process.terminate()
        assert waiter.result().status == 202
    eventually(lambda: "draining" in fragile.log.read_text())
    compute.resume()
    assert fragile.process.wait() == 0
    assert eventually(lambda: not alive(family))
    lines = [json.loads(line) for line in fragile.log.read_text().splitlines() if path[-24:] in line]
    assert lines[-1]["status"] == "done"


def test_a_stopped_computing_process_is_not_ready_and_is_replaced(start_service):
    service = start_service(stall_seconds=6)
    path, compute = stuck_job(service)
    assert eventually(lambda: service.call("GET", "/readyz").status == 503)
    np.testing.assert_array_equal(ended(service, path)["result"]["expectations"], expected(job()))
    assert not alive([compute])
    assert eventually(lambda: service.call("GET", "/readyz").status == 200)


def test_a_time_limit_ends_the_computation_and_unfetched_jobs_expire(start_service):
    service = start_service(time_limit_seconds=0.5, result_ttl_seconds=2)
    (compute,) = eventually(lambda: service.processes("compute"))
    compute.suspend()
    service.call("POST", "/v1/jobs", job())
    (failed,) = eventually(lambda: service.call("GET", "/v1/jobs?status=failed").json()["jobs"])
    assert "time_limit_seconds" in failed["error"]["detail"]
    assert not alive([compute])
    assert eventually(lambda: not service.call("GET", "/v1/jobs").json()["jobs"])
    assert not service.redis().keys(f"*{failed['id']}")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--host", "0.0.0.0"], "needs API keys"),
        (["--port", "99999"], "the setting port is wrong"),
        (["--redis-url", "unix://{folder}/none.sock"], "cannot use Redis"),
    ],
)
def test_serve_says_why_it_does_not_start(tmp_path, arguments, words):
    arguments = [argument.format(folder=tmp_path) for argument in arguments]
    refused = subprocess.run(
        [*COMMAND, "serve", "--state-dir", tmp_path, *arguments], capture_output=True, text=True
    )
    assert refused.returncode == 1
    assert words in refused.stderr
