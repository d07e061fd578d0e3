"""Random numbers for kernels. A stream's state is one number, so starting one for each row is free."""

import numpy as np

from quanvo_circuits.jit import inner

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inner
def next_bits(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """SplitMix64: 64 random bits, and the next state."""
    state += _GOLDEN
    bits = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31), state


@inner
def stream(seed: int, number: int) -> np.uint64:
    """Start one of a seed's streams. Its state may itself be the seed of further streams."""
    return next_bits(next_bits(np.uint64(seed))[0] + np.uint64(number) * _GOLDEN)[0]


@inner
def uniform(state: np.uint64) -> tuple[float, np.uint64]:
    """Draw a number strictly between 0 and 1, and give the next state."""
    bits, state = next_bits(state)
    return (np.int64(bits >> np.uint64(12)) + 0.5) * 2.0**-52, state
