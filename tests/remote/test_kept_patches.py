"""A backward job that refers to its forward job's patches."""

import gc
import weakref

import numpy as np
import pytest

from harness.services import RunningService
from quanvo.remote import Service
from quanvo.remote._http import Connection
from quanvo_circuits import wire
from quanvo_circuits.request import Request
from quanvo_circuits.running import execution

PATCHES = np.random.default_rng(0).uniform(0, 3, (5000, 4))
FORWARD = {"circuit": {"kind": "hqd", "theta": [0.1, -1.4, 0.2, -1.5]}, "backend": {"seed": 0}, "run": "kept"}
BACKWARD = FORWARD | {"gradients": ["inputs"], "cotangent": np.ones((5000, 1)), "expectations": False}


@pytest.fixture(scope="module")
def keeper(tmp_path_factory):
    settings = {"admin_key": "an-admin-key-for-tests", "kept_patches_bytes": 400_000}  # two jobs' patches
    with RunningService(tmp_path_factory.mktemp("keeper"), **settings) as running:
        running.key = settings["admin_key"]
        yield running


@pytest.fixture
def client(keeper):
    return Service(keeper.url, keeper.key)


@pytest.fixture
def sent(monkeypatch):
    """For each job that is posted, whether its body holds the patches."""
    bodies, call = [], Connection.call

    def noting(self, method, path, body=None, *args, **kwargs):
        if body:
            bodies.append(len(body) > PATCHES.nbytes)
        return call(self, method, path, body, *args, **kwargs)

    monkeypatch.setattr(Connection, "call", noting)
    return bodies


def forward(client, stream=0):
    client.run(Request.parse(FORWARD | {"patches": PATCHES, "stream": stream}))


def assert_backward_is_right(client, patches=PATCHES):
    request = Request.parse(BACKWARD | {"patches": patches})
    wanted = execution.execute(request).result.gradients["inputs"]
    np.testing.assert_array_equal(client.run(request).result.gradients["inputs"], wanted)


def test_a_layers_patches_are_sent_once_and_give_the_same_gradients(keeper, sent):
    import torch

    import quanvo

    layer, x = (
        quanvo.nn.Quanv1d(2, 2, 2).double(),
        torch.rand(1, 2, 5001, dtype=torch.double, requires_grad=True),
    )
    (local,) = torch.autograd.grad(layer(x).square().sum(), x)
    quanvo.set_backend(layer, quanvo.Backend(url=keeper.url, api_key=keeper.key))
    (remote,) = torch.autograd.grad(layer(x).square().sum(), x)
    torch.testing.assert_close(remote, local)
    assert sent == [True, False]


def test_other_patches_under_the_same_stream_are_never_mistaken_for_the_kept_ones(client, sent):
    forward(client)
    assert_backward_is_right(client, PATCHES[::-1])
    assert sent == [True, False, True]


def test_patches_past_the_bound_are_forgotten_and_sent_again(client, sent):
    for stream in range(3):
        forward(client, stream)
    assert_backward_is_right(client)
    assert sent[3:] == [False, True]


@pytest.mark.needs_redis
def test_a_restart_between_the_two_jobs_loses_nothing(keeper, client, sent):
    forward(client)
    keeper.kill("api")
    assert_backward_is_right(client)
    assert sent == [True, False, True]


@pytest.mark.needs_redis
def test_only_their_own_key_can_use_kept_patches(keeper):
    def post(query, document, key):
        headers = {"Content-Type": wire.BINARY}
        return keeper.call("POST", f"/v1/jobs?wait=90&{query}", wire.to_binary(document), key, headers)

    other = keeper.create_key("bob")
    job_id = post("keep_patches=true", FORWARD | {"patches": PATCHES}, keeper.key).json()["id"]
    assert [post(f"patches_of={job_id}", BACKWARD, key).status for key in (other, keeper.key)] == [404, 200]


def test_a_message_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        message = type("Message", (bytearray,), {})(wire.to_binary({"inner": {"patches": PATCHES}}))
        alive = weakref.ref(message)
        wire.from_binary(message)
        del message
        assert alive() is None
    finally:
        gc.enable()
