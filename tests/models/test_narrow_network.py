"""The narrow network: its views, its size and its cost."""

import numpy as np
import pytest
import torch

import quanvo
from quanvo.models import NarrowFCN, NarrowFQN, NarrowSize
from quanvo.models.narrow_size import LEAST_SHOTS, probes_for
from quanvo.models.views import Layout, Views


def views_of(x, groups=3, bins=2, patches=3):
    return Views(Layout(x.shape[1], groups, bins, patches))(x).view(len(x), groups, 8, -1)


def test_the_views_of_a_parabola_are_its_values_its_slope_and_its_curvature():
    time = torch.arange(200, dtype=torch.float64)
    values, slopes, curvatures = views_of(time[None, None] ** 2)[0]
    steps = values.sqrt()
    torch.testing.assert_close(steps, steps.round())
    assert (steps.diff(dim=0)[:, 1:-1] == 1).all() and (steps.diff(dim=1) > 20).all()
    assert (slopes.diff(dim=0)[:, 1:-1] == 2).all()
    assert (curvatures == 2).all()


def test_the_views_of_an_image_are_its_values_and_its_slopes():
    rows, columns = torch.meshgrid(torch.arange(20.0), torch.arange(30.0), indexing="ij")
    values, down, across = views_of((100 * rows + columns)[None, None].double())[0]
    assert (down == 100).all() and (across == 1).all()
    assert (values[:, 14] - values[0, 14]).tolist() == [0, 1, 2, 100, 102, 200, 201, 202]


@pytest.mark.parametrize("channels", [2, 3, 12, 50])
def test_every_channel_is_read(channels):
    network = NarrowFQN(channels, 2, 30)
    x = torch.randn(2, channels, 30, requires_grad=True)
    network.views(x).square().sum().backward()
    assert x.grad.abs().sum((0, 2)).all()


@pytest.mark.parametrize("kind", [NarrowFQN, NarrowFCN])
def test_padding_changes_no_output_whatever_the_lengths(kind):
    network, lengths = kind(2, 3, 20, 0.1).eval(), torch.tensor([20, 1, 7, 300, 7, 2])
    x = torch.randn(6, 2, 300)
    padded = x.masked_fill(torch.arange(300) >= lengths[:, None, None], torch.nan)
    alone = torch.cat([network(x[[row], :, :length]) for row, length in enumerate(lengths)])
    torch.testing.assert_close(network(padded, lengths), alone, atol=1e-4, rtol=1e-4)


def test_the_network_has_no_classical_filter():
    learnt = {name for name, _ in NarrowFQN(3, 10, (32, 32)).named_parameters()}
    of_circuits = {
        f"{layer}.{name}" for layer in ("first", "head") for name in ("gain", "level", "theta", "lam")
    }
    assert learnt == of_circuits | {"head_norm.weight", "head_norm.bias"}


@pytest.mark.parametrize(
    ("channels", "size", "seconds"), [(1, (128,), 0.5), (1, (24,), 0.15), (28, (50,), 1), (3, (32, 32), 0.5)]
)
def test_the_quote_for_100_cases_is_just_within_what_was_asked(channels, size, seconds):
    network = NarrowFQN(channels, 5, size, seconds)
    qpu = quanvo.Backend("ibm:fake_fez", mitigation="response", probes=probes_for())
    quote = quanvo.quote(network, torch.zeros(100, channels, *size), qpu).total
    assert 0.9 * 100 * seconds < quote.usage.qpu_seconds <= 100 * seconds
    assert quote.provider_jobs == 2


def test_every_size_fits_its_cost_and_has_enough_shots():
    random = np.random.default_rng(0)
    for _ in range(60):
        size = tuple(map(int, np.exp(random.uniform(0, 7, random.integers(1, 3)))))
        seconds = np.exp(random.uniform(np.log(0.08), np.log(5)))
        circuits = NarrowSize.fitting(int(random.integers(1, 200)), size, seconds)
        assert circuits.qpu_seconds(len(size)) <= 100 * seconds
        assert min(circuits.shots, circuits.head_shots) >= LEAST_SHOTS and min(circuits) >= 1


def test_a_cost_that_no_network_fits_is_refused_with_one_that_does():
    with pytest.raises(quanvo.InvalidRequest, match=r"Give 0\.07 to 20"):
        NarrowFQN(1, 2, 100, 0.01)
    assert NarrowFQN(1, 2, 100, 0.07)(torch.randn(2, 1, 100)).shape == (2, 2)
