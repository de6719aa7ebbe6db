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


def _elu(given: dict[str, Any]) -> Function | None:
    is_plain = is_number(given["alpha"]) and given["scale"] == given["input_scale"] == 1
    return ("elu", given["alpha"]) if is_plain else None


def _softplus(given: dict[str, Any]) -> Function | None:
    """Beyond its threshold PyTorch gives x, and from 15 on f32 cannot tell that from the function."""
    is_exact = is_number(given["beta"]) and is_number(given["threshold"]) and given["threshold"] >= 15
    return ("softplus", given["beta"]) if is_exact else None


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
    "hardsigmoid": lambda _: "hardsigmoid",
    "hardswish": lambda _: "hardswish",
    "mish": lambda _: "mish",
    "elu": _elu,
    "softplus": _softplus,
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
    if (ramp := _ramp(node)) is not None:
        return ramp[0], ("hardsigmoid", *ramp[1:])
    if (named := NAMED.get(name_of(node))) is not None:
        function = named(arguments_of(node))
        return (node.args[0], function) if function else None
    if (x := squared(node)) is not None:
        return x, "square"
    if name_of(node) == "log1p" and name_of(node.args[0]) == "exp":
        return node.args[0].args[0], ("softplus", 1)
    if (sides := below_zero(node)) is not None:
        function = _for_negatives(*sides)
        return (sides[0], function) if function else None
    for depth in (1, 2):
        coefficient, factors = _factors(node, depth)
        if len(factors) == 2:
            for x, other in (factors, factors[::-1]):
                if function := _spelt_out(coefficient, x, other):
                    return x, function
    return None


def below_zero(node: Any) -> tuple[Node, Any] | None:
    """x and y, if the node is where(x > 0, x, y)."""
    if not (choice := operands_of(node, "where")) or len(choice) != 3:
        return None
    test = name_of(choice[0])
    if test not in ("gt", "ge", "lt", "le") or not is_number(choice[0].args[1]) or choice[0].args[1] != 0:
        return None
    above, below = choice[1:] if test.startswith("g") else choice[:0:-1]
    return (above, below) if above is choice[0].args[0] else None


def _for_negatives(x: Node, below: Any) -> Function | None:
    """The function that is `below` for a negative x, and x otherwise."""
    term, factor = scaled(below) or (below, 1)
    if term is x:
        return "relu", factor
    power = term if name_of(term) == "expm1" else None
    if (difference := operands_of(term, "sub")) and name_of(difference[0]) == "exp" and difference[1] == 1:
        power = difference[0]
    return ("elu", factor) if power is not None and power.args[0] is x else None


def _ramp(node: Any, factor: float = 1) -> tuple[Node, float, float] | None:
    """x, a and b, if factor * node is a * x + b within [0, 1], as relu6(x + 3) / 6 is."""
    if name_of(node) not in ("hardtanh", "clamp"):
        product = scaled(node) if factor == 1 else None
        return _ramp(*product) if product and product[1] != 1 else None
    bounds = NAMED[name_of(node)](arguments_of(node))
    if not isinstance(bounds, tuple) or bounds[1] != 0 or not bounds[2] or not is_close(bounds[2] * factor, 1):
        return None
    total = shifted(node.args[0])
    if total is None or factor < 0:
        return None
    x, slope = scaled(total[0]) or (total[0], 1)
    return x, slope * factor, total[1] * factor


def _spelt_out(coefficient: float, x: Node, other: Node) -> Function | None:
    """The function that coefficient * x * other is."""
    if coefficient == 1 and name_of(other) == "sigmoid":
        inner = _polynomial(other.args[0], x)
        return ("swish", inner[1]) if inner and inner.keys() == {1} else None
    if (ramp := _ramp(other, coefficient)) is not None:
        return ("hardswish", *ramp[1:]) if ramp[0] is x else None
    if coefficient == 1 and name_of(other) == "hardsigmoid":
        return "hardswish" if other.args[0] is x else None
    if coefficient == 1 and name_of(other) == "tanh":
        return "mish" if activation(other.args[0]) == (x, ("softplus", 1)) else None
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
    pair = (scaled(node) or operands_of(node, "mul")) if depth > 0 else ()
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
