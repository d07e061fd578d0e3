"""A client understands the replies of a newer service."""

import pytest

from quanvo_circuits.contract.errors import VersionMismatch
from quanvo_circuits.contract.quotes import Quote
from quanvo_circuits.contract.replies import BackendInfo, Job

NEW = {"added_later": 1}
USAGE = {"circuits": 2} | NEW
JOB = NEW | {
    "id": "a",
    "status": "done",
    "owner": "local",
    "backend": "fast",
    "kind": "hqd",
    "patches": 1,
    "parts": 1,
    "created": "2026-01-01T00:00:00Z",
    "usage": USAGE,
    "result": {"expectations": [[0.5]]} | NEW,
    "error": {"title": "Later", "status": 500, "detail": "text"} | NEW,
}


def test_new_fields_are_ignored_at_every_depth():
    job = Job.read(JOB)
    quote = Quote.model_validate({"usage": USAGE, "cheaper": {"shots=1": {"usage": USAGE} | NEW}} | NEW)
    assert (job.usage.circuits, job.result.expectations[0, 0]) == (2, 0.5)
    assert quote.usage.circuits == quote.cheaper["shots=1"].usage.circuits == 2
    assert BackendInfo.read({"name": "fast", "kind": "simulator"} | NEW).name == "fast"


def test_a_reply_that_cannot_be_understood_names_the_field_and_the_remedy():
    with pytest.raises(VersionMismatch, match=r"job\.status.*'paused'.*same release"):
        Job.read(JOB | {"status": "paused"})
