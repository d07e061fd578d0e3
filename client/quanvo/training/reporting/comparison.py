"""`quanvo.compare`: runs and their evaluations side by side, as a table in several formats or a figure."""

import csv
import dataclasses
import io
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from quanvo._notebook import html_table
from quanvo.training.records.files import RunError, write_atomically
from quanvo.training.records.folder import seed_folders
from quanvo.training.reporting.intervals import Estimate
from quanvo.training.reporting.rows import ADAPTED, MEASURED, METRIC_NAMES, Row, one_line, rows_of
from quanvo_circuits.contract.errors import InvalidRequest

_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]+$)")
_MARKDOWN = re.compile(
    r"[\\`*<>|~&$#!]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])"
)  # an _ within a word is plain text
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
}
_CREATOR = "quanvo compare"  # in a figure's metadata, so that only such a file is ever replaced


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    """A row for each model on each backend. `print` shows it as Markdown, and a notebook as a table."""

    rows: list[Row]

    def markdown(self) -> str:
        """Write the table, and its notes, as Markdown."""
        columns = self._columns(lambda text: _MARKDOWN.sub(r"\\\g<0>", text))
        padded = [[cell.ljust(max(3, *map(len, column))) for cell in column] for column in columns]
        lines = list(zip(*padded, strict=True))
        lines.insert(1, tuple("-" * len(heading) for heading in lines[0]))
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n" + "\n".join(self.notes()) + "\n"

    def latex(self) -> str:
        """Write a `tabular` for the booktabs package, with the notes as comments."""
        columns = self._columns(lambda text: text.translate(str.maketrans(_LATEX)))
        heading, *lines = (" & ".join(line) + r" \\" for line in zip(*columns, strict=True))
        start = r"\begin{tabular}{" + "l" * len(columns) + "}"
        table = [start, r"\toprule", heading, r"\midrule", *lines, r"\bottomrule", r"\end{tabular}"]
        return "\n".join([*(f"% {note}" for note in self.notes()), *table, ""])

    def html(self) -> str:
        """Write the table, and its notes, as HTML."""
        return html_table(*zip(*self._columns(str), strict=True)) + f"<p>{' '.join(self.notes())}</p>"

    def csv(self) -> str:
        """Write every field of the rows, with unrounded numbers and accuracies from 0 to 1."""
        records = [{"row": number, **_flat(row)} for number, row in enumerate(self.rows, 1)]
        writer = csv.DictWriter(text := io.StringIO(), list(records[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: spreadsheet_text(cell) for name, cell in one.items()} for one in records)
        return text.getvalue()

    def figure(self, path: str | os.PathLike[str]) -> None:
        """Draw the scores and differences with their intervals, in an .svg, .pdf or .png file."""
        from matplotlib import rc_context

        from quanvo.training.reporting.plots import comparison_figure, rendered

        path = Path(path)
        if (kind := path.suffix.lower()[1:]) not in ("svg", "pdf", "png"):
            raise InvalidRequest("figure", f"expected an .svg, .pdf or .png file, got {path.name!r}")
        if path.exists() and not (path.is_file() and _CREATOR.encode() in path.read_bytes()):
            raise RunError(f"{path} exists, and is no figure of an earlier comparison. Name a new file.")
        with rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):  # editable text, and no Type 3 fonts
            write_atomically(path, rendered(comparison_figure(self.rows), kind, _CREATOR))

    def notes(self) -> list[str]:
        """Say what a reader needs to interpret the table. No note holds a user's text."""
        rows = self.rows
        units = (
            "subjects or stretches where there are any" if any(row.subjects for row in rows) else "test cases"
        )
        seeds = ", and over seeds" if any(row.seeds > 1 for row in rows) else ""
        notes = [f"In brackets are 95% intervals over {units}{seeds}."]
        if any(row.difference for row in rows):
            points = (
                " Those of accuracies are in points." if any(row.metric == "accuracy" for row in rows) else ""
            )
            notes.append(f"Differences are paired, on the cases that both rows share.{points}")
        if seeds:
            few = " Two or three seeds give wide intervals." * any(row.seeds in (2, 3) for row in rows)
            notes.append(f"Cases and costs are for one seed.{few}")
        if any(row.fine_tuned and row.kind == "control" and "scratch" in row.model for row in rows):
            notes.append(
                "A fine-tuned model has had more training than its controls, which start from scratch."
            )
        if any(row.model == ADAPTED for row in rows):
            notes.append("An adapted model is fitted to its device's errors, and may do worse elsewhere.")
        if any(row.model == MEASURED for row in rows):
            notes.append("The controls of a model from measurements are trained exactly, step by step.")
        return notes

    def _columns(self, escape: Callable[[str], str]) -> list[list[str]]:
        """List each column that has something to say, with its heading first."""
        rows, metrics = self.rows, {row.metric for row in self.rows}
        columns = {
            "Row": [str(number) for number in range(1, len(rows) + 1)],
            "Run": [row.run for row in rows],
            "Model": [row.model for row in rows],
            "Backend": [row.backend for row in rows],
            "Data": [row.data or "own test" for row in rows] if any(row.data for row in rows) else [],
            "Seeds": [str(row.seeds) for row in rows] if any(row.seeds > 1 for row in rows) else [],
            "Cases": list(map(cases_text, rows)),
            " or ".join(map(METRIC_NAMES.__getitem__, sorted(metrics))): list(map(estimate_text, rows)),
            "Difference": list(map(difference_text, rows)),
            "Circuits": [f"{row.circuits:,.0f}" if row.circuits else "" for row in rows],
            "QPU s": [f"{row.qpu_seconds:,.1f}" if row.qpu_seconds else "" for row in rows],
            "Run's QPU s": [
                f"{row.training_qpu_seconds:,.1f}" if row.training_qpu_seconds else "" for row in rows
            ],
        }
        shown = ([heading, *cells] for heading, cells in columns.items() if any(cells))
        return [[escape(one_line(cell)) for cell in column] for column in shown]

    __repr__ = markdown
    _repr_html_ = html


def compare(*runs: str | os.PathLike[str]) -> Comparison:
    """Put runs side by side: each saved evaluation and control, with intervals, paired differences and cost.

    Nothing runs. A folder of several seeds gives rows of their means. Each row is compared with its run's
    first, which is the exact score where there is one, and each run's first row with that of an earlier run.
    An adapted run's first row is its model before adapting.

    Args:
        *runs: Each a `Run`, `Runs` or folder.

    Examples:
        >>> import quanvo
        >>> run = quanvo.train("ItalyPowerDemand", "runs/power", epochs=2, controls=False)
        >>> comparison = quanvo.compare(run)
        >>> comparison.figure("power.svg")
        >>> "toprule" in comparison.latex()
        True
    """
    folders = [folder for run in map(Path, runs) for folder in seed_folders(run) or [run]]
    if not (rows := rows_of(folders)):
        raise RunError("there is no score to compare. Name runs with test cases, or evaluate them first.")
    return Comparison(rows)


def spreadsheet_text(cell: Any) -> Any:
    """Keep a user's text from being run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _flat(row: Row) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in vars(row).items():
        if name in ("score", "difference"):
            flat |= dict(zip((name, f"{name}_low", f"{name}_high"), value or (None,) * 3, strict=True))
        else:
            flat[name] = value
    return flat


def cases_text(row: Row) -> str:
    return f"{row.cases:,}" + (f" ({row.subjects:,} subjects or stretches)" if row.subjects else "")


def estimate_text(row: Row) -> str:
    return _spelt(row.score, *((100, ".1f", "%") if row.metric == "accuracy" else (1, ".4g", "")))


def difference_text(row: Row) -> str:
    if not row.difference:
        return ""
    spelt = _spelt(row.difference, *((100, "+z.1f", "") if row.metric == "accuracy" else (1, "+z.3g", "")))
    return f"{spelt} vs row {row.against}" + (
        f", {row.paired_cases:,} cases" * (row.paired_cases != row.cases)
    )


def _spelt(estimate: Estimate, scale: float, form: str, unit: str) -> str:
    value, *ends = (format(scale * one, form).replace("-", "−") for one in estimate if one is not None)
    return f"{value}{unit}" + (f" [{', '.join(ends)}]" if ends else "")
