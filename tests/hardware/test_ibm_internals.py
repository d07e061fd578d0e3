"""Each private interface of IBM's client does what Quanvo needs. If not, mend hardware/connection.py."""

import pytest
from qiskit import QuantumCircuit
from qiskit_ibm_runtime import Batch, QiskitRuntimeService, Sampler
from qiskit_ibm_runtime.accounts import AccountManager

from quanvo_service.hardware import connection
from quanvo_service.hardware.failures import Rejected
from quanvo_service.stand_in import FREE_INSTANCE


@pytest.fixture
def service(ibm, account):
    return connection.SafeRuntimeService(AccountManager.get(), f"{ibm.url}/api/v1", 30)


def send(mode):
    circuit = QuantumCircuit(1)
    circuit.measure_all()
    return Sampler(mode).run([circuit], shots=1).job_id()


def test_the_rest_client_sends_through_the_adapter_that_never_repeats_a_request(service):
    session = service.rest_client()._session
    assert {type(session.get_adapter(url)) for url in ("http://a", "https://a")} == {connection._Adapter}


def test_a_name_that_two_instances_share_is_refused_where_the_library_would_use_both(
    ibm, account, monkeypatch
):
    ibm.instances[FREE_INSTANCE].name = "paygo"
    monkeypatch.setenv("QISKIT_IBM_INSTANCE", "paygo")
    with pytest.raises(Rejected, match="Several instances"):
        connection.SafeRuntimeService(AccountManager.get(), f"{ibm.url}/api/v1", 30)


def test_the_check_that_is_skipped_is_the_librarys_only_request_for_usage(ibm, service):
    assert callable(QiskitRuntimeService._check_instance_usage)
    send(service.backend("ibm_manila"))
    assert not ibm.calls["quota"]


def test_a_job_joins_a_batch_by_its_id(ibm, service):
    backend = service.backend("ibm_manila")
    batch_id = Batch(backend).session_id
    assert ibm.jobs[send(connection.joined_batch(backend, batch_id))].payload["session_id"] == batch_id
    assert len(ibm.sessions) == 1
