"""No option is passed over in silence, and a command does what its Python call does."""

import json

import numpy as np
import pytest
import typer

import quanvo
from quanvo.cli import app
from quanvo.data import ReadOptions
from quanvo.training import Settings
from quanvo_circuits.contract.options import BackendOptions
from tests.training.conftest import waves

# For each setting a value that no default has. A new setting needs one here.
UNUSUAL = {
    **{"model": "resnet18", "recipe": "paper", "preset": "ECG200", "dim": 6, "depth": 2, "embed_kernel": 5},
    **{"embed_stride": 3, "kernel_size": 2, "groups": 2, "every": 3, "unit": "step", "epochs": 3},
    **{"max_steps": 1, "batch_size": 7, "optimizer": "sgd", "learning_rate": 0.123, "angle_rate": 0.77},
    **{"momentum": 0.5, "weight_decay": 0.5, "schedule": "plateau", "decay": 0.5, "milestones": (1,)},
    **{"keep": "best", "class_weights": True, "label_smoothing": 0.3, "augment": False, "training_shots": 7},
    **{"refit_cases": 5, "last_layers": 1, "freeze_quantum": True, "resplit": True, "test_share": 0.4},
    **{"validation": 0.3, "test_on_copies": True, "test_cases": 3, "seed": 1},
    **{
        "case_qpu_seconds": 0.09,
        "circuits": (3, 2, 2, 40, 5, 40),
        "freeze_gains": "first",
        "layer_shots": 77,
    },
    **{
        "device_training": "scratch",
        "measured_cases": 9,
        "measured_epochs": 3,
        "default_mitigation": "readout",
    },
}
FOR_LATER = {"layer_shots", "default_mitigation"}  # they take effect when the model runs on a device


@pytest.mark.parametrize("case", ["plain", "classical", "regression", "fine-tuning", "sampled", "narrow"])
def test_every_setting_has_an_effect_or_is_refused(case, write_data, tmp_path, quick):
    labels = ["a", "a", "b"] * 8
    x, y = waves(labels), np.linspace(0.1, 3, 24) if case == "regression" else labels
    data, test = write_data("train", y, x), write_data("test", y[:9], [*x[:2], *waves(labels[:7], seed=1)])
    base = quick | {"test": test} | ({"model": "fcn"} if case == "classical" else {})
    if case == "narrow":
        base |= {"recipe": "narrow", "dim": None, "depth": None, "case_qpu_seconds": 0.08}
    if case == "fine-tuning":
        base["init"] = quanvo.train(data, tmp_path / "first", **base).folder

    def result(name, **change):
        backend = quanvo.Backend(shots=20 if case == "sampled" else None, seed=0)
        run = quanvo.train(data, tmp_path / name, backend=backend, **base | change)
        return run.metrics | {"seconds": 0} | run.model.settings.model_dump(include=FOR_LATER)

    usual, idle = result("usual"), []
    unusual = UNUSUAL | {"class_weights": case != "narrow"}  # which weighs so few cases by default
    for name in Settings.model_fields:
        try:
            idle += [name] if result(name, **{name: unusual[name]}) == usual else []
        except quanvo.InvalidRequest:
            continue
    assert not idle


def test_a_test_file_is_used_beside_data_in_memory(data, write_data, tmp_path, quick):
    dataset, labels = quanvo.data.load(data), ["slow", "quick"] * 3
    test = write_data("test", labels, waves(labels, seed=1))
    assert quanvo.train(dataset, tmp_path / "run", test=test, **quick).metrics["test_cases"] == 6
    with pytest.raises(quanvo.data.DataError, match="nowhere"):
        quanvo.train(dataset, tmp_path / "other", test=tmp_path / "nowhere.npz", **quick)
    with pytest.raises(quanvo.QuanvoError, match="already read"):
        quanvo.train(dataset, tmp_path / "other", read=ReadOptions(task="regression"), **quick)


@pytest.mark.parametrize("name", ["train", "evaluate", "predict", "quote"])
def test_every_backend_option_is_a_flag_with_help(name):
    flags = {option.name: option.help for option in typer.main.get_command(app).commands[name].params}
    assert [field for field in BackendOptions.model_fields if field != "name" and not flags.get(field)] == []


def test_a_command_and_its_python_call_give_the_same_run(command, data, tmp_path, quick):
    flags = " ".join(f"--{name}={quick[name]}" for name in Settings.model_fields if name in quick)
    command(f"train {data} --out {tmp_path}/command {flags} --shots 10 --no-controls --no-report")
    run = quanvo.train(data, tmp_path / "call", backend=quanvo.Backend(shots=10, seed=0), **quick)
    theirs = json.loads((tmp_path / "command/metrics.json").read_text())
    assert all(theirs[key] == run.metrics[key] for key in ("history", "usage", "backend"))
    assert run.metrics["backend"]["input_gradient"] == "ideal"
