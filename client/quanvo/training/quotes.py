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

    Args:
        model: A torch module, which is left as it is; or a run, to count what `evaluate` would send. For
            the folder of your own network, pass `Run.load(folder, model=function)`.
        batch: A module's input, of which only the shape matters; or a run's data, by default its test cases.
        backend: The backend to price the work for. A device that Qiskit knows needs no service or account.
        **options: For a module, `training=True` counts training steps in place of forward passes, `repeats`
            says how many, and `dry_run=True` asks IBM for the price. For a run, `read`, `cases` and `seed`
            are those of `evaluate`.

    Examples:
        >>> import quanvo, torch
        >>> layer, batch = quanvo.nn.Quanv1d(1, 2, kernel_size=4), torch.zeros(10, 1, 8)
        >>> quanvo.quote(layer, batch, quanvo.Backend("aer", shots=100)).total.usage.circuits
        100
    """
    if isinstance(batch, Backend) and backend is None:
        batch, backend = None, batch
    if backend is None:
        raise InvalidRequest("backend", "a quote needs one", "Give Backend('ibm:ibm_fez', shots=1000), say.")
    if isinstance(model, nn.Module):
        return quoting.quote(model, batch, backend, **options)
    return evaluation_work(model, as_backend(backend), options.pop("data", batch), **options).quote
