"""Many 3-qubit encodings without noise: from picked values to their mean moments, and back.

`x` is (features, samples), so one load takes a picked value of many samples. Of the grid, the rows are the
bins and the columns the patches of a bin. `picks` is (groups, bins, patches, 8), `gain` and `level` are
(groups, 8), and the moments (groups, 2, 3, bins, samples). All arrays are flat.
"""

import math

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.jit import inner, kernel
from quanvo_circuits.simulators.fast.closed_forms.grid import Grid
from quanvo_circuits.simulators.fast.simd.functions import exp2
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


def forward(
    grid: Grid, x: Array, picks: Array, gain: Array, level: Array, moments: Array, variances: Array
) -> bool:
    """Fill each bin's mean `moments`, and their `variances` in one shot. False if a value is not finite."""
    launch(_forward, grid.groups, _seconds(grid), *_shaped(grid, x, picks, gain, level), moments, variances)
    return bool(np.isfinite(moments.sum()))


def backward(
    grid: Grid,
    x: Array,
    picks: Array,
    gain: Array,
    level: Array,
    d_moments: Array,
    d_x: Array,
    d_gain: Array,
    d_level: Array,
) -> None:
    """Fill `d_gain` and `d_level`, and add to `d_x` unless that is empty."""
    seconds = 0 if d_x.size else 2 * _seconds(grid)  # groups share features, so only one thread may add
    arguments = *_shaped(grid, x, picks, gain, level), d_moments, d_x, d_gain, d_level
    launch(_backward, grid.groups, seconds, *arguments)


def _seconds(grid: Grid) -> float:
    return _SECONDS_PER_PATCH * grid.groups * grid.patches


def _shaped(grid: Grid, x: Array, picks: Array, gain: Array, level: Array) -> tuple[Array | int, ...]:
    picks = picks.reshape(grid.groups, grid.rows.windows, grid.columns.windows, _VALUES)
    return x, grid.samples, picks, gain.reshape(-1, _VALUES), level.reshape(-1, _VALUES)


@inner
def _encode(
    x: Array, samples: int, first: int, picks: Array, gain: Array, level: Array, roots: Array, moments: Array
) -> Lanes:
    """Fill one patch's amplitudes, not yet normalised, and its moments. Returns 1 / their squared norm."""
    mask, zero = within(x, first, 1, samples), spread(x, 0)
    top, norm = spread(x, -math.inf), zero
    for slot in range(_VALUES):
        value = gather(x, picks[slot] * samples + first, 1, mask, zero) * gain[slot] + level[slot]
        store(roots, slot, value)
        top, norm = max(top, value), norm + 0 * value  # NaN unless the value is finite
    for slot in range(_VALUES):
        root = exp2((load(roots, slot) * 0.5 - top * 0.5) * (1 / math.log(2)))
        store(roots, slot, root)
        norm += root * root
    twice = 2 / norm
    for wire in range(_WIRES):
        pairs, ones, bit = zero, zero, 4 >> wire
        for slot in range(_VALUES):
            if slot & bit:
                pairs += load(roots, slot) * load(roots, slot - bit)
                ones += load(roots, slot) * load(roots, slot)
        store(moments, wire, pairs * twice)
        store(moments, _WIRES + wire, 1 - ones * twice)
    return 0.5 * twice


@kernel
def _forward(
    start: int,
    stop: int,
    x: Array,
    samples: int,
    picks: Array,
    gain: Array,
    level: Array,
    means: Array,
    variances: Array,
) -> None:
    bins, patches = picks.shape[1], picks.shape[2]
    roots, moments, sums, squares = registers(x), registers(x), registers(x), registers(x)
    for row in range(start * bins, stop * bins):
        group, place = divmod(row, bins)
        for first in range(0, samples, width(x)):
            for moment in range(_MOMENTS):
                store(sums, moment, 0)
                store(squares, moment, 0)
            for patch in range(patches):
                taken = picks[group, place, patch]
                _encode(x, samples, first, taken, gain[group], level[group], roots, moments)
                for moment in range(_MOMENTS):
                    value = load(moments, moment)
                    store(sums, moment, load(sums, moment) + value)
                    store(squares, moment, load(squares, moment) + value * value)
            mask = within(x, first, 1, samples)
            for moment in range(_MOMENTS):
                at = ((group * _MOMENTS + moment) * bins + place) * samples + first
                scatter(means, at, 1, mask, load(sums, moment) / patches)
                scatter(variances, at, 1, mask, max(patches - load(squares, moment), 0) / patches**2)


@kernel
def _backward(
    start: int,
    stop: int,
    x: Array,
    samples: int,
    picks: Array,
    gain: Array,
    level: Array,
    d_means: Array,
    d_x: Array,
    d_gain: Array,
    d_level: Array,
) -> None:
    bins, patches, zero = picks.shape[1], picks.shape[2], spread(x, 0)
    roots, moments, d_moments = registers(x), registers(x), registers(x)
    of_gain, of_level = registers(x), registers(x)
    for group in range(start, stop):
        for slot in range(_VALUES):
            store(of_gain, slot, 0)
            store(of_level, slot, 0)
        for first in range(0, samples, width(x)):
            mask = within(x, first, 1, samples)
            for index in range(bins * patches):
                place, patch = divmod(index, patches)
                taken = picks[group, place, patch]
                scale = _encode(x, samples, first, taken, gain[group], level[group], roots, moments)
                of_norm = zero
                for moment in range(_MOMENTS):
                    at = ((group * _MOMENTS + moment) * bins + place) * samples + first
                    store(d_moments, moment, gather(d_means, at, 1, mask, zero) * (1 / patches))
                    of_norm -= load(d_moments, moment) * load(moments, moment)
                for slot in range(_VALUES):
                    of_partners, of_own = zero, of_norm
                    for wire in range(_WIRES):
                        of_partners += load(d_moments, wire) * load(roots, slot ^ 4 >> wire)
                        of_own += load(d_moments, _WIRES + wire) * (-1 if slot & 4 >> wire else 1)
                    d_value = load(roots, slot) * scale * (of_partners + load(roots, slot) * of_own)
                    at = taken[slot] * samples + first
                    store(of_level, slot, load(of_level, slot) + d_value)
                    store(of_gain, slot, load(of_gain, slot) + d_value * gather(x, at, 1, mask, zero))
                    if d_x.size:
                        added = gather(d_x, at, 1, mask, zero) + d_value * gain[group, slot]
                        scatter(d_x, at, 1, mask, added)
        for slot in range(_VALUES):
            d_gain[group * _VALUES + slot] = total(load(of_gain, slot))
            d_level[group * _VALUES + slot] = total(load(of_level, slot))
