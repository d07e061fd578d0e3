"""The fully quanvolutional network, and the same network with Conv1d."""

from functools import partial
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from quanvo.models.lengths import mean_over_time, normalise, zero_past
from quanvo.nn import Quanv1d
from quanvo_circuits.contract.errors import InvalidRequest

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


def view_rows(channels: int) -> int:
    """The channels that each of several groups sees: a lone channel twice, and one of zeros."""
    return max(channels, 2) + 1


def _with_zeros(x: Tensor) -> Tensor:
    """The softmax forgets a patch's level, unless the patch has a channel of zeros to compare it with."""
    return functional.pad(x, (0, 0, 0, 1))


class _Views(nn.Module):
    """The series and its slope for each pair of groups, with a learned gain and level for each channel.

    A filter cannot weigh a patch's values, so without gains every pair would measure the same moments.
    """

    def __init__(self, channels: int, groups: int, lag: int) -> None:
        super().__init__()
        self.lag, self.slope_norm = lag, nn.BatchNorm1d(channels, affine=False)
        shape = groups // 2, 2, view_rows(channels) - 1, 1
        self.gain, self.level = nn.Parameter(torch.randn(shape)), nn.Parameter(torch.zeros(shape))

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        earlier = functional.pad(x, (self.lag, 0), "replicate")[..., : x.shape[-1]]
        both = torch.stack([x, normalise(self.slope_norm, x - earlier, lengths)], 1)
        both = _with_zeros(both.expand(-1, -1, self.gain.shape[2], -1))
        level, gain = (_INPUT_GAIN * _with_zeros(weights) for weights in (self.level, self.gain))
        return zero_past(lengths, torch.addcmul(level, gain, both[:, None]).flatten(1, 3))


class _Block(nn.Module):
    def __init__(self, conv: nn.Module, norm: nn.Module, span: int, residual: bool) -> None:
        super().__init__()
        self.conv, self.norm, self.span, self.residual = conv, norm, span, residual

    def forward(self, x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        if self.residual:
            padded = functional.pad(zero_past(lengths, x), (self.span // 2, self.span - self.span // 2))
            return x + normalise(self.norm, self.conv(padded), lengths).relu(), lengths
        lengths = None if lengths is None else lengths - self.span
        return normalise(self.norm, self.conv(x), lengths).relu(), lengths


class FQN(nn.Module):
    """The fully quanvolutional network for series: an embedding, dilated blocks, a projection and a mean.

    Every layer is a `Quanv1d`. It maps standardised series (cases, in_channels, time) to (cases,
    num_classes). For series of unequal length, pad them at the end with anything and also pass `lengths`, of
    shape (cases,). On a QPU, `NarrowFQN` is far cheaper.

    Args:
        in_channels: The channels of the input.
        num_classes: The outputs; 1 for regression.
        dim: The channels of each block.
        depth: The number of blocks.
        embed_kernel: The kernel size of the first layer.
        embed_stride: The stride of the first layer.
        kernel_size: The kernel size of the blocks.
        recipe: "paper" is the published network. "robust" also survives sampling: it has BatchNorm after
            every layer, padded residual blocks whose dilation doubles, and a learned scale on the outputs.
        groups: How many narrower circuits each layer runs. They pass on more and clearer signals.

    Examples:
        >>> import quanvo, torch
        >>> quanvo.models.FQN(1, 3, dim=4, depth=1)(torch.randn(2, 1, 40)).shape
        torch.Size([2, 3])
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
        groups: int = 1,
    ) -> None:
        super().__init__()
        robust, padding = recipe == "robust", (embed_kernel - 1) // 2
        if recipe not in ("robust", "paper"):
            raise InvalidRequest("recipe", f"expected 'robust' or 'paper', got {recipe!r}")
        if depth < 0:
            raise InvalidRequest("depth", f"expected 0 or more blocks, got {depth}")
        if groups != 1 and (groups < 1 or groups % 2 or dim % groups or not robust):
            expected = f"1, or an even divisor of dim={dim}" if robust else "1 in the paper's recipe"
            raise InvalidRequest("groups", f"expected {expected}, got {groups}")
        self.in_channels, self.groups = in_channels, groups
        self.geometry = Geometry(recipe, depth, embed_kernel, embed_stride, kernel_size)
        # The paper's counts of parameters show biases in FCN alone.
        layer = partial(self.layer, groups=groups, bias=self.layer is not Quanv1d)

        def norm(channels: int) -> nn.Module:
            made = nn.BatchNorm1d(channels)
            nn.init.constant_(made.weight, _FIRST_NORM_GAIN if robust else 1)
            return made

        def block(dilation: int) -> _Block:
            conv = layer(dim, dim, kernel_size, dilation=dilation)
            return _Block(conv, norm(dim), dilation * (kernel_size - 1), robust)

        self.views = _Views(in_channels, groups, max(1, embed_stride // 2)) if groups > 1 else None
        rows = groups * view_rows(in_channels) if groups > 1 else in_channels + robust
        self.embedding = layer(rows, dim, embed_kernel, embed_stride, padding)
        self.embedding_norm = norm(dim) if robust else nn.Identity()
        self.blocks = nn.ModuleList(map(block, self.geometry.dilations))
        self.projection = layer(dim, groups * num_classes, 1)
        self.projection_norm = norm(groups * num_classes) if robust else nn.Identity()
        self.log_scale = nn.Parameter(torch.ones(())) if robust else None

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        geometry = self.geometry
        if x.ndim != 3 or x.shape[1] != self.in_channels:
            raise InvalidRequest(
                "x", f"expected shape (cases, {self.in_channels}, time), got {tuple(x.shape)}"
            )
        geometry.check(x.shape[-1] if lengths is None else int(lengths.min()))
        x = zero_past(lengths, x)
        if geometry.recipe == "robust":
            x = _with_zeros(_INPUT_GAIN * x) if self.views is None else self.views(x, lengths)
        if lengths is not None:
            lengths = (lengths - 2 + geometry.embed_kernel % 2) // geometry.embed_stride + 1
        x = self._shuffled(normalise(self.embedding_norm, self.embedding(x), lengths))
        for block in self.blocks:
            x, lengths = block(x, lengths)
            x = self._shuffled(x)
        mean = mean_over_time(normalise(self.projection_norm, self.projection(x), lengths), lengths)
        if self.log_scale is None:
            return mean
        return self.log_scale.exp() / self.groups**0.5 * mean.unflatten(1, (self.groups, -1)).sum(1)

    def _shuffled(self, x: Tensor) -> Tensor:
        """Deal each group's channels out to all groups."""
        return x.unflatten(1, (self.groups, -1)).transpose(1, 2).flatten(1, 2)


class FCN(FQN):
    """`FQN`'s classical twin, with the same arguments and a `torch.nn.Conv1d` for every quantum layer."""

    layer = nn.Conv1d
