"""Rotary position embedding."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from typing import Any

from torch.fx import Node

from primlet._types import Pairing
from primlet.torch._nodes import arguments_of, is_cast, is_tensor, is_view, name_of, root_of, shape_of, value
from primlet.torch._operands import Operands
from primlet.torch._rules.patterns import either_order, operands_of, scaled
from primlet.torch._sizes import normal, quotient
from primlet.torch._steps import Step
from primlet.torch._views import View


def from_whole_rows(node: Node, operands: Operands) -> list[Step] | None:
    """x * cos + turned * sin, where each pair (a, b) of x is (-b, a) in `turned`."""
    for straight, crossed in either_order(node, "add"):
        for (x, cos), (turned, sin) in itertools.product(either_order(straight, "mul"), either_order(crossed, "mul")):
            first, second, pairing = _joined(turned)
            if name_of(first) != "neg" or not all(map(is_tensor, (x, cos, sin))):
                continue
            is_turned = _pairs(operands.view(x), pairing) == (operands.view(second), operands.view(first.args[0]))
            if is_turned and all(_has_one_angle_a_pair(table, pairing, operands) for table in (cos, sin)):
                tables = [_pairs(operands.floats(table), pairing)[0] for table in (cos, sin)]
                return _steps(node, operands.floats(x), tables, pairing, operands)
    return None


def from_halves(node: Node, operands: Operands) -> list[Step] | None:
    """cat(a * cos - b * sin, b * cos + a * sin), where a and b are the halves of x."""
    first, second, pairing = _joined(node)
    terms = operands_of(first, "sub")
    if not terms:
        return None
    others = {frozenset(operands_of(term, "mul")) for term in operands_of(second, "add")}
    for (a, cos), (b, sin) in itertools.product(*(either_order(term, "mul") for term in terms)):
        if all(map(is_tensor, (a, b, cos, sin))) and others == {frozenset((b, cos)), frozenset((a, sin))}:
            x = operands.floats(a).narrowed(-1, 0, shape_of(node)[-1]) if shape_of(a) else None
            if x and _pairs(x, pairing) == (operands.view(a), operands.view(b)):
                return _steps(node, x, [operands.floats(cos), operands.floats(sin)], pairing, operands)
    return None


def _steps(node: Node, x: View, tables: list[View], pairing: Pairing, operands: Operands) -> list[Step] | None:
    """The model's cosines and sines become the primitive's tables, in which each position has its own row."""
    shape = tables[0].shape
    if x.shape != shape_of(node) or tables[1].shape != shape or shape[-1:] != (x.shape[-1] // 2,):
        return None
    rows = normal(math.prod(shape[:-1]))
    cos, sin = (table.reshaped((rows, shape[-1])) for table in tables)
    positions = operands.count(rows).reshaped(shape[:-1])
    if cos is None or sin is None or positions is None:
        return None
    tensors = {"src": x, "positions": positions, "cos": cos, "sin": sin, "dst": operands.floats(node)}
    return [Step("rope", tensors, {"pairing": pairing})]


def _pairs(view: View, pairing: Pairing) -> tuple[View, ...]:
    """The first and the second element of each pair. There are none if the rows cannot be paired."""
    count = quotient(view.shape[-1], 2) if view.rank > 0 else None
    if not isinstance(count, int):
        return ()
    if pairing == "half_split":
        return view.narrowed(-1, 0, count), view.narrowed(-1, count, count)
    strides = (*view.strides[:-1], normal(2 * view.strides[-1]))
    return tuple(replace(view.narrowed(-1, start, count), strides=strides) for start in (0, 1))


def _joined(node: Any) -> tuple[Any, Any, Pairing]:
    """The nodes that give the first and the second element of each of the node's pairs, or None for both."""
    is_flattened = name_of(node) in ("view", "_unsafe_view") and shape_of(node)[:-1] == shape_of(node.args[0])[:-2]
    join = node.args[0] if is_flattened else node
    is_pair = name_of(join) == ("stack" if is_flattened else "cat") and len(join.args[0]) == 2
    first, second = (
        join.args[0] if is_pair and arguments_of(join)["dim"] in (-1, value(join).dim() - 1) else (None, None)
    )
    return first, second, "interleaved" if is_flattened else "half_split"


def _has_one_angle_a_pair(node: Node, pairing: Pairing, operands: Operands) -> bool:
    """Whether the way that a table was made shows that both elements of each pair are equal."""
    if not _pairs(operands.view(node), pairing):
        return False
    first, second, joined_as = _joined(node)
    if first is not None:
        return first is second and joined_as == pairing
    if is_view(node):
        view, root = operands.view(node), root_of(node)
        size = view.shape[-1]
        starts = (view.offset, *view.unexpanded().strides[:-1])
        if view.strides[-1] != 1 or not all(quotient(start, size) is not None for start in starts):
            return False
        whole = operands.view(root)
        if name_of(root) == "clone" and pairing == "interleaved":  # This is how repeat_interleave(2) is traced.
            return whole.shape[-1] == 2 and (whole.strides[-1], operands.view(root.args[0]).strides[-1]) == (1, 0)
        has_same_rows = whole.shape[-1:] == (size,) and whole.strides[-1] == 1 and whole.is_whole
        return has_same_rows and _has_one_angle_a_pair(root, pairing, operands)
    source = node.args[0] if name_of(node) in ("cos", "sin") or is_cast(node) else (scaled(node) or [None])[0]
    return source is not None and _has_one_angle_a_pair(source, pairing, operands)
