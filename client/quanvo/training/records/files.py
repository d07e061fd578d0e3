"""Versioned files that are either whole or absent, and whose damage shows in a digest."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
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


def _digest(record: Mapping[str, Any], tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(record).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _decode(text: str, path: Path, tensors: dict[str, Tensor]) -> dict[str, Any]:
    record = json.loads(text)
    if (found := record.pop("format")) != FORMAT:
        raise RunError(f"{path} has format {found}, and this release reads format {FORMAT}. Upgrade Quanvo.")
    if "sha256" in record and record.pop("sha256") != _digest(record, tensors):
        raise RunError(f"{path} is damaged or was edited: its sha256 does not match. Restore it from a copy.")
    return record


def write_json(path: Path, record: Mapping[str, Any], indent: int | None = 1, digest: bool = False) -> None:
    """Write `record` with its format's number. A file that results depend on also gets a `digest`."""
    check = {"sha256": _digest(record, {})} if digest else {}
    write_atomically(path, f"{json.dumps({'format': FORMAT, **record, **check}, indent=indent)}\n".encode())


def read_json(path: Path) -> dict[str, Any]:
    try:
        return _decode(path.read_text(), path, {})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RunError(f"cannot read {path}: {error}") from error


def write_tensors(path: Path, tensors: dict[str, Tensor], record: dict[str, Any]) -> None:
    """Write a safetensors file. The record goes in its header, so the two can never be of different ages."""
    # Copies, because safetensors refuses shared weights.
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    header = json.dumps({"format": FORMAT, **record, "sha256": _digest(record, copies)})
    write_atomically(path, safetensors.torch.save(copies, {"quanvo": header}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            return tensors, _decode(file.metadata()["quanvo"], path, tensors)
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise RunError(f"cannot read {path}: {error}") from error
