"""Keeps the experts of transformers in one graph.

Up to PyTorch 2.10.0, transformers looks at the addresses of bf16 tensors before each grouped product on the CPU. Dynamo
cannot trace that, so it would break the graph several times in every layer. While Dynamo traces, this gives the answer
that transformers itself gives for f32: its own operator multiplies the experts, at any address.
"""

from __future__ import annotations

import contextlib
from types import FunctionType, ModuleType

import torch

from primlet._imports import when_imported


def keep_experts_in_graphs() -> None:
    if torch.__version__ < "2.10.1":
        when_imported("transformers.integrations.moe", _skip_check_of_addresses)


def _skip_check_of_addresses(moe: ModuleType) -> None:
    # Another release may lack the function, or give it other parameters.
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        original = moe._can_use_grouped_mm
        # A copy, since Dynamo would trace a call of the original as one of its substitute.
        on_other_devices = FunctionType(original.__code__, original.__globals__)

        def can_use_grouped_mm(input: torch.Tensor, weight: torch.Tensor, offs: torch.Tensor) -> bool:
            return bool(weight.device.type != "cpu" and on_other_devices(input, weight, offs))

        torch.compiler.substitute_in_graph(original)(can_use_grouped_mm)
