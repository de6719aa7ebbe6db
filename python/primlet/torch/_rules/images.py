"""Pooling, resampling and the norms of images."""

from __future__ import annotations

import math
from typing import Any

from torch.fx import Node

from primlet.torch._nodes import arguments_of, name_of, operation_of
from primlet.torch._operands import Operands
from primlet.torch._rules.patterns import is_number, only_first_result
from primlet.torch._rules.windows import fixed, unpadded
from primlet.torch._sizes import quotient
from primlet.torch._steps import Refusal, Step

_NAMES = ("max_pool{}d", "max_pool{}d_with_indices", "avg_pool{}d", "adaptive_max_pool{}d", "_adaptive_avg_pool{}d")

# Each operation, and its spatial axes. PyTorch gives a signal of one axis a second.
POOLINGS = {name.format(axes): axes for name in _NAMES for axes in (2, 3)}


def pooling(node: Node, operands: Operands) -> list[Step] | None:
    operation = operation_of(node)
    name, given = name_of(operation), arguments_of(operation)
    if not only_first_result(node) or given.get("divisor_override") is not None:
        raise Refusal("its indices are used, or it has a divisor of its own")
    axes, x = POOLINGS[name], given["self"]
    kind = "max" if "max" in name else "average_with_padding" if given.get("count_include_pad") else "average"
    options: dict[str, Any] = {"algorithm": kind}
    if "output_size" in given:
        options["output_size"] = fixed(given["output_size"], axes)
    else:
        window, padding = fixed(given["kernel_size"], axes), fixed(given["padding"], axes)
        options |= {"window": window, "stride": fixed(given["stride"] or window, axes), "padding": padding}
        options |= {"dilation": fixed(given.get("dilation", 1), axes), "ceil_mode": given["ceil_mode"]}
        if kind != "average" and not given["ceil_mode"]:  # Otherwise F.pad's elements count where padding does not.
            x, options["padding"], options["padding_end"] = unpadded(x, padding, -math.inf if kind == "max" else 0)
    src, dst = operands.floats(x), operands.floats(node)
    if src.rank == axes + 1:  # PyTorch also takes one image without a batch.
        src, dst = src.unsqueezed(0), dst.unsqueezed(0)
    return [Step("pooling", {"src": src, "dst": dst}, options)]


def resampling(node: Node, operands: Operands) -> list[Step] | None:
    given = arguments_of(node)
    src, dst = operands.floats(given["x"]), operands.floats(node)
    options = {"algorithm": given["op"], "coordinates": given["coordinates"]}
    factors = [quotient(new, old) for new, old in zip(dst.shape[2:], src.shape[2:], strict=True)]
    if given["scale_factor"] is not None:
        options["scale_factor"] = list(given["scale_factor"])
    elif all(isinstance(each, int) for each in factors):  # This serves sizes that change.
        options["scale_factor"] = factors
    else:
        options["output_size"] = fixed(given["output_size"], src.rank - 2)
    return [Step("resampling", {"src": src, "dst": dst}, options)]


def group_norm(node: Node, operands: Operands) -> list[Step] | None:
    return _norm(node, operands, arguments_of(operation_of(node))["group"])


def instance_norm(node: Node, operands: Operands) -> list[Step] | None:
    """PyTorch makes it a batch norm of one image that has all the channels of the batch."""
    given = arguments_of(operation_of(node))
    batch, channels = operands.floats(given["input"]).shape[:2]
    if "running_mean" in given or batch != 1 or not isinstance(channels, int):
        raise Refusal("it takes the statistics of a batch, or its channels change from call to call")
    return _norm(node, operands, channels)


def _norm(node: Node, operands: Operands, groups: Any) -> list[Step]:
    given = arguments_of(operation_of(node))
    if not only_first_result(node) or not is_number(given["eps"]):
        raise Refusal("its statistics are used, or its epsilon is not a fixed number")
    nodes = {"src": given["input"], "scale": given["weight"], "shift": given["bias"], "dst": node}
    tensors = {name: operands.floats(each) for name, each in nodes.items() if each is not None}
    return [Step("group_norm", tensors, {"groups": fixed(groups, 1)[0], "epsilon": given["eps"]})]
