"""The layer of many 3-qubit circuits, and shots that each layer chooses."""

import pytest
import torch
from torch.nn import functional

import quanvo
from quanvo.nn import NarrowQuanv, Quanv1d

DAMPING = {"channel": "amplitude_damping", "p": 0.2}


def layer_and_input(summed=False, samples=19, **options):
    torch.manual_seed(0)
    layer = NarrowQuanv(11, torch.randint(11, (3, 2, 4, 8)), filters=2, summed=summed, **options)
    return layer.double().eval(), torch.randn(samples, 11, dtype=torch.float64, requires_grad=True)


def by_quanv1d(layer, x):
    """The layer's definition: a grouped Quanv1d over the picked values, then a mean over each bin."""
    plain = Quanv1d(24, 18, 1, groups=3, bias=False, dtype=torch.float64)
    quanvo.set_backend(plain, layer.backend)
    values = x[:, layer.picks] * layer.gain[:, None, None] + layer.level[:, None, None]
    weights = {"theta": layer.theta.view(6, 1, 3), "lam": layer.lam.view(6, 1, 3)}
    y = torch.func.functional_call(plain, weights, values.movedim(4, 2).reshape(len(x), 24, 8))
    y = functional.avg_pool1d(y, 4)
    return y.view(len(x), 3, 2, -1).sum((1, 3)) if layer.summed else y


def with_gradients(y, layer, x):
    cotangent = torch.linspace(-1, 2, y.numel(), dtype=y.dtype).view(y.shape)
    return y, *torch.autograd.grad(y, [x, *layer.parameters()], cotangent)


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"noise": DAMPING},
        {"noise": DAMPING | {"at": "gates"}},
        {"noise": DAMPING | {"at": "gates"}, "input_gradient": "ideal"},
        {"plan": "literal"},
    ],
)
def test_values_and_gradients_are_those_of_a_grouped_quanv1d(summed, options):
    layer, x = layer_and_input(summed)
    quanvo.set_backend(layer, quanvo.Backend(**options))
    torch.testing.assert_close(*(with_gradients(y, layer, x) for y in (layer(x), by_quanv1d(layer, x))))


def test_single_precision_second_derivatives_and_vmap_agree_with_the_kernel():
    layer, x = layer_and_input(samples=2)
    assert torch.autograd.gradgradcheck(layer, x, fast_mode=True)
    expected = layer(x)
    torch.testing.assert_close(torch.vmap(layer)(x[:, None])[:, 0], expected)
    torch.testing.assert_close(layer.float()(x.float()), expected.float(), atol=1e-5, rtol=0)


def test_the_kernel_counts_the_circuits_that_jobs_would_run():
    layer, x = layer_and_input()
    usages = []
    for backend in quanvo.Backend(), quanvo.Backend(shots=10):
        quanvo.set_backend(layer, backend)(x).sum().backward()
        usages.append((backend.usage.jobs, backend.usage.circuits))
    assert usages[0] == usages[1]


@torch.no_grad()
def test_training_imitates_the_spread_of_true_shots():
    layer, x = layer_and_input(samples=1, shots=50)
    x = x.expand(3000, -1)
    imitated = layer.train()(x).std(0)
    sampled = quanvo.set_backend(layer, quanvo.Backend(shots="auto", seed=0))(x).std(0)
    torch.testing.assert_close(imitated, sampled, rtol=0.1, atol=0)


def test_auto_gives_each_layer_its_own_shots():
    backend, spent = quanvo.Backend(shots="auto"), []
    for shots in 32, 100:
        layer, x = layer_and_input(samples=1, shots=shots)
        quanvo.set_backend(layer, backend)(x)
        spent.append(backend.usage.shots)
    assert spent == [48 * 32, 48 * 132]
    assert quanvo.Backend("ibm:ibm_fez").options.shots == "auto"


def test_auto_is_refused_where_no_layer_knows_its_shots():
    layer = quanvo.set_backend(Quanv1d(1, 2, 3), quanvo.Backend(shots="auto"))
    with pytest.raises(quanvo.InvalidRequest, match=r"Quanv1d.*does not know.*number of shots"):
        layer(torch.ones(1, 1, 5))


def test_bad_picks_and_inputs_are_refused():
    layer, x = layer_and_input()
    with pytest.raises(ValueError, match="from 0 to 10, got 11 to"):
        layer.load_state_dict(layer.state_dict() | {"picks": layer.picks + 11})
    layer, x = layer_and_input()
    with pytest.raises(ValueError, match=r"expected shape \(batch, 11\)"):
        layer(x[:, :10])
    with pytest.raises(quanvo.InvalidRequest, match="finite"):
        layer(x * torch.inf)
    assert layer(x[:0]).shape == (0, 18, 2)


def test_picks_that_change_later_never_reach_the_kernels():
    layer, x = layer_and_input()
    y = layer(x)
    layer.picks += 10**9
    for call in y.sum().backward, lambda: layer(x):
        with pytest.raises(ValueError, match="from 0 to 10"):
            call()


def test_the_network_can_be_exported_and_compiled():
    network = quanvo.models.NarrowFQN(1, 2, 30, 0.08).eval()
    x = torch.randn(4, 1, 37)  # of a length that no other test has put in the cache
    exported = torch.export.export(network, (x,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)).module()
    torch.testing.assert_close(exported(x[:3]), network(x[:3]))
    torch.compiler.reset()
    compiled = torch.compile(network, backend="aot_eager", fullgraph=True)
    for batch in x, x[:3, :, :20]:
        torch.testing.assert_close(compiled(batch), network(batch))


@pytest.mark.parametrize("lengths", [[30, 0], [30, 31], [30]])
def test_the_network_refuses_lengths_that_its_series_cannot_have(lengths):
    with pytest.raises(quanvo.InvalidRequest, match="from 1 to 30"):
        quanvo.models.NarrowFQN(1, 2, 30, 0.08)(torch.randn(2, 1, 30), torch.tensor(lengths))
