"""The narrow network: two layers of many 3-qubit circuits, for series and for images."""

import math

import torch
from torch import Tensor, nn

from quanvo.models.narrow_size import CASE_QPU_SECONDS, FILTERS, NarrowSize
from quanvo.models.views import Layout, Views
from quanvo.nn.narrow import PATCH_LENGTH, WIRES, NarrowQuanv
from quanvo_circuits.contract.errors import InvalidRequest

_INPUT_GAIN = 4.0  # it saturates the encoding, so a bin's mean counts how often a pattern is there
# Training imitates fewer shots than the layers get. That covers a chip's lost signal, and curbs overfitting.
_FIRST_SHOTS_SHARE, _HEAD_SHOTS_SHARE = 1 / 3, 0.8


class NarrowFQN(nn.Module):
    """A fully quanvolutional network that is accurate and cheap on a QPU.

    The first layer slides its circuits over views of the input at several scales, and averages them within a
    few bins. The head's circuits each take eight of those averages, and have a filter for each class.

    Args:
        in_channels: The channels of the input.
        num_classes: The outputs; 1 for regression.
        size: The usual length of a series, or the (height, width) of an image.
        case_qpu_seconds: What a case may cost on IBM's Fez, in a batch of 100. It decides the circuits and
            their shots, unless `circuits` gives them.
        circuits: The numbers of circuits and shots, chosen by hand.

    `x` is standardised, with shape (cases, in_channels, time) or (cases, in_channels, height, width). The
    output is (cases, num_classes). Pad series of unequal length with anything, and pass `lengths` (cases,).

    Examples:
        >>> import quanvo, torch
        >>> quanvo.models.NarrowFQN(1, 3, size=100)(torch.randn(4, 1, 100)).shape
        torch.Size([4, 3])
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        size: int | tuple[int, ...],
        case_qpu_seconds: float = CASE_QPU_SECONDS,
        *,
        circuits: NarrowSize | None = None,
    ) -> None:
        super().__init__()
        size = (size,) if isinstance(size, int) else tuple(size)
        if len(size) not in (1, 2) or min(in_channels, num_classes, *size) < 1:
            problem = f"expected positive channels, classes and one or two lengths, got {size}"
            raise InvalidRequest("size", problem, "Give a series' length, or an image's (height, width).")
        self.in_channels, self.axes = in_channels, len(size)
        self.circuits = circuits = circuits or NarrowSize.fitting(in_channels, size, case_qpu_seconds)
        groups, bins, patches = circuits.groups, circuits.bins**self.axes, circuits.patches**self.axes
        self.views = Views(Layout(in_channels, groups, circuits.bins, circuits.patches))
        self.views_norm = nn.BatchNorm1d(groups * PATCH_LENGTH, affine=False)
        samples = torch.arange(groups * PATCH_LENGTH * bins * patches)
        picks = samples.view(groups, PATCH_LENGTH, bins, patches).movedim(1, -1)
        self.first = self._first_layer(len(samples), picks)
        features = circuits.features(self.axes)
        self.first_norm = nn.BatchNorm1d(features, affine=False)
        picks = _dealt(features, circuits.head_groups * PATCH_LENGTH).view(-1, 1, 1, PATCH_LENGTH)
        self.head = self._head(features, picks, num_classes)
        self.head_norm = nn.BatchNorm1d(num_classes)

    def _first_layer(self, features: int, picks: Tensor) -> nn.Module:
        layer = NarrowQuanv(features, picks, FILTERS, self.circuits.shots)
        layer.training_shots = _FIRST_SHOTS_SHARE * self.circuits.shots
        return layer

    def _head(self, features: int, picks: Tensor, classes: int) -> nn.Module:
        layer = NarrowQuanv(features, picks, classes, self.circuits.head_shots, summed=True)
        layer.training_shots = _HEAD_SHOTS_SHARE * self.circuits.head_shots
        with torch.no_grad():  # these angles read ⟨Y⟩, which is 0, so that no class starts with a lead
            layer.theta.mul_(0.02).add_(0.5)
            layer.lam.mul_(0.05).add_(math.pi / 2)
            layer.level.zero_()
        return layer

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        if x.ndim != 2 + self.axes or x.shape[1] != self.in_channels or not x.numel():
            expected = f"(cases, {self.in_channels}, {'time' if self.axes == 1 else 'height, width'})"
            raise InvalidRequest("x", f"expected shape {expected}, got {tuple(x.shape)}")
        if lengths is not None and (
            self.axes != 1 or lengths.shape != x.shape[:1] or lengths.min() < 1 or lengths.max() > x.shape[2]
        ):
            raise InvalidRequest("lengths", f"expected for each series a number from 1 to {x.shape[2]}")
        # The cases stay the last axis in memory, which is what the kernels read fastest.
        views = self.views_norm(self.views(x, lengths).T.reshape(1, self.views_norm.num_features, -1))
        binned = self.first(_INPUT_GAIN * views.view(-1, x.shape[0]).T).movedim(0, -1)
        if binned.shape[1] > 1:
            binned = torch.cat([binned, binned.mean(1, keepdim=True)], 1)
        return self.head_norm(self.head(self.first_norm(binned.flatten(0, 1)[None])[0].T))


def _dealt(features: int, count: int) -> Tensor:
    """Deal out `count` features at random, each once before any comes again."""
    return torch.rand(-(-count // features), features).argsort(1).flatten()[:count]


class NarrowFCN(NarrowFQN):
    """`NarrowFQN`'s classical twin: a convolution and a ReLU stand in the place of each circuit."""

    def _first_layer(self, features: int, picks: Tensor) -> nn.Module:
        return _PickedConv(picks, FILTERS * WIRES, summed=False)

    def _head(self, features: int, picks: Tensor, classes: int) -> nn.Module:
        return _PickedConv(picks, classes, summed=True)


class _PickedConv(nn.Module):
    """Takes the patches and gives the shapes of `NarrowQuanv`."""

    picks: Tensor

    def __init__(self, picks: Tensor, outputs: int, summed: bool) -> None:
        super().__init__()
        self.summed, bound = summed, PATCH_LENGTH**-0.5
        self.register_buffer("picks", picks.movedim(3, 1).contiguous())
        self.weight = nn.Parameter(bound * torch.randn(len(picks), outputs, PATCH_LENGTH))
        self.bias = nn.Parameter(bound * torch.randn(len(picks), outputs, 1))

    def forward(self, x: Tensor) -> Tensor:
        groups, values, bins, patches = self.picks.shape
        picked = x.T.index_select(0, self.picks.flatten()).view(groups, values, -1)
        y = torch.baddbmm(self.bias, self.weight, picked).relu_().view(groups, -1, bins, patches, x.shape[0])
        return y.sum((0, 2, 3)).T if self.summed else y.mean(3).flatten(0, 1).movedim(-1, 0)
