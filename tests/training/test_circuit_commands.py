"""The command line shows a model's circuits, and takes noise models and targets."""

import pytest
from qiskit import qasm3
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer.noise import NoiseModel, pauli_error

import quanvo
from quanvo.cli.options import backend_arguments


@pytest.fixture
def run(data, quick, tmp_path):
    return quanvo.train(data, tmp_path / "run", **quick | {"dim": 2, "kernel_size": 3, "report": True}).folder


def test_the_command_and_the_report_give_the_transpiled_circuits(command, run, tmp_path):
    table = command(f"circuits {run} --backend fast:fake_manila --draw --out {tmp_path}/shown").output
    written = sorted((tmp_path / "shown").glob("*.qasm"))

    assert "estimated fidelity" in table and "√X" in table
    assert f" {qasm3.load(str(written[0])).depth()} " in table
    assert all(path.with_suffix(".svg").exists() for path in written)
    assert "best region of fake_fez" in (run / "report.html").read_text()
    command(f"evaluate {run} --backend fast:fake_manila --cases 2")
    assert "best region of fake_manila" in (run / "report.html").read_text()


def test_a_noise_model_and_a_target_are_read_from_files(command, run, tmp_path):
    model = NoiseModel(["u", "cx"])
    model.add_all_qubit_quantum_error(pauli_error([("X", 0.1), ("I", 0.9)]), "u")
    noisy, own = (
        quanvo.Backend(noise=model).options,
        quanvo.Backend(target=GenericBackendV2(5, seed=0)).options,
    )
    (tmp_path / "model.json").write_text(noisy.noise[0].model_dump_json())
    (tmp_path / "chip.json").write_text(own.target.model_dump_json())

    assert (
        quanvo.Backend(**backend_arguments({"noise": [f"{tmp_path}/model.json"]})).options.noise
        == noisy.noise
    )
    assert "on 2 cases" in command(f"evaluate {run} --noise {tmp_path}/model.json --cases 2").output
    assert "on 2 cases" in command(f"evaluate {run} --target {tmp_path}/chip.json --cases 2").output
    assert "best region of generic_backend_5q" in (run / "report.html").read_text()
    assert "cannot read a target" in command(f"evaluate {run} --target {tmp_path}/none.json", 1).output


def test_channels_take_times_and_gates():
    given = {"noise": ["thermal_relaxation:1e-4:8e-5:5e-8:gates,readout:0.1", "depolarizing:0.01:cx+cz"]}
    expected = [
        {"channel": "thermal_relaxation", "t1": 1e-4, "t2": 8e-5, "duration": 5e-8, "at": "gates"},
        {"channel": "readout", "p": 0.1},
        {"channel": "depolarizing", "p": 0.01, "gates": ["cx", "cz"]},
    ]
    assert (
        quanvo.Backend(**backend_arguments(given)).options.noise
        == quanvo.Backend(noise=expected).options.noise
    )
