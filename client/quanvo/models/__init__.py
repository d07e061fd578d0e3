"""Networks made of quantum layers."""

from quanvo.models.fqn import FCN, FQN
from quanvo.models.narrow import NarrowFCN, NarrowFQN
from quanvo.models.narrow_size import NarrowSize
from quanvo.models.vision import build_backbone

__all__ = ["FCN", "FQN", "NarrowFCN", "NarrowFQN", "NarrowSize", "build_backbone"]
