"""The built-in circuits without noise, as tensor operations that run on any device."""

import torch
from torch import Tensor
from torch.nn import functional


def precise(dtype: torch.dtype) -> torch.dtype:
    """The dtype to compute in. Half precision would drown the small signals of these circuits."""
    return dtype if dtype == torch.float64 else torch.float32


def _rotated(first: Tensor, second: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = angle.cos(), angle.sin()
    return cos * first + sin * second, cos * second - sin * first


def moments(patches: Tensor, wires: int, temperature: float) -> Tensor:
    """⟨X⟩ and ⟨Z⟩ of the encoded (…, patch length): shape (…, 2, wires)."""
    halves = patches.to(precise(patches.dtype)) / 2  # their differences cannot overflow
    amplitudes = ((halves - halves.detach().amax(-1, keepdim=True)) / temperature).exp()
    amplitudes = functional.pad(amplitudes, (0, 2**wires - patches.shape[-1]))
    amplitudes = amplitudes * amplitudes.square().sum(-1, keepdim=True).rsqrt()
    pairs = [amplitudes.unflatten(-1, (2**wire, 2, -1)).unbind(-2) for wire in range(wires)]
    mean_x = torch.stack([2 * (zero * one).sum((-2, -1)) for zero, one in pairs], -1)
    mean_z = torch.stack([1 - 2 * one.square().sum((-2, -1)) for _, one in pairs], -1)
    return torch.stack([mean_x, mean_z], -2)


def _coefficients(theta: Tensor, phi: Tensor, lam: Tensor) -> Tensor:
    """What each filter's ⟨Z⟩ takes of the wire's ⟨X⟩ and ⟨Z⟩: shape (2, filters, wires)."""
    theta, phi, lam = theta[..., None], phi[..., None], lam[..., None]
    x, y, z = torch.eye(3, dtype=theta.dtype, device=theta.device)
    x, y = _rotated(x, y, phi)
    z, x = _rotated(z, x, torch.pi * theta)
    x, y = _rotated(x, y, lam)
    # Joining the layers' matrices in pairs takes log(layers) steps. Autocast would round a matmul.
    matrices = torch.stack([x, y, z], -2)
    while (layers := matrices.shape[1]) > 1:
        joined = (matrices[:, 1::2, ..., None] * matrices[:, : layers - 1 : 2, :, None]).sum(-2)
        matrices = torch.cat([joined, matrices[:, -1:]], 1) if layers % 2 else joined
    return matrices[:, 0, :, ::2, 2].movedim(-1, 0)


def filter_outputs(moments: Tensor, theta: Tensor, phi: Tensor, lam: Tensor, out_channels: int) -> Tensor:
    """Map (patches, groups, 2, wires) to (patches, out_channels)."""
    groups = moments.shape[1]
    of_x, of_z = _coefficients(*(w.to(moments.dtype) for w in (theta, phi, lam))).unflatten(1, (groups, -1))
    outputs = of_x * moments[:, :, :1] + of_z * moments[:, :, 1:]
    return outputs.flatten(2)[..., : out_channels // groups].flatten(1)


def _hqd_factors(windows: Tensor, theta: Tensor) -> Tensor:
    """Each wire's ⟨Z⟩ before the chain of CX."""
    values = windows.to(precise(windows.dtype))
    theta = theta.to(values.dtype)
    even = torch.arange(len(theta), device=theta.device) % 2 == 0
    return torch.where(even, theta.cos(), -theta.sin()) * values.cos()


def hqd(windows: Tensor, theta: Tensor) -> Tensor:
    """Map (windows, pixels) to (windows, 1)."""
    return _hqd_factors(windows, theta).cumprod(1).mean(1, keepdim=True).to(windows.dtype)


def hqd_deviation(windows: Tensor, theta: Tensor) -> Tensor:
    """Give the standard deviation of `hqd` in a single shot, with shape (windows,)."""
    factors = _hqd_factors(windows, theta)
    ending_here = pairs = torch.zeros_like(factors[:, 0])
    for factor in factors.unbind(1)[1:]:  # ⟨Z_j Z_k⟩ is the product of the factors from j + 1 to k
        ending_here = factor * (1 + ending_here)
        pairs = pairs + ending_here
    return (len(theta) + 2 * pairs - factors.cumprod(1).sum(1) ** 2).clamp(min=0).sqrt() / len(theta)
