"""Progress: a bar on a terminal, a line now and then in a log, and a row on a service's dashboard."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from quanvo.training.fitting.loop import Trainer

_LINES_IN_A_LOG = 5


def stderr_console(shown: bool) -> Console:
    return Console(stderr=True, quiet=not shown, markup=False, emoji=False, highlight=False, soft_wrap=True)


def _status(trainer: Trainer) -> str:
    if not trainer.history:
        return ""
    last = trainer.history[-1]
    parts = [f"epoch {last['epoch']}/{trainer.model.settings.epochs}", f"loss {last['train_loss']:.3f}"]
    if "train_accuracy" in last:
        parts.append(f"accuracy {last['train_accuracy']:.0%}")
    if circuits := trainer.backend.usage.circuits:
        parts.append(f"{circuits:,} circuits")
    return "  ".join(parts)


def run_name(folder: Path) -> str:
    """Name a run for a service's dashboard. The rest of the path is the user's own business."""
    return "/".join(folder.absolute().parts[1:][-2:])


def _report(trainer: Trainer) -> None:
    epochs = trainer.model.settings.epochs
    stage = f"epoch {min(len(trainer.history) + 1, epochs)}/{epochs}"
    trainer.backend.report(step=trainer.step, steps=trainer.total_steps, stage=stage)


def shown_steps(trainer: Trainer, title: str, console: Console) -> Iterator[None]:
    """Take `trainer.steps()`, and show their progress."""
    columns = (
        title,
        BarColumn(20),
        TextColumn("{task.description}"),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
    )
    interval = max(1, trainer.total_steps // _LINES_IN_A_LOG)
    drawn = console.is_terminal and not console.quiet
    with Progress(*columns, console=console, refresh_per_second=4, disable=not drawn) as bar:
        task = bar.add_task("", total=trainer.total_steps, completed=trainer.step)
        _report(trainer)
        for _ in trainer.steps():
            _report(trainer)
            if drawn:
                bar.update(task, completed=trainer.step, description=_status(trainer))
            elif trainer.step % interval == 0:
                console.print(f"{title} {trainer.step / trainer.total_steps:4.0%}  {_status(trainer)}")
            yield
