"""Series from text files and workbooks, in two steps: infer a `Description`, then read by it."""

from pathlib import Path

from ..cases import Reading
from ..description import Dialect
from ..options import ReadOptions
from .dialect import infer_dialect
from .inference import Inference
from .parsing import parse_columns, records_of, text_of
from .series import Reader


def read_table(path: Path, options: ReadOptions, labelled: bool, dialect: Dialect | None = None) -> Reading:
    """Describe a table and read it. `dialect` is given where the file declares it."""
    data, notes = text_of(path, options), list[str]()
    dialect = dialect or infer_dialect(data, options, notes)
    data = records_of(data, dialect)
    columns = parse_columns(data, dialect, notes)
    del data  # the series need its room
    label_first = path.suffix.lower() in (".tsv", ".txt")
    description = Inference(columns, options, notes).describe(labelled, label_first)
    return Reader(columns, description, notes).read()
