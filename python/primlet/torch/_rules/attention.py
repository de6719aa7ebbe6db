"""Attention, whether it is PyTorch's fused operator or spelt out."""

from __future__ import annotations

import torch
from torch.fx import Node

from primlet.torch._nodes import FLOATS, arguments_of, name_of, shape_of, value
from primlet.torch._operands import Operands
from primlet.torch._rules.alibi import alibi_in
from primlet.torch._rules.masks import boolean_form, filled_form, skippable_form
from primlet.torch._rules.scores import Scores
from primlet.torch._rules.sinks import before_softmax
from primlet.torch._sizes import Sizes, normal
from primlet.torch._steps import Refusal, Step
from primlet.torch._views import Buffer, View

_RESHAPES = ("view", "_unsafe_view")


def fused(node: Node, operands: Operands) -> list[Step] | None:
    """The result and the log-sum-exp both give this one call."""
    operation = node.args[0]
    given = arguments_of(operation)
    if given["dropout_p"] != 0 or isinstance(given["scale"], Node):
        raise Refusal("it has dropout, or its scale changes")
    query, key, values = map(operands.floats, (given["query"], *_unrepeated(given["key"], given["value"])))
    read = {each.args[1]: operands.floats(each) for each in (*operation.users, node)}
    dst = read.get(0) or Buffer.dense(query.dtype, (*query.shape[:-1], values.shape[-1])).whole
    tensors = {"query": query, "key": key, "value": values, "dst": dst}
    if 1 in read:
        tensors["log_sum_exp"] = read[1]
    call = Step("attention", tensors, {"scale": given["scale"], "causal": "top_left" if given["is_causal"] else None})
    masks = [(boolean_form(given["attn_mask"]), _shape_of_scores(call))] if given["attn_mask"] is not None else []
    return _with_masks(call, masks, operands)


def spelt_out(node: Node, operands: Operands) -> list[Step] | None:
    """bmm(softmax(bmm(query, key) * scale + masks), value), with casts and changes of the batch's shape between. The
    scores may be capped, and the softmax may have sinks."""
    if (before := before_softmax(node.args[0])) is None:
        return None
    (last, sinks), scores = before, Scores()
    product = scores.read(last, operands)
    # bmm has one batch axis. The batch and the heads are told apart where the scores have four axes.
    shapes = {shape_of(each) for each in [last, *(masked for _, masked in scores.masks)]}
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

    tensors = {"query": by_head(query), "key": by_head(key), "value": by_head(values), "dst": by_head(node)}
    if is_transposed:
        tensors["key"] = tensors["key"].transposed()
    if sinks is not None:
        if (of_heads := _one_for_each_head(by_head(sinks))) is None:
            return None
        tensors["sinks"] = of_heads
    call = Step("attention", tensors, {"scale": scores.scale, "soft_cap": scores.soft_cap})
    return _with_masks(call, [(mask, shape_of(masked)) for mask, masked in scores.masks], operands)


def _shape_of_scores(call: Step) -> Sizes:
    return *call["query"].shape[:-1], call["key"].shape[-2]


def _one_for_each_head(view: View) -> View | None:
    """The vector that a view of [batch, heads, ...] repeats along all its other axes, if it does."""
    repeats = all(view.shape[axis] == 1 or view.strides[axis] == 0 for axis in (0, 2, 3))
    return view.axes([1]) if repeats else None


def _with_masks(call: Step, masks: list[tuple[Node, Sizes]], operands: Operands) -> list[Step] | None:
    """Each mask comes with the shape of the scores that it was added to, and the last to be added comes first."""
    shape, steps = _shape_of_scores(call), []
    for place, (mask, masked) in enumerate(masks):
        if masked == shape and (steps := _with_slopes(call, mask, operands)):
            call, masks = steps.pop(), masks[:place] + masks[place + 1 :]
            break
    while len(masks) > 1 and masks[-1][1] == masks[-2][1] and (both := filled_form(masks[-1][0], masks[-2][0])):
        masks = [*masks[:-2], (both, masks[-1][1])]
    total, hides_alone = None, len(masks) == 1 and not call.options.get("causal")
    for mask, masked in masks:
        view = operands.view(skippable_form(mask, operands) if hides_alone else mask)
        if (spread := view.expanded(masked).reshaped(shape) if masked != shape else view) is None:
            return None
        if total is None:
            total = spread.unexpanded()
        else:
            steps.append(operands.sum(total, spread.unexpanded()))
            total = steps[-1]["dst"]
    return [*steps, call if total is None else call.having(mask=total)]


def _with_slopes(call: Step, bias: Node, operands: Operands) -> list[Step]:
    """There are no steps unless the bias is ALiBi's."""
    shape = _shape_of_scores(call)
    alibi = alibi_in(bias, shape, 0 if call.options.get("causal") else normal(shape[3] - shape[2]))
    slopes = alibi and _one_for_each_head(operands.view(alibi.slopes).expanded(shape))
    if alibi is None or slopes is None or slopes.dtype not in FLOATS:
        return []
    if alibi.factor == -1:
        return [call.having(alibi_slopes=slopes)]
    scaled = Buffer.dense(torch.float32, slopes.shape).whole
    scaling = Step("eltwise", {"src": slopes, "dst": scaled}, {"function": ("linear", -alibi.factor, 0)})
    return [scaling, call.having(alibi_slopes=scaled)]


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
