"""Many 3-qubit circuits without noise: from picked values through mean moments to the outputs, and back.

Samples are the last axis, so one load takes a picked value of many samples. `x` is (features, samples). Of
the grid, the rows are the bins and the columns the patches of a bin. `picks` is (groups, bins, patches, 8),
`gain` and `level` are (groups, 8), `theta` and `lam` (groups, filters, 3), and the moments (groups, 2, 3,
bins, samples). `y` is (groups, filters, 3, bins, samples), or their sum (filters, samples). All are flat.
"""

import math

import numba
import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.jit import inner, kernel
from quanvo_circuits.simulators.fast.closed_forms.grid import Grid
from quanvo_circuits.simulators.fast.simd.functions import cos, exp2, sin, sqrt
from quanvo_circuits.simulators.fast.simd.lanes import (
    Lanes,
    gather,
    load,
    registers,
    scatter,
    spread,
    store,
    total,
    width,
    within,
)
from quanvo_circuits.simulators.fast.simd.threads import launch

_WIRES, _VALUES, _MOMENTS = 3, 8, 6
_SECONDS_PER_PATCH = 2e-9


def forward(grid: Grid, *arrays: Array) -> bool:
    """Fill `y`, and `moments` for the backward pass. False if a value is not finite.

    The arrays are x, picks, gain, level, theta, lam, draws, y and moments. `draws` is empty, or holds normal
    numbers of variance 1 / shots, which stand in for sampling.
    """
    *encoding, theta, lam, draws, y, moments = arrays
    _check_picks(grid, encoding[1])
    launch(_measure, grid.groups, _seconds(grid), *_sizes(grid), *encoding, draws, moments)
    return _filter(grid.groups, grid.rows.windows, grid.samples, theta, lam, moments, y)


def backward(grid: Grid, *arrays: Array) -> None:
    """Fill the weights' gradients, and add to `d_x` unless that is empty.

    The arrays are x, picks, gain, level, theta, lam, moments, d_y, d_gain, d_level, d_theta, d_lam and d_x.
    """
    *encoding, theta, lam, moments, d_y, d_gain, d_level, d_theta, d_lam, d_x = arrays
    _check_picks(grid, encoding[1])
    d_moments = _filter_back(
        grid.groups, grid.rows.windows, grid.samples, theta, lam, moments, d_y, d_theta, d_lam
    )
    seconds = 0 if d_x.size else 2 * _seconds(grid)  # groups share features, so only one thread may add
    launch(_measure_back, grid.groups, seconds, *_sizes(grid), *encoding, d_moments, d_x, d_gain, d_level)


def _check_picks(grid: Grid, picks: Array) -> None:
    """Refuse picks outside `x`. A user may change them at any time, and the kernels check no bounds."""
    if (low := picks.min()) < 0 or picks.max() >= grid.channels:
        raise ValueError(
            f"picks: expected features from 0 to {grid.channels - 1}, got {low} to {picks.max()}"
        )


def _seconds(grid: Grid) -> float:
    return _SECONDS_PER_PATCH * grid.groups * grid.patches


def _sizes(grid: Grid) -> tuple[int, int, int]:
    return grid.rows.windows, grid.columns.windows, grid.samples


@numba.njit(inline="always")  # as a call, it would keep the amplitudes in memory and not in registers
def _encode(values: Array, gain: Array, level: Array, roots: Array, moments: Array, zero: Lanes) -> Lanes:
    """Fill one patch's amplitudes, not yet normalised, and its moments. Returns 1 / their squared norm."""
    top, norm = zero - math.inf, zero
    for slot in range(_VALUES):
        value = load(values, slot) * load(gain, slot) + load(level, slot)
        store(roots, slot, value)
        top, norm = max(top, value), norm + 0 * value  # NaN unless the value is finite
    for slot in range(_VALUES):
        store(roots, slot, exp2(load(roots, slot) - top))
        norm += load(roots, slot) * load(roots, slot)
    scale = 1 / norm
    for wire in range(_WIRES):
        pairs, ones, bit = zero, zero, 4 >> wire
        for slot in range(_VALUES):
            if slot & bit:
                pairs += load(roots, slot) * load(roots, slot - bit)
                ones += load(roots, slot) * load(roots, slot)
        store(moments, wire, pairs * (2 * scale))
        store(moments, _WIRES + wire, 1 - ones * (2 * scale))
    return scale


@numba.njit(inline="always")
def _load_exponents(weights: Array, group: int, into: Array) -> None:
    """Scale a group's gains or levels so that an amplitude is a power of 2."""
    for slot in range(_VALUES):
        store(into, slot, weights[group * _VALUES + slot] * (0.5 / math.log(2)))


@kernel
def _measure(
    start: int,
    stop: int,
    bins: int,
    patches: int,
    samples: int,
    x: Array,
    picks: Array,
    gain: Array,
    level: Array,
    draws: Array,
    means: Array,
) -> None:
    values, gains, levels, roots = registers(x), registers(x), registers(x), registers(x)
    moments, sums, squares, zero = registers(x), registers(x), registers(x), spread(x, 0)
    for row in range(start * bins, stop * bins):
        group, place = divmod(row, bins)
        _load_exponents(gain, group, gains)
        _load_exponents(level, group, levels)
        for first in range(0, samples, width(x)):
            mask = within(x, first, 1, samples)
            for moment in range(_MOMENTS):
                store(sums, moment, 0)
                store(squares, moment, 0)
            for patch in range(row * patches, (row + 1) * patches):
                for slot in range(_VALUES):
                    at = picks[np.uintp(patch * _VALUES + slot)] * samples + first
                    store(values, slot, gather(x, at, 1, mask, zero))
                _encode(values, gains, levels, roots, moments, zero)
                for moment in range(_MOMENTS):
                    value = load(moments, moment)
                    store(sums, moment, load(sums, moment) + value)
                    store(squares, moment, load(squares, moment) + value * value)
            for moment in range(_MOMENTS):
                at, of_bin = (
                    ((group * _MOMENTS + moment) * bins + place) * samples + first,
                    load(sums, moment),
                )
                if draws.size:
                    of_bin += sqrt(max(patches - load(squares, moment), 0)) * gather(draws, at, 1, mask, zero)
                scatter(means, at, 1, mask, of_bin * (1 / patches))


@kernel
def _measure_back(
    start: int,
    stop: int,
    bins: int,
    patches: int,
    samples: int,
    x: Array,
    picks: Array,
    gain: Array,
    level: Array,
    d_means: Array,
    d_x: Array,
    d_gain: Array,
    d_level: Array,
) -> None:
    values, gains, levels, roots = registers(x), registers(x), registers(x), registers(x)
    moments, d_moments, of_gain, of_level = registers(x), registers(x), registers(x), registers(x)
    of_z, zero = registers(x), spread(x, 0)
    for group in range(start, stop):
        _load_exponents(gain, group, gains)
        _load_exponents(level, group, levels)
        for slot in range(_VALUES):
            store(of_gain, slot, 0)
            store(of_level, slot, 0)
        for index in range(bins * -(-samples // width(x))):
            place, first = index % bins, index // bins * width(x)
            row, mask = group * bins + place, within(x, first, 1, samples)
            for moment in range(_MOMENTS):
                at = ((group * _MOMENTS + moment) * bins + place) * samples + first
                store(d_moments, moment, gather(d_means, at, 1, mask, zero) * (1 / patches))
            for slot in range(_VALUES):
                store(of_z, slot, 0)
                for wire in range(_WIRES):
                    sign = -1 if slot & 4 >> wire else 1
                    store(of_z, slot, load(of_z, slot) + sign * load(d_moments, _WIRES + wire))
            for patch in range(row * patches, (row + 1) * patches):
                for slot in range(_VALUES):
                    at = picks[np.uintp(patch * _VALUES + slot)] * samples + first
                    store(values, slot, gather(x, at, 1, mask, zero))
                scale, of_norm = _encode(values, gains, levels, roots, moments, zero), zero
                for moment in range(_MOMENTS):
                    of_norm += load(d_moments, moment) * load(moments, moment)
                for slot in range(_VALUES):
                    d_root = load(roots, slot) * (load(of_z, slot) - of_norm)
                    for wire in range(_WIRES):
                        d_root += load(d_moments, wire) * load(roots, slot ^ 4 >> wire)
                    d_value = load(roots, slot) * scale * d_root
                    store(of_level, slot, load(of_level, slot) + d_value)
                    store(of_gain, slot, load(of_gain, slot) + d_value * load(values, slot))
                    store(values, slot, d_value)
                for slot in range(_VALUES if d_x.size else 0):
                    at, weight = picks[patch * _VALUES + slot] * samples + first, gain[group * _VALUES + slot]
                    scatter(d_x, at, 1, mask, gather(d_x, at, 1, mask, zero) + load(values, slot) * weight)
        for slot in range(_VALUES):
            d_gain[group * _VALUES + slot] = total(load(of_gain, slot))
            d_level[group * _VALUES + slot] = total(load(of_level, slot))


@inner
def _fill_waves(theta: Array, lam: Array, waves: Array) -> None:
    """Fill four rows with the sine and cosine of π·theta, and those of lam."""
    count, zero = theta.size, spread(theta, 0)
    for first in range(0, count, width(theta)):
        mask = within(theta, first, 1, count)
        turn, phase = math.pi * gather(theta, first, 1, mask, zero), gather(lam, first, 1, mask, zero)
        for row, wave in enumerate((sin(turn), cos(turn), sin(phase), cos(phase))):
            scatter(waves, row * count + first, 1, mask, wave)


@numba.njit(inline="always")
def _places(angle: int, filters: int, length: int, samples: int, summed: bool) -> tuple[int, int]:
    """Find where the ⟨X⟩ of an angle's wire starts among the moments, and where its output starts."""
    row, wire = divmod(angle, _WIRES)
    group, own = divmod(row, filters)
    return (group * _MOMENTS + wire) * length, own * samples if summed else angle * length


@kernel
def _filter(groups: int, bins: int, samples: int, theta: Array, lam: Array, moments: Array, y: Array) -> bool:
    waves, length, zero = np.empty((4, theta.size), theta.dtype), bins * samples, spread(y, 0)
    _fill_waves(theta, lam, waves)
    summed, nothing, y[:] = y.size < theta.size * length, zero, 0
    for angle in range(theta.size):
        of_x, of_z = -waves[0, angle] * waves[3, angle], waves[1, angle]
        source, target = _places(angle, theta.size // (groups * _WIRES), length, samples, summed)
        for place in range(0, length, samples):
            for first in range(0, samples, width(y)):
                mask, at = within(y, first, 1, samples), source + place + first
                value = of_x * gather(moments, at, 1, mask, zero)
                value += of_z * gather(moments, at + _WIRES * length, 1, mask, zero)
                at, nothing = target + first + (0 if summed else place), nothing + 0 * value
                scatter(y, at, 1, mask, gather(y, at, 1, mask, zero) + value)
    return total(nothing) == 0


@kernel
def _filter_back(
    groups: int,
    bins: int,
    samples: int,
    theta: Array,
    lam: Array,
    moments: Array,
    d_y: Array,
    d_theta: Array,
    d_lam: Array,
) -> Array:
    """Fill the angles' gradients, and return those of the moments."""
    waves, length, zero = np.empty((4, theta.size), theta.dtype), bins * samples, spread(d_y, 0)
    _fill_waves(theta, lam, waves)
    summed, d_moments = d_y.size < theta.size * length, np.zeros_like(moments)
    for angle in range(theta.size):
        shares, sum_x, sum_z = (-waves[0, angle] * waves[3, angle], waves[1, angle]), zero, zero
        source, target = _places(angle, theta.size // (groups * _WIRES), length, samples, summed)
        for place in range(0, length, samples):
            for first in range(0, samples, width(d_y)):
                mask, at = within(d_y, first, 1, samples), source + place + first
                d_value = gather(d_y, target + first + (0 if summed else place), 1, mask, zero)
                sum_x += d_value * gather(moments, at, 1, mask, zero)
                sum_z += d_value * gather(moments, at + _WIRES * length, 1, mask, zero)
                for share in shares:
                    scatter(d_moments, at, 1, mask, gather(d_moments, at, 1, mask, zero) + share * d_value)
                    at += _WIRES * length
        d_of_x, d_of_z = total(sum_x), total(sum_z)
        d_theta[angle] = -math.pi * (d_of_x * waves[1, angle] * waves[3, angle] + d_of_z * waves[0, angle])
        d_lam[angle] = d_of_x * waves[0, angle] * waves[2, angle]
    return d_moments
