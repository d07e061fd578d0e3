"""Every evaluation is kept in the run's folder, and the report follows it."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import quanvo
from quanvo.data import Cases
from quanvo.training.chance import beats_chance, simulated_twin
from quanvo.training.fitting.scores import classification_scores
from quanvo.training.records.evaluations import Evaluation
from quanvo.training.scoring import _pending_path

SAMPLE = Path(__file__).with_name("format-1")
NARROW = {"dim": 2, "embed_kernel": 3, "embed_stride": 8, "kernel_size": 2, "groups": 1}  # it fits Manila


@pytest.fixture
def run(data, tmp_path, quick):
    return quanvo.train(data, tmp_path / "run", **quick | NARROW)


def test_an_evaluation_keeps_each_prediction_and_where_it_ran(run):
    result = quanvo.evaluate(run, backend=quanvo.Backend("fast:fake_manila", shots=50, seed=1))
    saved = Evaluation.read(Path(result["saved"]))
    table = saved.table()
    assert (table.truth == table.prediction).mean() == result["test_accuracy"]
    assert (len(table), saved.backend["shots"], saved.usage) == (8, 50, result["usage"])
    assert all(
        job["device"] == "fake_manila" and job["calibrated_at"] and job["regions"] for job in saved.jobs
    )
    assert saved.jobs and saved.versions["qiskit"]
    assert run.evaluations[-1] == saved


def test_the_same_free_evaluation_is_kept_once_and_another_seed_beside_it(run):
    before = len(run.evaluations)
    with ThreadPoolExecutor(3) as pool:
        list(
            pool.map(lambda seed: quanvo.evaluate(run, backend=quanvo.Backend(shots=9, seed=seed)), [1, 1, 2])
        )
    quanvo.evaluate(run)  # which training has saved
    assert len(run.evaluations) == before + 2


def test_a_replaced_model_shows_none_of_the_earlier_evaluations_and_loses_none(run, data, quick):
    saved = Path(quanvo.evaluate(run, backend=quanvo.Backend(shots=9))["saved"])
    again = quanvo.train(data, run.folder, overwrite=True, **quick)
    assert saved.exists()
    assert {row.backend for row in quanvo.compare(again).rows} == {"exact"}


def test_a_folder_that_takes_no_evaluation_still_gives_the_score(run):
    shutil.rmtree(run.folder / "evaluations")
    (run.folder / "evaluations").write_text("mine")
    with pytest.warns(UserWarning, match="not saved"):
        assert quanvo.evaluate(run)["test_accuracy"] == run.metrics["test_accuracy"]


def test_a_sweep_calls_only_the_noiseless_score_exact(data, tmp_path, quick):
    run = quanvo.train(data, tmp_path / "run", **quick | {"epochs": 40})
    erased = {"noise": {"channel": "bit_flip", "p": 0.5}}
    sweep = quanvo.sweep(run, shots=[10], repeats=1, backend=erased, progress=False)
    assert (sweep["exact"], sweep["baseline"]) == (run.metrics["test_accuracy"], 0.5)
    assert sweep["exact"] > 0.5


def test_the_report_follows_evaluations_and_sweeps_and_says_how_the_model_was_made(run, data, tmp_path):
    noisy = quanvo.Backend(noise={"channel": "bit_flip", "p": 0.02})
    tuned = quanvo.train(
        data, tmp_path / "tuned", init=run, backend=noisy, epochs=2, controls=True, progress=False
    )
    quanvo.evaluate(tuned, backend=quanvo.Backend(shots=123))
    assert "fast, 123 shots" in (tuned.folder / "report.html").read_text()
    quanvo.sweep(tuned, shots=[10], repeats=1, cases=4, backend={"name": "fast:fake_manila"}, progress=False)
    page = " ".join((tuned.folder / "report.html").read_text().split())
    for fact in ("fine-tuned on fast, bit flip 0.02", "twin, from scratch", "Epoch 2 of 2 was kept"):
        assert fact in page
    assert "On 4 test cases, starting from fast:fake_manila" in page


def test_a_stored_run_and_sweep_of_format_1_are_reported_without_a_false_exact(tmp_path):
    from quanvo.training.reporting.report import write_report

    folder = shutil.copytree(SAMPLE / "finished", tmp_path / "run")
    point = {"varied": "shots", "value": 10, "mean": 0.5, "values": [0.5]}
    sweep = {"format": 1, "metric": "accuracy", "cases": 2, "backend": "fast:fake_fez", "exact": 0.68}
    (folder / "sweep.json").write_text(json.dumps(sweep | {"points": [point]}))
    write_report(folder)
    page = (folder / "report.html").read_text()
    assert "fast:fake_fez without shots: accuracy 68.0%" in page
    assert "Exact:" not in page
    assert f"100.0% [{200 / (2 + 1.96**2):.1f}, 100.0]" in page  # two cases prove little


def test_the_report_names_each_of_many_classes(write_data, tmp_path, quick):
    labels = [f"kind {number}" for number in range(25)] * 5
    run = quanvo.train(write_data(labels=labels), tmp_path / "run", **quick | {"report": True})
    assert all(f"<th>{label}</th>" in (run.folder / "report.html").read_text() for label in labels[:25])


def test_paid_work_that_release_0_1_left_pending_keeps_its_name():
    cases = Cases(np.zeros((1, 1, 2), np.float32))
    backend = quanvo.Backend("ibm:ibm_fez", shots=100, seed=0, mitigation="none", max_qpu_seconds=5)
    assert _pending_path(backend, Path(), "weights", cases).name == "pending-6ca2ddb273fcbb8e.json"


@pytest.mark.parametrize(
    ("confusion", "beats"),
    [
        ([[50, 0], [50, 0]], False),
        ([[90, 0], [10, 0]], False),  # a high accuracy that a constant has too
        ([[28, 22], [22, 28]], False),
        ([[33, 17], [17, 33]], True),
        ([[75, 15], [1, 9]], True),  # a lower accuracy than the constant's, but it finds the rare class
        ([[2, 0], [0, 2]], True),
        ([[1, 1], [1, 1]], False),
        ([[0, 3], [0, 0]], True),  # one class cannot tell
    ],
)
def test_chance_is_what_a_guess_would_score(confusion, beats):
    truth, chosen = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], np.ravel(confusion), axis=1)
    assert beats_chance(classification_scores(truth, np.eye(2)[chosen])) == beats


def test_a_qpus_twin_has_its_shots_and_mitigation_and_none_of_its_own_options():
    qpu = quanvo.Backend("ibm:ibm_fez", shots=64, mitigation="response", twirling=True, max_qpu_seconds=9)
    twin = simulated_twin(qpu).options
    assert (twin.name, twin.shots, twin.mitigation, twin.twirling) == ("fast:fake_fez", 64, "response", False)
