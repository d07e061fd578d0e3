"""The figures of reports, sweeps and comparisons. A panel is narrow enough to be read on a phone."""

import io
import itertools
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from quanvo.training.records.metrics import Epoch, Sweep, reference_scores
from quanvo.training.reporting.intervals import Estimate
from quanvo.training.reporting.rows import METRIC_NAMES, Row, one_line

_PANEL_INCHES = 3.9
_MARKS = {
    "exact": ("o", "#1c2430"),
    "simulated": ("s", "#1f77b4"),
    "QPU": ("D", "#d55e00"),
    "control": ("o", "#8a94a3"),
}


def rendered(figure: Figure, kind: str, creator: str = "Quanvo") -> bytes:
    """Render a figure as the bytes of an svg, pdf or png file."""
    figure.savefig(buffer := io.BytesIO(), format=kind, dpi=200, metadata={"Creator": creator})
    return buffer.getvalue()


def _panels(metric: str, count: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(_PANEL_INCHES * count, 3.4), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for panel in panels:
        panel.set_ylabel(METRIC_NAMES[metric])
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        if metric == "accuracy":
            panel.yaxis.set_major_formatter(PercentFormatter(1))
    return figure, panels


def curves_figure(histories: dict[str, list[Epoch]], metric: str, kept_epoch: int) -> Figure:
    """Draw each history in one colour: solid for training and dashed for validation."""
    figure, (panel,) = _panels(metric)
    for index, (name, history) in enumerate(histories.items()):
        for part, style, label in (("train", "-", name), ("validation", "--", "Validation" * (not index))):
            key = f"{part}_{metric}"
            if points := [(epoch["epoch"], epoch.get(key)) for epoch in history if key in epoch]:
                marker, weight = "o" if len(points) == 1 else "", 1 if index else 1.8
                panel.plot(
                    *zip(*points, strict=True),
                    style + marker,
                    color=f"C{index}",
                    lw=weight,
                    label=label,
                    zorder=9 - index,
                )
    if kept_epoch < len(next(iter(histories.values()))):
        panel.axvline(kept_epoch, color="gray", linestyle=":", label="Kept epoch")
    panel.set_xlabel("Epoch")
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    panel.legend(frameon=False, fontsize=9)
    return figure


def comparison_figure(rows: Sequence[Row]) -> Figure:
    """Draw a line for each row: its score on the left, and its paired difference on the right."""
    numbered = {
        metric: [(n, row) for n, row in enumerate(rows, 1) if row.metric == metric] for metric in METRIC_NAMES
    }
    groups = {metric: group for metric, group in numbered.items() if group}
    heights, paired = (
        [0.42 * len(group) + 0.7 for group in groups.values()],
        any(row.difference for row in rows),
    )
    figure = Figure(figsize=(6.4 + 2.6 * paired, sum(heights)), layout="constrained")
    grid = figure.subplots(len(groups), 1 + paired, squeeze=False, sharey="row", height_ratios=heights)
    several = len({row.run for row in rows}) > 1
    for panels, (metric, group) in zip(grid, groups.items(), strict=True):
        labels = [_label(number, row, several) for number, row in group]
        panels[0].set_yticks(range(len(group)), labels, parse_math=False, fontsize=9)
        panels[0].set(ylim=(len(group) - 0.5, -0.5), xlabel=f"{METRIC_NAMES[metric]}, with 95% interval")
        for place, (_, row) in enumerate(group):
            _draw(panels[0], place, row, row.score)
            if row.difference:
                _draw(panels[1], place, row, row.difference)
                beside = {"transform": panels[1].get_yaxis_transform(), "va": "center", "color": "gray"}
                panels[1].text(1.02, place, f"vs {row.against}", fontsize=8, **beside)
        if paired:
            panels[1].axvline(0, color="gray", linewidth=0.8)
            panels[1].set_xlabel("Paired difference" + ", in points" * (metric == "accuracy"))
        for panel, unit in zip(panels, ("%", ""), strict=False):
            panel.spines[["top", "right", "left"]].set_visible(False)
            panel.tick_params(axis="y", length=0)
            panel.grid(alpha=0.25)
            panel.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            if metric == "accuracy":
                panel.xaxis.set_major_formatter(FuncFormatter(lambda x, _, unit=unit: f"{100 * x:zg}{unit}"))
    return figure


def _label(number: int, row: Row, with_run: bool) -> str:
    names = [row.run * with_run, row.model, row.backend * (row.kind != "control"), row.data]
    cost = f" ({row.qpu_seconds:,.1f} s)" if row.qpu_seconds else ""
    return textwrap.fill(one_line(f"{number}. {', '.join(filter(None, names))}{cost}"), 48, max_lines=2)


def _draw(panel: Axes, place: int, row: Row, estimate: Estimate) -> None:
    marker, colour = _MARKS[row.kind]
    if estimate.low is not None and estimate.high is not None:
        panel.plot([estimate.low, estimate.high], [place, place], color=colour)
    panel.plot(estimate.value, place, marker, color=colour)


def sweep_figure(sweep: Sweep) -> Figure:
    """Draw a panel for shots and one for noise, as far as the sweep has them. A band spans the repeats."""
    lines = {
        varied: list(points) for varied, points in itertools.groupby(sweep["points"], lambda p: p["varied"])
    }
    axes = list(dict.fromkeys(varied == "shots" for varied in lines))
    figure, panels = _panels(sweep["metric"], len(axes))
    for varied, points in lines.items():
        panel, x = panels[axes.index(varied == "shots")], [point["value"] for point in points]
        panel.plot(x, [point["mean"] for point in points], "o-", label=varied.replace("_", " "))
        low, high = ([edge(point["values"]) for point in points] for edge in (min, max))
        panel.fill_between(x, low, high, alpha=0.2)
    for panel, of_shots in zip(panels, axes, strict=True):
        for (label, score), style in zip(reference_scores(sweep).items(), (":", "--"), strict=False):
            panel.axhline(score, color="gray", linestyle=style, label=label)
        panel.set(xlabel="Shots" if of_shots else "Noise strength", xscale="log" if of_shots else "linear")
        panel.legend(frameon=False, fontsize=9)
    return figure
