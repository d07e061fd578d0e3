"""Signs that a table is not what it seems. Each stops the reading, and names the option that settles it."""

import numpy as np
import pandas as pd

from ..description import Layout
from ..errors import DataError
from .cells import Column, are_sensors, series_stems, time_stems

IF_STEPS = "If a row is one time step, pass --id-column and --time-column, or --window for a long recording."
IF_SERIES = "If a row is a whole series, pass --layout wide."
QUANTITY = r"\W{0,3}[\d.,]+\s?\D{0,5}"  # a number with a unit, such as 1.5 mV


def refuse_a_recording(values: list[Column], labels: list[Column], notes: list[str]) -> None:
    """Refuse rows that are steps, whose label lasts for many rows. One of `labels` would be that label."""
    if len(values) < 2 or time_stems(values) - {"#"}:
        return
    rows = len(values[0].frame)
    states = [pd.factorize(column.cells)[0] for column in labels] or [np.zeros(rows, int)]
    state = min(states, key=lambda codes: np.count_nonzero(np.diff(codes)))
    run = np.cumsum(np.diff(state, prepend=state[0]) != 0)
    plain = are_sensors(values) and rows >= max(10, 4 * run[-1])
    if rows >= 10 * max(run[-1], len(values)):
        # In a recording a value is nearest to the one below it, and in a series to the one beside it.
        head = pd.DataFrame({column.position: column.numbers[:2000] for column in values})
        head -= head.groupby(run[:2000]).transform("mean")
        down, across = (head.diff(axis=axis).abs().median(axis=None) for axis in (0, 1))
        labels_return = run[-1] > state.max() and bool(values[0].name) and not series_stems(values)
        plain = plain or 1.5 * down < across or labels_return
        notes += [f"Each row is read as a series. {IF_STEPS}"] if down < 1.5 * across else []
    if plain:
        raise DataError(f"This looks like a recording. Pass --window, such as --window 128. {IF_SERIES}")


def refuse_text_among_values(text: list[Column], values: list[Column]) -> None:
    """Refuse text that stands or is named like the values, which must not vanish from the series."""
    stems, first = series_stems(values), min((column.position for column in values), default=np.inf)
    for column in text:
        among_values = column.stem in stems if column.dialect.names else first < column.position
        if among_values or column.cells.head(100).dropna().astype(str).str.fullmatch(QUANTITY).mean() > 0.2:
            column.checked_numbers()
    if not values:
        raise DataError("No column of numbers is left for the series.")


def refuse_nameless(values: list[Column]) -> None:
    if stray := next((column for column in values if column.dialect.names and not column.name), None):
        raise DataError(
            f"Line {stray.cells.first_valid_index()} has a value in column {stray.number}, which has no "
            "name. Look for a stray delimiter or a decimal comma there, or name the column."
        )


def refuse_unlike_steps(values: list[Column], odd: list[Column], label: list[Column]) -> None:
    """Refuse `odd` columns. Without names, those are what the label cuts off, or whole numbers at an end."""
    if not values[0].name:
        before = [column for column in values if label and column.position < label[0].position]
        odd = min(before, values[len(before) :], key=len)
        if not odd and len(values) > 3 and len(values[0].frame) > 7:
            odd = ends_that_stand_out(values, by_count=False)
    if odd:
        raise DataError(
            f"Column {odd[0]} does not look like a step of the series. Pass --ignore, --label or --id-column "
            f"for it, or name all the steps alike, as t0, t1, t2. {IF_STEPS}"
        )


def refuse_copies_of_the_label(values: list[Column], label: list[Column], cases: int, layout: Layout) -> None:
    """Refuse a column of class numbers beside the class names, which would give any model a perfect score."""
    classes = label[0].classes(keep_case=False) if label else np.zeros(1, int)
    for column in values if 0 < classes.max() < cases / 2 - 1 else ():
        is_a_step = layout == "wide" and (not column.name or "#" in column.stem)
        if not is_a_step and column.cells.head(1000).nunique() <= classes.max() + 1 == column.cells.nunique():
            own, labelled = column.numbers[classes >= 0], classes[classes >= 0]
            if (pd.factorize(own)[0] == pd.factorize(labelled)[0]).all():
                raise DataError(f"Column {column} is the label again, as numbers. Remove or --ignore it.")


def refuse_a_hidden_clock(values: list[Column], layout: Layout, notes: list[str]) -> None:
    """Refuse a column of values that moves like a time or an id. In a recording with names, only note it."""
    recording, unnumbered = layout == "recording", layout == "wide" and not series_stems(values)
    for column in values if recording else values[:3] if unnumbered else ():
        changes = np.diff(column.numbers[:10_000]).round(6)
        steps = changes[abs(changes) > 0]
        counts = len(steps) > 6 and np.median(steps) > 0 and (steps == np.median(steps)).mean() > 0.7
        if recording and np.mean(changes >= 0) > 0.95:
            notes.append(f"Channel {column} moves like a time or an id. See --time-column and --id-column.")
            if not column.name:
                raise DataError(notes[-1])
        elif counts and not recording:
            raise DataError(f"Column {column} counts up like a time or an id. {IF_STEPS} Or --ignore it.")


def ends_that_stand_out(values: list[Column], by_count: bool = True) -> list[Column]:
    """Find a first or last column of whole numbers beside fractions or, `by_count`, beside varied ones."""
    found = []
    for edge, *beside in (values[:4], values[::-1][:4]):
        rows, distinct = len(edge.frame), pd.Series(edge.numbers).nunique()
        few = by_count and 2 * distinct <= min(rows, *(column.cells.nunique() for column in beside))
        if edge.is_whole and np.isnan(edge.numbers).mean() <= 0.1 and distinct >= min(2, rows):
            found += [edge] if few or not any(column.is_whole for column in beside) else []
    return found
