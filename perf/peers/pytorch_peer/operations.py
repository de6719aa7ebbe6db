"""PyTorch's equivalents of primlet's types and operations."""

import torch

from . import attention, conversions, functions, images, indexing, matmul, reductions, rope
from .calls import Call, Message, Tensors

TYPES = {
    "f64": torch.float64,
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "s64": torch.int64,
    "s32": torch.int32,
    "s16": torch.int16,
    "s8": torch.int8,
    "u8": torch.uint8,
    "boolean": torch.bool,
    "f8_e4m3": torch.float8_e4m3fn,
    "f8_e5m2": torch.float8_e5m2,
    "f8_e4m3_fnuz": torch.float8_e4m3fnuz,
    "f8_e5m2_fnuz": torch.float8_e5m2fnuz,
}

OPERATIONS = {
    "masked_select": indexing.masked_select_call,
    "matmul": matmul.matmul_call,
    "reduction": reductions.reduction_call,
    "softmax": reductions.softmax_call,
    "cast_transpose": conversions.cast_transpose_call,
    "reorder": conversions.reorder_call,
    "eltwise": functions.eltwise_call,
    "binary": functions.eltwise_call,
    "gated_activation": functions.eltwise_call,
    "norm": reductions.norm_call,
    "gather": indexing.gather_call,
    "scatter": indexing.scatter_call,
    "top_k": indexing.top_k_call,
    "rope": rope.rope_call,
    "quantize": conversions.quantize_call,
    "attention": attention.attention_call,
    "convolution": images.convolution_call,
    "pooling": images.pooling_call,
    "resampling": images.resampling_call,
    "group_norm": images.group_norm_call,
}


def tensor_in(span: torch.Tensor, spec: Message) -> torch.Tensor:
    if spec["type"] == "u4" and spec["name"].startswith("weights") and span.is_cuda:  # A byte for each nibble.
        return torch.stack([span & 15, span >> 4], -1).as_strided(spec["shape"], spec["strides"])
    if spec["type"] not in TYPES:
        raise ValueError(f"it has no type {spec['type']}")
    return span.view(TYPES[spec["type"]]).as_strided(spec["shape"], spec["strides"])


def call_for(op: Message, tensors: Tensors) -> Call:
    if op["op"] not in OPERATIONS:
        raise ValueError(f"this peer has no {op['op']}")
    return OPERATIONS[op["op"]](op, tensors)
