import numpy as np
import pytest

import quanvo
from quanvo_circuits.contract.errors import NotFinite
from tests.conformance import theory

QUANV, HQD, WINDOW = theory.quanv1d(), theory.hqd(), [[0.1, 0.2, 0.3, 0.4]]


@pytest.mark.parametrize(
    ("spec", "patches", "fields", "message"),
    [
        (HQD, [[0.1, 0.2]], {}, "patches: expected windows of 4 pixels.* got 2"),
        (QUANV, [[0.1] * 5], {}, "patches: .* 3 to 4 values, got 5"),
        (HQD, WINDOW[0], {}, r"patches: .*\(patches, patch length\), got shape \(4,\)"),
        (HQD, [*WINDOW, [0.1]], {}, "patches: .*unequal length"),
        (HQD, [["a", "b", "c", "d"]], {}, "patches: .*real numbers"),
        (HQD, [[0.5] * 100_000 + ["x" * 1_000_000]], {}, "patches: .*real numbers"),
        (HQD, [[True, 0, 1, None]], {}, "patches: .*real numbers"),
        (HQD, [[10**400, 0, 0, 0]], {}, "patches: .*beyond a float's range"),
        (HQD, [[0, 0, np.nan, 0]], {}, r"patches: .*nan at \[0, 2\]"),
        (HQD | {"theta": [0, np.inf, 0, 0]}, WINDOW, {}, r"circuit.theta: .*inf at \[1\]"),
        (QUANV | {"lam": QUANV["lam"][:1]}, WINDOW, {}, r"circuit.lam: .*\(2, 2, 2\), got shape \(1, 2, 2\)"),
        (QUANV | {"out_channels": 9}, WINDOW, {}, "circuit.theta: 9 output channels .* 5 filters"),
        (QUANV | {"temperature": 0}, WINDOW, {}, "circuit.temperature: .*greater than 0"),
        (
            QUANV | {"temprature": 2},
            WINDOW,
            {},
            "circuit.temprature: unknown field. Did you mean 'temperature'",
        ),
        ({"theta": [0.1] * 4}, WINDOW, {}, "circuit.kind: this field is required"),
        (HQD | {"theta": np.ones((9, 9, 9, 9)).tolist()}, WINDOW, {}, r"^circuit.theta: .{,200}$"),
        ({"kind": "qcnn"}, WINDOW, {}, "circuit.kind: .*qcnn.*quanv1d"),
        (theory.quanv1d(wires=17), WINDOW, {}, "17 qubits"),
        (HQD, WINDOW, {"gradients": ["bias"]}, r"gradients\[0\]: .*'weights' or 'inputs', got 'bias'"),
        (HQD, WINDOW, {"gradients": ["inputs"], "cotangent": [[1, 1]]}, r"cotangent: .*\(1, 1\), got shape"),
    ],
)
def test_a_bad_job_names_its_cause(spec, patches, fields, message):
    with pytest.raises(quanvo.InvalidRequest, match=message):
        quanvo.Backend("aer").run(spec, patches, **fields)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("qulacs", {}, "backend.name: unknown backend 'qulacs'"),
        ("aer", {"shot": 10}, "backend.shot: unknown field. Did you mean 'shots'"),
        ("aer", {"shots": True}, "backend.shots: expected a number.*got True"),
        ("aer", {"noise": "bit_flip"}, "backend.noise: expected a list, got 'bit_flip'"),
        ("aer", {"shots": 0}, "backend.shots: .*greater than or equal to 1, got 0"),
        ("aer", {"noise": {"channel": "bit_flip", "p": 1.5}}, r"backend.noise\[0\].p: .*got 1.5"),
        ("aer", {"noise": {"channel": "readout", "p": 0.1, "at": "gates"}}, "touches no gate"),
    ],
)
def test_a_bad_option_names_its_cause(name, options, message):
    with pytest.raises(quanvo.InvalidRequest, match=message):
        quanvo.Backend(name, **options)


@pytest.mark.parametrize(
    ("name", "options", "pixels", "message"),
    [
        ("aer:fake_manilla", {}, 4, "unknown device 'fake_manilla'. Did you mean 'fake_manila'"),
        ("aer:fake_manila", {}, 9, "no 9 working qubits"),
        ("aer", {}, 25, "25 qubits are more than the 24"),
        (
            "aer",
            {"noise": {"channel": "bit_flip", "p": 0.1, "at": "gates"}},
            16,
            "16 qubits are more than the 12",
        ),
    ],
)
def test_the_service_refuses_in_the_same_words(name, options, pixels, message, service_url):
    messages = []
    for url in (None, service_url):
        with pytest.raises(quanvo.InvalidRequest, match=message) as refusal:
            quanvo.Backend(name, url=url, **options).run(theory.hqd(pixels), theory.patches(1, pixels))
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]


HUGE_OBSERVABLE = {"kind": "custom", "qubits": 1, "gates": [], "observables": [{"Z": 1e100}]}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("spec", "patches", "fields"),
    [
        (QUANV | {"theta": np.full((2, 2, 2), 1e308)}, WINDOW, {}),
        (QUANV | {"temperature": 1e-300}, [[0.0] * 4], {"gradients": ["inputs"], "cotangent": [[1e99] * 3]}),
        (HQD | {"theta": [1.5]}, [[0.0]] * 3, {"gradients": ["weights"], "cotangent": [[1e308]] * 3}),
        (HUGE_OBSERVABLE, np.zeros((1, 0), np.float32), {}),
    ],
)
def test_a_result_that_would_overflow_is_refused(spec, patches, fields, backend, plan):
    with pytest.raises(NotFinite, match="finite"):
        backend(plan=plan).run(spec, patches, **fields)
