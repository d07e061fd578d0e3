"""The columns that a user's options name, and how those choices carry over to a model's later files."""

from dataclasses import replace
from typing import Any

from ..errors import DataError, listed, missing_label
from ..labels import key
from ..options import ReadOptions
from .table import Table

OPTIONS = {"label": "label", "id": "id_column", "time": "time_column", "channel": "channel_column"}


def chosen_columns(table: Table, options: ReadOptions) -> tuple[dict[str, int], set[int]]:
    """The column for each role that the options give, and the ignored ones."""
    ignored = {_named(table, column, "ignore") for column in options.ignore or ()}
    given = {
        role: _named(table, column, option)
        for role, option in OPTIONS.items()
        if (column := getattr(options, option)) is not None and not (role == "label" and options.unlabelled)
    }
    if len({*given.values(), *ignored}) < len(given) + len(ignored):
        raise DataError("The options give one column two roles.")
    return given, ignored


def recorded_choices(table: Table, options: ReadOptions) -> dict[str, Any] | None:
    """By name, or without a header by position, which holds only for tables of the same `width`."""
    given, ignored = chosen_columns(table, options)
    if not given and not ignored:
        return None

    def written(column: int) -> str | int:
        return table.name(column) if table.names else int(column) + 1

    roles = {OPTIONS[role]: written(column) for role, column in given.items() if written(column)}
    return roles | {"ignore": list(filter(None, map(written, sorted(ignored)))), "width": _width(table)}


def with_earlier_choices(table: Table, options: ReadOptions, labelled: bool) -> ReadOptions:
    """Add the training file's choices, where this table has their columns and the options leave them free."""
    earlier = options.earlier
    if not earlier or earlier["width"] != _width(table):
        return options
    given, ignored = chosen_columns(table, options)
    free = [column for column in table.frame.columns if column not in {*given.values(), *ignored}]
    available = {key(table.name(column) if table.names else column + 1) for column in free}
    unset = [option for option in OPTIONS.values() if option in earlier and getattr(options, option) is None]
    kept = {option: earlier[option] for option in unset if key(earlier[option]) in available}
    if labelled and "label" in unset and "label" not in kept:
        raise missing_label(earlier["label"])
    ignore = (*(options.ignore or ()), *(column for column in earlier["ignore"] if key(column) in available))
    return replace(options, ignore=ignore, **kept)


def _width(table: Table) -> int | None:
    return None if table.names else len(table.frame.columns)


def _named(table: Table, column: str | int, option: str) -> int:
    columns = list(table.frame.columns)
    matches = [
        c for c in columns if isinstance(column, str) and table.name(c) and key(table.name(c)) == key(column)
    ]
    matches = matches or {"first": columns[:1], "last": columns[-1:]}.get(key(column), [])
    matches = matches or [c for c in columns if str(c + 1) == str(column)]
    if len(matches) != 1:
        known = f"The columns are {listed(table.names)}" if table.names else "The table has no header"
        raise DataError(
            f"--{option.replace('_', '-')} {column} matches {len(matches)} columns. {known}; a number from "
            f"1 to {columns[-1] + 1}, first or last also names one."
        )
    return matches[0]
