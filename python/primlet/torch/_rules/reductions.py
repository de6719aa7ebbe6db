"""Reductions, softmax and top_k."""

from __future__ import annotations

import torch
from torch.fx import Node

from primlet.torch._nodes import arguments_of, name_of, operation_of
from primlet.torch._operands import Operands
from primlet.torch._steps import Refusal, Step
from primlet.torch._views import Buffer

ALGORITHMS = {
    "sum": "sum",
    "mean": "mean",
    "prod": "product",
    "amax": "max",
    "amin": "min",
    "max": "max",
    "min": "min",
    "argmax": "argmax",
    "argmin": "argmin",
    "linalg_vector_norm": "",
}
SOFTMAXES = {"_softmax": "plain", "_log_softmax": "log", "_safe_softmax": "inf_as_zero"}

_NORMS = {1: "l1", 2: "l2"}


def reduction(node: Node, operands: Operands) -> list[Step] | None:
    operation = operation_of(node)
    given = arguments_of(operation)
    if "other" in given:
        return None
    algorithm = ALGORITHMS[name_of(operation)] or _NORMS.get(given["ord"])
    if algorithm is None:
        raise Refusal("the norm's order is neither 1 nor 2")
    if operation is not node and node.args[1] == 1:
        algorithm = "arg" + algorithm
    src = operands.floats(operation.args[0])
    dst = operands.view(node) if algorithm.startswith("arg") else operands.floats(node)
    if given.get("dtype") is not None and dst.dtype.itemsize <= src.dtype.itemsize and dst.dtype != src.dtype:
        raise Refusal("it rounds its input first")
    options = {"algorithm": algorithm, "axis": given.get("dim"), "keep_dims": bool(given.get("keepdim"))}
    return [Step("reduction", {"src": src, "dst": dst}, options)]


def softmax(node: Node, operands: Operands) -> list[Step] | None:
    tensors = {"src": operands.floats(node.args[0]), "dst": operands.floats(node)}
    return [Step("softmax", tensors, {"algorithm": SOFTMAXES[name_of(node)], "axis": node.args[1]})]


def top_k(node: Node, operands: Operands) -> list[Step] | None:
    """The values and the indices both give this one step."""
    operation = operation_of(node)
    given = arguments_of(operation)
    if not isinstance(given["k"], int):
        raise Refusal("k changes from call to call")
    src = operands.floats(given["self"])
    read = {each.args[1]: operands.view(each) for each in (*operation.users, node)}
    shape = operands.view(node).shape
    dst, indices = (
        read.get(place) or Buffer.dense(dtype, shape).whole for place, dtype in enumerate([src.dtype, torch.int64])
    )
    options = {"k": given["k"], "axis": given["dim"], "largest": bool(given["largest"])}
    return [Step("top_k", {"src": src, "dst": dst, "indices": indices}, options)]
