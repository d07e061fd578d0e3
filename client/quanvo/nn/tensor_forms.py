"""The built-in circuits without noise, as tensor operations that run on any device."""

import torch
from torch import Tensor
from torch.nn import functional


def precise(dtype: torch.dtype) -> torch.dtype:
    """The dtype to compute in. Half precision would drown the small signals of these circuits."""
    return dtype if dtype == torch.float64 else torch.float32


def _turned(first: Tensor, second: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = angle.cos(), angle.sin()
    return cos * first + sin * second, cos * second - sin * first


def moments(patches: Tensor, wires: int, temperature: float) -> Tensor:
    """⟨X⟩ and ⟨Z⟩ of the encoded (patches, patch length): shape (patches, 2, wires)."""
    halves = patches.to(precise(patches.dtype)) / 2  # their differences cannot overflow
    amplitudes = ((halves - halves.detach().amax(1, keepdim=True)) / temperature).exp()
    amplitudes = functional.pad(amplitudes, (0, 2**wires - patches.shape[1]))
    amplitudes = amplitudes * amplitudes.square().sum(1, keepdim=True).rsqrt()
    pairs = [amplitudes.unflatten(1, (2**wire, 2, -1)).unbind(2) for wire in range(wires)]
    mean_x = torch.stack([2 * (zero * one).sum((1, 2)) for zero, one in pairs], 1)
    mean_z = torch.stack([1 - 2 * one.square().sum((1, 2)) for _, one in pairs], 1)
    return torch.stack([mean_x, mean_z], 1)


def filter_outputs(moments: Tensor, theta: Tensor, phi: Tensor, lam: Tensor, out_channels: int) -> Tensor:
    """Map (patches, 2, wires) to (patches, out_channels)."""
    theta, phi, lam = (weights.to(moments.dtype) for weights in (theta, phi, lam))
    x = y = torch.zeros_like(theta[:, 0])
    z = x + 1
    for layer in range(theta.shape[1]):
        x, y = _turned(x, y, phi[:, layer])
        z, x = _turned(z, x, torch.pi * theta[:, layer])
        x, y = _turned(x, y, lam[:, layer])
    return (x * moments[:, :1] + z * moments[:, 1:]).flatten(1)[:, :out_channels]


def hqd(windows: Tensor, theta: Tensor) -> Tensor:
    """Map (windows, pixels) to (windows, 1)."""
    values = windows.to(precise(windows.dtype))
    theta = theta.to(values.dtype)
    even = torch.arange(len(theta), device=theta.device) % 2 == 0
    factors = torch.where(even, theta.cos(), -theta.sin()) * values.cos()
    return factors.cumprod(1).mean(1, keepdim=True).to(windows.dtype)
