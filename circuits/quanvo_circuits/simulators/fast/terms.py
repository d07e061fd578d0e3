"""Sparse linear maps between rows and arrays of lanes, which hold a block of rows side by side."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.gates.circuit import Observable
from quanvo_circuits.jit import inner
from quanvo_circuits.simulators.fast.simd.lanes import BYTES

LANES = BYTES // 8


class Terms(NamedTuple):
    """Each joins a place in the lanes to a column of the rows, with a weight."""

    places: Array
    columns: Array
    weights: Array


def terms(places: Iterable[int], columns: Iterable[int], weights: Iterable[float]) -> Terms:
    """Make `Terms` with the dtypes that the kernels take."""
    return Terms(np.array(places, np.uint32), np.array(columns, np.uint32), np.array(weights, np.float64))


def flat_terms(observables: Sequence[Observable]) -> tuple[Array, Array, Array]:
    """List each Z product's mask, observable and coefficient. Wide masks stay Python's integers."""
    masks = [mask for observable in observables for mask, _ in observable]
    return (
        np.array(masks, np.int64 if max(masks, default=0) < 2**63 else object),
        np.repeat(np.arange(len(observables)), [len(observable) for observable in observables]),
        np.array([weight for observable in observables for _, weight in observable], np.float64),
    )


@inner
def reduced(angle: float) -> float:
    """Take whole turns out of a large angle, so that sums of angles stay exact."""
    return angle if abs(angle) < 1e3 else math.atan2(math.sin(angle), math.cos(angle))


@inner
def read_angles(bindings: Array, block: int, rotations: Terms, angles: Array) -> None:
    """Read each rotation's angle. Spare lanes repeat the last binding."""
    for lane in range(LANES):
        binding = bindings[min(block * LANES + lane, len(bindings) - 1)]
        for term in range(len(rotations.places)):
            angles[rotations.places[term], lane] = reduced(
                binding[rotations.columns[term]] * rotations.weights[term]
            )


@inner
def read_rows(rows: Array, block: int, terms: Terms, lanes: Array) -> None:
    """Add `weight · row[column]` to `lanes[place]`, for each term and each row of a block."""
    places, columns, weights = terms
    for lane in range(min(LANES, len(rows) - block * LANES)):
        row = rows[block * LANES + lane]
        for term in range(len(places)):
            lanes[places[term], lane] += weights[term] * row[columns[term]]


@inner
def write_rows(rows: Array, block: int, terms: Terms, lanes: Array) -> None:
    """Add `weight · lanes[place]` to `row[column]`, which is the transpose of `read_rows`."""
    places, columns, weights = terms
    own = rows[block * LANES : (block + 1) * LANES]
    for term in range(len(places)):
        place, column, weight = places[term], columns[term], weights[term]
        for lane in range(len(own)):
            own[lane, column] += weight * lanes[place, lane]
