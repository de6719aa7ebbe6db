"""Refuses the tensors whose meaning goes beyond their elements. It is imported only once PyTorch has been."""

from __future__ import annotations

import torch
from torch.autograd import forward_ad

from primlet._tracing import TracedError


def refuse_derivatives(name: str, tensor: torch.Tensor) -> None:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            f"{name} requires a gradient, which primlet does not record; expected detach() or torch.no_grad()"
        )
    if forward_ad.unpack_dual(tensor).tangent is not None:
        raise ValueError(f"{name} has a tangent, which primlet does not propagate; expected detach()")


def refuse_unfaithful(name: str, tensor: torch.Tensor) -> None:
    from torch.fx.experimental.proxy_tensor import get_proxy_mode  # It is too slow to import with PyTorch.

    if torch.jit.is_tracing() or get_proxy_mode() is not None or torch._subclasses.fake_tensor.is_fake(tensor):
        raise TracedError(
            f"{name} is being traced, but a trace records only primlet's plain functions on tensors and numbers; "
            "expected eager mode"
        )
    if torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
        raise TypeError(f"{name} is a {type(tensor).__name__}, which redefines its elements; expected a plain tensor")
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor) or torch._is_functional_tensor(tensor):
        raise TypeError(
            f"{name} is inside a torch.func transform, which primlet cannot follow; expected a plain tensor"
        )
    refuse_derivatives(name, tensor)
