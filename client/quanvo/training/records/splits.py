"""Which cases train, validate and test."""

import dataclasses
import hashlib
from typing import Any

import numpy as np

from quanvo.data import Cases, Dataset
from quanvo.training.records.settings import Settings
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.values import Value
from quanvo_circuits.gates.seeds import derive_seed

_TRAIN, _VALIDATION, _TEST = range(3)
_FEWEST_SUBJECTS = 5  # so that one of them is about the usual test share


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
    pairs = {name: (getattr(train, name), getattr(test, name)) for name in ("y", "lengths", "subjects")}
    joined: dict[str, Any] = {
        name: None if a is None or b is None else np.concatenate([a, b]) for name, (a, b) in pairs.items()
    }
    return dataclasses.replace(train, x=x, ids=None, **joined)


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


def _parts(cases: Cases, validation: float, test: float, seed: int) -> list[Array]:
    """The rows to train, validate and test on."""
    order = _interleaved(cases, derive_seed(seed, "split"))
    held_out = [max(1, round(share * len(order))) if share else 0 for share in (validation, test)]
    return np.split(order, np.maximum(0, [len(order) - sum(held_out), len(order) - held_out[1]]))


def _parts_by_subject(cases: Cases, validation: float, test: float, seed: int) -> list[Array] | None:
    """Series of one subject are alike, so a test on them flatters. None if no subject can be spared."""
    if cases.subjects is None:
        return None
    _, first_rows, subject = np.unique(cases.subjects, return_index=True, return_inverse=True)
    if len(first_rows) < _FEWEST_SUBJECTS:
        return None
    y, part_of = np.asarray(cases.y), np.full(len(first_rows), _TRAIN)
    spare = np.flatnonzero(np.bincount(subject) <= len(cases) / 3)  # training cannot do without a larger one
    for part, chosen in enumerate(_parts(take(cases, first_rows[spare]), validation, test, seed)):
        part_of[spare[chosen]] = part
    classes = () if y.dtype.kind == "f" else np.unique(y)
    # So few subjects are held out that the proportions alone would often leave a class untested.
    for label in np.setdiff1d(classes, y[part_of[subject] == _TEST]) if test and len(classes) else ():
        learnt = (y[first_rows] == label) & (part_of == _TRAIN)
        if learnt.sum() > 1 and learnt[spare].any():
            part_of[np.random.default_rng(seed).choice(spare[learnt[spare]])] = _TEST
    parts = [np.flatnonzero(part_of[subject] == part) for part in (_TRAIN, _VALIDATION, _TEST)]
    return parts if len(parts[_TRAIN]) > 1 and np.isin(classes, y[parts[_TRAIN]]).all() else None


def choose_split(dataset: Dataset, pool: Cases, settings: Settings) -> Split:
    keeps_test = dataset.test is not None and not settings.resplit
    cases = dataset.train if keeps_test else pool
    shares = settings.validation, 0 if keeps_test else settings.test_share
    parts = _parts_by_subject(cases, *shares, settings.seed) or _parts(cases, *shares, settings.seed)
    train, validation, test = (sorted(part.tolist()) for part in parts)
    if len(train) < 2:
        problem = f"{len(cases)} cases leave {len(train)} to train on, and at least 2 are needed"
        raise InvalidRequest("data", problem, "Add cases, or lower validation and test_share.")
    if keeps_test:
        test = list(range(len(dataset.train), len(pool)))
    return Split(train=tuple(train), validation=tuple(validation), test=tuple(test))


def shares_subjects(pool: Cases, split: Split) -> bool | None:
    if pool.subjects is None or not split.test:
        return None
    return bool(np.isin(pool.subjects[list(split.test)], pool.subjects[list(split.train)]).any())
