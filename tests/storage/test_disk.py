"""The private Redis's append-only file: on a small disk, damaged, and cut."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest

from harness.jobs import expected, wide_job
from harness.services import COMMAND
from quanvo.remote import Service
from quanvo_circuits.contract.errors import ServiceUnavailable
from quanvo_circuits.request import Request

pytestmark = pytest.mark.needs_redis

ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("QUANVO_")}


@contextmanager
def service_on_a_disk(folder, size):
    """Yield the URL of a service whose state folder is a file system of its own, which only it can see."""
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mounted += [f'mount -t tmpfs -o size={size} none "$0" && exec "$@"', folder]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("no mount namespace can be made here")
    command = [*mounted, *COMMAND, "serve", "--state-dir", folder, "--port", "0", "--workers", "1"]
    environment = ENVIRONMENT | {"QUANVO_HARDWARE_WORKER": "false", "QUANVO_LOG_LEVEL": "warning"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def test_a_small_disk_passes_many_times_its_size_and_refuses_what_cannot_fit(tmp_path):
    body = wide_job(1)
    with service_on_a_disk(tmp_path, "16m") as url:
        client, wanted = Service(url, patience_seconds=60), expected(body)
        for _ in range(50):
            np.testing.assert_allclose(
                client.run(Request.parse(body)).result.expectations, wanted, atol=1e-12
            )
        with pytest.raises(ServiceUnavailable, match="disk is full"):
            Service(url, patience_seconds=0).run(Request.parse(wide_job(12)))
        assert client.run(Request.parse(body)).result.expectations.shape == wanted.shape


def keys(folder, *arguments):
    command = [*COMMAND, "keys", *arguments, "--state-dir", folder]
    return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)


def names(listing):
    return [key["name"] for key in json.loads(listing.stdout)]


@pytest.fixture
def log_file(tmp_path):
    """The append-only file of a state folder with the keys ada and bob."""
    for name in ("ada", "bob"):
        keys(tmp_path, "create", name)
    (path,) = tmp_path.rglob("*.incr.aof")
    return path


def test_a_damaged_file_stops_the_start_with_a_remedy_that_works(tmp_path, log_file):
    whole = log_file.read_bytes()
    at = whole.rindex(b"*", 0, whole.index(b"quanvo:key:bob"))
    log_file.write_bytes(damaged := whole[:at] + b"garbage" + whole[at + 7 :])
    refused = keys(tmp_path, "list")
    assert (refused.returncode, "is damaged" in refused.stderr, log_file.read_bytes()) == (1, True, damaged)
    remedy = re.search("`(.*-check-aof .*?)`", refused.stderr)[1]
    subprocess.run(remedy, shell=True, input=b"y\n", capture_output=True, check=True)
    assert names(keys(tmp_path, "list", "--json")) == ["ada"]


def test_a_cut_file_loads_and_says_what_may_be_lost(tmp_path, log_file):
    whole = log_file.read_bytes()
    log_file.write_bytes(whole[: whole.index(b"quanvo:key:bob")])
    listing = keys(tmp_path, "list", "--json")
    assert names(listing) == ["ada"]
    assert "ended in the middle of a write" in listing.stderr
    assert not keys(tmp_path, "create", "eve").stderr
    assert names(keys(tmp_path, "list", "--json")) == ["ada", "eve"]
