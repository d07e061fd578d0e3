"""Which binding runs in which region, and when."""

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.gates.seeds import derive_seed, uniform_rows

IDLE = -1


def assign_regions(seed: int, first_patch: int, patches: int, regions: int) -> Array:
    """Draw a region for each patch, in blocks that fill the chip once: (blocks, regions).

    Every block has its own permutation, so no position or class is tied to a region. A job that is
    smaller than one block gets the best regions.
    """
    if regions == 1:
        return np.zeros((patches, 1), dtype=np.intp)
    block, offset = divmod(first_patch, regions)
    keys = uniform_rows(derive_seed(seed, offset), block, -(-patches // regions), regions)
    keys[:, first_patch + patches :] += 1
    return keys.argsort(axis=1)


def chip_rows(patches: int, variants: int, regions: int) -> int:
    """Count the chip-wide circuits that `schedule` takes."""
    unit = _unit(variants)
    return -(-patches * variants // unit // regions) * unit


def schedule(assigned: Array, patches: int, variants: int) -> Array:
    """List the binding that each region runs in each chip-wide circuit, or `IDLE`: (chip rows, regions).

    A patch runs all its variants in its assigned region. Only a last, partial block spreads them over the
    regions that would stand idle, two at a time so that the halves of a shift pair stay together.
    """
    regions, unit = assigned.shape[1], _unit(variants)
    if regions == 1:
        return np.arange(patches * variants)[:, None]
    blocks, rest = divmod(patches, regions)
    table = np.full((chip_rows(patches, variants, regions), regions), IDLE)
    occupants = assigned[:blocks].argsort(axis=1) + regions * np.arange(blocks)[:, None]
    table[: blocks * variants] = (occupants[:, None] * variants + np.arange(variants)[:, None]).reshape(
        -1, regions
    )
    if rest:
        tail = table[blocks * variants :]
        variant, patch = np.indices((variants, rest))
        position = variant // unit * (rest if len(tail) < variants else regions) + patch
        row, column = position // regions * unit + variant % unit, position % regions
        tail[row, assigned[-1, column]] = (blocks * regions + patch) * variants + variant
    return table


def _unit(variants: int) -> int:
    return 1 if variants % 2 else 2
