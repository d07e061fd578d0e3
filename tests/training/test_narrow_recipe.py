"""The default recipe learns every kind of data, and a device's bias is corrected unasked."""

from pathlib import Path
from shutil import copytree

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

import quanvo
from tests.training.conftest import waves

SMALL = {"case_qpu_seconds": 0.12, "controls": False, "report": False, "progress": False}
LABELS = np.array(["a", "b", "c"] * 20)
FORMAT_1 = Path(__file__).with_name("format-1")


def several_channels(random):
    x = random.normal(size=(60, 5, 24))
    x[:, 3] = waves(LABELS)
    return x, LABELS


def unequal_lengths_with_gaps(random):
    series = [waves(LABELS, random.integers(30, 36), seed)[seed, None] for seed in range(60)]
    for one in series:
        one[0, random.integers(30)] = np.nan
    return series, LABELS


def very_long(random):
    periods = np.tile([4, 12, 40], 20)[:, None]
    return np.sin(2 * np.pi * (np.arange(20_000) / periods + random.random((60, 1)))), LABELS


def many_classes(random):
    shapes = random.normal(size=(40, 30)).cumsum(1)
    return shapes.repeat(5, 0) + random.normal(0, 0.1, (200, 30)), np.arange(40).repeat(5).astype(str)


@pytest.mark.parametrize("make", [several_channels, unequal_lengths_with_gaps, very_long, many_classes])
def test_it_learns(make, tmp_path):
    run = quanvo.train(make(np.random.default_rng(0)), tmp_path, epochs=30, **SMALL)
    assert run.model.settings.recipe == "narrow" and run.metrics["test_accuracy"] >= 0.9


def test_it_learns_a_regression(tmp_path):
    sizes = np.random.default_rng(0).uniform(1, 3, 80)
    run = quanvo.train((sizes[:, None] * waves(["a"] * 80), 100 * sizes), tmp_path, epochs=40, **SMALL)
    assert run.metrics["test_r2"] > 0.85


@pytest.mark.parametrize("channels", [1, 3])
def test_it_learns_images(channels, tmp_path):
    digits = load_digits(n_class=4)
    images = np.kron(digits.images[:240, None], np.ones((channels, 2, 2))) / 16
    run = quanvo.train((images, digits.target[:240]), tmp_path, model="fqn", epochs=15, **SMALL)
    assert run.metrics["test_accuracy"] >= 0.9


def test_the_controls_freeze_what_they_name(data, tmp_path):
    run = quanvo.train(data, tmp_path, epochs=2, **SMALL | {"controls": True})
    layers = run.model.network.first, run.model.network.head
    angles, gains = (sum(2 * getattr(one, name).numel() for one in layers) for name in ("theta", "gain"))
    controls, total = run.metrics["controls"], run.metrics["parameters"]
    assert controls["frozen"]["parameters"] == total - angles
    assert controls["frozen_gains"]["parameters"] == total - gains
    assert controls["classical"]["usage"]["circuits"] == 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"recipe": "narrow", "dim": 4}, "dim: this applies to the robust and paper"),
        ({"recipe": "robust", "case_qpu_seconds": 1}, "case_qpu_seconds: this applies to the narrow"),
        ({"device_training": "adapt"}, "nothing to measure"),
    ],
)
def test_options_of_another_recipe_are_refused(data, tmp_path, given, message):
    with pytest.raises(quanvo.InvalidRequest, match=message):
        quanvo.train(data, tmp_path, **given)


def test_a_simulated_device_trains_the_default_network_and_tells_the_real_cost(command, data, tmp_path):
    flags = "--backend fast:fake_guadalupe --shots auto"
    trained = command(f"train {data} --out {tmp_path} --epochs 20 --measured-cases 16 {flags} --no-controls")
    scored = command(f"evaluate {tmp_path} {flags}")
    for result in trained, scored:
        assert "with --mitigation response" in result.output and "accuracy 100.0%" in result.output
        assert "the real device would charge about" in result.output
    assert quanvo.Run.load(tmp_path).model.settings.case_qpu_seconds == 0.5
    quoted = quanvo.quote(tmp_path, backend="ibm:fake_guadalupe").total.usage.qpu_seconds
    assert f"about {quoted:,.0f} QPU seconds" in scored.output
    assert f"about {quoted:,.0f} QPU" in command(f"evaluate {tmp_path} --backend fast:fake_guadalupe").output
    assert "--mitigation" not in command(f"evaluate {tmp_path} {flags} --mitigation none").output


def test_a_model_of_the_first_release_gets_its_shots_and_a_correction(tmp_path):
    folder, data = copytree(FORMAT_1 / "finished", tmp_path / "run"), FORMAT_1 / "data.npz"
    backend = quanvo.Backend("fast:fake_guadalupe", shots="auto")
    scores = quanvo.evaluate(folder, data, backend=backend, cases=2)
    assert scores["backend"]["mitigation"] == "response"
    assert scores["usage"]["shots"] == 1000 * scores["usage"]["circuits"]


def test_a_model_that_learnt_a_chips_bias_is_not_corrected(data, tmp_path, quick):
    backend = quanvo.Backend("fast:fake_guadalupe", shots=50)
    run = quanvo.train(data, tmp_path, backend=backend, max_steps=1, refit_cases=4, **quick)
    scores = quanvo.evaluate(run, backend=quanvo.Backend("fast:fake_guadalupe", shots="auto"))
    assert scores["backend"]["mitigation"] == "none"
    assert scores["usage"]["shots"] == 50 * scores["usage"]["circuits"]


def test_an_estimator_corrects_a_device_too():
    backend = quanvo.Backend("fast:fake_guadalupe", shots="auto", seed=0)
    estimator = quanvo.FQNClassifier(case_qpu_seconds=0.12, epochs=20, backend=backend, random_state=0)
    estimator.fit(waves(LABELS)[:, None], LABELS)
    assert estimator.to_model().network.head.backend.options.mitigation == "response"
    assert estimator.score(waves(LABELS, seed=1)[:, None], LABELS) >= 0.9


ON_A_DEVICE = SMALL | {"measured_cases": 8, "measured_epochs": 2}


def device(**options):
    return quanvo.Backend("fast:fake_guadalupe", **{"shots": "auto"} | options)


def test_other_shots_or_no_mitigation_make_another_run(data, tmp_path):
    def train(**options):
        return quanvo.train(data, tmp_path, backend=device(**options), epochs=1, **ON_A_DEVICE)

    assert train() == train(mitigation="response")
    for name, value in ("shots", None), ("mitigation", "none"):
        with pytest.raises(quanvo.QuanvoError, match=f"another run: its {name}"):
            train(**{name: value})


@pytest.mark.parametrize(("mode", "words"), [("adapt", "adapted to"), ("scratch", "trained from scratch on")])
def test_a_run_on_measurements_alone_says_so_and_takes_no_settings_of_steps(data, tmp_path, mode, words):
    start = quanvo.train(data, tmp_path / "start", epochs=1, **SMALL) if mode == "adapt" else None
    settings = ON_A_DEVICE | {"backend": device(), "device_training": mode, "init": start, "report": True}
    with pytest.raises(quanvo.InvalidRequest, match="learning_rate: this has no effect"):
        quanvo.train(data, tmp_path / "run", learning_rate=0.5, **settings)
    epochs = []
    run = quanvo.train(data, tmp_path / "run", callback=epochs.append, **settings)
    page = " ".join((run.folder / "report.html").read_text().split())
    assert f"{words} one measurement of each layer: 8 cases" in page and "The loss by epoch" in page
    assert len(epochs) == 2 and "adapting, from scratch" not in page


def test_your_own_layers_keep_their_shots_on_a_device(data, tmp_path):
    def build(channels, outputs):
        layer = quanvo.nn.NarrowQuanv(24, torch.randint(24, (2, 1, 1, 8)), outputs, shots=40, summed=True)
        return torch.nn.Sequential(torch.nn.Flatten(), layer, torch.nn.BatchNorm1d(outputs))

    settings = ON_A_DEVICE | {"case_qpu_seconds": None, "device_training": "adapt", "epochs": 1}
    usage = quanvo.train(data, tmp_path, model=build, backend=device(), **settings).metrics["usage"]
    assert usage["shots"] == 40 * usage["circuits"]
