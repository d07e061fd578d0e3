"""The state vector's kernels, with a binding in each lane. Amplitude i is the values 2i and 2i + 1."""

from typing import Any

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.jit import inner, kernel
from quanvo_circuits.simulators.fast.simd.bits import lower_of_pair, parity, walsh
from quanvo_circuits.simulators.fast.simd.lanes import load, spread, store, zeros
from quanvo_circuits.simulators.fast.statevector.passes import (
    Work,
    about_y,
    add_slopes,
    multiply,
    new_work,
    shared_gradient,
)
from quanvo_circuits.simulators.fast.statevector.quaternions import (
    Four,
    applied,
    get,
    inverse,
    put,
    slopes,
)
from quanvo_circuits.simulators.fast.terms import read_angles, read_rows, write_rows


@kernel
def forward(start: int, stop: int, bindings: Array, values: Array, schedule: Any) -> None:
    size, work = 1 << schedule.qubits, new_work(schedule, bindings)
    state, table = zeros(2 * size, bindings), zeros(size, bindings)
    for block in range(start, stop):
        read_angles(bindings, block, schedule.rotations, work.angles)
        _prepare(schedule, work, block == start, state, table)
        for index in range(size):
            real, imaginary = load(state, 2 * index), load(state, 2 * index + 1)
            store(table, index, real * real + imaginary * imaginary)
        if schedule.of_parities:
            walsh(table, size)
        write_rows(values, block, schedule.outputs, table)


@kernel
def backward(
    start: int, stop: int, bindings: Array, d_values: Array, d_bindings: Array, schedule: Any
) -> Array:
    """Take the state and its cotangent back through the gates together, which is the adjoint method.

    Adds to `d_bindings`, and returns the gradient of the shared values, summed over bindings and cotangents.
    """
    size, work = 1 << schedule.qubits, new_work(schedule, bindings)
    state, adjoint, table = zeros(2 * size, bindings), zeros(2 * size, bindings), zeros(size, bindings)
    d_angles, sums = zeros(len(work.angles), bindings), zeros(6, bindings)
    final = zeros(2 * size, bindings) if len(d_values) > 1 else state
    for block in range(start, stop):
        read_angles(bindings, block, schedule.rotations, work.angles)
        _prepare(schedule, work, block == start, final, table)
        for cotangent in range(len(d_values)):
            _clear(table, size)
            read_rows(d_values[cotangent], block, schedule.outputs, table)
            if schedule.of_parities:
                walsh(table, size)
            for part in range(2 * size):
                store(state, part, load(final, part))
                store(adjoint, part, load(final, part) * load(table, part >> 1))
            for rotation in schedule.rotations.places:
                store(d_angles, rotation, 0.0)
            for number in range(len(schedule.passes) - 1, -1, -1):
                step = schedule.passes[number]
                if step.multiplexed:
                    _undo_multiplexed(schedule.factors, step, work.angles, state, adjoint, d_angles, table)
                else:
                    _undo(step, work.gates[8 * number :], state, adjoint, sums)
                    add_slopes(schedule.factors, step, work.halves, sums, d_angles)
            write_rows(d_bindings[cotangent], block, schedule.rotations, d_angles)
    return shared_gradient(schedule, d_angles)


@inner
def _prepare(schedule: Any, work: Work, first_block: bool, state: Array, table: Array) -> None:
    _clear(state, len(state))
    store(state, 0, 1.0)
    for number in range(len(schedule.passes)):
        step, gates = schedule.passes[number], work.gates[8 * number :]
        flip, value, control, sign = step.flip, step.value, step.control, step.sign
        if step.multiplexed:
            _tabulate(schedule.factors, step, work.angles, table)
            for pair in range(step.size >> 1):
                zero = _zero_of(pair, flip, value)
                put(
                    state,
                    zero,
                    zero ^ flip,
                    applied(about_y(table, zero), get(state, zero, zero ^ flip)),
                )
            continue
        if first_block or not step.shared:
            multiply(schedule.factors, step, work.angles, work.halves, gates)
        gate = get(gates, 0, 1)
        for pair in range(step.size >> 1):
            zero = _zero_of(pair, flip, value)
            one = zero ^ flip
            if control:
                gate = get(gates, 2 * parity(zero & control), 2 * parity(zero & control) + 1)
            put(state, zero, one, applied(gate, _signed(get(state, zero, one), one, sign)))


@inner
def _undo(step: Any, gates: Array, state: Array, adjoint: Array, sums: Array) -> None:
    """Undo a pass, and fill `sums` with its `slopes` where its control is 0 and where it is 1."""
    flip, value, control, sign = step.flip, step.value, step.control, step.sign
    gate = get(gates, 0, 1)
    x = y = z = x_if_1 = y_if_1 = z_if_1 = spread(state, 0.0)
    for pair in range(step.size >> 1):
        zero = _zero_of(pair, flip, value)
        one = zero ^ flip
        ket, bra = get(state, zero, one), get(adjoint, zero, one)
        about_x, about_y, about_z = slopes(ket, bra)
        x, y, z = x + about_x, y + about_y, z + about_z
        if control:
            on = parity(zero & control)
            gate = get(gates, 2 * on, 2 * on + 1)
            x_if_1, y_if_1, z_if_1 = x_if_1 + about_x * on, y_if_1 + about_y * on, z_if_1 + about_z * on
        put(state, zero, one, _signed(applied(inverse(gate), ket), one, sign))
        put(adjoint, zero, one, _signed(applied(inverse(gate), bra), one, sign))
    for index, value in enumerate((x - x_if_1, y - y_if_1, z - z_if_1, x_if_1, y_if_1, z_if_1)):
        store(sums, index, value)


@inner
def _undo_multiplexed(
    factors: Array, step: Any, angles: Array, state: Array, adjoint: Array, d_angles: Array, table: Array
) -> None:
    flip, value = step.flip, step.value
    _tabulate(factors, step, angles, table)
    for pair in range(step.size >> 1):
        zero = _zero_of(pair, flip, value)
        one = zero ^ flip
        ket, bra, undoing = get(state, zero, one), get(adjoint, zero, one), inverse(about_y(table, zero))
        store(table, zero, slopes(ket, bra)[1])
        store(table, one, 0.0)
        put(state, zero, one, applied(undoing, ket))
        put(adjoint, zero, one, applied(undoing, bra))
    walsh(table, step.size)
    for factor in factors[step.first : step.end]:
        slope = load(table, (factor.value ^ value) & step.size - 1)
        store(d_angles, factor.rotation, load(d_angles, factor.rotation) + slope)


@inner
def _tabulate(factors: Array, step: Any, angles: Array, table: Array) -> None:
    """Find the total angle at each index: every rotation counts with the sign of its own parity."""
    _clear(table, step.size)
    for factor in factors[step.first : step.end]:
        place = (factor.value ^ step.value) & step.size - 1
        store(table, place, load(table, place) + load(angles, factor.rotation))
    walsh(table, step.size)


@inner
def _signed(pair: Four, one: int, sign: int) -> Four:
    """Apply a pass's CZ gates, which change the sign of some amplitudes at which the qubit is 1."""
    if not sign:
        return pair
    factor = 1 - 2 * parity(one & sign)
    return pair[0], pair[1], pair[2] * factor, pair[3] * factor


@inner
def _clear(values: Array, size: int) -> None:
    for index in range(size):
        store(values, index, 0.0)


@inner
def _zero_of(pair: int, flip: int, value: int) -> int:
    """Find the index in a pair at which the qubit is 0."""
    index = lower_of_pair(pair, flip & -flip)
    return index ^ flip & -parity(index & value)
