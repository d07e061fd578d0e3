"""`quanvo.quote`: the cost of a module's batch, or of evaluating a run."""

from typing import Any

from torch import nn

from quanvo import quoting
from quanvo._backend import Backend, as_backend
from quanvo.training.evaluation import evaluation_work
from quanvo.training.results import RunLike
from quanvo_circuits.contract.errors import InvalidRequest


def quote(
    model: nn.Module | RunLike, batch: Any = None, backend: Backend | str | None = None, **options: Any
) -> quoting.RunQuote:
    """Count the circuits, shots and QPU seconds that work would take on `backend`, without running it.

    `quote(module, batch, backend, training=False, repeats=1)` counts forward passes, or training steps.
    Only the batch's shape matters, and the module is left as it is.

    `quote(run, data=None, backend=backend, read=None, cases=None, seed=0)` counts what `evaluate` would
    send. For the folder of your own network, pass `Run.load(folder, model=function)`.
    """
    if isinstance(batch, Backend) and backend is None:
        batch, backend = None, batch
    if backend is None:
        raise InvalidRequest("backend", "a quote needs one", "Give Backend('ibm:ibm_fez', shots=1000), say.")
    if isinstance(model, nn.Module):
        return quoting.quote(model, batch, backend, **options)
    return evaluation_work(model, as_backend(backend), options.pop("data", batch), **options).quote
