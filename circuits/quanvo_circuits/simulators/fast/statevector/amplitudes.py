"""The state vector's kernels. Amplitude i has its real part at 2i and its imaginary part at 2i + 1."""

from typing import Any, TypeAlias

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.jit import inner, kernel
from quanvo_circuits.simulators.fast.simd.bits import lower_of_pair, parity, walsh
from quanvo_circuits.simulators.fast.simd.functions import cos, sin
from quanvo_circuits.simulators.fast.simd.lanes import Lanes, load, spread, store, zeros
from quanvo_circuits.simulators.fast.terms import read_angles, read_rows, write_rows

Four: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]  # a quaternion, or a pair of amplitudes


@kernel
def forward(start: int, stop: int, bindings: Array, values: Array, schedule: Any) -> None:
    size, rotations = 1 << schedule.qubits, len(schedule.rotations.places)
    state, table, angles = zeros(2 * size, bindings), zeros(size, bindings), zeros(rotations, bindings)
    for block in range(start, stop):
        read_angles(bindings, block, schedule.rotations, angles)
        _prepare(schedule, angles, state, table)
        for index in range(size):
            real, imaginary = load(state, 2 * index), load(state, 2 * index + 1)
            store(table, index, real * real + imaginary * imaginary)
        if schedule.of_parities:
            walsh(table, size)
        write_rows(values, block, schedule.outputs, table)


@kernel
def backward(
    start: int, stop: int, bindings: Array, d_values: Array, d_bindings: Array, schedule: Any
) -> None:
    """The adjoint method: the state and its cotangent go back through the gates together."""
    size, rotations = 1 << schedule.qubits, len(schedule.rotations.places)
    state, table, angles = zeros(2 * size, bindings), zeros(size, bindings), zeros(rotations, bindings)
    adjoint, d_angles = zeros(2 * size, bindings), zeros(rotations, bindings)
    final = zeros(2 * size, bindings) if len(d_values) > 1 else state
    for block in range(start, stop):
        read_angles(bindings, block, schedule.rotations, angles)
        _prepare(schedule, angles, final, table)
        for cotangent in range(len(d_values)):
            _clear(table, size)
            read_rows(d_values[cotangent], block, schedule.outputs, table)
            if schedule.of_parities:
                walsh(table, size)
            for part in range(2 * size):
                store(state, part, load(final, part))
                store(adjoint, part, load(final, part) * load(table, part >> 1))
            for step in range(len(schedule.passes) - 1, -1, -1):
                if schedule.passes[step].multiplexed:
                    _undo_multiplexed(
                        schedule, schedule.passes[step], angles, state, adjoint, d_angles, table
                    )
                else:
                    _undo(schedule, schedule.passes[step], angles, state, adjoint, d_angles)
            write_rows(d_bindings[cotangent], block, schedule.rotations, d_angles)


@inner
def _prepare(schedule: Any, angles: Array, state: Array, table: Array) -> None:
    _clear(state, len(state))
    store(state, 0, 1.0)
    for step in schedule.passes:
        flip, value = step.flip, step.value
        if step.multiplexed:
            _tabulate(schedule, step, angles, table)
            for pair in range(step.size >> 1):
                zero = _zero_of(pair, flip, value)
                _put(state, zero, flip, _applied(_about_y(table, zero), _get(state, zero, flip)))
        else:
            gate = _gate(schedule, step, angles)
            for pair in range(step.size >> 1):
                zero = _zero_of(pair, flip, value)
                _put(state, zero, flip, _applied(gate, _get(state, zero, flip)))


@inner
def _undo(schedule: Any, step: Any, angles: Array, state: Array, adjoint: Array, d_angles: Array) -> None:
    flip, value, inverse = step.flip, step.value, _inverse(_gate(schedule, step, angles))
    x = y = z = nothing = spread(state, 0.0)
    for pair in range(step.size >> 1):
        zero = _zero_of(pair, flip, value)
        ket, bra = _get(state, zero, flip), _get(adjoint, zero, flip)
        about_x, about_y, about_z = _slopes(ket, bra)
        x, y, z = x + about_x, y + about_y, z + about_z
        _put(state, zero, flip, _applied(inverse, ket))
        _put(adjoint, zero, flip, _applied(inverse, bra))
    for index in range(step.end - 1, step.first - 1, -1):
        factor = schedule.factors[index]
        if factor.rotation >= 0:
            store(d_angles, factor.rotation, x * factor.x + y * factor.y + z * factor.z)
        if index > step.first:
            rotation = _quaternion(factor, angles)
            _, x, y, z = _product(_inverse(rotation), _product((nothing, x, y, z), rotation))


@inner
def _undo_multiplexed(
    schedule: Any, step: Any, angles: Array, state: Array, adjoint: Array, d_angles: Array, table: Array
) -> None:
    flip, value = step.flip, step.value
    _tabulate(schedule, step, angles, table)
    for pair in range(step.size >> 1):
        zero = _zero_of(pair, flip, value)
        ket, bra, inverse = (
            _get(state, zero, flip),
            _get(adjoint, zero, flip),
            _inverse(_about_y(table, zero)),
        )
        store(table, zero, _slopes(ket, bra)[1])
        store(table, zero ^ flip, 0.0)
        _put(state, zero, flip, _applied(inverse, ket))
        _put(adjoint, zero, flip, _applied(inverse, bra))
    walsh(table, step.size)
    for factor in schedule.factors[step.first : step.end]:
        store(d_angles, factor.rotation, load(table, (factor.value ^ value) & step.size - 1))


@inner
def _tabulate(schedule: Any, step: Any, angles: Array, table: Array) -> None:
    """The total angle at each index: every rotation counts with the sign of its own parity."""
    _clear(table, step.size)
    for factor in schedule.factors[step.first : step.end]:
        place = (factor.value ^ step.value) & step.size - 1
        store(table, place, load(table, place) + load(angles, factor.rotation))
    walsh(table, step.size)


@inner
def _clear(values: Array, size: int) -> None:
    for index in range(size):
        store(values, index, 0.0)


@inner
def _zero_of(pair: int, flip: int, value: int) -> int:
    """The index in a pair at which the qubit is 0."""
    index = lower_of_pair(pair, flip & -flip)
    return index ^ flip & -parity(index & value)


@inner
def _get(state: Array, zero: int, flip: int) -> Four:
    one = zero ^ flip
    return load(state, 2 * zero), load(state, 2 * zero + 1), load(state, 2 * one), load(state, 2 * one + 1)


@inner
def _put(state: Array, zero: int, flip: int, pair: Four) -> None:
    store(state, 2 * zero, pair[0])
    store(state, 2 * zero + 1, pair[1])
    store(state, 2 * (zero ^ flip), pair[2])
    store(state, 2 * (zero ^ flip) + 1, pair[3])


@inner
def _applied(gate: Four, pair: Four) -> Four:
    (w, x, y, z), (a, b, c, d) = gate, pair
    return (
        w * a + z * b - y * c + x * d,
        w * b - z * a - y * d - x * c,
        y * a + x * b + w * c - z * d,
        y * b - x * a + w * d + z * c,
    )


@inner
def _slopes(ket: Four, bra: Four) -> tuple[Lanes, Lanes, Lanes]:
    """Im⟨bra|σ|ket⟩ for X, Y and Z: the derivatives of rotations about them, were they to come next."""
    (a, b, c, d), (e, f, g, h) = ket, bra
    return e * d - f * c + g * b - h * a, g * a + h * b - e * c - f * d, e * b - f * a - g * d + h * c


@inner
def _gate(schedule: Any, step: Any, angles: Array) -> Four:
    gate = _quaternion(schedule.factors[step.first], angles)
    for factor in schedule.factors[step.first + 1 : step.end]:
        gate = _product(_quaternion(factor, angles), gate)
    return gate


@inner
def _quaternion(factor: Any, angles: Array) -> Four:
    if factor.rotation < 0:
        cosine, sine = spread(angles, factor.w), spread(angles, 1.0)
    else:
        cosine, _, sine, _ = _about_y(angles, factor.rotation)
    return cosine, sine * factor.x, sine * factor.y, sine * factor.z


@inner
def _about_y(angles: Array, index: int) -> Four:
    half = 0.5 * load(angles, index)
    return cos(half), spread(angles, 0.0), sin(half), spread(angles, 0.0)


@inner
def _product(later: Four, earlier: Four) -> Four:
    (w, x, y, z), (a, b, c, d) = later, earlier
    return (
        w * a - x * b - y * c - z * d,
        w * b + x * a + y * d - z * c,
        w * c - x * d + y * a + z * b,
        w * d + x * c - y * b + z * a,
    )


@inner
def _inverse(gate: Four) -> Four:
    return gate[0], gate[1] * -1.0, gate[2] * -1.0, gate[3] * -1.0
