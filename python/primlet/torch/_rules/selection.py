"""masked_select. Its result's size depends on the data, so it is a call of its own and not a step."""

from __future__ import annotations

import torch
from torch.fx import Node

from primlet.torch._nodes import FLOATS, is_tensor, name_of, shape_of, value

_TYPES = (*FLOATS, torch.float64, torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


def select_with_primlet(node: Node) -> None:
    """Points a masked_select, or x[mask], at primlet's operator."""
    if name_of(node) not in ("masked_select", "index"):
        return
    x, mask = node.args
    if name_of(node) == "index":
        if len(mask) != 1 or not is_tensor(mask[0]) or shape_of(mask[0]) != shape_of(x):
            return
        mask = mask[0]
    is_plain = all(value(each).is_cpu and value(each).dim() <= 8 for each in (x, mask))
    if is_plain and value(mask).dtype == torch.bool and value(x).dtype in _TYPES:
        node.target, node.args = torch.ops.primlet.masked_select.default, (x, mask)
