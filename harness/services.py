"""A real `quanvo serve` for tests and benchmarks, whose processes can be killed one by one."""

import json
import shutil
import sys
import time
from contextlib import suppress

import psutil
import urllib3

from quanvo_service.launch.service_process import ServiceProcess

HAS_REDIS = bool(shutil.which("redis-server") or shutil.which("valkey-server"))
COMMAND = [sys.executable, "-m", "quanvo_service"]


def eventually(condition, seconds=90):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s: {condition}")
        time.sleep(0.05)
    return value


def alive(processes):
    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if lives(process)]


class RunningService(ServiceProcess):
    """Has one worker and does no QPU work, unless `settings` say otherwise."""

    def __init__(self, folder, env=None, **settings):
        self.http = urllib3.PoolManager(retries=False, timeout=120, maxsize=32)
        defaults = {"workers": 1, "hardware_worker": False, "in_memory": not HAS_REDIS}
        super().__init__(folder, env, **defaults | settings)

    def call(self, method, path, body=None, key=None, headers=None):
        """One HTTP request. A body that is not bytes goes as JSON."""
        headers = {"Content-Type": "application/json"} | (headers or {})
        if key:
            headers["Authorization"] = f"Bearer {key}"
        if not isinstance(body, bytes | None):
            body = json.dumps(body).encode()
        return self.http.request(method, self.url + path, body=body, headers=headers)

    def processes(self, role):
        """Its live processes of one role: redis, api, worker, hardware or compute."""
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if _role(child.cmdline()) == role:
                    found.append(child)
        return found

    def kill(self, role):
        """`kill -9` the processes of a role. The service starts them again."""
        for process in eventually(lambda: self.processes(role)):
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def redis(self):
        import redis

        return redis.Redis(unix_socket_path=str((self.state_dir / "redis" / "redis.sock").resolve()))


def _role(command):
    if not command or "quanvo-tether" in command:
        return None
    if "quanvo_service.workers.compute" in command:
        return "compute"
    if "quanvo_service" in command:
        return "hardware" if "--hardware" in command else command[command.index("quanvo_service") + 1]
    return "redis"
