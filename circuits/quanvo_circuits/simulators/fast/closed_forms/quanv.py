"""Quanv1D without noise: from patches through their moments to the outputs, and back.

Output c is `parts[0, c]`·⟨X⟩ + `parts[1, c]`·⟨Z⟩ of wire c % wires, and each group has an equal share of
`parts`. The amplitudes of a tile are handled in blocks of eight, which fit the registers. All arrays are
contiguous, of one dtype, and flat but for `parts`. An empty array stands for one that is not given.
"""

import math

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.specs import wires_for
from quanvo_circuits.jit import inner, kernel
from quanvo_circuits.simulators.fast.closed_forms.tiles import (
    Grid,
    add_patches,
    read_outputs,
    read_patches,
    write_outputs,
    write_rows,
)
from quanvo_circuits.simulators.fast.simd.bits import walsh
from quanvo_circuits.simulators.fast.simd.functions import exp2, sqrt
from quanvo_circuits.simulators.fast.simd.lanes import (
    BLOCK,
    Lanes,
    load,
    registers,
    spread,
    store,
    total,
    width,
    zeros,
)
from quanvo_circuits.simulators.fast.simd.threads import launch


def _shape(grid: Grid, temperature: float) -> tuple[Grid, int, int, float]:
    length = grid.patch_length
    return grid, length, wires_for(length), min(1 / temperature, 1e300)


def _seconds(grid: Grid, x: Array, outputs: int) -> float:
    return 5e-11 * x.itemsize * grid.patches * (grid.groups * grid.patch_length + outputs)


def forward(
    grid: Grid,
    x: Array,
    temperature: float,
    parts: Array,
    bias: Array,
    y: Array,
    moments: Array,
    noisy: bool = False,
) -> bool:
    """Fill `y` (samples, outputs, places) and `moments` (groups, 2, wires, patches). False if not finite.

    If `noisy`, `moments` holds normal draws of variance 1 / shots, which stand in for sampling.
    """
    seconds = _seconds(grid, x, parts.shape[1])
    return all(
        launch(_forward, grid.patches, seconds, x, *_shape(grid, temperature), parts, bias, y, moments, noisy)
    )


def backward(
    grid: Grid, x: Array, temperature: float, parts: Array, d_y: Array, moments: Array, d_x: Array
) -> Array:
    """Add to `d_x`, and return the gradients of the X parts, the Z parts and the bias, as three rows."""
    arguments = grid.patches, x, *_shape(grid, temperature), parts, d_y, moments, d_x
    first, *others = launch(
        _backward,
        grid.patches,
        2 * _seconds(grid, x, parts.shape[1]),
        *arguments,
        overlap=grid.overlap_before,
    )
    return sum(others, first)


def probabilities(patches: Array, temperature: float) -> Array:
    """Compute each outcome's chance in all-X and all-Z: (2, patches, 2**wires), wire 0 the highest bit."""
    grid = Grid.of_rows(*patches.shape)
    chances = np.empty((2, len(patches), 2 ** wires_for(grid.patch_length)))
    launch(
        _probabilities,
        grid.patches,
        3e-9 * chances[0].size,
        patches.ravel(),
        *_shape(grid, temperature),
        *chances,
    )
    return chances


@inner
def _encode(
    amplitudes: Array, length: int, wires: int, sharpness: float, sums: Array, moments: Array
) -> Lanes:
    """Turn a tile of patches into amplitudes, and fill their moments. Returns 1 / their squared norm.

    For each bit of the index, `sums` gathers the products of the pairs that differ in it, and the squares
    where it is set. The lowest three bits lie within a block.
    """
    zero, own = spread(amplitudes, 0), registers(amplitudes)
    top, norm = load(amplitudes, 0), zero
    for slot in range(length, len(amplitudes)):
        store(amplitudes, slot, top)
    for block in range(0, len(amplitudes), BLOCK):
        highest, nothing = load(amplitudes, block), zero
        for slot in range(BLOCK):
            highest = max(highest, load(amplitudes, block + slot))
            nothing += 0 * load(amplitudes, block + slot)  # NaN unless the value is finite
        top, norm = max(top, highest), norm + nothing
    for slot in range(length, len(amplitudes)):
        store(amplitudes, slot, -math.inf)
    for slot in range(len(sums)):
        store(sums, slot, zero)

    top *= 0.5  # differences of halves cannot overflow
    for block in range(0, len(amplitudes), BLOCK):
        for slot in range(BLOCK):
            store(own, slot, exp2((load(amplitudes, block + slot) * 0.5 - top) * (sharpness / math.log(2))))
            store(amplitudes, block + slot, load(own, slot))
        mass = zero
        for bit in range(3):
            pairs = ones = zero
            for slot in range(BLOCK):
                if slot >> bit & 1:
                    pairs += load(own, slot) * load(own, slot - (1 << bit))
                    ones += load(own, slot) * load(own, slot)
                elif not bit:
                    mass += load(own, slot) * load(own, slot)
            store(sums, 2 * bit, load(sums, 2 * bit) + pairs)
            store(sums, 2 * bit + 1, load(sums, 2 * bit + 1) + ones)
            mass = mass if bit else mass + ones
        norm += mass
        for bit in range(3, wires):
            if block >> bit & 1:
                pairs, partner = load(sums, 2 * bit), amplitudes[block - (1 << bit)]
                for slot in range(BLOCK):
                    pairs += load(own, slot) * load(partner, slot)
                store(sums, 2 * bit, pairs)
                store(sums, 2 * bit + 1, load(sums, 2 * bit + 1) + mass)

    scale = 1 / norm
    for wire in range(wires):
        store(moments, wire, 2 * scale * load(sums, 2 * (wires - 1 - wire)))
        store(moments, wires + wire, 1 - 2 * scale * load(sums, 2 * (wires - 1 - wire) + 1))
    return scale


@inner
def _sign(index: int, bit: int) -> int:
    return 1 - 2 * (index >> bit & 1)


@inner
def _encode_backward(
    amplitudes: Array, wires: int, scale: Lanes, moments: Array, d_moments: Array, d_patches: Array
) -> None:
    """d_patch[j] = scale·a[j]·Σ (dX·a[j's partner] + (±dZ − dX·X − dZ·Z)·a[j]), summed over the wires."""
    zero, d_own, low_x, low_z = (
        spread(amplitudes, 0),
        registers(amplitudes),
        registers(amplitudes),
        registers(amplitudes),
    )
    level = zero
    for slot in range(2 * wires):
        store(d_moments, slot, load(d_moments, slot) * scale)
        level -= load(d_moments, slot) * load(moments, slot)
    for slot in range(BLOCK):
        store(low_z, slot, level)
    for bit in range(3):
        store(low_x, bit, load(d_moments, wires - 1 - bit) if bit < wires else zero)
        d_z = load(d_moments, 2 * wires - 1 - bit) if bit < wires else zero
        for slot in range(BLOCK):
            store(low_z, slot, load(low_z, slot) + d_z * _sign(slot, bit))

    for block in range(0, len(amplitudes), BLOCK):
        own, high_z = amplitudes[block], zero
        for bit in range(3, wires):
            high_z += load(d_moments, 2 * wires - 1 - bit) * _sign(block, bit)
        for slot in range(BLOCK):
            store(d_own, slot, (high_z + load(low_z, slot)) * load(own, slot))
            for bit in range(3):
                store(d_own, slot, load(d_own, slot) + load(low_x, bit) * load(own, slot ^ 1 << bit))
        for bit in range(3, wires):
            if block ^ 1 << bit < len(amplitudes):
                partner, d_x = amplitudes[block ^ 1 << bit], load(d_moments, wires - 1 - bit)
                for slot in range(BLOCK):
                    store(d_own, slot, load(d_own, slot) + d_x * load(partner, slot))
        for slot in range(BLOCK):
            store(d_own, slot, load(d_own, slot) * load(own, slot))
        for slot in range(BLOCK):
            store(d_patches, block + slot, load(d_own, slot))


@inner
def _filters_backward(
    of_x: Array, of_z: Array, moments: Array, d_outputs: Array, d_parts: Array, d_moments: Array
) -> None:
    """Fill `d_moments`, and add each output's gradients of its X part, Z part and bias to `d_parts`."""
    wires = len(moments) // 2
    for wire in range(wires):
        d_mean_x = d_mean_z = spread(moments, 0)
        mean_x, mean_z = load(moments, wire), load(moments, wires + wire)
        for output in range(wire, len(d_outputs), wires):
            d_output = load(d_outputs, output)
            d_mean_x += of_x[output] * d_output
            d_mean_z += of_z[output] * d_output
            store(d_parts, 3 * output, load(d_parts, 3 * output) + d_output * mean_x)
            store(d_parts, 3 * output + 1, load(d_parts, 3 * output + 1) + d_output * mean_z)
            store(d_parts, 3 * output + 2, load(d_parts, 3 * output + 2) + d_output)
        store(d_moments, wire, d_mean_x)
        store(d_moments, wires + wire, d_mean_z)


@kernel
def _group(array: Array, samples: int, groups: int, group: int) -> Array:
    """Slice a flattened array (samples, groups, …) from the first value of `group` on."""
    return array[group * (len(array) // (samples * groups)) :]


@kernel
def _forward(
    start: int,
    stop: int,
    x: Array,
    grid: Grid,
    length: int,
    wires: int,
    sharpness: float,
    parts: Array,
    bias: Array,
    y: Array,
    kept: Array,
    noisy: bool,
) -> bool:
    places = grid.rows.windows * grid.columns.windows
    patches, groups = grid.samples * places, grid.groups
    outputs, rows = len(y) // (patches * groups), -length // BLOCK * -BLOCK
    amplitudes, sums, moments = zeros(rows, x), zeros(2 * max(wires, 3), x), zeros(2 * wires, x)
    tile, check = zeros(max(outputs, 2 * wires), x), spread(x, 0)
    for group in range(groups):
        own_x, own_y = _group(x, grid.samples, groups, group), _group(y, grid.samples, groups, group)
        own_kept, own_bias = _group(kept, 1, groups, group), _group(bias, 1, groups, group)
        of_x, of_z = _group(parts[0], 1, groups, group), _group(parts[1], 1, groups, group)
        for first in range(start, stop, width(x)):
            read_patches(own_x, grid, first, stop, amplitudes)
            _encode(amplitudes, length, wires, sharpness, sums, moments)
            if noisy:
                read_outputs(own_kept, 1, 2 * wires, patches, first, stop, tile)
                for slot in range(2 * wires):
                    mean = load(moments, slot)
                    store(moments, slot, mean + sqrt(max(1 - mean * mean, 0)) * load(tile, slot))
            if len(kept):
                write_outputs(own_kept, 1, 2 * wires, patches, first, stop, moments)
            wire = 0
            for output in range(outputs):
                value = of_x[output] * load(moments, wire) + of_z[output] * load(moments, wires + wire)
                check += value
                store(tile, output, value + own_bias[output] if len(bias) else value)
                wire = wire + 1 if wire + 1 < wires else 0
            write_outputs(own_y, groups, outputs, places, first, stop, tile)
    return math.isfinite(total(check))


@kernel
def _backward(
    start: int,
    stop: int,
    patches: int,
    x: Array,
    grid: Grid,
    length: int,
    wires: int,
    sharpness: float,
    parts: Array,
    d_y: Array,
    kept: Array,
    d_x: Array,
) -> Array:
    places, groups = patches // grid.samples, grid.groups
    outputs, rows = len(d_y) // (patches * groups), -length // BLOCK * -BLOCK
    amplitudes, sums, moments = zeros(rows, x), zeros(2 * max(wires, 3), x), zeros(2 * wires, x)
    d_patches, d_moments, tile = zeros(rows, x), zeros(2 * wires, x), zeros(outputs, x)
    used, d_parts, scale = zeros(2 * wires, x) if len(kept) else moments, zeros(3 * outputs, x), spread(x, 0)
    gradients = np.zeros((3, parts.shape[1]), x.dtype)
    for group in range(groups):
        own_x, own_d_x = _group(x, grid.samples, groups, group), _group(d_x, grid.samples, groups, group)
        own_d_y, own_kept = _group(d_y, grid.samples, groups, group), _group(kept, 1, groups, group)
        of_x, of_z = _group(parts[0], 1, groups, group), _group(parts[1], 1, groups, group)
        for first in range(start, stop, width(x)):
            read_outputs(own_d_y, groups, outputs, places, first, stop, tile)
            if len(kept):
                read_outputs(own_kept, 1, 2 * wires, patches, first, stop, used)
            if len(d_x) or not len(kept):
                read_patches(own_x, grid, first, stop, amplitudes)
                scale = _encode(amplitudes, length, wires, sharpness, sums, moments)
            _filters_backward(of_x, of_z, used, tile, d_parts, d_moments)
            if len(d_x):
                _encode_backward(amplitudes, wires, scale * sharpness, moments, d_moments, d_patches)
                add_patches(own_d_x, grid, first, stop, d_patches)
        for slot in range(3 * outputs):
            gradients[slot % 3, group * (parts.shape[1] // groups) + slot // 3] = total(load(d_parts, slot))
            store(d_parts, slot, 0.0)
    return gradients


@kernel
def _probabilities(
    start: int,
    stop: int,
    x: Array,
    grid: Grid,
    length: int,
    wires: int,
    sharpness: float,
    in_x: Array,
    in_z: Array,
) -> None:
    size = 1 << wires
    amplitudes, sums, moments = zeros(max(size, BLOCK), x), zeros(2 * max(wires, 3), x), zeros(2 * wires, x)
    squares = zeros(size, x)
    for first in range(start, stop, width(x)):
        read_patches(x, grid, first, stop, amplitudes)
        scale = _encode(amplitudes, length, wires, sharpness, sums, moments)
        for index in range(size):
            store(squares, index, load(amplitudes, index) * load(amplitudes, index) * scale)
        write_rows(in_z, first, stop, squares)
        walsh(amplitudes, size)  # a Hadamard gate on every wire
        for index in range(size):
            store(squares, index, load(amplitudes, index) * load(amplitudes, index) * (scale / size))
        write_rows(in_x, first, stop, squares)
