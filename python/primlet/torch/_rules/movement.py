"""Copies, concatenations and lookups."""

from __future__ import annotations

from torch.fx import Node

from primlet.torch._nodes import arguments_of, name_of, shape_of
from primlet.torch._operands import Operands
from primlet.torch._sizes import Size, normal
from primlet.torch._steps import Step


def copy(node: Node, operands: Operands) -> list[Step] | None:
    if node.kwargs.get("pin_memory"):
        return None
    return [Step("reorder", {"src": operands.floats(node.args[0]), "dst": operands.floats(node)})]


def concatenation(node: Node, operands: Operands) -> list[Step] | None:
    given = arguments_of(node)
    dst = operands.floats(node)
    axis = given["dim"] % dst.rank
    steps = []
    start: Size = 0
    for part in given["tensors"]:
        if 0 not in shape_of(part):  # An empty part need not have the others' rank.
            src = operands.floats(part).unsqueezed(axis) if name_of(node) == "stack" else operands.floats(part)
            steps.append(Step("reorder", {"src": src, "dst": dst.narrowed(axis, start, src.shape[axis])}))
            start = normal(start + src.shape[axis])
    return steps or None


def gather(node: Node, operands: Operands) -> list[Step] | None:
    given = arguments_of(node)
    table, dst = operands.view(node.args[0]), operands.view(node)
    indices = operands.view(given["indices"] if "indices" in given else given["index"])
    if name_of(node) == "index_select":
        if table.rank == 0 or indices.rank != 1:
            return None
        axis = given["dim"] % table.rank
        order = [axis, *(other for other in range(table.rank) if other != axis)]
        table, dst = table.axes(order), dst.axes(order)
    if table.rank > 1 and table.strides[-1] == dst.strides[-1] == 1:
        # Bytes need no alignment, so a table in a mapped file is never copied whole.
        table, dst = table.as_bytes(), dst.as_bytes()
    return [Step("gather", {"table": table, "indices": indices, "dst": dst})]
