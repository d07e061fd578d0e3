"""The channels and the order of steps that the names of a wide table's columns give."""

import re
from typing import NamedTuple

from .columns import stem
from .errors import DataError, listed
from .labels import NUMBER, natural_order
from .table import Table

LAG = re.compile(r"lag|t ?-", re.IGNORECASE)  # these may count back in time
STEP_NAME = re.compile(r"([^\W\d].*?)(\d+)(\D*)")

Numbered = dict[str, dict[int, int]]  # for each channel, each step's column


class Steps(NamedTuple):
    columns: list[int]  # channel by channel, each in the order of time
    channels: tuple[str, ...] = ("",)
    names: tuple[str, ...] | None = None  # where numbers did not give the order


def ordered_steps(table: Table, columns: list[int], expected: tuple[str, ...] | None) -> Steps:
    """Names such as x_0, x_1, y_0, y_1 are two channels, and t0, t1, t10, t2 are put in order.

    Other names keep the file's order, or the `expected` one of the training file.
    """
    names = {column: table.name(column).casefold() for column in columns}
    if len(set(names.values())) < len(columns):
        return Steps(columns)
    if expected and set(expected) == set(names.values()):
        places = {name: place for place, name in enumerate(expected)}
        columns = sorted(columns, key=lambda column: places[names[column]])
    channels = _numbered(table, columns)
    if counted := _counted(table, channels):
        return counted
    runs = _plain_channels(table, channels, columns) or {"": columns}
    order = [column for run in runs.values() for column in _unless_sorted_as_text(run, names)]
    return Steps(order, tuple(runs), tuple(names[column] for column in order))


def _numbered(table: Table, columns: list[int]) -> Numbered:
    """Empty unless all names end in a number, and all that precede it have the same numbers."""
    channels: Numbered = {}
    for column in columns:
        if not (name := STEP_NAME.fullmatch(table.name(column))):
            return {}
        channels.setdefault((name[1] + name[3]).strip("_-.[]() "), {})[int(name[2])] = column
    first, *others = channels.values()
    whole = len(first) > 1 and len(first) * len(channels) == len(columns)
    return channels if whole and all(own.keys() == first.keys() for own in others) else {}


def _counted(table: Table, channels: Numbered) -> Steps | None:
    steps = sorted(next(iter(channels.values()), ()))
    if not steps or steps[0] > 1 or steps[-1] - steps[0] >= len(steps):
        return None
    if len(channels) > len(steps):
        raise DataError(
            f"The columns would be {len(channels)} channels of {len(steps)} steps. End each name with the "
            "step, as in x_0, x_1, y_0, y_1, or use the long form."
        )
    order = [channel[step] for channel in channels.values() for step in steps]
    return None if len(channels) == 1 and LAG.match(table.name(order[0])) else Steps(order, tuple(channels))


def _plain_channels(table: Table, channels: Numbered, columns: list[int]) -> dict[str, list[int]]:
    """x_0, y_0, x_10, y_10 are channels. Names with two numbers, as t0.25 or h7_30, are single times."""
    if len(set(map(stem, channels))) < 2:
        return {}
    runs = {name: list(channel.values()) for name, channel in channels.items()}
    steps, *others = map(list, channels.values())
    first, second = sorted(steps)[:2]
    in_blocks = [column for run in runs.values() for column in run] == columns
    if all(own == steps for own in others) and len(runs) <= len(steps) and (in_blocks or 2 * first <= second):
        return runs
    # They may also be jan2020, feb2020, jan2021, feb2021.
    advice = f"If {listed(channels)} are channels, count their steps from 0."
    table.notes.append(f"The columns are read as one series. {advice}")
    return {}


def _unless_sorted_as_text(columns: list[int], names: dict[int, str]) -> list[int]:
    own = [names[column] for column in columns]
    if own != sorted(own) or len(set(map(stem, own))) > 1:
        return columns
    if all(NUMBER.fullmatch(name) or re.fullmatch(r"\D*\d+\D*", name) for name in own):
        return sorted(columns, key=lambda column: natural_order(names[column]))
    return columns
