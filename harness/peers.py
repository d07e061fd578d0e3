"""Peers that stop in the middle of a call to a local service, and what they do to its memory."""

import re
import socket
from pathlib import Path
from urllib.parse import urlsplit

from quanvo_circuits import wire


def open_call(service, line, *headers, key=None):
    """Send a request's head, and return its socket. Little is buffered for it, as on a slow link."""
    connection = socket.socket()
    connection.settimeout(90)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect(("127.0.0.1", urlsplit(service.url).port))
    lines = [
        f"{line} HTTP/1.1",
        "Host: localhost",
        *headers,
        *([f"Authorization: Bearer {key}"] if key else []),
    ]
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    return connection


def stalled_upload(service, size, key=None):
    """Send all but the last byte of a body."""
    headers = f"Content-Type: {wire.BINARY}", f"Content-Length: {size}"
    connection = open_call(service, "POST /v1/jobs", *headers, key=key)
    connection.sendall(bytes(size - 1))
    return connection


def stalled_download(service, path, key=None):
    """Ask for a result, and never read it."""
    return open_call(service, f"GET {path}", f"Accept: {wire.BINARY}", key=key)


class PeakMemory:
    """How far a process's resident size has risen above what it is now. It needs Linux."""

    def __init__(self, process):
        self._status = Path(f"/proc/{process.pid}/status")
        self._status.with_name("clear_refs").write_text("5")  # resets the peak
        self._start = self._megabytes("VmRSS")

    @property
    def megabytes(self):
        return self._megabytes("VmHWM") - self._start

    def _megabytes(self, field):
        return int(re.search(rf"{field}:\s*(\d+)", self._status.read_text())[1]) / 1000
