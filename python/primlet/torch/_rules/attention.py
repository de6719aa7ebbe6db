"""Attention, whether it is PyTorch's fused operator or spelt out."""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import Node

from primlet.torch._nodes import arguments_of, name_of, shape_of, value
from primlet.torch._operands import Operands
from primlet.torch._rules.scores import Scores, alone, boolean_form
from primlet.torch._sizes import Sizes
from primlet.torch._steps import Refusal, Step
from primlet.torch._views import Buffer, View

_RESHAPES = ("view", "_unsafe_view")


def fused(node: Node, operands: Operands) -> list[Step] | None:
    operation, result = node.args
    given = arguments_of(operation)
    if result != 0 or given["dropout_p"] != 0 or isinstance(given["scale"], Node):
        raise Refusal("its log-sum is used, it has dropout, or its scale changes")
    masks = [boolean_form(given["attn_mask"])] if given["attn_mask"] is not None else []
    options = {"scale": given["scale"], "causal": "top_left" if given["is_causal"] else None}
    heads = [operands.floats(each) for each in (given["query"], *_unrepeated(given["key"], given["value"]), node)]
    return _steps(heads, [operands.view(mask) for mask in masks], options)


def spelt_out(node: Node, operands: Operands) -> list[Step] | None:
    """bmm(softmax(bmm(query, key) * scale + masks), value), with casts and changes of the batch's shape between."""
    softmax = alone(node.args[0])
    if name_of(softmax) not in ("_softmax", "_safe_softmax") or softmax.args[1] not in (-1, value(softmax).dim() - 1):
        return None
    scores = Scores()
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
