"""Small random changes to a training batch that leave its labels true."""

import torch
from torch import Tensor
from torch.nn import functional


def shifted_series(batch: Tensor, lengths: Tensor | None, reach: int, generator: torch.Generator) -> Tensor:
    """Move each series by up to `reach` steps, repeating its first or last value."""
    count, _, steps = batch.shape
    shifts = torch.randint(-reach, reach + 1, (count, 1), generator=generator, device=batch.device)
    places = torch.arange(steps, device=batch.device) + shifts
    places = places.clamp(min=0).clamp(max=steps - 1 if lengths is None else lengths[:, None] - 1)
    return batch.gather(2, places[:, None].expand_as(batch))


def shifted_images(batch: Tensor, generator: torch.Generator) -> Tensor:
    """Move each image by up to an eighth of its size, filling with 0, and mirror half of them."""
    count, _, height, width = batch.shape
    down, right = height // 8, width // 8
    crops = functional.pad(batch, (right, right, down, down)).unfold(2, height, 1).unfold(3, width, 1)
    rows, columns, mirrored = (
        torch.randint(choices, (count,), generator=generator, device=batch.device)
        for choices in (2 * down + 1, 2 * right + 1, 2)
    )
    shifted = crops[torch.arange(count, device=batch.device), :, rows, columns]
    return torch.where(mirrored.bool().view(-1, 1, 1, 1), shifted.flip(3), shifted)
