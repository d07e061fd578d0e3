import copy
import http.server
import multiprocessing
import pickle
import signal
import socket
import threading

import numpy as np
import psutil
import pytest

import quanvo
from harness.jobs import endless_job, expected, job
from harness.services import alive, eventually
from quanvo.remote import Service, private_service
from quanvo_circuits.request import Request


def test_a_refusal_is_the_exception_that_the_same_job_raises_in_process(service_url):
    body = job(backend={"name": "fast:fake_fezz"})
    with pytest.raises(quanvo.InvalidRequest) as in_process:
        expected(body)
    with pytest.raises(quanvo.InvalidRequest) as remote:
        Service(service_url).run(Request.parse(body))
    assert remote.value.args == in_process.value.args


def test_the_key_stays_out_of_reprs_pickles_and_errors():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        client = Service(f"http://127.0.0.1:{unused.getsockname()[1]}", "qv_secret", patience_seconds=0)
        with pytest.raises(quanvo.ServiceUnavailable, match="quanvo serve") as unreachable:
            copy.deepcopy(client).jobs()
    with pytest.raises(quanvo.InvalidRequest) as in_url:
        Service("http://me:qv_secret@127.0.0.1")
    with pytest.raises(quanvo.InvalidRequest) as broken:
        Service("http://127.0.0.1", "qv_secret\nHost: x")
    assert "qv_secret" not in repr([client, pickle.dumps(client), unreachable, in_url, broken])


def test_a_call_outlasts_a_proxy_without_its_service_but_no_other_error():
    statuses = [502, 429, 204, 500, 204]

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_DELETE(self):
            self.send_response(statuses.pop(0))
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        client = Service(f"http://127.0.0.1:{proxy.server_port}")
        client.delete("a")
        with pytest.raises(quanvo.QuanvoError, match="answered 500"):
            client.delete("b")
        proxy.shutdown()
    assert statuses == [204]


def test_forked_processes_and_their_parent_share_a_client(service_url):
    client, requests = Service(service_url), [Request.parse(job(seed=seed)) for seed in range(3)]
    wanted = [client.run(request).result.expectations for request in requests]

    def repeat(index):
        for _ in range(10):
            np.testing.assert_array_equal(client.run(requests[index]).result.expectations, wanted[index])

    children = [multiprocessing.get_context("fork").Process(target=repeat, args=[index]) for index in (1, 2)]
    for child in children:
        child.start()
    repeat(0)
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0]


def test_ctrl_c_cancels_the_job_and_a_resumed_run_starts_it_again(service_url):
    client, request = Service(service_url), Request.parse(endless_job() | {"run": "resumed"}).seeded()

    def interrupt_when_running():
        eventually(lambda: any(one.parts_done > 2 for one in Service(service_url).jobs("running")))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    for _ in range(2):
        threading.Thread(target=interrupt_when_running).start()
        with pytest.raises(KeyboardInterrupt):
            client.run(request)
    assert [(one.run, one.status) for one in client.jobs(limit=2)] == [("resumed", "cancelled")] * 2


def test_a_private_service_runs_without_redis_refuses_qpu_work_and_leaves_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    before = set(psutil.Process().children())
    with private_service(workers=1) as url:
        body = job(gradients=["weights"], backend={"shots": 50, "seed": 3})
        outcome = Service(url).run(Request.parse(body))
        with pytest.raises(quanvo.ServiceError, match=r"in-memory|key"):
            Service(url).run(Request.parse(job(backend={"name": "ibm:ibm_fez", "shots": 10})))
        (supervisor,) = set(psutil.Process().children()) - before
        started = [supervisor, *supervisor.children(recursive=True)]
    np.testing.assert_array_equal(outcome.result.expectations, expected(body))
    assert eventually(lambda: not alive(started))
