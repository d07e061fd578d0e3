import numpy as np
import pytest

from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.request import Request
from quanvo_circuits.running.execution import execute
from tests.devices.jobs import hqd, quanv1d, quote, request, rms

GRADIENTS = {"gradients": ["weights", "inputs"]}
DAMPING = {"channel": "amplitude_damping", "p": 0.2}
READOUT = {"channel": "readout", "p": 0.1}


def assert_equal(job, expected):
    result, expected = execute(job).result, execute(expected).result
    np.testing.assert_allclose(result.expectations, expected.expectations, atol=1e-7)
    for name, gradient in expected.gradients.items():
        np.testing.assert_allclose(result.gradients[name], gradient, atol=1e-7)


@pytest.mark.parametrize("name", ["fast", "aer"])
@pytest.mark.parametrize(("job", "plan"), [(quanv1d, "shared"), (quanv1d, "literal"), (hqd, "shared")])
def test_mitigation_undoes_noise_at_the_end_in_values_and_gradients(name, job, plan):
    noisy = {"name": name, "plan": plan, "noise": [DAMPING, READOUT], "job": GRADIENTS}
    assert_equal(job(2, mitigation="response", **noisy), job(2, job=GRADIENTS))
    assert_equal(job(2, mitigation="readout", **noisy), job(2, noise=DAMPING, job=GRADIENTS))


def test_readout_mitigation_corrects_products_of_qubits_in_every_region():
    gates = [{"name": "ry", "qubits": [qubit], "params": [f"x[{qubit}]"]} for qubit in range(3)]
    circuit = {"kind": "custom", "qubits": 3, "gates": gates, "observables": ["ZZZ", {"XIZ": 2, "III": 1}]}
    patches = np.random.default_rng(0).normal(size=(20, 3))
    ideal = execute(request(circuit, patches)).result.expectations

    def error(**options):
        job = request(circuit, patches, name="fast:fake_guadalupe", shots=10**6, **options)
        return rms(execute(job).result.expectations - ideal)

    assert error(mitigation="readout") < 0.003 < 0.03 < error()


def test_the_response_fit_restores_the_moments_on_a_packed_chip_without_shrinking_them():
    ideal, raw, mitigated = (
        execute(quanv1d(4, 400, **options)).result.moments
        for options in [{}]
        + [{"name": "fast:fake_fez", "shots": 10_000, "mitigation": m} for m in ("none", "response")]
    )
    assert rms(mitigated - ideal) < rms(raw - ideal) / 3
    assert rms((mitigated - ideal)[:, 1]) < rms((raw - ideal)[:, 1])
    signal = ideal - ideal.mean(axis=0)
    assert (signal * mitigated).sum(axis=(0, 2)) / (signal**2).sum(axis=(0, 2)) == pytest.approx(1, abs=0.03)


def test_the_response_fit_corrects_gradients_under_gate_noise():
    noisy = {"noise": {"channel": "depolarizing", "p": 0.02, "at": "gates"}}
    ideal, raw, mitigated = (
        execute(quanv1d(3, job=GRADIENTS, **options)).result.gradients["inputs"]
        for options in ({}, noisy, noisy | {"mitigation": "response"})
    )
    assert rms(mitigated - ideal) < rms(raw - ideal) / 3


@pytest.mark.parametrize("options", [{"mitigation": "readout"}, {"mitigation": "response", "probes": 3}])
def test_standard_errors_include_the_correction(options):
    noisy = {"shots": 4000, "noise": {"channel": "readout", "p": 0.2}}
    results = [execute(hqd(2, job={"stream": stream}, **noisy, **options)).result for stream in range(400)]
    spread = np.std([result.expectations for result in results], axis=0)
    assert spread == pytest.approx(np.mean([result.std_errors for result in results], axis=0), rel=0.12)


def test_probes_count_in_the_quote():
    assert quote(quanv1d(2, 5, shots=1000, mitigation="response", probes=7)).circuits == 2 * (5 + 7)
    later = quanv1d(2, name="ibm:fake_fez", shots=1000, mitigation="response", job={"first_patch": 100})
    assert quote(later).circuits == 2 * (1 + 16)


def test_probes_that_show_no_slope_do_not_blow_the_result_up():
    circuit = {"kind": "hqd", "theta": [np.pi / 2 - 1e-3, 0.3]}
    noisy = {"shots": 1000, "noise": READOUT, "mitigation": "response"}
    for stream in range(20):
        job = request(circuit, np.zeros((1, 2)), job=GRADIENTS | {"stream": stream}, **noisy)
        assert -0.5 < execute(job).result.gradients["theta"][0, 0, 0] < -0.2  # −0.35 without noise


def test_a_circuit_that_is_undefined_on_the_usual_probes_is_still_corrected():
    gates = [{"name": "ry", "qubits": [0], "params": ["sqrt(x[0])"]}]
    circuit = {"kind": "custom", "qubits": 1, "gates": gates}
    assert_equal(request(circuit, [[2.0]], noise=DAMPING, mitigation="response"), request(circuit, [[2.0]]))


def test_what_cannot_be_corrected_is_refused():
    with pytest.raises(InvalidRequest, match="no signal to restore"):
        quote(hqd(2, noise={"channel": "readout", "p": 0.5}, mitigation="readout"))
    circuit = {"kind": "custom", "qubits": 1, "gates": []}
    with pytest.raises(InvalidRequest, match="single shots cannot be corrected"):
        quote(request(circuit, [[]], shots=1, mitigation="readout", job={"samples": True}))


@pytest.mark.parametrize("mitigation", ["readout", "response"])
@pytest.mark.parametrize("plan", ["shared", "literal"])
def test_exact_corrected_gradients_on_a_device_equal_those_of_shifted_circuits(mitigation, plan):
    options = {"mitigation": mitigation, "plan": plan, "job": GRADIENTS}
    assert_equal(*(quanv1d(2, name=f"{name}:fake_guadalupe", **options) for name in ("fast", "aer")))


def test_the_response_fit_corrects_a_circuit_whose_inputs_are_pixels():
    gates = [{"name": "ry", "qubits": [0], "params": ["x[0]*0.01232"]}]
    backend = {
        "shots": 10_000,
        "noise": {"channel": "depolarizing", "p": 0.3},
        "mitigation": "response",
        "seed": 0,
    }
    job = {
        "circuit": {"kind": "custom", "qubits": 1, "gates": gates, "observables": ["Z"]},
        "patches": [[0], [128], [255]],
        "backend": backend,
    }
    np.testing.assert_allclose(execute(Request.parse(job)).result.expectations[:, 0], [1, 0, -1], atol=0.05)
