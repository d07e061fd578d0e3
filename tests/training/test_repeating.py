import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import quanvo
from quanvo.training import Settings
from quanvo.training.records.preparation import Preparation


def test_runs_in_threads_equal_the_serial_runs_whatever_else_draws_numbers(data, tmp_path, quick):
    def weights(name, seed):
        settings = quick | {"epochs": 6, "dim": 8, "seed": seed}
        return quanvo.train(data, tmp_path / f"{name}{seed}", **settings).model.network.state_dict()

    def draw():
        while not done.wait(0.001):
            torch.rand(1)

    serial, done = [weights("serial", seed) for seed in range(3)], threading.Event()
    with ThreadPoolExecutor(4) as pool:
        pool.submit(draw)
        try:
            threaded = list(pool.map(weights, ["thread"] * 3, range(3)))
        finally:
            done.set()
    torch.testing.assert_close(threaded, serial, atol=0, rtol=0)


@pytest.mark.parametrize("model", ["resnet18", "seresnet18", "nasneta"])  # one of each library
def test_a_backbones_initial_weights_leave_the_global_generator_alone(model):
    pytest.importorskip("torchvision")
    images = Preparation(kind="images", size=(32, 32), mean=(0,), std=(1,), classes=("a", "b"))
    before = torch.get_rng_state()
    quanvo.TrainedModel(Settings(model=model, every=10), images)
    assert torch.equal(torch.get_rng_state(), before)


def test_dropout_and_augmentation_leave_the_global_generator_alone(write_data, tmp_path):
    pytest.importorskip("torchvision")
    data = write_data(labels=["a", "b"] * 3, x=np.random.default_rng(0).random((6, 1, 32, 32)))
    before = torch.get_rng_state()
    settings = {"model": "squeezenet", "every": 50, "epochs": 1, "training_shots": 10}
    quanvo.train(data, tmp_path / "run", report=False, progress=False, **settings)
    assert torch.equal(torch.get_rng_state(), before)
