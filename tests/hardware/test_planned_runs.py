"""One call goes from data to a score on the QPU, within its cap, and pays for nothing twice."""

import re

import numpy as np
import pytest
from typer.testing import CliRunner

import quanvo
from quanvo.cli import app
from quanvo.training import AtChance, device_run
from quanvo.training.fitting import adapting
from quanvo.training.records.folder import RunRecord
from tests.training.conftest import waves

Y = np.array(["slow", "quick"] * 40)
DATA = waves(Y), Y
SMALL = {"circuits": (3, 4, 3, 32, 12, 64), "test_share": 0.5, "controls": False, "report": False}


QUICK = SMALL | {"epochs": 20, "measured_cases": 8, "test_cases": 8, "measured_epochs": 1}


class Declined(Exception):
    pass


def decline(*_):
    raise Declined


@pytest.fixture
def qpu(lab):
    return lambda cap=60: quanvo.Backend("ibm:ibm_fez", url=lab.url, api_key=lab.key, max_qpu_seconds=cap)


def test_a_run_fits_its_cap_asks_once_and_waits_four_times(qpu, ibm, tmp_path, capsys):
    asked = []
    run = quanvo.train(
        DATA, tmp_path, backend=qpu(18), epochs=20, approve=lambda *_: asked.append(1), **SMALL
    )
    shown = capsys.readouterr().err
    assert all(words in shown for words in ("Plan: ", "Quote for ibm:ibm_fez", "This plan on fast:fake_fez"))
    assert (len(asked), len(ibm.jobs)) == (1, 4) and run.model.settings.measured_cases < 128
    assert run.metrics["usage"]["qpu_seconds"] == ibm.charged_seconds <= 18
    assert run.metrics["test_accuracy"] >= 0.9
    rows = quanvo.compare(run).rows
    assert [row.kind for row in rows] == ["control", "exact", "simulated", "QPU", "control"]
    assert (rows[0].model, rows[3].model, rows[3].against) == ("Before adapting", "Adapted model", 1)


@pytest.mark.parametrize(
    ("module", "name", "calls"),
    [
        (adapting, "write_tensors", 0),
        (adapting, "_learn", 2),
        (device_run, "score_on", 0),
        (device_run, "score_on", 1),
    ],
)
def test_a_run_resumes_from_any_point_under_the_same_cap(
    qpu, ibm, tmp_path, monkeypatch, module, name, calls
):
    function, left = getattr(module, name), [calls]

    def interrupted(*arguments, **options):
        left[0] -= bool(ibm.jobs)
        if left[0] < 0:
            raise KeyboardInterrupt
        return function(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(module, name, interrupted)
        left[0] -= name == "_learn"
        quanvo.train(DATA, tmp_path, backend=qpu(18), epochs=20, **SMALL)
    run = quanvo.train(DATA, tmp_path, backend=qpu(18), epochs=20, **SMALL)
    assert len(ibm.jobs) == run.metrics["usage"]["jobs"] == 4
    assert run.metrics["usage"]["qpu_seconds"] == ibm.charged_seconds


def test_training_from_scratch_learns_from_measurements_alone(qpu, ibm, tmp_path):
    settings = {"device_training": "scratch", "measured_cases": 60, "measured_epochs": 60}
    run = quanvo.train(DATA, tmp_path, backend=qpu(), **settings, **SMALL)
    untrained = quanvo.TrainedModel(run.model.settings, run.model.preparation).network
    assert all(
        run.model.network.get_parameter(n).equal(untrained.get_parameter(n))
        for n in ("first.gain", "head.gain")
    )
    assert (run.metrics["history"], len(ibm.jobs)) == ([], 4) and run.metrics["test_accuracy"] >= 0.85


def test_nothing_is_spent_on_a_model_at_chance_or_under_too_small_a_cap(qpu, ibm, tmp_path):
    noise = np.random.default_rng(0).normal(size=(80, 24))
    with pytest.raises(AtChance, match="--insist"):
        quanvo.train((noise, Y), tmp_path / "noise", backend=qpu(), epochs=2, **SMALL)
    with pytest.raises(quanvo.BudgetExceeded, match=r"--max-qpu-seconds \d+ fits it"):
        quanvo.train(DATA, tmp_path / "poor", backend=qpu(5), **SMALL)
    assert not ibm.jobs


def test_a_small_cap_gets_the_shots_that_fit_and_a_smaller_one_the_cases_that_would(
    qpu, ibm, tmp_path, capsys
):
    run = quanvo.train(DATA, tmp_path, epochs=20, **SMALL | {"circuits": (3, 4, 3, 200, 12, 400)})
    with pytest.raises(quanvo.BudgetExceeded, match=r"--cases \d+") as refusal:
        quanvo.evaluate(run, backend=qpu(10))
    assert not ibm.jobs
    quanvo.evaluate(run, backend=qpu(10), cases=int(re.search(r"--cases (\d+)", str(refusal.value))[1]))
    ibm.reset()
    scores = quanvo.evaluate(run, backend=qpu(16))
    assert f"at most {scores['backend']['most_shots']}." in capsys.readouterr().err
    assert 32 <= scores["backend"]["most_shots"] < 400 and ibm.charged_seconds <= 16
    assert quanvo.evaluate(run, backend=qpu(16))["reused"]


def test_the_fine_tuning_of_the_first_releases_manual_fits_the_caps_that_it_gave(qpu, tmp_path):
    device = quanvo.Backend("fast:fake_fez", shots=1000, input_gradient="ideal")
    quiet = {"controls": False, "report": False, "test_cases": 200}
    run = quanvo.train("ItalyPowerDemand", tmp_path / "first", backend=device, max_steps=1, **quiet)
    options = {"shots": 1000, "input_gradient": "ideal"}
    tuning = {"init": run, "max_steps": 10, "test_cases": 10, "approve": decline}  # asked if it fits
    with pytest.raises(Declined):
        quanvo.train(
            "ItalyPowerDemand", tmp_path / "tuned", backend=qpu(200).with_options(**options), **tuning
        )
    with pytest.raises(Declined):
        quanvo.evaluate(
            run, cases=200, backend=qpu(80).with_options(shots=1000), approve=decline, insist=True
        )


def test_a_declined_run_is_planned_again_for_another_cap(qpu, ibm, tmp_path, capsys):
    def plan(cap, **settings):
        with pytest.raises(Declined):
            quanvo.train(DATA, tmp_path, backend=qpu(cap), approve=decline, insist=True, **settings)
        return RunRecord.read(tmp_path).settings

    quick = SMALL | {"epochs": 2, "measured_epochs": 0}
    large, small = plan(60, **quick), plan(18, **quick)
    assert small.measured_cases < large.measured_cases and "Resuming at step 4" in capsys.readouterr().err
    sized = quick | {"circuits": None, "overwrite": True, "measured_cases": 8, "test_cases": 8}
    assert plan(20, **sized).case_qpu_seconds < plan(30, **sized).case_qpu_seconds
    assert not ibm.jobs and not list(tmp_path.glob("replaced-*"))


def test_overwriting_keeps_a_paid_run(qpu, tmp_path):
    paid = quanvo.train(DATA, tmp_path, backend=qpu(), **QUICK)
    table = quanvo.compare(paid).rows
    with pytest.raises(Declined):
        quanvo.train(DATA, tmp_path, backend=qpu(), overwrite=True, approve=decline, **QUICK)
    assert len(list(tmp_path.glob("replaced-1/measured-*"))) == 2
    assert [row.score for row in quanvo.compare(tmp_path / "replaced-1").rows] == [row.score for row in table]


@pytest.mark.parametrize(("seeds", "budget"), [(None, 18), (2, 36)])
def test_a_key_that_falls_short_is_offered_a_cap_that_fits(qpu, lab, ibm, tmp_path, seeds, budget):
    lab.use_new_key(budget)
    settings = SMALL | {"epochs": 1, "measured_epochs": 0, "seeds": seeds, "approve": decline, "insist": True}
    with pytest.raises(quanvo.BudgetExceeded, match="give --max-qpu-seconds 18,"):
        quanvo.train(DATA, tmp_path, backend=qpu(60), **settings)
    with pytest.raises(Declined):
        quanvo.train(DATA, tmp_path, backend=qpu(18), **settings)


def test_too_many_steps_are_offered_a_number_that_fits(qpu, tmp_path):
    tuning = {"init": quanvo.train(DATA, tmp_path / "first", epochs=1, **SMALL), "last_layers": 1}
    with pytest.raises(quanvo.BudgetExceeded, match="--device-training adapt") as refusal:
        quanvo.train(DATA, tmp_path / "tuned", backend=qpu(50), **tuning)
    steps = int(re.search(r"--max-steps (\d+),", str(refusal.value))[1])
    with pytest.raises(Declined):
        quanvo.train(DATA, tmp_path / "tuned", backend=qpu(50), max_steps=steps, approve=decline, **tuning)


def test_several_seeds_are_quoted_one_cap_and_ask_once(lab, ibm, tmp_path, monkeypatch):
    np.savez(tmp_path / "data.npz", x=DATA[0], y=Y)
    flags = ["--circuits=3,4,3,32,12,64", "--epochs=20", "--measured-cases=8", "--test-cases=8", "--seeds=2"]
    work = [
        str(tmp_path / "data.npz"),
        *flags,
        "--backend=ibm:ibm_fez",
        "--url",
        lab.url,
        "--api-key",
        lab.key,
    ]
    cap = int(re.search(r"allow (\d+) for", CliRunner().invoke(app, ["quote", *work]).stdout)[1])
    monkeypatch.setattr("quanvo.cli.quote._has_terminal", lambda: True)
    train = [
        "train",
        *work,
        f"--max-qpu-seconds={cap}",
        f"--out={tmp_path}/run",
        "--no-controls",
        "--no-report",
    ]
    result = CliRunner().invoke(app, train, input="y\n")
    assert (result.exit_code, result.stderr.count(f"= {2 * cap} QPU seconds in all?")) == (0, 1)
    assert cap < ibm.charged_seconds <= 2 * cap
