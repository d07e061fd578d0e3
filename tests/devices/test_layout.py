import re

import numpy as np
import pytest
from qiskit_ibm_runtime import fake_provider
from qiskit_ibm_runtime.utils.utils import is_isa_circuit

from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.devices import Device, device_named
from quanvo_circuits.running.execution import execute
from quanvo_circuits.running.qpu import QpuPlan
from tests.devices.jobs import hqd, ibm_json, quanv1d, quote, request

GRADIENTS = {"gradients": ["weights", "inputs"]}


def noiseless(edges):
    return Device.from_ibm(*ibm_json(dict.fromkeys(edges, 0), [(0, 0)] * (np.max(edges) + 1)))


LINE = noiseless([(qubit, qubit + 1) for qubit in range(7)])
HEAVY_HEX = noiseless(device_named("fake_guadalupe").edges)
SQUARE = noiseless(device_named("fake_miami").edges)


def assert_same_as_without_a_device(make, device, **options):
    expected = execute(make()).result
    result = execute(make(name="fast:ibm_toy", **options), device).result
    np.testing.assert_allclose(result.expectations, expected.expectations, atol=1e-9)
    for name, gradient in expected.gradients.items():
        np.testing.assert_allclose(result.gradients[name], gradient, atol=1e-9)


@pytest.mark.parametrize("device", [LINE, HEAVY_HEX, SQUARE], ids=["line", "heavy-hex", "square"])
@pytest.mark.parametrize(("wires", "length"), [(1, 1), (2, 3), (3, 8), (4, 9), (5, 27), (6, 48)])
def test_every_layout_of_the_encoding_gives_the_same_values_and_gradients(device, wires, length):
    patches = np.random.default_rng(0).normal(size=(3, length)) * [[1], [0], [1e4]]
    assert_same_as_without_a_device(lambda **o: quanv1d(wires, patches, job=GRADIENTS, **o), device)


@pytest.mark.parametrize("qubits", [[3, 0, 2, 1], [1, 4, 7, 10], [0, 1, 2, 3, 4, 5, 7]])
@pytest.mark.parametrize("job", [quanv1d, hqd])
def test_the_shift_rule_holds_on_any_named_region(job, qubits):
    # Mitigation makes `fast` run the shifted circuits.
    options = {"qubits": qubits, "plan": "literal", "mitigation": "readout"}
    assert_same_as_without_a_device(lambda **o: job(4, job=GRADIENTS, **o), HEAVY_HEX, **options)


@pytest.mark.parametrize("seed", range(4))
def test_routing_leaves_a_custom_circuit_unchanged(seed):
    random, gates = np.random.default_rng(seed), []
    for index, (name, width) in enumerate([("ry", 1), ("crx", 2), ("swap", 2), ("rzz", 2), ("ccx", 3)] * 2):
        params = [] if name in ("swap", "ccx") else [f"x[{index % 3}]"]
        gates.append({"name": name, "qubits": random.permutation(4)[:width].tolist(), "params": params})
    spread = [{"name": "ry", "qubits": [qubit], "params": [1.0 + qubit]} for qubit in range(5)]
    circuit = {"kind": "custom", "qubits": 5, "gates": spread + gates, "observables": ["ZIIXZ", "XYZII"]}
    patches, job = random.normal(size=(2, 3)), {"gradients": ["inputs"]}
    assert_same_as_without_a_device(
        lambda **o: request(circuit, patches, job=job, **{"name": "aer"} | o), HEAVY_HEX
    )


@pytest.mark.parametrize(("wires", "gates"), [(4, 13), (5, 32), (6, 71)])
def test_the_encoding_needs_no_swap_on_heavy_hex(wires, gates):
    plan = QpuPlan(quanv1d(wires, name="ibm:x", shots=1, packing=False), device_named("fake_fez"))
    assert [pub.for_sampler()[0].count_ops()["cz"] for pub in plan.pubs] == [gates, gates]


@pytest.mark.parametrize(
    "backend", ["FakeSherbrooke", "FakeCairoV2", "FakeCambridgeV2", "FakeFractionalBackend"]
)
def test_packed_circuits_use_only_the_devices_own_gates(backend):
    backend = getattr(fake_provider, backend)()
    circuit, _ = QpuPlan(quanv1d(4, name="ibm:x", shots=1), device_named(backend.name)).pubs[0].for_sampler()
    assert is_isa_circuit(circuit, backend.target) == ""
    assert not {"rx", "rzz"} & set(circuit.count_ops())


@pytest.mark.parametrize("wires", [8, 12])
def test_a_patch_without_signal_is_refused_with_a_size_that_works(wires):
    with pytest.raises(InvalidRequest, match=r"no signal on fake_fez.*128 or less \(7 qubits\)"):
        quote(quanv1d(wires, name="ibm:fake_fez", shots=100))
    assert quote(quanv1d(7, name="ibm:fake_fez", shots=100)).circuits == 2


def test_a_window_without_signal_is_refused_with_a_size_that_works():
    with pytest.raises(InvalidRequest, match="no signal") as refusal:
        quote(hqd(25, name="ibm:fake_toronto", shots=100))
    side = int(re.search(r"(\d)×", str(refusal.value))[1])
    assert quote(hqd(side**2, name="ibm:fake_toronto", shots=100)).circuits


def test_a_custom_circuit_without_signal_is_refused_with_a_length_that_works():
    def job(count):
        gates = [{"name": "crx", "qubits": [n % 2, 1 - n % 2], "params": ["x[0]"]} for n in range(count)]
        return request(
            {"kind": "custom", "qubits": 2, "gates": gates}, [[1.0]], name="ibm:fake_lima", shots=1
        )

    with pytest.raises(InvalidRequest, match="no signal") as refusal:
        quote(job(400))
    assert quote(job(4 * int(re.search(r"(\d+)% of its gates", str(refusal.value))[1]))).circuits


def test_settings_with_different_light_cones_share_a_region_in_values_and_gradients():
    gates = [{"name": "ry", "qubits": [qubit], "params": ["x[0]"]} for qubit in range(6)]
    gates += [{"name": "cx", "qubits": pair} for pair in ([0, 1], [2, 3], [3, 4], [4, 5])]
    circuit = {"kind": "custom", "qubits": 6, "gates": gates, "observables": ["IIIIZZ", "ZIIIIX"]}
    job = request(
        circuit, [[1.0], [1 - 1e-4], [1 + 1e-4]], name="fast:fake_fez", job={"gradients": ["inputs"]}
    )
    result = execute(job).result
    slopes = (result.expectations[2] - result.expectations[1]) / 2e-4
    assert result.gradients["inputs"][0, :, 0] == pytest.approx(slopes, abs=1e-6)


def test_a_user_can_insist():
    assert quote(quanv1d(8, 1, name="ibm:fake_fez", shots=100, allow_low_fidelity=True)).circuits == 2


def test_gate_noise_without_a_gate_is_refused():
    circuit = {"kind": "custom", "qubits": 1, "gates": []}
    with pytest.raises(InvalidRequest, match="touches no gate"):
        quote(request(circuit, [[]], name="aer", noise={"channel": "bit_flip", "p": 0.1, "at": "gates"}))


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"spacing": 1}, "spacing"),
        ({"allow_low_fidelity": True}, "allow_low_fidelity"),
        ({"name": "fast:fake_fez", "packing": True, "qubits": [1, 2]}, "packing"),
        ({"name": "fast:fake_fez", "shots": 1, "packing": False, "spacing": 1}, "spacing"),
        ({"name": "aer:fake_fez", "twirling": True}, "twirling"),
        ({"name": "aer:fake_fez", "mode": "batch"}, "mode"),
        ({"probes": 8}, "probes"),
        ({"spsa_directions": 2}, "spsa_directions"),
        ({"name": "ibm:ibm_fez"}, "shots"),
        ({"name": "ibm:least_busy", "shots": 1, "qubits": [0]}, "qubits"),
        ({"name": "ibm:ibm_fez", "shots": 1, "resilience_level": 1, "mitigation": "readout"}, "mitigation"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(options, field):
    with pytest.raises(InvalidRequest) as refusal:
        quanv1d(1, **options)
    assert refusal.value.field == f"backend.{field}"
