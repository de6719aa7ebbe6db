"""What attention does to its scores between the first product and the softmax: scales, a cap, masks and casts."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node

from primlet.torch._nodes import arguments_of, is_cast, is_tensor, is_view, layout_of, name_of, shape_of, value
from primlet.torch._operands import Operands
from primlet.torch._rules.masks import ABSORBS_SCORES, absorbing_form, additive_form
from primlet.torch._rules.patterns import either_order, is_number, number_in, scaled
from primlet.torch._sizes import Sizes, normal
from primlet.torch._views import dense_strides


@dataclass
class Scores:
    scale: float = 1
    soft_cap: float | None = None
    masks: list[tuple[Node, Node]] = field(default_factory=list)  # Each comes with the scores that it broadcasts to.

    def read(self, node: Node, operands: Operands) -> Node | None:
        """Walks back from the softmax's input, and returns the first product."""
        while (node := alone(node)) is not None and name_of(node) != "bmm":
            if name_of(node) == "baddbmm":
                return self._biased(node)
            if product := scaled(node):
                node, self.scale = product[0], self.scale * product[1]
                continue
            if name_of(node) == "tanh" and self.soft_cap is None and self.scale != 0:
                # c * tanh(x) caps the score c * x at |c|, so the scale keeps c.
                node, self.soft_cap = node.args[0], abs(self.scale)
                continue
            found = _masked(node, operands) if self._takes_masks else None
            if found is None or shape_of(found[0]) != shape_of(node):
                return None
            self.masks.append((found[1], node))
            node = found[0]
        return node

    @property
    def _takes_masks(self) -> bool:
        """The primitive adds its mask last."""
        return self.scale == 1 and self.soft_cap is None

    def _biased(self, product: Node) -> Node | None:
        given = arguments_of(product)
        if not is_number(given["alpha"]) or given["beta"] not in (0, 1) or (given["beta"] and not self._takes_masks):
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
            return scores, absorbing_form(mask) if value(node).dtype == torch.float16 else mask
    if name_of(node) == "masked_fill":
        scores, condition, fill = node.args
    elif name_of(node) == "where":
        condition, scores, fill = node.args
    else:
        return None
    bias = number_in(fill)
    if bias == torch.finfo(torch.float16).min:
        # An f16 model hides keys so, even once its scores are wider. The primitive adds in f32, which takes more.
        bias = torch.finfo(torch.float32).min
    if bias is None or not bias <= ABSORBS_SCORES or not is_tensor(scores):
        return None
    choices = (0.0, bias) if name_of(node) == "where" else (bias, 0.0)
    return scores, additive_form(condition, choices, operands)


def _leads_to_product(node: Any) -> bool:
    node = alone(node) if is_tensor(node) else None
    if product := scaled(node):
        return _leads_to_product(product[0])
    if name_of(node) in ("add", "masked_fill", "where", "tanh"):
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
