"""A bias that the graph shows to be ALiBi's: a slope for each head, times the distance from the query to the key."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch.fx import Node

from primlet.torch._nodes import arguments_of, is_tensor, is_view, layout_of, name_of, root_of, shape_of, value
from primlet.torch._rules.patterns import either_order, operands_of, scaled
from primlet.torch._sizes import Size, Sizes, normal

# A narrower type would round the distances, or their products with the slopes.
_EXACT = (torch.int32, torch.int64, torch.float32)


class Alibi(NamedTuple):
    """The bias is factor * slopes * distance."""

    slopes: Node
    factor: float


def alibi_in(bias: Node, scores: Sizes, first_position: Size) -> Alibi | None:
    """For scores of [batch, heads, Q, K], whose first query stands where that key does."""
    product, factor = _unscaled(bias)
    for first, second in either_order(product, "mul"):
        distance, own_factor = _unscaled(first)
        if is_tensor(second) and _is_distance(distance, scores[-2:], first_position):
            return Alibi(second, factor * own_factor)
    return None


def _unscaled(node: Any) -> tuple[Any, float]:
    """The node before any signs, factors, exact casts and leading axes, and the product of those factors."""
    factor = 1.0
    while is_tensor(node) and value(node).dtype in _EXACT:
        if is_view(node) and _only_broadcasts(node):
            node = root_of(node)
        elif name_of(node) == "_to_copy" and value(node).dtype == torch.float32:
            node = node.args[0]
        elif name_of(node) == "neg":
            node, factor = node.args[0], -factor
        elif product := scaled(node):
            node, factor = product[0], factor * product[1]
        else:
            return node, factor
    return None, factor


def _varying_axes(node: Node) -> dict[int, tuple[Size, Size]]:
    """The size and the stride of each axis along which the elements differ, by its place from the end."""
    axes = zip(reversed(shape_of(node)), reversed(layout_of(node)[0]), strict=True)
    return {place: (size, stride) for place, (size, stride) in enumerate(axes) if size != 1 and stride != 0}


def _only_broadcasts(view: Node) -> bool:
    return layout_of(view)[1] == 0 and _varying_axes(view) == _varying_axes(root_of(view))


def _is_distance(node: Any, matrix: Sizes, first_position: Size) -> bool:
    """Whether it is |key - (query + first_position)|."""
    difference = operands_of(node.args[0], "sub") if name_of(node) == "abs" else ()
    for keys, queries in (difference, difference[::-1]) if difference else ():
        first_key, first_query = _count_start(keys, 0, matrix[1]), _count_start(queries, 1, matrix[0])
        if first_key is not None and first_query is not None and normal(first_query - first_key - first_position) == 0:
            return True
    return False


def _count_start(node: Any, place: int, length: Size) -> Size | None:
    """The first element, if it counts up by one along that axis from the end, and is the same along the others."""
    if not is_tensor(node) or name_of(count := root_of(node)) != "arange" or value(count).dtype not in _EXACT:
        return None
    given = arguments_of(count)
    start = given.get("start", 0)
    start = value(start) if isinstance(start, Node) else start
    counts = given.get("step", 1) == 1 and _varying_axes(node) == ({place: (length, 1)} if length != 1 else {})
    return normal(start) + layout_of(node)[1] if counts and isinstance(start, (int, torch.SymInt)) else None
