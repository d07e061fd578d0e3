"""Numbers in table cells, as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from ..errors import DataError, listed
from ..labels import NUMBER

_MISSING = {"", "?", "-", "--", "—", ".", "nan", "na", "n/a", "#n/a", "null", "none"}
_ANY_NUMBER = re.compile(r"[+-]?(([.,]\d+|\d+([.,' ]\d{3})*([.,]\d*)?)([eE][+-]?\d+)?|[iI]nf(inity)?)", re.A)
_PLAIN = str.maketrans(
    {"−": "-", "–": "-", "\xa0": " ", "\u202f": " ", "’": "'", "\u200b": None, "\ufeff": None}
)
_OTHER_MARK = {".": ",", ",": "."}
_GROUPS = {mark: rf"[+-]?[1-9]\d{{0,2}}([{other}' ]\d{{3}})+" for mark, other in _OTHER_MARK.items()}
_GROUPED = {mark: re.compile(rf"{groups}([{mark}]\d*)?") for mark, groups in _GROUPS.items()}
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

is_number = _ANY_NUMBER.fullmatch  # whether a plain cell looks like one, under either decimal mark


def plain(cell: str) -> str:
    """A cell without typographic signs and the space around it."""
    return cell.strip() if cell.isascii() else cell.translate(_PLAIN).strip()


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


@dataclass(frozen=True)
class Notation:
    """A decimal mark. Only a `certain` one lets 1.234 or 1,234 be read as thousands."""

    decimal: str
    certain: bool = False

    @classmethod
    def of(cls, numbers: Iterable[str], delimiter: str) -> "Notation":
        """The notation that a table's first numbers show."""
        votes, doubtful, grouped = {".": 0, ",": 0}, [], False
        for cell in islice(numbers, 20_000):
            if _EITHER.fullmatch(cell):
                doubtful.append(cell)
            elif marks := [character for character in cell if character in ".,"]:
                repeated = marks.count(marks[-1]) > 1
                votes[_OTHER_MARK[marks[-1]] if repeated else marks[-1]] += 1
                grouped |= len(marks) > 1
        if any(votes.values()):
            return cls(max(votes, key=lambda mark: votes[mark]), grouped)
        if doubtful := [cell for cell in doubtful if "," in cell or delimiter == ";"]:
            raise DataError(
                f"{listed(doubtful[:1])} could be a fraction or a number in the thousands. "
                "Pass --decimal . or --decimal , to say which is the decimal mark."
            )
        return cls("," if delimiter == ";" else ".")

    def number(self, cell: object) -> float | None:
        """A cell's value: NaN if it is missing, and None if it is no number."""
        if not isinstance(cell, str):
            return None if isinstance(cell, bool) else float(cell)  # type: ignore[arg-type]
        text, other = plain(cell), _OTHER_MARK[self.decimal]
        if is_missing(text):
            return float("nan")
        if _GROUPED[self.decimal].fullmatch(text) and (self.certain or not _EITHER.fullmatch(text)):
            text = re.sub(f"[{other}' ]", "", text)
        text = text.replace(",", ".") if other not in text else ""
        return float(text) if NUMBER.fullmatch(text) else None
