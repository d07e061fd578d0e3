"""A run as one HTML file that needs nothing else."""

import base64
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from quanvo.training.fitting.model import TrainedModel
from quanvo.training.records.evaluations import backend_label, saved_evaluations, writing_results
from quanvo.training.records.files import RunError, read_json, write_atomically
from quanvo.training.records.folder import RunRecord, is_seed_folder, read_sweep, seed_folders
from quanvo.training.records.metrics import Metrics, Sweep, reference_scores, score_text
from quanvo.training.reporting import comparison
from quanvo.training.reporting.circuits import drawings
from quanvo.training.reporting.rows import Row, control_title, rows_of
from quanvo_circuits.contract.errors import QuanvoError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CLASSES_IN_A_MATRIX = 12
_MISTAKES_NAMED = 3
_GENERATOR = '<meta name="generator" content="Quanvo">'


class _ClassResult(NamedTuple):
    name: str
    cases: int
    right: int
    taken_for: list[tuple[str, int]]  # the commonest mistakes


def write_report(folder: Path, model: TrainedModel | None = None) -> None:
    """Write report.html from the folder's other files, and for one of several seeds their joint page too."""
    record = RunRecord.read(folder)
    if record is None:
        raise RunError(f"{folder} holds no run.json")
    with writing_results(folder):
        details = _details(folder, record, model or TrainedModel.load(folder))
        _write(folder, "report.html", record=record, **_comparison([folder]), **details)
    joint = folder.parent / "report.html"
    if is_seed_folder(folder) and (seeds := seed_folders(folder.parent)):
        with writing_results(folder.parent):
            if not joint.exists() or _GENERATOR.encode() in joint.read_bytes():
                _write(folder.parent, "seeds.html", record=record, seeds=seeds, **_comparison(seeds))


def renew_report(folder: Path, model: TrainedModel) -> None:
    """Bring the report up to date, if the run has one. A failure must not cost the caller its result."""
    try:
        if (folder / "report.html").exists():
            write_report(folder, model)
    except QuanvoError as error:
        warnings.warn(f"The report was not renewed: {error}", stacklevel=3)


def _write(folder: Path, template: str, **values: Any) -> None:
    import jinja2

    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "templates"), autoescape=True)
    environment.globals.update(backend_label=backend_label, score_text=score_text, text=comparison)
    page = environment.get_template(template).render(**values)
    write_atomically(folder / "report.html", page.encode(errors="replace"))


def _comparison(folders: list[Path]) -> dict[str, Any]:
    rows = rows_of(folders)
    return {"rows": rows, "table_notes": comparison.Comparison(rows).notes(), "scale": rows and _scale(rows)}


def _scale(rows: list[Row]) -> tuple[float, float]:
    """Find where the bars of the intervals begin, and how much they span."""
    ends = [end for row in rows for end in row.score if end is not None]
    return min(ends), max(ends) - min(ends) or 1


def _details(folder: Path, record: RunRecord, model: TrainedModel) -> dict[str, Any]:
    from quanvo.training.reporting.plots import curves_figure
    from quanvo.training.reporting.transpiled import for_report

    metrics, sweep = cast(Metrics, read_json(folder / "metrics.json")), read_sweep(folder)
    own: Metrics = {**metrics, "history": metrics["history"] or metrics.get("measured_history", [])}
    trained = {"Model": own} | {
        control_title(name, record): control
        for name, control in metrics["controls"].items()
        if "history" in control
    }
    histories = {title: one["history"] for title, one in trained.items() if one["history"]}
    kept = metrics.get("kept_epoch") or len(own["history"])
    curves = ("loss", "accuracy") if model.classes else ("loss",)
    evaluations = saved_evaluations(folder, TrainedModel.digest(folder))
    return {
        "metrics": metrics,
        "trained": trained,
        "kept_epoch": kept,
        "curves": {name: _image(curves_figure(histories, name, kept)) for name in curves if histories},
        "by_class": _by_class(metrics) if len(model.classes) > _MOST_CLASSES_IN_A_MATRIX else None,
        "sweep": sweep,
        "sweep_references": sweep and reference_scores(sweep),
        "sweep_images": sweep and _sweep_images(sweep),
        "paid": [one for one in evaluations if one.outputs],
        "circuits": drawings(model.network),
        "transpiled": for_report(model, [metrics["backend"], *(one.backend for one in evaluations)]),
    }


def _image(figure: "Figure") -> str:
    from quanvo.training.reporting.plots import rendered

    return "data:image/svg+xml;base64," + base64.b64encode(rendered(figure, "svg")).decode()


def _sweep_images(sweep: Sweep) -> list[str]:
    """Draw each panel alone, so that a narrow screen can put one below the other."""
    from quanvo.training.reporting.plots import sweep_figure

    parts = (
        [p for p in sweep["points"] if (p["varied"] == "shots") == of_shots] for of_shots in (True, False)
    )
    return [_image(sweep_figure({**sweep, "points": points})) for points in parts if points]


def _by_class(metrics: Metrics) -> list[_ClassResult]:
    names, results = metrics["classes"], []
    for own, counts in enumerate(metrics["test_confusion"] or ()):
        others = [other for other in np.argsort(counts)[::-1] if other != own and counts[other]]
        mistakes = [(names[other], counts[other]) for other in others[:_MISTAKES_NAMED]]
        results.append(_ClassResult(names[own], sum(counts), counts[own], mistakes))
    return results
