"""Attention's softmax, which may take in a sink: one more score for each head, whose weight is then dropped."""

from __future__ import annotations

from typing import Any

from torch.fx import Node

from primlet.torch._nodes import arguments_of, is_tensor, layout_of, name_of, operation_of, root_of, shape_of, value
from primlet.torch._rules.patterns import operands_of
from primlet.torch._rules.scores import alone
from primlet.torch._sizes import normal
from primlet.torch._views import dense_strides


def before_softmax(weights: Node) -> tuple[Node, Node | None] | None:
    """The scores and any sinks, if the weights are softmax(scores) or softmax(cat([scores, sinks]))[..., :-1]."""
    node = alone(weights)
    if _is_softmax(node):
        return node.args[0], None
    if node is None or not _drops_last_column(node) or not _is_softmax(softmax := alone(root_of(node))):
        return None
    joined = _unshifted(alone(softmax.args[0]))
    if name_of(joined) != "cat" or not _is_last_axis(arguments_of(joined)["dim"], joined) or len(joined.args[0]) != 2:
        return None
    scores, sinks = joined.args[0]
    return (scores, sinks) if shape_of(sinks) == (*shape_of(scores)[:-1], 1) else None


def _is_last_axis(axis: Any, node: Node) -> bool:
    return axis in (-1, value(node).dim() - 1)


def _is_softmax(node: Any) -> bool:
    return name_of(node) in ("_softmax", "_safe_softmax") and _is_last_axis(node.args[1], node)


def _drops_last_column(view: Node) -> bool:
    """Whether it shows all the matrices of its root, in their order, each without its last column."""
    *stack, columns = shape_of(view)
    whole, root = (*stack, normal(columns + 1)), root_of(view)
    strides, offset = layout_of(view)
    steps = zip(whole, strides, dense_strides(whole), strict=True)
    is_spaced_as_whole = all(size == 1 or have == want for size, have, want in steps)
    is_as_large = dense_strides((1, *whole))[0] == dense_strides((1, *shape_of(root)))[0]
    return is_spaced_as_whole and offset == 0 and is_as_large and whole[-2:] == shape_of(root)[-2:]


def _unshifted(node: Any) -> Any:
    """x, if the node takes each row's largest element from x, which a softmax does not notice."""
    difference = operands_of(node, "sub")
    if not difference or not all(map(is_tensor, difference)):
        return node
    x, shift = difference
    is_largest = name_of(operation_of(shift)) in ("max", "amax") and operation_of(shift).args[0] is x
    return x if is_largest and shape_of(shift) == (*shape_of(x)[:-1], 1) else node
