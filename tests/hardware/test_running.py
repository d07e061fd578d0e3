import math

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit

import quanvo
from harness.lab import job_body
from harness.services import eventually
from quanvo.remote._service import _progress
from quanvo_circuits.contract.replies import Job
from quanvo_service.stand_in import FREE_INSTANCE


def ideal(body):
    return quanvo.Backend().run(body["circuit"], np.array(body["patches"])).expectations


def test_the_quote_equals_what_ibm_runs_and_charges(lab, ibm):
    body = job_body(5, fields={"gradients": ["weights"]})
    quote, job = lab.quote(body), lab.run(body)
    (sent,) = ibm.jobs.values()
    assert (quote["usage"]["circuits"], quote["usage"]["shots"]) == (sent.rows, sent.executions)
    assert quote["usage"]["qpu_seconds"] == pytest.approx(ibm.charged_seconds, abs=1)
    assert job["usage"] == quote["usage"] | {"qpu_seconds": ibm.charged_seconds}
    assert quote["provider_jobs"] == 1
    assert quote["dollars"] == pytest.approx(quote["usage"]["qpu_seconds"] * 96 / 60)
    assert quote["cheaper"]["shots=250"]["usage"]["shots"] == sent.executions / 4
    assert lab.budget() == (0, round(ibm.charged_seconds, 6))
    assert sent.instance == FREE_INSTANCE


def test_a_simulated_device_predicts_the_packed_qpu_and_spends_nothing(lab, ibm):
    torch.manual_seed(0)
    layer, x = quanvo.nn.Quanv1d(4, 4, 4), 2 * torch.randn(2, 4, 15)
    access = {"url": lab.url, "api_key": lab.key, "shots": 10_000, "seed": 1}
    outputs = {}
    for name in ("fast:ibm_fez", "ibm:ibm_fez"):
        assert not ibm.jobs
        backend = quanvo.Backend(name, max_qpu_seconds=100, **access)
        outputs[name] = quanvo.set_backend(layer, backend)(x)

    def distance(other):
        return (outputs["ibm:ibm_fez"] - other).square().mean().sqrt()

    shot_noise = math.sqrt(2 / 10_000)
    assert distance(outputs["fast:ibm_fez"]) < 1.2 * shot_noise < distance(quanvo.set_backend(layer, None)(x))
    assert backend.usage.circuits <= 4  # for 24 patches in two settings


def test_results_say_where_they_came_from(lab, ibm):
    provenance = lab.run(job_body())["result"]["provenance"]
    assert provenance["provider_jobs"] == list(ibm.jobs)
    assert provenance["device"] == "ibm_manila"
    assert provenance["calibrated_at"].startswith("20")
    assert [len(region) for region in provenance["regions"]] == [2, 2]
    assert "qiskit-ibm-runtime" in provenance["versions"]


@pytest.mark.parametrize("mode", ["job", "batch"])
def test_work_past_ibms_limit_is_split_and_keeps_its_order(lab, ibm, mode):
    ibm.max_executions = 100_000
    body = job_body(10, shots=40_000, mitigation="readout", mode=mode)
    job = lab.run(body)
    assert len(ibm.jobs) == lab.quote(body)["provider_jobs"] == 3
    np.testing.assert_allclose(job["result"]["expectations"], ideal(body), atol=0.03)
    sessions = [(session["mode"], session["accepting_jobs"]) for session in ibm.sessions.values()]
    assert sessions == {"job": [], "batch": [("batch", False)]}[mode]
    assert {sent.payload.get("session_id") for sent in ibm.jobs.values()} == (set(ibm.sessions) or {None})
    assert lab.budget() == (0, ibm.charged_seconds)


@pytest.mark.parametrize(
    ("options", "role"),
    [
        ({"twirling": True}, "sampler_v2"),
        ({"dynamical_decoupling": "XY4"}, "sampler_v2"),
        ({"resilience_level": 0}, "estimator_v2"),
        ({"resilience_level": 1}, "estimator_v2"),
        ({"resilience_level": 2}, "estimator_v2"),
    ],
)
def test_ibms_own_options_run_as_quoted(lab, ibm, options, role):
    body = job_body(3, shots=2000, **options)
    quote, job = lab.quote(body), lab.run(body)
    (sent,) = ibm.jobs.values()
    assert sent.payload["params"]["quantum_program"]["semantic_role"] == role
    assert sent.executions == quote["usage"]["shots"]
    assert ibm.charged_seconds == pytest.approx(quote["usage"]["qpu_seconds"], abs=1)
    np.testing.assert_allclose(job["result"]["expectations"], ideal(body), atol=0.15)
    assert ("delay" in sent.program.items[0].circuit.count_ops()) == ("dynamical_decoupling" in options)


def test_least_busy_takes_the_shortest_cheap_queue_and_a_run_stays_where_it_was_quoted(lab, ibm):
    def body_after(queues, run):
        ibm.queue_lengths |= queues
        lab.forget_the_account()
        return job_body(name="ibm:least_busy", fields={"run": run})

    ibm.withdrawn.add("ibm_fez")
    assert lab.quote(body_after({"ibm_quito": 0}, "first"))["device"] == "ibm_quito"
    later = body_after({"ibm_quito": 9, "ibm_manila": 0}, "first")
    assert lab.run(later)["provenance"]["device"] == "ibm_quito"
    assert lab.quote(body_after({}, "second"))["device"] == "ibm_manila"
    ibm.withdrawn.clear()  # Fez runs 30 times as many circuits at once
    assert lab.quote(body_after({"ibm_fez": 50}, "third"))["device"] == "ibm_fez"


def test_a_backward_job_keeps_its_forward_jobs_calibration(lab, ibm, monkeypatch):
    def calibrated_at(**fields):
        body = job_body(name="ibm:ibm_quito", fields={"run": "drift", **fields})
        return lab.run(body)["provenance"]["calibrated_at"]

    before = calibrated_at(stream=1)
    monkeypatch.setitem(ibm.chips["ibm_quito"].properties(), "last_update_date", "2031-01-01T00:00:00Z")
    lab.redis().delete("quanvo:qpu:answer:ibm_quito")
    assert calibrated_at(stream=2).startswith("2031")
    assert calibrated_at(stream=1, gradients=["weights"], expectations=False) == before


def test_waiting_jobs_show_the_queue_and_hold_no_worker(lab, ibm):
    ibm.queue_seconds, ibm.queue_lengths["ibm_manila"] = math.inf, 17
    waiting = lab.submit(job_body())
    assert eventually(lambda: lab.job(waiting)["queue_position"]) == 17
    assert lab.job(waiting)["status"] == "queued"
    assert "queue holds 17 jobs" in _progress(Job.read(lab.job(waiting)))
    ibm.queue_seconds = 0
    assert lab.run(job_body())["status"] == "done"
    ibm.release()
    assert lab.ended(waiting)["status"] == "done"


def test_the_accounts_devices_are_listed_and_others_are_refused(lab, ibm):
    names = {backend["name"] for backend in lab.call("GET", "/v1/backends", key=lab.key).json()["backends"]}
    assert {"ibm:least_busy", "ibm:ibm_fez", "fast:ibm_fez", "aer:ibm_fez"} <= names
    for name in ("ibm:ibm_fes", "aer:ibm_fes"):
        refusal = lab.post(job_body(name=name))
        assert refusal.status == 422
        assert "Did you mean 'ibm_fez'?" in refusal.json()["detail"]


def test_work_that_needs_no_circuit_sends_nothing(lab, ibm):
    job = lab.run(job_body(input_gradient="ideal", fields={"gradients": ["inputs"], "expectations": False}))
    assert np.shape(job["result"]["gradients"]["inputs"]) == (2, 1, 2)
    assert not ibm.jobs
    assert lab.budget() == (0, 0)


@pytest.mark.parametrize("options", [{}, {"resilience_level": 0}])
def test_a_circuit_without_parameters_runs_once_for_each_patch(lab, ibm, options):
    circuit = QuantumCircuit(2)
    circuit.x(0)
    backend = quanvo.Backend(**job_body(**options)["backend"], url=lab.url, api_key=lab.key)
    if options:
        np.testing.assert_allclose(
            quanvo.Estimator(backend).run([(circuit, "IZ")]).result()[0].data.evs, -1, atol=0.2
        )
    else:
        circuit.measure_all()
        for result in quanvo.Sampler(backend).run([circuit] * 5).result():
            assert result.data.meas.get_counts()["01"] > 850


def test_samples_of_more_than_62_qubits_come_back_whole(lab, ibm):
    circuit = QuantumCircuit(70)
    circuit.x([0, 69])
    circuit.measure_all()
    options = {"max_qpu_seconds": 100, "packing": False, "allow_low_fidelity": True}
    backend = quanvo.Backend("ibm:ibm_fez", shots=50, url=lab.url, api_key=lab.key, **options)
    bits = quanvo.Sampler(backend).run([circuit]).result()[0].data.meas.to_bool_array("little")
    assert np.flatnonzero(bits.mean(axis=0) > 0.5).tolist() == [0, 69]


def test_transpiled_circuits_use_the_live_calibration_and_cost_nothing(lab, ibm):
    quote = lab.quote(job_body(fields={"transpiled": True}))
    assert quote["device"] == "ibm_manila"
    assert 0.5 < quote["transpiled"][0]["fidelity"] < 1
    assert not ibm.jobs
