"""`quanvo.train`: a run in a folder, which the same call resumes."""

import dataclasses
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from rich.console import Console

from quanvo._backend import Backend, as_backend, warn_if_unused
from quanvo.data import Dataset, ReadOptions, Source
from quanvo.training.device_run import DeviceRun
from quanvo.training.evaluation import backends_of_seeds
from quanvo.training.fitting.correction import correction_note
from quanvo.training.fitting.loop import Trainer
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.fitting.progress import run_name, shown_steps, stderr_console
from quanvo.training.planning import (
    check_planned_runs,
    fewer_steps,
    planned,
    replanned,
    seconds_on_the_real_device,
)
from quanvo.training.preparing.sources import reading_as_before
from quanvo.training.preparing.study import Study, asked_for, prepare_run
from quanvo.training.records.evaluations import evaluation_path, is_exact
from quanvo.training.records.files import RunError, read_json, write_json
from quanvo.training.records.folder import (
    clear,
    has_paid,
    interrupted_run,
    locked,
    run_to_continue,
    seed_folders,
    start_of,
)
from quanvo.training.records.metrics import Epoch, Metrics
from quanvo.training.records.settings import Settings
from quanvo.training.records.splits import case_digests, take
from quanvo.training.reporting.report import write_report
from quanvo.training.results import Run, RunLike, Runs
from quanvo.training.scoring import describe, save, score_on
from quanvo.training.spending import Approve, Work
from quanvo_circuits.contract.documenting import descriptions, lists_options
from quanvo_circuits.contract.errors import BudgetExceeded, InvalidRequest

Callback = Callable[[Epoch], object]

_CHECKPOINT_SECONDS = 2.0
_CHECKPOINT_SHARE = 0.02  # of the run's time, for models that are slow to write
_FORWARD_ONLY = (
    "Sampling the forward pass only; --input-gradient parameter-shift samples both. Without --shots, "
    "training only imitates them and is much quicker; `quanvo evaluate --shots` then samples."
)


@dataclasses.dataclass(frozen=True)
class _Conduct:
    """The arguments of `train` that say how a run is carried out, and have no effect on its model."""

    controls: bool
    report: bool
    overwrite: bool
    device: str
    approve: Approve | None
    insist: bool
    callback: Callback | None
    console: Console
    later_runs: int  # the seeds that this call has yet to start after this one


@lists_options(descriptions(Settings))
def train(
    data: Source,
    out: str | Path | None = None,
    *,
    backend: Backend | str | None = None,
    test: Source | None = None,
    read: ReadOptions | None = None,
    init: RunLike | None = None,
    seeds: int | None = None,
    controls: bool | None = None,
    report: bool = True,
    overwrite: bool = False,
    progress: bool = True,
    device: str = "cpu",
    approve: Approve | None = None,
    insist: bool = False,
    callback: Callback | None = None,
    **settings: Any,
) -> Run | Runs:
    """Train a model on `data`, score it on held-out cases, and keep everything in the folder `out`.

    The same call again resumes an unfinished run, and returns a finished one at once. Settings that you
    leave out suit the data's size and the backend's cost.

    Args:
        data: A file, a folder, a data set's name, a `Dataset`, or arrays `(x, y)`. Series have the shape
            (cases, channels, time), images (cases, channels, height, width), and `y` (cases,).
        out: The run's folder. The default is runs/NAME.
        backend: A `Backend` or its name. The default is exact `fast`.
        test: The test cases, in any form that `data` takes.
        read: How to read what a file leaves open.
        init: A run to fine-tune. A run of several seeds gives each seed its own start.
        seeds: Repeat the run with this many seeds, from `seed` on, in `out`/seed-0 and so on. On a QPU each
            has its own cap.
        controls: Also train the classical and frozen models to compare with. The default is to do so for
            series, except in fine-tuning.
        report: Write report.html.
        overwrite: Replace the run in `out`, unless it is this one, interrupted. A run that has spent QPU
            time is moved to `out`/replaced-N.
        progress: Print progress to standard error.
        device: torch's device for the classical parts.
        approve: Gets the backend and the `Work` before any job is sent, and raises to refuse it. It is
            called for each seed.
        insist: Spend QPU time even if a simulation of the device puts the model at chance.
        callback: Gets each epoch's figures, as in `metrics["history"]`, with the run's `seed`.
        **settings: The fields of `Settings`. `model` may also be a function that builds your own
            `torch.nn.Module`, from no arguments or from `(channels, outputs)`.

    Returns:
        The `Run`, or `Runs` if `seeds` is given.

    Examples:
        >>> import quanvo
        >>> run = quanvo.train("ItalyPowerDemand", "runs/power", epochs=2, controls=False)
        >>> run.metrics["test_cases"]
        1029
    """
    if seeds is not None and seeds < 1:
        raise InvalidRequest("seeds", f"expected 1 or more, got {seeds}")
    (asked, build), console = asked_for(settings), stderr_console(progress)
    backend = as_backend(backend or Backend(seed=asked.seed))
    first_noise = asked.seed if backend.asked_seed is None else backend.asked_seed
    backends = backends_of_seeds(backend, seeds, first_noise, console) if seeds else [backend]
    runs = []
    for number, own_backend in enumerate(backends):
        seed = asked.seed + number
        start = start_of(Path(init) if init else None, seed)
        folder_of = partial(_folder_of, out, seed if seeds else None, start)
        study = prepare_run(
            data,
            asked | Settings.given(seed=seed),
            own_backend,
            test=test,
            read=read if overwrite or init else reading_as_before(data, read, folder_of),
            init=start,
            build=build or getattr(init, "build", None),
        )
        if not number and study.backend.options.input_gradient != backend.options.input_gradient:
            console.print(_FORWARD_ONLY)
        folder = folder_of(study.record.data.name)
        if seeds:
            console.print(f"Seed {seed}, run {number + 1} of {seeds}.")
        wanted = study.record.preparation.kind == "series" and not init if controls is None else controls
        later = (folder.with_name(f"seed-{one}") for one in range(seed + 1, asked.seed + len(backends)))
        later_runs = sum(overwrite or not has_paid(one) for one in later)
        how = _Conduct(wanted, report, overwrite, device, approve, insist, callback, console, later_runs)
        metrics = _carry_out(study, folder, how)
        in_memory = any(isinstance(source, Dataset | tuple) for source in (data, test))
        test_cases = take(study.pool, study.record.split.test) if in_memory else None
        runs.append(Run(folder, metrics, study.build, test_cases))
    for run in runs:  # until now these marked the call as unfinished, so that `overwrite` spared its runs
        (run.folder / "checkpoint.safetensors").unlink(missing_ok=True)
    return Runs(runs) if seeds else runs[0]


def _folder_of(out: str | Path | None, seed: int | None, start: Path | None, name: str) -> Path:
    """Choose a run's folder. `out` holds either a single run or several seeds, so that none is hidden."""
    out = Path(out or Path("runs", name))
    if seed is None and seed_folders(out):
        raise RunError(f"{out} holds a run for each of several seeds. Give --seeds, or choose another --out.")
    if seed is not None and (out / "run.json").exists():
        raise RunError(f"{out} holds a single run. Choose another --out for several seeds.")
    folder = out if seed is None else out / f"seed-{seed}"
    if start and start.resolve() == folder.resolve():
        raise RunError(f"fine-tuning would replace the model in {folder}. Choose another --out.")
    return folder


def _carry_out(study: Study, folder: Path, how: _Conduct) -> Metrics:
    """Do whatever the run in `folder` still lacks."""
    with locked(folder):
        stored = (interrupted_run if how.overwrite else run_to_continue)(folder, study.record)
        unsent = study.backend.options.on_qpu and not has_paid(folder)  # so its cap may still change
        if stored and unsent and (stored := replanned(study, stored)):
            stored.write(folder)
        study = dataclasses.replace(study, record=stored) if stored else planned(study)
        how.console.print(*study.record.remarks(), sep="\n")
        if stored and (folder / "metrics.json").exists():
            again = "" if how.overwrite else "; --overwrite trains it again"
            how.console.print(f"{folder} holds this run's result{again}.")
        else:
            _train(study, folder, bool(stored), how)
        metrics = cast(Metrics, read_json(folder / "metrics.json"))
        if how.controls:
            _train_controls(study, folder, metrics, how)
        if how.report:
            write_report(folder, TrainedModel.load(folder, study.build))
    return metrics


def _train(study: Study, folder: Path, resuming: bool, how: _Conduct) -> None:
    """Train and test the run's own model, and write it and its metrics."""
    trainer, checkpoint = study.trainer(how.device), folder / "checkpoint.safetensors"
    warn_if_unused(study.backend, trainer.model.has_circuits, "has no quantum layer")
    if resuming:
        trainer.restore(checkpoint)
        how.console.print(f"Resuming at step {trainer.step} of {trainer.total_steps}.")
    backend, measures_once = study.device_backend, study.record.settings.measures_once
    for line in correction_note(study.backend, backend):
        how.console.print(line)
    if not measures_once:
        _authorize_steps(study, trainer, resuming, how)
    elif backend.options.on_qpu and not (resuming and has_paid(folder)):
        check_planned_runs(study, 1 + how.later_runs)  # before time goes into the simulated training
    if not resuming:
        if kept := clear(folder):
            how.console.print(f"The earlier run spent QPU time, so it is kept in {kept}.")
        trainer.save(checkpoint)  # the run's id must outlive the first paid job
        study.record.write(folder)
    _finish(trainer, checkpoint, "Training", how.console, how.callback)
    options, test = backend.options.model_dump(mode="json"), study.test_cases()
    metrics: Metrics = {
        "test_confusion": None,
        "backend": options,
        "classes": list(trainer.model.classes),
        "controls": {},
        **trainer.metrics(),
    }
    if measures_once:
        trainer.save(checkpoint)
        metrics.update(DeviceRun(study, folder, how.approve, how.insist, how.console).finish(trainer.model))
        if how.callback and not trainer.history:  # then these are the run's only epochs
            for epoch in metrics["measured_history"]:
                how.callback({**epoch, "seed": study.record.settings.seed})
    else:
        trainer.model.save(folder)
        if len(test):
            metrics.update(_test(study, trainer, folder))
            if not is_exact(options):  # the controls are exact, and the noise's cost shows only beside this
                score_on(Backend(), folder, trainer.model, test)
    if len(test):
        metrics["controls"]["constant"] = _test_a_constant(study, trainer.model, folder)
    if (seconds := seconds_on_the_real_device(Work(backend, study.dry_run))) is not None:
        metrics["quoted_qpu_seconds"] = seconds
    write_json(folder / "metrics.json", metrics)


def _authorize_steps(study: Study, trainer: Trainer, resuming: bool, how: _Conduct) -> None:
    """Quote the steps that are left and ask, or refuse a new run with an offer of fewer."""
    work = Work(study.device_backend, partial(study.dry_run, from_step=trainer.step))
    try:
        work.authorize(how.approve, how.console)
    except BudgetExceeded as error:
        raise BudgetExceeded(
            f"{error}{'' if resuming else fewer_steps(study, trainer.total_steps)}"
        ) from None


def _finish(
    trainer: Trainer, checkpoint: Path, title: str, console: Console, callback: Callback | None = None
) -> None:
    paid, epochs = trainer.backend.options.on_qpu, len(trainer.history)
    due = time.monotonic() + _CHECKPOINT_SECONDS
    try:
        with trainer.backend.reporting(run_name(checkpoint.parent)):
            for _ in shown_steps(trainer, title, console):
                if (start := time.monotonic()) >= due or paid:
                    trainer.save(checkpoint)
                    due = start + max(_CHECKPOINT_SECONDS, (time.monotonic() - start) / _CHECKPOINT_SHARE)
                if callback and len(trainer.history) > epochs:
                    epochs = len(trainer.history)
                    callback({**trainer.history[-1], "seed": trainer.model.settings.seed})
    except KeyboardInterrupt:
        console.print("Interrupted. The same command resumes the run.")
        raise


def _test(study: Study, trainer: Trainer, folder: Path, control: str | None = None) -> Metrics:
    scored = score_on(study.device_backend, folder, trainer.model, study.test_cases(), control=control)
    return {**scored.evaluation.test_scores, **trainer.metrics()}


def _test_a_constant(study: Study, model: TrainedModel, folder: Path) -> Metrics:
    test, weights, exact = study.test_cases(), TrainedModel.digest(folder), Backend()
    guess, digests = np.full(len(test), study.constant_prediction()), case_digests(test)
    scores: Metrics = (
        {"test_accuracy": float(np.mean(test.y == guess))}
        if model.classes
        else {"test_rmse": float(np.sqrt(np.mean((test.y - guess) ** 2)))}
    )
    truth = np.asarray(test.y).tolist()
    evaluation = describe(weights, exact, test, guess, digests).replace(
        control="constant", scores=scores, truth=truth
    )
    save(evaluation, evaluation_path(folder, weights, digests, exact.options, "constant"))
    return scores


def _train_controls(study: Study, folder: Path, metrics: Metrics, how: _Conduct) -> None:
    for name, control in study.controls().items():
        if name in metrics["controls"]:
            continue
        trainer, checkpoint = control.trainer(how.device), folder / f"checkpoint-{name}.safetensors"
        if checkpoint.exists():
            trainer.restore(checkpoint)
        _finish(trainer, checkpoint, f"Control ({name})", how.console)
        metrics["controls"][name] = _test(control, trainer, folder, name)
        write_json(folder / "metrics.json", metrics)
        checkpoint.unlink(missing_ok=True)
