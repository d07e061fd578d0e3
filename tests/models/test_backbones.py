import numpy as np
import pytest
import torch
from torch import nn

import quanvo
from quanvo.models.vision import BACKBONES, build_backbone


@pytest.mark.parametrize("name", BACKBONES)
def test_every_backbone_takes_a_training_step_with_quantum_pooling(name):
    torch.manual_seed(0)
    # Odd, because a fresh timm network passes gradients through its strided shortcuts only.
    model = build_backbone(name, num_classes=3, in_channels=1, every=3)
    assert not any(isinstance(module, nn.MaxPool2d) for module in model.modules())
    (theta,) = {weights for key, weights in model.named_parameters() if key.endswith("theta")}
    start = theta.detach().clone()
    images = torch.randn(2, 1, 28, 28)
    nn.functional.cross_entropy(model(images), torch.tensor([0, 2])).backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    assert theta.isfinite().all()
    assert not torch.equal(theta, start)


def test_an_unknown_backbone_lists_the_known_ones():
    with pytest.raises(quanvo.InvalidRequest, match="resnet18"):
        build_backbone("resnet19", 10)


def test_images_train_under_the_papers_schedule(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 32, 32, 3), dtype=np.uint8)
    np.savez(tmp_path / "images.npz", x=pixels, y=np.arange(20) % 2)
    options = {"model": "squeezenet", "every": 10, "preset": "cifar100", "epochs": 1, "report": False}
    settings = quanvo.train(tmp_path / "images.npz", tmp_path / "run", **options).model.settings
    assert (settings.optimizer, settings.learning_rate, settings.milestones) == ("sgd", 0.01, (30, 60, 90))
