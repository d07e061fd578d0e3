"""The state vector's kernels for many qubits: one binding at a time, with its amplitudes in the lanes.

A state then takes an eighth of the memory, and a small batch leaves no lane idle. An index's lowest bits
pick the lane, and the others the row. Each of a pass's masks has a parity on both, so a pass is one table:
for each of the eight parities that a row can have, what happens in each lane.

A run of passes whose pairs all lie within a chunk of the state goes chunk by chunk, within the cache.
"""

from typing import Any

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.jit import inner, kernel
from quanvo_circuits.simulators.fast.simd.bits import lower_of_pair, parity, walsh
from quanvo_circuits.simulators.fast.simd.lanes import exchanged, load, store, zeros
from quanvo_circuits.simulators.fast.statevector.passes import add_slopes, multiply, new_work, shared_gradient
from quanvo_circuits.simulators.fast.statevector.quaternions import Four, applied, get, inverse, put, slopes
from quanvo_circuits.simulators.fast.terms import LANES, read_angles, write_rows

_LANE_BITS = LANES.bit_length() - 1
_SIGNS = 1.0 - 2 * (np.arange(LANES) >> np.arange(_LANE_BITS)[:, None] & 1)  # of each lane, for each bit
_CASES = 8
_PER_CASE = 6  # values of the table: a quaternion, and the sign of each amplitude of a pair
_TABLE, _SLOPES = _CASES * _PER_CASE, _CASES * 3  # values for each pass of a run
_CHUNK, _LONGEST_RUN = 2**14, 32


@kernel
def forward(start: int, stop: int, bindings: Array, values: Array, schedule: Any) -> None:
    rows, work = (1 << schedule.qubits) // LANES, new_work(schedule, bindings)
    state, chances, table = (
        zeros(2 * rows, bindings),
        zeros(rows, bindings),
        zeros(_LONGEST_RUN * _TABLE, bindings),
    )
    places, columns, weights = schedule.outputs
    for block in range(start, stop):
        _read_block(bindings, block, schedule, work)
        for binding in range(min(LANES, len(bindings) - block * LANES)):
            _prepare(schedule, work.gates, binding, table, state)
            for row in range(rows):
                real, imaginary = load(state, 2 * row), load(state, 2 * row + 1)
                store(chances, row, real * real + imaginary * imaginary)
            if schedule.of_parities:
                _walsh(chances)
            for term in range(len(places)):
                found = chances[places[term] // LANES, places[term] % LANES]
                values[block * LANES + binding, columns[term]] += weights[term] * found


@kernel
def backward(
    start: int, stop: int, bindings: Array, d_values: Array, d_bindings: Array, schedule: Any
) -> Array:
    """Do what `amplitudes.backward` does."""
    rows, work, passes = (1 << schedule.qubits) // LANES, new_work(schedule, bindings), schedule.passes
    state, adjoint, d_chances = zeros(2 * rows, bindings), zeros(2 * rows, bindings), zeros(rows, bindings)
    table, by_case = zeros(_LONGEST_RUN * _TABLE, bindings), zeros(_LONGEST_RUN * _SLOPES, bindings)
    d_angles, sums = zeros(len(work.angles), bindings), zeros(6 * len(passes), bindings)
    places, columns, weights = schedule.outputs
    for block in range(start, stop):
        _read_block(bindings, block, schedule, work)
        for cotangent in range(len(d_values)):
            sums[:] = 0.0
            for binding in range(min(LANES, len(bindings) - block * LANES)):
                _prepare(schedule, work.gates, binding, table, state)
                d_chances[:], d_own = 0.0, d_values[cotangent, block * LANES + binding]
                for term in range(len(places)):
                    d_chances[places[term] // LANES, places[term] % LANES] += (
                        weights[term] * d_own[columns[term]]
                    )
                if schedule.of_parities:
                    _walsh(d_chances)
                for part in range(2 * rows):
                    store(adjoint, part, load(state, part) * load(d_chances, part >> 1))
                _go_back(schedule, work.gates, binding, table, state, adjoint, by_case, sums)
            for rotation in schedule.rotations.places:
                store(d_angles, rotation, 0.0)
            for number in range(len(passes)):
                add_slopes(schedule.factors, passes[number], work.halves, sums[6 * number :], d_angles)
            write_rows(d_bindings[cotangent], block, schedule.rotations, d_angles)
    return shared_gradient(schedule, d_angles)


@inner
def _read_block(bindings: Array, block: int, schedule: Any, work: Any) -> None:
    read_angles(bindings, block, schedule.rotations, work.angles)
    for number in range(len(schedule.passes)):
        multiply(
            schedule.factors, schedule.passes[number], work.angles, work.halves, work.gates[8 * number :]
        )


@inner
def _prepare(schedule: Any, gates: Array, binding: int, table: Array, state: Array) -> None:
    for part in range(len(state)):
        store(state, part, 0.0)
    state[0, 0] = 1.0
    passes, first = schedule.passes, 0
    while first < len(passes):
        count = _run_length(passes, first, 1)
        for at in range(count):
            _tabulate(passes[first + at], gates[8 * (first + at) :], binding, table[_TABLE * at :])
        for chunk in range(max(1, (1 << schedule.qubits) // _CHUNK)):
            for at in range(count):
                _apply(passes[first + at], chunk, table[_TABLE * at :], state)
        first += count


@inner
def _go_back(
    schedule: Any,
    gates: Array,
    binding: int,
    table: Array,
    state: Array,
    adjoint: Array,
    by_case: Array,
    sums: Array,
) -> None:
    """Undo all passes, and fill the binding's lane of `sums` with their slopes."""
    passes, last = schedule.passes, len(schedule.passes) - 1
    while last >= 0:
        count = _run_length(passes, last, -1)
        for at in range(count):
            _tabulate(passes[last - at], gates[8 * (last - at) :], binding, table[_TABLE * at :])
        for index in range(count * _SLOPES):
            store(by_case, index, 0.0)
        for chunk in range(max(1, (1 << schedule.qubits) // _CHUNK)):
            for at in range(count):
                _undo(passes[last - at], chunk, table[_TABLE * at :], state, adjoint, by_case[_SLOPES * at :])
        for at in range(count):
            _collect(passes[last - at], by_case[_SLOPES * at :], binding, sums[6 * (last - at) :])
        last -= count


@inner
def _run_length(passes: Array, start: int, direction: int) -> int:
    """Count the passes from `start` on that stay within chunks. Any other pass is a run of its own."""
    count, at = 0, start
    while count < _LONGEST_RUN and 0 <= at < len(passes) and passes[at].flip < _CHUNK:
        count, at = count + 1, at + direction
    return max(count, 1)


@inner
def _apply(step: Any, chunk: int, table: Array, state: Array) -> None:
    flip, value, control, sign = step.flip, step.value, step.control, step.sign
    for pair in range(*_pairs(step, chunk)):
        row, other, case = _place(pair, flip, value, control, sign)
        amplitudes = _signed(_aligned(get(state, row, other), flip), table, case, sign)
        put(state, row, other, _aligned(applied(get(table, 3 * case, 3 * case + 1), amplitudes), flip))


@inner
def _undo(step: Any, chunk: int, table: Array, state: Array, adjoint: Array, by_case: Array) -> None:
    """Undo a pass on one chunk, and add its `slopes` to `by_case`."""
    flip, value, control, sign = step.flip, step.value, step.control, step.sign
    for pair in range(*_pairs(step, chunk)):
        row, other, case = _place(pair, flip, value, control, sign)
        ket, bra = _aligned(get(state, row, other), flip), _aligned(get(adjoint, row, other), flip)
        for axis, slope in enumerate(slopes(ket, bra)):
            store(by_case, 3 * case + axis, load(by_case, 3 * case + axis) + slope)
        gate = inverse(get(table, 3 * case, 3 * case + 1))
        put(state, row, other, _aligned(_signed(applied(gate, ket), table, case, sign), flip))
        put(adjoint, row, other, _aligned(_signed(applied(gate, bra), table, case, sign), flip))


@inner
def _tabulate(step: Any, gates: Array, binding: int, table: Array) -> None:
    for case in range(_CASES):
        for lane in range(LANES):
            is_one, on = _in_lane(step, case, lane)
            for part in range(4):  # where the first amplitude is the qubit's 1, Y and Z are mirrored
                table[_PER_CASE * case + part, lane] = gates[4 * on + part, binding] * (
                    -1 if is_one and part > 1 else 1
                )
            negated = case >> 2 ^ parity(lane & step.sign)
            table[_PER_CASE * case + 4, lane] = 1 - 2 * (is_one & negated)
            table[_PER_CASE * case + 5, lane] = 1 - 2 * (
                (1 - is_one) & (negated ^ parity(step.flip & step.sign))
            )


@inner
def _collect(step: Any, by_case: Array, binding: int, sums: Array) -> None:
    """Add up a pass's slopes for each value of its control, in the binding's lane of `sums`."""
    share = 1.0 if step.flip >= LANES else 0.5  # a pair within a row is met from both sides
    for case in range(_CASES):
        for lane in range(LANES):
            is_one, on = _in_lane(step, case, lane)
            for axis in range(3):
                sums[3 * on + axis, binding] += by_case[3 * case + axis, lane] * (
                    -share if is_one and axis else share
                )


@inner
def _in_lane(step: Any, case: int, lane: int) -> tuple[int, int]:
    """Find the qubit's value in the first amplitude of a pair, and the control's."""
    return case & 1 ^ parity(lane & step.value), case >> 1 & 1 ^ parity(lane & step.control)


@inner
def _pairs(step: Any, chunk: int) -> tuple[int, int]:
    """Find the range of a chunk's pairs of rows, without those that are still all 0."""
    shift = _LANE_BITS + (step.flip >= LANES)
    return chunk * _CHUNK >> shift, max(1, min(step.size, (chunk + 1) * _CHUNK) >> shift)


@inner
def _place(pair: int, flip: int, value: int, control: int, sign: int) -> tuple[int, int, int]:
    """Find a pair's two rows, which may be the same, and the first one's case."""
    across = flip >> _LANE_BITS
    row = lower_of_pair(pair, across & -across) if across else pair
    index = row << _LANE_BITS
    return row, row ^ across, parity(index & value) | parity(index & control) << 1 | parity(index & sign) << 2


@inner
def _aligned(pair: Four, flip: int) -> Four:
    """Move each second amplitude to the lane of its partner, or back."""
    if not flip & LANES - 1:
        return pair
    return pair[0], pair[1], exchanged(pair[2], flip), exchanged(pair[3], flip)


@inner
def _signed(pair: Four, table: Array, case: int, sign: int) -> Four:
    if not sign:
        return pair
    first, second = load(table, _PER_CASE * case + 4), load(table, _PER_CASE * case + 5)
    return pair[0] * first, pair[1] * first, pair[2] * second, pair[3] * second


@inner
def _walsh(values: Array) -> None:
    """Apply the Walsh transform over the rows, and then within each."""
    walsh(values, len(values))
    for row in range(len(values)):
        own = load(values, row)
        for bit in range(_LANE_BITS):
            own = exchanged(own, 1 << bit) + own * load(_SIGNS, bit)
        store(values, row, own)
