import os
import signal
from contextlib import ExitStack

import pytest

import quanvo
from harness.services import HAS_REDIS, RunningService


def pytest_configure(config):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` leaves it ignored
    config.addinivalue_line("markers", "needs_redis: cannot run on the in-memory mode")
    if not HAS_REDIS and os.environ.get("CI", "").lower() in ("true", "1"):
        raise pytest.UsageError("CI tests against a real Redis, and no redis-server is on PATH")


def pytest_terminal_summary(terminalreporter):
    if not HAS_REDIS:
        terminalreporter.write_line("No redis-server is on PATH, so the services ran in memory.", yellow=True)


def pytest_runtest_setup(item):
    if not HAS_REDIS and item.get_closest_marker("needs_redis"):
        pytest.skip("no redis-server is on PATH")


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """The shared service: no keys, default limits, two workers. Leave it as you found it."""
    with RunningService(tmp_path_factory.mktemp("service"), workers=2) as running:
        yield running


@pytest.fixture(scope="session")
def service_url(service):
    return service.url


@pytest.fixture
def start_service(tmp_path_factory):
    """`start_service(**settings)` gives a `RunningService` that ends with the test."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            RunningService(tmp_path_factory.mktemp("own"), **settings)
        )


@pytest.fixture(params=["fast", "aer", "fast remote", "aer remote"])
def backend(request):
    """Each exact simulator, in this process and through the shared service."""
    name, _, remote = request.param.partition(" ")
    return quanvo.Backend(name, url=request.getfixturevalue("service_url") if remote else None)
