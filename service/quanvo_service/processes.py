"""Child processes that cannot outlive their parent."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

# The child's process group holds a shell that waits for the parent's end of a pipe to close, as it does
# even on `kill -9`. Being a process of its own, it also ends Redis, and a child stuck in native code.
_TETHER = """exec {fd}<&0
(trap "" TERM; read _ <&{fd}; kill -9 0) >/dev/null 2>&1 &
exec "$@" </dev/null {fd}<&-"""


class Child:
    def __init__(
        self, command: Sequence[str], env: Mapping[str, str] | None = None, pass_fds: Sequence[int] = ()
    ) -> None:
        tether = _TETHER.format(fd=min(set(range(3, 10)) - set(pass_fds)))
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", tether, "quanvo-tether", *command],
            stdin=subprocess.PIPE,
            stdout=sys.stderr,
            env=env,
            pass_fds=pass_fds,
            process_group=0,
        )

    def stop(self, patience: float = 0) -> int:
        """Wait for the child to end by itself, then kill it with all that it started."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
        return self.process.returncode


def python_module(module: str, *args: object) -> list[str]:
    # -P keeps a user's own redis.py or qiskit.py in the current folder from being imported.
    return [sys.executable, "-P", "-m", module, *map(str, args)]
