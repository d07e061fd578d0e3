"""Series from tables."""

from pathlib import Path

import pandas as pd

from .cases import Reading, as_cases
from .options import ReadOptions


def read_table(path: Path, options: ReadOptions, labelled: bool) -> Reading:
    frame = pd.read_csv(path, sep="\t" if path.suffix == ".tsv" else ",", header=None)
    return Reading(as_cases(frame.iloc[:, 1:].to_numpy(), frame[0].to_numpy()))
