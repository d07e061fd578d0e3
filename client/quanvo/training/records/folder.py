"""A run's folder: what it was started with, and the guard against losing it."""

import contextlib
import dataclasses
import itertools
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self, cast

import filelock
from pydantic import field_serializer

from quanvo.data import ReadOptions
from quanvo.data.errors import listed
from quanvo.training.records.files import RunError, read_json, read_tensors, write_json
from quanvo.training.records.metrics import Sweep
from quanvo.training.records.preparation import Preparation, first_release_description
from quanvo.training.records.settings import Settings
from quanvo.training.records.splits import Split
from quanvo_circuits.contract.errors import QuanvoError
from quanvo_circuits.contract.values import Value

DEVICE_FILE = "device.json"  # a run that measures once writes its id there, just before its first job
# run.json goes first, so that a half-cleared folder is never taken for a run.
_OWN_FILES = (
    "run.json",
    "metrics.json",
    "model.json",
    "model.safetensors",
    "checkpoint.safetensors",
    DEVICE_FILE,
    "report.html",
    "sweep.json",
    "sweep.png",
)


class DataRecord(Value):
    name: str
    fingerprint: str
    source: str | None  # None for data given in memory
    test: str | None
    read: ReadOptions
    notes: tuple[str, ...]

    @field_serializer("read")
    def _given(self, read: ReadOptions) -> dict[str, Any]:
        return {name: value for name, value in vars(read).items() if value is not None and name != "like"}


class RunRecord(Value):
    """run.json. It holds no URL and no key."""

    asked: dict[str, Any]  # a command with the same `asked` and data continues the run
    data: DataRecord
    settings: Settings
    preparation: Preparation
    split: Split
    learnt: tuple[str, ...] = ()  # digests of the cases that this model must not be tested on
    copies: int = 0  # of those, among the cases that were held out for the test
    untested: tuple[str, ...] = ()  # the classes that no test case has
    shares_subjects: bool | None = None  # between test and training; None where the data name no subjects

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        path = folder / "run.json"
        if not path.is_file():
            return None
        stored = read_json(path)
        with contextlib.suppress(KeyError, TypeError):  # parsing names what is wrong with it
            _upgrade(stored)
        return cls.parse(stored)

    @property
    def reading(self) -> ReadOptions:
        """The options that read the run's own files again."""
        return dataclasses.replace(self.data.read, like=self.preparation.expectation)

    def write(self, folder: Path) -> None:
        write_json(folder / "run.json", self.model_dump(mode="json"), indent=None, digest=True)

    def remarks(self) -> list[str]:
        """The split, and whatever a user might not expect of it or of the data."""
        settings, split, classes = self.settings, self.split, self.preparation.classes
        task = f"{len(classes)} classes" if classes else "Regression"
        sizes = [f"{len(rows):,} {part}" for part, rows in split if rows]
        table = self.preparation.table
        lines = [f"Read as: {table}."] if table and table.values else []
        lines += [f"{task}. Cases: {', '.join(sizes)}.", *self.data.notes]
        if table and table.window and split.test and self.shares_subjects is not False:
            lines.append(
                "The test windows are from other stretches of time, and share no step with training."
            )
        if self.copies:
            fate = (
                "They are scored all the same"
                if settings.test_on_copies
                else "Only --test-on-copies scores them"
            )
            lines.append(f"{self.copies:,} held-out cases equal a case that the model learns from. {fate}.")
        if self.untested:
            lines.append(f"There is no test case of {listed(self.untested)}.")
        if self.shares_subjects:
            lines.append("Some test cases are of subjects in training, so new subjects may score lower.")
        elif self.shares_subjects is not None:
            lines.append("The test cases are of other subjects than the training cases.")
        if settings.resplit:
            lines.append("All cases were pooled and split anew; this is no score on an archive's TEST file.")
        if settings.recipe == "paper":
            lines.append(
                "As in the paper, normalisation was fitted before splitting, so it saw held-out cases."
            )
            if not settings.preset:
                lines.append("The paper has no settings for this data set, so sizes follow the data.")
        return lines


def _upgrade(stored: dict[str, Any]) -> None:
    """Move what release 0.1 stored about reading the data to where it stands now."""
    if "table" not in stored["preparation"]:
        stored["preparation"]["table"] = first_release_description(stored["data"].pop("choices", None))
        for name in ("length", "channels", "steps", "image_shape", "earlier"):  # the preparation has them too
            stored["data"]["read"].pop(name, None)


def seed_folders(folder: Path) -> list[Path]:
    """List the finished runs that `--seeds` put in `folder`, by seed."""
    if (folder / "model.json").exists():
        return []
    found = (path.parent for path in folder.glob("seed-*/metrics.json"))
    return sorted(filter(is_seed_folder, found), key=lambda path: int(path.name.removeprefix("seed-")))


def start_of(init: Path | None, seed: int) -> Path | None:
    """Find the run that fine-tuning with `seed` starts from: `init`, or of its several seeds that one."""
    if not init or not (starts := seed_folders(init)):
        return init
    if init / f"seed-{seed}" not in starts:
        raise RunError(f"{init} has no run with seed {seed}. Name one of its runs as --init.")
    return init / f"seed-{seed}"


def is_seed_folder(folder: Path) -> bool:
    return bool(re.fullmatch(r"seed-\d+", folder.name))


def read_sweep(folder: Path) -> Sweep | None:
    if not (folder / "sweep.json").exists():
        return None
    sweep = read_json(folder / "sweep.json")
    if "baseline" not in sweep:  # release 0.1 called it exact, although it had the backend's noise
        sweep |= {"baseline": sweep["exact"], "exact": None, "data": None, "options": {}}
    return cast(Sweep, sweep)


def run_to_continue(folder: Path, wanted: RunRecord) -> RunRecord | None:
    """The folder's run if it is this very one, None if the folder is free, and otherwise an error."""
    remedy = "Choose another --out, or replace it with --overwrite."
    record = RunRecord.read(folder)
    if record is None:
        # A first checkpoint is written just before run.json, and alone it holds nothing of value.
        taken = [name for name in _OWN_FILES if name != "checkpoint.safetensors" and (folder / name).exists()]
        if taken:
            raise RunError(f"{folder} already holds {taken[0]}. {remedy}")
        return None
    if record.data.fingerprint != wanted.data.fingerprint:
        raise RunError(f"{folder} holds a run on other data. {remedy}")
    settings = record.settings.model_dump(mode="json")
    if ":" in record.asked["backend"] or "target" in record.asked:
        settings["mitigation"] = record.settings.default_mitigation or "none"
    for name in sorted((wanted.asked.keys() | record.asked.keys()) - {"mode"}):
        then, now = (
            repr(run.asked[name]) if name in run.asked else "the default" for run in (record, wanted)
        )
        chosen = name not in record.asked and settings.get(name) == wanted.asked[name]  # the default, named
        if then != now and not chosen:
            raise RunError(f"{folder} holds another run: its {name} is {then}, not {now}. {remedy}")
    return record


def interrupted_run(folder: Path, wanted: RunRecord) -> RunRecord | None:
    """Find this very run in `folder`, if it was interrupted. Overwriting it would pay for its jobs again."""
    with contextlib.suppress(QuanvoError):
        read_tensors(folder / "checkpoint.safetensors")
        return run_to_continue(folder, wanted)
    return None


def has_paid(folder: Path) -> bool:
    """Whether the training of the run in `folder` may have spent QPU time."""
    started = (folder / DEVICE_FILE).exists() or (folder / "model.json").exists()
    with contextlib.suppress(QuanvoError):
        if record := RunRecord.read(folder):
            return record.asked["backend"].startswith("ibm:") and (
                started or not record.settings.measures_once
            )
    return (folder / DEVICE_FILE).exists()  # whose run is unknown, so it is safer to keep


def clear(folder: Path) -> Path | None:
    """Remove a run's files, and nobody else's. Evaluations stay, since some may have been paid for.

    A run that has spent QPU time is moved to a new folder within its own, which is returned.
    """
    others = (*folder.glob("checkpoint-*.safetensors"), *folder.glob("measured-*.safetensors"))
    paths = [path for path in (*(folder / name for name in _OWN_FILES), *others) if path.exists()]
    if not has_paid(folder):
        for path in paths:
            path.unlink()
        return None
    kept = next(path for n in itertools.count(1) if not (path := folder / f"replaced-{n}").exists())
    kept.mkdir()
    if (folder / "evaluations").is_dir():
        shutil.copytree(folder / "evaluations", kept / "evaluations")
    for path in paths:
        path.rename(kept / path.name)
    return kept


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create the folder, and keep other processes out of it."""
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise RunError(f"another process is working in {folder}") from None
    except OSError as error:
        raise RunError(f"cannot use {folder} as a run's folder: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()
