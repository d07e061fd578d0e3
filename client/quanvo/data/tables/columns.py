"""Which column of a table is the label, the id, the time and the channel, and which hold values."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..errors import DataError
from ..labels import key
from ..options import ReadOptions
from .choices import chosen_columns
from .roles import NAMES, role_of
from .table import Table

QUANTITY = r"\W{0,3}[\d.,]+\s?\D{0,5}"
TIME_STEMS = ("#", "t#", "time#", "step#", "day#", "hour#", "att#", "lag#")
SUBJECT = re.compile(r"(subject|patient|participant|person|user)[\W_]*(id)?", re.IGNORECASE)
PANDAS_INDEX = re.compile(r"unnamed: \d+(\.\d+)?|index|level_0", re.IGNORECASE)


@dataclass
class Columns:
    """With `long`, a row is one time step; otherwise it is one series, or one channel of a series."""

    values: list[int]
    label: int | None = None
    id: int | None = None
    time: int | None = None
    channel: int | None = None
    subject: int | None = None
    long: bool = False


def assign_columns(table: Table, options: ReadOptions, labelled: bool, label_first: bool) -> Columns:
    """`label_first` says that the format's convention, without a header, is a label and then the values."""
    given, ignored = chosen_columns(table, options)
    taken = {*ignored, *given.values()}
    free = [column for column in table.frame.columns if column not in taken]
    suggested = {column: found for column in free if (found := role_of(table.name(column)))}
    for role in NAMES:
        ranks = {column: rank for column, (own, rank) in suggested.items() if own == role}
        if role not in given and (column := _by_name(table, free, role, ranks)) is not None:
            given[role] = column
            free.remove(column)
    columns = Columns(free, given.get("label"), given.get("id"), given.get("time"), given.get("channel"))
    _drop_row_numbers(table, columns)
    _choose_form(table, columns, options)
    if columns.long:
        _drop_row_counters(table, columns, options)
    if columns.label is None and not options.unlabelled:
        columns.label = _find_label(table, columns, options, labelled, label_first)
        if columns.label is not None:
            columns.values.remove(columns.label)
            if table.names or not label_first:
                table.notes.append(f"Column {table.shown(columns.label)} is taken as the label.")
    _drop_other_columns(table, columns)
    return columns


@lru_cache(maxsize=2**15)
def stem(name: str) -> str:
    """What the names of a series' steps have in common: `t#` for t0, t1 and `#` for 0.5 or a date."""
    name = re.sub(r"[\W_]*\d[\d\W_]*", "#", name.casefold())
    return re.sub(r"#[et]#z?", "#", name)


def _by_name(table: Table, free: list[int], role: str, ranks: dict[int, int]) -> int | None:
    if role == "label" and any(table.name(c).casefold() == "x" for c in free):  # y beside x is an axis
        ranks = {c: rank for c, rank in ranks.items() if key(table.name(c)) != "y"}
    if role == "channel":  # a weak name over measurements is a channel's own name
        ranks = {c: rank for c, rank in ranks.items() if c in table.text or _whole(table, c)}
    best = [column for column, rank in ranks.items() if rank == min(ranks.values())]
    if len(best) > 1:
        flag = "--label" if role == "label" else f"--{role}-column"
        raise DataError(
            f"Each of the columns {table.shown(*best)} could be the {role}. Pass {flag} with one."
        )
    return best[0] if best else None


def _drop_row_numbers(table: Table, columns: Columns) -> None:
    """pandas, R and people put them in front, and pandas adds a column each time that a file is saved."""
    for column in columns.values[1:] if table.names else ():
        if PANDAS_INDEX.fullmatch(table.name(column)) and _identifies_rows(table, column):
            columns.values.remove(column)
    if len(columns.values) < 2 or columns.values[0] != table.frame.columns[0]:
        return
    first = columns.values[0]
    if table.names:
        numbers = bool(re.fullmatch(rf"|#|no\.?|row|{PANDAS_INDEX.pattern}", key(table.name(first))))
        numbers = numbers and table.frame[first].is_unique
    else:
        values = table.numbers(first, strict=False)
        numbers = len(values) > 4 and values[0] in (0, 1) and (np.diff(values) == 1).all()
    if numbers:
        columns.values.remove(first)
        if columns.id is None and columns.time is None:
            columns.id = first


def _identifies_rows(table: Table, column: int) -> bool:
    return _whole(table, column) and table.frame[column].is_unique


def _drop_row_counters(table: Table, columns: Columns, options: ReadOptions) -> None:
    """As a channel, a row number under any name would give away the label of a sorted file."""

    def counts_rows(column: int) -> bool:
        cells = table.frame[column]
        if cells.dtype.kind not in "iu" or len(cells) < 8 or not cells.head(1000).is_unique:
            return False
        gaps = np.diff(np.sort(cells))
        return bool(gaps.all() and (gaps == 1).mean() > 0.5) and not _was_a_channel(table, column, options)

    numeric = [column for column in columns.values if column not in table.text]
    counters = list(filter(counts_rows, numeric))
    if 0 < len(counters) < len(numeric):
        table.notes.append(f"Row numbers left out: {table.shown(*counters)}.")
        columns.values = [column for column in columns.values if column not in counters]


def _was_a_channel(table: Table, column: int, options: ReadOptions) -> bool:
    """In training. Beside a channel column, a channel is named by its entry there and then by its column."""
    return any(f" {key(name)}".endswith(f" {key(table.name(column))}") for name in options.channels or ())


def _choose_form(table: Table, columns: Columns, options: ReadOptions) -> None:
    """An id that repeats makes a long table, unless it is a subject who has several series."""
    numeric = [column for column in columns.values if column not in table.text]
    numbered = _series_stem(table, numeric)
    steps = bool(numbered.intersection(TIME_STEMS))
    repeats = columns.id is not None and not table.frame[columns.id].is_unique
    id_name = "" if columns.id is None else table.name(columns.id)
    sure_id = repeats and (options.id_column is not None or role_of(id_name) == ("id", 0))
    if not repeats and options.channel_column is None and columns.channel is not None:
        columns.values = sorted([*columns.values, columns.channel])  # it may be the label
        columns.channel = None

    if columns.time is not None:
        told = options.time_column is not None
        columns.long = repeats and (told or sure_id or not steps)
        whole_series = not told and (steps or (numbered and columns.id is not None))
        if not columns.long and (not whole_series or (repeats and columns.time not in table.text)):
            raise DataError(
                f"Column {table.shown(columns.time)} is a time, but no column plainly groups the rows into "
                "series. Pass --id-column. If each row is a whole series, --ignore the time; if each column "
                "is one, transpose the table."
            )
    elif repeats and len(numeric) <= 1 + (columns.label is None and not numbered):
        columns.long = True
    elif repeats and columns.channel is None and not steps and (sure_id or not numbered):
        raise DataError(
            f"The id {id_name} repeats, but there is no time column. Pass --time-column if a row is one time "
            "step, --channel-column if it is one channel, or --ignore the id if it is a whole series."
        )


def _series_stem(table: Table, columns: list[int]) -> set[str]:
    """The stems of numbered names, if those are at least half of these columns."""
    counts = Counter(stem(table.name(column)) for column in columns)
    stems = {name for name, count in counts.items() if "#" in name and count > 1}
    return stems if 2 * sum(counts[name] for name in stems) >= len(columns) else set()


def _odd_columns(table: Table, columns: Columns) -> list[int]:
    """Numeric columns that are unlike the values: fixed within each series, or not named like its steps."""
    numeric = [column for column in columns.values if column not in table.text]
    if columns.long and columns.id is not None:
        ids = table.words(columns.id)[0]
        order = np.argsort(ids, kind="stable")
        within = np.diff(ids[order]) == 0
        changes = ((c, abs(np.diff(table.numbers(c, strict=False)[order])) > 0) for c in numeric)
        return [c for c, changed in changes if changed.any() and not changed[within].any()]
    stems = _series_stem(table, numeric)
    return [c for c in numeric if stems and table.name(c) and stem(table.name(c)) not in stems]


def _find_label(
    table: Table, columns: Columns, options: ReadOptions, labelled: bool, label_first: bool
) -> int | None:
    text = [column for column in columns.values if column in table.text]
    repeating = [column for column in text if not table.frame[column].is_unique]
    odd = [column for column in _odd_columns(table, columns) if not _was_a_channel(table, column, options)]
    if len(candidates := repeating + odd or (text if len(table.frame) < 5 else [])) == 1:
        return candidates[0]
    numeric = [column for column in columns.values if column not in table.text]
    if not candidates and not columns.long and len(numeric) > 2 and len(numeric) != options.length:
        candidates = [c for c, *beside in _ends(numeric) if _stands_out(table, c, beside)]
        candidates = [c for c in candidates if stem(table.name(c)) not in ("t#", "time#", "step#")]
        if label_first and not table.names and not candidates and labelled:
            candidates = numeric[:1] if _whole(table, numeric[0]) else []
        if len(candidates) == 1:
            return candidates[0]
        if not table.names and (options.task == "regression" or len(numeric) - 1 == options.length):
            labelled = True
    if not labelled and (table.names or not candidates):
        return None
    found = (
        f"Each of the columns {table.shown(*candidates)} could be" if candidates else "No column is plainly"
    )
    hint = (
        ""
        if table.names or len(numeric) > 8
        else " If a row is one time step, add --id-column and --time-column."
    )
    raise DataError(f"{found} the label. Pass --label with its name or number, or first, last or none.{hint}")


def _ends(columns: list[int]) -> tuple[list[int], list[int]]:
    """The first and the last column, each followed by its neighbours."""
    return columns[:4], columns[::-1][:4]


def _whole(table: Table, column: int) -> bool:
    values = table.numbers(column, strict=False)
    return not (values[np.isfinite(values)] % 1).any()


def _stands_out(table: Table, edge: int, beside: list[int]) -> bool:
    """Whether the first or last column holds classes, unlike the columns beside it."""
    values = table.numbers(edge, strict=False)
    distinct = len(np.unique(values[~np.isnan(values)]))
    if not _whole(table, edge) or np.isnan(values).mean() > 0.1 or distinct < min(2, len(values)):
        return False
    if not any(_whole(table, column) for column in beside):
        return True
    return distinct <= len(values) / 2 and all(2 * distinct <= table.frame[c].nunique() for c in beside)


def _drop_other_columns(table: Table, columns: Columns) -> None:
    """Text cannot be part of a series, so it is left out. A number that may be no part of one is an error."""
    numeric = [column for column in columns.values if column not in table.text]
    if not numeric:
        raise DataError("No column of numbers is left for the series.")
    stems = _series_stem(table, numeric)
    text = [c for c in columns.values if c in table.text]
    for column in text:
        among_values = stem(table.name(column)) in stems if table.names else numeric[0] < column
        if among_values or _holds_quantities(table, column):
            table.numbers(column)  # raises, naming the cell
    ids = [c for c in numeric if (role_of(table.name(c)) or ("",))[0] in ("id", "time")]
    if people := [c for c in numeric if c not in ids and SUBJECT.fullmatch(table.name(c))]:
        # In long form, one that changes within a series is a channel, such as a computer's user time.
        fixed = _odd_columns(table, columns) if columns.long else people
        ids += [column for column in people if column in fixed]
    if left_out := text + ids:
        table.notes.append(f"Columns left out: {table.shown(*left_out)}.")
        if columns.id is None and table.frame[left_out[0]].is_unique:
            columns.id = left_out[0]
        columns.subject = next((c for c in left_out if SUBJECT.fullmatch(table.name(c))), None)
    columns.values = [column for column in numeric if column not in ids]
    if table.names and (nameless := [c for c in columns.values if not table.name(c)]):
        line = table.frame[nameless[0]].first_valid_index()
        raise DataError(
            f"Line {line} has a value in column {nameless[0] + 1}, which has no name. Look for a stray "
            "delimiter or a decimal comma there, or name the column."
        )
    if not columns.long:
        if odd := _odd_columns(table, columns) or _unlike_the_rest(table, columns):
            raise DataError(
                f"Column {table.shown(odd[0])} does not look like a step of the series. "
                "Pass --ignore, --label or --id-column for it, or name all the steps alike, as t0, t1, t2."
            )
        _refuse_hidden_long_form(table, columns)


def _holds_quantities(table: Table, column: int) -> bool:
    """Whether text is mostly numbers with a unit, such as 1.5 mV, which must not vanish from the series."""
    return table.frame[column].dropna().head(100).astype(str).str.fullmatch(QUANTITY).mean() > 0.2


def _unlike_the_rest(table: Table, columns: Columns) -> list[int]:
    """Without names to go by: what the label cuts off, and whole numbers at either end beside fractions."""
    values = columns.values
    if not table.names and columns.label is not None and values[0] < columns.label < values[-1]:
        before = [column for column in values if column < columns.label]
        return min(before, values[len(before) :], key=len)
    if table.names or len(values) < 4 or len(table.frame) < 8:
        return []
    return [
        edge
        for edge, *beside in _ends(values)
        if _stands_out(table, edge, beside) and not any(_whole(table, column) for column in beside)
    ]


def _refuse_hidden_long_form(table: Table, columns: Columns) -> None:
    if len(table.frame) < 8 or _series_stem(table, columns.values):
        return
    for column in columns.values[:3]:
        steps = np.diff(table.numbers(column, strict=False)[:10_000]).round(6)
        steps = steps[(steps != 0) & ~np.isnan(steps)]
        if len(steps) > 6 and np.median(steps) > 0 and (steps == np.median(steps)).mean() > 0.7:
            raise DataError(
                f"Column {table.shown(column)} counts up like a time or an id. Pass --id-column and "
                "--time-column if a row is one time step. Otherwise --ignore it, or name the steps t0, t1."
            )
