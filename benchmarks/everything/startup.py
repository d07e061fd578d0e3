"""Each row is a new interpreter, from start to exit. Memory is the whole process's."""

import os
import shutil

import quanvo_circuits
from benchmarks.everything.measuring import Case, Command

STEP = "import torch; {}(torch.randn(2, 3, 9, 9, requires_grad=True)).sum().backward()"
QUANTUM = "import quanvo; " + STEP.format("quanvo.nn.Quanv2d(3, 5, 2)")
CLASSICAL = STEP.format("torch.nn.Conv2d(3, 5, 2)")
JOB = """
import numpy as np, quanvo
weights = dict.fromkeys(["theta", "phi", "lam"], np.ones((1, 3, 5)))
quanvo.Backend({}).run({{"kind": "quanv1d", "out_channels": 5, **weights}}, np.ones((37, 21)))
"""
TRANSPILE = """
import qiskit, qiskit_aer, qiskit_ibm_runtime.fake_provider as fake
from quanvo_circuits.drawing import encoding_circuit
qiskit.transpile(encoding_circuit(5), fake.FakeFez())
"""


def _without_a_cache(folder):
    """An empty cache folder, and a package beside whose kernels nothing can be written."""
    package = shutil.copytree(quanvo_circuits.__path__[0], folder / "quanvo_circuits")
    for kernels in (package / "simulators" / "fast").glob("*/__init__.py"):
        shutil.rmtree(kernels.with_name("__pycache__"), ignore_errors=True)
        kernels.with_name("__pycache__").touch()  # unlike a mode, this stops root too
    path = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    return os.environ | {"PYTHONPATH": path, "XDG_CACHE_HOME": str(folder), "NUMBA_CACHE_DIR": ""}


def cases(folder):
    def python(code, **options):
        return Command("-c", code, **options)

    yield Case(
        "`quanvo --help`",
        Command("-m", "quanvo", "--help"),
        "`import typer`",
        python("import typer"),
        limit=5,
        least_rounds=5,
    )
    yield Case(
        "`import quanvo.nn`",
        python("import quanvo.nn"),
        "`import torch`",
        python("import torch"),
        limit=1.3,
        least_rounds=9,  # the limit is within one run's spread
    )
    layer, classical = python(QUANTUM, env=_without_a_cache(folder)), python(CLASSICAL)
    yield Case("a layer's first step, empty cache", layer, "with `Conv2d`", classical, "compiling")
    yield Case("a layer's first step, cached outside a read-only package", layer, "with `Conv2d`", classical)
    yield Case(
        "the first job on `aer`",
        python(JOB.format("'aer'")),
        "`import qiskit_aer`",
        python("import qiskit_aer"),
    )
    packed = python(JOB.format("'fast:fake_fez', shots=700"))
    packed()  # compiles the kernels
    yield Case(
        "the first packed job on `fast:fake_fez`", packed, "one `transpile` for Fez", python(TRANSPILE)
    )
