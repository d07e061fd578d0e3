"""Measuring each layer once, and training on that."""

import pytest
import torch
from torch import nn

import quanvo
from quanvo.nn import MeasuredNetwork, QuantumPool2d, Quanv1d

DAMPED = {"noise": {"channel": "amplitude_damping", "p": 0.2}}


def two_layers():
    torch.manual_seed(0)
    layers = Quanv1d(2, 4, 2, groups=2), nn.BatchNorm1d(4), Quanv1d(4, 3, 1), nn.BatchNorm1d(3), nn.Flatten()
    return nn.Sequential(*layers).double().eval(), torch.randn(6, 2, 5, dtype=torch.float64)


def test_the_angles_get_the_gradients_that_parameter_shift_measures():
    network, x = two_layers()
    measured = MeasuredNetwork(network, x)
    measured.measure(quanvo.Backend(**DAMPED))
    angles = network[0].theta, network[0].lam
    replayed = torch.autograd.grad(measured(torch.arange(6)).square().sum(), angles)
    quanvo.set_backend(network[0], quanvo.Backend(plan="literal", **DAMPED))
    shifted = torch.autograd.grad(network(x).square().sum(), angles)
    torch.testing.assert_close(replayed, shifted)


def test_any_number_of_epochs_takes_one_job_for_each_layer():
    network, x = two_layers()
    backend = quanvo.Backend(shots=50, seed=0)
    measured = MeasuredNetwork(quanvo.set_backend(network, backend), x)
    for layer, norm in zip(network[0:4:2], network[1:4:2], strict=True):
        measured.measure(backend)
        assert set(measured.parameters()) == {*layer.parameters(), *norm.parameters()}
        for _ in range(3):
            measured(torch.arange(4)).sum().backward()
    assert (backend.usage.jobs, network[0].backend, network.training) == (2, backend, False)
    with pytest.raises(quanvo.InvalidRequest, match="measured already"):
        measured.measure(backend)


def test_each_replay_has_fresh_noise_as_large_as_the_shots_gave():
    layer, x = Quanv1d(1, 2, 4), torch.randn(1, 1, 4).expand(4000, -1, -1)
    measured = MeasuredNetwork(layer, x)
    measured.measure(quanvo.Backend(shots=200, seed=0))
    replayed, sampled = measured(torch.zeros(4000, dtype=torch.long)), layer.filter(measured.measurements[0])
    torch.testing.assert_close(replayed.std(0), sampled.std(0), rtol=0.25, atol=0)


@torch.no_grad()
def test_a_trained_norm_takes_out_what_the_device_adds():
    network, x = nn.Sequential(QuantumPool2d(2), nn.BatchNorm2d(1)).eval(), torch.randn(8, 1, 6, 6)
    network[1].running_mean.fill_(0.3)
    exact, backend = network(x), quanvo.Backend(noise={"channel": "amplitude_damping", "p": 0.4})
    assert (quanvo.set_backend(network, backend)(x) - exact).abs().max() > 0.2
    MeasuredNetwork(network, x).measure(backend)
    torch.testing.assert_close(network(x), exact, atol=1e-3, rtol=0)


def test_a_layer_that_is_called_twice_is_refused():
    layer = Quanv1d(2, 2, 1)
    with pytest.raises(quanvo.InvalidRequest, match="twice"):
        MeasuredNetwork(nn.Sequential(layer, layer), torch.randn(3, 2, 4))


def test_a_replay_gives_what_the_backend_would():
    network, x = two_layers()
    backend = quanvo.Backend(noise=DAMPED["noise"] | {"at": "end"})
    measured = MeasuredNetwork(network, x)
    for _ in measured.layers:
        measured.measure(backend)
    torch.testing.assert_close(measured(torch.arange(6)), quanvo.set_backend(network, backend)(x))


def test_a_module_that_works_in_place_leaves_the_measurement_alone():
    network, x = nn.Sequential(QuantumPool2d(2), nn.Hardtanh(5, 6, inplace=True)), torch.randn(3, 1, 2, 2)
    measured = MeasuredNetwork(network, x)
    measured.measure(quanvo.Backend())
    torch.testing.assert_close(measured.measurements[0], network[0](x))


class ByPatch(nn.Module):
    def __init__(self, cases_first):
        super().__init__()
        self.layer, self.flatten, self.axis = Quanv1d(1, 2, 4), nn.Flatten(), int(not cases_first)

    def forward(self, x):
        patches = x.unflatten(1, (-1, 4)).transpose(0, self.axis)
        y = self.layer(patches.reshape(-1, 1, 4)).unflatten(0, patches.shape[:2])
        return self.flatten(input=y.transpose(0, self.axis))


def test_a_layer_may_get_several_rows_of_each_case_if_they_stand_together():
    network, x, rows = ByPatch(cases_first=True), torch.randn(6, 12), torch.tensor([4, 1])
    measured = MeasuredNetwork(network, x)
    measured.measure(quanvo.Backend())
    torch.testing.assert_close(measured(rows), network(x[rows]))
    with pytest.raises(quanvo.InvalidRequest, match="case by case"):
        MeasuredNetwork(ByPatch(cases_first=False), x)
