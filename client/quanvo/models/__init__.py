"""Networks made of quantum layers."""

from quanvo.models.fqn import FCN, FQN

__all__ = ["FCN", "FQN"]
