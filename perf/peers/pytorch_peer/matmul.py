"""Matrix products."""

import torch

from .calls import Call, Message, Tensors
from .functions import function_call


def int4_call(op: Message, tensors: Tensors) -> Call:
    """PyTorch's kernel for CUDA, in which a weight is scale * (code - 8) + zero, all in bf16."""
    given = {"src", "weights", "weights_scales", "weights_zero_points", "dst"}
    if set(tensors) != given or not op["groups"]["weights"] or op["quantizes_src"] or op["post_ops"]:
        raise ValueError("its int4 kernel takes scales and zero points in groups, and nothing else")
    src, codes, scales = tensors["src"], tensors["weights"].mT, tensors["weights_scales"]
    packed = torch._convert_weight_to_int4pack((codes[:, ::2] << 4 | codes[:, 1::2]).contiguous(), 8)
    zeros = (8 - tensors["weights_zero_points"].float()) * scales
    values = torch.stack([scales.bfloat16(), zeros.bfloat16()], -1).contiguous()
    return lambda: {"dst": torch._weight_int4pack_mm(src, packed, op["groups"]["weights"][0], values)}


def matmul_call(op: Message, tensors: Tensors) -> Call:
    if op["weights_type"] == "u4":
        return int4_call(op, tensors)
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
