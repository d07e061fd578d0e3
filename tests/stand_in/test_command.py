"""`quanvo stand-in`, as a user meets it."""

import re
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

import quanvo
from harness.services import alive, eventually
from quanvo_service.stand_in import StandIn
from tests.hardware.loopback import only_loopback

COMMAND = [sys.executable, "-m", "quanvo", "stand-in"]


@pytest.mark.needs_redis
def test_what_it_prints_is_enough_to_run_a_paid_job_and_ctrl_c_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    arguments = ["ibm_manila", "--qpu-seconds", "50", "--extra-noise", "30"]
    with only_loopback(), subprocess.Popen(COMMAND + arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            printed = "".join(process.stdout.readline() for _ in range(4))
            exported = dict(re.findall(r"^export (\w+)=(.*)", printed, re.MULTILINE))
            access = {"url": exported["QUANVO_URL"], "api_key": exported["QUANVO_API_KEY"]}
            qpu = quanvo.Backend("ibm:ibm_manila", shots=4000, max_qpu_seconds=50, **access)
            job = {"kind": "hqd", "theta": [0, -1.57]}, np.zeros((1, 2))
            calibrated = quanvo.Backend("fast:fake_manila").run(*job).expectations
            assert 0 < qpu.run(*job).expectations < calibrated - 0.1
            assert 0 < qpu.usage.qpu_seconds < 50
            family = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    assert eventually(lambda: not alive(family))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["ibm_atlantis", "fez", "ibm_../fez"])
def test_an_unknown_device_is_refused_by_name(name):
    with pytest.raises(ValueError, match=f"no device '{name}'"):
        StandIn([name])
