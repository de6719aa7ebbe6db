"""Functions of each element, or of each pair."""

from __future__ import annotations

from torch.fx import Node

from primlet._types import Function
from primlet.torch._nodes import name_of, shape_of
from primlet.torch._operands import Operands
from primlet.torch._rules.activations import NAMED, activation, below_zero
from primlet.torch._rules.patterns import either_order, is_number, operands_of, scaled, shifted
from primlet.torch._steps import Refusal, Step

UNARY = [*NAMED, "pow", "neg", "rsub", "log1p"]

_BINARY = {"add": "add", "sub": "sub", "mul": "mul", "div": "div", "maximum": "max", "minimum": "min"}


def unary(node: Node, operands: Operands) -> list[Step] | None:
    found = activation(node) or _affine(node)
    if found is None:
        return None
    x, function = found
    tensors = {"src": operands.floats(x), "dst": operands.floats(node)}
    if function == ("linear", 1, -0.0) and name_of(node) == "mul":
        return [Step("reorder", tensors)]
    return [Step("eltwise", tensors, {"function": function})]


def gated(node: Node, operands: Operands) -> list[Step] | None:
    for activated, other in either_order(node, "mul"):
        found = activation(activated)
        if found and len(activated.users) == 1 and not is_number(other) and shape_of(activated) == shape_of(node):
            dst = operands.floats(node)
            tensors = {"gate": operands.floats(found[0]), "src": operands.floats(other), "dst": dst}
            return [Step("gated_activation", tensors, {"function": found[1]})]
    return None


def binary(node: Node, operands: Operands) -> list[Step] | None:
    pair = operands_of(node, name_of(node))
    if not pair:
        raise Refusal("it has an alpha or a rounding mode")
    dst = operands.floats(node)
    src, operand = (operands.floats(operands.number(each) if is_number(each) else each) for each in pair)
    return [Step("binary", {"src": src, "operand": operand, "dst": dst}, {"function": _BINARY[name_of(node)]})]


def prelu(node: Node, operands: Operands) -> list[Step] | None:
    """The operator, or where(x > 0, x, x * slopes)."""
    pairs = [node.args] if name_of(node) == "_prelu_kernel" else []
    if found := below_zero(node):
        pairs = [pair for pair in either_order(found[1], "mul") if pair[0] is found[0]]
    for x, slopes in pairs:
        tensors = {"src": operands.floats(x), "operand": operands.floats(slopes), "dst": operands.floats(node)}
        return [Step("binary", tensors, {"function": "prelu"})]
    return None


def _affine(node: Node) -> tuple[Node, Function] | None:
    """Adding -0.0 keeps the sign of a zero. A quotient is left out, since a reciprocal would round differently."""
    name = name_of(node)
    if name == "neg":
        return node.args[0], ("linear", -1, -0.0)
    if name == "mul" and (product := scaled(node)):
        return product[0], ("linear", product[1], -0.0)
    if total := shifted(node):
        return total[0], ("linear", 1, total[1])
    pair = operands_of(node, name)
    if name in ("sub", "rsub") and pair and is_number(pair[1]):
        return pair[0], ("linear", 1, -float(pair[1])) if name == "sub" else ("linear", -1, pair[1])
    return None
