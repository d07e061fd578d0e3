"""Custom circuits as they are written by hand."""

import copy
import json
import subprocess
import sys

import numpy as np
import pytest
import urllib3
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import quanvo
from quanvo_circuits.contract.custom_spec import GATES, MAX_GATES
from quanvo_circuits.contract.result import merge
from quanvo_circuits.request import Request
from quanvo_circuits.running.execution import execute
from quanvo_circuits.running.sizing import Sizing
from tests.programs.statevector import STANDARD


def gate(name, qubits, *params):
    return {"name": name, "qubits": qubits, "params": list(params)}


def circuit(qubits, *gates, **fields):
    return {"kind": "custom", "qubits": qubits, "gates": list(gates), **fields}


PAIR = circuit(2, gate("ry", [0], "2*x[0]"), gate("cry", [0, 1], "w[0]"), weights=[0.7])


def test_a_hand_written_job_runs_over_rest(service_url):
    job = {"circuit": PAIR | {"observables": ["IZ", {"ZI": 2, "II": 1}]}, "patches": [[0.4]]}
    job["gradients"] = ["weights"]
    reply = urllib3.request("POST", f"{service_url}/v1/jobs?wait=60", json=job, timeout=90)
    result, on = reply.json()["result"], np.sin(0.4) ** 2
    assert_allclose(result["expectations"], [[np.cos(0.8), 2 * (1 - on + on * np.cos(0.7)) + 1]])
    assert_allclose(result["gradients"]["weights"], [[[0], [-2 * on * np.sin(0.7)]]], atol=1e-12)


def test_every_standard_gate_is_accepted_with_qiskits_arity():
    assert {name: (gate.num_qubits, len(gate.params)) for name, gate in STANDARD.items()} == GATES


def test_reading_a_job_imports_neither_qiskit_nor_numba():
    code = (
        "import sys; from quanvo_circuits.request import Request;"
        f"Request.parse({{'circuit': {PAIR}, 'patches': [[0]]}});"
        "sys.exit('qiskit' in sys.modules or 'numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("observables", "settings"),
    [
        (["ZI", "IZ", "ZZ"], 1),
        (["XI", "IZ", {"XZ": 1, "II": 2}], 1),
        (["ZZ", "XI", "IX", {"YY": 1, "IZ": 1}], 3),
    ],
)
def test_observables_that_commute_on_each_qubit_share_a_circuit(observables, settings):
    assert quanvo.Backend().quote(PAIR | {"observables": observables}, [[0.0]]).circuits == settings


def test_gates_outside_the_light_cone_are_not_shifted():
    turns = [gate("ry", [qubit % 3], f"w[{qubit}]") for qubit in range(6)]
    chain = circuit(3, *turns[:3], gate("cx", [0, 1]), *turns[3:], weights=[0.3] * 6, observables=["IIZ"])
    backend = quanvo.Backend("aer")
    result = backend.run(chain, [[]], gradients=["weights"])
    assert backend.usage.circuits == 1 + 2 * 3
    assert (result.gradients["weights"][0, 0] != 0).tolist() == [True, True, False, True, False, False]


@pytest.mark.parametrize("name", ["fast", "aer"])
def test_spsa_costs_two_circuits_a_direction_and_averages_to_the_gradient(name):
    job = {"circuit": PAIR, "patches": [[0.9]], "gradients": ["weights"], "expectations": False}
    backend = quanvo.Backend(name, weight_gradient="spsa", spsa_directions=400, seed=0)
    exact = quanvo.Backend().run(**job).gradients["weights"]
    assert_allclose(backend.run(**job).gradients["weights"], exact, atol=0.06)
    assert backend.usage.circuits == 800


@pytest.mark.parametrize("name", ["fast", "aer"])
@pytest.mark.parametrize("shots", [None, 20_000])
def test_readout_error_scales_each_measured_qubit_in_any_basis(name, shots):
    bell = circuit(2, gate("h", [0]), gate("cx", [0, 1]), observables=["XX", {"YY": 1, "ZZ": 3, "II": 1}])
    backend = quanvo.Backend(name, shots=shots, seed=0, noise={"channel": "readout", "p": 0.1})
    result = backend.run(bell, [[]])
    assert_allclose(result.expectations, [[0.64, 2 * 0.64 + 1]], atol=0.07 if shots else 1e-9)
    errors = np.sqrt((1 - 0.64**2) * np.array([[1, 10]]) / shots) if shots else 0
    assert_allclose(result.std_errors, errors, rtol=0.05)


@pytest.mark.parametrize("name", ["fast", "aer"])
def test_samples_are_joint_outcomes_that_do_not_depend_on_the_split(name):
    entangled = circuit(4, gate("ry", [3], "x[0]"), gate("cx", [3, 0]), gate("x", [1]), measure=[3, 1, 0])
    job = {"circuit": entangled, "patches": [[1.5]] * 4, "samples": True}
    request = Request.parse(job | {"backend": {"name": name, "shots": 64, "seed": 1}})
    whole = execute(request).result
    assert set(whole.samples.flat) == {0b010, 0b111}
    assert len({row.tobytes() for row in whole.samples}) == 4
    assert_allclose(whole.expectations[:, 0], 1 - 2 * (whole.samples & 1).mean(1), atol=1e-12)
    parts = merge([execute(part) for part in Sizing(request).split(seconds=1e-12)], summed=False)
    assert (parts.result.samples == whole.samples).all()


@pytest.mark.parametrize("name", ["fast:fake_fez", "aer:fake_fez"])
def test_on_a_device_the_quote_is_what_runs_and_the_values_stay_near(name):
    job = {
        "circuit": PAIR | {"observables": ["ZI", "IX"]},
        "patches": [[0.4], [1.1]],
        "gradients": ["weights"],
    }
    backend, exact = quanvo.Backend(name, shots=4000, seed=0), quanvo.Backend().run(**job)
    quoted, result = backend.quote(**job), backend.run(**job)
    assert (quoted.circuits, quoted.shots) == (backend.usage.circuits, backend.usage.shots)
    assert_allclose(result.expectations, exact.expectations, atol=0.12)
    assert_allclose(result.gradients["weights"], exact.gradients["weights"], atol=0.12)


def test_regions_suit_the_light_cone_of_every_setting():
    gates = [gate("h", [1]), gate("cx", [1, 2]), gate("cx", [2, 3]), gate("cx", [3, 1])]
    backend = quanvo.Backend("fast:fake_fez", shots=2000, seed=0)
    result = backend.run(circuit(7, *gates, observables=["ZZZIIIZ", "IIIZZIX"]), [[]] * 30)
    assert_allclose(result.expectations.mean(0), [1, 0], atol=0.15)


def test_a_wide_term_under_uneven_readout_error_is_refused_and_not_expanded():
    backend = quanvo.Backend(noise={"channel": "amplitude_damping", "p": 0.1})
    with pytest.raises(quanvo.InvalidRequest, match="makes 1,099,511,627,776 terms"):
        backend.quote(circuit(40, observables=["Z" * 40]), [[]])


def every_basis(qubits, count):
    return [np.base_repr(at, 3).zfill(qubits).translate(str.maketrans("012", "XYZ")) for at in range(count)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gates": [gate("cnot", [0, 1])]}, r"circuit.gates\[0\].name: 'cnot' is not a gate"),
        ({"gates": [gate("reset", [0])]}, "'reset' is not a gate"),
        ({"gates": [gate("cx", [0, 0])]}, "expected different qubits from 0 to 1"),
        ({"gates": [gate("h", [2])]}, "expected different qubits from 0 to 1"),
        ({"gates": [gate("ry", [0])]}, "params: ry takes 1, got 0"),
        ({"gates": [gate("ry", [0], "x[0]^2")]}, r"cannot read 'x\[0\]\^2'"),
        ({"gates": [gate("ry", [0], "print(1)")]}, "cannot read"),
        ({"gates": [gate("ry", [0], "9**9**9**9")]}, "not a finite number"),
        ({"gates": [gate("ry", [0], "-" * 900 + "1")]}, "nested more than"),
        ({"gates": [gate("ry", [0], "log(x[0] - 1)")]}, "no finite value for patch 0"),
        ({"gates": [gate("ry", [0], "w[1]")]}, r"the gates use w\[1\], got 1 weights"),
        ({"gates": [gate("ry", [0], "x[1]")]}, "takes patches of 2 values, got 1"),
        ({"gates": [gate("h", [0])] * (MAX_GATES + 1)}, "at most 20000"),
        ({"observables": ["Z"]}, r"observables\[0\]: expected one of I, X, Y and Z for each of 2"),
        ({"qubits": 6, "observables": every_basis(6, 300)}, "more than 256 measurement settings"),
        ({"qubits": 6, "gates": PAIR["gates"] * 900, "observables": every_basis(6, 99)}, "limit of 150,000"),
    ],
)
def test_a_wrong_circuit_is_refused_with_its_cause(change, message):
    with pytest.raises(quanvo.InvalidRequest, match=message):
        quanvo.Backend().run(PAIR | change, [[0.4]])


def test_samples_need_shots_and_a_custom_circuit():
    with pytest.raises(quanvo.InvalidRequest, match="Give the backend shots"):
        quanvo.Backend().run(PAIR, [[0.4]], samples=True)
    with pytest.raises(quanvo.InvalidRequest, match="Use a custom circuit"):
        quanvo.Backend(shots=8).run({"kind": "hqd", "theta": [0]}, [[0.4]], samples=True)


TOKENS = [
    "x[0]",
    "w[0]",
    "x[",
    "]",
    "(",
    ")",
    "**",
    "*",
    "/",
    "-",
    "+",
    "0",
    "1e308",
    "9" * 400,
    "pi",
    "log",
    ".",
]
EXPRESSIONS = st.lists(st.sampled_from(TOKENS), max_size=7).map("".join)
ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=4)
    | st.sampled_from(list(GATES)),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("IXZ", max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)
FIELDS = ["qubits", "gates", "weights", "observables", "measure", "encoding", "temperature", "inputs"]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    st.tuples(st.sampled_from([*FIELDS, "gate.name", "gate.qubits", "gate.params"]), ANYTHING)
    | st.tuples(st.just("gate.params"), st.tuples(EXPRESSIONS))
)
def test_any_job_is_either_quoted_or_refused_as_invalid(change):
    (field, value), spec = change, copy.deepcopy(PAIR)
    (spec["gates"][1] if "." in field else spec)[field.removeprefix("gate.")] = value
    try:
        request = Request.parse({"circuit": spec, "patches": [[0.4]], "gradients": ["weights"]})
        assert Sizing(request).usage.circuits >= 1
    except quanvo.InvalidRequest as error:
        assert error.field.startswith(("circuit", "patches"))
        assert len(json.dumps(str(error))) < 1000
