"""Randomness that depends on a position, not on what was drawn before it."""

import hashlib

import numpy as np

from quanvo_circuits.contract.arrays import Array


def derive_seed(*labels: int | str | None) -> int:
    """Derive an independent seed for each list of labels. It has 62 bits, so Aer can add a row's offset."""
    digest = hashlib.blake2b(repr(labels).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 2


def uniform_rows(seed: int, first_row: int, rows: int, columns: int) -> Array:
    """Read some rows of an endless table of uniform numbers in [0, 1)."""
    bits = np.random.PCG64(seed)
    bits.advance(first_row * columns)
    return np.random.Generator(bits).random((rows, columns))
