"""Corrects the strides that PyTorch predicts for some calls, where a permuted input makes them differ from eager's."""

from __future__ import annotations

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.fx import GraphModule, Node

# Eager mode gives these a row-major result, or a channels-last one for such an image.
_CALLS = ("batch_norm", "max_pool1d", "_max_pool1d")


def correct_strides(module: GraphModule) -> None:
    """Works on Dynamo's graph."""
    graph = module.graph
    calls = [node for node in graph.nodes if _is_mispredicted(node)]
    for node in calls:
        users = list(node.users)
        with graph.inserting_after(node):
            corrected = graph.call_function(laid_out_like, (node, node.args[0]))
        for user in users:
            user.replace_input_with(node, corrected)
    if calls:
        module.recompile()


def laid_out_like(result: Tensor, image: Tensor) -> Tensor:
    return result.contiguous(memory_format=suggest_memory_format(image))


def _is_mispredicted(node: Node) -> bool:
    if node.op != "call_function" or getattr(node.target, "__name__", "") not in _CALLS or not node.args:
        return False
    result = node.meta.get("example_value")
    return isinstance(result, torch.Tensor) and result.is_cpu and result.layout == torch.strided and result.ndim > 2
