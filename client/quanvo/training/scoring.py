"""Scoring a model on a backend and keeping the result, so that paid work is never bought twice."""

import dataclasses
import datetime
import hashlib
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from quanvo._backend import Backend
from quanvo.data import Cases
from quanvo.nn import set_backend
from quanvo.training.fitting.correction import corrected
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.fitting.optimizing import quantum_layers
from quanvo.training.fitting.progress import run_name
from quanvo.training.planning import with_shots_that_fit
from quanvo.training.records.evaluations import (
    Evaluation,
    evaluation_path,
    repeats_of,
    versions,
    writing_results,
)
from quanvo.training.records.files import RunError, read_json, write_json
from quanvo.training.records.splits import case_digests, fingerprint
from quanvo.training.spending import Work
from quanvo_circuits.contract.arrays import Array

# The name of a pending file spells out these options, and any other only where it is off its default.
_PENDING_OPTIONS = """
    name shots noise plan input_gradient weight_gradient spsa_directions mitigation probes packing spacing
    qubits allow_low_fidelity dynamical_decoupling twirling resilience_level mode seed max_qpu_seconds
"""


@dataclasses.dataclass(frozen=True)
class Scored:
    evaluation: Evaluation
    outputs: torch.Tensor  # the network's, with a row for each case
    path: Path | None  # None if the evaluation was not saved
    reused: bool = False  # whether it was paid for by an earlier call


def score_on(
    backend: Backend,
    folder: Path,
    model: TrainedModel,
    cases: Cases,
    *,
    data: str | None = None,
    control: str | None = None,
    anew: bool = False,
    authorize: Callable[[Work], None] | None = None,
) -> Scored:
    """Run `model` on `cases` on `backend`, and save the evaluation in the run's `folder`.

    On a QPU, work that is saved is returned for nothing, and interrupted work goes on where it stopped.
    Free work on cases without labels is not saved. The model is left on `backend`.

    Args:
        folder: holds the run's saved weights, which identify the evaluation.
        data: the name of the cases' data, unless they are among the run's own test cases.
        control: the name of the control that `model` is, unless it is the run's own.
        anew: whether to pay for saved work again. The earlier result is kept too.
        authorize: gets the jobs before any is sent, and raises to refuse them.
    """
    model.check_fits(cases)
    if cases.y is not None:
        model.targets(cases)  # which refuses an unknown label, before any circuit runs
    paid, weights, digests = backend.options.on_qpu, TrainedModel.digest(folder), case_digests(cases)
    options = backend.options.replace(seed=backend.asked_seed or 0) if paid else backend.options
    path = evaluation_path(folder, weights, digests, options, control)
    earlier, following = repeats_of(path) if paid else ([], path)
    if earlier and not anew:
        return _reuse(earlier[-1], model, cases, data)

    pending = _pending_path(backend, folder, weights, cases) if paid else None
    if pending and pending.exists():
        backend.load_state_dict(state := read_json(pending))
        backend = backend.with_options(most_shots=most) if (most := state.get("most_shots")) else backend
    elif pending and authorize:
        most = max((layer.shots or 0 for layer in quantum_layers(model.network).values()), default=0)
        backend = with_shots_that_fit(scoring_work(backend, model, cases), most).backend
    if authorize:
        authorize(scoring_work(backend, model, cases))
    if pending:  # the run's id must outlive the first paid job
        state = backend.state_dict() | backend.options.model_dump(include={"most_shots"})
        write_json(pending, state, digest=True)
    before, jobs = dataclasses.asdict(backend.usage), list[dict[str, Any]]()
    with backend.reporting(run_name(folder)):
        backend.report(stage=f"scoring {len(cases):,} cases")
        outputs = _outputs(model, cases, backend.recording(jobs))
    set_backend(model.network, backend)
    evaluation = describe(weights, backend, cases, model.decode(outputs), digests).replace(
        control=control,
        data=data,
        scores={} if cases.y is None else model.score(cases, outputs),
        usage={name: total - before[name] for name, total in dataclasses.asdict(backend.usage).items()},
        jobs=[job for number, job in enumerate(jobs) if paid or job not in jobs[:number]],
        truth=model.truth(cases),
        outputs=outputs.tolist() if paid else None,
    )
    saved = (paid or cases.y is not None) and save(evaluation, following)
    if pending and saved:
        pending.unlink(missing_ok=True)
    return Scored(evaluation, outputs, following if saved else None)


def backend_for(model: TrainedModel, backend: Backend, folder: Path, cases: Cases) -> Backend:
    """Add the model's default mitigation, unless paid work on these cases was begun without it."""
    begun = (
        backend.options.on_qpu and _pending_path(backend, folder, TrainedModel.digest(folder), cases).exists()
    )
    return backend if begun or not model.predicts_with_circuits else corrected(backend, model.settings)


def scoring_work(backend: Backend, model: TrainedModel, cases: Cases) -> Work:
    """Describe the jobs that scoring `model` on `cases` would send to `backend`."""
    model.check_fits(cases)
    return Work(backend, partial(_outputs, model, cases))


def describe(
    weights: str, backend: Backend, cases: Cases, predictions: Array, digests: list[str]
) -> Evaluation:
    """Make an evaluation of `predictions` that has no scores and no usage yet."""
    return Evaluation(
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds"),
        model=weights,
        backend=backend.options.model_dump(mode="json"),
        scores={},
        usage={},
        versions=versions(),
        digests=digests,
        predictions=predictions.tolist(),
        ids=_names(cases.ids),
        subjects=_names(cases.groups),
    )


def save(evaluation: Evaluation, path: Path) -> bool:
    """Write an evaluation. A folder that is read-only or full gives a warning, and the caller its result."""
    try:
        path.parent.mkdir(exist_ok=True)
        with writing_results(path.parent.parent):
            evaluation.write(path)
    except (OSError, RunError) as error:
        warnings.warn(f"The evaluation was not saved: {error}", stacklevel=2)
        return False
    return True


def _names(values: Array | None) -> list[str] | None:
    return None if values is None else np.asarray(values, dtype=str).tolist()


def _outputs(model: TrainedModel, cases: Cases, backend: Backend) -> torch.Tensor:
    set_backend(model.network, backend)
    return model.outputs(cases)


def _reuse(path: Path, model: TrainedModel, cases: Cases, data: str | None) -> Scored:
    """Return saved work. Labels that were added or corrected since then score its outputs afresh."""
    evaluation = Evaluation.read(path)
    outputs = torch.tensor(evaluation.outputs)
    if (truth := model.truth(cases)) not in (None, evaluation.truth):
        labelled = {"truth": truth, "data": data, "subjects": _names(cases.groups)}
        evaluation = evaluation.replace(scores=model.score(cases, outputs), **labelled)
        save(evaluation, path)
    return Scored(evaluation, outputs, path, reused=True)


def _pending_path(backend: Backend, folder: Path, weights: str, cases: Cases) -> Path:
    """Name the file that holds the run id of this paid work until it is saved."""
    options = backend.options.replace(seed=backend.asked_seed, max_qpu_seconds=None)
    named = dict.fromkeys([*_PENDING_OPTIONS.split(), *options.model_dump(exclude_defaults=True)])
    spelt = ", ".join(f"{name}={getattr(options, name)!r}" for name in named)
    work = hashlib.sha256(f"{weights}{fingerprint(cases)}BackendOptions({spelt})".encode())
    return folder / f"pending-{work.hexdigest()[:16]}.json"
