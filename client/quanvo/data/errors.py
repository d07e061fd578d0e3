"""The readers' exception."""

from collections.abc import Iterable

from quanvo_circuits.contract.errors import QuanvoError, shown


class DataError(QuanvoError, ValueError):
    """Data that cannot be read, or that could be read in more than one way."""


def missing_label(name: str) -> DataError:
    """Report that the chosen label is absent. Another would score the model on what it never learnt."""
    return DataError(f"Training took its labels from {listed([name])}, which is not here. Pass --label.")


def listed(values: Iterable[object], limit: int = 8) -> str:
    """Quote some of a user's names, briefly enough for a message."""
    names = [shown(str(value)) for value in values]
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")
