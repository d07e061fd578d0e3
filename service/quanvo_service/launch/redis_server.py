"""The private Redis of a state folder."""

import os
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout

from quanvo_circuits.contract.errors import Conflict, QuanvoError
from quanvo_service.processes import Child
from quanvo_service.settings import ServiceSettings

_MAX_SOCKET_PATH = 100
_NO_REDIS = (
    "no redis-server or valkey-server is on PATH. Install one (`apt install redis-server`, `brew install "
    "redis` or `conda install -c conda-forge redis-server`), give --redis-url, or use --in-memory, which "
    "forgets its jobs and refuses QPU work."
)


def redis_program() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


@dataclass(frozen=True)
class PrivateRedis:
    command: list[str]
    socket_path: Path
    log_path: Path

    @property
    def url(self) -> str:
        return _url(self.socket_path)

    def start(self) -> Child:
        """Start it, and return once it has loaded its data and answers."""
        child = Child(self.command)
        while child.process.poll() is None:
            if _answers(self.socket_path):
                return child
            time.sleep(0.005)
        child.stop()
        raise QuanvoError(f"Redis did not start. Its log is {self.log_path}")


@contextmanager
def private_redis(settings: ServiceSettings, *, persistent: bool = True) -> Iterator[PrivateRedis]:
    """Hold the state folder, and describe the Redis that belongs in it."""
    program = redis_program()
    if program is None:
        raise QuanvoError(_NO_REDIS)
    folder = settings.state_dir.expanduser().resolve()
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            (folder / "redis").mkdir(exist_ok=True, mode=0o700)
            stack.enter_context(FileLock(folder / "lock", timeout=2))
        except Timeout:
            raise Conflict(
                f"another service is using {folder}. Stop it, or give another --state-dir."
            ) from None
        except OSError as error:
            raise QuanvoError(f"cannot use the state folder {folder}: {error.strerror}") from None
        socket_path = link = _socket_link(settings)
        link.unlink(missing_ok=True)
        if len(os.fsencode(link)) > _MAX_SOCKET_PATH:
            socket_path = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), "redis.sock")
            link.symlink_to(socket_path)
            stack.callback(link.unlink)  # another user could take the folder's name once it is gone
        options = {
            "port": 0,
            "unixsocket": socket_path,
            "unixsocketperm": 600,
            "dir": link.parent,
            "logfile": "redis.log",
            "save": "",
            "appendonly": "yes" if persistent else "no",
            "appendfsync": "always",
            "maxmemory": settings.redis_max_bytes,
            "maxmemory-policy": "noeviction",
        }
        flags = [text for name, value in options.items() for text in (f"--{name}", str(value))]
        yield PrivateRedis([program, *flags], socket_path, link.with_name("redis.log"))


def running_redis_url(settings: ServiceSettings) -> str | None:
    """Return --redis-url, or the address of the Redis that runs in the state folder."""
    path = _socket_link(settings).resolve()
    return settings.redis_url or (_url(path) if _answers(path) else None)


def _url(socket_path: Path) -> str:
    return f"unix://{quote(str(socket_path))}"


def _socket_link(settings: ServiceSettings) -> Path:
    return settings.state_dir.expanduser().resolve() / "redis" / "redis.sock"


def _answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as connection, suppress(OSError):
        connection.connect(str(path))
        connection.sendall(b"PING\r\n")
        return not connection.recv(64).startswith(b"-LOADING")
    return False
