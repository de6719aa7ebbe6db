"""What the rules for windows that slide over an image share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch.fx import Node

from primlet.torch._nodes import arguments_of, name_of, value
from primlet.torch._sizes import normal
from primlet.torch._steps import Refusal


def fixed(given: Any, axes: int) -> tuple[int, ...]:
    """An option with an entry for each spatial axis. Primitives take these when they are created."""
    numbers = _numbers(given if isinstance(given, Sequence) else [given])
    if numbers is None:
        raise Refusal("its window or its output size changes from call to call")
    return numbers * axes if len(numbers) == 1 else numbers


def unpadded(x: Node, padding: tuple[int, ...], fill: float) -> tuple[Node, tuple[int, ...], tuple[int, ...]]:
    """The image before any F.pad with that value, and all the padding before and after it."""
    given = arguments_of(x) if name_of(x) == "constant_pad_nd" else {}
    widths = _numbers(given["pad"]) if given and given["value"] == fill else None
    if widths is None or any(each < 0 for each in widths) or any(widths[2 * len(padding) :]):
        return x, padding, padding
    widths += (0,) * 2 * len(padding)
    before, after = (
        tuple(own + widths[2 * (len(padding) - 1 - axis) + side] for axis, own in enumerate(padding)) for side in (0, 1)
    )
    return x.args[0], before, after


def _numbers(given: Sequence[Any]) -> tuple[int, ...] | None:
    sizes = tuple(normal(value(each)) if isinstance(each, Node) else each for each in given)
    return sizes if all(isinstance(each, int) for each in sizes) else None
