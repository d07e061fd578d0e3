"""The fixed part of the narrow network: smoothed values and differences of a series or image."""

import math
import operator
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from quanvo.models.lengths import zero_past
from quanvo.nn.narrow import PATCH_LENGTH
from quanvo.nn.torch_internals import constant_when_compiling
from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array

# The order of the difference along each axis: the value, the slope and the curvature.
_ORDERS = {1: ((0,), (1,), (2,)), 2: ((0, 0), (1, 0), (0, 1))}
_REACH = {1: 0.6, 2: 0.3}  # the share of an axis that the coarsest patch spans
_RING = [place for place in product((-1, 0, 1), repeat=2) if any(place)]
_MOST_SINGLE_PRECISION_TERMS = 2**16  # longer running sums would round the finest differences away
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly, however many there are


class Layout(NamedTuple):
    """Where the first layer looks. Along each axis there are `bins` stretches of `patches` patches."""

    channels: int
    groups: int
    bins: int
    patches: int


class _Stencil(NamedTuple):
    """Each value of a view as a weighted sum of running sums, in the terms of `embedding_bag`."""

    terms: Array
    starts: Array
    weights: Array


class Views(nn.Module):
    """Samples the input for every patch of the first layer, and learns nothing.

    Each group has its own scale, from single steps to most of the input. It sees the input averaged over
    that scale, or a difference of such averages. Places and coarse scales are shares of a case's own length,
    so cases of any length give the same shape: (batch, groups × 8 × places).
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        if lengths is None:
            return self._sampled(x).T
        x, lengths = zero_past(lengths, x), lengths.cpu()
        alike = [self._sampled(x[lengths == length, :, :length]) for length in lengths.unique().tolist()]
        return torch.cat(alike, 1)[:, lengths.argsort(stable=True).argsort()].T

    def _sampled(self, x: Tensor) -> Tensor:
        # With running sums, an average over any width takes two terms along each axis.
        least = torch.float64 if x.shape[2:].numel() > _MOST_SINGLE_PRECISION_TERMS else torch.float32
        sums = functional.pad(x.to(torch.promote_types(x.dtype, least)), (1, 0) * (x.ndim - 2))
        for axis in range(2, x.ndim):
            sums = sums.cumsum(axis)
        size = map(operator.index, x.shape[2:])  # so that torch.compile treats each size on its own
        terms, starts, weights = (part.to(x.device) for part in _stencil_tensors(*self.layout, *size))
        table, weights = sums.flatten(1).T.contiguous(), weights.to(sums.dtype)
        return functional.embedding_bag(terms, table, starts, mode="sum", per_sample_weights=weights).to(
            x.dtype
        )

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.layout._asdict().items())


@constant_when_compiling
def _stencil_tensors(channels: int, groups: int, bins: int, patches: int, *size: int) -> tuple[Tensor, ...]:
    """Wrap the stencil anew for each call. A cached tensor could be one of the fakes that export makes."""
    return tuple(map(torch.from_numpy, _stencil(Layout(channels, groups, bins, patches), size)))


@cached
def _stencil(layout: Layout, size: tuple[int, ...]) -> _Stencil:
    groups, orders = np.arange(layout.groups), _ORDERS[len(size)]
    scales = -(-layout.groups // len(orders))
    coarseness = groups // len(orders) / max(1, scales - 1)
    channels, offsets = _taps(layout, len(size))
    # Both arrays grow to (groups, 8, bins and patches and terms of each axis).
    terms: Array = channels
    weights: Array = np.ones(channels.shape)
    for axis, length in enumerate(size):
        order = np.array([orders[group % len(orders)][axis] for group in groups])
        spacing = max(1, length * _REACH[len(size)] / (7 if len(size) == 1 else 2)) ** coarseness
        along, factors = _along_axis(layout, length, order, spacing, offsets[..., axis])
        spread = (*along.shape[:2], *(1,) * (3 * axis), *along.shape[2:])
        terms = terms[..., None, None, None] * (length + 1) + along.reshape(spread)
        weights = weights[..., None, None, None] * factors.reshape(spread)
    by_kind = [0, 1, *(2 + kind + 3 * axis for kind in range(3) for axis in range(len(size)))]
    terms, weights = (array.transpose(by_kind).reshape(-1, 4 ** len(size)) for array in (terms, weights))
    used = weights != 0
    counts = used.sum(1)
    return _Stencil(terms[used].astype(np.int32), (counts.cumsum() - counts).astype(np.int32), weights[used])


def _taps(layout: Layout, axes: int) -> tuple[Array, Array]:
    """Give each of a group's eight values its channel (groups, 8) and its offset (groups, 8, axes).

    The groups take turns at reading one, two, four or eight channels, and go round all of them.
    """
    counts = [count for count in (1, 2, 4, 8) if count <= layout.channels]
    slots, channels, offsets, first = np.arange(PATCH_LENGTH), [], [], 0
    for group in range(layout.groups):
        count = counts[group % len(counts)]
        steps = PATCH_LENGTH // count
        # One more after each round, or a channel could always meet the same kind of view.
        channels.append((first + first // layout.channels + slots // steps) % layout.channels)
        offsets.append((slots % steps - (steps - 1) / 2)[:, None] if axes == 1 else _RING)
        first += count
    return np.array(channels), np.array(offsets)


def _along_axis(layout: Layout, length: int, order: Array, spacing: Array, offsets: Array) -> list[Array]:
    """List the running sums that make each value, and their weights: both (groups, 8, bins, patches, 4)."""
    places, order = layout.bins * layout.patches, np.minimum(order, length - 1)
    width = np.clip(spacing.round(), 1, length // (order + 1)).astype(int)
    margin = np.minimum(spacing * abs(offsets).max(1), length / 2) / 2
    stagger = np.arange(layout.groups) * _GOLDEN % 1  # so that the groups cover each other's gaps
    centres = (
        margin[:, None] + (np.arange(places) + stagger[:, None]) * (length - 2 * margin[:, None]) / places
    )
    span = ((order + 1) * width)[:, None, None]
    first = np.floor(centres[:, None] + (offsets * spacing[:, None])[..., None] - span / 2 + 0.5)
    first = first.astype(int).clip(0, length - span).reshape(*offsets.shape, layout.bins, layout.patches, 1)
    signs = np.array([[-1, 1, 0, 0], [1, -2, 1, 0], [-1, 3, -3, 1]])[order]
    by_group = np.s_[:, None, None, None]
    terms = first + (np.arange(4) * width[:, None])[by_group]
    return list(np.broadcast_arrays(terms, (signs / width[:, None])[by_group]))
