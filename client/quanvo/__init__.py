"""Quantum convolution and pooling layers for PyTorch, on simulators and IBM hardware."""

import lazy_loader

__version__ = "0.2.0"

# The names stand in __init__.pyi and load on first use, so the command line starts without torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
