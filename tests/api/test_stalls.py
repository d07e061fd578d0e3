"""Peers that stall, and replies that are large."""

import json
import socket
import sys
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import numpy as np
import pytest

from harness.jobs import endless_job, expected, job, wide_job
from harness.peers import PeakMemory, open_call, stalled_download, stalled_upload
from harness.services import RunningService, eventually
from quanvo_circuits import wire

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
LIMITS = {"stall_seconds": 3, "max_upload_bytes": 800_000, "max_download_bytes": 30_000_000}


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with RunningService(tmp_path_factory.mktemp("impatient"), **LIMITS) as running:
        yield running


@pytest.fixture(scope="module")
def large_result(impatient):
    """The path of a job whose result has 24 MB, in several parts."""
    path = impatient.call("POST", "/v1/jobs", wide_job(24) | {"backend": {"shots": 10, "seed": 0}}).headers[
        "Location"
    ]
    assert impatient.call("GET", f"{path}?wait=90", headers={"Accept": wire.BINARY}).status == 200
    return path


def is_dropped(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


def test_stalled_uploads_are_dropped_and_stop_holding_back_their_key(impatient):
    with ExitStack() as stack:
        uploads = [stack.enter_context(stalled_upload(impatient, 100_000)) for _ in range(8)]
        eventually(lambda: impatient.call("POST", "/v1/quotes", job()).status == 429)
        assert all(map(is_dropped, uploads))
        assert eventually(lambda: impatient.call("POST", "/v1/quotes", job()).status == 200)


@pytest.mark.parametrize("sent", [b"", b"GET /healthz HTTP/1.1\r\nHo"])
def test_a_connection_that_never_finishes_its_head_is_dropped(impatient, sent):
    with socket.create_connection(("127.0.0.1", urlsplit(impatient.url).port), timeout=60) as connection:
        connection.sendall(sent)
        assert is_dropped(connection)


def test_a_slow_upload_and_a_long_wait_are_not_stalls(impatient):
    body = json.dumps(endless_job()).encode()
    headers = f"Content-Type: {wire.JSON}", f"Content-Length: {len(body) + 16}"
    with open_call(impatient, "POST /v1/jobs?wait=4", *headers) as slow:
        for _ in range(16):
            slow.sendall(b" ")
            time.sleep(0.25)
        slow.sendall(body)
        assert slow.recv(12) == b"HTTP/1.1 202"
    (running,) = impatient.call("GET", "/v1/jobs?limit=1").json()["jobs"]
    assert impatient.call("POST", f"/v1/jobs/{running['id']}/cancel").json()["status"] == "cancelled"


@on_linux
def test_stalled_downloads_hold_bounded_memory_and_are_dropped(impatient, large_result):
    peak, dropped = PeakMemory(*impatient.processes("api")), impatient.log.read_text().count("stalled")
    with ExitStack() as stack:
        for _ in range(20):  # 480 MB, if each were given its result
            stack.enter_context(stalled_download(impatient, large_result))
        assert impatient.call("POST", "/v1/jobs?wait=90", job()).json()["status"] == "done"
        eventually(lambda: impatient.log.read_text().count("stalled") > dropped)
        assert eventually(
            lambda: impatient.call("GET", large_result, headers={"Accept": wire.BINARY}).status == 200
        )
    assert peak.megabytes < 100


@on_linux
def test_a_large_json_reply_is_streamed_and_equals_the_binary_one(impatient, large_result):
    binary = wire.from_binary(impatient.call("GET", large_result, headers={"Accept": wire.BINARY}).data)
    peak = PeakMemory(*impatient.processes("api"))
    reply = impatient.call("GET", large_result)
    assert (reply.headers["Transfer-Encoding"], peak.megabytes < 50) == ("chunked", True)
    assert reply.data == wire.to_json(binary)


def test_a_large_result_is_right_and_is_released_only_once_it_has_been_read(impatient):
    body = wide_job(0.5)
    path = impatient.call("POST", "/v1/jobs", body).headers["Location"]
    done = impatient.call("GET", f"{path}?wait=90&release=true").json()
    np.testing.assert_allclose(done["result"]["expectations"], expected(body), atol=1e-12)
    assert impatient.call("GET", path).json() == done | {"result": None}


@pytest.mark.parametrize("shape", [(0, 3), (5,), (70_000,), (9000, 2, 5), (2, 40_000), (2, 3, 20_000)])
def test_a_document_in_pieces_is_the_document(shape):
    array = np.random.default_rng(0).random(shape, np.float32)
    document = {"text": "a\0b", "array": array, "inner": {"strided": array.T, "none": None}}
    pieces = list(wire.json_pieces(document))
    assert b"".join(pieces) == wire.to_json(document)
    assert max(map(len, pieces)) < 2**20
    assert b"".join(wire.binary_pieces(document, 1000)) == wire.to_binary(document)
