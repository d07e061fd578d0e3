import torch
from torch.nn import functional

from quanvo.training.fitting.augmenting import shifted_images, shifted_series, warped


def test_images_are_only_shifted_and_mirrored():
    generator = torch.Generator().manual_seed(0)
    image = torch.arange(1.0, 65).view(1, 1, 8, 8)
    padded = functional.pad(image[0, 0], (1, 1, 1, 1))
    crops = [padded[row : row + 8, column : column + 8] for row in range(3) for column in range(3)]
    seen = shifted_images(image.expand(200, 1, 8, 8), generator)[:, 0].unique(dim=0)
    assert torch.equal(seen, torch.stack([*crops, *(crop.flip(1) for crop in crops)]).unique(dim=0))


def test_a_shifted_series_takes_in_none_of_its_padding():
    generator = torch.Generator().manual_seed(0)
    batch = torch.tensor([1.0, 2, 3, -9]).expand(30, 1, 4)
    seen = shifted_series(batch, torch.full((30,), 3), 1, generator)[:, 0, :3].unique(dim=0)
    assert seen.tolist() == [[1, 1, 2], [1, 2, 3], [2, 3, 3]]


def test_a_warp_keeps_the_finest_detail_of_a_long_series():
    zigzag = (-1.0) ** torch.arange(1000).expand(8, 1, -1)
    moved = warped(zigzag, None, 0.02, 0.04, torch.Generator().manual_seed(0))
    assert (moved.abs() == 1).all() and not moved.equal(zigzag)


def test_a_warp_reads_no_padding():
    lengths = torch.tensor([30, 5, 12])
    x = (torch.arange(30) < lengths[:, None, None]).float()
    moved = warped(x, lengths, 0.2, 0.4, torch.Generator().manual_seed(0))
    torch.testing.assert_close(moved, torch.ones_like(x))
