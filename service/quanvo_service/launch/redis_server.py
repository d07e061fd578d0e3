"""The private Redis of a state folder."""

import os
import re
import shlex
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import structlog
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
# jemalloc would unmap each large buffer at once, and fault it in again for the next job. With this it offers
# unused pages back to the system after ten seconds. Builds of Redis differ in the variable's name.
_ALLOCATOR = dict.fromkeys(("MALLOC_CONF", "JE_MALLOC_CONF"), "oversize_threshold:0,muzzy_decay_ms:-1")
# How Redis's log says that it could not read its append-only file, and that it dropped the file's end.
_DAMAGED = re.compile(
    r"check-aof|Error reading the RDB base|AOF manifest|Unexpected end of file reading the append"
)
_CUT = re.compile(r"Truncating the AOF (\S+) at offset (\d+)")

log = structlog.get_logger()


def redis_program() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


@dataclass(frozen=True)
class PrivateRedis:
    command: list[str]
    socket_path: Path
    folder: Path

    @property
    def url(self) -> str:
        return _url(self.socket_path)

    def start(self) -> Child:
        """Start it, and return once it has loaded its data and answers."""
        log_path = self.folder / "redis.log"
        log_path.touch()
        with log_path.open(errors="replace") as news:
            news.seek(0, os.SEEK_END)
            child = Child(self.command, os.environ | _ALLOCATOR)
            while child.process.poll() is None and not _answers(self.socket_path):
                time.sleep(0.005)
            said = news.read()
        if child.process.poll() is not None:
            child.stop()
            raise QuanvoError(f"{self._failure(said)} Redis's log is {log_path}")
        if cut := _CUT.search(said):
            log.warning(
                "Redis's append-only file ended in the middle of a write, which was dropped. After a crash "
                "that is expected. If the file was cut in any other way, the jobs, keys and QPU spending "
                "that followed are lost: compare `quanvo keys list` with IBM's own account.",
                file=cut[1],
                bytes_kept=int(cut[2]),
            )
            # Half a transaction can be left, which new writes would complete. A second start drops it.
            child.stop()
            return self.start()
        return child

    def _failure(self, said: str) -> str:
        if not _DAMAGED.search(said):
            last_line = said.strip().rpartition("\n")[2].rpartition(" # ")[2]
            return f"Redis did not start ({last_line or 'it gave no reason'})."
        files = self.folder / "appendonlydir"
        checker = Path(self.command[0]).name.replace("server", "check-aof")
        return (
            f"Redis's append-only file in {files} is damaged, and was left as it is. Restore it from "
            f"a backup. Or copy it aside and run `{checker} --fix "
            f"{shlex.quote(str(files / 'appendonly.aof.manifest'))}`, which drops all that follows the "
            "damage, records of paid work included. To start afresh, give another --state-dir."
        )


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
            "auto-aof-rewrite-min-size": "1gb",  # the API rewrites it sooner, with an eye on the disk
            "rdbcompression": "no",  # floats do not compress
            "maxmemory": settings.redis_max_bytes,
            "maxmemory-policy": "noeviction",
        }
        flags = [text for name, value in options.items() for text in (f"--{name}", str(value))]
        yield PrivateRedis([program, *flags], socket_path, link.parent)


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
