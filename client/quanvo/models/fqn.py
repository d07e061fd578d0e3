"""The fully quanvolutional network, and the same network with Conv1d."""

from typing import Literal

import torch
from torch import Tensor, nn

from quanvo.nn import Quanv1d
from quanvo_circuits.errors import InvalidRequest

Recipe = Literal["robust", "paper"]


def shortest_series(depth: int, embed_kernel: int, embed_stride: int, kernel_size: int) -> int:
    """The fewest time steps that leave the network one output."""
    lost_in_blocks = (kernel_size - 1) * depth * (depth + 1) // 2
    return lost_in_blocks * embed_stride + 2 - embed_kernel % 2


def check_series_length(
    length: int, depth: int, embed_kernel: int, embed_stride: int, kernel_size: int
) -> None:
    """Refuse a series that the network would use up, and say what fits."""
    needed = shortest_series(depth, embed_kernel, embed_stride, kernel_size)
    if length >= needed:
        return
    fitting = [
        d for d in range(depth) if shortest_series(d, embed_kernel, embed_stride, kernel_size) <= length
    ]
    remedy = f"depth={fitting[-1]} fits" if fitting else "depth=0 with an odd embed_kernel fits"
    strides = [
        s for s in range(1, embed_stride) if shortest_series(depth, embed_kernel, s, kernel_size) <= length
    ]
    if strides:
        remedy += f", and so does embed_stride={strides[-1]}"
    problem = (
        f"depth={depth} with kernel_size={kernel_size} and embed_stride={embed_stride} "
        f"needs series of at least {needed} steps, got {length}"
    )
    raise InvalidRequest("depth", problem, f"{remedy}.", depth)


def _within(lengths: Tensor, x: Tensor) -> Tensor:
    """Which steps of `x` hold data: shape (cases, 1, time)."""
    return torch.arange(x.shape[-1], device=x.device) < lengths[:, None, None]


def _normalise(norm: nn.Module, x: Tensor, lengths: Tensor | None) -> Tensor:
    """BatchNorm whose statistics leave out the padding."""
    if lengths is None or not norm.training:
        return norm(x)
    valid = _within(lengths, x)[:, 0]
    steps = x.transpose(1, 2)
    return torch.zeros_like(steps).index_put((valid,), norm(steps[valid])).transpose(1, 2)


class FQN(nn.Module):
    """An embedding, `depth` dilated blocks, a projection and the mean over time, all of `Quanv1d`.

    `recipe="paper"` is the published network. `"robust"` also survives sampling; see docs/training.md.

    Shapes: `x` is (cases, in_channels, time) and the output (cases, num_classes). For series of unequal
    length, pad them at the end with anything and pass `lengths`, of shape (cases,).
    """

    layer: type[nn.Module] = Quanv1d

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        dim: int = 16,
        depth: int = 4,
        embed_kernel: int = 9,
        embed_stride: int = 1,
        kernel_size: int = 3,
        recipe: Recipe = "robust",
    ) -> None:
        super().__init__()
        if recipe not in ("robust", "paper"):
            raise InvalidRequest("recipe", f"expected 'robust' or 'paper', got {recipe!r}")
        if depth < 0:
            raise InvalidRequest("depth", f"expected 0 or more blocks, got {depth}")
        self.recipe = recipe
        self._geometry = depth, embed_kernel, embed_stride, kernel_size
        self.shortest = shortest_series(*self._geometry)
        bias = self.layer is not Quanv1d  # the paper's counts of parameters show biases in FCN alone
        robust, padding = recipe == "robust", (embed_kernel - 1) // 2
        self.embedding = self.layer(in_channels, dim, embed_kernel, embed_stride, padding, bias=bias)
        self.embedding_norm = nn.BatchNorm1d(dim) if robust else nn.Identity()
        self.blocks = nn.ModuleList(
            self.layer(dim, dim, kernel_size, dilation=i, bias=bias) for i in range(1, depth + 1)
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(dim) for _ in range(depth))
        self.projection = self.layer(dim, num_classes, 1, bias=bias or robust)
        self.scale = nn.Parameter(torch.tensor(5.0)) if robust else 1.0

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        check_series_length(x.shape[-1] if lengths is None else int(lengths.min()), *self._geometry)
        _, embed_kernel, embed_stride, kernel_size = self._geometry
        if lengths is not None:
            x = x.where(_within(lengths, x), 0)
            lengths = (lengths - 2 + embed_kernel % 2) // embed_stride + 1
        x = _normalise(self.embedding_norm, self.embedding(x), lengths)
        for dilation, (block, norm) in enumerate(zip(self.blocks, self.norms, strict=True), start=1):
            if lengths is not None:
                lengths = lengths - dilation * (kernel_size - 1)
            x = _normalise(norm, block(x), lengths).relu()
        x = self.projection(x)
        if lengths is None:
            return self.scale * x.mean(-1)
        return self.scale * x.where(_within(lengths, x), 0).sum(-1) / lengths[:, None]


class FCN(FQN):
    """The same network with `torch.nn.Conv1d` in place of every quantum layer."""

    layer = nn.Conv1d
