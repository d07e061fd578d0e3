"""Quantum layers for PyTorch."""

from quanvo.nn.base import QuantumLayer, set_backend
from quanvo.nn.circuit_layers import CircuitConv1d, CircuitConv2d, CircuitLayer
from quanvo.nn.conv import Quanv1d, Quanv2d
from quanvo.nn.measuring import MeasuredNetwork
from quanvo.nn.narrow import NarrowQuanv
from quanvo.nn.pooling import QuantumPool2d
from quanvo.nn.replace import replace_max_pool

__all__ = [
    "CircuitConv1d",
    "CircuitConv2d",
    "CircuitLayer",
    "MeasuredNetwork",
    "NarrowQuanv",
    "QuantumLayer",
    "QuantumPool2d",
    "Quanv1d",
    "Quanv2d",
    "replace_max_pool",
    "set_backend",
]
