"""One service with keys and tight limits."""

import json
import socket
import threading
from urllib.parse import urlsplit

import numpy as np
import pytest

from harness.jobs import expected, job
from harness.services import RunningService, eventually
from quanvo.remote import Service
from quanvo_circuits import wire
from quanvo_circuits.request import Request
from quanvo_circuits.running import execution

pytestmark = pytest.mark.needs_redis

ADMIN = "an-admin-key-for-tests"
LIMITS = {
    "max_body_bytes": 40_000,
    "max_json_bytes": 30_000,
    "max_json_lists": 1000,
    "max_values": 500,
    "max_upload_bytes": 50_000,
    "max_patches": 200,
    "max_qubits": 20,
    "max_gates": 10,
    "max_shots": 100_000,
    "max_result_bytes": 10_000,
    "max_work_seconds": 5,
    "max_patch_seconds": 0.5,
    "max_queued_jobs": 3,
    "max_queued_bytes": 30_000,
    "history_jobs": 5,
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with RunningService(tmp_path_factory.mktemp("lab"), admin_key=ADMIN, **LIMITS) as running:
        running.ada, running.bob = running.create_key("ada", 60), running.create_key("bob")
        yield running


@pytest.fixture
def paused(lab):
    """Nothing is computed until the returned function is called."""
    (compute,) = eventually(lambda: lab.processes("compute"))
    compute.suspend()
    (worker,) = lab.processes("worker")
    worker.suspend()
    yield lambda: (compute.resume(), worker.resume())
    compute.resume()
    worker.resume()


def wide(qubits, **fields):
    return {"circuit": {"kind": "hqd", "theta": [0] * qubits}, "patches": [[0] * qubits], **fields}


@pytest.mark.parametrize("path", ["/v1/jobs", "/v1/backends", "/v1/overview", "/metrics"])
@pytest.mark.parametrize("key", [None, "qv_wrong"])
def test_a_service_with_keys_wants_one(lab, path, key):
    reply = lab.call("GET", path, key=key)
    assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_a_key_reaches_only_its_own_jobs_and_idempotency_keys(lab):
    ours, theirs = (
        lab.call("POST", "/v1/jobs?wait=90", job(seed=seed), key, {"Idempotency-Key": "same"}).json()
        for seed, key in enumerate([lab.ada, lab.bob])
    )
    assert (ours["owner"], theirs["owner"]) == ("ada", "bob")
    path = f"/v1/jobs/{ours['id']}"
    for method, suffix in [("GET", ""), ("GET", "/chip"), ("POST", "/cancel"), ("DELETE", "")]:
        assert lab.call(method, path + suffix, key=lab.bob).status == 404
    assert {one.owner for one in Service(lab.url, lab.bob).jobs()} == {"bob"}
    assert {one.owner for one in Service(lab.url, ADMIN).jobs()} >= {"ada", "bob"}
    assert [key["name"] for key in lab.call("GET", "/v1/overview", key=lab.bob).json()["budgets"]] == ["bob"]
    assert lab.call("GET", f"{path}?release=true", key=ADMIN).json() == ours
    assert lab.call("GET", path, key=lab.ada).json() == ours


def test_keys_are_stored_hashed_and_can_be_topped_up_revoked_and_rotated(lab):
    old = lab.create_key("eve", 10)
    lab.command("keys", "top-up", "eve", "--qpu-seconds", 2.5)
    assert lab.call("GET", "/v1/jobs", key=old).status == 200
    lab.command("keys", "revoke", "eve")
    assert lab.call("GET", "/v1/jobs", key=old).status == 401
    new = lab.command("keys", "rotate", "eve").splitlines()[-1]
    assert [lab.call("GET", "/v1/jobs", key=key).status for key in (old, new)] == [401, 200]
    listed = {key["name"]: key["qpu_seconds"] for key in json.loads(lab.command("keys", "list", "--json"))}
    assert listed["eve"] == 12.5
    stored = b"".join(path.read_bytes() for path in [*lab.state_dir.rglob("*.aof"), lab.log])
    assert b"eve" in stored
    assert not any(secret.encode() in stored for secret in (old, new, ADMIN))


def test_a_rotated_admin_key_stays_rotated_until_its_setting_changes(tmp_path):
    def statuses(setting, *keys):
        with RunningService(tmp_path, admin_key=setting, workers=0) as service:
            return [service.call("GET", "/v1/jobs", key=key).status for key in keys]

    with RunningService(tmp_path, admin_key=ADMIN, workers=0) as service:
        assert service.call("GET", "/v1/jobs", key=ADMIN).status == 200
        rotated = service.command("keys", "rotate", "admin").splitlines()[-1]
    assert statuses(ADMIN, ADMIN, rotated) == [401, 200]
    assert statuses(f"{ADMIN}2", f"{ADMIN}2", rotated) == [200, 401]


@pytest.mark.parametrize(
    ("limit", "status", "body"),
    [
        ("max_body_bytes", 413, b" " * 40_001),
        ("max_json_bytes", 413, b" " * 30_001),
        ("max_json_lists", 422, job(patches=1) | {"patches": [[]] * 1000}),
        ("max_values", 422, job(gradients=[0] * 6000)),
        ("max_patches", 422, job(201)),
        ("max_qubits", 422, wide(21)),
        ("max_gates", 422, wide(11)),
        ("max_shots", 422, job(backend={"shots": 100_001})),
        ("max_result_bytes", 422, job(150, gradients=["weights", "inputs"])),
        ("max_work_seconds", 422, job(100, backend={"name": "aer", "shots": 100_000})),
        ("max_patch_seconds", 422, job(1, gradients=["weights"], backend={"name": "aer", "shots": 100_000})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_limit(lab, limit, status, body):
    reply = lab.call("POST", "/v1/jobs", body, lab.ada)
    assert (reply.status, reply.json()["limit"]) == (status, limit)
    assert limit in reply.json()["detail"]


def start_upload(lab, *headers):
    connection = socket.create_connection(("127.0.0.1", urlsplit(lab.url).port), timeout=60)
    lines = ["POST /v1/jobs HTTP/1.1", "Host: x", f"Authorization: Bearer {lab.ada}", *headers]
    connection.sendall("\r\n".join([*lines, f"Content-Type: {wire.BINARY}", "", ""]).encode())
    return connection


@pytest.mark.parametrize("framing", ["Content-Length: 99999999999", "Transfer-Encoding: chunked"])
def test_a_long_body_is_refused_before_its_end(lab, framing):
    with start_upload(lab, framing) as connection:
        connection.sendall(b"ffffff\r\n" + bytes(50_000))
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_one_keys_uploads_are_bounded_together(lab):
    with start_upload(lab, "Content-Length: 40000") as connection:
        connection.sendall(bytes(39_000))
        eventually(lambda: lab.call("POST", "/v1/quotes", job(200), lab.ada).status == 429)
        assert lab.call("POST", "/v1/quotes", job(200), lab.bob).status == 200
    assert eventually(lambda: lab.call("POST", "/v1/quotes", job(200), lab.ada).status == 200)


def test_the_client_splits_a_batch_past_the_limits_and_keeps_its_order(lab):
    cotangent = np.linspace(-1, 1, 1500)[:, None]
    fields = {"gradients": ["weights", "inputs"], "cotangent": cotangent, "backend": {"shots": 20, "seed": 0}}
    request, client = Request.parse(job(1500, **fields)), Service(lab.url, lab.ada)
    remote, local = client.run(request), execution.execute(request)
    np.testing.assert_array_equal(remote.result.expectations, local.result.expectations)
    for name, gradient in local.result.gradients.items():
        np.testing.assert_allclose(remote.result.gradients[name], gradient, atol=1e-9)
    assert remote.usage == local.usage == client.quote(request)


@pytest.mark.parametrize(
    ("limit", "patches", "fitting"), [("max_queued_jobs", 1, 3), ("max_queued_bytes", 200, 2)]
)
def test_a_full_queue_holds_back_only_its_own_key_whose_client_waits(lab, paused, limit, patches, fitting):
    *queued, refused = (lab.call("POST", "/v1/jobs", job(patches), lab.ada) for _ in range(fitting + 1))
    assert [reply.status for reply in queued] == [202] * fitting
    assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
    assert limit in refused.json()["detail"]
    other = lab.call("POST", "/v1/jobs", job(), lab.bob)
    assert other.status == 202

    def drain():
        paused()
        for reply, key in [*((reply, lab.ada) for reply in queued), (other, lab.bob)]:
            lab.call("GET", reply.headers["Location"] + "?wait=90", key=key)

    draining = threading.Timer(0.3, drain)
    draining.start()
    outcome = Service(lab.url, lab.ada).run(Request.parse(job(patches)))
    draining.join()
    np.testing.assert_array_equal(outcome.result.expectations, expected(job(patches)))


def test_fetched_jobs_leave_redis_with_no_more_keys_than_before(lab):
    def keys_after_some_jobs(first):
        for n in range(first, first + 10):
            lab.call("POST", "/v1/jobs?wait=90", job(), lab.bob, {"Idempotency-Key": str(n)})
            Service(lab.url, lab.bob).run(Request.parse(job()))
        return lambda: [
            key for key in lab.redis().keys("*") if b":leases:" not in key and b"fsync" not in key
        ]

    before = len(keys_after_some_jobs(0)())
    keys = keys_after_some_jobs(10)
    assert eventually(lambda: len(keys()) <= before, 10)
    assert len(Service(lab.url, lab.bob).jobs()) == LIMITS["history_jobs"]


@pytest.mark.parametrize(
    ("name", "fault", "normal"), [("maxmemory", 1, "1gb"), ("min-replicas-to-write", 1, 0)]
)
def test_a_redis_that_is_full_or_cannot_write_gives_503_and_loses_nothing(lab, paused, name, fault, normal):
    accepted = lab.call("POST", "/v1/jobs", job(), lab.ada).headers["Location"]
    lab.redis().config_set(name, fault)
    try:
        paused()
        refused = lab.call("POST", "/v1/jobs", job(), lab.ada)
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    finally:
        lab.redis().config_set(name, normal)
    done = lab.call("GET", f"{accepted}?wait=90", key=lab.ada).json()
    np.testing.assert_array_equal(done["result"]["expectations"], expected(job()))
    assert lab.call("POST", "/v1/jobs?wait=90", job(), lab.ada).status == 200
