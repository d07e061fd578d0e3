"""Makes a process fail on any attempt to reach another machine."""

import ipaddress
import os
import sys
from contextlib import contextmanager
from pathlib import Path

# Python runs the sitecustomize.py in this folder at the start of each process that has it on its path.
_STARTUP = str(Path(__file__).parent / "startup")
_guarding = []


def is_local(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in (None, "", "localhost")


def refuse_other_hosts(event, args):
    """An audit hook. It raises before the name is looked up or the connection is tried."""
    if not _guarding or event not in ("socket.getaddrinfo", "socket.connect"):
        return
    address = args[1] if event == "socket.connect" else args
    if isinstance(address, tuple) and not is_local(address[0]):
        raise SystemExit(f"a test tried to reach {address[0]}")  # libraries swallow lesser exceptions


def guard():
    _guarding.append(True)


@contextmanager
def only_loopback():
    """Guard this process, and every Python process that it starts meanwhile."""
    from unittest import mock

    guard()
    try:
        with mock.patch.dict(
            os.environ, PYTHONPATH=os.pathsep.join(filter(None, [_STARTUP, os.getenv("PYTHONPATH")]))
        ):
            yield
    finally:
        _guarding.pop()


sys.addaudithook(refuse_other_hosts)
