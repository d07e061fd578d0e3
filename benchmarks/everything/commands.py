"""The command line, from start to exit, beside a new interpreter that only imports what the work needs."""

import subprocess
from functools import partial

import quanvo
from benchmarks.everything.measuring import Case, Command
from benchmarks.everything.runs import QUIET, data_file
from benchmarks.service_overhead import bare_echo
from harness.services import RunningService

TORCH = "`import torch`", Command("-c", "import torch")
CLIENT = "`import typer, urllib3`", Command("-c", "import typer, urllib3")


def _serve(folder):
    with RunningService(folder) as service:
        service.call("GET", "/readyz")


def _echo():
    with bare_echo() as pool:
        pool.urlopen("POST", "/")


def cases(folder):
    command = partial(Command, "-m", "quanvo", stderr=subprocess.DEVNULL)
    data, run = data_file(folder, (23, 3, 37)), folder / "run"
    quanvo.train(data, run, epochs=2, **QUIET)
    training = command("train", data, "--out", run, "--epochs", 2, "--overwrite")
    floor = Command("-c", "import matplotlib.figure, torch; torch.optim.Adam([torch.ones(1)])")
    yield Case("`train`, 2 epochs, controls and report", training, "torch, Adam and Matplotlib", floor)
    yield Case("`evaluate`", command("evaluate", run), *TORCH, "the report")
    yield Case("`predict`", command("predict", run, data), *TORCH)
    yield Case(
        "`quote` on `ibm:fake_fez`",
        command("quote", run, "--backend", "ibm:fake_fez", "--shots", 700),
        *TORCH,
    )
    yield Case(
        "`serve`, until it answers, and stop",
        partial(_serve, folder),
        "a FastAPI echo",
        _echo,
        "five processes",
    )
    with RunningService(folder) as service:
        for name in "jobs", "backends":
            yield Case(
                f"`{name}`",
                command(name, "--url", service.url),
                *CLIENT,
                "the client's imports",
                least_rounds=5,
            )
