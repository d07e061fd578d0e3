"""A real `quanvo serve` for tests and benchmarks, whose processes can be killed one by one."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import urllib3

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


class RunningService:
    """`settings` are Settings' fields, and `env` any further variables. It logs to `self.log`."""

    def __init__(self, folder, env=None, **settings):
        self.state_dir, self.log = Path(folder, "state"), Path(folder, "service.log")
        defaults = {"port": 0, "workers": 1, "hardware_worker": False, "in_memory": not HAS_REDIS}
        settings = defaults | {"state_dir": self.state_dir} | settings
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("QUANVO_")}
        self.env |= {f"QUANVO_{name.upper()}": str(value) for name, value in settings.items()} | (env or {})
        self.http = urllib3.PoolManager(retries=False, timeout=120, maxsize=32)
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        """Start it, or start it again on the same port and state folder."""
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "serve"], env=self.env, stdout=subprocess.PIPE, stderr=log, text=True
            )
        with self.process.stdout as output:
            banner = output.readline()
        if not banner:
            self.process.wait()
            raise RuntimeError(self.log.read_text())
        self.url = banner.split()[-1]
        self.env["QUANVO_PORT"] = self.url.rpartition(":")[2]

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def command(self, *args):
        """Run `quanvo keys …` or the like on this service's state folder, and return what it prints."""
        return subprocess.check_output([*COMMAND, *map(str, args)], env=self.env, text=True)

    def create_key(self, name, qpu_seconds=0, *flags):
        return self.command("keys", "create", name, "--qpu-seconds", qpu_seconds, *flags).splitlines()[-1]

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
