"""Overlapping windows of a recording, which share its memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.lib.stride_tricks import sliding_window_view


@dataclass(frozen=True, eq=False, repr=False)
class Windows(NDArrayOperatorsMixin):
    """Stands in for a float32 array `(cases, channels, length)`, and stores each step only once.

    `x[rows]` copies those windows alone, and `np.asarray(x)` all of them.

    Attributes:
        signal: `(channels, steps)`, all recordings end to end.
        stretches: the first step of each stretch that has one label, one id and no gap in its clock.
        starts: each window's first step.
        length: the steps in a window.
    """

    signal: np.ndarray
    stretches: np.ndarray
    starts: np.ndarray
    length: int

    ndim = 3
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, int, int]:
        """(cases, channels, length)."""
        return len(self.starts), len(self.signal), self.length

    @property
    def size(self) -> int:
        """The number of values in all windows."""
        return len(self.starts) * len(self.signal) * self.length

    @property
    def stretch_of_windows(self) -> np.ndarray:
        """For each window, the number of the stretch that it lies in."""
        return np.searchsorted(self.stretches, self.starts, side="right") - 1

    @property
    def covered(self) -> np.ndarray:
        """For each step of the signal, whether a window holds it."""
        edges = np.zeros(self.signal.shape[1] + 1, dtype=np.int32)
        np.add.at(edges, self.starts, 1)
        np.add.at(edges, self.starts + self.length, -1)
        return np.cumsum(edges[:-1], dtype=np.int32) > 0

    def followed_by(self, other: "Windows") -> "Windows":
        """Join the windows of two recordings that have the same channels and length."""
        offset = self.signal.shape[1]
        stretches = np.append(self.stretches, other.stretches + offset)
        starts = np.append(self.starts, other.starts + offset)
        return Windows(np.hstack([self.signal, other.signal]), stretches, starts, self.length)

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.signal[:, start : start + self.length].copy() for start in self.starts)

    def __repr__(self) -> str:
        return f"Windows(shape={self.shape})"

    def __getitem__(self, index: Any) -> Any:
        rows, *rest = index if isinstance(index, tuple) else (index,)
        if rows is ... or rows is None or not all(isinstance(part, int | slice) for part in rest):
            return self[:][index]
        at_every_step = sliding_window_view(self.signal, self.length, axis=1).swapaxes(0, 1)
        starts = self.starts[rows]
        windows = np.ascontiguousarray(at_every_step[:, *rest][np.atleast_1d(starts)])
        return windows if np.ndim(starts) else windows[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if "out" in options and any(isinstance(out, Windows) for out in options["out"]):
            raise TypeError("Windows share their steps, so they cannot change in place. Use np.asarray(x).")
        return getattr(ufunc, method)(*(x[:] if isinstance(x, Windows) else x for x in inputs), **options)
