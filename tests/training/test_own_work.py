"""A user's own arrays, network and callback."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import quanvo
from tests.training.conftest import waves

SILENT = {"controls": False, "report": False, "progress": False, "epochs": 3}
Y = np.array(["slow", "quick"] * 20)
X = waves(Y)


def make_module(channels, outputs):
    quantum = quanvo.nn.Quanv1d(channels, 4, 4, stride=2)
    return nn.Sequential(quantum, nn.BatchNorm1d(4), nn.Dropout(0.1), nn.Flatten(), nn.LazyLinear(outputs))


def test_an_own_network_on_arrays_gets_controls_evaluations_quotes_and_a_report(tmp_path):
    run = quanvo.train((X, Y), tmp_path, model=make_module, epochs=30, progress=False)
    assert run.metrics["test_accuracy"] > 0.8
    assert run.metrics["controls"].keys() == {"constant", "frozen"}
    assert run.metrics["controls"]["frozen"]["parameters"] < run.metrics["parameters"]
    backend = quanvo.Backend(shots=77)
    quote = quanvo.quote(run, backend=backend)
    assert quanvo.evaluate(run, backend=backend)["usage"]["shots"] == quote.total.usage.shots > 0
    assert all(
        part in (tmp_path / "report.html").read_text() for part in ("77 shots", "Frozen angles", "theta")
    )
    assert quanvo.predict(run, X[:3]).prediction.tolist() == run.model.predict(X[:3]).tolist()
    files = {path.suffix for path in tmp_path.rglob("*.*")}
    assert files <= {".json", ".safetensors", ".html", ".lock", ""}
    assert repr(run) == f"Run({str(tmp_path)!r}, test_accuracy={run.metrics['test_accuracy']:.4g})"
    assert all("<table" in shown._repr_html_() for shown in (run, quote, backend))
    assert len(repr(quote)) < 110


def test_its_folder_opens_only_with_the_function_that_built_it(tmp_path):
    def other(channels, outputs):
        return make_module(channels, outputs).append(nn.ReLU())

    run = quanvo.train((X, Y), tmp_path, model=make_module, **SILENT)
    assert quanvo.evaluate(tmp_path, (X, Y), model=make_module)["test_loss"] == run.metrics["test_loss"]
    with pytest.raises(quanvo.InvalidRequest, match="Pass the function"):
        quanvo.evaluate(tmp_path, (X, Y))
    with pytest.warns(UserWarning, match="layers differ"):
        quanvo.TrainedModel.load(tmp_path, other)
    with pytest.raises(quanvo.QuanvoError, match="holds another run: its model"):
        quanvo.train((X, Y), tmp_path, model=other, **SILENT)


def test_it_resumes_and_runs_in_threads_to_the_same_weights(tmp_path, monkeypatch):
    def weights(name, **more):
        run = quanvo.train((X, Y), tmp_path / name, model=make_module, training_shots=50, **SILENT, **more)
        return run.model.network.state_dict()

    def stop(epoch):
        if epoch["epoch"] == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr("quanvo.training.run._CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("quanvo.training.run._CHECKPOINT_SHARE", 1e9)
    whole, seen = weights("whole"), []
    with pytest.raises(KeyboardInterrupt):
        weights("parts", callback=stop)
    with ThreadPoolExecutor(2) as pool:
        others = [weights("parts", callback=seen.append), *pool.map(weights, "ab")]
    torch.testing.assert_close(others, [whole] * 3, atol=0, rtol=0)
    assert [epoch["epoch"] for epoch in seen] == [3]


def test_a_callback_gets_each_epoch_of_each_seed_and_none_of_a_control(tmp_path, quick):
    seen = []
    runs = quanvo.train((X, Y), tmp_path, seeds=2, callback=seen.append, **quick | {"controls": True})
    assert seen == [epoch | {"seed": n} for n, run in enumerate(runs) for epoch in run.metrics["history"]]


def test_a_module_that_is_given_itself_is_left_as_it_is(tmp_path):
    module = nn.Sequential(nn.Flatten(), nn.Linear(24, 1), nn.Flatten(0))
    before, targets = module[1].weight.clone(), X[:, 3] + 0.5
    run = quanvo.train(
        (X[:30], targets[:30]), tmp_path, test=(X[30:], targets[30:]), model=module, progress=False
    )
    assert torch.equal(module[1].weight, before)
    assert run.metrics["controls"].keys() == {"constant"}
    assert quanvo.evaluate(run)["test_r2"] == run.metrics["test_r2"] > 0.5


def test_a_network_that_asks_for_lengths_gets_them_and_zeros_past_them(tmp_path):
    class Mean(nn.Linear):
        def forward(self, x, lengths):
            assert not x[lengths < x.shape[-1], :, -1].any()
            return super().forward(x.sum(-1) / lengths[:, None])

    series = [5 + row[: 10 + number % 9] for number, row in enumerate(X)]
    assert quanvo.train((series, Y), tmp_path, model=Mean, **SILENT).metrics["test_cases"] == 8


def test_the_command_line_takes_a_function_in_a_file(command, data, tmp_path):
    model = f"--model {__file__}:make_module"
    trained = command(f"train {data} --out {tmp_path}/run {model} --epochs 2 --no-report").stdout
    assert command(f"evaluate {tmp_path}/run {model}").stdout.splitlines()[-1] in trained
    assert "Total" in command(f"quote {tmp_path}/run {model}").stdout
    assert "cannot load" in command(f"train {data} --out {tmp_path}/other --model nowhere.py:f", 1).output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": lambda: nn.Conv1d(1, 2, 3)}, r"expected outputs of shape \(2, 2\)"),
        ({"model": lambda: 3}, "returns int"),
        ({"model": lambda only: nn.ReLU()}, "needs 1 arguments"),
        ({"model": nn.ReLU()}, "no weight"),
        ({"model": make_module, "dim": 8}, "not to your own"),
        ({"model": nn.Linear(2, 2), "freeze_quantum": True}, "without a quantum layer"),
    ],
)
def test_a_network_that_cannot_train_is_refused_and_leaves_no_run(tmp_path, arguments, message):
    with pytest.raises(quanvo.InvalidRequest, match=message):
        quanvo.train((X, Y), tmp_path, **SILENT, **arguments)
    assert not (tmp_path / "run.json").exists()
