"""What a user can say about a file that does not speak for itself."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from .errors import DataError, listed

Kind = Literal["series", "images"]
Task = Literal["classification", "regression"]


def _help(text: str, choices: tuple[str, ...] = ()) -> dict[str, Any]:
    return {"help": text, "choices": choices}


@dataclass(frozen=True)
class ReadOptions:
    """Each option settles one ambiguity, and is `None` to take the answer from the file.

    A column is given by its name, by its number from 1, or as `first` or `last`.
    """

    label: str | int | None = field(
        default=None, metadata=_help("The label column: a name, a number from 1, first, last or none.")
    )
    header: bool | None = field(default=None, metadata=_help("Whether the table has a row of column names."))
    id_column: str | int | None = field(
        default=None, metadata=_help("The column that says which series a row belongs to.")
    )
    time_column: str | int | None = field(
        default=None, metadata=_help("The time column of a table in long form.")
    )
    channel_column: str | int | None = field(
        default=None, metadata=_help("The column that says which channel a row belongs to.")
    )
    ignore: tuple[str | int, ...] | None = field(
        default=None, metadata=_help("A column to leave out. Repeat it for several.")
    )
    decimal: str | None = field(default=None, metadata=_help("The decimal mark: . or ,", (".", ",")))
    encoding: str | None = field(
        default=None, metadata=_help("The text encoding, such as cp1252 or utf-16. The default is UTF-8.")
    )
    sheet: str | None = field(default=None, metadata=_help("The sheet of a workbook."))
    task: Task | None = field(default=None, metadata=_help("classification or regression.", get_args(Task)))
    kind: Kind | None = field(
        default=None, metadata=_help("Whether a 3-D array holds series or images.", get_args(Kind))
    )
    channels_last: bool | None = field(
        default=None,
        metadata=_help("Whether an array's last axis, or a column name's last number, is the channel."),
    )
    image_size: int | None = field(
        default=None, metadata=_help("Resize and crop image files to this many pixels square.")
    )

    # What a trained model expects, so that a new file is read as its training data was.
    length: int | None = None
    channels: tuple[str, ...] | None = None
    steps: tuple[str, ...] | None = None
    image_shape: tuple[int, ...] | None = None
    earlier: dict[str, Any] | None = None  # its data's `Dataset.choices`

    def __post_init__(self) -> None:
        for name, option in self.__dataclass_fields__.items():
            choices, value = option.metadata.get("choices"), getattr(self, name)
            if choices and value not in (None, *choices):
                raise DataError(f"--{name} must be one of {listed(choices)}, not {value!r}.")
        if self.image_size is not None and self.image_size < 1:
            raise DataError(f"--image-size must be at least 1, not {self.image_size}.")
        try:
            "".encode(self.text_encoding)
        except LookupError as error:
            raise DataError(f"--encoding {self.encoding} is unknown. Try cp1252 or utf-16.") from error
        if isinstance(self.ignore, str | int):
            object.__setattr__(self, "ignore", (self.ignore,))

    @property
    def text_encoding(self) -> str:
        return self.encoding or "utf-8-sig"

    @property
    def unlabelled(self) -> bool:
        return str(self.label).lower() == "none" and self.label is not None
