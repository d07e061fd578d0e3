"""Submissions that are too large for the sockets' buffers."""

import pytest
import requests

from quanvo_service.hardware import connection
from quanvo_service.stand_in import Fault

BODY = b"0" * 40_000_000


def upload(ibm, watched):
    """The stand-in reads the whole body before it finds that there is no login."""
    token = connection.submission.set(watched)
    try:
        with requests.Session() as session:
            session.mount("http://", connection._Adapter(read_seconds=2))
            return session.post(f"{ibm.url}/api/v1/jobs", BODY).status_code
    finally:
        connection.submission.reset(token)


def test_an_upload_may_take_longer_than_any_timeout_while_it_moves(ibm, monkeypatch):
    monkeypatch.setattr(connection, "_CONNECT_SECONDS", 0.5)
    ibm.upload_bytes_per_second = len(BODY) / 3
    assert upload(ibm, connection.Submission(lambda: None)) == 401


@pytest.mark.parametrize("fault", [Fault(drop=True), Fault(delay=3)])
def test_an_upload_that_breaks_off_leaves_no_doubt(ibm, fault):
    intents = []
    watched = connection.Submission(lambda: intents.append("written"))
    ibm.inject("upload", fault)
    with pytest.raises(requests.ConnectionError):
        upload(ibm, watched)
    assert (watched.sent, intents) == (False, [])
