"""Every test here runs on each simulator, in this process and through the service."""

import functools

import pytest

import quanvo


@pytest.fixture(params=["in-process", "remote"])
def url(request):
    return request.getfixturevalue("service_url") if request.param == "remote" else None


@pytest.fixture(params=["fast", "aer"])
def simulator(request):
    return request.param


@pytest.fixture(params=["shared", "literal"])
def plan(request):
    return request.param


@pytest.fixture
def backend(simulator, url):
    """Makes a backend from options."""
    return functools.partial(quanvo.Backend, simulator, url=url)
