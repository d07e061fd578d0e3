"""The HQD paper's backbones, from torchvision, timm and pytorchcv, and its training schedules."""

import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from quanvo._errors import InvalidRequest
from quanvo.nn.replace import replace_max_pool


@dataclass(frozen=True)
class VisionPreset:
    """SGD whose learning rate is multiplied by `gamma` after each of the `milestones` epochs."""

    epochs: int
    learning_rate: float
    weight_decay: float
    milestones: tuple[int, ...]
    gamma: float
    batch_size: int = 128
    momentum: float = 0.9


# Section 5.1 of the paper.
PRESETS = {
    "cifar10": VisionPreset(500, learning_rate=1e-3, weight_decay=5e-4, milestones=(200, 400), gamma=0.1),
    "cifar100": VisionPreset(100, learning_rate=1e-2, weight_decay=3e-4, milestones=(30, 60, 90), gamma=0.2),
}


def vision_preset(dataset_name: str) -> VisionPreset | None:
    """The paper's schedule for `cifar10` or `cifar100`."""
    return PRESETS.get(_plain(dataset_name))


def build_backbone(
    name: str,
    num_classes: int,
    in_channels: int = 3,
    every: int | None = None,
    unit: Literal["window", "step"] = "window",
    share_weights: bool = True,
) -> nn.Module:
    """Build an untrained network from normalised images (batch, in_channels, height, width) to logits.

    It needs the libraries of the `vision` extra: torchvision, timm and pytorchcv.

    Args:
        name: resnet18, resnet50, seresnet18, seresnet50, resnext50, squeezenet, xception, vgg13, vgg16,
            vgg19, attention56 or nasneta. Case and hyphens do not matter.
        num_classes: The outputs.
        in_channels: The channels of the images.
        every: Make one in this many poolings quantum, by `replace_max_pool`. None keeps max pooling.
        unit: What `every` counts.
        share_weights: Whether layers with one window shape share one `theta`.

    Examples:
        >>> import quanvo, torch
        >>> network = quanvo.models.build_backbone("squeezenet", num_classes=10, every=10)
        >>> network(torch.randn(2, 3, 32, 32)).shape
        torch.Size([2, 10])
    """
    if _plain(name) not in _BUILDERS:
        raise InvalidRequest("model", f"{name!r} is not a backbone", f"Use {', '.join(BACKBONES)}.", name)
    try:
        network = _BUILDERS[_plain(name)](num_classes)
    except ImportError as error:
        remedy = "Run pip install torchvision timm pytorchcv, or pip install '.[vision]' in Quanvo's clone."
        raise InvalidRequest("model", f"{name} needs {error.name}", remedy, name) from error
    _set_input_channels(network, in_channels)
    if every is not None:
        replace_max_pool(network, every, share_weights, unit)
    return nn.Sequential(_PadToMultiple(32 if _plain(name) in _ALIGNED else 1), network)


class _PadToMultiple(nn.Module):
    """Zeros around images that are smaller than 32 pixels, or not a multiple of `multiple`."""

    def __init__(self, multiple: int) -> None:
        super().__init__()
        self.multiple = multiple

    def forward(self, x: Tensor) -> Tensor:
        extra = [max(32 - size, -size % self.multiple) for size in (x.shape[-1], x.shape[-2])]
        return functional.pad(x, [side for n in extra for side in (n // 2, n - n // 2)]) if any(extra) else x


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def _set_input_channels(network: nn.Module, channels: int) -> None:
    first = next(module for module in network.modules() if isinstance(module, nn.Conv2d))
    if channels != first.in_channels:
        first.in_channels = channels
        first.weight = nn.Parameter(first.weight.new_empty(first.out_channels, channels, *first.kernel_size))
        first.reset_parameters()


def _torchvision(name: str, classes: int) -> nn.Module:
    from torchvision import models

    return models.get_model(name, num_classes=classes)


def _squeezenet(classes: int) -> nn.Module:
    network = _torchvision("squeezenet1_1", classes)
    # A ReLU on the logits leaves a class, or a negative target, that falls below zero without any gradient.
    network.set_submodule("classifier.2", nn.Identity())
    return network


def _vgg(layout: str, classes: int) -> nn.Module:
    """Build a VGG with BatchNorm and the paper's head. ImageNet's head would add 100M parameters."""
    from torchvision.models import vgg

    with torch.device("meta"):
        network = vgg.VGG(vgg.make_layers(vgg.cfgs[layout], batch_norm=True), classes, init_weights=False)
        network.avgpool, network.classifier[0] = nn.AdaptiveAvgPool2d(1), nn.Linear(512, 4096)
    for module in network.to_empty(device=torch.get_default_device()).modules():
        if hasattr(module, "reset_parameters"):
            module.reset_parameters()
    return network


def _timm(name: str, classes: int) -> nn.Module:
    import timm

    return timm.create_model(name, num_classes=classes)


def _pytorchcv(module: str, name: str, classes: int) -> nn.Module:
    network = getattr(importlib.import_module(f"pytorchcv.models.{module}"), name)(num_classes=classes)
    network.features.final_pool = nn.AdaptiveAvgPool2d(1)  # the library's is fixed at 7×7
    return network


_BUILDERS: dict[str, Callable[[int], nn.Module]] = {
    "resnet18": partial(_torchvision, "resnet18"),
    "resnet50": partial(_torchvision, "resnet50"),
    "seresnet18": partial(_timm, "seresnet18"),
    "seresnet50": partial(_timm, "seresnet50"),
    "resnext50": partial(_torchvision, "resnext50_32x4d"),
    "squeezenet": _squeezenet,
    "xception": partial(_timm, "legacy_xception"),
    "vgg13": partial(_vgg, "B"),
    "vgg16": partial(_vgg, "D"),
    "vgg19": partial(_vgg, "E"),
    "attention56": partial(_pytorchcv, "resattnet", "resattnet56"),
    "nasneta": partial(_pytorchcv, "nasnet", "nasnet_4a1056"),
}
# Their parallel branches agree in size only when every halving is exact.
_ALIGNED = ("attention56", "nasneta")
BACKBONES = tuple(_BUILDERS)
