"""Products of matrices and vectors."""

from __future__ import annotations

from torch.fx import Node

from primlet._types import Function
from primlet.torch._nodes import arguments_of
from primlet.torch._operands import Operands
from primlet.torch._rules.patterns import is_number
from primlet.torch._steps import Refusal, Step

PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot")


def product(node: Node, operands: Operands) -> list[Step] | None:
    given = arguments_of(node)
    *added, src, weights = (operands.floats(each) for each in node.args if isinstance(each, Node))
    dst = operands.floats(node)
    bias = added[0].expanded(dst.shape) if added and given["beta"] != 0 else None
    if weights.rank == 1:
        # The vector is the one row of src, so that the matrix streams past it as weights do.
        src, weights = weights.unsqueezed(0), src.transposed() if src.rank == 2 else src.unsqueezed(1)
        while dst.rank < 2:
            dst = dst.unsqueezed(0)
    tensors = {"src": src, "weights": weights, "dst": dst}
    alpha = given.get("alpha", 1)
    if not is_number(alpha) or alpha == 0 or (bias is not None and given["beta"] != 1):
        raise Refusal("alpha is 0 or changes, or beta is neither 0 nor 1")
    post_ops: tuple[Function, ...] = () if alpha == 1 else (("linear", alpha, -0.0),)
    if bias is not None and post_ops:
        tensors["post_op1"], post_ops = bias.unexpanded(), (*post_ops, "add")
    elif bias is not None:
        tensors["bias"] = bias.unexpanded()
    return [Step("matmul", tensors, post_ops=post_ops)]
