"""Runs a compiled circuit for many rows of angles, and draws their shots.

All numbers live in `cells`, which has a column for each of a block of rows. A part of n qubits takes
4ⁿ cells: the means of its Pauli strings, with two bits of the index for each qubit.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

# The kinds of step:
ADD = 0  # cells[target] += number · cells[source]
ROTATE_Z = 1  # rotate the qubit about Z by number + cells[source], and clear that cell
MATRIX = 2  # apply matrices[source] to the qubit, or to it and the second

STEP = np.dtype(
    [(name, np.int64) for name in ("kind", "source", "target", "size", "stride", "second_stride")]
    + [("number", np.float32)],
    align=True,
)
_CACHED_CELLS = 2**22
_BLOCK_ROWS = 64

_compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


class Compiled(NamedTuple):
    """A circuit with its noise. The circuit's parameters take the first cells."""

    cells: int
    ones: NDArray  # the cells that start at 1
    steps: NDArray  # of STEP. For ROTATE_Z and MATRIX, `target` and `size` are the part's start and length
    matrices: NDArray  # (matrices, 16, 16)
    widths: NDArray  # the measured qubits of each part
    outcomes: NDArray  # part by part, the cell that ends with the chance of each outcome
    clbits: NDArray  # part by part, where each bit of an outcome goes, from the highest bit down


def sample(circuit: Compiled, values: NDArray, bits: NDArray, rng: np.random.Generator) -> None:
    """Fill `bits` (rows, shots, clbits) for the parameters' `values` (rows, parameters)."""
    block = min(len(values), _BLOCK_ROWS, max(1, _CACHED_CELLS // circuit.cells))
    cells = np.empty((circuit.cells, block), np.float32)
    for start in range(0, len(values), block):
        own = values[start : start + block]
        cells.fill(0)
        cells[circuit.ones] = 1
        cells[: own.shape[1], : len(own)] = own.T
        _evolve(cells, circuit.steps, circuit.matrices)
        _measure(cells, circuit.widths, circuit.outcomes, circuit.clbits, bits[start : start + block], rng)


@_compiled
def _evolve(cells: NDArray, steps: NDArray, matrices: NDArray) -> None:
    spare = np.empty((16, cells.shape[1]), np.float32)
    offsets, changed = np.empty(16, np.int64), np.empty(16, np.int64)
    for step in steps:
        if step.kind == ADD:
            target, source, number = step.target, step.source, step.number
            for row in range(cells.shape[1]):
                cells[target, row] += number * cells[source, row]
        elif step.kind == ROTATE_Z:
            _rotate_z(cells, step.target, step.size, step.stride, step.source, step.number, spare)
        else:
            width, count = 16 if step.second_stride else 4, 0
            for i in range(width):
                offsets[i] = step.target + i % 4 * step.stride + i // 4 * step.second_stride
                for j in range(width):
                    if matrices[step.source, i, j] != (i == j):
                        changed[count] = i
                        count += 1
                        break
            own_bits = 3 * (step.stride + step.second_stride)
            _apply(cells, step.size, own_bits, matrices[step.source], offsets[:width], changed[:count], spare)


@_compiled
def _rotate_z(
    cells: NDArray, first: int, size: int, stride: int, phase: int, angle: float, spare: NDArray
) -> None:
    rows = cells.shape[1]
    for row in range(rows):
        spare[0, row], spare[1, row] = _cosine_and_sine(cells[phase, row] + angle)
        cells[phase, row] = 0
    for others in range(size):
        if not others & 3 * stride:
            x, y = first + others + stride, first + others + 2 * stride
            for row in range(rows):
                old_x, old_y, cosine, sine = cells[x, row], cells[y, row], spare[0, row], spare[1, row]
                cells[x, row], cells[y, row] = cosine * old_x - sine * old_y, sine * old_x + cosine * old_y


@_compiled
def _cosine_and_sine(angle: float) -> tuple[float, float]:
    """Sum the Taylor series at half the angle, which runs many rows at once, unlike the C library."""
    half = 0.5 * (angle - math.tau * np.rint(angle / math.tau))
    sine = cosine = 1.0
    for power in range(12, 0, -2):
        sine = 1 - sine * half * half / (power * (power + 1))
        cosine = 1 - cosine * half * half / (power * (power - 1))
    return 2 * cosine * cosine - 1, 2 * half * sine * cosine


@_compiled
def _apply(
    cells: NDArray,
    size: int,
    own_bits: int,
    matrix: NDArray,
    offsets: NDArray,
    changed: NDArray,
    spare: NDArray,
) -> None:
    """Most of a matrix is zero, and only its rows that are `changed` differ from the identity's."""
    rows = cells.shape[1]
    for others in range(size):
        if others & own_bits:
            continue
        for i in changed:
            for row in range(rows):
                spare[i, row] = 0
            for j in range(len(offsets)):
                weight, source = matrix[i, j], others + offsets[j]
                if weight:
                    for row in range(rows):
                        spare[i, row] += weight * cells[source, row]
        for i in changed:
            target = others + offsets[i]
            for row in range(rows):
                cells[target, row] = spare[i, row]


@_compiled
def _measure(
    cells: NDArray,
    widths: NDArray,
    outcomes: NDArray,
    clbits: NDArray,
    bits: NDArray,
    rng: np.random.Generator,
) -> None:
    below = np.empty(len(outcomes), np.float32)  # the chance of all lower outcomes of the same part
    for row in range(len(bits)):
        first_outcome = first_bit = 0
        for width in widths:
            total = 0.0
            for outcome in range(first_outcome, first_outcome + (1 << width)):
                below[outcome] = total
                total += max(cells[outcomes[outcome], row], 0)
            for shot in range(bits.shape[1]):
                drawn, outcome = total * rng.random(), first_outcome
                for place in range(width):  # a binary search, whose choices are the outcome's bits
                    half = 1 << (width - 1 - place)
                    bit = drawn >= below[outcome + half]
                    outcome += bit * half
                    bits[row, shot, clbits[first_bit + place]] = bit
            first_outcome += 1 << width
            first_bit += width
