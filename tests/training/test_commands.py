import io
import json
import re
import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest

SMALL = "--recipe robust --dim 4 --depth 1 --epochs 2"
BARE = f"{SMALL} --no-controls --no-report"


def test_train_writes_metrics_and_a_self_contained_report(command, write_data, tmp_path):
    data = write_data(labels=["<script>alert(1)</script>", "$\\plain$"] * 20)
    output = command(f"train {data} --out {tmp_path}/run {SMALL} --validation 0.2").output
    metrics, page = (
        json.loads((tmp_path / "run/metrics.json").read_text()),
        (tmp_path / "run/report.html").read_text(),
    )
    assert f"Test accuracy {metrics['test_accuracy']:.1%} on 8 cases" in output
    assert metrics["controls"].keys() == {"constant", "classical", "frozen"}
    assert metrics["controls"]["frozen"]["parameters"] < metrics["parameters"]
    assert all(
        part in page for part in ("Classical twin", "Frozen angles", "Confusion", "circuits", "theta[0]")
    )
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}


def test_aer_without_a_url_starts_its_own_service(command, data, tmp_path):
    output = command(f"train {data} --out {tmp_path}/run --backend aer {BARE} --max-steps 1").output
    assert re.search(r"Cost on aer: \d+ jobs", output)


def test_evaluate_never_scores_on_the_runs_training_cases(command, data, write_data, tmp_path):
    command(f"train {data} --out {tmp_path}/run {BARE}")
    assert "on 8 cases" in command(f"evaluate {tmp_path}/run {data}").output
    other = write_data("other", labels=["Slow ", "quick"] * 6)
    assert "on 12 cases" in command(f"evaluate {tmp_path}/run {other} --noise bit_flip:0.1 --shots 20").output
    assert "on 4 cases" in command(f"evaluate {tmp_path}/run {other} --cases 4").output
    command(f"train {data} --test {other} --out {tmp_path}/pair {BARE}")
    assert "Warning: The run trained" in command(f"evaluate {tmp_path}/pair {data}").output
    write_data(labels=["slow", "quick"] * 7)
    assert "has changed since the run" in command(f"evaluate {tmp_path}/run", 1).output


def test_a_sweep_shows_what_shots_and_noise_cost(command, data, tmp_path):
    command(f"train {data} --out {tmp_path}/run {BARE} --epochs 40")
    command(f"evaluate {tmp_path}/run --sweep-shots 1,100000 --sweep-noise 0,0.5 --sweep-channels bit_flip")
    sweep = json.loads((tmp_path / "run/sweep.json").read_text())
    one_shot, many_shots, no_noise, erased = (point["mean"] for point in sweep["points"])
    assert many_shots == no_noise == sweep["exact"] == 1
    assert one_shot < 0.9
    assert erased == 0.5
    assert (tmp_path / "run/sweep.png").read_bytes().startswith(b"\x89PNG")


def test_predict_takes_unlabelled_rows_and_keeps_labels_as_text(command, write_data, tmp_path):
    command(f"train {write_data(labels=['=1+1', '@x'] * 10)} --out {tmp_path}/run {BARE}")
    (tmp_path / "new.csv").write_text(("0.5,1," * 12)[:-1] + "\n")
    table = pd.read_csv(io.StringIO(command(f"predict {tmp_path}/run {tmp_path}/new.csv").stdout))
    assert table["prediction"].tolist() in (["'=1+1"], ["'@x"])
    assert table.filter(like="p(").to_numpy().sum() == pytest.approx(1)
    assert (
        "exists" in command(f"predict {tmp_path}/run {tmp_path}/new.csv --out {tmp_path}/new.csv", 2).output
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--depth 9 --kernel-size 3", "depth=5 fits"),
        ("--epochs 0", "epochs: input should be greater than or equal to 1"),
        ("--model resnet18", "no model for series"),
        ("--every 10", "applies to backbones for images"),
        ("--preset Chinatwn", "Did you mean 'Chinatown'"),
        ("--noise sparks:0.1", "depolarizing"),
        ("--validation 0.9", "at least 2 are needed"),
        ("--last-layers 9", "quantum layers"),
        ("--init nowhere", "holds no trained model"),
        ("--device abacus", "abacus"),
    ],
)
def test_bad_settings_name_their_cause_and_leave_no_run(command, data, tmp_path, options, message):
    assert message in command(f"train {data} --out {tmp_path}/run {options}", 1).output
    assert not (tmp_path / "run/run.json").exists()


def test_the_digits_example_runs(service_url, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", "--epochs", "1", "--cases", "20", "--url", service_url])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/hqd_digits.py"))
    assert re.search(r"1,\d+ circuits so far\nTest accuracy", capsys.readouterr().out)


@pytest.mark.parametrize("option", ["--momentum 0.5", "--milestones 1", "--decay 0.5"])
def test_a_setting_without_effect_is_refused(command, data, tmp_path, option):
    assert "no effect without" in command(f"train {data} --out {tmp_path}/run {option}", exit_code=1).output


def test_noise_on_a_model_without_circuits_is_not_passed_over(command, data, tmp_path):
    command(f"train {data} --out {tmp_path}/run {BARE} --model fcn")
    assert "have no effect" in command(f"evaluate {tmp_path}/run --shots 10").output
    assert "runs no circuit" in command(f"evaluate {tmp_path}/run --sweep-noise 0,1", exit_code=1).output
    assert "need --sweep-noise" in command(f"evaluate {tmp_path}/run --sweep-at gates", exit_code=2).output


def test_a_quote_counts_what_train_runs_with_shots(command, data, tmp_path):
    work = f"{data} {SMALL} --backend fast --shots 10"
    quoted = json.loads(command(f"quote {work} --json").stdout)["total"]["usage"]["circuits"]
    assert (
        f" {quoted:,} circuits"
        in command(f"train {work} --out {tmp_path}/run --no-controls --no-report").stdout
    )


def test_a_run_that_overflows_names_the_learning_rate(command, data, tmp_path):
    line = f"train {data} --out {tmp_path}/run {BARE} --epochs 20 --optimizer sgd --learning-rate 1e30"
    assert "Lower the learning rate" in command(line, exit_code=1).output
