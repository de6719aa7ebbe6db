"""ATen operations that are spelt out before lowering, because their parts have primitives."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch.nn.functional import gelu, layer_norm, linear, relu

aten = torch.ops.aten

# The `mask_type` of a mask with a row of keys for each sequence.
_PADDING = 1


def _multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> Any:
    """The fast path of nn.MultiheadAttention. Any element of its mask that is not zero hides a key."""
    if query.is_nested:
        return NotImplemented
    parts = zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    q, k, v = (linear(*part).unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts)
    scores = q @ k.mT / math.sqrt(width // heads)
    if mask is not None:
        scores = scores.masked_fill((mask[:, None, None] if mask_type == _PADDING else mask).bool(), -math.inf)
    weights = scores.softmax(-1)
    result = linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    return result, (weights.mean(1) if average_weights else weights) if need_weights else query.new_empty(0)


def _encoder_layer(x: Tensor, *given: Any) -> Any:
    """The fast path of nn.TransformerEncoderLayer."""
    if x.is_nested:
        return NotImplemented
    attention, (uses_gelu, norm_first, epsilon) = given[:6], given[6:9]
    norms, up, down = (given[9:11], given[11:13]), given[13:15], given[15:17]
    mask, mask_type = (*given[17:], None, None)[:2]

    def attend(x: Tensor) -> Any:
        return _multi_head_attention(x, x, x, *(*attention, mask, False, False, mask_type))[0]

    def feed_forward(x: Tensor) -> Any:
        return linear((gelu if uses_gelu else relu)(linear(x, *up)), *down)

    for block, norm in zip((attend, feed_forward), norms, strict=True):
        if norm_first:
            x = x + block(layer_norm(x, x.shape[-1:], *norm, epsilon))
        else:
            x = layer_norm(x + block(x), x.shape[-1:], *norm, epsilon)
    return x.contiguous()


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    **get_decompositions([aten.addcmul, aten.glu]),
    aten._native_multi_head_attention.default: _multi_head_attention,
    aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
