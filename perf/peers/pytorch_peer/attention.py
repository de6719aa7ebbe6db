"""Attention and its rotary embedding."""

import torch

from .calls import Call, Message, Tensors


def rope_call(op: Message, tensors: Tensors) -> Call:
    src, positions, out = tensors["src"], tensors["positions"].long(), tensors[op["output"]]
    if op["rotated"] not in (0, src.shape[-1]) or out is src:
        raise ValueError("this peer turns whole rows, and not in place")
    pairs = src.shape[-1] // 2
    if "cos" in tensors:
        tables = tensors["cos"], tensors["sin"]
    else:  # Engines make these once.
        frequencies = op["base"] ** (-torch.arange(pairs, dtype=torch.float64) / pairs)
        angles = torch.arange(int(positions.max()) + 1)[:, None] * frequencies
        tables = angles.cos(), angles.sin()
    cos_table, sin_table = (table.to(src.dtype) for table in tables)
    (a, b), (out_a, out_b) = ((x[..., ::2], x[..., 1::2]) if op["interleaved"] else x.chunk(2, -1) for x in (src, out))

    def call() -> None:
        cos, sin = torch.embedding(cos_table, positions), torch.embedding(sin_table, positions)
        torch.mul(a, cos, out=out_a).addcmul_(b, sin, value=-1)
        torch.mul(b, cos, out=out_b).addcmul_(a, sin)

    return call


def attention_call(op: Message, tensors: Tensors) -> Call:
    query, key, value, mask = tensors["src"], tensors["weights_key"], tensors["weights_value"], tensors.get("mask")
    causal = op["causal"] != "none"
    if "query_lengths" in tensors or "key_lengths" in tensors:
        raise ValueError("it takes no lengths")
    if op["causal"] == "bottom_right" and query.shape[2] != key.shape[2]:
        raise ValueError("its causal mask starts at the top left")
    options = {"is_causal": causal, "scale": op["scale"], "enable_gqa": query.shape[1] != key.shape[1]}
    return lambda: {"dst": torch.nn.functional.scaled_dot_product_attention(query, key, value, mask, **options)}
