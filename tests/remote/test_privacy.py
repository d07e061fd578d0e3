"""A key crosses a network only under TLS."""

import pickle
import subprocess

import numpy as np
import pytest
import trustme

import quanvo
from harness.jobs import expected, job, wide_job
from harness.services import COMMAND
from quanvo.remote import Service
from quanvo_circuits.request import Request

KEY = "an-admin-key-for-tests"
ELSEWHERE = "http://lab.invalid:8000"  # only ever given to a constructor, which makes no call


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in ("QUANVO_API_KEY", "QUANVO_ALLOW_PLAIN_HTTP", "QUANVO_CA_FILE"):
        monkeypatch.delenv(name, raising=False)


def test_a_key_is_refused_for_plain_http_to_another_machine_unless_that_is_allowed(monkeypatch):
    with pytest.raises(quanvo.InvalidRequest, match=r"unencrypted.*QUANVO_ALLOW_PLAIN_HTTP"):
        quanvo.Backend(url=ELSEWHERE, api_key=KEY)
    allowed = pickle.dumps(Service(ELSEWHERE, KEY, allow_plain_http=True))
    monkeypatch.setenv("QUANVO_API_KEY", KEY)
    for url in (ELSEWHERE, "HTTP://localhost.invalid", "http://127.0.0.1.invalid"):
        with pytest.raises(quanvo.InvalidRequest, match="unencrypted"):
            Service(url)
    assert ELSEWHERE in repr(pickle.loads(allowed))
    monkeypatch.setenv("QUANVO_ALLOW_PLAIN_HTTP", "1")
    assert quanvo.Backend(url=ELSEWHERE).url == ELSEWHERE


@pytest.mark.parametrize(
    "url", ["http://localhost", "http://127.0.0.2:1", "http://[::1]:1", "https://lab.invalid"]
)
def test_loopback_and_https_need_no_permission(url):
    assert url in repr(Service(url, KEY))


def test_a_service_with_a_certificate_serves_the_clients_that_trust_it(start_service, tmp_path, monkeypatch):
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    service = start_service(tls_cert=tmp_path / "cert.pem", tls_key=tmp_path / "key.pem", admin_key=KEY)
    assert service.url.startswith("https://")
    with pytest.raises(quanvo.ServiceError, match=r"not trusted.*QUANVO_CA_FILE"):
        Service(service.url, KEY).jobs()
    with pytest.raises(quanvo.InvalidRequest, match="cannot read certificates"):
        Service(service.url, KEY, ca_file=str(tmp_path / "none.pem")).jobs()
    monkeypatch.setenv("QUANVO_CA_FILE", str(tmp_path / "ca.pem"))
    for body in job(), wide_job(3):
        outcome = Service(service.url, KEY).run(Request.parse(body))
        np.testing.assert_allclose(outcome.result.expectations, expected(body), atol=1e-12)

    command = [*COMMAND, "serve", "--tls-cert", tmp_path / "ca.pem", "--tls-key", tmp_path / "key.pem"]
    refused = subprocess.run(command, env=service.env, capture_output=True, text=True)
    assert (refused.returncode, "cannot serve HTTPS" in refused.stderr) == (1, True)
