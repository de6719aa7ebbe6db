"""Rotary position embedding."""

from __future__ import annotations

import itertools
import math
from typing import Any

import torch
from torch.fx import Node

from primlet.torch._nodes import arguments_of, insert, is_cast, is_tensor, is_view, name_of, root_of, shape_of, value
from primlet.torch._operands import Operands
from primlet.torch._rules.patterns import either_order, operands_of, scaled
from primlet.torch._sizes import normal, quotient
from primlet.torch._steps import Step
from primlet.torch._views import View


def rotated_half(node: Node, operands: Operands) -> list[Step] | None:
    """x * cos + cat(-second half of x, first half of x) * sin."""
    for straight, crossed in either_order(node, "add"):
        for (x, cos), (turned, sin) in itertools.product(either_order(straight, "mul"), either_order(crossed, "mul")):
            # The primitive takes one angle for both elements of a pair.
            if is_tensor(x) and _is_turned(turned, x, operands):
                is_paired = _halves_are_equal(cos, operands) and _halves_are_equal(sin, operands)
                return _steps(node, operands.floats(x), cos, sin, operands) if is_paired else None
    return None


def joined_halves(node: Node, operands: Operands) -> list[Step] | None:
    """cat(a * cos - b * sin, b * cos + a * sin), where a and b are the halves of x."""
    parts = _joined_on_last_axis(node)
    terms = operands_of(parts[0], "sub") if parts else ()
    if not terms:
        return None
    second = {frozenset(operands_of(term, "mul")) for term in operands_of(parts[1], "add")}
    for (a, cos), (b, sin) in itertools.product(*(either_order(term, "mul") for term in terms)):
        if all(map(is_tensor, (a, b, cos, sin))) and second == {frozenset((b, cos)), frozenset((a, sin))}:
            first = operands.floats(a)
            x = first.narrowed(-1, 0, shape_of(node)[-1]) if first.rank > 0 else first
            if _halves(x) == (first, operands.view(b)) and shape_of(cos)[-1:] == first.shape[-1:]:
                return _steps(node, x, cos, sin, operands)
    return None


def _steps(node: Node, x: View, cos: Node, sin: Node, operands: Operands) -> list[Step] | None:
    """The model's cosines and sines become the primitive's tables, in which each position has its own row."""
    *rows, size = shape_of(cos)
    half = x.shape[-1] // 2
    if x.shape != shape_of(node) or shape_of(cos) != shape_of(sin) or size not in (half, 2 * half):
        return None
    count = normal(math.prod(rows))
    cosines, sines = (operands.floats(table).reshaped((count, size)) for table in (cos, sin))
    positions = operands.view(_row_numbers(cos)).narrowed(0, 0, count).reshaped(tuple(rows))
    if cosines is None or sines is None or positions is None:
        return None
    tables = {"cos": cosines.narrowed(1, 0, half), "sin": sines.narrowed(1, 0, half)}
    return [Step("rope", {"src": x, "positions": positions, **tables, "dst": operands.floats(node)})]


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
