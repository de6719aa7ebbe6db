"""Rotary position embedding."""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import Node

from primlet.torch._nodes import arguments_of, insert, is_cast, is_tensor, is_view, name_of, root_of, shape_of, value
from primlet.torch._operands import Operands
from primlet.torch._rules.patterns import either_order, scaled
from primlet.torch._sizes import quotient
from primlet.torch._steps import Step
from primlet.torch._views import View

aten = torch.ops.aten


def rotated_half(node: Node, operands: Operands) -> list[Step] | None:
    """x * cos + cat(-second half of x, first half of x) * sin."""
    for straight, crossed in either_order(node, "add"):
        for x, cos in either_order(straight, "mul"):
            for turned, sin in either_order(crossed, "mul"):
                if is_tensor(x) and _is_turned(turned, x, operands) and shape_of(x) == shape_of(node):
                    return _steps(node, x, cos, sin, operands)
    return None


def _steps(node: Node, x: Node, cos: Any, sin: Any, operands: Operands) -> list[Step] | None:
    # The primitive takes one angle for both elements of a pair.
    if not all(_halves_are_equal(table, operands) and shape_of(table)[-1] == shape_of(x)[-1] for table in (cos, sin)):
        return None
    *rows, size = shape_of(cos)
    count: Any = 1
    for length in rows:
        count *= length
    tables = [operands.floats(table).reshaped((count, size)) for table in (cos, sin)]
    if shape_of(cos) != shape_of(sin) or tables[0] is None or tables[1] is None:
        return None
    positions = operands.view(_row_numbers(cos)).narrowed(0, 0, count).reshaped(tuple(rows))
    if positions is None:
        return None
    cosines, sines = (table.narrowed(1, 0, size // 2) for table in tables if table)
    tensors = {"src": operands.floats(x), "positions": positions, "cos": cosines, "sin": sines}
    return [Step("rope", {**tensors, "dst": operands.floats(node)})]


def _halves(view: View) -> tuple[View, View] | None:
    half = quotient(view.shape[-1], 2) if view.rank > 0 else None
    return (view.narrowed(-1, 0, half), view.narrowed(-1, half, half)) if isinstance(half, int) else None


def _joined_on_last_axis(node: Any) -> tuple[Node, ...]:
    is_pair = name_of(node) == "cat" and len(node.args[0]) == 2
    return tuple(node.args[0]) if is_pair and arguments_of(node)["dim"] in (-1, value(node).dim() - 1) else ()


def _is_turned(node: Any, x: Node, operands: Operands) -> bool:
    parts = _joined_on_last_axis(node)
    if not parts or name_of(parts[0]) != "neg":
        return False
    return _halves(operands.view(x)) == (operands.view(parts[1]), operands.view(parts[0].args[0]))


def _halves_are_equal(node: Any, operands: Operands) -> bool:
    if not is_tensor(node) or value(node).dim() == 0:
        return False
    if parts := _joined_on_last_axis(node):
        return parts[0] is parts[1]
    if is_view(node):
        view, root = operands.view(node), operands.view(root_of(node))
        size = view.shape[-1]
        starts_rows = all(quotient(step, size) is not None for step in (view.offset, *view.unexpanded().strides[:-1]))
        same_rows = root.shape[-1:] == (size,) and view.strides[-1] == root.strides[-1] == 1 and root.is_whole
        return same_rows and starts_rows and _halves_are_equal(root_of(node), operands)
    if product := scaled(node):
        return _halves_are_equal(product[0], operands)
    return (name_of(node) in ("cos", "sin") or is_cast(node)) and _halves_are_equal(node.args[0], operands)


def _row_numbers(table: Node) -> Node:
    """0, 1 and so on, for each row. They are made once, right after the table, so that they divide no layer."""
    if "row_numbers" not in table.meta:
        table.meta["row_numbers"] = insert(table.next, _count_rows, table)
    numbers: Node = table.meta["row_numbers"]
    return numbers


def _count_rows(table: torch.Tensor) -> torch.Tensor:
    return torch.arange(table.numel() // table.shape[-1], device="cpu")
