import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import quanvo
from harness.services import eventually
from quanvo.training.records.files import read_tensors

SAMPLE = Path(__file__).with_name("format-1")


class Interrupted(quanvo.Backend):
    """Ctrl-C, as the run sends a certain job."""

    def __init__(self, jobs, **options):
        super().__init__(**options)
        self.jobs = jobs

    def next_stream(self):
        self.jobs -= 1
        if self.jobs < 0:
            raise KeyboardInterrupt
        return super().next_stream()


def assert_same_result(run, other):
    torch.testing.assert_close(
        run.model.network.state_dict(), other.model.network.state_dict(), atol=0, rtol=0
    )
    assert run.metrics | {"seconds": 0} == other.metrics | {"seconds": 0}


@pytest.mark.parametrize("settings", [{}, {"recipe": "paper"}, {"optimizer": "sgd", "validation": 0.2}])
def test_an_interrupted_run_resumes_to_the_same_result(data, tmp_path, quick, settings, monkeypatch):
    monkeypatch.setattr("quanvo.training.run._CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("quanvo.training.run._CHECKPOINT_SHARE", 1e9)
    settings, sampled = (
        quick | settings | {"batch_size": 8},
        {"shots": 50, "input_gradient": "spsa", "seed": 1},
    )
    whole = quanvo.train(data, tmp_path / "whole", backend=quanvo.Backend(**sampled), **settings)
    for jobs in (1, 4, 10):
        with pytest.raises(KeyboardInterrupt):
            quanvo.train(data, tmp_path / "parts", backend=Interrupted(jobs, **sampled), **settings)
    sampled["seed"] = None  # the checkpoint knows it
    assert_same_result(
        quanvo.train(data, tmp_path / "parts", backend=quanvo.Backend(**sampled), **settings), whole
    )


def test_a_killed_run_resumes_to_the_same_result(data, tmp_path, quick):
    settings, folder = quick | {"epochs": 150}, tmp_path / "killed"
    program = (
        "import quanvo, quanvo.training.run as run; run._CHECKPOINT_SECONDS = 0; run._CHECKPOINT_SHARE = 1;"
        f"quanvo.train({str(data)!r}, {str(folder)!r}, **{settings})"
    )
    checkpoint = folder / "checkpoint.safetensors"
    with subprocess.Popen([sys.executable, "-c", program]) as process:
        eventually(lambda: checkpoint.exists() and b"train_loss" in checkpoint.read_bytes())
        process.kill()
    assert not (folder / "metrics.json").exists()
    assert_same_result(
        quanvo.train(data, folder, **settings), quanvo.train(data, tmp_path / "whole", **settings)
    )


def test_a_run_is_never_replaced_unasked(data, write_data, tmp_path, quick):
    run = quanvo.train(data, tmp_path / "run", **quick)
    (run.folder / "notes.txt").write_text("mine")
    before = {file: file.read_bytes() for file in run.folder.rglob("*.*")}
    with pytest.raises(quanvo.QuanvoError, match=r"its epochs is 2, not 3\..*--overwrite"):
        quanvo.train(data, run.folder, **quick | {"epochs": 3})
    with pytest.raises(quanvo.QuanvoError, match="other data"):
        quanvo.train(write_data("other", labels=["a", "b"] * 9), run.folder, **quick)
    with pytest.raises(quanvo.QuanvoError, match="depth=5 fits"):
        quanvo.train(
            data, run.folder, overwrite=True, **quick | {"depth": 9, "kernel_size": 2, "embed_stride": 1}
        )
    assert quanvo.train(data, run.folder, **quick).metrics == run.metrics
    assert {file: file.read_bytes() for file in run.folder.rglob("*.*")} == before

    assert (
        len(quanvo.train(data, run.folder, overwrite=True, **quick | {"epochs": 3}).metrics["history"]) == 3
    )
    assert (run.folder / "notes.txt").read_text() == "mine"


def test_overwriting_resumes_the_same_run_only_while_it_is_unfinished(data, tmp_path, quick):
    def run_id():
        return read_tensors(tmp_path / "run/checkpoint.safetensors")[1]["backend"]["run"]

    def interrupted(**changes):
        with pytest.raises(KeyboardInterrupt):
            quanvo.train(
                data, tmp_path / "run", backend=Interrupted(1, shots=9), overwrite=True, **quick | changes
            )
        return run_id()

    first = interrupted()
    assert interrupted() == first
    quanvo.train(data, tmp_path / "run", backend=quanvo.Backend(shots=9), overwrite=True, **quick)
    assert len({first, interrupted(), interrupted(epochs=3)}) == 3


def test_another_programs_files_are_left_alone(data, tmp_path, quick):
    (tmp_path / "metrics.json").write_text("{}")
    with pytest.raises(quanvo.QuanvoError, match=r"already holds metrics\.json"):
        quanvo.train(data, tmp_path, **quick)


def test_two_runs_cannot_share_a_folder(data, tmp_path, quick):
    def start_another(*_):
        quanvo.train(data, tmp_path / "run", **quick)

    with pytest.raises(quanvo.QuanvoError, match="another process"):
        quanvo.train(data, tmp_path / "run", approve=start_another, **quick)


def test_a_stored_model_of_format_1_still_predicts_the_same():
    sample = np.load(SAMPLE / "data.npz")
    expected = json.loads((SAMPLE / "probabilities.json").read_text())
    probabilities = quanvo.TrainedModel.load(SAMPLE / "finished").predict_proba(sample["x"])
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)


def test_a_stored_checkpoint_of_format_1_still_resumes(tmp_path, quick):
    folder = shutil.copytree(SAMPLE / "interrupted", tmp_path / "run")
    history = quanvo.train(SAMPLE / "data.npz", folder, **quick).metrics["history"]
    expected = json.loads((SAMPLE / "finished" / "metrics.json").read_text())["history"]
    assert history[0] == expected[0]
    assert len(history) == 2


def test_a_newer_or_damaged_file_is_named(tmp_path):
    folder = shutil.copytree(SAMPLE / "finished", tmp_path / "run")
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(quanvo.QuanvoError, match=r"cannot read .*model\.safetensors"):
        quanvo.TrainedModel.load(folder)
    (folder / "model.json").write_text('{"format": 2}')
    with pytest.raises(quanvo.QuanvoError, match=r"format 2.*Upgrade"):
        quanvo.TrainedModel.load(folder)


def test_an_interrupted_fine_tuning_is_not_resumed_from_a_replaced_model(data, tmp_path, quick):
    base = quanvo.train(data, tmp_path / "base", **quick).folder
    tuning = {"init": base, "overwrite": True, "report": False, "progress": False, "max_steps": 2}
    with pytest.raises(KeyboardInterrupt):
        quanvo.train(data, tmp_path / "tuned", backend=Interrupted(1, shots=9), **tuning)
    quanvo.train(data, base, overwrite=True, **quick | {"dim": 6})
    assert (
        quanvo.train(data, tmp_path / "tuned", backend=quanvo.Backend(shots=9), **tuning).model.settings.dim
        == 6
    )


def test_an_interrupted_fine_tuning_resumes_after_its_first_model_has_moved(data, tmp_path, quick):
    base = quanvo.train(data, tmp_path / "base", **quick).folder
    tuning = {"out": tmp_path / "tuned", "report": False, "progress": False, "max_steps": 2}
    with pytest.raises(KeyboardInterrupt):
        quanvo.train(data, init=base, backend=Interrupted(1, shots=9), **tuning)
    moved = base.rename(tmp_path / "moved")
    assert quanvo.train(data, init=moved, backend=quanvo.Backend(shots=9), **tuning).metrics["history"]


def zero_the_end(path):
    path.write_bytes(path.read_bytes()[:-512] + bytes(512))


def test_damaged_weights_and_normalisation_are_refused_by_name(data, tmp_path, quick):
    folder = quanvo.train(data, tmp_path / "run", **quick).folder
    zero_the_end(folder / "model.safetensors")
    with pytest.raises(quanvo.QuanvoError, match=r"model\.safetensors is damaged"):
        quanvo.evaluate(folder)
    (folder / "model.json").write_text((folder / "model.json").read_text().replace('"slow"', '"slot"'))
    with pytest.raises(quanvo.QuanvoError, match=r"model\.json is damaged"):
        quanvo.evaluate(folder)


def test_a_damaged_checkpoint_is_not_resumed(data, tmp_path, quick):
    with pytest.raises(KeyboardInterrupt):
        quanvo.train(data, tmp_path / "run", backend=Interrupted(1, shots=9), **quick)
    zero_the_end(tmp_path / "run/checkpoint.safetensors")
    with pytest.raises(quanvo.QuanvoError, match=r"checkpoint\.safetensors is damaged"):
        quanvo.train(data, tmp_path / "run", backend=quanvo.Backend(shots=9), **quick)
    quanvo.train(data, tmp_path / "run", backend=quanvo.Backend(shots=9), overwrite=True, **quick)
