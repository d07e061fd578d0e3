import pytest

import quanvo


@pytest.fixture(params=["fast", "aer", "fast remote", "aer remote"])
def backend(request):
    name, _, remote = request.param.partition(" ")
    return quanvo.Backend(name, url=request.getfixturevalue("service_url") if remote else None)
