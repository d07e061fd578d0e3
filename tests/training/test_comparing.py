import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import quanvo
from quanvo.data import Dataset, as_cases
from quanvo.training.reporting import intervals
from quanvo.training.reporting.intervals import Outcome
from tests.training.conftest import waves

SMALL = "--recipe robust --dim 4 --depth 1 --epochs 2"


def outcomes(values, subjects=None):
    """From an array (seeds, cases)."""
    return {
        seed: {case: Outcome(float(value), subjects and subjects[case]) for case, value in enumerate(row)}
        for seed, row in enumerate(values)
    }


@pytest.mark.parametrize("right", [0, 7, 19, 20])
def test_one_seed_on_independent_cases_has_wilsons_interval(right):
    _, *ends = intervals.accuracy(outcomes([np.arange(20) < right]))
    assert ends == pytest.approx(list(stats.binomtest(right, 20).proportion_ci(method="wilson")))


def test_equal_seeds_are_no_more_evidence_than_one():
    hits = np.arange(30) < 24
    assert intervals.accuracy(outcomes([hits] * 5)) == pytest.approx(intervals.accuracy(outcomes([hits])))


def test_intervals_cover_the_truth_when_subjects_and_seeds_differ():
    random, subjects, covered = np.random.default_rng(0), [f"s{n // 8}" for n in range(80)], []
    for _ in range(300):
        share = random.beta(2.1, 0.9, 10).repeat(8)  # with a mean of 0.7
        first = random.random((3, 80)) < share
        second = first & (random.random((3, 80)) > random.uniform(0, 0.4, (3, 1)))  # it loses a fifth
        errors = random.normal(size=(3, 80)) ** 2 * 4 * share / 0.7
        first, second, errors = (outcomes(values, subjects) for values in (first, second, errors))
        found = intervals.accuracy(first), intervals.difference(second, first, False), intervals.rmse(errors)
        covered.append(
            [one.low <= truth <= one.high for one, truth in zip(found, (0.7, -0.14, 2), strict=True)]
        )
    assert (np.mean(covered, axis=0) >= 0.93).all()


def test_pairing_finds_a_gap_that_two_intervals_hide_and_proves_no_tie():
    better, worse = (outcomes([np.arange(200) < right]) for right in (150, 140))
    assert intervals.accuracy(better).low < intervals.accuracy(worse).value
    assert intervals.difference(better, worse, False).low > 0
    assert intervals.difference(better, better, False).high > 0


def test_three_commands_give_a_table_of_seeds_and_its_figure(command, data, tmp_path):
    command(f"train {data} --out {tmp_path}/run {SMALL} --seeds 3")
    command(f"evaluate {tmp_path}/run --shots 5")
    printed = command(f"compare {tmp_path}/run --format csv --figure {tmp_path}/scores.pdf").stdout
    table, runs = pd.read_csv(io.StringIO(printed)), quanvo.training.Runs.of(tmp_path / "run")
    assert table.backend[:2].tolist() == ["exact", "fast, 5 shots"]
    assert (set(table.seeds), len(table)) == ({3}, 2 + len(runs[0].metrics["controls"]))
    assert table.score[0] == pytest.approx(np.mean([run.metrics["test_accuracy"] for run in runs]))
    np.testing.assert_allclose(table.difference[1:], table.score[1:] - table.score[0], atol=1e-12)
    assert (tmp_path / "scores.pdf").read_bytes().startswith(b"%PDF")
    assert "fast, 5 shots" in (tmp_path / "run/report.html").read_text()
    assert "such as" in command(f"predict {tmp_path}/run {data}", 1).output
    assert "several seeds" in command(f"train {data} --out {tmp_path}/run {SMALL}", 1).output


def test_each_seed_is_the_run_of_that_seed_and_more_can_be_added(data, tmp_path, quick):
    def backend(seed):
        return quanvo.Backend(shots=20, seed=seed)

    first = quanvo.train(data, tmp_path / "all", backend=backend(4), seed=4, seeds=1, **quick)
    runs = quanvo.train(data, tmp_path / "all", backend=backend(4), seed=4, seeds=2, **quick)
    alone = quanvo.train(data, tmp_path / "one", backend=backend(5), seed=5, **quick)
    assert runs[0] == first[0]
    assert runs[1].metrics | {"seconds": 0} == alone.metrics | {"seconds": 0}
    tuned = quanvo.train(
        data, tmp_path / "tuned", init=runs, seed=4, seeds=2, max_steps=0, refit_cases=0, report=False
    )
    torch.testing.assert_close(tuned[1].model.network.state_dict(), alone.model.network.state_dict())


def test_overwriting_does_not_train_the_finished_seeds_of_an_interrupted_call_again(data, tmp_path, quick):
    def refuse_the_second(*_):
        asked.append(None)
        if len(asked) == 2:
            raise KeyboardInterrupt

    asked, call = [], quick | {"seeds": 2, "overwrite": True, "approve": refuse_the_second}
    with pytest.raises(KeyboardInterrupt):
        quanvo.train(data, tmp_path / "run", **call)
    quanvo.train(data, tmp_path / "run", **call)
    assert len(asked) == 3
    assert not list(tmp_path.rglob("checkpoint*"))


def test_runs_are_paired_on_the_cases_that_they_share(data, tmp_path, quick):
    first, second = (quanvo.train(data, tmp_path / f"{dim}/run", **quick | {"dim": dim}) for dim in (2, 4))
    quanvo.evaluate(first, cases=4)
    rows = quanvo.compare(first, second).rows
    assert [(row.run, row.against, row.paired_cases) for row in rows if row.kind == "exact"] == [
        ("2/run", None, None),
        ("2/run", 1, 4),
        ("4/run", 1, 8),
    ]


def test_a_comparison_counts_subjects_and_scores_regression(tmp_path, quick):
    cases = as_cases(waves(["a"] * 60), np.linspace(0, 1, 60))
    cases = type(cases)(cases.x, cases.y, cases.lengths, subjects=np.repeat(list("abcdefghijklmno"), 4))
    run = quanvo.train(Dataset("sizes", "series", "regression", (), cases), tmp_path, **quick)
    model, constant = quanvo.compare(run).rows
    assert (model.cases, model.subjects) == (12, 3)
    assert model.score.value == pytest.approx(run.metrics["test_rmse"])
    assert constant.difference.value == pytest.approx(constant.score.value - model.score.value)


def test_a_users_name_stays_text_in_every_format(data, tmp_path, quick):
    name = "=a|b_ <i>&$x^2$ \\end{y} 5% [z](w)\nnext"
    comparison = quanvo.compare(quanvo.train(data, tmp_path / name, **quick))
    assert pd.read_csv(io.StringIO(comparison.csv())).run[0] == f"'{name}"
    assert r"=a\|b\_ \<i\>\&\$x^2\$ \\end{y} 5% [z\](w) next" in comparison.markdown()
    assert r"\&\$x\textasciicircum{}2\$ \textbackslash{}end\{y\} 5\%" in comparison.latex()
    assert len({len(re.findall(r"(?<!\\)&", line)) for line in comparison.latex().splitlines()} - {0}) == 1
    assert "&lt;i&gt;" in comparison._repr_html_()
    other = quanvo.train(data, tmp_path / "$\\broken{$ --><", **quick)
    quanvo.compare(tmp_path / name, other).figure(tmp_path / "scores.svg")
    assert "$\\broken{$ --><, Model" in "".join(
        ElementTree.parse(tmp_path / "scores.svg").getroot().itertext()
    )


def test_a_figure_replaces_only_an_earlier_figure(data, tmp_path, quick):
    comparison = quanvo.compare(quanvo.train(data, tmp_path / "run", **quick))
    for _ in range(2):
        comparison.figure(tmp_path / "scores.pdf")
    (tmp_path / "paper.pdf").write_text("mine")
    with pytest.raises(quanvo.QuanvoError, match="no figure of an earlier"):
        comparison.figure(tmp_path / "paper.pdf")
    with pytest.raises(quanvo.QuanvoError, match="holds no finished run"):
        quanvo.compare(tmp_path / "nowhere")
