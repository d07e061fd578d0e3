import copy

import pytest
import torch
from timm.layers.pool2d_same import MaxPool2dSame
from torch import nn
from torch.utils.checkpoint import checkpoint

from quanvo.nn import QuantumPool2d, replace_max_pool


class Renamed(nn.MaxPool2d):
    pass


class Scaled(nn.MaxPool2d):
    def forward(self, x):
        return 2 * super().forward(x.flip(-1))


class Padding(nn.MaxPool2d):
    def forward(self, x):
        return nn.functional.max_pool2d(nn.functional.pad(x, [1] * 4, value=-torch.inf), 3, 2)


POOLS = [
    nn.MaxPool2d(2),
    nn.MaxPool2d(3, 2, ceil_mode=True),
    nn.MaxPool2d((2, 3), (1, 2), (1, 0)),
    Renamed(3, 2, 1),
    MaxPool2dSame(3, 2),
    Scaled(3, 2, 1),
    Padding(3, 2, 1),
]


def quantum_pools(model):
    return [module for module in model.modules() if isinstance(module, QuantumPool2d)]


@pytest.mark.parametrize("pool", POOLS, ids=repr)
@pytest.mark.parametrize("size", [(8, 8), (7, 10)])
def test_only_the_quantum_windows_change(pool, size):
    x = torch.randn(2, 3, *size, generator=torch.Generator().manual_seed(0))
    model = replace_max_pool(nn.Sequential(nn.Sequential(pool)), every=5)
    before, after = pool(x), model(x)
    changed = (before != after).flatten(1).any(0).nonzero().flatten()
    assert after.shape == before.shape
    assert after.isfinite().all()
    assert changed.diff().unique().tolist() == [5]
    after.sum().backward()
    assert quantum_pools(model)[0].theta.grad.abs().sum() > 0


def test_weights_are_shared_between_windows_of_one_shape_on_request():
    def parameters(share):
        model = nn.Sequential(nn.MaxPool2d(2), nn.MaxPool2d(2), nn.MaxPool2d(3))
        return sum(theta.numel() for theta in replace_max_pool(model, share_weights=share).parameters())

    assert (parameters(False), parameters(True)) == (17, 13)


def test_a_layer_used_twice_stays_one_layer_and_follows_the_model():
    pool = nn.MaxPool2d(2)
    model = replace_max_pool(nn.Sequential(nn.Conv2d(1, 1, 1), pool, pool).double().eval())
    assert model[1] is model[2]
    assert (model[1].theta.dtype, model[1].training) == (torch.float64, False)


@pytest.mark.parametrize(
    "model", [nn.Linear(1, 1), nn.MaxPool2d(2), nn.Sequential(nn.MaxPool2d(2, dilation=2))]
)
def test_nothing_to_replace_is_an_error(model):
    with pytest.raises(ValueError, match="nothing to replace"):
        replace_max_pool(model)


def test_a_layer_that_has_to_stay_is_named():
    model = nn.ModuleDict({"plain": nn.MaxPool2d(2), "encoder": nn.MaxPool2d(2, return_indices=True)})
    with pytest.warns(UserWarning, match="encoder returns indices"):
        replace_max_pool(model)
    assert quantum_pools(model) == [model["plain"]]


def test_a_layer_left_without_a_quantum_window_says_so():
    model = replace_max_pool(nn.Sequential(nn.MaxPool2d(2)), every=100)
    with pytest.warns(UserWarning, match="no quantum window"):
        model(torch.ones(1, 1, 4, 4))


class Clamped(nn.MaxPool2d):
    def forward(self, x, scale=1):
        return scale * super().forward(x).clamp(max=1e6)


class OnlyLarge(nn.MaxPool2d):
    def forward(self, x):
        return x if x.shape[-1] < 4 else super().forward(x)


def test_a_subclass_keeps_what_it_does_on_any_input():
    model = replace_max_pool(nn.ModuleList([Clamped(3, 1, 1), OnlyLarge(2)]), every=9)
    x = torch.full((1, 1, 3, 3), 1e7)
    assert model[0](x, scale=2).flatten()[:8].tolist() == [2e6] * 8
    with pytest.warns(UserWarning, match="did not call max_pool2d"):
        assert torch.equal(model[1](x), x)


class EvenOnly(nn.MaxPool2d):
    def forward(self, x):
        assert x.shape[-1] % 2 == 0
        return super().forward(x)


def test_a_subclass_that_refuses_some_inputs_is_replaced_and_compiles():
    model, x = replace_max_pool(nn.Sequential(EvenOnly(2)), every=1), torch.randn(1, 2, 4, 4)
    torch.testing.assert_close(torch.compile(model, backend="aot_eager")(x), quantum_pools(model)[0](x))


def test_a_hook_that_has_kept_an_activation_is_no_obstacle():
    class Recorder:
        def keep(self, _layer, _inputs, outputs):
            self.outputs = outputs

    model, x = nn.Sequential(MaxPool2dSame(3, 2)), torch.randn(1, 1, 8, 8, requires_grad=True)
    model[0].register_forward_hook((recorder := Recorder()).keep)
    model(x)
    assert replace_max_pool(model, every=1)(x) is recorder.outputs


def test_hooks_move_to_the_new_layer():
    model, seen = nn.Sequential(nn.MaxPool2d(2)), []
    with model[0].register_forward_hook(lambda layer, *_: seen.append(type(layer))):
        replace_max_pool(model, every=1)(torch.ones(1, 1, 4, 4))
    model(torch.ones(1, 1, 4, 4))
    assert seen == [QuantumPool2d]


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("calls", [1, 2])
def test_activation_checkpointing_repeats_a_steps_own_branch(reentrant, calls):
    plain = nn.Sequential(*[QuantumPool2d(2, every=2, unit="step")] * calls)
    saving, x = copy.deepcopy(plain), torch.randn(1, 2, 4, 4, requires_grad=True)
    for _ in range(3):
        x.grad = None
        checkpoint(saving, x, use_reentrant=reentrant).sum().backward()
        torch.testing.assert_close(x.grad, *torch.autograd.grad(plain(x).sum(), x))


def test_a_repeated_step_that_cannot_be_recognised_is_an_error():
    pool, x = QuantumPool2d(2, every=2, unit="step"), torch.randn(1, 2, 4, 4, requires_grad=True)
    with pytest.raises(RuntimeError, match="preserve_rng_state"):
        checkpoint(pool, x, use_reentrant=True, preserve_rng_state=False).sum().backward()


def test_steps_are_counted_under_vmap_and_compile():
    plain, x = QuantumPool2d(2, every=2, unit="step"), torch.randn(3, 2, 4, 4)
    twins = torch.vmap(copy.deepcopy(plain)), torch.compile(copy.deepcopy(plain), backend="aot_eager")
    for _ in range(3):
        torch.testing.assert_close([twin(x) for twin in twins], [plain(x)] * 2)
