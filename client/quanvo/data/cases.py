"""What the readers return, and the rule for unequal lengths and missing values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .description import Description
from .errors import DataError, listed
from .options import Kind, Task
from .windows import Windows

MAX_PADDING = 2**28  # values; beyond it, padding may be at most 20 times the data
_LARGE = 1e4  # below it, a change in the eighth digit is more likely rounding than a signal on an offset


@dataclass(frozen=True, eq=False)
class Cases:
    """Series or images with their labels.

    Attributes:
        x: float32 series `(cases, channels, time)`, zero past each length; or uint8 or float32 images
            `(cases, channels, height, width)`. Only a channel with no value at all is NaN. A recording's
            cases are `Windows`, which are indexed like such an array.
        y: class names, float64 targets, or `None`.
        lengths: each series' own length; `None` for images.
        ids: the file's own name for each case, if it has one.
        subjects: whom or what each case was recorded from, if the file says so and some have several.
        channels: the channels' names, if the file has them.
        filled: how many missing values were filled in.
        times: `(cases, 2)`, a window's first and last time as they are written, or else its rows' numbers.
    """

    x: np.ndarray | Windows
    y: np.ndarray | None = None
    lengths: np.ndarray | None = None
    ids: np.ndarray | None = None
    channels: tuple[str, ...] | None = None
    filled: int = 0
    subjects: np.ndarray | None = None
    times: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.x)

    @property
    def groups(self) -> np.ndarray | None:
        """What makes cases depend on each other: their subject, or else a window's stretch of time."""
        if self.subjects is None and isinstance(self.x, Windows):
            return np.char.add("stretch ", (self.x.stretch_of_windows + 1).astype(str))
        return self.subjects


@dataclass(frozen=True, eq=False)
class Dataset:
    """A data set as `load` reads it, which `quanvo.train` takes in place of a file.

    Attributes:
        name: The set's or the file's name.
        kind: "series" or "images".
        task: "classification", "regression", or None without labels.
        classes: The names of the classes, in order.
        train: The training cases, or all cases if the source has no test part.
        test: The test cases, if the source has them.
        notes: What was assumed or filled in while reading.
        description: How a table was read, so that later files are read alike.
    """

    name: str
    kind: Kind
    task: Task | None
    classes: tuple[str, ...]
    train: Cases
    test: Cases | None = None
    notes: tuple[str, ...] = ()
    description: Description | None = None  # of the training table, for reading later files alike


@dataclass
class Reading:
    """One file's cases, with the labels as they are written, and the task if the file declares it."""

    cases: Cases
    task: Task | None = None
    notes: list[str] = field(default_factory=list)
    lines: np.ndarray | None = None
    description: Description | None = None
    declared: Sequence[str] = ()  # the classes that the file lists

    def place(self, case: int) -> str:
        return f"case {case + 1}" if self.lines is None else f"line {self.lines[case]}"


def as_cases(x: Any, y: Any = None) -> Cases:
    """Turn series in memory into `Cases`, padded and filled as the readers do it. `x` is not changed.

    A series ends at its last value. A gap inside it is interpolated linearly, and a gap at either end of a
    channel takes the nearest value.

    Args:
        x: `(cases, time)`, `(cases, channels, time)`, or a list of `(time,)` or `(channels, time)` arrays.
        y: One label or target for each case.

    Examples:
        >>> import numpy as np, quanvo
        >>> cases = quanvo.data.as_cases([np.array([1, np.nan, 3]), np.array([4.0, 5])])
        >>> cases.x.tolist(), cases.lengths.tolist()
        ([[[1.0, 2.0, 3.0]], [[4.0, 5.0, 0.0]]], [3, 2])
    """
    try:
        with np.errstate(over="ignore"):
            ragged = isinstance(x, Sequence) or (isinstance(x, np.ndarray) and x.dtype == object)
            values = _padded(x) if ragged else np.array(x, dtype=np.float32, order="C")
    except DataError:
        raise
    except (TypeError, ValueError) as error:
        raise DataError(f"The series must hold numbers only: {error}") from error
    cases = filled_cases(values, y)

    def original(channel: int) -> np.ndarray:
        series = x if ragged else np.asarray(x)
        return np.concatenate([np.atleast_2d(np.asarray(case, np.float64))[channel] for case in series])

    check_digits(cases.x[0, :, : np.asarray(cases.lengths)[0]], None, original)
    return cases


def check_digits(
    first: np.ndarray, names: tuple[str, ...] | None, original: Callable[[int], np.ndarray]
) -> None:
    """Refuse a channel whose changes float32 has rounded away.

    Only one that is nearly flat in the `first` series is looked at, as `original` gives it.
    """
    lowest, highest = np.fmin.reduce(first, axis=1), np.fmax.reduce(first, axis=1)
    for channel in np.flatnonzero((abs(lowest) >= _LARGE) & (highest - lowest < 1e-6 * abs(lowest))):
        values = original(int(channel))
        low, spread = np.nanmin(values), np.nanmax(values) - np.nanmin(values)
        if 1e-12 * abs(low) < spread < 8 * np.nanmax(abs(values - values.astype(np.float32))):
            name = listed([names[channel]]) if names else channel + 1
            raise DataError(
                f"The values of channel {name} lie near {low:.7g} and differ by only {spread:.3g}, which "
                "float32 cannot hold. Subtract that offset."
            )


def filled_cases(values: np.ndarray, y: Any = None) -> Cases:
    """Do `as_cases` in place, for a float32 array in which NaN marks both gaps and padding."""
    if values.ndim == 2:
        values = values[:, None, :]
    if values.ndim != 3 or not values.size:
        raise DataError(f"Expected series of shape (cases, channels, time), but got {values.shape}.")
    if y is not None and len(y) != len(values):
        raise DataError(f"There are {len(values)} series but {len(y)} labels.")
    if (infinite := np.isinf(values).any(axis=(1, 2))).any():
        raise DataError(
            f"Case {infinite.argmax() + 1} holds a value that is infinite or beyond 3.4e38. "
            "Rescale it, or leave it empty to have it interpolated."
        )
    missing = np.isnan(values)
    present = ~missing.all(axis=1)
    if (empty := ~present.any(axis=1)).any():
        raise DataError(f"Case {empty.argmax() + 1} has no values. Remove it.")
    lengths = values.shape[2] - present[:, ::-1].argmax(axis=1)
    padding = (np.arange(values.shape[2]) >= lengths[:, None])[:, None, :]
    missing &= ~padding
    np.copyto(values, 0, where=padding)
    filled = sum(
        _fill_gaps(values[case, :, : lengths[case]]) for case in np.flatnonzero(missing.any(axis=(1, 2)))
    )
    x = np.ascontiguousarray(values[:, :, : lengths.max()])
    return Cases(x, None if y is None else np.asarray(y), lengths, filled=filled)


def cut_windows(
    signal: np.ndarray, stretches: np.ndarray, wanted: np.ndarray, window: int, hop: int, notes: list[str]
) -> tuple[Windows, int]:
    """Cut the `wanted` stretches of `signal` into windows. Also count the values filled in, in place."""
    lengths = np.diff(stretches, append=signal.shape[1])
    if not (used := wanted & (lengths >= window)).any():
        raise DataError(
            f"No window of {window} steps fits: the longest stretch without a change of label or id or a gap "
            f"in the clock has {lengths[wanted].max()}. Pass a smaller --window, or --ignore an uneven time."
        )
    if not used.all():
        notes.append(
            f"Left out {lengths[~used].sum():,} of {lengths.sum():,} steps. They have no label, or lie "
            "between changes of label or id, or gaps in the clock, that are less than a window apart."
        )
    spans = list(zip(stretches[used], (stretches + lengths)[used], strict=True))
    starts = np.concatenate([np.arange(first, end - window + 1, hop) for first, end in spans])
    filled = sum(_fill_gaps(signal[:, first:end]) for first, end in spans)
    return Windows(signal, stretches, starts, window), filled


def _fill_gaps(series: np.ndarray) -> int:
    """Interpolate each channel of one series in place, and count the values that were filled in."""
    missing = np.isnan(series)
    channels = np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1))
    for channel in channels:
        gaps, known = np.flatnonzero(missing[channel]), np.flatnonzero(~missing[channel])
        series[channel, gaps] = np.interp(gaps, known, series[channel, known])
    return int(missing[channels].sum())


def check_padding(padded: int, values: int) -> None:
    if padded > max(MAX_PADDING, 20 * values):
        raise DataError(
            f"Padding every series to the longest would turn {values:,} values into {padded:,}. "
            "Cut the longest series into pieces."
        )


def blank_series(cases: int, channels: int, length: int, values: int) -> np.ndarray:
    """Make an all-NaN array to be filled with this many `values`."""
    check_padding(cases * channels * length, values)
    return np.full((cases, channels, length), np.nan, dtype=np.float32)


def _padded(x: Any) -> np.ndarray:
    series = [np.atleast_2d(np.asarray(case, dtype=np.float32)) for case in x]
    if not series:
        raise DataError("There are no series.")
    for number, case in enumerate(series, 1):
        if case.ndim != 2 or len(case) != len(series[0]):
            raise DataError(
                f"Case {number} has shape {case.shape}, but ({len(series[0])} channels, time) is expected."
            )
    longest = max(case.shape[1] for case in series)
    values = blank_series(len(series), len(series[0]), longest, sum(case.size for case in series))
    for row, case in zip(values, series, strict=True):
        row[:, : case.shape[1]] = case
    return values
