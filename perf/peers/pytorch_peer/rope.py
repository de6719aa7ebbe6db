"""Rotary embeddings."""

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
    cos_table, sin_table = (table.to(src) for table in tables)
    (a, b), (out_a, out_b) = ((x[..., ::2], x[..., 1::2]) if op["interleaved"] else x.chunk(2, -1) for x in (src, out))

    def call() -> None:
        cos, sin = torch.embedding(cos_table, positions), torch.embedding(sin_table, positions)
        torch.mul(a, cos, out=out_a).addcmul_(b, sin, value=-1)
        torch.mul(b, cos, out=out_b).addcmul_(a, sin)

    return call
