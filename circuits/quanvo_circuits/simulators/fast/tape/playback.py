"""The Pauli tape's kernels."""

from typing import Any

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.jit import inner, kernel
from quanvo_circuits.simulators.fast.simd.functions import cos, sin
from quanvo_circuits.simulators.fast.simd.lanes import Lanes, load, spread, store, zeros
from quanvo_circuits.simulators.fast.terms import read_angles, read_rows, write_rows

ZERO, ONE = 0, 1  # the registers of these constants


@kernel
def allocate(operands: Array, results: Array) -> int:
    """Turn value numbers into registers, in place, and count those. Reusing them keeps the work in cache."""
    register_of = np.zeros(len(operands) + ONE + 1, np.uint32)
    free, available, count = np.empty(len(register_of), np.uint32), 0, ONE + 1
    register_of[ONE] = ONE
    for place in range(len(results)):
        if results[place] != ZERO and register_of[results[place]] == 0:
            register_of[results[place]] = count
            count += 1
        results[place] = register_of[results[place]]
    # From the end, a value takes a register at its last use and gives it up where it is made.
    for index in range(len(operands) - 1, -1, -1):
        operands[index, 0] = free[available] = register_of[operands[index, 0]]
        available += 1
        for side in (1, 2):
            value = operands[index, side]
            if value != ZERO and register_of[value] == 0:
                if available:
                    available -= 1
                    register_of[value] = free[available]
                else:
                    register_of[value] = count
                    count += 1
            operands[index, side] = register_of[value]
    return count


@kernel
def forward(start: int, stop: int, bindings: Array, values: Array, tape: Any) -> None:
    """Add to `values` the outputs of the blocks of bindings from `start` to `stop`."""
    registers, angles = zeros(tape.registers, bindings), zeros(len(tape.rotations.places), bindings)
    for block in range(start, stop):
        read_angles(bindings, block, tape.rotations, angles)
        _play(tape, angles, registers, registers[:0])
        write_rows(values, block, tape.outputs, registers)


@kernel
def backward(start: int, stop: int, bindings: Array, d_values: Array, d_bindings: Array, tape: Any) -> None:
    """Noise cannot be undone, so the way forward keeps each result's slope in its own rotation's angle."""
    registers, angles = zeros(tape.registers, bindings), zeros(len(tape.rotations.places), bindings)
    adjoints, d_angles = zeros(len(registers), bindings), zeros(len(angles), bindings)
    slopes = zeros(tape.rotating, bindings)
    for block in range(start, stop):
        read_angles(bindings, block, tape.rotations, angles)
        _play(tape, angles, registers, slopes)
        for cotangent in range(len(d_values)):
            read_rows(d_values[cotangent], block, tape.outputs, adjoints)
            _rewind(tape, angles, adjoints, slopes, d_angles)
            write_rows(d_bindings[cotangent], block, tape.rotations, d_angles)


@kernel
def fold(binding: Array, units: Array, block: int, tape: Any) -> Array:
    """Find the weight in one block of outputs of each register at the tape's start: (registers, lanes)."""
    adjoints, angles = zeros(tape.registers, binding), zeros(len(tape.rotations.places), binding)
    read_angles(binding, 0, tape.rotations, angles)
    read_rows(units, block, tape.outputs, adjoints)
    _rewind(tape, angles, adjoints, adjoints[:0], zeros(len(angles), binding))
    return adjoints


@kernel
def forward_folded(
    start: int, stop: int, bindings: Array, values: Array, tape: Any, live: Array, matrix: Array
) -> None:
    """Play a tape whose outputs are the `live` registers times `matrix`."""
    registers, angles = zeros(tape.registers, bindings), zeros(len(tape.rotations.places), bindings)
    sums = zeros(matrix.shape[1], bindings)
    for block in range(start, stop):
        read_angles(bindings, block, tape.rotations, angles)
        _play(tape, angles, registers, registers[:0])
        sums[:] = 0.0
        for row in range(len(live)):
            value = load(registers, live[row])
            for output in range(matrix.shape[1]):
                store(sums, output, load(sums, output) + value * matrix[row, output])
        write_rows(values, block, tape.outputs, sums)


@inner
def _play(tape: Any, angles: Array, registers: Array, slopes: Array) -> None:
    operands, weights, kept = tape.operands, tape.weights, 0
    store(registers, ONE, 1.0)
    for run in range(len(tape.runs)):
        first, end, rotation = tape.runs[run, 0], tape.runs[run, 1], tape.runs[run, 2]
        cosine, sine = _factors(angles, rotation)
        keep = rotation >= 0 and len(slopes) > 0
        for index in range(np.uint64(first), np.uint64(end)):
            left = load(registers, operands[index, 1]) * weights[index, 0]
            right = load(registers, operands[index, 2]) * weights[index, 1]
            store(registers, operands[index, 0], cosine * left + sine * right)
            if keep:
                store(slopes, kept, cosine * right - sine * left)
                kept += 1


@inner
def _rewind(tape: Any, angles: Array, adjoints: Array, slopes: Array, d_angles: Array) -> None:
    """Pull the adjoints back through the tape. That leaves each result's at 0, for the next cotangent."""
    operands, weights, kept = tape.operands, tape.weights, len(slopes)
    for run in range(len(tape.runs) - 1, -1, -1):
        first, end, rotation = tape.runs[run, 0], tape.runs[run, 1], tape.runs[run, 2]
        (cosine, sine), d_angle = _factors(angles, rotation), spread(angles, 0.0)
        keep = rotation >= 0 and len(slopes) > 0
        for back in range(end - first):
            index = np.uint64(end - 1 - back)
            out, left, right = operands[index, 0], operands[index, 1], operands[index, 2]
            adjoint = load(adjoints, out)
            store(adjoints, out, 0.0)
            store(adjoints, left, load(adjoints, left) + adjoint * weights[index, 0] * cosine)
            store(adjoints, right, load(adjoints, right) + adjoint * weights[index, 1] * sine)
            if keep:
                kept -= 1
                d_angle += adjoint * load(slopes, kept)
        if rotation >= 0:
            store(d_angles, rotation, d_angle)


@inner
def _factors(angles: Array, rotation: int) -> tuple[Lanes, Lanes]:
    if rotation < 0:
        return spread(angles, 1.0), spread(angles, 1.0)
    return cos(load(angles, rotation)), sin(load(angles, rotation))
