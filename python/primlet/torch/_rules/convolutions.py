"""Convolutions, with the padding before them and the scales and shifts of channels after them."""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch.fx import Node

from primlet.torch._formulas import Formula, Kept, Term
from primlet.torch._nodes import arguments_of, name_of
from primlet.torch._operands import Operands
from primlet.torch._rules.channels import affine_of
from primlet.torch._rules.windows import fixed, unpadded
from primlet.torch._steps import Filters, Refusal, Step


def convolution(node: Node, operands: Operands) -> list[Step] | None:
    given = arguments_of(node)
    return [_step(node, node, operands, operands.formulas.of(given["weight"]), _kept_bias(given["bias"], operands))]


def folded(node: Node, operands: Operands) -> list[Step] | None:
    """A convolution and then a batch norm, or any such scales and shifts, as one with other weights and bias."""
    changes, x = [], node
    while name_of(x) != "convolution":
        found = affine_of(x, operands.formulas)
        if found is None or len(found.x.users) != 1:
            return None
        changes.append(found)
        x = found.x
    given = arguments_of(x)
    weights, bias = (each and operands.formulas.of(each) for each in (given["weight"], given["bias"]))
    if weights is None or (bias is None and given["bias"] is not None):
        return None
    scale: Term | None = None
    for change in reversed(changes):
        if change.scale is not None:
            scale = change.scale if scale is None else Formula(_product, scale, change.scale)
            bias = bias and Formula(_product, bias, change.scale)
        if change.shift is not None:
            bias = change.shift if bias is None else Formula(_sum, bias, change.shift)
    if scale is not None:
        weights = Formula(_scaled_filters, weights, scale, given["groups"] if given["transposed"] else None)
    return [_step(x, node, operands, weights, bias)]


def _kept_bias(bias: Node | None, operands: Operands) -> Term | None:
    """A parameter itself is read where it lies."""
    return operands.formulas.of(bias) if bias is not None and bias.op != "placeholder" else None


def _step(operation: Node, result: Node, operands: Operands, weights: Term | None, bias: Term | None) -> Step:
    """Weights or a bias of None are read from the graph at each call."""
    given = arguments_of(operation)
    filters = operands.floats(given["weight"])
    axes = filters.rank - 2
    op = "transposed_convolution" if given["transposed"] else "convolution"
    options: dict[str, Any] = {name: fixed(given[name], axes) for name in ("stride", "dilation", "padding")}
    [options["groups"]] = fixed([given["groups"]], 1)
    x = given["input"]
    if given["transposed"]:
        options["output_padding"] = fixed(given["output_padding"], axes)
    else:
        x, options["padding"], options["padding_end"] = unpadded(x, options["padding"], 0)
    src, dst = operands.floats(x), operands.floats(result)
    if src.dtype != filters.dtype or 0 in filters.shape:
        raise Refusal("its weights are empty, or their type is not the input's")
    tensors = {"src": src, "dst": dst}
    if bias is not None:
        tensors["bias"] = Kept(bias, dst.shape[1:2]).whole
    elif given["bias"] is not None:
        tensors["bias"] = operands.floats(given["bias"])
    if weights is None:
        return Step(op, tensors | {"weights": filters}, options)
    layout = {name: options[name] for name in ["groups", *["stride", "dilation"] * given["transposed"]]}
    pack = Filters(Formula(Tensor.to, weights, filters.dtype), filters.dtype, filters.shape, op, layout)
    return Step(op, tensors, options, pack=pack)


def _product(first: Tensor, second: Tensor) -> Tensor:
    return first.float().flatten() * second.float().flatten()


def _sum(first: Tensor, second: Tensor) -> Tensor:
    return first.float().flatten() + second.float().flatten()


def _scaled_filters(weights: Tensor, scale: Tensor, transposed_groups: int | None) -> Tensor:
    scale, taps = scale.float(), [1] * (weights.ndim - 2)
    if transposed_groups is None:
        return weights * scale.reshape(-1, 1, *taps)
    by_group = weights.unflatten(0, (transposed_groups, -1))
    return (by_group * scale.reshape(transposed_groups, 1, -1, *taps)).flatten(0, 1)
