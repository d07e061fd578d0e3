"""`quanvo.train`: a run in a folder, which the same call resumes."""

import dataclasses
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rich.console import Console

from quanvo._backend import Backend, warn_if_unused
from quanvo.data import ReadOptions
from quanvo.training.fitting.loop import Trainer
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.fitting.progress import shown_steps, stderr_console
from quanvo.training.preparing.study import LoadedData, Source, Study, asked_for, reading_like
from quanvo.training.records.files import RunError, read_header, read_json, write_json
from quanvo.training.records.folder import clear, locked, run_to_continue, run_to_spare

# Given a backend and a function that does the remaining work on any backend, it raises to refuse the spend.
Approve = Callable[[Backend, Callable[[Backend], None]], None]

_CHECKPOINT_SECONDS = 2.0
_CHECKPOINT_SHARE = 0.02  # of the run's time, for models that are slow to write


@dataclasses.dataclass(frozen=True)
class Run:
    folder: Path
    metrics: dict[str, Any]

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
    given = {name: value for name, value in settings.items() if value is not None}
    backend = backend or Backend(seed=given.get("seed", 0))
    if init:
        read = reading_like(init, TrainedModel.load(init), data, read)
    asked = asked_for(given, backend.options, init)
    loaded, console = LoadedData.of(data, read, test), stderr_console(progress)
    folder = Path(out or Path("runs", loaded.dataset.name))
    if init and Path(init).resolve() == folder.resolve():
        raise RunError(f"fine-tuning would replace the model in {folder}. Choose another --out.")

    with locked(folder):
        record = (run_to_spare if overwrite else run_to_continue)(folder, asked, loaded.record.fingerprint)
        checkpoint = folder / "checkpoint.safetensors"  # it stays until the call's last step is done
        study = Study(record, loaded.pool) if record else Study.prepare(loaded, given, backend.options, init)
        console.print(*study.record.remarks(), sep="\n")
        if record and (folder / "metrics.json").exists():
            console.print(
                f"{folder} holds this run's result{'' if overwrite else '; --overwrite trains it again'}."
            )
            metrics = read_json(folder / "metrics.json")
        else:
            warn_if_unused(backend, study.record.settings.has_circuits, "has no quantum layer")
            trainer = study.trainer(backend, device)
            if record:
                trainer.restore(checkpoint)
                console.print(f"Resuming at step {trainer.step} of {trainer.total_steps}.")
            if approve:
                approve(backend, rehearsal(study, checkpoint if record else None))
            if not record:
                clear(folder)
                trainer.save(checkpoint)  # the run's id must outlive the first paid job
                study.record.write(folder)
            _finish(trainer, checkpoint, "Training", console)
            trainer.model.save(folder)
            metrics = _metrics(study, trainer)
            write_json(folder / "metrics.json", metrics)

        if controls is None:
            controls = loaded.dataset.kind == "series" and not init
        if controls:
            _run_controls(study, metrics, folder, device, console)
        if report:
            from quanvo.training.reporting.report import write_report

            write_report(folder)
        checkpoint.unlink(missing_ok=True)
    return Run(folder, metrics)


def rehearsal(study: Study, checkpoint: Path | None = None) -> Callable[[Backend], None]:
    """All that a run still has to send to its backend, as a function that writes nothing."""

    def rehearse(backend: Backend) -> None:
        trainer = study.trainer(backend)
        if checkpoint:
            trainer.step = read_header(checkpoint)["step"]
        trainer.finish()
        study.score(trainer)

    return rehearse


def _finish(trainer: Trainer, checkpoint: Path, title: str, console: Console) -> None:
    paid = trainer.backend.options.provider == "ibm"
    due = time.monotonic() + _CHECKPOINT_SECONDS
    try:
        for _ in shown_steps(trainer, title, console):
            if (start := time.monotonic()) >= due or paid:
                trainer.save(checkpoint)
                due = start + max(_CHECKPOINT_SECONDS, (time.monotonic() - start) / _CHECKPOINT_SHARE)
    except KeyboardInterrupt:
        console.print("Interrupted. The same command resumes the run.")
        raise


def _metrics(study: Study, trainer: Trainer) -> dict[str, Any]:
    scores = study.score(trainer)
    history, confusion = scores.pop("history"), scores.pop("test_confusion", None)
    return scores | {
        "backend": trainer.backend.options.model_dump(mode="json"),
        "controls": {"constant": study.score_of_a_constant()} if study.record.split.test else {},
        "classes": list(trainer.model.classes),
        "test_confusion": confusion,
        "history": history,
    }


def _run_controls(study: Study, metrics: dict[str, Any], folder: Path, device: str, console: Console) -> None:
    """Controls start from scratch and run exactly, in this process, whatever the run's backend."""
    for name, changes in study.controls().items():
        if name in metrics["controls"]:
            continue
        checkpoint = folder / f"checkpoint-{name}.safetensors"
        trainer = Study(study.record, study.pool).trainer(Backend(), device, **changes)
        if checkpoint.exists():
            trainer.restore(checkpoint)
        _finish(trainer, checkpoint, f"Control ({name})", console)
        metrics["controls"][name] = study.score(trainer)
        write_json(folder / "metrics.json", metrics)
        checkpoint.unlink(missing_ok=True)
