"""All that Quanvo uses of torch's private interfaces. tests/nn/test_torch_internals.py checks each."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import nn

Function = TypeVar("Function", bound=Callable[..., Any])

OPENMP_LIBRARY = torch._C.__file__  # it links to the OpenMP runtime whose threads torch uses
in_function_transform = torch._C._are_functorch_transforms_active  # such as torch.vmap or torch.func.grad
outside_function_transforms = torch._C._DisableFuncTorch


def hooks_of(module: nn.Module) -> dict[str, Any]:
    """Find the attributes that hold a module's hooks."""
    return {name: hooks for name, hooks in vars(module).items() if "hook" in name}


def constant_when_compiling(function: Function) -> Function:
    """Do what `torch.compiler.assume_constant_result` does, without its seconds of importing."""
    vars(function)["_dynamo_marked_constant"] = True
    return function
