"""Class names and regression targets from labels as they are written."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .errors import DataError, listed
from .options import Task

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
NO_LABEL = ("", "?", "nan", "#n/a")
FEW_CLASSES = 20


def tidy(label: object) -> str:
    """Return a label without stray spaces, and a number in one spelling: `1.0` and `1e0` are `1`."""
    text = " ".join(unicodedata.normalize("NFC", str(label)).replace("\u200b", "").split())
    return format(Decimal(text).normalize() + 0, "f") if NUMBER.fullmatch(text) else text


def key(label: object, keep_case: bool | None = False) -> str:
    """Return what the labels of one class, or the spellings of one name, have in common."""
    return tidy(label) if keep_case else unicodedata.normalize("NFKC", tidy(label)).casefold()


def differ_in_case(names: Sequence[str]) -> bool:
    """Tell whether some of these names differ only in case."""
    return len(set(map(key, names))) < len(set(map(tidy, names)))


def natural_order(name: str) -> tuple[float, list[str]]:
    """Sort numbers by value, and then text, with `ch2` before `ch10`."""
    parts = [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())]
    return (float(name) if NUMBER.fullmatch(name) else np.inf, parts)


def class_names(labels: np.ndarray, keep_case: bool) -> tuple[tuple[str, ...], list[str]]:
    """Return the classes in order, each in its commonest spelling, and a note on the spellings merged."""
    spellings: Counter[str] = Counter()
    for label, count in Counter(labels.tolist()).items():
        spellings[tidy(label)] += count
    commonest = {key(name, keep_case): name for name, _ in reversed(spellings.most_common())}
    classes = tuple(sorted(sorted(commonest.values()), key=natural_order))
    merged = [name for name in spellings if name != commonest[key(name, keep_case)]]
    into = listed(commonest[key(name)] for name in merged)
    note = f"The labels {listed(merged)} are counted as {into}. Pass --keep-case to keep them apart."
    return classes, [note] if merged else []


def class_indices(y: Any, classes: Sequence[Any]) -> np.ndarray:
    """Give the position in `classes` of each label in `y`. Case counts only if it tells two classes apart.

    Examples:
        >>> import quanvo
        >>> quanvo.data.class_indices(["b ", "1.0"], ["1", "B"]).tolist()
        [1, 0]
    """
    keep_case = differ_in_case(classes)
    index = {key(name, keep_case): number for number, name in enumerate(classes)}
    written, inverse = np.unique(np.asarray(y, dtype=str), return_inverse=True)
    if unknown := [label for label in written if key(label, keep_case) not in index]:
        raise DataError(f"The labels {listed(unknown)} are not among the classes {listed(classes)}.")
    return np.array([index[key(label, keep_case)] for label in written], dtype=np.int64)[inverse]


def infer_task(labels: np.ndarray) -> Task:
    """Take text and a few whole numbers for classes, and fractions for targets."""
    distinct = {tidy(label) for label in set(labels.tolist())}
    if text := {label for label in distinct if not NUMBER.fullmatch(label)}:
        if len(distinct - text) > max(FEW_CLASSES, len(text)) or _mostly_fractions(distinct):
            raise DataError(
                f"The labels are numbers, except for {listed(sorted(text))}. "
                "Correct those, or pass --task classification."
            )
        return "classification"
    numbers = np.array(sorted(map(float, distinct)))
    if (numbers % 1).any():
        return "regression"
    numbered = np.ptp(numbers) == len(numbers) - 1 and (numbers[0] in (0, 1) or len(numbers) <= FEW_CLASSES)
    if numbered or len(numbers) <= max(2, min(FEW_CLASSES, len(labels) // 2)):
        return "classification"
    raise DataError(
        f"The {len(labels)} labels are {len(numbers)} different whole numbers, which could be classes or "
        "quantities. Pass --task classification or --task regression."
    )


def _mostly_fractions(labels: set[str]) -> bool:
    return sum("." in label and bool(NUMBER.fullmatch(label)) for label in labels) > len(labels) / 2
