"""Mixtures of experts, in the two ways that transformers spells them without a loop.

Both give a row for each of a token's k experts, and end in the sum of those rows times the routing weights. One sorts
the rows by expert and uses grouped products, and the other gathers an expert's weights for each row.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from primlet._types import Function
from primlet.torch._nodes import GROUPED_FALLBACK, arguments_of, is_tensor, name_of, shape_of, value
from primlet.torch._operands import Operands
from primlet.torch._rules.activations import activation
from primlet.torch._rules.patterns import either_order, operands_of
from primlet.torch._sizes import Size, Sizes, normal
from primlet.torch._steps import Step
from primlet.torch._views import View

_RESHAPES = ("view", "_unsafe_view", "unsqueeze", "squeeze", "clone", "alias")


class _Product(NamedTuple):
    """Each of the rows times its own expert's weights."""

    rows: Node
    weights: View
    experts: Node  # The node that says which those are.


class _Block(NamedTuple):
    gate_up: _Product
    function: Function
    down: _Product


def experts(node: Node, operands: Operands) -> list[Step] | None:
    given = arguments_of(node)
    if list(given.get("dim") or ()) not in ([1], [-2]) or given["keepdim"] or given["dtype"] is not None:
        return None
    for results, routing in either_order(node.args[0], "mul"):
        shape = shape_of(results) if is_tensor(results) and is_tensor(routing) else ()
        if len(shape) != 3 or shape_of(routing) != (*shape[:2], 1) or 0 in shape:
            continue
        tokens, chosen, width = shape
        if (found := _sorted(results, chosen, operands) or _gathered(results, shape, operands)) is None:
            continue
        block, src, flat_indices = found
        indices = operands.view(_unshaped(flat_indices)).reshaped(shape[:2])
        weights = operands.floats(_unshaped(routing)).reshaped(shape[:2])
        if indices is None or weights is None or src.shape != (tokens, width):
            continue
        tensors = {"src": src, "weights": block.gate_up.weights, "down_weights": block.down.weights}
        tensors |= {"indices": indices, "routing": weights, "dst": operands.floats(node)}
        return [Step("experts", tensors, {"function": block.function})]
    return None


def _sorted(results: Node, chosen: Size, operands: Operands) -> tuple[_Block, View, Node] | None:
    """The block, the tokens and the indices, if the results are put back in order after grouped products."""
    unsorted = operands_of(_unshaped(results), "index_copy")
    if not unsorted or unsorted[1] != 0 or shape_of(unsorted[0]) != shape_of(unsorted[3]):
        return None
    order, block = unsorted[2], _block(unsorted[3], _grouped_product, operands)
    sort = _result_of(order, "sort", 1)
    if block is None or sort is None or arguments_of(sort)["descending"] or value(order).ndim != 1:
        return None
    src, tokens = _rows_of(block.gate_up.rows)
    if src is None or operands_of(tokens, "floor_divide") != (order, chosen):
        return None
    if not _ends_groups(block.down.experts, sort, block.down.weights.shape[0]):
        return None
    return block, operands.floats(src), sort.args[0]


def _ends_groups(ends: Node, sort: Node, count: Size) -> bool:
    """Whether it is the running total of how often each expert is among what was sorted."""
    histogram = ends.args[0] if name_of(ends) == "cumsum" else None
    if histogram is None or name_of(histogram) != "histc":
        return False
    given = arguments_of(histogram)
    counted = given["self"]
    if name_of(counted) == "_to_copy" and value(counted).dtype == torch.float32:
        counted = counted.args[0]
    has_bin_for_each = (given["bins"], given["min"], given["max"]) == (count, 0, count - 1)
    return has_bin_for_each and (counted is sort.args[0] or _result_of(counted, "sort", 0) is sort)


def _gathered(results: Node, shape: Sizes, operands: Operands) -> tuple[_Block, View, Node] | None:
    """The same, if each token is repeated, and multiplied by copies of its experts' weights."""
    block = _block(results, _gathered_product, operands)
    if block is None:
        return None
    indices = block.down.experts
    # PyTorch counts a negative index from the end, where to primlet it is none or an error.
    if _result_of(_unshaped(indices), "topk", 1) is None or shape_of(indices) != (normal(shape[0] * shape[1]),):
        return None
    repeated = operands.floats(_unshaped(block.gate_up.rows))
    if repeated.shape != shape or (repeated.strides[1] != 0 and shape[1] != 1):
        return None
    return block, repeated.axes([0, 2]), indices


def _block(result: Node, product: Callable[[Node, Operands], _Product | None], operands: Operands) -> _Block | None:
    """The result is down(function(gate) * up), where gate and up are the halves of another product."""
    down = product(_unshaped(result), operands)
    for activated, up in either_order(down and _unshaped(down.rows), "mul"):
        found = activation(activated)
        halves = found and is_tensor(up) and operands_of(_whole_of(up), "split")
        if not (down and found and halves) or _whole_of(found[0]) is not _whole_of(up):
            continue
        gate_up, inner_width = product(_unshaped(halves[0]), operands), down.weights.shape[1]
        is_in_order = (found[0].args[1], up.args[1]) == (0, 1) and shape_of(up)[1:] == (inner_width,)
        is_whole_row = gate_up and gate_up.weights.shape[2] == shape_of(halves[0])[-1] == 2 * inner_width
        if gate_up and gate_up.experts is down.experts and is_in_order and is_whole_row:
            return _Block(gate_up, found[1], down)
    return None


def _grouped_product(node: Node, operands: Operands) -> _Product | None:
    if name_of(node) not in ("_grouped_mm", GROUPED_FALLBACK):
        return None
    rows, weights, ends, *options = arguments_of(node).values()
    if ends is None or value(rows).ndim != 2 or value(weights).ndim != 3 or any(each is not None for each in options):
        return None
    return _Product(rows, operands.floats(weights), ends)


def _gathered_product(node: Node, operands: Operands) -> _Product | None:
    """A batch of rows times matrices, or of matrices times columns."""
    for place, (gathered, rows) in enumerate(either_order(node, "bmm")):
        weights, indices = _rows_of(gathered)
        if weights is not None and value(weights).ndim == 3 and shape_of(rows)[2 - place] == 1:
            view = operands.floats(weights)
            return _Product(rows, view.transposed() if place == 0 else view, indices)
    return None


def _rows_of(node: Node) -> tuple[Any, Any]:
    """x and i, if the node is x[i]."""
    found = operands_of(node, "index")
    return (found[0], found[1][0]) if found and len(found[1]) == 1 else (None, None)


def _whole_of(node: Node) -> Any:
    """The operation, if the node is one of its several results."""
    return node.args[0] if node.target is operator.getitem else None


def _result_of(node: Node, name: str, place: int) -> Any:
    """The operation, if it has this name and the node is this one of its results."""
    return node.args[0] if name_of(_whole_of(node)) == name and node.args[1] == place else None


def _unshaped(node: Node) -> Node:
    """The node that has the same elements in the same order, before any changes of shape."""
    while name_of(node) in _RESHAPES and value(node).dtype == value(node.args[0]).dtype:
        node = node.args[0]
    return node
