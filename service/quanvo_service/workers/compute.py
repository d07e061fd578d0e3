"""The process in which a worker computes, so that the work can be ended and never delays a lease."""

import asyncio
import socket
import struct
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress

import psutil

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import JobFailed, QuanvoError
from quanvo_circuits.contract.replies import Problem
from quanvo_circuits.contract.result import Outcome
from quanvo_circuits.devices import live_device
from quanvo_circuits.running import execution
from quanvo_service.processes import Child, python_module
from quanvo_service.storage.parts import Part, joined_request

_REQUEST = struct.Struct("<QQQ")  # the sizes of the head, the rows and the calibration
_REPLY = struct.Struct("<?Q")  # whether an outcome follows or a problem, and its size


class ComputeCrashed(Exception):
    """The process ended or stalled before it answered."""


class ComputeProcess:
    """The worker's handle on such a process. It starts a new one whenever a call is cut short."""

    _child: Child
    _streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None
    _cpu_seconds: float
    stalled_seconds: float

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._start()

    async def run(self, part: Part) -> bytes:
        """Compute a part, and return its outcome in the binary format."""
        if self._child.process.poll() is not None:
            self._restart()
        try:
            if self._streams is None:
                self._streams = await asyncio.open_unix_connection(sock=self._socket, limit=2**24)
            reader, writer = self._streams
            pieces = (part.head, part.rows, part.calibration)
            writer.writelines([_REQUEST.pack(*map(len, pieces)), *pieces])
            succeeded, size = _REPLY.unpack(await reader.readexactly(_REPLY.size))
            reply = await reader.readexactly(size)
            self.stalled_seconds = 0
        except (asyncio.IncompleteReadError, OSError) as error:
            raise ComputeCrashed(f"its process ended with code {self._restart()}") from error
        except asyncio.CancelledError:
            self._restart()
            raise
        if not succeeded:
            raise Problem.model_validate_json(reply).exception()
        return reply

    def note_progress(self, seconds: float) -> None:
        """Add the `seconds` since the last look to `stalled_seconds`, or reset that if it has computed."""
        before = self._cpu_seconds
        with suppress(psutil.NoSuchProcess):  # `run` is about to notice
            self._cpu_seconds = sum(psutil.Process(self._child.process.pid).cpu_times()[:2])
        self.stalled_seconds = self.stalled_seconds + seconds if self._cpu_seconds == before else 0

    def close(self) -> int:
        code = self._child.stop()
        (self._streams[1] if self._streams else self._socket).close()
        return code

    def _start(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._streams, self._cpu_seconds, self.stalled_seconds = None, 0.0, 0.0
        with theirs:
            command = python_module(__name__, theirs.fileno())
            self._child = Child(command, self._environment, pass_fds=[theirs.fileno()])

    def _restart(self) -> int:
        code = self.close()
        self._start()
        return code


def _outcome(head: bytearray, rows: bytearray, calibration: bytearray) -> Outcome:
    try:
        return execution.execute(joined_request(head, rows), live_device(bytes(calibration)))
    except QuanvoError:
        raise
    except Exception as error:
        traceback.print_exc()
        raise JobFailed(f"the worker raised {type(error).__name__}: {error}") from error


def _serve(connection: socket.socket) -> None:
    incoming = connection.makefile("rb")
    while sizes := incoming.read(_REQUEST.size):
        pieces = [bytearray(size) for size in _REQUEST.unpack(sizes)]
        for piece in pieces:
            incoming.readinto(piece)
        try:
            succeeded, reply = True, wire.to_binary(_outcome(*pieces))
        except QuanvoError as error:
            succeeded, reply = False, wire.to_json(Problem.of(error))
        connection.sendall(_REPLY.pack(succeeded, len(reply)))
        connection.sendall(reply)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
