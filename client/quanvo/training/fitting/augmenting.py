"""Small random changes to a training batch that leave its labels true."""

import torch
from torch import Tensor
from torch.nn import functional

from quanvo.training.fitting.model import TrainedModel

# The bend and the shift of a warp, as shares of half of an axis, and the spread of the gain.
_SERIES_CHANGES, _IMAGE_CHANGES = (0.02, 0.04, 0.2), (0.06, 0.08, 0.1)
_LONG_SERIES = 400  # the usual bend is then four steps
_FEW_CASES = 100  # up to which series get the changes in full


def augmented(
    model: TrainedModel, x: Tensor, lengths: Tensor | None, cases: int, generator: torch.Generator
) -> Tensor:
    """Change a batch as suits `model`, which trains on this many `cases`."""
    if not model.settings.is_narrow:
        reach = model.settings.embed_stride  # so that no pattern depends on where the strides fall
        return shifted_images(x, generator) if x.ndim == 4 else shifted_series(x, lengths, reach, generator)
    strength = 1 if x.ndim == 4 else min(1, _FEW_CASES / cases) ** 0.5  # many cases show the true variety
    bend, shift, gain = (strength * size for size in (_IMAGE_CHANGES if x.ndim == 4 else _SERIES_CHANGES))
    x = warped(x, lengths, bend, shift, generator)
    if not model.classes:  # a target may well be the size of the signal
        return x
    gains = x.new_empty(len(x), *(1,) * (x.ndim - 1)).normal_(1, gain, generator=generator)
    return x * gains


def warped(
    x: Tensor, lengths: Tensor | None, bend: float, shift: float, generator: torch.Generator
) -> Tensor:
    """Move each series or image, and stretch its parts smoothly. Its edges are repeated where needed."""
    images = x if x.ndim == 4 else x[:, :, None]
    count, _, height, width = images.shape
    knots = x.new_empty(count, 2, *((3, 3) if x.ndim == 4 else (1, 5))).normal_(0, bend, generator=generator)
    knots += x.new_empty(count, 2, 1, 1).uniform_(-shift, shift, generator=generator)
    places = functional.interpolate(knots, (height, width), mode="bilinear", align_corners=True)
    across, down = (torch.linspace(-1, 1, size, device=x.device) for size in (width, height))
    if lengths is None:
        across = across + places[:, 0]
    else:  # a series takes up only a share of the batch's width
        share = ((lengths - 1) / max(1, width - 1)).view(-1, 1, 1)
        across = torch.minimum(across + share * places[:, 0], 2 * share - 1)
    grid = torch.stack([across, down[:, None] + places[:, 1]], -1)
    # Interpolating blurs the finest detail, which test cases keep. A long series can move by whole steps.
    mode = "nearest" if x.ndim == 3 and width >= _LONG_SERIES else "bilinear"
    return functional.grid_sample(images, grid, mode, "border", align_corners=True).view(x.shape)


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
