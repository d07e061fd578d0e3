"""HQD without noise: the mean of the running products of c_j·cos(pixel_j), for each window.

The circuit is rotations and then Clifford gates, so no amplitude is ever built. Arrays are contiguous, flat
and of one dtype, and an empty one stands for one that is not given.
"""

import math

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.jit import kernel
from quanvo_circuits.simulators.fast.closed_forms.tiles import (
    Grid,
    add_patches,
    read_outputs,
    read_patches,
    write_outputs,
    write_rows,
)
from quanvo_circuits.simulators.fast.simd.functions import cos, sin
from quanvo_circuits.simulators.fast.simd.lanes import load, spread, store, total, width, zeros
from quanvo_circuits.simulators.fast.simd.threads import launch


def _attenuation(theta: Array) -> tuple[Array, Array]:
    """Each wire's c, which is cos θ on even wires and −sin θ on odd ones, and its derivative."""
    phases = np.exp(1j * theta)
    phases[1::2] *= 1j
    return phases.real.copy(), -phases.imag


def _seconds(grid: Grid, x: Array) -> float:
    return 1e-10 * x.itemsize * grid.patches * grid.patch_length


def forward(grid: Grid, x: Array, theta: Array, y: Array) -> bool:
    """Fill `y`, a value for each window. False if one is not finite."""
    return all(launch(_forward, grid.patches, _seconds(grid, x), x, grid, _attenuation(theta)[0], y))


def backward(grid: Grid, x: Array, theta: Array, d_y: Array, d_x: Array, d_theta: Array) -> None:
    """Add to `d_x`, and fill `d_theta`: one gradient, or one for each window as (pixels, windows)."""
    c, slopes = _attenuation(theta)
    each = d_theta if len(d_theta) > len(theta) else d_theta[:0]
    arguments = x, grid, c, slopes, d_y, d_x, each
    sums = launch(_backward, grid.patches, 2 * _seconds(grid, x), *arguments, overlap=grid.overlap_before)
    if not len(each):
        d_theta[:] = sum(sums)


def count_probabilities(rows: Array, theta: Array | None, flips: tuple[float, float], outcomes: int) -> Array:
    """Compute the chance that 0, 1, … wires read as 1, with shape (rows, outcomes).

    A row holds a window's pixels. Without a `theta` for all of them, its own θ follows.
    """
    count, length = rows.shape
    pixels, c = (length // 2, np.empty(0)) if theta is None else (length, _attenuation(theta)[0])
    chances = np.empty((count, outcomes))
    arguments = rows.ravel(), Grid.of_rows(count, length), pixels, c, *flips, chances
    launch(_count, count, 1e-9 * count * pixels**2, *arguments)
    return chances


@kernel
def _forward(start: int, stop: int, x: Array, grid: Grid, c: Array, y: Array) -> bool:
    pixels, tile, check = zeros(len(c), x), zeros(1, x), spread(x, 0)
    for first in range(start, stop, width(x)):
        read_patches(x, grid, first, stop, pixels)
        product, summed = spread(x, 1 / len(c)), spread(x, 0)
        for wire in range(len(c)):
            product *= c[wire] * cos(load(pixels, wire))
            summed += product
        check += summed
        store(tile, 0, summed)
        write_outputs(y, 1, 1, len(y), first, stop, tile)
    return math.isfinite(total(check))


@kernel
def _backward(
    start: int,
    stop: int,
    x: Array,
    grid: Grid,
    c: Array,
    slopes: Array,
    d_y: Array,
    d_x: Array,
    each: Array,
) -> Array:
    wires = len(c)
    pixels, cosines, before, d_theta, sums = (
        zeros(wires, x),
        zeros(wires, x),
        zeros(wires, x),
        zeros(wires, x),
        zeros(wires, x),
    )
    for first in range(start, stop, width(x)):
        read_patches(x, grid, first, stop, pixels)
        read_outputs(d_y, 1, 1, len(d_y), first, stop, before)
        product = load(before, 0) * (1 / wires)
        for wire in range(wires):
            store(before, wire, product)
            store(cosines, wire, cos(load(pixels, wire)))
            product *= c[wire] * load(cosines, wire)
        after = spread(x, 1)  # 1 and the running products of the later factors, summed
        for wire in range(wires - 1, -1, -1):
            d_factor = load(before, wire) * after
            after = 1 + c[wire] * load(cosines, wire) * after
            store(pixels, wire, d_factor * -c[wire] * sin(load(pixels, wire)))
            store(d_theta, wire, d_factor * slopes[wire] * load(cosines, wire))
            store(sums, wire, load(sums, wire) + load(d_theta, wire))
        if len(d_x):
            add_patches(d_x, grid, first, stop, pixels)
        if len(each):
            write_outputs(each, 1, wires, len(d_y), first, stop, d_theta)
    gradient = np.empty(wires, x.dtype)
    for wire in range(wires):
        gradient[wire] = total(load(sums, wire))
    return gradient


@kernel
def _count(
    start: int, stop: int, x: Array, grid: Grid, wires: int, c: Array, up: float, down: float, chances: Array
) -> None:
    """Fill `chances` with the distribution of how many wires read 1.

    Each wire holds the parity of independent bits up to it, so this follows a Markov chain over that parity
    and the count so far.
    """
    size = chances.shape[1]
    pixels, even, odd = zeros(2 * wires, x), zeros(size, x), zeros(size, x)
    for first in range(start, stop, width(x)):
        read_patches(x, grid, first, stop, pixels)
        for ones in range(size):
            store(even, ones, 0 if ones else 1)
            store(odd, ones, 0)
        for wire in range(wires):
            if len(c):
                half = spread(x, 0.5 * c[wire])
            else:
                theta = load(pixels, wires + wire)
                half = -0.5 * sin(theta) if wire % 2 else 0.5 * cos(theta)
            flip = 0.5 - half * cos(load(pixels, wire))
            fewer_even = fewer_odd = spread(x, 0)
            for ones in range(wire + 2):
                moved = flip * (load(even, ones) - load(odd, ones))
                now_even, now_odd = load(even, ones) - moved, load(odd, ones) + moved
                store(even, ones, now_even * (1 - up) + fewer_even * up)
                store(odd, ones, now_odd * down + fewer_odd * (1 - down))
                fewer_even, fewer_odd = now_even, now_odd
        for ones in range(size):
            store(even, ones, load(even, ones) + load(odd, ones))
        write_rows(chances, first, stop, even)
