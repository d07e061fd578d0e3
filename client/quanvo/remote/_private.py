"""A service that lives as long as a `with` block."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from quanvo_circuits.contract.errors import ServiceUnavailable

SERVICE_COMMAND = [sys.executable, "-P", "-m", "quanvo_service"]

# The environment may describe a shared service, of which a private one must use nothing.
_OWN = {"host": "127.0.0.1", "port": 0, "redis_url": "", "admin_key": "", "log_level": "warning"}


@contextmanager
def private_service(**settings: object) -> Iterator[str]:
    """Start a service on this machine for the length of a `with` block, and yield its URL.

    It uses the Redis on PATH, or else memory. It keeps nothing, refuses QPU work, and ends with this
    process at the latest.

    Args:
        **settings: The service's settings, such as `workers=2`.

    Examples:
        >>> import quanvo
        >>> with quanvo.remote.private_service(workers=1) as url:
        ...     circuit = {"kind": "hqd", "theta": [0.0]}
        ...     quanvo.Backend(url=url).run(circuit, [[0.0]]).expectations
        array([[1.]])
    """
    with tempfile.TemporaryDirectory(prefix="quanvo-") as folder:
        settings = _OWN | settings | {"state_dir": folder}
        environment = {**os.environ, **{f"QUANVO_{k.upper()}": str(v) for k, v in settings.items()}}
        with subprocess.Popen(
            [*SERVICE_COMMAND, "serve", "--for-one-run"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            text=True,
            process_group=0,  # Ctrl-C is for the run, which may still have a job to cancel
        ) as process:
            try:
                banner = process.stdout.readline() if process.stdout else ""
                if not banner:
                    raise ServiceUnavailable("the private service did not start; its error is above")
                yield banner.split()[-1]
            finally:
                process.terminate()
