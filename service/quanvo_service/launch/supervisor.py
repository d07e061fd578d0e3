"""`quanvo serve`: starts Redis, the API and the workers, restarts any that dies, and stops them all."""

import asyncio
import os
import shutil
import signal
import socket
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import structlog

from quanvo_circuits.contract.errors import QuanvoError
from quanvo_circuits.wire import is_loopback
from quanvo_service.launch.redis_server import private_redis, redis_program
from quanvo_service.processes import Child, python_module
from quanvo_service.settings import MEMORY_URL, ServiceSettings

# A child that exits with this code has said what is wrong, and would only say it again.
REFUSED_TO_START = 3
_RESTART_SECONDS = 1
_MAX_ERRORS = 5

log = structlog.get_logger()


def serve(settings: ServiceSettings, *, for_one_run: bool = False) -> None:
    """Serve until a signal. A service `for_one_run` keeps nothing, and ends when its input closes."""
    _check_files(settings)
    stopping = threading.Event()
    for name in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(name, lambda *_: stopping.set())
    with ExitStack() as stack:
        children: dict[str, Child] = {}
        starters: dict[str, Callable[[], Child]] = {}
        if for_one_run:
            stack.callback(shutil.rmtree, settings.state_dir, ignore_errors=True)
            threading.Thread(target=_set_at_end_of_input, args=[stopping], daemon=True).start()
        if settings.in_memory or (for_one_run and not redis_program()):
            settings = settings.model_copy(update={"redis_url": MEMORY_URL})
        elif settings.redis_url is None:
            redis = stack.enter_context(private_redis(settings, persistent=not for_one_run))
            starters["redis"] = redis.start
            own = {"redis_url": redis.url, "redis_dir": redis.folder, "manage_fsync": True}
            settings = settings.model_copy(update=own)
        stack.callback(_stop, children, 0 if for_one_run else settings.drain_seconds + 5)
        if starters:
            children["redis"] = starters["redis"]()
        if settings.in_memory and not settings.admin_key:
            log.warning("no key is needed: stored keys do not apply in memory, only QUANVO_ADMIN_KEY does")
        if not for_one_run:
            asyncio.run(_check_store(settings))
        listener = stack.enter_context(_listen(settings))

        def starter(*args: object, pass_fds: tuple[int, ...] = ()) -> Callable[[], Child]:
            return partial(Child, python_module("quanvo_service", *args), settings.environment(), pass_fds)

        starters["api"] = starter("api", listener.fileno(), pass_fds=(listener.fileno(),))
        if settings.redis_url != MEMORY_URL and settings.workers:
            starters["worker"] = starter("worker")
        if settings.redis_url != MEMORY_URL and settings.hardware_worker and not for_one_run:
            starters["hardware worker"] = starter("worker", "--hardware")

        children |= {name: start() for name, start in starters.items() if name not in children}
        # Connections wait at the socket until the API has started, and while it restarts.
        host, port = listener.getsockname()[:2]
        scheme = "https" if settings.tls_cert else "http"
        if scheme == "http" and not is_loopback(settings.host):
            log.warning("keys cross the network in the clear, unless a TLS proxy is in front; see --tls-cert")
        print(f"Quanvo is serving at {scheme}://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
        _keep_running(children, starters, stopping)


def _set_at_end_of_input(event: threading.Event) -> None:
    os.read(0, 1)
    event.set()


def _check_files(settings: ServiceSettings) -> None:
    if settings.redis_dir and not settings.redis_dir.is_dir():
        raise QuanvoError(f"the setting redis_dir is wrong: {settings.redis_dir} is not a folder")
    if settings.tls_key and not settings.tls_cert:
        raise QuanvoError("--tls-key needs --tls-cert")
    if settings.tls_cert:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(settings.tls_cert, settings.tls_key, "")
        except OSError as error:
            raise QuanvoError(
                f"cannot serve HTTPS with {settings.tls_cert} and {settings.tls_key or 'no --tls-key'} "
                f"({error.strerror}). Give a PEM certificate and its private key, without a password."
            ) from None


async def _check_store(settings: ServiceSettings) -> None:
    from quanvo_service.storage.keys import Keys
    from quanvo_service.storage.store import visit

    has_keys = bool(settings.admin_key)
    if settings.redis_url and settings.redis_url != MEMORY_URL:
        async with visit(settings.redis_url) as store:
            has_keys |= bool(await Keys(store).all())
    if not has_keys and not is_loopback(settings.host):
        raise QuanvoError(
            f"listening on {settings.host} needs API keys. Run `quanvo keys create NAME` first, or set "
            "QUANVO_ADMIN_KEY."
        )


def _listen(settings: ServiceSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise QuanvoError(f"cannot listen: {error.strerror}. Give another --host or --port.") from None


def _keep_running(
    children: dict[str, Child], starters: dict[str, Callable[[], Child]], stopping: threading.Event
) -> None:
    started = dict.fromkeys(children, time.monotonic())
    errors: Counter[str] = Counter()  # in a row, each soon after a start
    while not stopping.is_set():
        time.sleep(0.05)  # not stopping.wait(), whose lock the signal handler could find held
        for name, child in children.items():
            age = time.monotonic() - started[name]
            if child.process.poll() is None or age < _RESTART_SECONDS:
                continue
            code = child.stop()
            errors[name] = errors[name] + 1 if code > 0 and age < 60 and name != "redis" else 0
            if code == REFUSED_TO_START or errors[name] == _MAX_ERRORS:
                raise QuanvoError(f"the {name} could not start; its error is above")
            log.warning("restarting", child=name, code=code)
            started[name] = time.monotonic()
            try:
                children[name] = starters[name]()
            except QuanvoError as error:
                log.error("restart failed", child=name, error=str(error))


def _stop(children: dict[str, Child], patience: float) -> None:
    """Stop all children. Redis goes last, so that the others can still store their work."""
    for last in (False, True):
        group = [child for name, child in children.items() if (name == "redis") == last]
        deadline = time.monotonic() + patience
        for child in group:
            child.process.terminate()
        for child in group:
            child.stop(max(0, deadline - time.monotonic()))
