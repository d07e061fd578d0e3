import numpy as np
import pandas as pd
import pytest

from quanvo import Backend
from quanvo.data import ReadOptions
from quanvo.training.preparing.study import prepare_run
from quanvo.training.records.settings import Settings


def wide(subjects, labels):
    x = np.random.default_rng(0).normal(size=(len(subjects), 12))
    return pd.DataFrame(x).add_prefix("t").assign(subject=subjects, label=labels)


def long(subjects, labels):
    rows = wide(subjects, labels).rename_axis("id").reset_index()
    return rows.melt(["id", "subject", "label"], var_name="time")


@pytest.fixture
def record(tmp_path):
    def prepare(table, **read):
        table.to_csv(tmp_path / "table.csv", index=False)
        return prepare_run(
            tmp_path / "table.csv", Settings(validation=0.2), Backend(), read=ReadOptions(**read)
        ).record

    return prepare


@pytest.mark.parametrize("form", [wide, long])
def test_a_subject_is_in_one_part_only(record, form):
    subjects = np.repeat(range(10), 4)
    found = record(form(subjects, subjects % 2))
    parts = [set(subjects[list(rows)]) for _, rows in found.split]
    assert list(map(len, parts)) == [6, 2, 2]
    assert {subject % 2 for subject in parts[2]} == {0, 1}
    assert "The test cases are of other subjects than the training cases." in found.remarks()

    split = record(form(subjects, subjects % 2), ignore="subject").split
    assert set(subjects[list(split.train)]) & set(subjects[list(split.test)])


@pytest.mark.parametrize(("count", "classes"), [(2, 2), (8, 8)], ids=["too few", "a class each"])
def test_subjects_that_cannot_be_spared_are_shared_and_the_run_says_so(record, count, classes):
    subjects = np.arange(40) % count
    found = record(wide(subjects, subjects % classes))
    assert len(found.split.test) == 8
    assert any("subjects in training" in line for line in found.remarks())


def test_a_rare_class_is_tested_or_named(record):
    subjects = np.repeat(range(11), 4)
    labels = np.array(["well"] * 7 + ["ill"] * 3 + ["odd"])[subjects]
    found = record(wide(subjects, labels))
    assert set(labels[list(found.split.test)]) == {"well", "ill"}
    assert "There is no test case of 'odd'." in found.remarks()


@pytest.mark.parametrize("form", [wide, long])
def test_a_numbered_participant_is_a_subject_and_no_channel(record, form):
    subjects = np.repeat(range(10), 4)
    found = record(form(subjects, subjects % 2).rename(columns={"subject": "participant"}))
    assert (found.shares_subjects, len(found.preparation.mean), found.preparation.size) == (False, 1, (12,))


def test_another_id_that_stands_for_the_subject_is_named(record):
    trials = np.arange(40) % 10
    found = record(wide(trials, trials % 2).rename(columns={"subject": "trial"}))
    assert "table.csv: Series with the same 'trial' count as one subject." in found.remarks()


@pytest.mark.parametrize("largest", range(6))
def test_a_subject_with_most_of_the_series_stays_in_training(record, largest):
    subjects = np.repeat(range(6), [50 if subject == largest else 2 for subject in range(6)])
    found = record(wide(subjects, np.arange(60) % 2))
    assert (len(found.split.train), found.shares_subjects) == (56, False)


def test_a_missing_subject_does_not_mix_the_others_in_regression(record):
    subjects = np.repeat([*"abcdefgh", None], 4)
    assert record(wide(subjects, np.linspace(0, 1, 36))).shares_subjects is False
