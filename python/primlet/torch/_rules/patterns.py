"""Small readers of expressions, which the rules share."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, TypeGuard

from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Node

from primlet.torch._nodes import arguments_of, is_tensor, name_of, operation_of, value


def is_number(argument: object) -> TypeGuard[float]:
    return isinstance(argument, (int, float))


def number_in(argument: Any) -> float | None:
    """The value of a number, or of a constant of rank 0."""
    if is_number(argument):
        return argument
    if not is_tensor(argument) or value(argument).dim() != 0:
        return None
    if name_of(argument) == "lift_fresh_copy":
        with unset_fake_temporarily():
            return float(getattr(argument.graph.owning_module, argument.args[0].target))
    if name_of(argument) == "zeros":
        return 0
    is_filled = name_of(argument) in ("scalar_tensor", "full") and is_number(argument.args[-1])
    return float(argument.args[-1]) if is_filled else None


def is_close(first: float, second: float) -> bool:
    """Models write their constants with about f32's digits."""
    return math.isclose(first, second, rel_tol=2e-7)


def operands_of(argument: Any, name: str) -> tuple[Any, ...]:
    """The arguments of that operation. There are none if it is another one, or has an option such as `alpha`."""
    if name_of(argument) != name:
        return ()
    arguments = arguments_of(argument)
    return argument.args if arguments.get("alpha", 1) == 1 and arguments.get("rounding_mode") is None else ()


def only_first_result(node: Node) -> bool:
    """Whether the node is its operation's first result, and nothing reads another."""
    operation = operation_of(node)
    return operation is node or all(user.args[1] == 0 for user in operation.users)


def either_order(argument: Any, name: str) -> Iterator[tuple[Any, Any]]:
    if pair := operands_of(argument, name):
        yield pair[0], pair[1]
        yield pair[1], pair[0]


def scaled(argument: Any) -> tuple[Node, float] | None:
    """x and c, if it is x times the number c."""
    for x, factor in either_order(argument, "mul"):
        if is_number(factor):
            return x, factor
    quotient = operands_of(argument, "div")
    return (quotient[0], 1 / quotient[1]) if quotient and is_number(quotient[1]) and quotient[1] != 0 else None


def shifted(argument: Any) -> tuple[Node, float] | None:
    """x and c, if it is x plus the number c."""
    return next(((x, term) for x, term in either_order(argument, "add") if is_number(term)), None)


def squared(argument: Any) -> Node | None:
    power, product = operands_of(argument, "pow"), operands_of(argument, "mul")
    if power and is_number(power[1]) and power[1] == 2:
        return power[0]
    return product[0] if product and product[0] is product[1] else None
