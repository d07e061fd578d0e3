"""Runs `quanvo serve` as a child of a Python program."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from quanvo_circuits.contract.errors import ServiceUnavailable
from quanvo_service.processes import python_module


class ServiceProcess:
    """Starts a service on a free port of loopback, and stops it at the end of a `with` block.

    Args:
        folder: holds its state and its log, `service.log`.
        env: further environment variables. This process's own `QUANVO_*` variables are not passed on.
        settings: those of `quanvo serve`, such as `workers=2`.
    """

    def __init__(self, folder: str | Path, env: Mapping[str, str] | None = None, **settings: object) -> None:
        self.state_dir, self.log = Path(folder, "state"), Path(folder, "service.log")
        settings = {"port": 0, "state_dir": self.state_dir, **settings}
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("QUANVO_")}
        self.env |= {f"QUANVO_{name.upper()}": str(value) for name, value in settings.items()}
        self.env |= env or {}
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Start it, or start it again on the same port and state folder."""
        command = python_module("quanvo_service", "serve")
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command, env=self.env, stdout=subprocess.PIPE, stderr=log, text=True
            )
        assert self.process.stdout
        with self.process.stdout as output:
            banner = output.readline()
        if not banner:
            self.process.wait()
            raise ServiceUnavailable(f"the service did not start:\n{self.log.read_text().rstrip()}")
        self.url: str = banner.split()[-1]
        self.env["QUANVO_PORT"] = self.url.rpartition(":")[2]

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def command(self, *args: object) -> str:
        """Run `quanvo keys …` or the like on this service's state folder, and return what it prints."""
        return subprocess.check_output(python_module("quanvo_service", *args), env=self.env, text=True)

    def create_key(self, name: str, qpu_seconds: float = 0, *flags: str) -> str:
        """Make an API key with this QPU budget, and return its secret."""
        return self.command("keys", "create", name, "--qpu-seconds", qpu_seconds, *flags).splitlines()[-1]
