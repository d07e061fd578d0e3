"""A user's own network. A run's folder holds its weights, and never its code."""

import contextlib
import copy
import hashlib
import inspect
import pkgutil
import runpy
import threading
from collections.abc import Callable, Iterator

import torch
from torch import nn

from quanvo.nn import set_backend
from quanvo.training.records.preparation import Preparation
from quanvo_circuits.contract.errors import InvalidRequest, shown

Builder = Callable[..., nn.Module]
_SIGNATURE = "Give a function that takes no arguments, or (channels, outputs), and returns a torch.nn.Module."
_global_generator = threading.RLock()


def as_builder(model: object) -> Builder | None:
    """Accept a function, a module, or "file.py:function" or "package.module:function". None for a name."""
    if isinstance(model, nn.Module):
        return lambda: model
    if not (isinstance(model, str) and ":" in model):
        return model if callable(model) else None
    place, _, name = model.rpartition(":")
    try:
        return as_builder(
            runpy.run_path(place)[name] if place.endswith(".py") else pkgutil.resolve_name(model)
        )
    except (OSError, ImportError, KeyError, AttributeError, ValueError) as error:
        raise InvalidRequest("model", f"cannot load {shown(model)}: {error!r}", _SIGNATURE) from error


@contextlib.contextmanager
def seeded_globally(seed: int) -> Iterator[None]:
    """Lend torch's global generator to one thread at a time, since a user's code may draw from it any way."""
    with _global_generator, torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def build_own(build: Builder, preparation: Preparation, seed: int) -> nn.Module:
    parameters = inspect.signature(build).parameters.values()
    required = sum(
        p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters
    )
    if required not in (0, 2):
        raise InvalidRequest("model", f"this function needs {required} arguments", _SIGNATURE)
    channels = len(preparation.mean)
    with seeded_globally(seed):
        network = build(channels, len(preparation.classes) or 1) if required else build()
        if not isinstance(network, nn.Module):
            raise InvalidRequest("model", f"this function returns {type(network).__name__}", _SIGNATURE)
        # A copy, so that no run trains the user's object, and without any backend of its own.
        network = set_backend(copy.deepcopy(network), None).float().eval()
        if any(map(nn.parameter.is_lazy, network.parameters())):
            with torch.no_grad():
                network(torch.zeros(2, channels, *preparation.size or (256,)))
    if not list(network.parameters()):
        raise InvalidRequest("model", "this module has no weight to train")
    return network


def structure_digest(network: nn.Module) -> str:
    """Digest the layers and their sizes, which tell one network from another as far as a program can."""
    shapes = [(name, tuple(tensor.shape)) for name, tensor in network.state_dict().items()]
    return hashlib.sha256(f"{network!r}{shapes}".encode()).hexdigest()[:12]


def takes_lengths(network: nn.Module) -> bool:
    return "lengths" in inspect.signature(network.forward).parameters
