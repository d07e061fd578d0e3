"""The state vector's kernels. Amplitude i has its real part at 2i and its imaginary part at 2i + 1."""

from typing import Any, TypeAlias

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.simulators.fast.simd.bits import lower_of_pair, parity
from quanvo_circuits.simulators.fast.simd.compiler import inner, kernel
from quanvo_circuits.simulators.fast.simd.functions import cos, sin
from quanvo_circuits.simulators.fast.simd.lanes import Lanes, load, spread, store, zeros
from quanvo_circuits.simulators.fast.terms import read_angles, read_rows, write_rows

Four: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]  # a quaternion, or a pair of amplitudes


@kernel
def forward(start: int, stop: int, bindings: Array, values: Array, program: Any) -> None:
    size, turns = 1 << program.qubits, len(program.turns.places)
    state, table, angles = zeros(2 * size, bindings), zeros(size, bindings), zeros(turns, bindings)
    for block in range(start, stop):
        read_angles(bindings, block, program.turns, angles)
        _prepare(program, angles, state, table)
        for index in range(size):
            real, imaginary = load(state, 2 * index), load(state, 2 * index + 1)
            store(table, index, real * real + imaginary * imaginary)
        if program.of_parities:
            _walsh(table, size)
        write_rows(values, block, program.outputs, table)


@kernel
def backward(
    start: int, stop: int, bindings: Array, d_values: Array, d_bindings: Array, program: Any
) -> None:
    """The adjoint method: the state and its cotangent go back through the gates together."""
    size, turns = 1 << program.qubits, len(program.turns.places)
    state, table, angles = zeros(2 * size, bindings), zeros(size, bindings), zeros(turns, bindings)
    adjoint, d_angles = zeros(2 * size, bindings), zeros(turns, bindings)
    final = zeros(2 * size, bindings) if len(d_values) > 1 else state
    for block in range(start, stop):
        read_angles(bindings, block, program.turns, angles)
        _prepare(program, angles, final, table)
        for cotangent in range(len(d_values)):
            _clear(table, size)
            read_rows(d_values[cotangent], block, program.outputs, table)
            if program.of_parities:
                _walsh(table, size)
            for part in range(2 * size):
                store(state, part, load(final, part))
                store(adjoint, part, load(final, part) * load(table, part >> 1))
            for step in range(len(program.passes) - 1, -1, -1):
                if program.passes[step].multiplexed:
                    _undo_multiplexed(program, program.passes[step], angles, state, adjoint, d_angles, table)
                else:
                    _undo(program, program.passes[step], angles, state, adjoint, d_angles)
            write_rows(d_bindings[cotangent], block, program.turns, d_angles)


@inner
def _prepare(program: Any, angles: Array, state: Array, table: Array) -> None:
    _clear(state, len(state))
    store(state, 0, 1.0)
    for step in program.passes:
        flip, value = step.flip, step.value
        if step.multiplexed:
            _tabulate(program, step, angles, table)
            for pair in range(step.size >> 1):
                zero = _zero_of(pair, flip, value)
                _put(state, zero, flip, _applied(_about_y(table, zero), _get(state, zero, flip)))
        else:
            gate = _gate(program, step, angles)
            for pair in range(step.size >> 1):
                zero = _zero_of(pair, flip, value)
                _put(state, zero, flip, _applied(gate, _get(state, zero, flip)))


@inner
def _undo(program: Any, step: Any, angles: Array, state: Array, adjoint: Array, d_angles: Array) -> None:
    flip, value, inverse = step.flip, step.value, _inverse(_gate(program, step, angles))
    x = y = z = nothing = spread(state, 0.0)
    for pair in range(step.size >> 1):
        zero = _zero_of(pair, flip, value)
        ket, bra = _get(state, zero, flip), _get(adjoint, zero, flip)
        about_x, about_y, about_z = _torques(ket, bra)
        x, y, z = x + about_x, y + about_y, z + about_z
        _put(state, zero, flip, _applied(inverse, ket))
        _put(adjoint, zero, flip, _applied(inverse, bra))
    for index in range(step.end - 1, step.first - 1, -1):
        factor = program.factors[index]
        if factor.turn >= 0:
            store(d_angles, factor.turn, x * factor.x + y * factor.y + z * factor.z)
        if index > step.first:
            rotation = _quaternion(factor, angles)
            _, x, y, z = _product(_inverse(rotation), _product((nothing, x, y, z), rotation))


@inner
def _undo_multiplexed(
    program: Any, step: Any, angles: Array, state: Array, adjoint: Array, d_angles: Array, table: Array
) -> None:
    flip, value = step.flip, step.value
    _tabulate(program, step, angles, table)
    for pair in range(step.size >> 1):
        zero = _zero_of(pair, flip, value)
        ket, bra, inverse = (
            _get(state, zero, flip),
            _get(adjoint, zero, flip),
            _inverse(_about_y(table, zero)),
        )
        store(table, zero, _torques(ket, bra)[1])
        store(table, zero ^ flip, 0.0)
        _put(state, zero, flip, _applied(inverse, ket))
        _put(adjoint, zero, flip, _applied(inverse, bra))
    _walsh(table, step.size)
    for factor in program.factors[step.first : step.end]:
        store(d_angles, factor.turn, load(table, (factor.value ^ value) & step.size - 1))


@inner
def _tabulate(program: Any, step: Any, angles: Array, table: Array) -> None:
    """The total angle at each index: every turn counts with the sign of its own parity."""
    _clear(table, step.size)
    for factor in program.factors[step.first : step.end]:
        place = (factor.value ^ step.value) & step.size - 1
        store(table, place, load(table, place) + load(angles, factor.turn))
    _walsh(table, step.size)


@inner
def _clear(values: Array, size: int) -> None:
    for index in range(size):
        store(values, index, 0.0)


@inner
def _walsh(values: Array, size: int) -> None:
    bit = 1
    while bit < size:
        for pair in range(size >> 1):
            low = lower_of_pair(pair, bit)
            left, right = load(values, low), load(values, low + bit)
            store(values, low, left + right)
            store(values, low + bit, left - right)
        bit <<= 1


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
def _torques(ket: Four, bra: Four) -> tuple[Lanes, Lanes, Lanes]:
    """Im⟨bra|σ|ket⟩ for X, Y and Z: the derivatives of turns about them, were they to come next."""
    (a, b, c, d), (e, f, g, h) = ket, bra
    return e * d - f * c + g * b - h * a, g * a + h * b - e * c - f * d, e * b - f * a - g * d + h * c


@inner
def _gate(program: Any, step: Any, angles: Array) -> Four:
    gate = _quaternion(program.factors[step.first], angles)
    for factor in program.factors[step.first + 1 : step.end]:
        gate = _product(_quaternion(factor, angles), gate)
    return gate


@inner
def _quaternion(factor: Any, angles: Array) -> Four:
    if factor.turn < 0:
        cosine, sine = spread(angles, factor.w), spread(angles, 1.0)
    else:
        cosine, _, sine, _ = _about_y(angles, factor.turn)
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
