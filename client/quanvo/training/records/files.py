"""Versioned files that are either whole or absent."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from quanvo_circuits.contract.errors import QuanvoError

FORMAT = 1


class RunError(QuanvoError):
    """A run's folder cannot be used as asked, or its training failed."""


class Diverged(RunError):
    """The network's values overflowed in training, which a lower learning rate usually mends."""


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}") from error


def _encode(record: Mapping[str, Any], indent: int | None = None) -> str:
    return json.dumps({"format": FORMAT, **record}, indent=indent)


def _decode(text: str, path: Path) -> dict[str, Any]:
    record = json.loads(text)
    if (found := record.pop("format")) != FORMAT:
        raise RunError(f"{path} has format {found}, and this release reads format {FORMAT}. Upgrade Quanvo.")
    return record


def write_json(path: Path, record: Mapping[str, Any], indent: int | None = 1) -> None:
    write_atomically(path, f"{_encode(record, indent)}\n".encode())


def read_json(path: Path) -> dict[str, Any]:
    try:
        return _decode(path.read_text(), path)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RunError(f"cannot read {path}: {error}") from error


def write_tensors(path: Path, tensors: dict[str, Tensor], record: dict[str, Any]) -> None:
    """The record goes in the file's header, so the two can never be of different ages."""
    # Copies, because safetensors refuses shared weights.
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(copies, {"quanvo": _encode(record)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            names, record = file.keys(), _decode(file.metadata()["quanvo"], path)
            return {name: file.get_tensor(name).clone() for name in names}, record
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise RunError(f"cannot read {path}: {error}") from error
