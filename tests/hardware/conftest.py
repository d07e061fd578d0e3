import pytest

from harness.lab import Lab
from harness.services import HAS_REDIS
from quanvo_service.stand_in import StandIn
from tests.hardware.loopback import only_loopback


@pytest.fixture(autouse=True, scope="package")
def _stay_on_this_machine():
    with only_loopback():
        yield


@pytest.fixture(scope="package")
def _stand_in():
    with StandIn(["ibm_fez", "ibm_manila", "ibm_quito"], extra_noise=0) as stand_in:
        yield stand_in


@pytest.fixture
def ibm(_stand_in):
    _stand_in.reset()
    _stand_in.scatter = 0  # so that tests can count seconds
    return _stand_in


@pytest.fixture(scope="package")
def _lab(_stand_in, tmp_path_factory):
    if not HAS_REDIS:
        pytest.skip("no redis-server is on PATH")
    with Lab(tmp_path_factory.mktemp("lab"), _stand_in) as lab:
        yield lab


@pytest.fixture
def lab(_lab, ibm):
    """A service with the stand-in's account, and a new key of 1,000 QPU seconds."""
    _lab.use_new_key(1000)
    _lab.forget_the_account()
    return _lab


@pytest.fixture
def account(ibm, monkeypatch):
    """Gives this process the stand-in's account."""
    for name, value in ibm.environment.items():
        monkeypatch.setenv(name, value)
