"""Element-wise functions, alone and as post-ops."""

import functools
import math
from collections.abc import Callable

import torch

from .calls import Call, Message, Tensors


def function_call(step: Message, x: torch.Tensor, y: torch.Tensor | None, out: torch.Tensor) -> Call:
    name: str = step["name"]
    alpha, beta, aten = step["alpha"], step["beta"], torch._C._nn
    if name in ("add", "sub", "mul", "div", "min", "max"):
        return functools.partial(getattr(torch, {"min": "minimum", "max": "maximum"}.get(name, name)), x, y, out=out)
    if name in ("tanh", "logistic", "exp", "log", "sqrt", "abs", "square"):
        return functools.partial(getattr(torch, "sigmoid" if name == "logistic" else name), x, out=out)
    calls: dict[str, Call] = {
        "relu": lambda: aten.leaky_relu(x, alpha, out=out) if alpha else torch.clamp_min(x, 0, out=out),
        "gelu_erf": lambda: aten.gelu(x, out=out),
        "gelu_tanh": lambda: aten.gelu(x, approximate="tanh", out=out),
        "swish": lambda: aten.silu(x, out=out) if alpha == 1 else torch.mul(x, torch.sigmoid(x * alpha), out=out),
        "clip": lambda: torch.clamp(x, alpha, beta, out=out),
        "linear": lambda: torch.mul(x, alpha, out=out).add_(beta),
        "mish": lambda: torch.ops.aten.mish.out(x, out=out),
        "elu": lambda: aten.elu(x, alpha, out=out),
        "softplus": lambda: aten.softplus(x, alpha, out=out),
        "prelu": lambda: out.copy_(torch.ops.aten._prelu_kernel(x, y)),
    }
    if math.isclose(alpha, 1 / 6, rel_tol=1e-4) and beta == 0.5:  # Its own take no parameters.
        calls["hardsigmoid"] = lambda: aten.hardsigmoid(x, out=out)
        calls["hardswish"] = lambda: aten.hardswish(x, out=out)
    if name not in calls:
        raise ValueError(f"it has no function {name}")
    return calls[name]


def eltwise_call(op: Message, tensors: Tensors) -> Call:
    out, operand = tensors[op["output"]], tensors.get("operand")
    call = function_call(op, tensors["src"], operand, out)
    return (lambda: (call(), out.mul_(operand))) if op["op"] == "gated_activation" else call


def with_post_ops(op: Message, tensors: Tensors, first: Callable[[], torch.Tensor]) -> Call:
    """For an operator that returns a new tensor, on which the post-ops then work in place."""
    output = op.get("output", "dst")

    def call() -> Tensors:
        result = first()
        for step in op["post_ops"]:
            function_call(step, result, tensors.get(step["operand"]), result)()
        return {output: result}

    return call
