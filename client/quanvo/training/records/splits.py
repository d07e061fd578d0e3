"""Which cases train, validate and test."""

import dataclasses
import hashlib
from collections.abc import Collection
from typing import Any

import numpy as np

from quanvo.data import Cases, Dataset, Windows
from quanvo.training.records.settings import Settings
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.values import Value
from quanvo_circuits.gates.seeds import derive_seed

_TRAIN, _VALIDATION, _TEST = range(3)
_FEWEST_GROUPS = 5  # subjects or stretches, so that one of them is about the usual test share


class Split(Value):
    """Rows of `pooled(dataset)`."""

    train: tuple[int, ...]
    validation: tuple[int, ...]
    test: tuple[int, ...]


def take(cases: Cases, rows: Array | tuple[int, ...]) -> Cases:
    """Choose some cases. Windows go on sharing their recording."""
    index = np.asarray(rows, dtype=np.intp)
    if isinstance(cases.x, Windows):
        cases = dataclasses.replace(cases, x=dataclasses.replace(cases.x, starts=cases.x.starts[index]))
    columns: dict[str, Any] = {
        name: column for name, column in vars(cases).items() if isinstance(column, np.ndarray)
    }
    return dataclasses.replace(cases, **{name: column[index] for name, column in columns.items()})


def mixed_rows(cases: Cases, size: int, seed: int) -> Array:
    """Choose at most `size` rows, with the classes in proportion in every stretch of them."""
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
    columns = ("y", "lengths", "subjects", "ids", "times")
    pairs = {name: (getattr(train, name), getattr(test, name)) for name in columns}
    joined: dict[str, Any] = {
        name: None if a is None or b is None else np.concatenate([a, b]) for name, (a, b) in pairs.items()
    }
    if isinstance(train.x, Windows) and isinstance(test.x, Windows):
        return dataclasses.replace(train, x=train.x.followed_by(test.x), **joined)
    shape = len(train) + len(test), *np.maximum(train.x.shape[1:], test.x.shape[1:])
    x = np.zeros(shape, np.result_type(train.x.dtype, test.x.dtype))
    x[: len(train), ..., : train.x.shape[-1]] = train.x
    x[len(train) :, ..., : test.x.shape[-1]] = test.x
    return dataclasses.replace(train, x=x, **joined)


def fingerprint(cases: Cases) -> str:
    x, digest = cases.x, hashlib.sha256()
    for values in (x.signal, x.starts) if isinstance(x, Windows) else (x,):
        digest.update(np.ascontiguousarray(values).data)
    digest.update(repr([x.shape, np.asarray(cases.y).tolist()]).encode())
    return digest.hexdigest()


def case_digests(cases: Cases) -> list[str]:
    """Equal for the same values in any file, whatever their padding and label."""
    ends = [None] * len(cases) if cases.lengths is None else cases.lengths
    values = (case[..., :end].tobytes() for case, end in zip(cases.x, ends, strict=True))
    return [hashlib.sha256(case).hexdigest()[:12] for case in values]


def origin_digests(cases: Cases) -> list[str]:
    """Return `case_digests`, but for a window that of its whole stretch, which any --hop cuts alike."""
    if not isinstance(x := cases.x, Windows):
        return case_digests(cases)
    stretches, own = np.split(x.signal, x.stretches[1:], axis=1), x.stretch_of_windows.tolist()
    digests = {number: hashlib.sha256(stretches[number].tobytes()).hexdigest()[:12] for number in set(own)}
    return [digests[number] for number in own]


def learnt_and_new(pool: Cases, split: Split, earlier: Collection[str]) -> tuple[set[str], tuple[int, ...]]:
    """Return the digests of what a model learns, now or `earlier`, and the test rows that are new."""
    digests, rows = origin_digests(pool), split.train + split.validation
    learnt = {digests[row] for row in rows}.union(earlier)
    if isinstance(pool.x, Windows):  # the split may have cut a stretch in two, and its ends share no sample
        stretch = pool.x.stretch_of_windows
        rows = tuple(np.compress(~np.isin(stretch[list(rows)], stretch[list(split.test)]), rows))
    seen = {digests[row] for row in rows}.union(earlier)
    return learnt, tuple(row for row in split.test if digests[row] not in seen)


def _interleaved(cases: Cases, seed: int) -> Array:
    """Shuffle so that one of each class comes first, and every stretch holds them in proportion."""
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


def _parts_by_group(
    cases: Cases, groups: Array | None, validation: float, test: float, seed: int
) -> list[Array] | None:
    """Hold out whole subjects or stretches, whose cases are alike. Return None if none can be spared."""
    if groups is None:
        return None
    _, first_rows, subject = np.unique(groups, return_index=True, return_inverse=True)
    if len(first_rows) < _FEWEST_GROUPS:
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


def _parts_of_a_recording(cases: Cases, x: Windows, validation: float, test: float, seed: int) -> list[Array]:
    """Hold out whole stretches, or where those are too few, the end of each class's time."""
    y, parts = np.asarray(cases.y), _parts_by_group(cases, x.stretch_of_windows, validation, test, seed)
    classes = np.zeros(len(y)) if y.dtype.kind == "f" else y
    if parts and (not test or np.isin(classes, classes[parts[_TEST]]).all()):
        return parts
    part_of = np.full(len(y), _TRAIN)
    for label in np.unique(classes):
        rows = np.flatnonzero(classes == label)
        for part, share in ((_TEST, test), (_VALIDATION, validation)):
            first = len(rows) - max(1, round(share * np.count_nonzero(classes == label)))
            apart = x.starts[rows] + x.length <= x.starts[rows[max(first, 0)]]
            if share and apart.any():  # windows that overlap the held-out ones go to no part
                part_of[rows[~apart]], part_of[rows[first:]] = -1, part
                rows = rows[apart]
    return [np.flatnonzero(part_of == part) for part in (_TRAIN, _VALIDATION, _TEST)]


def choose_split(dataset: Dataset, pool: Cases, settings: Settings) -> Split:
    keeps_test = dataset.test is not None and not settings.resplit
    cases = dataset.train if keeps_test else pool
    shares = settings.validation, 0 if keeps_test else settings.test_share
    parts = _parts_by_group(cases, cases.subjects, *shares, settings.seed)
    if not parts and isinstance(cases.x, Windows):
        parts = _parts_of_a_recording(cases, cases.x, *shares, settings.seed)
    parts = parts or _parts(cases, *shares, settings.seed)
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
