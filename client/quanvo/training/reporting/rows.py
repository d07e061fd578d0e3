"""The rows of a comparison: each model on each backend, with its seeds and repeats gathered."""

import collections
import dataclasses
import itertools
import json
import statistics
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

from quanvo.training.fitting.model import TrainedModel
from quanvo.training.records.evaluations import (
    BEFORE_ADAPTING,
    Evaluation,
    backend_label,
    is_exact,
    saved_evaluations,
)
from quanvo.training.records.files import RunError, read_json
from quanvo.training.records.folder import RunRecord, is_seed_folder
from quanvo.training.records.metrics import Metrics
from quanvo.training.reporting import intervals
from quanvo.training.reporting.intervals import Estimate, Outcome, Outcomes

Kind = Literal["exact", "simulated", "QPU", "control"]
KINDS: tuple[Kind, ...] = ("exact", "simulated", "QPU", "control")
METRIC_NAMES = {"accuracy": "Accuracy", "rmse": "RMSE", "loss": "Loss"}
ADAPTED, MEASURED = "Adapted model", "Model from measurements"


@dataclasses.dataclass(frozen=True)
class Row:
    """One model on one backend. Counts and costs are means for one evaluation of one seed."""

    run: str
    model: str
    backend: str
    kind: Kind
    data: str | None  # None for the run's own test cases
    metric: Literal["accuracy", "rmse"]
    seeds: int
    cases: int
    subjects: int | None
    score: Estimate
    circuits: float | None
    shots: float | None
    qpu_seconds: float | None
    training_qpu_seconds: float  # of the run's own training and test
    fine_tuned: bool
    difference: Estimate | None = None  # this row less the row `against`, on `paired_cases`
    against: int | None = None  # rows count from 1
    paired_cases: int | None = None


def one_line(text: str) -> str:
    """Replace line breaks and control characters, which would end a table's row or spoil an SVG file."""
    return "".join(character if character.isprintable() else " " for character in text)


def control_title(name: str, record: RunRecord) -> str:
    titles = {
        "classical": "Max pooling" if record.settings.every else "Classical twin",
        "frozen": "Frozen angles",
        "constant": "Commonest class" if record.preparation.classes else "Mean target",
    }
    title = titles.get(name) or name.replace("_", " ").replace("-", " ").capitalize()
    trained_anew = "init" in record.asked and name not in ("constant", BEFORE_ADAPTING)
    return f"{title}, from scratch" if trained_anew else title


def model_title(record: RunRecord) -> str:
    in_steps = "Fine-tuned model" if "init" in record.asked else "Model"
    return {"adapt": ADAPTED, "scratch": MEASURED, "steps": in_steps}[record.settings.device_training]


class _Saved(NamedTuple):
    folder: Path
    record: RunRecord
    metrics: Metrics

    @classmethod
    def read(cls, folder: Path) -> "_Saved":
        record = RunRecord.read(folder)
        if not record or not (folder / "metrics.json").exists():
            remedy = "Repeat its training command to finish it." if record else "Name the --out of a run."
            raise RunError(f"{folder} holds no finished run. {remedy}")
        return cls(folder, record, cast(Metrics, read_json(folder / "metrics.json")))

    @property
    def family(self) -> tuple[Path, str]:
        """What the seeds of one run have in common."""
        asked = {name: value for name, value in self.record.asked.items() if name not in ("seed", "init")}
        out = self.folder.parent if is_seed_folder(self.folder) else self.folder
        return out, json.dumps([self.record.data.fingerprint, asked], sort_keys=True)


class _Setting(NamedTuple):
    """What the evaluations in one row have in common."""

    data: str | None
    kind: Kind
    control: str | None
    backend: str
    cases: int | None  # None for as many as the run's own test had

    @property
    def place(self) -> tuple[str, int, bool, bool]:
        """Its order in a run. An adapted model suits only its device, so all is judged by the one before."""
        kind = -1 if self.control == BEFORE_ADAPTING else KINDS.index(self.kind)
        return self.data or "", kind, self.control == "constant", self.cases is not None


class _Trial(NamedTuple):
    seed: int
    outcomes: dict[Hashable, Outcome]
    usage: dict[str, float] | None  # None for a run of release 0.1, which kept its scores alone


def rows_of(folders: Sequence[Path]) -> list[Row]:
    """Gather the saved evaluations of finished runs, and pair each row with the one that it is judged by."""
    families = collections.defaultdict(list)
    for run in map(_Saved.read, dict.fromkeys(folder.resolve() for folder in folders)):
        families[run.family].append(run)
    rows: list[Row] = []
    leading: list[tuple[int, str, Outcomes]] = []  # each run's first row for each of its data
    for name, runs in zip(_names([*families], [*families.values()]), families.values(), strict=True):
        trials = collections.defaultdict(list)
        for run in runs:
            for setting, trial in _trials(run):
                trials[setting].append(trial)
        firsts: dict[str | None, tuple[int, str, Outcomes]] = {}
        for setting in sorted(trials, key=lambda setting: setting.place):
            outcomes = _averaged(trials[setting])
            row = _row(name, runs, setting, trials[setting], outcomes)
            rows.append(_paired(row, outcomes, [firsts[row.data]] if row.data in firsts else leading))
            firsts.setdefault(row.data, (len(rows), row.metric, outcomes))
        leading += firsts.values()
    return rows


def _names(families: list[tuple[Path, str]], members: list[list[_Saved]]) -> list[str]:
    """Name each run by its folder, with as many of the folders above as tell the runs apart."""
    outs = [out for out, _ in families]
    paths = [out if outs.count(out) == 1 else runs[0].folder for out, runs in zip(outs, members, strict=True)]
    depth = next(n for n in itertools.count(1) if len({path.parts[-n:] for path in paths}) == len(paths))
    return [str(Path(*path.parts[-depth:])) for path in paths]


def _setting(
    backend: dict[str, Any], control: str | None, data: str | None = None, cases: int | None = None
) -> _Setting:
    kind: Kind = (
        "exact" if is_exact(backend) else "QPU" if backend["name"].startswith("ibm:") else "simulated"
    )
    return _Setting(data, "control" if control else kind, control, backend_label(backend), cases)


def _trials(run: _Saved) -> Iterator[tuple[_Setting, _Trial]]:
    seed, count, classes = (
        run.record.settings.seed,
        run.metrics.get("test_cases", 0),
        run.record.preparation.classes,
    )
    evaluations = [one for one in saved_evaluations(run.folder, TrainedModel.digest(run.folder)) if one.truth]
    own = {digest for one in evaluations if one.data is None for digest in one.digests}
    found = set()
    for one in evaluations:
        data = None if own.issuperset(one.digests) else one.data
        setting = _setting(
            one.backend, one.control, data, None if len(one.digests) == count else len(one.digests)
        )
        found.add(setting)
        yield setting, _Trial(seed, _outcomes(one, bool(classes)), one.usage)
    stored: list[tuple[str | None, Metrics]] = [(None, run.metrics), *run.metrics["controls"].items()]
    for control, scores in stored if count else ():
        setting = _setting({"name": "fast"} if control else run.metrics["backend"], control)
        if setting not in found:  # so cases that give the stored score stand in, and pair with no others
            right = round(scores.get("test_accuracy", 0) * count)
            values = [float(case < right) if classes else scores["test_rmse"] ** 2 for case in range(count)]
            yield setting, _Trial(seed, {object(): Outcome(value) for value in values}, None)


def _outcomes(evaluation: Evaluation, of_classes: bool) -> dict[Hashable, Outcome]:
    outcomes: dict[Hashable, Outcome] = {}
    copies: collections.Counter[str] = collections.Counter()
    subjects: Sequence[str | None] = evaluation.subjects or [None] * len(evaluation.digests)
    cases = zip(evaluation.digests, evaluation.truth or (), evaluation.predictions, subjects, strict=True)
    for digest, truth, prediction, subject in cases:
        copies[digest] += 1
        value = float(truth == prediction) if of_classes else (truth - prediction) ** 2
        outcomes[digest, copies[digest], truth] = Outcome(value, subject)
    return outcomes


def _averaged(trials: list[_Trial]) -> Outcomes:
    """Average each case over a seed's repeats."""
    repeats: dict[int, dict[Hashable, list[Outcome]]] = collections.defaultdict(dict)
    for trial in trials:
        for case, outcome in trial.outcomes.items():
            repeats[trial.seed].setdefault(case, []).append(outcome)
    return {
        seed: {
            case: Outcome(sum(one.value for one in each) / len(each), each[0].subject)
            for case, each in cases.items()
        }
        for seed, cases in repeats.items()
    }


def _row(name: str, runs: list[_Saved], setting: _Setting, trials: list[_Trial], outcomes: Outcomes) -> Row:
    record, usages = runs[0].record, [trial.usage for trial in trials if trial.usage is not None]
    classes, fine_tuned = record.preparation.classes, "init" in record.asked
    score = intervals.accuracy(outcomes) if classes else intervals.rmse(outcomes)
    if len(usages) < len(trials) and (not classes or record.shares_subjects is not None):
        score = Estimate(score.value)  # this interval needs each case's outcome

    def cost(unit: str) -> float | None:
        return statistics.fmean(usage.get(unit, 0) for usage in usages) if usages else None

    subjects = (len({one.subject for one in cases.values()} - {None}) for cases in outcomes.values())
    return Row(
        run=name,
        model=control_title(setting.control, record) if setting.control else model_title(record),
        backend=setting.backend,
        kind=setting.kind,
        data=setting.data,
        metric="accuracy" if classes else "rmse",
        seeds=len(outcomes),
        cases=_mean_cases(outcomes),
        subjects=round(statistics.fmean(subjects)) or None,
        score=score,
        circuits=cost("circuits"),
        shots=cost("shots"),
        qpu_seconds=cost("qpu_seconds"),
        training_qpu_seconds=0
        if setting.control
        else statistics.fmean(run.metrics["usage"]["qpu_seconds"] for run in runs),
        fine_tuned=fine_tuned,
    )


def _mean_cases(outcomes: Outcomes) -> int:
    return round(statistics.fmean(map(len, outcomes.values())))


def _paired(row: Row, outcomes: Outcomes, candidates: list[tuple[int, str, Outcomes]]) -> Row:
    """Add the difference from the first of the `candidates` that shares cases with this row."""
    for number, metric, others in candidates:
        mine, theirs = intervals.shared(outcomes, others)
        if mine and metric == row.metric:
            difference = intervals.difference(mine, theirs, of_rmse=metric == "rmse")
            return dataclasses.replace(
                row, difference=difference, against=number, paired_cases=_mean_cases(mine)
            )
    return row
