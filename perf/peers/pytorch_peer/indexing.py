"""Operations that pick elements or rows."""

import torch

from .calls import Call, Message, Tensors


def masked_select_call(_op: Message, tensors: Tensors) -> Call:
    src, mask = tensors["src"], tensors["mask"]
    count = torch.masked_select(src, mask).numel()
    if count > tensors["dst"].numel():
        raise ValueError("it cannot truncate the output")
    tensors["count"].fill_(count)
    out = tensors["dst"][:count]
    return lambda: torch.masked_select(src, mask, out=out)


def gather_call(_op: Message, tensors: Tensors) -> Call:
    table, indices = tensors["table"], tensors["src"].view(-1)
    out = tensors["dst"].view(-1, *table.shape[1:])
    return lambda: torch.index_select(table, 0, indices, out=out)


def top_k_call(op: Message, tensors: Tensors) -> Call:
    src, out = tensors["src"], (tensors["dst"], tensors["indices"])
    if out[1].dtype != torch.int64:
        raise ValueError("its indices are s64")
    return lambda: torch.topk(src, op["k"], op["axis"], op["largest"], out=out)
