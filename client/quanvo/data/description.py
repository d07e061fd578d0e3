"""How a table is to be read. This is inferred once, saved with the model, and used again for later files."""

from dataclasses import dataclass, field
from typing import Literal

from .errors import listed

Role = Literal["value", "label", "id", "time", "channel", "ignored"]
Layout = Literal["wide", "long", "recording"]


@dataclass(frozen=True)
class Dialect:
    """How a file's text becomes cells. Lines and columns count from 0."""

    delimiter: str = ","  # a space stands for any run of spaces
    semicolon_ends_rows: bool = False
    header: int | None = None  # its line
    skip: int = 0  # the lines above the first record
    names: tuple[str, ...] = ()
    text: tuple[int, ...] = ()  # the columns that are mostly text
    verbatim: tuple[int, ...] = ()  # labels and ids, in which 007 and NA stay as they are
    decimal: str = "."
    thousands: bool = False  # whether the other mark groups thousands, even in 1,234 or 1.234
    quote: str = '"'

    def name(self, column: int) -> str:
        return self.names[column] if column < len(self.names) else ""


@dataclass(frozen=True)
class Description:
    """A table's dialect, its layout and each column's role. `str` gives it in a line."""

    dialect: Dialect = Dialect()
    layout: Layout = "wide"  # in a wide table a row holds all steps, and in the others one
    channels: dict[str, tuple[int, ...]] = field(default_factory=dict)  # each one's columns, in time's order
    roles: dict[int, Role] = field(default_factory=dict)  # of the other columns
    chosen: tuple[int, ...] = ()  # the columns whose role an option gave
    width: int | None = None  # of a table without a header, whose columns have only their positions
    subject: int | None = None
    day_first: bool | None = None  # where dates could be written either way, and the table tells which
    labels_divide: bool = False  # whether a change of label starts a new series
    keep_case: bool = False  # whether labels that differ only in case are different
    window: int | None = None
    hop: int | None = None
    first_release: bool = False  # its runs keep their ids of one column, and one clock for all series

    @property
    def values(self) -> list[int]:
        """The columns that hold the series' values."""
        return [column for columns in self.channels.values() for column in columns]

    @property
    def step_names(self) -> tuple[str, ...]:
        """The names of a wide table's value columns, in order. Other layouts have none."""
        return tuple(self.dialect.name(column).casefold() for column in self.values if self.layout == "wide")

    def having(self, role: Role) -> list[int]:
        """List the columns that have this role."""
        return [column for column in sorted(self.roles) if self.roles[column] == role]

    def __str__(self) -> str:
        if not self.channels:  # of arrays, only the chosen label is known
            return f"chosen {listed(self.dialect.names)}"
        row = f"{len(self.values) // len(self.channels)} steps" if self.layout == "wide" else "one step"
        parts = [f"delimiter {self.dialect.delimiter!r}, decimal {self.dialect.decimal!r}", f"a row is {row}"]
        for role in ("label", "id", "time", "channel"):
            if names := [self.dialect.name(c) or f"column {c + 1}" for c in self.having(role)]:
                parts.append(f"{role} {listed(names)}")
        parts += [f"values {listed(self.channels)}"] if any(self.channels) else []
        parts += [f"a window of {self.window} steps every {self.hop}"] if self.window else []
        return "; ".join(parts)
