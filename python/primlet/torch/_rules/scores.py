"""What attention does to its scores between the first product and the softmax: scales, masks and casts."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Node

from primlet.torch._nodes import arguments_of, insert, is_cast, is_tensor, is_view, layout_of, name_of, shape_of, value
from primlet.torch._operands import Operands
from primlet.torch._rules.patterns import either_order, is_number, scaled
from primlet.torch._sizes import Sizes, normal
from primlet.torch._views import dense_strides

aten = torch.ops.aten

# Adding this much absorbs a score, and so does the same as putting it in the score's place.
_ABSORBS_SCORES = -1e9


@dataclass
class Scores:
    scale: float = 1
    masks: list[tuple[Node, Node]] = field(default_factory=list)  # Each comes with the scores that it broadcasts to.

    def read(self, node: Node, operands: Operands) -> Node | None:
        """Walks back from the softmax's input, and returns the first product."""
        while (node := alone(node)) is not None and name_of(node) != "bmm":
            if name_of(node) == "baddbmm":
                return self._biased(node)
            if product := scaled(node):
                node, self.scale = product[0], self.scale * product[1]
                continue
            found = _masked(node, operands) if self.scale == 1 else None
            if found is None or shape_of(found[0]) != shape_of(node):
                return None
            self.masks.append((found[1], node))
            node = found[0]
        return node

    def _biased(self, product: Node) -> Node | None:
        given = arguments_of(product)
        if not is_number(given["alpha"]) or given["beta"] not in (0, 1) or (given["beta"] and self.scale != 1):
            return None
        self.scale *= given["alpha"]
        if given["beta"]:
            self.masks.append((product.args[0], product))
        return product

    def unscaled(self, node: Node) -> Node:
        """The query or the key, before a factor that the scale can take over."""
        if (product := scaled(node)) is None:
            return node
        self.scale *= product[1]
        return product[0]


def _masked(node: Node, operands: Operands) -> tuple[Node, Node] | None:
    """The scores and an additive mask, if the node applies one."""
    for scores, mask in either_order(node, "add"):
        if is_tensor(mask) and value(mask).is_floating_point() and _leads_to_product(scores):
            return scores, _absorbing(mask) if value(node).dtype == torch.float16 else mask
    if name_of(node) == "masked_fill":
        scores, condition, fill = node.args
    elif name_of(node) == "where":
        condition, scores, fill = node.args
    else:
        return None
    bias = _number_in(fill)
    if bias is None or not bias <= _ABSORBS_SCORES or not is_tensor(scores):
        return None
    choices = (0.0, bias) if name_of(node) == "where" else (bias, 0.0)
    return scores, insert(node, aten.where.self, condition, *map(operands.number, choices))


def _absorbing(mask: Node) -> Node:
    """In f16, adding the lowest number absorbs a score. The primitive adds in f32, where that takes a lower one."""
    if "absorbing" not in mask.meta:
        first = min(mask.users)
        wide = insert(first, aten._to_copy.default, mask, dtype=torch.float32)
        is_lowest = insert(first, aten.eq.Scalar, mask, torch.finfo(torch.float16).min)
        mask.meta["absorbing"] = insert(first, aten.masked_fill.Scalar, wide, is_lowest, _ABSORBS_SCORES)
    return mask.meta["absorbing"]


def _leads_to_product(node: Any) -> bool:
    node = alone(node) if is_tensor(node) else None
    if product := scaled(node):
        return _leads_to_product(product[0])
    if name_of(node) in ("add", "masked_fill", "where"):
        return any(map(_leads_to_product, node.args))
    return name_of(node) in ("bmm", "baddbmm")


def alone(node: Node) -> Any:
    """The node before any casts and changes of the batch's shape. None if anything else reads one on the way."""
    matrix = shape_of(node)[-2:]
    while True:
        first = node
        while is_view(node) and len(node.users) == 1:
            node = node.args[0]
        if len(node.users) != 1 or not is_tensor(node):
            return None
        if first is not node and not all(_is_stack_of(matrix, each, node) for each in (first, node)):
            return first
        if not is_cast(node) and name_of(node) != "clone":
            return node
        node = node.args[0]


def _is_stack_of(matrix: Sizes, node: Node, root: Node) -> bool:
    """Whether the node has all the root's elements, in row-major order, as matrices of that shape."""
    shape, strides = shape_of(node), layout_of(node)[0]
    is_dense = all(
        size == 1 or have == want for size, have, want in zip(shape, strides, dense_strides(shape), strict=True)
    )
    return is_dense and shape[-2:] == matrix and normal(math.prod(shape)) == normal(math.prod(shape_of(root)))


def _number_in(argument: Any) -> float | None:
    """The value of a number, or of a constant of rank 0."""
    if is_number(argument):
        return argument
    if not is_tensor(argument) or value(argument).dim() != 0:
        return None
    if name_of(argument) == "lift_fresh_copy":
        with unset_fake_temporarily():
            return float(getattr(argument.graph.owning_module, argument.args[0].target))
    is_filled = name_of(argument) in ("scalar_tensor", "full") and is_number(argument.args[-1])
    return float(argument.args[-1]) if is_filled else None


def boolean_form(mask: Node) -> Node:
    """PyTorch turns a boolean mask into zeros and -inf, which are four times as much to read."""
    if name_of(mask) == "where" and [_number_in(each) for each in mask.args[1:]] == [0, -math.inf]:
        return mask.args[0]
    return mask
