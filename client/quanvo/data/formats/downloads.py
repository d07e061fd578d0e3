"""Data sets that are given by name, and downloaded on first use."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..cases import Cases, Reading
from ..errors import DataError

TORCHVISION_SETS = {
    "cifar10": "CIFAR10",
    "cifar100": "CIFAR100",
    "mnist": "MNIST",
    "fashionmnist": "FashionMNIST",
}


def read_torchvision(name: str) -> list[Reading]:
    """Read the training and test parts of one of `TORCHVISION_SETS`, which is downloaded on first use."""
    try:
        from torchvision import datasets
    except ImportError as error:
        raise DataError(f"{name} needs torchvision. Run pip install torchvision.") from error
    readings = []
    for train in (True, False):
        try:
            part = getattr(datasets, TORCHVISION_SETS[name])(download_folder(), train=train, download=True)
        except (OSError, RuntimeError) as error:
            raise DataError(f"{name} could not be downloaded to {download_folder()}: {error}") from error
        x = np.asarray(part.data)
        x = x[:, None] if x.ndim == 3 else np.ascontiguousarray(x.transpose(0, 3, 1, 2))
        readings.append(Reading(Cases(x, np.array(part.classes)[np.asarray(part.targets)]), "classification"))
    return readings


def archive_folder(name: str) -> Path | None:
    """Find the UCR, UEA or TSER set with this name in any case. aeon downloads it if need be."""
    import aeon.datasets
    from aeon.datasets.tsc_datasets import tsc_zenodo
    from aeon.datasets.tser_datasets import tsr_zenodo

    for folder in (Path(aeon.datasets.__file__).parent / "data").iterdir():
        if folder.name.lower() == name.lower() and any(folder.glob("*_TRAIN.ts")):
            return folder
    for names, fetch in (
        (tsc_zenodo, aeon.datasets.load_classification),
        (tsr_zenodo, aeon.datasets.load_regression),
    ):
        if known := next((known for known in names if known.lower() == name.lower()), None):
            folder = download_folder() / known
            if not all((folder / f"{known}_{split}.ts").exists() for split in ("TRAIN", "TEST")):
                _download(fetch, folder)
            return folder
    return None


def download_folder() -> Path:
    return Path(os.environ.get("QUANVO_DATA_DIR", "~/.cache/quanvo/data")).expanduser()


def _download(fetch: Callable[..., Any], folder: Path) -> None:
    """Fetch into a scratch folder, so that an interrupted download never looks like a finished one."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        try:
            fetch(folder.name, split="train", extract_path=scratch)
            Path(scratch, folder.name).rename(folder)
        except (OSError, ValueError) as error:
            raise DataError(
                f"{folder.name} could not be downloaded ({error}). Without a network, pass the folder that "
                "holds its TRAIN and TEST files."
            ) from error
