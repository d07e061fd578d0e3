"""Move patches between a flat array and a tile, which holds consecutive patches, one in each lane."""

from collections.abc import Callable

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.jit import inner
from quanvo_circuits.simulators.fast.closed_forms.grid import Grid
from quanvo_circuits.simulators.fast.simd.lanes import gather, load, scatter, spread, store, width, within


def as_input(array: Array) -> Array:
    """Make an array contiguous, writable float64. Numba would compile each kernel again for any other."""
    return np.require(array, np.float64, ("C", "A", "W"))


@inner
def write_rows(rows: Array, first: int, stop: int, tile: Array) -> None:
    """Write the tile to an array (patches, values)."""
    for lane in range(min(stop - first, width(rows))):
        row = rows[first + lane]
        for slot in range(len(row)):
            row[slot] = tile[slot, lane]


def _patch_mover(adds: bool) -> Callable[..., None]:
    @inner
    def move(array: Array, grid: Grid, first: int, stop: int, tile: Array) -> None:
        rows, columns = grid.rows, grid.columns
        taps, plane, step = rows.kernel * columns.kernel, rows.size * columns.size, columns.stride
        count, zero = min(stop - first, width(array)), spread(array, 0)
        line, column = divmod(first, columns.windows)
        sample, row = divmod(line, rows.windows)
        lane = 0
        while lane < count:  # once for each row of windows that the tile touches
            end = min(count, lane + columns.windows - column)
            for tap_row in range(rows.kernel):
                y = row * rows.stride + tap_row * rows.dilation - rows.padding
                own = (1 << end) - (1 << lane) if 0 <= y < rows.size else 0
                for tap_column in range(columns.kernel):
                    x = (column - lane) * step + tap_column * columns.dilation - columns.padding
                    mask = own & within(array, x, step, columns.size)
                    start = sample * grid.groups * grid.channels * plane + y * columns.size + x
                    slot = tap_row * columns.kernel + tap_column
                    for _ in range(grid.channels):
                        values = gather(
                            array, start, step, mask, zero if adds or not lane else load(tile, slot)
                        )
                        if adds:
                            scatter(array, start, step, mask, values + load(tile, slot))
                        else:
                            store(tile, slot, values)
                        start, slot = start + plane, slot + taps
            lane, column, row = end, 0, row + 1
            if row == rows.windows:
                sample, row = sample + 1, 0

    return move


def _output_mover(writes: bool) -> Callable[..., None]:
    @inner
    def move(
        array: Array, groups: int, channels: int, places: int, first: int, stop: int, tile: Array
    ) -> None:
        count, zero = min(stop - first, width(array)), spread(array, 0)
        sample, place = divmod(first, places)
        lane = 0
        while lane < count:
            end = min(count, lane + places - place)
            mask, start = (1 << end) - (1 << lane), sample * groups * channels * places + place - lane
            for slot in range(channels):
                if writes:
                    scatter(array, start, 1, mask, load(tile, slot))
                else:
                    store(tile, slot, gather(array, start, 1, mask, load(tile, slot) if lane else zero))
                start += places
            lane, place, sample = end, 0, sample + 1

    return move


# Each moves the tile of patches from `first` on. Padding reads as 0, and so do patches from `stop` on.
read_patches, add_patches = _patch_mover(adds=False), _patch_mover(adds=True)
# The same for an array (samples, groups, channels, places) with one place for each patch.
# Both take the first group of the array that they are given.
read_outputs, write_outputs = _output_mover(writes=False), _output_mover(writes=True)
