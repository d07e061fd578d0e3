"""The module that talks to IBM, and the stand-in that answers it."""

import pytest
from qiskit import QuantumCircuit
from qiskit_ibm_runtime import QiskitRuntimeService, Sampler
from qiskit_ibm_runtime.exceptions import IBMRuntimeError

from quanvo_circuits.contract.options import BackendOptions
from quanvo_service.hardware.failures import MaybeAccepted, ProviderError, Rejected
from quanvo_service.hardware.provider import Provider
from quanvo_service.stand_in import FREE_INSTANCE, PAID_INSTANCE, TOKEN, Fault
from tests.hardware.loopback import refuse_other_hosts

pytestmark = pytest.mark.usefixtures("account")


def flip(gate="x"):
    circuit = QuantumCircuit(1)
    getattr(circuit, gate)(0)
    circuit.measure_all()
    return circuit


def submit(ibm, circuit, before_sending=lambda: None):
    options = BackendOptions(name="ibm:ibm_manila", shots=10)
    job = {"device": "ibm_manila", "tags": ["test"], "estimate": 3, "max_seconds": 7, "batch_id": None}
    return Provider(f"{ibm.url}/api/v1", 30).submit(
        [(circuit,)], options, **job, before_sending=before_sending
    )


def plain_sampler(ibm):
    service = QiskitRuntimeService(instance=FREE_INSTANCE, url_resolver=lambda *_: f"{ibm.url}/api/v1")
    return Sampler(service.backend("ibm_manila"))


def test_the_library_alone_pays_twice_for_a_5xx_and_quanvo_does_not(ibm):
    ibm.inject("submit", Fault(status=504, accepted=True))
    plain_sampler(ibm).run([flip()], shots=10)
    assert len(ibm.jobs) == 2
    ibm.inject("submit", Fault(status=504, accepted=True))
    with pytest.raises(MaybeAccepted) as error:
        submit(ibm, flip())
    assert len(ibm.jobs) == 3
    assert TOKEN not in str(error.value)


def test_a_paid_instance_is_used_only_when_named(ibm, monkeypatch):
    del ibm.instances[FREE_INSTANCE]
    with pytest.raises(Rejected, match="QISKIT_IBM_INSTANCE"):
        submit(ibm, flip())
    monkeypatch.setenv("QISKIT_IBM_INSTANCE", "paygo")
    job = ibm.jobs[submit(ibm, flip())]
    assert (job.instance, job.payload["cost"], job.tags) == (PAID_INSTANCE, 7, ["quanvo", "test"])


def test_a_wrong_token_is_named_as_the_cause_and_not_shown(ibm, monkeypatch):
    monkeypatch.setenv("QISKIT_IBM_TOKEN", "mistyped-secret")
    with pytest.raises(Rejected, match="API key could not be found") as error:
        submit(ibm, flip())
    assert "mistyped-secret" not in str(error.value)


def test_nothing_is_sent_if_the_circuit_is_not_isa_or_the_intent_cannot_be_written(ibm):
    with pytest.raises(Rejected, match="instruction h"):
        submit(ibm, flip("h"))
    with pytest.raises(ProviderError) as error:
        submit(ibm, flip(), before_sending=lambda: 1 / 0)
    assert not isinstance(error.value, MaybeAccepted)
    assert not ibm.calls["submit"]


def test_the_stand_in_refuses_what_ibm_would(ibm):
    sampler, ibm.max_executions, ibm.submissions_per_minute = plain_sampler(ibm), 100, 1
    for circuit, shots, cause in ((flip("h"), 10, "not supported"), (flip(), 101, "limit is 100")):
        with pytest.raises(IBMRuntimeError, match=cause):
            sampler.run([circuit], shots=shots)
    sampler.run([flip()], shots=100)
    with pytest.raises(IBMRuntimeError, match="429"):
        sampler.run([flip()], shots=100)


def test_these_tests_refuse_other_machines():
    refuse_other_hosts("socket.connect", (None, ("127.0.0.1", 80)))
    with pytest.raises(SystemExit):  # the hook alone: no socket is involved
        refuse_other_hosts("socket.getaddrinfo", ("elsewhere.invalid", 443))
