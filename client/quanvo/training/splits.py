"""Which cases train, validate and test."""

import dataclasses
import hashlib
from typing import Any

import numpy as np

from quanvo.data import Cases, Dataset
from quanvo.training.settings import Settings
from quanvo_circuits.arrays import Array
from quanvo_circuits.errors import InvalidRequest
from quanvo_circuits.seeds import derive_seed
from quanvo_circuits.values import Value


class Split(Value):
    """Rows of `pooled(dataset)`."""

    train: tuple[int, ...]
    validation: tuple[int, ...]
    test: tuple[int, ...]


def take(cases: Cases, rows: Array | tuple[int, ...]) -> Cases:
    index = np.asarray(rows, dtype=np.intp)
    columns: dict[str, Any] = {
        name: column for name, column in vars(cases).items() if isinstance(column, np.ndarray)
    }
    return dataclasses.replace(cases, **{name: column[index] for name, column in columns.items()})


def mixed_rows(cases: Cases, size: int, seed: int) -> Array:
    """At most `size` rows, with the classes in proportion in every stretch of them."""
    return _interleaved(cases, derive_seed(seed, "subset"))[:size]


def subset(cases: Cases, size: int | None, seed: int) -> Cases:
    """The cases of `mixed_rows`, in their own order."""
    if size is None or size >= len(cases):
        return cases
    return take(cases, np.sort(mixed_rows(cases, size, seed)))


def pooled(dataset: Dataset) -> Cases:
    """The training cases, then the test cases."""
    train, test = dataset.train, dataset.test
    if test is None:
        return train
    shape = len(train) + len(test), *np.maximum(train.x.shape[1:], test.x.shape[1:])
    x = np.zeros(shape, np.result_type(train.x, test.x))
    x[: len(train), ..., : train.x.shape[-1]] = train.x
    x[len(train) :, ..., : test.x.shape[-1]] = test.x
    lengths = None if train.lengths is None else np.concatenate([train.lengths, test.lengths])
    return dataclasses.replace(train, x=x, lengths=lengths, y=np.concatenate([train.y, test.y]), ids=None)


def fingerprint(cases: Cases) -> str:
    digest = hashlib.sha256(np.ascontiguousarray(cases.x).data)
    digest.update(repr([cases.x.shape, np.asarray(cases.y).tolist()]).encode())
    return digest.hexdigest()


def case_digests(cases: Cases) -> list[str]:
    """Equal for the same values in any file, whatever their padding and label."""
    ends = [None] * len(cases) if cases.lengths is None else cases.lengths
    values = (case[..., :end].tobytes() for case, end in zip(cases.x, ends, strict=True))
    return [hashlib.sha256(case).hexdigest()[:12] for case in values]


def _interleaved(cases: Cases, seed: int) -> Array:
    """A random order in which every stretch holds the classes in proportion, and one of each comes first."""
    order = np.random.default_rng(seed).permutation(len(cases))
    if cases.y is None or cases.y.dtype.kind == "f":
        return order
    _, labels, counts = np.unique(cases.y[order], return_inverse=True, return_counts=True)
    rank = np.empty(len(order))
    rank[np.argsort(labels, kind="stable")] = np.arange(len(order)) - np.repeat(
        counts.cumsum() - counts, counts
    )
    return order[np.argsort(rank / counts[labels], kind="stable")]


def choose_split(dataset: Dataset, pool: Cases, settings: Settings) -> Split:
    keeps_test = dataset.test is not None and not settings.resplit
    order = _interleaved(dataset.train if keeps_test else pool, derive_seed(settings.seed, "split"))

    def held_out(share: float) -> int:
        return max(1, round(share * len(order))) if share else 0

    test_start = len(order) - (0 if keeps_test else held_out(settings.test_share))
    validation_start = test_start - held_out(settings.validation)
    if validation_start < 2:
        problem = (
            f"{len(order)} cases leave {max(0, validation_start)} to train on, and at least 2 are needed"
        )
        raise InvalidRequest("data", problem, "Add cases, or lower validation and test_share.")
    train, validation, test = (
        sorted(part.tolist()) for part in np.split(order, [validation_start, test_start])
    )
    if keeps_test:
        test = list(range(len(dataset.train), len(pool)))
    return Split(train=tuple(train), validation=tuple(validation), test=tuple(test))
