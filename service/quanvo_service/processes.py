"""Child processes that cannot outlive their parent."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

# A shell in the child's process group waits for the parent's end of a pipe to close, as it does even on
# `kill -9`. Being a process of its own, it also ends Redis, and a child that is stuck in native code.
_TETHER = ["/bin/sh", "-c", 'trap "" HUP TERM; read _; kill -9 0', "quanvo-tether"]

# The service scales by processes. Thread pools and malloc's arenas would only take cores and memory.
_LEAN = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")}
_LEAN |= {"MALLOC_ARENA_MAX": "1", "MIMALLOC_ARENA_RESERVE": "64MiB"}  # Qiskit would else map 1 GiB
# Arrays of a few megabytes reuse freed memory. As fresh pages they would cost more than copying them does.
_LEAN |= {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20)}


class Child:
    def __init__(
        self, command: Sequence[str], env: Mapping[str, str] | None = None, pass_fds: Sequence[int] = ()
    ) -> None:
        self._tether = subprocess.Popen(_TETHER, stdin=subprocess.PIPE, stdout=sys.stderr, process_group=0)
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            env={**(env or os.environ), **_LEAN},
            pass_fds=pass_fds,
            process_group=self._tether.pid,
        )

    def stop(self, patience: float = 0) -> int:
        """Wait for the child to end by itself, then kill it with all that it started."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        if self._tether.returncode is None:
            os.killpg(self._tether.pid, signal.SIGKILL)
            self._tether.communicate()
        return self.process.wait()


def python_module(module: str, *args: object) -> list[str]:
    # -P keeps a user's own redis.py or qiskit.py in the current folder from being imported.
    return [sys.executable, "-P", "-m", module, *map(str, args)]
