"""A scale and a shift for each channel, as a batch norm has in eval mode."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node

from primlet.torch._formulas import Formula, Formulas, Kept, Term
from primlet.torch._nodes import arguments_of, is_tensor, name_of, operation_of, shape_of, value
from primlet.torch._operands import Operands
from primlet.torch._rules.patterns import either_order, is_number, only_first_result, operands_of
from primlet.torch._steps import Refusal, Step
from primlet.torch._views import Buffer, View

BATCH_NORM = "_native_batch_norm_legit_no_training"

_VECTORS = ("weight", "bias", "running_mean", "running_var")


class Affine(NamedTuple):
    """x * scale + shift. Each has one element for each channel, in any shape."""

    x: Node
    scale: Term | None
    shift: Term | None


def affine_of(node: Node, formulas: Formulas) -> Affine | None:
    """What the node does to each channel, if that follows from the model's weights."""
    if name_of(operation_of(node)) == BATCH_NORM:
        return _of_batch_norm(node, formulas) if only_first_result(node) else None
    name = name_of(node)
    pairs = list(either_order(node, name)) if name in ("mul", "add") else []
    if name in ("sub", "div") and (pair := operands_of(node, name)):
        pairs = [(pair[0], pair[1])]
    for x, other in pairs:
        if is_tensor(x) and shape_of(x) == shape_of(node) and _is_per_channel(other, node):
            if (term := formulas.of(other)) is None:
                continue
            if name in ("sub", "div"):
                term = Formula(_negated if name == "sub" else _inverted, term)
            return Affine(x, term, None) if name in ("mul", "div") else Affine(x, None, term)
    return None


def batch_norm(node: Node, operands: Operands) -> list[Step] | None:
    """A product and a sum, which become one step or the post-ops of an earlier one."""
    given = arguments_of(operation_of(node))
    if not only_first_result(node) or not is_number(given["eps"]):
        raise Refusal("its statistics are used, or its epsilon is not a fixed number")
    src, dst = operands.floats(given["input"]), operands.floats(node)
    steps: list[Step] = []
    if (found := _of_batch_norm(node, operands.formulas)) and found.scale and found.shift:
        scale, shift = (Kept(each, src.shape[1:2]).whole for each in (found.scale, found.shift))
    else:
        steps, scale, shift = _computed_at_each_call(given, operands)
    for _ in range(src.rank - 2):
        scale, shift = scale.unsqueezed(1), shift.unsqueezed(1)
    scaled = Buffer(torch.float32, dst.shape, dst.strides).whole
    return [*steps, _binary("mul", src, scale, scaled), _binary("add", scaled, shift, dst)]


def _is_per_channel(operand: Any, result: Node) -> bool:
    shape = shape_of(result)
    if not is_tensor(operand) or len(shape) < 3 or not value(operand).is_floating_point():
        return False
    wanted = (shape[1], *[1] * (len(shape) - 2))
    return shape_of(operand) in (wanted, (1, *wanted))


def _of_batch_norm(node: Node, formulas: Formulas) -> Affine | None:
    given = arguments_of(operation_of(node))
    terms = {name: formulas.of(given[name]) for name in _VECTORS if given[name] is not None}
    if None in terms.values() or not is_number(given["eps"]):
        return None
    scale = Formula(_scale, terms.get("weight"), terms["running_var"], given["eps"])
    return Affine(given["input"], scale, Formula(_shift, terms.get("bias"), terms["running_mean"], scale))


def _computed_at_each_call(given: dict[str, Any], operands: Operands) -> tuple[list[Step], View, View]:
    """The steps for statistics that are not the model's own, and then the scale and the shift."""
    weight = operands.floats(given["weight"] or operands.number(1))
    bias = operands.floats(given["bias"] or operands.number(0))
    mean, variance = operands.floats(given["running_mean"]), operands.floats(given["running_var"])
    total, root, scale, centre, shift = (Buffer.dense(torch.float32, mean.shape).whole for _ in range(5))
    steps = [
        Step("eltwise", {"src": variance, "dst": total}, {"function": ("linear", 1, given["eps"])}),
        Step("eltwise", {"src": total, "dst": root}, {"function": "sqrt"}),
        _binary("div", weight, root, scale),
        _binary("mul", mean, scale, centre),
        _binary("sub", bias, centre, shift),
    ]
    return steps, scale, shift


def _binary(function: str, src: View, operand: View, dst: View) -> Step:
    return Step("binary", {"src": src, "operand": operand, "dst": dst}, {"function": function})


def _scale(weight: Tensor | None, variance: Tensor, epsilon: float) -> Tensor:
    return (1 if weight is None else weight.float()) / (variance.float() + epsilon).sqrt()


def _shift(bias: Tensor | None, mean: Tensor, scale: Tensor) -> Tensor:
    return (0 if bias is None else bias.float()) - mean.float() * scale


def _negated(term: Tensor) -> Tensor:
    return -term.float()


def _inverted(term: Tensor) -> Tensor:
    return 1 / term.float()
