"""The channels and the order of steps that the names of a wide table's columns give."""

import re
from typing import NamedTuple

from .columns import stem
from .errors import DataError, listed
from .labels import natural_order
from .table import Table

LAG = re.compile(r"lag|t ?-", re.IGNORECASE)  # these may count back in time
STEP_NAME = re.compile(r"([^\W\d].*?)(\d+)(\D*)")


class Steps(NamedTuple):
    columns: list[int]  # channel by channel, each in the order of time
    channels: tuple[str, ...] = ("",)
    names: tuple[str, ...] | None = None  # where numbers did not give the order


def ordered_steps(table: Table, columns: list[int], expected: tuple[str, ...] | None) -> Steps:
    """Names such as x_0, x_1, y_0, y_1 are two channels, and t0, t1, t10, t2 are put in order."""
    if not table.names:
        return Steps(columns)
    return _numbered(table, columns) or _named(table, columns, expected)


def _numbered(table: Table, columns: list[int]) -> Steps | None:
    channels: dict[str, list[tuple[int, int]]] = {}
    for column in columns:
        if not (name := STEP_NAME.fullmatch(table.name(column))):
            return None
        channels.setdefault((name[1] + name[3]).strip("_-.[]() "), []).append((int(name[2]), column))
    steps, *others = (sorted(step for step, _ in channel) for channel in channels.values())
    if len(set(steps)) < max(2, len(steps)) or any(own != steps for own in others):
        return None
    order = [column for channel in channels.values() for _, column in sorted(channel)]
    if not others:  # h22, h23, h0, h1 is in order already
        counted = steps[0] <= 1 and steps[-1] - steps[0] == len(steps) - 1
        return Steps(order) if counted and not LAG.match(table.name(order[0])) else None
    in_blocks = [column for channel in channels.values() for _, column in channel] == columns
    if 2 * steps[0] > steps[1] and not in_blocks:  # as jan2020, feb2020, jan2021, feb2021
        advice = f"If {listed(channels)} are channels, count their steps from 0."
        table.notes.append(f"The columns are read as one series. {advice}")
        return None
    if len(channels) > len(steps):
        raise DataError(
            f"The columns would be {len(channels)} channels of {len(steps)} steps. End each name with the "
            "step, as in x_0, x_1, y_0, y_1, or use the long form."
        )
    table.notes.append(f"The columns are the channels {listed(channels)}.")
    return Steps(order, tuple(channels))


def _named(table: Table, columns: list[int], expected: tuple[str, ...] | None) -> Steps:
    """The file's order, unless training had these names in another, or numbers were sorted as text."""
    by_name = {table.name(column).casefold(): column for column in columns}
    names = list(by_name)
    if len(names) < len(columns):
        return Steps(columns)
    if expected and by_name.keys() == set(expected):
        names = list(expected)
    elif names == sorted(names) and len(set(map(stem, names))) == 1:
        names.sort(key=natural_order)
    return Steps([by_name[name] for name in names], names=tuple(names))
