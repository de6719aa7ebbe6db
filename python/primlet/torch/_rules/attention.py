"""Attention, whether it is PyTorch's fused operator or spelt out."""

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
from primlet.torch._steps import Refusal, Step
from primlet.torch._views import Buffer, View, dense_strides

aten = torch.ops.aten

_RESHAPES = ("view", "_unsafe_view")

# Adding this much absorbs a score, and so does the same as putting it in the score's place.
_ABSORBS_SCORES = -1e9


def fused(node: Node, operands: Operands) -> list[Step] | None:
    operation, result = node.args
    given = arguments_of(operation)
    if result != 0 or given["dropout_p"] != 0 or isinstance(given["scale"], Node):
        raise Refusal("its log-sum is used, it has dropout, or its scale changes")
    masks = [_boolean_form(given["attn_mask"])] if given["attn_mask"] is not None else []
    options = {"scale": given["scale"], "causal": "top_left" if given["is_causal"] else None}
    heads = [operands.floats(each) for each in (given["query"], *_unrepeated(given["key"], given["value"]), node)]
    return _steps(heads, [operands.view(mask) for mask in masks], options)


def spelt_out(node: Node, operands: Operands) -> list[Step] | None:
    """bmm(softmax(bmm(query, key) * scale + masks), value), with casts and changes of the batch's shape between."""
    softmax = _alone(node.args[0])
    if name_of(softmax) not in ("_softmax", "_safe_softmax") or softmax.args[1] not in (-1, value(softmax).dim() - 1):
        return None
    scores = _Scores()
    product = scores.read(softmax.args[0], operands)
    # bmm has one batch axis. The batch and the heads are told apart where the scores have four axes.
    shapes = {shape_of(each) for each in [softmax, *(masked for _, masked in scores.masks)]}
    batches = {shape[:2] for shape in shapes if len(shape) == 4}
    if product is None or len(batches) > 1 or max(map(len, shapes)) > 4:
        return None
    query, key, values = map(_unmerged, (*product.args[-2:], node.args[1]))
    batch = batches.pop() if batches else _batch_of(query)
    query, key = scores.unscaled(query), scores.unscaled(key)
    key, is_transposed = (key.args[0], False) if _swaps_last_axes(key) else (key, True)
    if not is_transposed:
        key, values = _unrepeated(key, values)

    def by_head(each: Node) -> View:
        view = operands.view(each)
        split = view if view.rank == 4 and view.shape[0] == batch[0] else view.reshaped((*batch, *view.shape[-2:]))
        if split is None:
            raise Refusal("its heads cannot be told from its batch")
        return split

    heads = [by_head(each) for each in (query, key, values, node)]
    if is_transposed:
        heads[1] = heads[1].transposed()
    masks = []
    for mask, masked in scores.masks:
        spread = operands.view(mask).expanded(shape_of(masked)).reshaped((*batch, *shape_of(masked)[-2:]))
        if spread is None:
            return None
        masks.append(spread.unexpanded())
    return _steps(heads, masks, {"scale": scores.scale})


@dataclass
class _Scores:
    """What happens between the first product and the softmax."""

    scale: float = 1
    masks: list[tuple[Node, Node]] = field(default_factory=list)  # Each comes with the scores that it broadcasts to.

    def read(self, node: Node, operands: Operands) -> Node | None:
        """Walks back from the softmax's input, and returns the first product."""
        while (node := _alone(node)) is not None and name_of(node) != "bmm":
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
    node = _alone(node) if is_tensor(node) else None
    if product := scaled(node):
        return _leads_to_product(product[0])
    if name_of(node) in ("add", "masked_fill", "where"):
        return any(map(_leads_to_product, node.args))
    return name_of(node) in ("bmm", "baddbmm")


def _alone(node: Node) -> Any:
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


def _unmerged(node: Node) -> Node:
    """An operand of bmm, as it was before its batch and heads were merged."""
    if name_of(node) not in _RESHAPES or shape_of(node.args[0])[2:] != shape_of(node)[1:]:
        return node
    node = node.args[0]
    while name_of(node) in ("clone", "expand") and shape_of(node) == shape_of(node.args[0]):
        node = node.args[0]
    return node


def _batch_of(query: Node) -> Sizes:
    return shape_of(query)[:2] if value(query).dim() == 4 else (1, shape_of(query)[0])


def _swaps_last_axes(node: Node) -> bool:
    rank = value(node).dim()
    return name_of(node) == "transpose" and {axis % rank for axis in node.args[1:]} == {rank - 2, rank - 1}


def _unrepeated(key: Node, values: Node) -> tuple[Node, Node]:
    """Keys and values before each head was repeated for its queries, which the primitive does without a copy."""
    before = _before_repeat(key), _before_repeat(values)
    if before[0] is None or before[1] is None or shape_of(before[0])[1] != shape_of(before[1])[1]:
        return key, values
    return before[0], before[1]


def _before_repeat(node: Node) -> Node | None:
    """x, if the node is x[:, :, None].expand(...).reshape(...)."""
    source = node
    for names in (_RESHAPES, ("clone",), ("expand",), ("slice", "alias"), ("slice", "alias")):
        if name_of(source) in names and (names[0] != "slice" or shape_of(source) == shape_of(source.args[0])):
            source = source.args[0]
    if name_of(source) != "unsqueeze" or source.args[1] not in (2, -3) or value(source).dim() != 5:
        return None
    shape, repeated = shape_of(source.args[0]), shape_of(node)
    return source.args[0] if (shape[0], *shape[2:]) == (repeated[0], *repeated[2:]) else None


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


def _boolean_form(mask: Node) -> Node:
    """PyTorch turns a boolean mask into zeros and -inf, which are four times as much to read."""
    if name_of(mask) == "where" and [_number_in(each) for each in mask.args[1:]] == [0, -math.inf]:
        return mask.args[0]
    return mask


def _steps(heads: list[View], masks: list[View], options: dict[str, Any]) -> list[Step]:
    tensors = dict(zip(("query", "key", "value", "dst"), heads, strict=True))
    steps = []
    while len(masks) > 1:
        first, second = masks.pop(), masks.pop()
        rank = max(first.rank, second.rank)
        padded = ((1,) * (rank - each.rank) + each.shape for each in (first, second))
        total = Buffer.dense(torch.float32, tuple(a if a != 1 else b for a, b in zip(*padded, strict=True))).whole
        steps.append(Step("binary", {"src": first, "operand": second, "dst": total}, {"function": "add"}))
        masks.append(total)
    if masks:
        tensors["mask"] = masks[0]
    return [*steps, Step("attention", tensors, options)]
