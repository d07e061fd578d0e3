"""What `quanvo.train` returns: a finished run, or one for each of several seeds."""

import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, cast

from quanvo.data import Cases
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.fitting.own_module import Builder, as_builder
from quanvo.training.records.evaluations import Evaluation, saved_evaluations
from quanvo.training.records.files import read_json
from quanvo.training.records.folder import seed_folders
from quanvo.training.records.metrics import Metrics
from quanvo.training.reporting.comparison import compare


@dataclasses.dataclass(frozen=True, repr=False)
class Run:
    """A finished run, as `quanvo.train` returns it. It stands for its folder wherever a path is expected.

    `metrics` holds these keys, as far as they apply:

    | key | meaning |
    | --- | --- |
    | `test_accuracy`, `test_accuracy_std_error`, `test_balanced_accuracy` | from 0 to 1 |
    | `test_top5_accuracy` | with more than five classes |
    | `test_rmse`, `test_mae`, `test_r2` | for regression, in the target's unit |
    | `test_cases`, `test_loss`, `classes`, `test_confusion` | the matrix has a row for each true class |
    | `history`, `kept_epoch` | each epoch's learning rate and scores; the epoch that was saved |
    | `parameters`, `seconds` | the number of trained parameters, and the time of training |
    | `backend`, `usage` | the backend's options; its jobs, circuits, shots and QPU seconds |
    | `quoted_qpu_seconds` | on a simulated device, what the real one would charge for the same jobs |
    | `controls` | the scores of the models to compare with |

    The controls are `classical` (`Conv1d`, or max pooling), `frozen` (the circuits' angles stay random),
    `frozen_gains` (the narrow network's gains and levels do) and `constant` (the commonest class, or the
    mean).

    Attributes:
        folder: Where the run is kept.
        metrics: The contents of its metrics.json.
        build: The function that builds the network, if that is your own. No folder holds it.
        test_cases: The test cases, if they were given in memory. No folder holds those either.

    Examples:
        >>> import quanvo
        >>> _ = quanvo.train("ItalyPowerDemand", "runs/power", epochs=2, controls=False)
        >>> quanvo.Run.load("runs/power").model.classes
        ('1', '2')
    """

    folder: Path
    metrics: Metrics
    build: Builder | None = dataclasses.field(default=None, compare=False)
    test_cases: Cases | None = dataclasses.field(default=None, compare=False)

    @classmethod
    def load(cls, run: "RunLike", model: object = None) -> "Run":
        """Open a run's folder. `model` is that of `quanvo.train`, if the network is the user's own."""
        if isinstance(run, Run):
            return dataclasses.replace(run, build=as_builder(model) or run.build)
        path = Path(run, "metrics.json")  # a model's two files suffice to evaluate it
        return cls(Path(run), cast(Metrics, read_json(path) if path.exists() else {}), as_builder(model))

    @property
    def model(self) -> TrainedModel:
        """The trained model, read from the folder anew."""
        return TrainedModel.load(self.folder, self.build)

    @property
    def evaluations(self) -> list[Evaluation]:
        """The saved evaluations of the model and its controls, oldest first."""
        return saved_evaluations(self.folder, TrainedModel.digest(self.folder))

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r}{_mean_score([self])})"

    def _repr_html_(self) -> str | None:
        return compare(self).html() if "test_cases" in self.metrics else None


class Runs(tuple[Run, ...]):
    """The same run with several seeds, in the folders seed-0, seed-1, … of `folder`."""

    @classmethod
    def of(cls, run: "RunLike", model: object = None) -> Self:
        """Open each seed of `run`. The result is empty if that is a single run."""
        return cls(
            Run.load(one, model) for one in (run if isinstance(run, Runs) else seed_folders(Path(run)))
        )

    @property
    def folder(self) -> Path:
        """The folder that holds all the seeds."""
        return self[0].folder.parent

    @property
    def build(self) -> Builder | None:
        """The function that builds the network, if that is your own."""
        return self[0].build

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Runs({str(self.folder)!r}, seeds={len(self)}{_mean_score(self)})"

    def _repr_html_(self) -> str | None:
        return compare(*self).html() if "test_cases" in self[0].metrics else None


RunLike = str | Path | Run | Runs


def _mean_score(runs: Sequence[Run]) -> str:
    metrics = [cast(dict[str, Any], run.metrics) for run in runs]
    keys = [key for key in ("test_accuracy", "test_rmse") if all(key in one for one in metrics)]
    return "".join(f", {key}={statistics.fmean(one[key] for one in metrics):.4g}" for key in keys)
