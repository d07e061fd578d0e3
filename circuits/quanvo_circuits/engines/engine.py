"""What the engines have in common: bindings go through their kernels in blocks, one binding to a lane."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from quanvo_circuits.arrays import Array
from quanvo_circuits.compiling import Compiled
from quanvo_circuits.engines.jit import kernel, launch
from quanvo_circuits.engines.lanes import LANES
from quanvo_circuits.engines.steps import Turn


class Terms(NamedTuple):
    """A sparse linear map between the places of an array of lanes and the columns of a binding's row."""

    places: Array
    columns: Array
    weights: Array


def terms(places: Iterable[int], columns: Iterable[int], weights: Iterable[float]) -> Terms:
    return Terms(np.array(places, np.uint32), np.array(columns, np.uint32), np.array(weights, np.float64))


def angle_terms(turns: Sequence[Turn]) -> Terms:
    return terms(range(len(turns)), [turn.slot for turn in turns], [turn.scale for turn in turns])


def observable_terms(compiled: Compiled) -> tuple[list[int], Array, Array]:
    """The mask, the observable and the coefficient of every Z product."""
    observables = compiled.exact_observables
    products = [product for observable in observables for product in observable]
    columns = np.repeat(np.arange(len(observables)), [len(observable) for observable in observables])
    return [mask for mask, _ in products], columns, np.array([weight for _, weight in products], np.float64)


class Engine(NamedTuple):
    """One circuit's program, with the kernels that run it forward and backward."""

    program: tuple[Any, ...]
    forward: Callable[..., None]
    backward: Callable[..., None]
    outputs: int
    seconds: float  # for one binding, roughly

    def values(self, bindings: Array) -> Array:
        """Shape (bindings, outputs)."""
        values = np.zeros((len(bindings), self.outputs))
        self._launch(self.forward, 1, bindings, values)
        return values

    def pullback(self, bindings: Array, d_values: Array) -> Array:
        """Pull (bindings, cotangents, outputs) back to (bindings, cotangents, slots)."""
        d_bindings = np.zeros((d_values.shape[1], *bindings.shape))
        self._launch(self.backward, 1 + 2 * len(d_bindings), bindings, d_values.swapaxes(0, 1), d_bindings)
        return d_bindings.swapaxes(0, 1)

    def _launch(self, function: Callable[..., None], passes: int, *arrays: Array) -> None:
        blocks = -(-len(arrays[0]) // LANES)
        # numba compiles anew for every layout, dtype and read-only flag.
        plain = (np.require(array, np.float64, "CW") for array in arrays)
        launch(function, blocks, blocks * LANES * passes * self.seconds, *plain, self.program)


@kernel
def read_angles(bindings: Array, block: int, turns: Terms, angles: Array) -> None:
    """Each turn's angle, brought within some turns of 0. Lanes past the last binding repeat it."""
    for lane in range(LANES):
        binding = bindings[min(block * LANES + lane, len(bindings) - 1)]
        for turn in range(len(turns.places)):
            angle = binding[turns.columns[turn]] * turns.weights[turn]
            angles[turn, lane] = angle if abs(angle) < 1e3 else math.atan2(math.sin(angle), math.cos(angle))


@kernel
def read_rows(rows: Array, block: int, terms: Terms, lanes: Array) -> None:
    """Add `weight · row[column]` to `lanes[place]`, for each term and each row of a block."""
    places, columns, weights = terms
    for lane in range(min(LANES, len(rows) - block * LANES)):
        row = rows[block * LANES + lane]
        for term in range(len(places)):
            lanes[places[term], lane] += weights[term] * row[columns[term]]


@kernel
def write_rows(rows: Array, block: int, terms: Terms, lanes: Array) -> None:
    """The transpose of `read_rows`: add `weight · lanes[place]` to `row[column]`."""
    places, columns, weights = terms
    own = rows[block * LANES : (block + 1) * LANES]
    for term in range(len(places)):
        place, column, weight = places[term], columns[term], weights[term]
        for lane in range(len(own)):
            own[lane, column] += weight * lanes[place, lane]
