"""What decides how an ambiguous file is read: a user's options, and what the training data were like."""

# ruff: noqa: RUF009  (`_option` makes a field)

from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self, get_args

from quanvo_circuits.contract.documenting import lists_options

from .description import Description, Role
from .errors import DataError, listed

Kind = Literal["series", "images"]
Task = Literal["classification", "regression"]
Columns = str | int | tuple[str | int, ...]

FLAGS: dict[Role, str] = {
    "label": "--label",
    "id": "--id-column",
    "time": "--time-column",
    "channel": "--channel-column",
    "ignored": "--ignore",
}
_FORMAT = ("header", "delimiter", "decimal", "encoding", "sheet", "channels_last")
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}


def _option(text: str, choices: tuple[str, ...] = (), default: str = "from the file") -> Any:
    return field(default=None, metadata={"help": f"{text} Default: {default}.", "choices": choices})


@dataclass(frozen=True)
class Expectation:
    """What the training data were like. A test file, or a later file for a saved model, is read to match."""

    kind: Kind | None = None
    task: Task | None = None
    keep_case: bool | None = None
    length: int | None = None  # of the series, if all had one
    channels: tuple[str, ...] | None = None
    steps: tuple[str, ...] | None = None  # the names of a wide table's values, in order
    image_shape: tuple[int, ...] | None = None
    table: Description | None = None  # for arrays, it holds only the name that was chosen for the labels


@dataclass(frozen=True)
class ReadOptions:
    """Says how to read a file, where the file itself leaves that open. An option that is `None` is inferred.

    A column is given by its name, by its number from 1, or as `first` or `last`. `id_column` and `ignore`
    also take several.

    Examples:
        >>> ReadOptions(id_column=["subject", "trial"], window=128).named("id")
        ('subject', 'trial')
    """

    label: str | int | None = _option(
        "The label column: a name, a number from 1, first or last. none reads a file without labels."
    )
    header: bool | None = _option("Whether the table has a row of column names.")
    id_column: Columns | None = _option("A column that says which series a row belongs to; repeatable.")
    time_column: str | int | None = _option("The time column of a table with a row for each step.")
    channel_column: str | int | None = _option("The column that says which channel a row belongs to.")
    ignore: Columns | None = _option("A column to leave out; repeatable.", default="none")
    decimal: str | None = _option("The decimal mark, a point or a comma.", (".", ","))
    encoding: str | None = _option("The text encoding, such as cp1252 or utf-16.", default="UTF-8")
    sheet: str | None = _option("The sheet of a workbook that holds the table.")
    task: Task | None = _option(
        "Whether whole-number labels are classes or a regression's targets.", get_args(Task)
    )
    kind: Kind | None = _option("Whether a 3-D array holds series or images.", get_args(Kind))
    channels_last: bool | None = _option(
        "Whether an array's last axis, or the last number in a column's name, is the channel."
    )
    image_size: int | None = _option(
        "Resize and crop image files to this many pixels square.", default="their own size"
    )
    window: int | None = _option("Cut a long recording into cases of this many steps.", default="no cutting")
    hop: int | None = _option("The steps from one window's start to the next.", default="the window's length")
    delimiter: str | None = _option("The character between cells, or tab or space.")
    layout: Literal["wide", "long"] | None = _option(
        "Whether a row is a whole series (wide) or one step (long).", ("wide", "long")
    )
    split_channels: bool | None = _option("Read column names such as C3_0, C3_4, C4_0, C4_4 as channels.")
    keep_case: bool | None = _option("Whether labels that differ only in case are different classes.")
    like: Expectation = field(default_factory=Expectation)  # set for a saved model, and not by users

    def __post_init__(self) -> None:
        for option in fields(self):
            flag, value = f"--{option.name.replace('_', '-')}", getattr(self, option.name)
            if (choices := option.metadata.get("choices")) and value not in (None, *choices):
                raise DataError(f"{flag} must be one of {listed(choices)}, not {value!r}.")
            is_size = option.name in ("image_size", "window", "hop") and value is not None
            if is_size and not (hasattr(value, "__index__") and value >= 1):
                raise DataError(f"{flag} must be at least 1, and a whole number, not {value!r}.")
            if is_size:
                object.__setattr__(self, option.name, int(value))
            elif option.name in ("id_column", "ignore") and value is not None:
                columns = tuple(value) if isinstance(value, list | tuple) else (value,)
                object.__setattr__(self, option.name, columns or None)
        if self.delimiter is not None:
            delimiter = _DELIMITERS.get(self.delimiter, self.delimiter)
            if len(delimiter.encode()) != 1 or delimiter.isalnum() or delimiter in '"\r\n.':
                raise DataError(f"--delimiter must be one sign such as ; or tab or space, not {delimiter!r}.")
            object.__setattr__(self, "delimiter", delimiter)
        if self.window and (self.layout == "wide" or self.split_channels):
            raise DataError("--window needs a row for each step, unlike --layout wide and --split-channels.")
        try:
            "".encode(self.text_encoding)
        except LookupError as error:
            raise DataError(f"--encoding {self.encoding} is unknown. Try cp1252 or utf-16.") from error

    def named(self, role: Role) -> tuple[str | int, ...]:
        """Return the columns to which these options give a role."""
        columns = getattr(self, FLAGS[role].removeprefix("--").replace("-", "_"))
        return () if columns is None else columns if isinstance(columns, tuple) else (columns,)

    def with_format_of(self, earlier: "ReadOptions") -> Self:
        """Add the options that said how the same file is written, when it was read before."""
        unset = [name for name in _FORMAT if getattr(self, name) is None]
        return replace(self, **{name: getattr(earlier, name) for name in unset})

    @property
    def text_encoding(self) -> str:
        """The encoding to read with."""
        return self.encoding or "utf-8-sig"

    @property
    def unlabelled(self) -> bool:
        """Whether the file is said to have no labels."""
        return str(self.label).lower() == "none" and self.label is not None


READ_HELP: dict[str, str] = {one.name: one.metadata["help"] for one in fields(ReadOptions) if one.metadata}
lists_options(READ_HELP)(ReadOptions)
