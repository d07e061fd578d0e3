"""`quanvo.train`: a run in a folder, which the same call resumes."""

import dataclasses
import time
from functools import partial
from pathlib import Path
from typing import Any, cast

from rich.console import Console

from quanvo._backend import Backend, warn_if_unused
from quanvo.data import ReadOptions
from quanvo.training.fitting.loop import Trainer
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.fitting.progress import shown_steps, stderr_console
from quanvo.training.preparing.sources import Source
from quanvo.training.preparing.study import Study, prepare_run
from quanvo.training.records.files import RunError, read_json, write_json
from quanvo.training.records.folder import clear, interrupted_run, locked, run_to_continue
from quanvo.training.records.metrics import Metrics
from quanvo.training.records.settings import Settings
from quanvo.training.spending import Approve, Work

_CHECKPOINT_SECONDS = 2.0
_CHECKPOINT_SHARE = 0.02  # of the run's time, for models that are slow to write
_FORWARD_ONLY = (
    "Sampling the forward pass only; --input-gradient parameter-shift samples both. Without --shots, "
    "training only imitates them and is much quicker; `quanvo evaluate --shots` then samples."
)


@dataclasses.dataclass(frozen=True)
class Run:
    folder: Path
    metrics: Metrics

    @property
    def model(self) -> TrainedModel:
        return TrainedModel.load(self.folder)


def train(
    data: Source,
    out: str | Path | None = None,
    *,
    backend: Backend | None = None,
    test: str | Path | None = None,
    read: ReadOptions | None = None,
    init: str | Path | None = None,
    controls: bool | None = None,
    report: bool = True,
    overwrite: bool = False,
    progress: bool = True,
    device: str = "cpu",
    approve: Approve | None = None,
    **settings: Any,
) -> Run:
    """Train a model on `data`, score it on held-out cases, and keep all in the folder `out`.

    `settings` are the fields of `Settings`, and `init` is the folder of a run to fine-tune. The same call
    again resumes an unfinished run, and returns a finished one at once.
    """
    asked, console = Settings.given(**settings), stderr_console(progress)
    study = prepare_run(data, asked, backend or Backend(seed=asked.seed), test=test, read=read, init=init)
    folder = Path(out or Path("runs", study.record.data.name))
    if init and Path(init).resolve() == folder.resolve():
        raise RunError(f"fine-tuning would replace the model in {folder}. Choose another --out.")

    with locked(folder):
        stored = (interrupted_run if overwrite else run_to_continue)(folder, study.record)
        study = dataclasses.replace(study, record=stored or study.record)
        console.print(*study.record.remarks(), sep="\n")
        if stored and (folder / "metrics.json").exists():
            again = "" if overwrite else "; --overwrite trains it again"
            console.print(f"{folder} holds this run's result{again}.")
        else:
            warn_if_unused(study.backend, study.record.settings.has_circuits, "has no quantum layer")
            if backend and study.backend.options.input_gradient != backend.options.input_gradient:
                console.print(_FORWARD_ONLY)
            _train(study, folder, bool(stored), device, approve, console)
        metrics = cast(Metrics, read_json(folder / "metrics.json"))
        if study.record.preparation.kind == "series" and not init if controls is None else controls:
            _train_controls(study, metrics, folder, device, console)
        if report:
            from quanvo.training.reporting.report import write_report

            write_report(folder)
        (folder / "checkpoint.safetensors").unlink(missing_ok=True)  # it marks the call as unfinished
    return Run(folder, metrics)


def _train(
    study: Study, folder: Path, resuming: bool, device: str, approve: Approve | None, console: Console
) -> None:
    """Train and test the run's own model, and write it and its metrics."""
    trainer, checkpoint = study.trainer(device), folder / "checkpoint.safetensors"
    if resuming:
        trainer.restore(checkpoint)
        console.print(f"Resuming at step {trainer.step} of {trainer.total_steps}.")
    Work(study.backend, partial(study.dry_run, from_step=trainer.step)).authorize(approve, console)
    if not resuming:
        clear(folder)
        trainer.save(checkpoint)  # the run's id must outlive the first paid job
        study.record.write(folder)
    _finish(trainer, checkpoint, "Training", console)
    trainer.model.save(folder)
    metrics: Metrics = {
        "test_confusion": None,
        "backend": study.backend.options.model_dump(mode="json"),
        "controls": {"constant": study.score_of_a_constant()} if study.record.split.test else {},
        "classes": list(trainer.model.classes),
    }
    write_json(folder / "metrics.json", metrics | study.score(trainer))


def _finish(trainer: Trainer, checkpoint: Path, title: str, console: Console) -> None:
    paid = trainer.backend.options.on_qpu
    due = time.monotonic() + _CHECKPOINT_SECONDS
    try:
        for _ in shown_steps(trainer, title, console):
            if (start := time.monotonic()) >= due or paid:
                trainer.save(checkpoint)
                due = start + max(_CHECKPOINT_SECONDS, (time.monotonic() - start) / _CHECKPOINT_SHARE)
    except KeyboardInterrupt:
        console.print("Interrupted. The same command resumes the run.")
        raise


def _train_controls(study: Study, metrics: Metrics, folder: Path, device: str, console: Console) -> None:
    for name, control in study.controls().items():
        if name in metrics["controls"]:
            continue
        trainer, checkpoint = control.trainer(device), folder / f"checkpoint-{name}.safetensors"
        if checkpoint.exists():
            trainer.restore(checkpoint)
        _finish(trainer, checkpoint, f"Control ({name})", console)
        metrics["controls"][name] = control.score(trainer)
        write_json(folder / "metrics.json", metrics)
        checkpoint.unlink(missing_ok=True)
