"""A worker on a second host, with a wrong clock and a link that fails.

The hosts are two network namespaces, joined to each other and to nothing else. Redis runs in the first,
where the API reaches it through a Unix socket.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from datetime import datetime

import numpy as np
import psutil
import pytest

from harness.jobs import expected, job
from harness.services import RunningService, eventually
from quanvo_service.context import open_context
from quanvo_service.launch.redis_server import redis_program
from quanvo_service.processes import Child
from quanvo_service.settings import ServiceSettings

pytestmark = pytest.mark.needs_redis

REDIS_ADDRESS, WORKER_ADDRESS = "192.0.2.1", "192.0.2.2"
WITH_A_WRONG_CLOCK = """
import sys, time, time_machine
time_machine.travel(time.time() + float(sys.argv.pop(1))).start()
"""
WORKER = WITH_A_WRONG_CLOCK + "from quanvo_service.__main__ import main; main()"
# It takes one step of a task, which asks for its next step a second later.
HARDWARE_WORKER = f"""{WITH_A_WRONG_CLOCK}
import asyncio
from quanvo_service.context import open_context
from quanvo_service.settings import ServiceSettings
async def step(task):
    return 1
async def main():
    async with open_context(ServiceSettings()) as context:
        await context.queues.add_hardware_jobs(["a-task"])
        await context.queues.serve_hardware(step)
asyncio.run(main())
"""


class Host:
    def __init__(self, stack):
        holder = Child(["unshare", "--net", "sleep", "infinity"])
        stack.callback(holder.stop)
        self.pid = holder.process.pid
        eventually(lambda: psutil.Process(self.pid).name() == "sleep")
        self.prefix = ["nsenter", "--target", str(self.pid), "--net"]

    def ip(self, words):
        subprocess.run([*self.prefix, "ip", *words.split()], check=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A service without workers, whose `second_host` can reach its Redis."""
    probe = ["unshare", "--net", "ip", "link", "add", "type", "veth"]
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))) or subprocess.run(probe).returncode:
        pytest.skip("no network namespace can be made here")
    folder = tmp_path_factory.mktemp("hosts")
    with ExitStack() as stack:
        first, second = Host(stack), Host(stack)
        first.ip(f"link add wire type veth peer name wire netns {second.pid}")
        for host, address in (first, REDIS_ADDRESS), (second, WORKER_ADDRESS):
            host.ip(f"address add {address}/30 dev wire")
            host.ip("link set wire up")
        options = f"--bind {REDIS_ADDRESS} --protected-mode no --unixsocket redis.sock --logfile redis.log"
        stack.callback(Child([*first.prefix, redis_program(), "--dir", folder, *options.split()]).stop)
        eventually((folder / "redis.sock").exists)
        service = RunningService(folder, workers=0, redis_url=f"unix://{folder}/redis.sock", lease_seconds=2)
        service.first_host, service.second_host = first, second
        yield stack.enter_context(service)


@contextmanager
def worker(site, clock_offset, *, script=WORKER, remote=True):
    command = [sys.executable, "-c", script, str(clock_offset), "worker", "--workers", "1"]
    environment = site.env | ({"QUANVO_REDIS_URL": f"redis://{REDIS_ADDRESS}"} if remote else {})
    child = Child([*site.second_host.prefix * remote, *command], environment)
    try:
        yield psutil.Process(child.process.pid)
    finally:
        child.process.terminate()
        child.stop(30)


def is_ready(site):
    return site.call("GET", "/readyz").status == 200


def assert_done(site, path):
    done = site.call("GET", f"{path}?wait=90").json()
    np.testing.assert_array_equal(done["result"]["expectations"], expected(job()))
    return done


@pytest.mark.parametrize("clock_offset", [-7200, 7200])
def test_a_worker_with_a_wrong_clock_counts_as_ready_and_its_results_stay(site, clock_offset):
    assert eventually(lambda: not is_ready(site))
    with worker(site, clock_offset):
        assert eventually(lambda: is_ready(site))
        path = site.call("POST", "/v1/jobs", job()).headers["Location"]
        done = assert_done(site, path)
    times = [datetime.fromisoformat(done[name]).timestamp() for name in ("created", "started", "ended")]
    assert time.time() - 600 < times[0] <= times[1] <= times[2] <= time.time()

    async def sweep():
        async with open_context(ServiceSettings(redis_url=site.env["QUANVO_REDIS_URL"])) as context:
            await context.jobs.sweep()

    asyncio.run(sweep())
    assert assert_done(site, path) == done


def test_a_cut_link_passes_the_part_to_another_worker_and_a_mended_one_is_used_again(site):
    with worker(site, -60) as remote:
        assert_done(site, site.call("POST", "/v1/jobs", job()).headers["Location"])
        (compute,) = [child for child in remote.children() if "compute" in " ".join(child.cmdline())]
        compute.suspend()
        path = site.call("POST", "/v1/jobs", job()).headers["Location"]
        eventually(lambda: site.call("GET", path).json()["status"] == "running")
        site.first_host.ip("link set wire down")
        compute.resume()
        assert eventually(lambda: not is_ready(site))
        with worker(site, 0, remote=False):
            done = assert_done(site, path)
        site.first_host.ip("link set wire up")
        assert eventually(lambda: is_ready(site))
        assert_done(site, site.call("POST", "/v1/jobs", job()).headers["Location"])
        assert assert_done(site, path) == done


def test_a_step_that_a_dead_worker_scheduled_by_a_clock_hours_ahead_still_comes(site):
    async def next_step():
        async with open_context(ServiceSettings(redis_url=site.env["QUANVO_REDIS_URL"])) as context:
            with worker(site, 7200, script=HARDWARE_WORKER) as ahead:
                while not await context.store.redis.zcard("quanvo:hardware:queue"):
                    await asyncio.sleep(0.01)
                os.kill(ahead.pid, 9)
            steps = asyncio.Queue()
            serving = asyncio.create_task(context.queues.serve_hardware(steps.put))
            try:
                return await asyncio.wait_for(steps.get(), 60)
            finally:
                serving.cancel()
                await asyncio.wait([serving])

    assert asyncio.run(next_step()) == "a-task"
