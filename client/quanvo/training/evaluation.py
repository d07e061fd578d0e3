"""A saved model on any backend: scores, sweeps over shots and noise, and predictions."""

import contextlib
import dataclasses
import functools
import hashlib
import statistics
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.progress import track

from quanvo._backend import Backend, warn_if_unused
from quanvo.data import Cases, Dataset, ReadOptions, load
from quanvo.nn import set_backend
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.fitting.progress import stderr_console
from quanvo.training.preparing.sources import LoadedData, Source, reading_like
from quanvo.training.records.files import RunError, read_json, write_atomically, write_json
from quanvo.training.records.folder import RunRecord
from quanvo.training.records.metrics import Metrics
from quanvo.training.records.splits import case_digests, fingerprint, subset, take
from quanvo.training.spending import Approve, Work
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.gates.seeds import derive_seed

if TYPE_CHECKING:
    import pandas as pd

_NO_CIRCUIT = "runs no circuit when it predicts"


def _held_out(folder: Path, model: TrainedModel, data: Source | None, read: ReadOptions | None) -> Cases:
    """Of the run's own data its test cases; of other data the TEST part, or else all."""
    record = RunRecord.read(folder)
    if data is not None:
        loaded = LoadedData.of(data, reading_like(folder, model, data, read))
    elif record and record.data.source:
        loaded = LoadedData.of(record.data.source, ReadOptions(**record.data.read), record.data.test)
        if loaded.record.fingerprint != record.data.fingerprint:
            raise RunError(f"{record.data.source} has changed since the run. Name the data to evaluate on.")
    else:
        raise RunError(f"{folder} does not say where its data are. Name the data to evaluate on.")
    if not record or loaded.record.fingerprint != record.data.fingerprint:
        _tell(loaded.dataset, stacklevel=4)
        return _not_learnt(loaded.dataset.test or loaded.dataset.train, set(record.learnt if record else ()))
    if not record.split.test:
        raise RunError("the run held out none of these cases. Name other data to evaluate on.")
    return take(loaded.pool, record.split.test)


def _tell(dataset: Dataset, stacklevel: int) -> None:
    for note in dataset.notes:
        warnings.warn(note, stacklevel=stacklevel)


def _not_learnt(cases: Cases, learnt: set[str]) -> Cases:
    new = np.flatnonzero([digest not in learnt for digest in case_digests(cases)])
    if not len(new):
        warnings.warn("The run trained or validated on all these cases, so this is no test.", stacklevel=4)
    elif len(new) < len(cases):
        warnings.warn(f"Left out {len(cases) - len(new):,} cases that the run has learnt from.", stacklevel=4)
        return take(cases, new)
    return cases


def _dry_run(model: TrainedModel, cases: Cases, backend: Backend) -> None:
    set_backend(model.network, backend)
    model.outputs(cases)


def evaluation_work(
    run: str | Path,
    backend: Backend,
    data: Source | None = None,
    read: ReadOptions | None = None,
    cases: int | None = None,
    seed: int = 0,
) -> Work:
    """The jobs that `evaluate` would send to `backend`."""
    model = TrainedModel.load(run)
    chosen = subset(_held_out(Path(run), model, data, read), cases, seed)
    model.check_fits(chosen)
    return Work(backend, functools.partial(_dry_run, model, chosen))


@contextlib.contextmanager
def _running_on(
    backend: Backend, folder: Path, model: TrainedModel, cases: Cases, approve: Approve | None
) -> Iterator[None]:
    """Move the model to `backend`. If paid work is interrupted, the same call picks up what was paid for."""
    model.check_fits(cases)
    size = model.preparation.size
    if len(size) == 1 and (others := np.count_nonzero(cases.lengths != size[0])):
        warnings.warn(
            f"The model was trained on {size[0]} steps, and {others} series have another length.",
            stacklevel=4,
        )
    warn_if_unused(backend, model.settings.predicts_with_circuits, _NO_CIRCUIT)
    pending = _pending(backend, folder, cases) if backend.options.on_qpu else None
    if pending and pending.exists():
        backend.load_state_dict(read_json(pending))
    Work(backend, functools.partial(_dry_run, model, cases)).authorize(approve, stderr_console(True))
    set_backend(model.network, backend)
    if pending:
        write_json(pending, backend.state_dict(), digest=True)
    yield
    if pending:
        pending.unlink(missing_ok=True)


def _pending(backend: Backend, folder: Path, cases: Cases) -> Path:
    """The file that holds the run id of this paid work until it is done."""
    options = backend.options.replace(seed=backend.asked_seed, max_qpu_seconds=None)
    work = hashlib.sha256(f"{TrainedModel.digest(folder)}{fingerprint(cases)}{options!r}".encode())
    return folder / f"pending-{work.hexdigest()[:16]}.json"


def evaluate(
    run: str | Path,
    data: Source | None = None,
    *,
    backend: Backend | None = None,
    read: ReadOptions | None = None,
    cases: int | None = None,
    seed: int = 0,
    approve: Approve | None = None,
) -> Metrics:
    """Score a run's model on `data`, by default its own test cases. `cases` and `seed` choose a subset."""
    folder, model, backend = Path(run), TrainedModel.load(run), backend or Backend()
    chosen = subset(_held_out(folder, model, data, read), cases, seed)
    with _running_on(backend, folder, model, chosen, approve):
        scores = model.score(chosen)
    return {
        **scores,
        "backend": backend.options.model_dump(mode="json"),
        "usage": dataclasses.asdict(backend.usage),
    }


def sweep(
    run: str | Path,
    data: Source | None = None,
    *,
    shots: Sequence[int] = (),
    strengths: Sequence[float] = (),
    channels: Sequence[str] = ("depolarizing",),
    at: str = "end",
    repeats: int = 3,
    backend: dict[str, Any] | None = None,
    read: ReadOptions | None = None,
    cases: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> dict[str, Any]:
    """Score a run at each of `shots`, and at each of `strengths` for each of the noise `channels`.

    `backend` holds the arguments of the `Backend` that every point starts from. The result is also
    written to the run's sweep.json and plotted in its sweep.png.
    """
    from quanvo.training.reporting.plots import sweep_plot

    folder, model, base = Path(run), TrainedModel.load(run), backend or {}
    if base.get("name", "").startswith("ibm"):
        raise InvalidRequest(
            "backend", "a sweep runs on simulators only", "Evaluate on a QPU point by point."
        )
    if repeats < 1 or not channels or not (shots or strengths):
        raise InvalidRequest("sweep", "expected some shots or strengths, a channel, and at least one repeat")
    if not model.settings.predicts_with_circuits:
        raise InvalidRequest("sweep", f"the model {_NO_CIRCUIT}, so every point would be the same")
    options = Backend(**base).options
    changes: list[tuple[str, float, dict[str, Any]]] = [
        ("shots", count, {"shots": count}) for count in sorted(shots)
    ]
    changes += [
        (channel, p, {"noise": [*options.noise, {"channel": channel, "p": p, "at": at}]})
        for channel in channels
        for p in sorted(strengths)
    ]
    for _, _, change in changes:
        Backend(**base | change)  # a bad point fails before any has run
    chosen = subset(_held_out(folder, model, data, read), cases, seed)
    metric = "accuracy" if model.classes else "rmse"

    def measure(change: dict[str, Any]) -> dict[str, Any]:
        arguments: dict[str, Any] = base | change
        values = []
        for repeat in range(repeats if arguments.get("shots") else 1):
            arguments["seed"] = derive_seed(seed, repr(change), repeat)
            set_backend(model.network, Backend(**arguments))
            scores = model.score(chosen)
            values.append(scores["test_accuracy"] if model.classes else scores["test_rmse"])
        return {"mean": statistics.fmean(values), "values": values}

    steps = track(changes, "Sweeping", console=stderr_console(progress), transient=True, disable=not progress)
    result = {
        "metric": metric,
        "cases": len(chosen),
        "backend": options.name,
        "exact": measure({"shots": None})["mean"],
        "points": [{"varied": varied, "value": value, **measure(change)} for varied, value, change in steps],
    }
    write_json(folder / "sweep.json", result)
    write_atomically(folder / "sweep.png", sweep_plot(result))
    return result


def predict(
    run: str | Path,
    data: Source,
    *,
    backend: Backend | None = None,
    read: ReadOptions | None = None,
    approve: Approve | None = None,
) -> "pd.DataFrame":
    """A row for each case of `data` (of a pair, its TEST part): id, prediction and class probabilities."""
    import pandas as pd

    model = TrainedModel.load(run)
    if not isinstance(data, Dataset):
        data = load(data, reading_like(run, model, data, read), labelled=False)
        _tell(data, stacklevel=3)
    cases = data.test or data.train
    with _running_on(backend or Backend(), Path(run), model, cases, approve):
        outputs = model.outputs(cases)
    columns = {"id": range(1, len(cases) + 1) if cases.ids is None else cases.ids}
    columns["prediction"] = model.decode(outputs)
    probabilities = outputs.double().softmax(1).T.numpy()
    return pd.DataFrame(
        columns | {f"p({name})": p for name, p in zip(model.classes, probabilities, strict=False)}
    )
