"""Batches (cases, channels, time) of series that end at their own `lengths`, or all at the batch's end."""

import torch
from torch import Tensor, nn


def zero_past(lengths: Tensor | None, x: Tensor) -> Tensor:
    return x if lengths is None else x.where(_holds_data(lengths, x)[:, None], 0)


def normalise(norm: nn.Module, x: Tensor, lengths: Tensor | None) -> Tensor:
    """BatchNorm whose statistics leave out the padding."""
    if lengths is None or not norm.training:
        return norm(x)
    valid, steps = _holds_data(lengths, x), x.transpose(1, 2)
    return torch.zeros_like(steps).index_put((valid,), norm(steps[valid])).transpose(1, 2)


def mean_over_time(x: Tensor, lengths: Tensor | None) -> Tensor:
    return x.mean(-1) if lengths is None else zero_past(lengths, x).sum(-1) / lengths[:, None]


def _holds_data(lengths: Tensor, x: Tensor) -> Tensor:
    return torch.arange(x.shape[-1], device=x.device) < lengths[:, None]
