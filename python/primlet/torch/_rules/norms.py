"""Norms over the last axis. A scale, a shift or a residual that is spelt out beside one is fused in later."""

from __future__ import annotations

import math
from typing import Any

from torch.fx import Node

from primlet.torch._nodes import arguments_of, is_tensor, name_of, shape_of, uncast, value
from primlet.torch._operands import Operands
from primlet.torch._rules.patterns import either_order, is_number, operands_of, shifted, squared
from primlet.torch._steps import Refusal, Step
from primlet.torch._views import View


def layer_norm(node: Node, operands: Operands) -> list[Step] | None:
    return _named("layer_norm", node, operands)


def rms_norm(node: Node, operands: Operands) -> list[Step] | None:
    return _named("rms_norm", node, operands)


def spelt_out(node: Node, operands: Operands) -> list[Step] | None:
    """x * rsqrt(mean(x * x) + epsilon), where x may be y - mean(y), and the mean of its squares var(y)."""
    for x, spread in _quotients_by_roots(node):
        spread, epsilon = shifted(spread) or (spread, 0.0)
        centred = _centred(x)
        averaged = _over_last_axis(spread, "mean")
        is_mean_square = averaged is not None and (root := squared(averaged)) is not None and uncast(root) is uncast(x)
        if not is_mean_square and (centred is None or _variance_of(spread) is not centred):
            continue
        tensors = {"src": operands.floats(centred or x), "dst": operands.floats(node)}
        return [Step("layer_norm" if centred else "rms_norm", tensors, {"epsilon": epsilon})]
    return None


def _named(op: str, node: Node, operands: Operands) -> list[Step]:
    operation, result = node.args
    given = arguments_of(operation)
    if result != 0 or not is_number(given["eps"]):
        raise Refusal("its statistics are used, or its epsilon is not a fixed number")
    nodes = {"src": given["input"], "scale": given["weight"], "shift": given.get("bias"), "dst": node}
    axes = len(given["normalized_shape"])
    tensors = {name: _flattened(operands.floats(each), axes) for name, each in nodes.items() if each is not None}
    return [Step(op, tensors, {"epsilon": given["eps"]})]


def _flattened(view: View, axes: int) -> View:
    flat = view.reshaped((*view.shape[:-axes], math.prod(view.shape[-axes:]))) if axes > 1 else view
    if flat is None:
        raise Refusal("the normalised axes are not dense")
    return flat


def _quotients_by_roots(node: Node) -> list[tuple[Node, Any]]:
    """Each x and s for which the node is x / sqrt(s)."""
    found = [(x, factor.args[0]) for x, factor in either_order(node, "mul") if name_of(factor) == "rsqrt"]
    if (pair := operands_of(node, "div")) and name_of(pair[1]) == "sqrt":
        found.append((pair[0], pair[1].args[0]))
    return [(x, spread) for x, spread in found if is_tensor(x) and shape_of(x) == shape_of(node)]


def _over_last_axis(node: Any, name: str) -> Node | None:
    """The input of such a reduction, if it keeps the axis."""
    given = arguments_of(node) if name_of(node) == name else {}
    if not given.get("keepdim") or given.get("dtype") is not None:
        return None
    return node.args[0] if list(given["dim"] or ()) in ([-1], [value(node).dim() - 1]) else None


def _centred(node: Node) -> Node | None:
    pair = operands_of(node, "sub")
    return pair[0] if pair and _over_last_axis(pair[1], "mean") is pair[0] else None


def _variance_of(node: Any) -> Node | None:
    x = _over_last_axis(node, "var")
    return x if x is not None and arguments_of(node).get("correction") == 0 else None
