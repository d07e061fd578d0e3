"""The facts about a data set's size by which settings are chosen."""

import math

import numpy as np

from quanvo.data import Dataset
from quanvo.training.records.settings import Settings


def usual_length(dataset: Dataset) -> int:
    return int(np.median(np.asarray(dataset.train.lengths)))


def training_cases(dataset: Dataset, asked: Settings) -> int:
    """Estimate how many cases will train, before they are split."""
    if asked.resplit and dataset.test:
        return math.ceil((len(dataset.train) + len(dataset.test)) * (1 - asked.test_share))
    return len(dataset.train)


def validation_share(dataset: Dataset, least_cases: int = 500) -> float:
    """Validation only draws the curves, so a small data set keeps all its cases for training."""
    return 0.1 if len(dataset.train) >= least_cases else 0
