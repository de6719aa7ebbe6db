"""Recognises functions of one value, whether they are one operation or spelt out."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from torch.fx import Node

from primlet._types import Function
from primlet.torch._nodes import arguments_of, name_of
from primlet.torch._rules.patterns import is_close, is_number, operands_of, scaled, shifted, squared


def _clip(low: Any, high: Any) -> Function | None:
    if not all(bound is None or is_number(bound) for bound in (low, high)):
        return None
    return "clip", low, high


# Each gives the function from the operation's arguments.
NAMED: dict[str, Callable[[dict[str, Any]], Function | None]] = {
    "relu": lambda _: "relu",
    "leaky_relu": lambda given: ("relu", given["negative_slope"]) if is_number(given["negative_slope"]) else None,
    "gelu": lambda given: "gelu_tanh" if given["approximate"] == "tanh" else "gelu_erf",
    "silu": lambda _: "swish",
    "sigmoid": lambda _: "logistic",
    "tanh": lambda _: "tanh",
    "exp": lambda _: "exp",
    "log": lambda _: "log",
    "sqrt": lambda _: "sqrt",
    "abs": lambda _: "abs",
    "hardtanh": lambda given: _clip(given["min_val"], given["max_val"]),
    "clamp": lambda given: _clip(given["min"], given["max"]),
    "clamp_min": lambda given: _clip(given["min"], None),
    "clamp_max": lambda given: _clip(None, given["max"]),
}

_ROOT_OF_2_OVER_PI = math.sqrt(2 / math.pi)

# GELU is x / 2 * (1 + outer(polynomial of x)). A polynomial has a coefficient for each power.
_GELUS = {
    "erf": ("gelu_erf", {1: math.sqrt(0.5)}),
    "tanh": ("gelu_tanh", {1: _ROOT_OF_2_OVER_PI, 3: _ROOT_OF_2_OVER_PI * 0.044715}),
}

# No known spelling is deeper, and the search doubles with each level.
_DEEPEST = 6


def activation(node: Any) -> tuple[Node, Function] | None:
    """x and f, if the node is f(x)."""
    if (named := NAMED.get(name_of(node))) is not None:
        function = named(arguments_of(node))
        return (node.args[0], function) if function else None
    if (x := squared(node)) is not None:
        return x, "square"
    for depth in (1, 2):
        coefficient, factors = _factors(node, depth)
        if len(factors) == 2:
            for x, other in (factors, factors[::-1]):
                if function := _spelt_out(coefficient, x, other):
                    return x, function
    return None


def _spelt_out(coefficient: float, x: Node, other: Node) -> Function | None:
    """The function that coefficient * x * other is."""
    if coefficient == 1 and name_of(other) == "sigmoid":
        inner = _polynomial(other.args[0], x)
        return ("swish", inner[1]) if inner and inner.keys() == {1} else None
    outer, one = shifted(other) or (None, 0)
    if outer is None or coefficient != 0.5 or one != 1 or name_of(outer) not in _GELUS:
        return None
    function, wanted = _GELUS[name_of(outer)]
    inner = _polynomial(outer.args[0], x)
    matches = inner and inner.keys() == wanted.keys() and all(is_close(inner[power], wanted[power]) for power in wanted)
    return function if matches else None


def _factors(node: Any, depth: int) -> tuple[float, list[Node]]:
    """The product of a product's numbers, and its tensors."""
    if is_number(node):
        return node, []
    pair = operands_of(node, "mul") if depth > 0 else ()
    if not pair:
        return 1, [node]
    (first, left), (second, right) = (_factors(each, depth - 1) for each in pair)
    return first * second, left + right


def _polynomial(node: Any, x: Node, depth: int = _DEEPEST) -> dict[int, float] | None:
    if node is x:
        return {1: 1}
    if is_number(node):
        return {0: node}
    if (raised := operands_of(node, "pow")) and raised[0] is x and raised[1] in (2, 3):
        return {int(raised[1]): 1}
    pair = scaled(node) or operands_of(node, "mul") or operands_of(node, "add")
    if not pair or depth == 0:
        return None
    left, right = (_polynomial(each, x, depth - 1) for each in pair)
    if left is None or right is None:
        return None
    terms = [*left.items(), *right.items()]
    if name_of(node) != "add":
        terms = [(p + q, a * b) for p, a in left.items() for q, b in right.items()]
    return {power: sum(coefficient for each, coefficient in terms if each == power) for power, _ in terms}
