"""Whole runs from Python, reading the data included. "Classical" is the same call with `model="fcn"`."""

import io
from functools import partial

import numpy as np
import torch
from matplotlib.figure import Figure

import quanvo
from benchmarks.everything.files import series
from benchmarks.everything.measuring import Case
from quanvo.training.reporting.report import write_report

QUIET = {"controls": False, "report": False, "progress": False, "overwrite": True}


def data_file(folder, shape):
    x, y = series(*shape)
    np.savez(folder / "series.npz", x=x, y=y)
    return folder / "series.npz"


def _plot():
    figure = Figure()
    for axes in figure.subplots(1, 2):
        axes.plot([1, 3, 2])
    figure.savefig(io.BytesIO())


def _files(run, folder):
    model = quanvo.TrainedModel.load(run)
    weights, path = model.network.state_dict(), folder / "weights.pt"
    torch.save(weights, path)
    yield Case(
        "saving a model", partial(model.save, folder), "`torch.save`", partial(torch.save, weights, path)
    )
    yield Case(
        "loading a model", partial(quanvo.TrainedModel.load, run), "`torch.load`", partial(torch.load, path)
    )
    yield Case("the report", partial(write_report, run), "one Matplotlib figure", _plot, "the report")


def cases(folder):
    ours, theirs = folder / "fqn", folder / "fcn"
    for shape in (23, 3, 37), (31, 7, 1853):
        data, size = data_file(folder, shape), "×".join(map(str, shape))
        trainings = [
            partial(quanvo.train, data, run, model=run.name, epochs=2, **QUIET) for run in (ours, theirs)
        ]
        for training in trainings:
            training()
        yield Case(f"`train`, 2 epochs on {size}", trainings[0], "classical", trainings[1])
        for call in quanvo.evaluate, quanvo.predict:
            yield Case(
                f"`{call.__name__}` on {size}",
                partial(call, ours, data),
                "classical",
                partial(call, theirs, data),
            )
        fit = partial(quanvo.FQNClassifier(epochs=2).fit, *series(*shape))
        yield Case(f"`FQNClassifier.fit` on {size}", fit, "classical `train`", trainings[1])
        fez = quanvo.Backend("fast:fake_fez", shots="auto", seed=0)
        adapting = partial(quanvo.train, data, folder / "fez", backend=fez, epochs=2, **QUIET)
        yield Case(f"`train` and adapt on Fez, {size}", adapting, "on exact `fast`", trainings[0], "adapting")
    yield Case("`compare`, as Markdown", lambda: str(quanvo.compare(ours, theirs)), "one figure", _plot)
    sweep = partial(quanvo.sweep, ours, shots=[70], strengths=[0.1], repeats=1)
    backends = quanvo.Backend(shots=70), quanvo.Backend(noise={"channel": "depolarizing", "p": 0.1})
    yield Case(
        "`sweep` of two points",
        sweep,
        "`evaluate` at each, and a figure",
        lambda: [_plot(), *(quanvo.evaluate(ours, backend=backend) for backend in backends)],
    )
    yield from _files(ours, folder)
