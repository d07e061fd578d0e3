"""The channels and the order of steps that the names of a wide table's columns give."""

import re
from typing import NamedTuple

import numpy as np

from ..errors import DataError, listed
from ..labels import NUMBER, natural_order
from ..options import ReadOptions
from .columns import stem
from .table import Table

LAG = re.compile(r"lag|t ?-", re.IGNORECASE)  # these may count back in time
YEAR = re.compile(r"\D*(19|20)\d\d\D*")
CHANNEL_WORD = re.compile(r"ch|chan|channel|dim|sensor|var|feature", re.IGNORECASE)
_CHANNEL = r"([^\W\d].*?|(?=\d+_))"  # it may also follow the step, as in 0_x
WHOLE_STEP = re.compile(_CHANNEL + r"((?:(?<=[_ ])-)?\d+)(\D*)")
DECIMAL_STEP = re.compile(_CHANNEL + r"((?:(?<=[_ ])-)?\d+(?:\.\d+)?)(\D*)")

Numbered = dict[str, dict[float, int]]  # for each channel, each step's column
Runs = dict[str, list[int]]  # for each channel, its columns in the order of time


class Steps(NamedTuple):
    columns: list[int]  # channel by channel, each in the order of time
    channels: tuple[str, ...] = ("",)
    names: tuple[str, ...] | None = None  # where counting did not give the order


def ordered_steps(table: Table, columns: list[int], options: ReadOptions) -> Steps:
    """Names such as x_0, x_1, y_0, y_1 are two channels, and t0, t1, t10, t2 are put in order.

    Other names keep the file's order, or that of the training file.
    """
    names = {column: table.name(column).casefold() for column in columns}
    if len(set(names.values())) < len(columns):
        return Steps(columns)
    places = {name: place for place, name in enumerate(options.steps or ())}
    if places.keys() == set(names.values()):
        columns = sorted(columns, key=lambda column: places[names[column]])
    runs = _on_a_decimal_clock(table, columns) if any("." in name for name in names.values()) else {}
    if not runs:
        channels = _numbered(table, columns, WHOLE_STEP)
        if not _are_years(channels) and (counted := _counted(table, channels, options)):
            return counted
        runs = _plain_channels(channels, columns) or _one_series(table, channels, columns)
    order = [column for run in runs.values() for column in _unless_sorted_as_text(run, names)]
    ordered = tuple(names[column] for column in order)
    _refuse_another_order(ordered, places)
    return Steps(order, tuple(runs), ordered)


def _numbered(table: Table, columns: list[int], pattern: re.Pattern[str]) -> Numbered:
    """Empty unless each name is another step of a channel."""
    channels: Numbered = {}
    for column in columns:
        if not (name := pattern.fullmatch(table.name(column))):
            return {}
        channels.setdefault((name[1] + name[3]).strip("_-.[]() "), {})[float(name[2])] = column
    return channels if sum(map(len, channels.values())) == len(columns) else {}


def _are_years(channels: Numbered) -> bool:
    """As in X2020.01, X2020.02, X2021.01."""
    return len(channels) > 1 and len(set(map(stem, channels))) == 1 and all(map(YEAR.fullmatch, channels))


def _shared_steps(channels: Numbered) -> list[float]:
    """In the file's order, if there are several and every channel has them."""
    first = next(iter(channels.values()), {})
    shared = len(first) > 1 and all(own.keys() == first.keys() for own in channels.values())
    return list(first) if shared else []


def _on_a_decimal_clock(table: Table, columns: list[int]) -> Runs:
    """Even spacing tells the times t0.9, t1.0 from the channels and steps ch1.9, ch1.10, ch2.1."""
    channels = _numbered(table, columns, DECIMAL_STEP)
    steps = _shared_steps(channels)
    if not any(step % 1 for step in steps) or any(map(CHANNEL_WORD.fullmatch, channels)):
        return {}
    steps.sort(reverse=steps[0] > steps[-1])
    waits = abs(np.diff(steps))
    even = waits.max() < 1.5 * waits.min()
    return {name: [own[step] for step in steps] for name, own in channels.items()} if even else {}


def _counted(table: Table, channels: Numbered, options: ReadOptions) -> Steps | None:
    steps = sorted(_shared_steps(channels))
    if not steps or steps[0] > 1 or steps[-1] - steps[0] >= len(steps):
        return None
    if options.channels_last and len(channels) > 1:
        times = sorted(channels, key=natural_order)
        order = [channels[time][step] for step in steps for time in times]
        return Steps(order, tuple(f"{step:g}" for step in steps))
    if options.channels_last is None and len(channels) > len(steps) != options.length:
        raise DataError(
            f"The columns would be {len(channels)} channels of {len(steps)} steps. Pass --channels-last if "
            "the last number in each name is the channel, or else --no-channels-last."
        )
    order = [channel[step] for channel in channels.values() for step in steps]
    return None if len(channels) == 1 and LAG.match(table.name(order[0])) else Steps(order, tuple(channels))


def _plain_channels(channels: Numbered, columns: list[int]) -> Runs:
    """x_0, y_0, x_10, y_10 are channels. h7_00, h7_30, h8_00 and jan2020, feb2020, jan2021 are times."""
    steps = _shared_steps(channels)
    if not 1 < len(channels) <= len(steps) or any(list(own) != steps for own in channels.values()):
        return {}
    runs = {name: list(channel.values()) for name, channel in channels.items()}
    first, second = sorted(steps)[:2]
    in_blocks = [column for run in runs.values() for column in run] == columns
    plain = len(set(map(stem, channels))) > 1 if in_blocks else 2 * first <= second
    return runs if plain else {}


def _one_series(table: Table, channels: Numbered, columns: list[int]) -> Runs:
    if 1 < len(channels) <= len(columns) / 2:
        advice = f"If {listed(channels)} are channels, give each the same steps, counted from 0."
        table.notes.append(f"The columns are read as one series. {advice}")
    return {"": columns}


def _refuse_another_order(names: tuple[str, ...], training: dict[str, int]) -> None:
    """Where only some names match, neither the names nor the positions can be trusted."""
    known = [training[name] for name in names if name in training]
    if known != sorted(known):
        unmatched = listed(sorted(training.keys() ^ names))
        raise DataError(
            f"Its steps stand in another order than in training, and only one of the files has {unmatched}. "
            "Name the steps as the training file did."
        )


def _unless_sorted_as_text(columns: list[int], names: dict[int, str]) -> list[int]:
    own = [names[column] for column in columns]
    if own != sorted(own) or len(set(map(stem, own))) > 1:
        return columns
    if all(map(NUMBER.fullmatch, own)):
        return sorted(columns, key=lambda column: float(names[column]))
    if not all(re.fullmatch(r"\D*\d+\D*", name) for name in own):
        return columns
    number = r"\d+" if all(re.search(r"-\d", name) for name in own) else r"-?\d+"  # a hyphen, or a sign
    return sorted(columns, key=lambda column: int(re.findall(number, names[column])[0]))
