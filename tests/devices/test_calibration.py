import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from qiskit.quantum_info import SuperOp
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_aer.noise.device import basic_device_gate_errors
from qiskit_ibm_runtime import fake_provider

from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.devices import Device, device_named, fake_device_names
from quanvo_circuits.devices.noise import native_error
from quanvo_circuits.running.execution import execute
from quanvo_circuits.running.qpu import QpuPlan
from tests.devices.jobs import hqd, ibm_json, quanv1d, quote, request

LINE = {(0, 1): 0.01, (1, 2): 0.02, (2, 3): 1, (3, 4): 0.03, (4, 5): 0.001}
TOY = Device.from_ibm(*ibm_json(LINE, [(0.01, 0.05)] * 6, faulty=[5]))


def test_every_fake_device_loads_and_can_be_drawn():
    classes = vars(fake_provider).values()
    assert fake_device_names() == sorted(filter(None, {getattr(c, "backend_name", None) for c in classes}))
    for name in fake_device_names():
        device = device_named(name)
        assert len(set(device.coordinates)) > 0.7 * device.num_qubits
        assert np.isfinite(device.coordinates).all()
        assert set(device.couplers) <= set(device.edges)


def test_a_device_loads_without_importing_qiskit():
    script = (
        "import sys, quanvo_circuits.devices as d; d.device_named('fake_fez'); print('qiskit' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_a_live_backend_gives_the_same_device_as_its_files():
    backend = fake_provider.FakeManilaV2()
    device = Device.from_ibm(backend.configuration().to_dict(), backend.properties().to_dict())
    assert device == device_named("fake_manila") == Device.from_snapshot(device.snapshot())


def test_a_stored_snapshot_still_opens():
    assert Device.from_snapshot(Path(__file__).with_name("snapshot-1.json").read_bytes()) == TOY


@pytest.mark.parametrize("backend", [fake_provider.FakeManilaV2, fake_provider.FakeLondonV2])
def test_simulated_values_equal_aers_own_model_of_the_device(backend):
    backend, job = backend(), hqd(4, patches=1)
    options = {"name": f"aer:{backend.name}", "mitigation": "readout"}
    pub = QpuPlan(hqd(4, patches=1, name="ibm:x", shots=1), device_named(backend.name)).pubs[0]
    circuit, (observable,), values = pub.for_estimator()
    circuit = circuit.assign_parameters(values[0, 0])
    circuit.save_expectation_value(observable / 4, circuit.qubits)
    aer = AerSimulator(method="density_matrix", noise_model=NoiseModel.from_backend(backend))
    expected = aer.run(circuit).result().data()["expectation_value"]
    assert execute(hqd(4, patches=1, **options)).result.expectations == pytest.approx(expected, abs=1e-7)
    assert abs(execute(job).result.expectations - expected) > 1e-4


def test_gate_noise_equals_aers_where_relaxation_outweighs_the_measured_error():
    device, target = device_named("fake_lagos"), fake_provider.FakeLagosV2().target
    for name, qubits, error in basic_device_gate_errors(target=target):
        if name == "sx" or (name == "cx" and 1 in qubits):
            ours = native_error(device, device.gate[name, qubits], ())
            np.testing.assert_allclose(SuperOp(ours).data, SuperOp(error).data, atol=1e-7)


@pytest.mark.parametrize("provider", ["aer", "fast"])
def test_readout_error_is_asymmetric(provider):
    circuit = {"kind": "custom", "qubits": 1, "gates": [{"name": "ry", "qubits": [0], "params": ["x[0]"]}]}
    result = execute(request(circuit, [[0], [np.pi]], name=f"{provider}:ibm_toy"), TOY).result
    assert result.expectations[:, 0] == pytest.approx([1 - 2 * 0.01, -1 + 2 * 0.05])


def test_faulty_qubits_and_couplers_are_left_out():
    regions = execute(hqd(2, name="fast:ibm_toy", shots=10), TOY).result.provenance["regions"]
    assert [sorted(region) for region in regions] == [[0, 1], [3, 4]]
    with pytest.raises(InvalidRequest, match="no 4 working qubits"):
        quote(hqd(4, name="fast:ibm_toy"), TOY)


@pytest.mark.parametrize(
    ("qubits", "message"),
    [
        ([0, 6], "has qubits 0 to 5, got 6"),
        ([4, 5], "qubit 5 of ibm_toy is faulty"),
        ([0], "needs 2 qubits, got 1"),
        ([0, 2], "Name qubits that are coupled"),
        ([2, 3], "Name qubits that are coupled"),
        ([1, 1], "named twice"),
    ],
)
def test_an_unusable_region_is_refused(qubits, message):
    with pytest.raises(InvalidRequest, match=message):
        quote(hqd(2, name="aer:ibm_toy", qubits=qubits), TOY)


def test_a_live_device_is_known_only_where_its_calibration_is_given():
    provenance = execute(quanv1d(1, name="fast:ibm_toy"), TOY).result.provenance
    with pytest.raises(InvalidRequest, match="only the service can look up 'ibm_toy'"):
        quote(quanv1d(1, name="fast:ibm_toy"))
    assert (provenance["device"], provenance["calibrated_at"]) == ("ibm_toy", "2026-01-02T08:04:05+00:00")
    assert "qiskit" in provenance["versions"]
    with pytest.raises(InvalidRequest, match="Did you mean 'fake_fez'"):
        quote(quanv1d(1, name="fast:fake_fezz"))
