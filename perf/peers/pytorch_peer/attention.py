"""Attention, by PyTorch's fused kernel. Its masks are made beforehand, and pages are gathered beforehand too."""

import functools
import itertools
import math
from collections.abc import Callable

import torch

from .calls import Call, Message, Tensors


def added_mask(
    op: Message, query: torch.Tensor, keys: int, mask: torch.Tensor | None, slopes: torch.Tensor | None
) -> torch.Tensor | None:
    """The given mask with causality, the window and ALiBi folded in, unless they change no score."""
    queries = query.shape[2]
    if op["causal"] == "none" and op["window"] == 0 and slopes is None:
        return mask
    positions = torch.arange(queries) + (0 if op["causal"] == "top_left" else keys - queries)
    ahead = torch.arange(keys, dtype=torch.int32) - positions.int()[:, None]
    hidden = ahead.abs() >= (op["window"] or math.inf)
    if op["causal"] != "none":
        hidden = (hidden & (ahead < 0)) | (ahead > op["lookahead"])
    if slopes is None and not hidden.any():
        return mask
    added = query.new_zeros(()) if slopes is None else -slopes.float()[None, :, None, None] * ahead.abs()
    added = torch.where(hidden, -math.inf, added)
    if mask is None:
        return added
    return added.float() + mask if mask.is_floating_point() else torch.where(mask.bool(), added, -math.inf)


def fused_call(
    op: Message,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None,
    tensors: Tensors,
) -> Callable[[], torch.Tensor]:
    slopes = tensors.get("alibi_slopes")
    starts_at_top_left = op["causal"] == "top_left" or (op["causal"] != "none" and query.shape[2] == key.shape[2])
    is_causal = starts_at_top_left and op["window"] == op["lookahead"] == 0 and mask is None and slopes is None
    return functools.partial(
        torch.nn.functional.scaled_dot_product_attention,
        query,
        key,
        value,
        None if is_causal else added_mask(op, query, key.shape[2], mask, slopes),
        is_causal=is_causal,
        scale=op["scale"],
        enable_gqa=query.shape[1] != key.shape[1],
    )


def sequences_in(rows: torch.Tensor, side: str, tensors: Tensors) -> list[torch.Tensor]:
    """Each sequence's part of a tensor, as a batch of one. `side` is "query" or "key"."""
    if f"{side}_offsets" in tensors:
        ends = itertools.pairwise(tensors[f"{side}_offsets"].tolist())
        return [rows[first:last].transpose(0, 1)[None] for first, last in ends]
    lengths = tensors[f"{side}_lengths"].tolist() if f"{side}_lengths" in tensors else [rows.shape[2]] * len(rows)
    if side == "key" and "page_table" in tensors:
        used = (row[: math.ceil(n / rows.shape[2])] for row, n in zip(tensors["page_table"], lengths, strict=True))
        whole = [rows[pages].transpose(0, 1).flatten(1, 2).contiguous() for pages in used]
    else:
        whole = list(rows)
    return [each[None, :, :length] for each, length in zip(whole, lengths, strict=True)]


def attention_call(op: Message, tensors: Tensors) -> Call:
    query, key, value, mask = tensors["src"], tensors["weights_key"], tensors["weights_value"], tensors.get("mask")
    if not query.dtype == key.dtype == value.dtype:
        raise ValueError("its query, key and value have one type")
    if op["soft_cap"] != 0 or "sinks" in tensors or "log_sum_exp" in tensors:
        raise ValueError("its attention has no soft cap, sinks or log-sum-exp")
    if not any(name.endswith(("_lengths", "_offsets")) for name in tensors):
        whole = fused_call(op, query, key, value, mask, tensors)
        return lambda: {"dst": whole()}

    # Padding would cost it more than a call for each sequence does.
    outputs, queries = (sequences_in(rows, "query", tensors) for rows in (tensors["dst"].zero_(), query))
    keys, values = (sequences_in(rows, "key", tensors) for rows in (key, value))
    masks = [None] * len(keys) if mask is None else sequences_in(mask.expand(*query.shape[:-1], -1), "query", tensors)
    steps = [
        (out, fused_call(op, q, k, v, None if m is None else m[..., : k.shape[2]], tensors))
        for out, q, k, v, m in zip(outputs, queries, keys, values, masks, strict=True)
        if q.numel() > 0 and k.numel() > 0
    ]
    return lambda: [out.copy_(attend()) for out, attend in steps]
