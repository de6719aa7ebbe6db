"""Operations that change a type or a layout."""

import functools
from collections.abc import Callable

import torch

from .calls import Call, Message, Tensors


def reorder_call(_op: Message, tensors: Tensors) -> Call:
    if len(tensors) > 2:
        raise ValueError("this peer takes no scales or zero points")
    return lambda: tensors["dst"].copy_(tensors["src"])


def quantize_call(op: Message, tensors: Tensors) -> Call:
    if op["searches"]:
        raise ValueError("this peer does not search for scales")
    src, dst, scales = tensors["src"], tensors["dst"], tensors["dst_scales"]
    if "dst_zero_points" in tensors or src.dim() != 2 or scales.shape[-1] != src.shape[-1]:
        raise ValueError("this peer takes one matrix, with scales along its columns and no zero points")
    scales = scales.view(-1, 1, src.shape[-1])
    grouped, codes = (x.unflatten(0, (len(scales), -1)) for x in (src, dst))
    wide = torch.empty_like(grouped, dtype=torch.float32)

    def call() -> None:
        largest = wide.copy_(grouped).abs_().amax(1, keepdim=True)
        scales.copy_(largest.div_(127.5))
        codes.copy_(torch.div(grouped, scales, out=wide).round_().clamp_(-128, 127))

    return call


@functools.cache
def compiled_cast(fp8: torch.dtype) -> Callable[..., Tensors]:
    largest = torch.finfo(fp8).max

    def cast(src: torch.Tensor, scale: torch.Tensor, amax: torch.Tensor) -> Tensors:
        wide = src.float()
        codes = (wide * scale).clamp(-largest, largest).to(fp8)
        most = torch.maximum(amax, wide.abs().max())
        return {"dst": codes, "dst_transposed": codes.t().contiguous(), "amax": most, "scale_inverse": 1 / scale}

    compiled: Callable[..., Tensors] = torch.compile(cast, dynamic=False, fullgraph=True)
    torch._dynamo.config.recompile_limit = 1000  # Once for each shape, and never back to eager.
    return compiled


def cast_transpose_call(_op: Message, tensors: Tensors) -> Call:
    if tensors["src"].is_cuda:
        cast = compiled_cast(tensors["dst"].dtype)
        return lambda: cast(tensors["src"], tensors["scale"], tensors["amax"])
    src, dst, scale, amax = tensors["src"], tensors["dst"], tensors["scale"], tensors["amax"]
    crossed = tensors["dst_transposed"].view(torch.uint8)
    largest = torch.finfo(dst.dtype).max
    wide = torch.empty(src.shape, dtype=torch.float32)

    def call() -> None:
        low, high = torch.aminmax(wide.copy_(src))
        torch.maximum(amax, torch.maximum(-low, high), out=amax)
        dst.copy_(wide.mul_(scale).clamp_(-largest, largest))
        crossed.copy_(dst.view(torch.uint8).t())
        torch.reciprocal(scale, out=tensors["scale_inverse"])

    return call
