"""The rules that turn ATen nodes into steps.

A rule gives steps that fill the node's result. It gives None if its pattern is not there, and raises Refusal if the
pattern is there but cannot be lowered. For each operation, the larger patterns come first.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from torch.fx import Node

from primlet.torch._operands import Operands
from primlet.torch._rules import (
    attention,
    channels,
    convolutions,
    elementwise,
    experts,
    images,
    movement,
    norms,
    products,
    reductions,
    rope,
)
from primlet.torch._steps import Step

Rule: TypeAlias = Callable[[Node, Operands], list[Step] | None]

_ARITHMETIC: list[Rule] = [elementwise.unary, elementwise.binary]

RULES: dict[str, list[Rule]] = {
    **dict.fromkeys(elementwise.UNARY, [elementwise.unary]),
    **dict.fromkeys(reductions.ALGORITHMS, [reductions.reduction]),
    **dict.fromkeys(reductions.SOFTMAXES, [reductions.softmax]),
    **dict.fromkeys(products.PRODUCTS, [products.product]),
    **dict.fromkeys(images.POOLINGS, [images.pooling]),
    **dict.fromkeys(["maximum", "minimum"], _ARITHMETIC),
    **dict.fromkeys(["clone", "_to_copy"], [movement.copy]),
    **dict.fromkeys(["embedding", "index_select"], [movement.gather]),
    "topk": [reductions.top_k],
    "cat": [rope.from_halves, movement.concatenation],
    "stack": [movement.concatenation],
    "add": [convolutions.folded, rope.from_whole_rows, *_ARITHMETIC],
    "sub": [convolutions.folded, *_ARITHMETIC],
    "mul": [convolutions.folded, norms.spelt_out, elementwise.unary, elementwise.gated, elementwise.binary],
    "div": [convolutions.folded, norms.spelt_out, *_ARITHMETIC],
    "sum": [experts.experts, reductions.reduction],
    "bmm": [attention.spelt_out, products.product],
    "_prelu_kernel": [elementwise.prelu],
    "where": [elementwise.unary, elementwise.prelu],
    "convolution": [convolutions.convolution],
    "primlet.resampling": [images.resampling],
    channels.BATCH_NORM: [convolutions.folded, channels.batch_norm],
    "_native_batch_norm_legit": [images.instance_norm],
    "native_group_norm": [images.group_norm],
    "native_layer_norm": [norms.layer_norm],
    "_fused_rms_norm": [norms.rms_norm],
    "_scaled_dot_product_flash_attention_for_cpu": [attention.fused],
}
