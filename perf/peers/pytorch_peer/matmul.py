"""Matrix products."""

import torch

from .calls import Call, Message, Tensors
from .functions import function_call


def matmul_call(op: Message, tensors: Tensors) -> Call:
    src, weights, dst, bias = tensors["src"], tensors["weights"], tensors["dst"], tensors.get("bias")
    steps = [function_call(step, dst, tensors.get(step["operand"]), dst) for step in op["post_ops"]]
    if op["quantizes_src"] or any(name.endswith(("_scales", "_zero_points")) for name in tensors):
        raise ValueError("this peer takes no scales or zero points")
    if op["packed"] and weights.is_cuda:
        weights = weights.mT.contiguous().mT  # As a linear layer keeps them.

    def call() -> None:
        if bias is None:
            torch.matmul(src, weights, out=dst)
        elif dst.dim() == 2:
            torch.addmm(bias, src, weights, out=dst)
        else:
            torch.matmul(src, weights, out=dst).add_(bias)
        for step in steps:
            step()

    return call
