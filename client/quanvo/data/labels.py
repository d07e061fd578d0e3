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
    """A label without stray spaces, and a number in one spelling: `1.0` and `1e0` are `1`."""
    text = " ".join(unicodedata.normalize("NFC", str(label)).replace("\u200b", "").split())
    return format(Decimal(text).normalize() + 0, "f") if NUMBER.fullmatch(text) else text


def key(label: object) -> str:
    """Labels with one key are one class."""
    return unicodedata.normalize("NFKC", tidy(label)).casefold()


def natural_order(name: str) -> tuple[float, list[str]]:
    """Numbers by value, then text, with `ch2` before `ch10`."""
    parts = [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())]
    return (float(name) if NUMBER.fullmatch(name) else np.inf, parts)


def class_names(labels: np.ndarray) -> tuple[str, ...]:
    """The classes in order, each in its commonest spelling."""
    spellings: Counter[str] = Counter()
    for label, count in Counter(labels.tolist()).items():
        spellings[tidy(label)] += count
    commonest = {key(name): name for name, _ in reversed(spellings.most_common())}
    return tuple(sorted(commonest.values(), key=natural_order))


def class_indices(y: Any, classes: Sequence[Any]) -> np.ndarray:
    """The position in `classes` of each label, whatever its case and spaces."""
    index = {key(name): number for number, name in enumerate(classes)}
    written, inverse = np.unique(np.asarray(y, dtype=str), return_inverse=True)
    if unknown := [label for label in written if key(label) not in index]:
        raise DataError(f"The labels {listed(unknown)} are not among the classes {listed(classes)}.")
    return np.array([index[key(label)] for label in written], dtype=np.int64)[inverse]


def infer_task(labels: np.ndarray) -> Task:
    """Text and a few whole numbers are classes; fractions are targets."""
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
