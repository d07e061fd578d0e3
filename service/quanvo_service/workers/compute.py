"""The process in which a worker computes, so that the work can be ended and never delays a lease."""

import asyncio
import socket
import struct
import sys
import traceback

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import JobFailed, QuanvoError
from quanvo_circuits.contract.replies import Problem
from quanvo_circuits.devices import live_device
from quanvo_circuits.running import execution
from quanvo_service.processes import Child, python_module
from quanvo_service.storage.parts import Part, joined_request

_REQUEST = struct.Struct("<QQQ")  # the sizes of the head, the rows and the calibration
_REPLY = struct.Struct("<?Q")  # whether an outcome follows or a problem, and its size


class ComputeCrashed(Exception):
    pass


class ComputeProcess:
    """The worker's handle on such a process. It starts a new one whenever a call is cut short."""

    _child: Child
    _streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None

    def __init__(self) -> None:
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
        except (asyncio.IncompleteReadError, OSError) as error:
            raise ComputeCrashed(f"its process ended with code {self._restart()}") from error
        except asyncio.CancelledError:
            self._restart()
            raise
        if not succeeded:
            raise Problem.model_validate_json(reply).exception()
        return reply

    def close(self) -> int:
        code = self._child.stop()
        (self._streams[1] if self._streams else self._socket).close()
        return code

    def _start(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._streams = None
        with theirs:
            command = python_module(__name__, theirs.fileno())
            self._child = Child(command, pass_fds=[theirs.fileno()])

    def _restart(self) -> int:
        code = self.close()
        self._start()
        return code


def _outcome(head: bytes, rows: bytes, calibration: bytes) -> bytes:
    try:
        return wire.to_binary(execution.execute(joined_request(head, rows), live_device(calibration)))
    except QuanvoError:
        raise
    except Exception as error:
        traceback.print_exc()
        raise JobFailed(f"the worker raised {type(error).__name__}: {error}") from error


def _serve(connection: socket.socket) -> None:
    incoming = connection.makefile("rb")
    while sizes := incoming.read(_REQUEST.size):
        try:
            succeeded, reply = True, _outcome(*map(incoming.read, _REQUEST.unpack(sizes)))
        except QuanvoError as error:
            succeeded, reply = False, wire.to_json(Problem.of(error))
        connection.sendall(_REPLY.pack(succeeded, len(reply)) + reply)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
