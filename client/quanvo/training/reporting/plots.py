"""The report's figures, as PNG files' bytes."""

import io
import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

_METRIC_NAMES = {"loss": "Loss", "accuracy": "Accuracy", "rmse": "RMSE"}


def _panels(metrics: list[str]) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(4.6 * len(metrics), 3.2), layout="constrained")
    panels = list(figure.subplots(1, len(metrics), squeeze=False)[0])
    for panel, metric in zip(panels, metrics, strict=True):
        panel.set_ylabel(_METRIC_NAMES.get(metric, metric))
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        if metric == "accuracy":
            panel.yaxis.set_major_formatter(PercentFormatter(1))
    return figure, panels


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150)
    return buffer.getvalue()


def curves_plot(histories: dict[str, list[dict[str, Any]]], metrics: list[str]) -> bytes:
    """One colour for each history: solid for training and dashed for validation."""
    figure, panels = _panels(metrics)
    for panel, metric in zip(panels, metrics, strict=True):
        for index, (name, history) in enumerate(histories.items()):
            for part, style, label in (("train", "-", name), ("validation", "--", f"{name}, validation")):
                key = f"{part}_{metric}"
                if points := [(epoch["epoch"], epoch[key]) for epoch in history if key in epoch]:
                    marker, weight = "o" if len(points) == 1 else "", 1 if index else 1.8
                    panel.plot(
                        *np.transpose(points), style + marker, color=f"C{index}", lw=weight, label=label
                    )
        panel.set_xlabel("Epoch")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[0].legend(frameon=False, fontsize="small")
    return _png(figure)


def confusion_plot(confusion: list[list[int]]) -> bytes:
    """For more classes than a table can show."""
    figure = Figure(figsize=(5.5, 4.6), layout="constrained")
    panel = figure.subplots()
    figure.colorbar(panel.imshow(confusion, cmap="Blues"), label="Cases")
    panel.set(xlabel="Predicted class number", ylabel="True class number")
    return _png(figure)


def sweep_plot(sweep: dict[str, Any]) -> bytes:
    """A panel for shots and one for noise. A band spans the repeats."""
    lines = {
        varied: list(points) for varied, points in itertools.groupby(sweep["points"], lambda p: p["varied"])
    }
    axes = list(dict.fromkeys(varied == "shots" for varied in lines))
    figure, panels = _panels([sweep["metric"]] * len(axes))
    for varied, points in lines.items():
        panel, x = panels[axes.index(varied == "shots")], [point["value"] for point in points]
        panel.plot(x, [point["mean"] for point in points], "o-", label=varied.replace("_", " "))
        low, high = ([edge(point["values"]) for point in points] for edge in (min, max))
        panel.fill_between(x, low, high, alpha=0.2)
    for panel, of_shots in zip(panels, axes, strict=True):
        panel.axhline(sweep["exact"], color="gray", linestyle=":", label="no sampling or added noise")
        panel.set(xlabel="Shots" if of_shots else "Noise strength", xscale="log" if of_shots else "linear")
        panel.legend(frameon=False, fontsize="small")
    return _png(figure)
