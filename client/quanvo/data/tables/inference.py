"""Inferring a table's layout and each column's role. No guess about them is made anywhere else."""

import numpy as np

from ..description import Description, Layout, Role
from ..errors import DataError, listed, missing_label
from ..labels import key
from ..options import FLAGS, ReadOptions
from . import doubts
from .cells import Column, groups, series_stems, shown, time_stems
from .clock import infer_day_first
from .doubts import IF_SERIES, IF_STEPS
from .names import NAMES, PANDAS_INDEX, PART_OF_ID, ROW_NUMBER, SUBJECT
from .steps import ordered_steps


class Inference:
    """Gives the columns their roles: by the options, by the training file, by name, and then by content."""

    def __init__(self, columns: list[Column], options: ReadOptions, notes: list[str]) -> None:
        self.columns, self.options, self.notes = columns, options, notes
        self.frame, self.names = columns[0].frame, columns[0].dialect.names
        self.saved = options.like.table or Description()
        self.roles: dict[Column, Role] = {}
        self.chosen: set[Column] = set()  # those that an option named, now or in training
        self.known: list[Column] = []  # the training file's values, if this table has them all

    def having(self, role: Role | None) -> list[Column]:
        return [column for column in self.columns if self.roles.get(column) == role]

    @property
    def values(self) -> list[Column]:
        return [c for c in self.columns if self.roles.get(c, "value") == "value" and not c.is_text]

    def describe(self, labelled: bool, label_first: bool) -> Description:
        """Infer all. `label_first` says that without a header, the file's format puts the label first."""
        saved, options = self.saved, self.options
        self._apply_options()
        self._carry_over(self._same_columns(labelled))
        self._assign_by_name()
        uncut = saved.window and (self.known or len(self.values) < saved.window)
        window = options.window or (saved.window if uncut else None)
        self._complete_the_id(bool(window))
        layout = self._layout(bool(window))
        if not self.having("label") and not options.unlabelled:
            self._find_label(layout, labelled, label_first)
        self._leave_out_the_rest(layout)
        ids, channels = self.having("id"), self._channels(layout)
        unwanted = self.chosen.difference(ids)
        people = [c for c in self.having("ignored") + ids if SUBJECT.fullmatch(c.name) and c not in unwanted]
        return Description(
            dialect=self.columns[0].dialect,
            layout=layout,
            channels={name: tuple(column.position for column in own) for name, own in channels.items()},
            roles={column.position: role for column, role in self.roles.items() if role != "value"},
            chosen=tuple(sorted(column.position for column in self.chosen)),
            width=None if self.names else len(self.columns),
            subject=next((column.position for column in people + ids), None),
            day_first=next((infer_day_first(time, saved.day_first) for time in self.having("time")), None),
            labels_divide=all(column in people or not column.suggests for column in ids),
            keep_case=bool(options.keep_case),
            window=window,
            hop=window and (options.hop or options.window or saved.hop),
            first_release=saved.first_release,
        )

    def _apply_options(self) -> None:
        """Find each column that an option names: by its name, as first or last, or by its number."""
        for role, flag in FLAGS.items():
            for wanted in () if role == "label" and self.options.unlabelled else self.options.named(role):
                found = [c for c in self.columns if isinstance(wanted, str) and key(c.name) == key(wanted)]
                found = found or {"first": self.columns[:1], "last": self.columns[-1:]}.get(key(wanted), [])
                found = found or [column for column in self.columns if column.number == str(wanted)]
                if len(found) != 1:
                    known = listed(column.name or column.number for column in self.columns)
                    raise DataError(f"{flag} {wanted} matches {len(found)} of the columns {known}.")
                if self.roles.setdefault(found[0], role) != role:
                    raise DataError("The options give one column two roles.")
                self.chosen.add(found[0])

    def _same_columns(self, labelled: bool) -> dict[int, Column]:
        """Match the training file's columns to this table's: by name, or without a header by position."""
        saved, label = self.saved, self.saved.having("label")
        if self.names and saved.dialect.names:
            own = {key(column.name): column for column in self.columns if column.name}
            same = {c: own[name] for c, name in enumerate(map(key, saved.dialect.names)) if name in own}
            if labelled and self.options.label is None and set(label) & set(saved.chosen) - set(same):
                raise missing_label(saved.dialect.name(label[0]))
            return same
        one_short = not self.names and len(self.columns) + 1 == saved.width
        if one_short and saved.layout != "wide" and not labelled:  # the label is the one that is absent
            return dict(zip(sorted({*saved.roles, *saved.values} - set(label)), self.columns, strict=False))
        return {c.position: c for c in self.columns if not self.names and len(self.columns) == saved.width}

    def _carry_over(self, same: dict[int, Column]) -> None:
        """Keep the roles that options gave in training, and in a table with the same values all roles."""
        if len(set(map(same.get, self.saved.values)) & set(self.values)) == len(self.saved.values):
            self.known = [same[position] for position in self.saved.values]
            self.roles |= dict.fromkeys(self.known, "value")
        for position, role in self.saved.roles.items():
            column, was_chosen = same.get(position), position in self.saved.chosen
            chosen_anew = column in self.roles or (role != "ignored" and self.options.named(role))
            if column and (was_chosen or self.known) and not chosen_anew:
                self.roles[column] = role
                self.chosen |= {column} if was_chosen else set()

    def _assign_by_name(self) -> None:
        axes = {"y"} if "x" in map(key, self.names) else set()  # beside x, y is no label
        for role in (role for role in NAMES if not self.having(role)):
            named = [c for c in self.having(None) if c.suggests == role and key(c.name) not in axes]
            named = [c for c in named if role != "channel" or c.is_whole]  # or it is a channel's own name
            best = [column for column in named if column.rank == min(other.rank for other in named)]
            if len(best) > 1 and not all(PART_OF_ID.fullmatch(column.name) for column in best):
                raise DataError(f"Each of the columns {shown(best)} could be the {role}. Pass {FLAGS[role]}.")
            self.roles |= dict.fromkeys(best, role)
        trained = [f" {key(name)}" for name in self.options.like.channels or ()]
        for column in self.having(None):
            own = trained and key(column.name or column.number)
            # pandas, R and people put row numbers in front, and pandas adds more at each saving.
            numbered = (ROW_NUMBER if column is self.columns[0] else PANDAS_INDEX).fullmatch(column.name)
            if numbered and (column.is_unique if self.names else column.counts_rows(in_order=True)):
                self.roles[column] = "ignored"
            elif not column.is_text and any(name.endswith(f" {own}") for name in trained):
                self.roles[column] = "value"  # a channel in training, alone or after a channel column's entry

    def _complete_the_id(self, windowed: bool) -> None:
        """Add columns such as subject and trial to the id, where they tell more series apart."""
        ids, time = self.having("id"), self.having("time")
        places = time + self.having("channel")
        parts = [c for c in self.having(None) if PART_OF_ID.fullmatch(c.name) and c.is_whole]
        parts = [column for column in parts if column.cells.notna().all()]
        has_long_rows = time or windowed or (ids and places)
        if not parts or not has_long_rows or self.chosen & set(ids) or self.saved.first_release:
            return
        # A sure id is doubted only if rows would collide, since a column named user may be a channel.
        basis = ids + places if any(column.rank == 0 for column in ids) else ids
        if windowed or not ids or groups(basis + parts).max() > groups(basis).max():
            self.roles |= dict.fromkeys(parts, "id")

    def _layout(self, windowed: bool) -> Layout:
        """Choose the layout. An id that repeats makes a table long, unless its subjects have whole series."""
        ids, time, channel = self.having("id"), self.having("time"), self.having("channel")
        stems, steps = series_stems(self.values), time_stems(self.values)
        repeats = ids and not any(c.is_unique for c in ids) and groups(ids).max() + 1 < len(self.frame)
        shares_times = windowed and time and not time[0].is_unique
        if channel and not (repeats or shares_times or channel[0] in self.chosen):
            del self.roles[channel.pop()]  # it may be the label
        if windowed and steps - {"#", "att#"}:
            raise DataError("--window cuts a recording with a row for each step, but these rows are series.")
        if windowed:  # an id that never repeats only numbers the rows
            self.roles |= dict.fromkeys(() if repeats else ids, "ignored")
            return "recording"
        carried = self.saved.layout if self.known and self.options.time_column is None else None
        if (given := self.options.layout or carried) and (ids or given == "wide"):
            return given
        # From here on, nothing but the table says what a row is.
        timed = self.chosen & set(time)
        sure = any(column in self.chosen or column.rank == 0 for column in ids)
        one_value = len(self.values) <= 1 + (not self.having("label") and not stems)
        if repeats and ((timed or sure or not steps) if time else one_value):
            return "long"
        # Beside numbered steps, a time may only say when the series was recorded.
        dates_a_series = time and (steps or (stems and ids)) and (time[0].is_text or not repeats)
        if given or timed or (time and not dates_a_series):
            raise DataError(f"No column plainly groups the rows into series. {IF_STEPS} {IF_SERIES}")
        if repeats and not (time or channel or steps) and (sure or not stems):
            problem = f"The id in column {shown(ids)} repeats, with no time column or --channel-column."
            raise DataError(f"{problem} {IF_STEPS} {IF_SERIES}")
        if len(self.values) != self.options.like.length:
            inner = set(self.values[1:-1])
            may_be_label = [c for c in self.having(None) if c not in inner and not self.options.unlabelled]
            doubts.refuse_a_recording(self.values, self.having("label") or may_be_label, self.notes)
        return "wide"

    def _unlike_values(self, layout: Layout) -> list[Column]:
        """Find numeric columns that are not named like the steps, or stay fixed while the values move."""
        numeric, stems = [c for c in self.having(None) if not c.is_text], series_stems(self.values)
        if layout == "wide":
            return [column for column in numeric if stems and column.name and column.stem not in stems]
        series = groups(self.having("id"), len(self.frame))
        order = np.argsort(series, kind="stable")
        within, limit = np.diff(series[order]) == 0, len(order) / 10 if layout == "recording" else 0
        changes = ((column, abs(np.diff(column.numbers[order])) > 0) for column in numeric)
        return [column for column, changed in changes if changed.any() and changed[within].sum() <= limit]

    def _find_label(self, layout: Layout, labelled: bool, label_first: bool) -> None:
        values, length = self.values, self.options.like.length
        text = [column for column in self.having(None) if column.is_text]
        found = [column for column in text if not column.is_unique] + self._unlike_values(layout)
        found = found or (text if len(self.frame) < 5 else [])
        if not found and layout == "wide" and 2 < len(values) != length and not self.known:
            found = [c for c in doubts.ends_that_stand_out(values) if c.stem not in ("t#", "time#", "step#")]
            if label_first and labelled and not self.names and not found and values[0].is_whole:
                found = values[:1]
            labelled |= not self.names and (self.options.task == "regression" or len(values) - 1 == length)
        if len(found) == 1:
            self.roles[found[0]] = "label"
            if self.names or not label_first:
                self.notes.append(f"Column {found[0]} is taken as the label.")
        elif labelled or (found and not self.names):
            problem = f"Each of the columns {shown(found)} could be" if found else "No column is plainly"
            hint = f" {IF_STEPS}" if layout == "wide" or not self.names else ""
            raise DataError(f"{problem} the label. Pass --label with its name or number, or none.{hint}")

    def _leave_out_the_rest(self, layout: Layout) -> None:
        """Leave out text, further ids and times, and row numbers, which give away a sorted file's labels."""
        rest = self.having(None)
        doubts.refuse_text_among_values([column for column in rest if column.is_text], self.values)
        people = {column for column in rest if SUBJECT.fullmatch(column.name)}
        others = {column for column in rest if column.is_text or column.suggests in ("id", "time")}
        if layout == "wide":
            others.update(people, self.having("time"))
        else:  # a user that changes within a series is a channel, as in a computer's load
            others.update(people and people.intersection(self._unlike_values(layout)))
            extra = [c for c in set(rest) - others if self.known or c.counts_rows(in_order=False)]
            others.update(extra if len(extra) < len(set(self.values) - others) else ())
        self.roles |= dict.fromkeys(sorted(others, key=lambda column: column.position), "ignored")
        if left_out := [column for column in self.having("ignored") if column not in self.chosen]:
            self.notes.append(f"Columns left out: {shown(left_out)}.")
            if layout == "wide" and not self.having("id") and left_out[0].is_unique:
                self.roles[left_out[0]] = "id"

    def _channels(self, layout: Layout) -> dict[str, list[Column]]:
        """Check the values, and return each channel's columns in the order of time."""
        values, label, saved = self.values, self.having("label"), self.saved
        doubts.refuse_nameless(values)
        cases = groups(self.having("id")).max() + 1 if layout == "long" else len(self.frame)
        doubts.refuse_copies_of_the_label(values, label, cases, layout)
        if layout == "wide":
            doubts.refuse_unlike_steps(values, self._unlike_values(layout), label)
        if len(values) == len(self.known):
            same = dict(zip(saved.values, self.known, strict=True))
            return {name: [same[position] for position in own] for name, own in saved.channels.items()}
        if not self.options.layout:
            doubts.refuse_a_hidden_clock(values, layout, self.notes)
        if layout == "wide":
            return ordered_steps(values, self.options, self.notes)
        names = [column.name or column.number for column in values]
        if len(set(names)) < len(names):
            raise DataError(f"Some of the channels {listed(names)} have one name. Rename or --ignore them.")
        return {name: [column] for name, column in zip(names, values, strict=True)}
