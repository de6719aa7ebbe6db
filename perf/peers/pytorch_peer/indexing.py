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


def scatter_call(op: Message, tensors: Tensors) -> Call:
    src, indices, dst, scales = tensors["src"], tensors["indices"], tensors["dst"], tensors.get("dst_scales")
    row = src.shape[indices.dim() :]
    src, slots = src.reshape(-1, *row), torch.unravel_index(indices.reshape(-1), dst.shape[: dst.dim() - len(row)])
    slots = tuple(each.long() for each in slots)
    quantizes = dst.element_size() == 1 and dst.dtype != src.dtype
    stored = dst.view(torch.uint8) if quantizes else dst  # FP8 cannot be indexed.

    def codes() -> torch.Tensor:
        x, top = src.float(), 127.5 if dst.dtype == torch.int8 else torch.finfo(dst.dtype).max
        if scales is not None and op["finds_scales"]:
            found = (x.abs().amax(-1, keepdim=True) / top).to(scales.dtype)
            scales[slots] = found
            x = x / found
        elif scales is not None:
            x = x / (scales.view(()) if scales.numel() == 1 else scales.expand(*dst.shape[:-1], 1)[slots])
        x = x.round().clamp_(-128, 127) if dst.dtype == torch.int8 else x.clamp(-top, top)
        return x.to(dst.dtype).view(torch.uint8)

    def call() -> None:
        stored.index_put_(slots, codes() if quantizes else src.to(dst.dtype))

    return call


def top_k_call(op: Message, tensors: Tensors) -> Call:
    src, out = tensors["src"], (tensors["dst"], tensors["indices"])
    if out[1].dtype != torch.int64:
        raise ValueError("its indices are s64")
    return lambda: torch.topk(src, op["k"], op["axis"], op["largest"], out=out)
