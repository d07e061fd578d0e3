"""Each private interface of torch still does what Quanvo needs. If not, mend nn/torch_internals.py."""

import ctypes
import sys

import pytest
import torch
from torch import nn

from quanvo.nn import torch_internals


def test_torch_tells_when_a_function_transform_is_active():
    seen = [torch_internals.in_function_transform()]

    def note(x):
        seen.append(torch_internals.in_function_transform())
        return x.sum()

    torch.vmap(note)(torch.ones(2)), torch.func.grad(note)(torch.ones(2))
    assert seen == [False, True, True]


def test_torch_lets_a_draw_step_outside_vmap():
    def draw(x):
        with torch_internals.outside_function_transforms():
            number = int(torch.randint(1, 9, ()))
        return x * number

    assert torch.vmap(draw)(torch.ones(2)).all()


def test_torch_keeps_a_modules_hooks_where_they_can_be_moved_from():
    old, new, seen = nn.Identity(), nn.Identity(), []
    old.register_forward_pre_hook(lambda *_: seen.append("before"))
    old.register_forward_hook(lambda *_: seen.append("after"), with_kwargs=True)
    old.register_full_backward_hook(lambda *_: seen.append("backward"))
    vars(new).update(torch_internals.hooks_of(old))
    new(torch.ones((), requires_grad=True)).backward()
    assert seen == ["before", "after", "backward"]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the kernels start threads of their own")
def test_torch_links_to_an_openmp_runtime_that_the_kernels_can_share():
    assert hasattr(ctypes.CDLL(torch_internals.OPENMP_LIBRARY), "GOMP_parallel")


def test_a_constant_for_the_compiler_is_marked_as_torch_would_mark_it():
    ours = torch_internals.constant_when_compiling(lambda: 0)
    assert vars(ours) == vars(torch.compiler.assume_constant_result(lambda: 0))
