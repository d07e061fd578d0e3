"""Training on a long recording, and predicting each of its windows."""

import io

import numpy as np
import pandas as pd
import pytest

import quanvo
from quanvo.data import ReadOptions, Windows
from quanvo.training.preparing.study import prepare_run
from quanvo.training.records.settings import Settings

READ = ReadOptions(window=16, hop=4)


def recording(path, users=1, stretches=2, steps=200, seed=0):
    user, stretch, step = np.indices((users, stretches, steps)).reshape(3, -1)
    noise = np.random.default_rng(seed).normal(0, 0.1, (2, len(step)))
    x = np.sin(step * (0.3 + stretch % 2)) + noise
    time = 1_700_000_000 + np.arange(len(step)) / 8
    table = {
        "user": user,
        "time": time,
        "C3": x[0],
        "C4": x[1],
        "state": np.array(["rest", "move"])[stretch % 2],
    }
    pd.DataFrame(table).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    ("users", "stretches", "remark"),
    [
        (6, 2, "other subjects"),
        (2, 6, "stretches of time"),
        (1, 12, "stretches of time"),
        (1, 2, "stretches of time"),
    ],
)
def test_no_two_parts_share_a_sample(tmp_path, users, stretches, remark):
    path = recording(tmp_path / "eeg.csv", users, stretches)
    study = prepare_run(path, Settings(validation=0.2), quanvo.Backend(), read=READ)
    split, x = study.record.split, study.pool.x
    steps = [set((x.starts[list(rows), None] + np.arange(16)).ravel()) for _, rows in split]
    assert all(steps) and sum(map(len, steps)) == len(set.union(*steps)) > 0.95 * x.signal.shape[1]
    assert set(study.pool.y[list(split.test)]) == {"rest", "move"}
    assert study.record.copies == 0 and any(remark in line for line in study.record.remarks())
    assert isinstance(study.test_cases().x, Windows)
    learnt = x.signal[:, sorted(steps[0])]
    np.testing.assert_allclose(study.record.preparation.mean, learnt.mean(axis=1), atol=1e-6)


def test_no_more_than_a_batch_of_windows_is_ever_copied(tmp_path, quick, monkeypatch):
    sizes, copy = [], Windows.__getitem__
    monkeypatch.setattr(Windows, "__getitem__", lambda *own: sizes.append((x := copy(*own)).size) or x)
    path, test = recording(tmp_path / "a.csv", steps=2000), recording(tmp_path / "b.csv", steps=2000, seed=1)
    read = ReadOptions(window=128, hop=1)
    run = quanvo.train(path, tmp_path / "run", test=test, read=read, **quick | {"max_steps": 2})
    assert run.metrics["test_cases"] * 2 * 128 > 3 * max(sizes)


def test_the_commands_cut_a_later_recording_as_the_first(tmp_path, command):
    path, run = recording(tmp_path / "a.csv"), tmp_path / "run"
    small = "--recipe robust --dim 4 --depth 1 --epochs 2 --no-controls --no-report"
    assert "--window" in command(f"train {path} --out {run} --ignore user {small}", exit_code=1).output
    said = command(f"train {path} --out {run} --window 16 --hop 8 {small}").output
    assert "a window of 16 steps every 8" in " ".join(said.split())

    later = pd.read_csv(recording(tmp_path / "b.csv", steps=20, seed=1)).drop(columns="state")
    later[["C4", "time", "user", "C3"]].to_csv(tmp_path / "b.csv", index=False, sep=";")
    table = pd.read_csv(io.StringIO(command(f"predict {run} {tmp_path / 'b.csv'}").stdout))
    assert table.start.tolist() == later.time[0:25:8].tolist()
    assert table.end.tolist() == later.time[15::8].tolist()
    windows = [later[["C3", "C4"]][first : first + 16].T for first in range(0, 25, 8)]
    np.testing.assert_allclose(table["p(move)"], quanvo.predict(run, np.array(windows))["p(move)"], atol=1e-6)


def test_another_hop_does_not_turn_training_data_into_a_test(tmp_path, quick):
    path = recording(tmp_path / "a.csv", stretches=10, steps=40)
    run = quanvo.train(path, tmp_path / "run", read=READ, **quick)
    assert quanvo.evaluate(run.folder, path)["test_cases"] == run.metrics["test_cases"] == 2 * 7
    with pytest.warns(UserWarning, match="Left out 72 cases"):
        assert quanvo.evaluate(run.folder, path, read=ReadOptions(hop=3))["test_cases"] == 2 * 9
