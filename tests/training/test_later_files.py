"""A saved model reads another file as it read its training data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import quanvo
from quanvo.data import Cases, DataError, ReadOptions, load
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.preparing.sources import reading_like
from quanvo.training.records.preparation import Preparation
from quanvo.training.records.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore:.*Columns left out")

STEPS = [f"t{step}" for step in range(12)]
RELAPSE = ["no"] * 30 + ["yes"] * 10


@pytest.fixture
def table(tmp_path):
    def write(name, without=(), **options):
        x = np.random.default_rng(list(name.encode())).normal(size=(40, 12))
        rows = pd.DataFrame(x, columns=STEPS).assign(outcome=["no", "yes"] * 20, age=x[:, 0], relapse=RELAPSE)
        rows.drop(columns=list(without)).to_csv(tmp_path / name, index=False, **options)
        return tmp_path / name

    return write


def true_counts(scores):
    return np.sum(scores["test_confusion"], axis=1).tolist()


@pytest.mark.parametrize("label", ["relapse", "last"])
def test_the_chosen_columns_keep_their_roles(table, tmp_path, quick, label):
    run = quanvo.train(table("a.csv"), tmp_path / "run", read=ReadOptions(label=label, ignore="age"), **quick)
    with pytest.warns(UserWarning, match="left out: 'outcome'"):
        assert true_counts(quanvo.evaluate(run.folder, table("b.csv"))) == [30, 10]
    other = ReadOptions(label="outcome")
    assert true_counts(quanvo.evaluate(run.folder, table("b.csv"), read=other)) == [20, 20]
    assert len(quanvo.predict(run.folder, table("c.csv", without=["relapse", "outcome"]))) == 40

    tuned = quanvo.train(table("d.csv"), tmp_path / "tuned", init=run.folder, report=False, epochs=1)
    assert true_counts(tuned.metrics) == true_counts(run.metrics)
    assert true_counts(quanvo.evaluate(tuned.folder)) == true_counts(run.metrics)
    assert true_counts(quanvo.evaluate(tuned.folder, table("b.csv"))) == [30, 10]


def test_no_other_column_stands_in_for_a_chosen_label(table, tmp_path, quick):
    quanvo.train(table("a.csv"), tmp_path / "run", read=ReadOptions(label="relapse", ignore="age"), **quick)
    with pytest.raises(DataError, match="labels from 'relapse'"):
        quanvo.evaluate(tmp_path / "run", table("b.csv", without=["relapse"]))


def test_a_position_never_takes_a_step_from_another_layout(table, tmp_path, quick):
    def step_counts(run, path):
        return load(path, reading_like(run.folder, run.model, path, None), labelled=False).train.x.shape[2]

    path = table("a.csv", without=["relapse"])
    named = quanvo.train(path, tmp_path / "named", read=ReadOptions(ignore="last"), **quick)
    table("a.csv", without=["relapse", "age", "outcome"])
    assert step_counts(named, path) == 12

    path, read = table("b.csv", without=["relapse"], header=False), ReadOptions(label=13, ignore="last")
    bare = quanvo.train(path, tmp_path / "bare", read=read, **quick)
    assert step_counts(bare, table("c.csv", without=["relapse"], header=False)) == 12
    assert step_counts(bare, table("d.csv", without=["relapse", "age"], header=False)) == 12


def test_the_runs_own_file_needs_no_option_again(table, tmp_path, quick):
    path, read = table("a.csv", encoding="utf-16"), ReadOptions(ignore="age", encoding="utf-16")
    run = quanvo.train(path, tmp_path / "run", read=read, **quick)
    assert quanvo.evaluate(run.folder, path)["test_loss"] == pytest.approx(run.metrics["test_loss"])
    assert len(quanvo.predict(run.folder, path)) == len(quanvo.predict(run.folder, table("b.csv"))) == 40


def test_the_chosen_array_stays_the_target(tmp_path, quick):
    random = np.random.default_rng(0)
    for name in "ab":
        x, dose = random.normal(size=(20, 12)), random.random(20)
        np.savez(tmp_path / f"{name}.npz", x=x, dose=dose, y=dose + 1000)
    quanvo.train(tmp_path / "a.npz", tmp_path / "run", read=ReadOptions(label="dose"), **quick)
    assert quanvo.evaluate(tmp_path / "run", tmp_path / "b.npz")["test_rmse"] < 10


def test_pixels_on_another_scale_are_refused_in_any_type():
    def model(usual):
        pixels = Preparation(kind="images", size=(32, 32), mean=(usual,), std=(usual,), classes=("a", "b"))
        return TrainedModel(Settings(model="squeezenet"), pixels)

    x = np.random.default_rng(0).integers(0, 256, (2, 1, 32, 32))
    for usual, pixels in [(0.3, x.astype(np.uint8)), (0.3, x.astype(np.float32)), (80, x / 255)]:
        with pytest.raises(DataError, match="Scale them"):
            model(usual).check_fits(Cases(pixels))
    model(0.3).check_fits(Cases(np.where(x == 255, 100, x / 255)))  # stars on a dark sky


def test_a_run_of_the_first_release_reads_its_table_as_it_did(tmp_path):
    """Its series overlap in time, so that release gave them interpolated steps. Options chose its columns."""
    shutil.copytree(Path(__file__).parent / "format-1-table", tmp_path, dirs_exist_ok=True)
    path, run = tmp_path / "days.csv", tmp_path / "run"
    (run / "run.json").write_text((run / "run.json").read_text().replace("DATA", str(path)))
    loss = json.loads((run / "metrics.json").read_text())["test_loss"]
    assert quanvo.evaluate(run)["test_loss"] == pytest.approx(loss, rel=1e-4)
    assert quanvo.evaluate(run, shutil.copy(path, tmp_path / "copy.csv"))["test_loss"] == pytest.approx(
        loss, rel=1e-4
    )
    again = {"dim": 4, "depth": 1, "epochs": 2, "controls": False, "report": False, "progress": False}
    assert (
        quanvo.train(path, run, read=ReadOptions(label="relapse", ignore=["age"]), **again).metrics[
            "test_loss"
        ]
        == loss
    )


def test_classes_that_differ_in_case_stay_apart_in_later_files(tmp_path, quick):
    for name in "ab":
        x = np.random.default_rng(ord(name)).normal(size=(20, 12))
        pd.DataFrame(x, columns=STEPS).assign(label=[*"AAAa"] * 5).to_csv(
            tmp_path / f"{name}.csv", index=False
        )
    run = quanvo.train(tmp_path / "a.csv", tmp_path / "run", read=ReadOptions(keep_case=True), **quick)
    assert true_counts(quanvo.evaluate(run.folder, tmp_path / "b.csv")) == [15, 5]
