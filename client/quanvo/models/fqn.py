"""The fully quanvolutional network, and the same network with Conv1d."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from quanvo.nn import Quanv1d
from quanvo_circuits.errors import InvalidRequest

Recipe = Literal["robust", "paper"]

_INPUT_GAIN = 2.0  # lifts a standardised series' patterns above shot noise, without saturating the softmax
_FIRST_NORM_GAIN = 2 / 3  # the blocks' outputs add up, and would saturate it


class Geometry(NamedTuple):
    """What decides how an FQN uses up time steps."""

    recipe: Recipe
    depth: int
    embed_kernel: int
    embed_stride: int
    kernel_size: int

    @property
    def dilations(self) -> list[int]:
        return [2**i if self.recipe == "robust" else i + 1 for i in range(self.depth)]

    @property
    def shortest(self) -> int:
        """The fewest steps that leave an output; with padding, that give the last block more than padding."""
        if self.recipe == "robust":
            needed = max(self.dilations, default=0) * (self.kernel_size // 2)
        else:
            needed = sum(self.dilations) * (self.kernel_size - 1)
        return needed * self.embed_stride + 2 - self.embed_kernel % 2

    def deepest(self, length: int) -> int:
        """The most blocks, up to `depth`, that fit a series."""
        return max((d for d in range(self.depth + 1) if self._replace(depth=d).shortest <= length), default=0)

    def check(self, length: int) -> None:
        """Refuse a series that is too short, and say what fits."""
        if length >= self.shortest:
            return
        remedy = f"depth={self.deepest(length)} fits" if length > 1 else "depth=0 and an odd embed_kernel fit"
        narrower = range(1, min(self.embed_stride, length))
        if strides := [s for s in narrower if self._replace(embed_stride=s).shortest <= length]:
            remedy += f", and so does embed_stride={strides[-1]}"
        problem = (
            f"{self.depth} blocks with kernel_size={self.kernel_size} and embed_stride={self.embed_stride} "
            f"need series of at least {self.shortest} steps, got {length}"
        )
        raise InvalidRequest("depth", problem, f"{remedy}.", self.depth)


def zero_past(lengths: Tensor | None, x: Tensor) -> Tensor:
    """`x` of shape (cases, channels, time), with 0 after the end of each series."""
    return x if lengths is None else x.where(_holds_data(lengths, x)[:, None], 0)


def _holds_data(lengths: Tensor, x: Tensor) -> Tensor:
    return torch.arange(x.shape[-1], device=x.device) < lengths[:, None]


def _normalise(norm: nn.Module, x: Tensor, lengths: Tensor | None) -> Tensor:
    """BatchNorm whose statistics leave out the padding."""
    if lengths is None or not norm.training:
        return norm(x)
    valid, steps = _holds_data(lengths, x), x.transpose(1, 2)
    return torch.zeros_like(steps).index_put((valid,), norm(steps[valid])).transpose(1, 2)


class _Block(nn.Module):
    def __init__(self, conv: nn.Module, norm: nn.Module, span: int, residual: bool) -> None:
        super().__init__()
        self.conv, self.norm, self.span, self.residual = conv, norm, span, residual

    def forward(self, x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        if self.residual:
            padded = functional.pad(zero_past(lengths, x), (self.span // 2, self.span - self.span // 2))
            return x + _normalise(self.norm, self.conv(padded), lengths).relu(), lengths
        lengths = None if lengths is None else lengths - self.span
        return _normalise(self.norm, self.conv(x), lengths).relu(), lengths


class FQN(nn.Module):
    """An embedding, `depth` dilated blocks, a projection and the mean over time, all of `Quanv1d`.

    `recipe="paper"` is the published network. `"robust"` also survives sampling: it has BatchNorm after
    every layer, padded residual blocks whose dilation doubles, and a learned scale on the outputs.

    `x` is (cases, in_channels, time), standardised, and the output (cases, num_classes). For series of
    unequal length, pad them at the end with anything and pass `lengths`, of shape (cases,).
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
        self.in_channels = in_channels
        self.geometry = Geometry(recipe, depth, embed_kernel, embed_stride, kernel_size)
        robust, padding = recipe == "robust", (embed_kernel - 1) // 2
        bias = self.layer is not Quanv1d  # the paper's counts of parameters show biases in FCN alone

        def norm(channels: int) -> nn.Module:
            made = nn.BatchNorm1d(channels)
            nn.init.constant_(made.weight, _FIRST_NORM_GAIN if robust else 1)
            return made

        def block(dilation: int) -> _Block:
            conv = self.layer(dim, dim, kernel_size, dilation=dilation, bias=bias)
            return _Block(conv, norm(dim), dilation * (kernel_size - 1), robust)

        self.embedding = self.layer(in_channels + robust, dim, embed_kernel, embed_stride, padding, bias=bias)
        self.embedding_norm = norm(dim) if robust else nn.Identity()
        self.blocks = nn.ModuleList(map(block, self.geometry.dilations))
        self.projection = self.layer(dim, num_classes, 1, bias=bias)
        self.projection_norm = norm(num_classes) if robust else nn.Identity()
        self.log_scale = nn.Parameter(torch.ones(())) if robust else None

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        geometry = self.geometry
        if x.ndim != 3 or x.shape[1] != self.in_channels:
            raise InvalidRequest(
                "x", f"expected shape (cases, {self.in_channels}, time), got {tuple(x.shape)}"
            )
        geometry.check(x.shape[-1] if lengths is None else int(lengths.min()))
        x = zero_past(lengths, x)
        if lengths is not None:
            lengths = (lengths - 2 + geometry.embed_kernel % 2) // geometry.embed_stride + 1
        if geometry.recipe == "robust":
            # The softmax forgets a patch's level, unless the patch holds zeros to compare it with.
            x = functional.pad(_INPUT_GAIN * x, (0, 0, 0, 1))
        x = _normalise(self.embedding_norm, self.embedding(x), lengths)
        for block in self.blocks:
            x, lengths = block(x, lengths)
        x = _normalise(self.projection_norm, self.projection(x), lengths)
        mean = x.mean(-1) if lengths is None else zero_past(lengths, x).sum(-1) / lengths[:, None]
        return mean if self.log_scale is None else self.log_scale.exp() * mean


class FCN(FQN):
    """The same network with `torch.nn.Conv1d` in place of every quantum layer."""

    layer = nn.Conv1d
