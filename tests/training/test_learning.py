import numpy as np
import pandas as pd
import pytest
import torch

import quanvo
from quanvo.data import Dataset, as_cases
from quanvo.training.records.folder import RunRecord
from quanvo.training.records.splits import take
from quanvo_circuits.contract.errors import InvalidRequest
from tests.training.conftest import waves

SILENT = {"controls": False, "report": False, "progress": False}


def test_the_default_model_learns_real_data_and_survives_sampling(tmp_path):
    run = quanvo.train("ItalyPowerDemand", tmp_path, epochs=40, **SILENT)
    assert run.metrics["test_accuracy"] > 0.9
    assert quanvo.evaluate(tmp_path)["test_accuracy"] == run.metrics["test_accuracy"]
    assert quanvo.evaluate(tmp_path, backend=quanvo.Backend(shots=100, seed=0))["test_accuracy"] > 0.88


def test_more_than_ten_classes_are_learnt(write_data, tmp_path):
    labels = [f"class {number:02}" for number in range(12)] * 15
    run = quanvo.train(write_data(labels=labels, x=waves(labels, 96)), tmp_path / "run", epochs=20, **SILENT)
    assert run.metrics["test_top5_accuracy"] >= run.metrics["test_accuracy"] > 0.8


def test_regression_reaches_targets_far_outside_the_circuits_range(tmp_path):
    amplitude = np.random.default_rng(0).uniform(0.2, 2, 80)
    x, y = amplitude[:, None] * waves(["a"] * 80), 5000 + 300 * amplitude
    run = quanvo.train(
        Dataset("sizes", "series", "regression", (), as_cases(x, y)), tmp_path, epochs=30, **SILENT
    )
    assert run.metrics["test_r2"] > 0.8
    assert np.abs(run.model.predict(x) - y).mean() < 60


@pytest.mark.parametrize("groups", [1, 2])
def test_a_series_gets_the_same_prediction_in_any_company(tmp_path, quick, groups):
    labels = ["a", "b"] * 10
    series = [row[:length] for row, length in zip(waves(labels, 40), [2, *range(21, 40)], strict=True)]
    dataset = Dataset("ragged", "series", "classification", ("a", "b"), as_cases(series, labels))
    model = quanvo.train(dataset, tmp_path, groups=groups, embed_stride=4, **quick).model
    alone = np.concatenate([model.predict_proba([one]) for one in series])
    np.testing.assert_allclose(model.predict_proba(series), alone, atol=1e-4)


@pytest.mark.parametrize("recipe", ["robust", "paper"])
def test_only_the_papers_recipe_normalises_with_held_out_cases(data, tmp_path, quick, recipe):
    run = quanvo.train(data, tmp_path / "run", **quick | {"recipe": recipe})
    record, x = RunRecord.read(run.folder), np.load(data)["x"]
    seen = x if recipe == "paper" else x[list(record.split.train)]
    assert run.model.preparation.mean[0] == pytest.approx(seen.mean(), abs=1e-6)
    assert any("before splitting" in line for line in record.remarks()) == (recipe == "paper")


def test_the_papers_recipe_follows_its_appendices(write_data, tmp_path):
    data = write_data("Chinatown")
    run = quanvo.train(data, tmp_path / "run", recipe="paper", epochs=60, **SILENT)
    split, history = RunRecord.read(run.folder).split, run.metrics["history"]
    assert (len(split.train), len(split.validation), len(split.test)) == (24, 8, 8)
    assert len({*split.train, *split.validation, *split.test}) == 40
    assert run.metrics["parameters"] == 856

    optimizer = torch.optim.Adam([torch.zeros(1, requires_grad=True)], lr=0.01)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.85, patience=5, threshold=1e-3)
    for epoch in history:
        assert epoch["learning_rate"] == pytest.approx(optimizer.param_groups[0]["lr"])
        scheduler.step(epoch["validation_loss"])
    assert history[-1]["learning_rate"] < 0.01

    kept = history[run.metrics["kept_epoch"] - 1]
    assert kept["validation_accuracy"] == max(epoch["validation_accuracy"] for epoch in history)
    validation = take(quanvo.data.load(data).train, split.validation)
    assert run.model.score(validation)["test_loss"] == pytest.approx(kept["validation_loss"])


def test_aer_through_the_service_trains_the_same_model_as_fast(data, tmp_path, quick, service_url):
    shape = quick | {"epochs": 1, "embed_kernel": 3, "embed_stride": 8, "kernel_size": 2, "batch_size": 16}
    shape |= {
        "learning_rate": 0.01,
        "angle_rate": 1,
        "optimizer": "sgd",
        "training_shots": 500,
        "augment": True,
        "label_smoothing": 0,
    }
    remote = quanvo.Backend("aer", url=service_url)
    on_aer = quanvo.train(data, tmp_path / "aer", backend=remote, **shape)
    on_fast = quanvo.train(data, tmp_path / "fast", **shape)
    torch.testing.assert_close(
        on_aer.model.network.state_dict(), on_fast.model.network.state_dict(), atol=1e-5, rtol=0
    )
    assert on_aer.metrics["usage"]["circuits"] == remote.usage.circuits > 0
    assert not any(service_url.encode() in file.read_bytes() for file in on_aer.folder.rglob("*.*"))


def test_fine_tuning_keeps_the_split_and_the_early_layers(data, tmp_path, quick):
    first = quanvo.train(data, tmp_path / "first", **quick)
    tuning = {"init": first.folder, "last_layers": 1, "max_steps": 2, "seed": 5, "test_cases": 4}
    tuned = quanvo.train(data, tmp_path / "tuned", backend=quanvo.Backend(shots=100), **tuning, **SILENT)
    before, after = first.model.network, tuned.model.network
    assert torch.equal(after.embedding.theta, before.embedding.theta)
    assert not torch.equal(after.projection.theta, before.projection.theta)
    assert RunRecord.read(tuned.folder).split == RunRecord.read(first.folder).split
    assert tuned.metrics["test_cases"] == 4


def test_a_grown_file_is_tested_on_no_case_that_was_learnt(data, write_data, tmp_path, quick):
    first, labels = quanvo.train(data, tmp_path / "first", **quick), ("slow", "quick") * 25
    grown = write_data("grown", labels, np.concatenate([np.load(data)["x"], waves(labels[:10], seed=1)]))
    with pytest.warns(UserWarning, match="Left out 32 cases"):
        assert quanvo.evaluate(first.folder, grown)["test_cases"] == 8 + 10
    tuned = quanvo.train(grown, tmp_path / "tuned", init=first.folder, max_steps=1, seed=1, **SILENT)
    tested = set(RunRecord.read(tuned.folder).split.test)
    assert tested
    assert tested.isdisjoint(RunRecord.read(first.folder).split.train)


def test_copies_of_training_cases_are_not_scored_unasked(data, write_data, tmp_path, quick):
    labels = ("slow", "quick") * 5
    test = write_data("test", labels, np.concatenate([np.load(data)["x"][:6], waves(labels[:4], seed=1)]))
    run = quanvo.train(data, tmp_path / "run", test=test, **quick)
    assert run.metrics["test_cases"] == quanvo.evaluate(run.folder)["test_cases"] == 4
    assert any(line.startswith("6 held-out cases equal") for line in RunRecord.read(run.folder).remarks())
    assert "test_accuracy" not in quanvo.train(data, tmp_path / "same", test=data, **quick).metrics
    assert (
        quanvo.train(data, tmp_path / "all", test=test, test_on_copies=True, **quick).metrics["test_cases"]
        == 10
    )


def test_batchnorm_is_refitted_on_mixed_batches_of_a_sorted_file(tmp_path, quick, monkeypatch):
    y = np.linspace(0, 4, 64)
    dataset = Dataset("sorted", "series", "regression", (), as_cases(y[:, None] + 0.1 * waves(["a"] * 64), y))
    settings = quick | {"max_steps": 0, "training_shots": 0, "test_share": 0, "batch_size": 16}

    def variance(name):
        return quanvo.train(dataset, tmp_path / name, **settings).model.network.embedding_norm.running_var

    in_one_batch = variance("small")
    monkeypatch.setattr("quanvo.training.fitting.model._VALUES_PER_BATCH", 24)  # as if each case were huge
    torch.testing.assert_close(variance("huge"), in_one_batch, rtol=0.15, atol=0)


def test_a_very_short_series_is_learnt_step_by_step(write_data, tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 3))
    assert (
        quanvo.train(write_data(labels=x[:, 1] > 0, x=x), tmp_path / "run", epochs=30, **SILENT).metrics[
            "test_accuracy"
        ]
        > 0.88
    )


def test_options_that_need_another_split_get_it_or_are_refused(data, tmp_path, quick):
    best = quanvo.train(data, tmp_path / "best", keep="best", **quick)
    assert len(RunRecord.read(best.folder).split.validation) == 8
    with pytest.raises(InvalidRequest, match="goes by validation"):
        quanvo.train(data, tmp_path / "none", keep="best", validation=0, **quick)
    with pytest.raises(InvalidRequest, match="keeps the split"):
        quanvo.train(data, tmp_path / "tuned", init=best.folder, test_share=0.5, **SILENT)


def test_a_saved_model_takes_named_steps_in_any_order(tmp_path, quick):
    table = pd.DataFrame(waves(["a", "b"] * 10, 4), columns=["jan", "feb", "mar", "apr"])
    table.assign(label=["a", "b"] * 10).to_csv(tmp_path / "year.csv", index=False)
    table.sort_index(axis=1).to_csv(tmp_path / "new.csv", index=False)
    run = quanvo.train(tmp_path / "year.csv", tmp_path / "run", **quick)
    pd.testing.assert_frame_equal(
        *(quanvo.predict(run.folder, tmp_path / name) for name in ("year.csv", "new.csv"))
    )


def test_a_dry_run_does_exactly_the_work_of_the_run(data, tmp_path, quick):
    stand_in, backend = quanvo.Backend(shots=10, input_gradient="ideal"), quanvo.Backend(shots=10)
    approve = lambda _, work: work(stand_in)  # noqa: E731
    quanvo.train(data, tmp_path / "run", backend=backend, approve=approve, validation=0.2, **quick)
    assert stand_in.usage == backend.usage


def test_an_image_backbone_trains_and_predicts(tmp_path):
    pytest.importorskip("torchvision")
    images = np.random.default_rng(0).integers(256, size=(18, 32, 32, 3), dtype=np.uint8)
    np.savez(tmp_path / "images.npz", x=images, y=list("abcdef") * 3)
    run = quanvo.train(
        tmp_path / "images.npz", tmp_path / "run", model="squeezenet", every=50, epochs=1, **SILENT
    )
    assert run.metrics["usage"]["circuits"] > 0
    assert "test_top5_accuracy" in run.metrics
    table = quanvo.predict(run.folder, tmp_path / "images.npz")
    assert len(table) == 18
    np.testing.assert_allclose(run.model.predict_proba(images), table.iloc[:, 2:])
    np.savez(tmp_path / "scaled.npz", x=images / 255)
    with pytest.raises(quanvo.data.DataError, match="these reach 1"):
        quanvo.predict(run.folder, tmp_path / "scaled.npz")


def test_a_class_that_is_held_out_only_as_copies_is_named(write_data, tmp_path, quick):
    labels = np.array(["idle", "busy"] * 20)
    run = quanvo.train(
        write_data(labels=labels, x=waves(labels) * (labels == "busy")[:, None]), tmp_path / "run", **quick
    )
    assert "There is no test case of 'idle'." in RunRecord.read(run.folder).remarks()
