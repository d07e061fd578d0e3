"""The channels and the order of steps that the names of a wide table's columns give."""

import re

import numpy as np

from ..errors import DataError, listed
from ..labels import NUMBER, natural_order
from ..options import ReadOptions
from .cells import Column
from .names import stem

LAG = re.compile(r"lag|t ?-", re.IGNORECASE)  # these may count back in time
YEAR = re.compile(r"\D*(19|20)\d\d\D*")
CHANNEL_WORD = re.compile(r"ch|chan|channel|dim|sensor|var|feature", re.IGNORECASE)
_CHANNEL = r"([^\W\d].*?|(?=\d+_))"  # it may also follow the step, as in 0_x
WHOLE_STEP = re.compile(_CHANNEL + r"((?:(?<=[_ ])-)?\d+)(\D*)")
DECIMAL_STEP = re.compile(_CHANNEL + r"((?:(?<=[_ ])-)?\d+(?:\.\d+)?)(\D*)")

Numbered = dict[str, dict[float, Column]]  # for each channel, each step's column
Runs = dict[str, list[Column]]  # for each channel, its columns in the order of time


def ordered_steps(columns: list[Column], options: ReadOptions, notes: list[str]) -> Runs:
    """Divide names such as x_0, x_1, y_0, y_1 into channels, and put t0, t1, t10, t2 in order.

    Other names keep the file's order, or that of the training file.
    """
    names = {column.name.casefold() for column in columns}
    places = {name: place for place, name in enumerate(options.like.steps or ())}
    if places.keys() == names:
        columns = sorted(columns, key=lambda column: places[column.name.casefold()])
    channels, runs = _numbered(columns, WHOLE_STEP), _on_a_decimal_clock(columns)
    if options.split_channels and not runs and not _shared_steps(channels):
        raise DataError("--split-channels needs names like C3_0, C3_4, C4_0, C4_4: equal steps in each.")
    if not runs and not _are_years(channels) and (counted := _counted(channels, options)):
        return counted
    if not runs and (options.split_channels or _are_plainly_channels(channels, columns)):
        runs = {name: [own[step] for step in _shared_steps(channels)] for name, own in channels.items()}
    if not runs and 1 < len(channels) <= len(columns) / 2:
        notes.append(f"Columns of {listed(channels)} are read as one series. See --split-channels.")
    runs = {name: _unless_sorted_as_text(run) for name, run in (runs or {"": columns}).items()}
    # Where only some names match, neither the names nor the positions can be trusted.
    known = [places[name] for run in runs.values() for c in run if (name := c.name.casefold()) in places]
    if known != sorted(known) and len(names) == len(columns):
        raise DataError(
            "Its steps stand in another order than in training, and only one of the files has "
            f"{listed(sorted(places.keys() ^ names))}. Name the steps as the training file did."
        )
    return runs


def _numbered(columns: list[Column], pattern: re.Pattern[str]) -> Numbered:
    """Split each name into a channel and a step. The result is empty unless all split, and differ."""
    channels: Numbered = {}
    for column in columns:
        if not (name := pattern.fullmatch(column.name)):
            return {}
        channels.setdefault((name[1] + name[3]).strip("_-.[]() "), {})[float(name[2])] = column
    return channels if sum(map(len, channels.values())) == len(columns) else {}


def _are_years(channels: Numbered) -> bool:
    """Tell whether the names are months of years, as in X2020.01, X2020.02, X2021.01."""
    return len(channels) > 1 and len(set(map(stem, channels))) == 1 and all(map(YEAR.fullmatch, channels))


def _shared_steps(channels: Numbered) -> list[float]:
    """Return the steps in the file's order, if there are several and every channel has them."""
    first = next(iter(channels.values()), {})
    shared = len(first) > 1 and all(own.keys() == first.keys() for own in channels.values())
    return list(first) if shared else []


def _on_a_decimal_clock(columns: list[Column]) -> Runs:
    """Order decimal steps. Even spacing tells the times t0.9, t1.0 from the channels ch1.9, ch1.10, ch2.1."""
    channels = _numbered(columns, DECIMAL_STEP)
    steps = _shared_steps(channels)
    if not any(step % 1 for step in steps) or any(map(CHANNEL_WORD.fullmatch, channels)):
        return {}
    steps.sort(reverse=steps[0] > steps[-1])
    waits = abs(np.diff(steps))
    even = waits.max() < 1.5 * waits.min()
    return {name: [own[step] for step in steps] for name, own in channels.items()} if even else {}


def _counted(channels: Numbered, options: ReadOptions) -> Runs:
    """Order steps that count from 0 or 1."""
    steps = sorted(_shared_steps(channels))
    if not steps or steps[0] > 1 or steps[-1] - steps[0] >= len(steps):
        return {}
    if options.channels_last and len(channels) > 1:
        times = sorted(channels, key=natural_order)
        return {f"{step:g}": [channels[time][step] for time in times] for step in steps}
    if options.channels_last is None and len(channels) > len(steps) != options.like.length:
        raise DataError(
            f"The columns would be {len(channels)} channels of {len(steps)} steps. Pass --channels-last if "
            "the last number in each name is the channel, or else --no-channels-last."
        )
    runs = {name: [own[step] for step in steps] for name, own in channels.items()}
    return {} if len(channels) == 1 and any(map(LAG.match, channels)) else runs


def _are_plainly_channels(channels: Numbered, columns: list[Column]) -> bool:
    """Tell channels like x_0, y_0, x_10, y_10 from times like h7_00, h7_30, h8_00 or jan2020, feb2020."""
    steps = _shared_steps(channels)
    if not 1 < len(channels) <= len(steps) or any(list(own) != steps for own in channels.values()):
        return False
    first, second = sorted(steps)[:2]
    in_blocks = [column for own in channels.values() for column in own.values()] == columns
    return len(set(map(stem, channels))) > 1 if in_blocks else 2 * first <= second


def _unless_sorted_as_text(columns: list[Column]) -> list[Column]:
    """Keep the columns' order, unless their one number was sorted as text, as in t1, t10, t2."""
    names = [column.name.casefold() for column in columns]
    if names != sorted(names) or len({column.stem for column in columns}) > 1:
        return columns
    if all(map(NUMBER.fullmatch, names)):
        return sorted(columns, key=lambda column: float(column.name))
    if not all(re.fullmatch(r"\D*\d+\D*", name) for name in names):
        return columns
    number = r"\d+" if all(re.search(r"-\d", name) for name in names) else r"-?\d+"  # a hyphen, or a sign
    return sorted(columns, key=lambda column: int(re.findall(number, column.name)[0]))
