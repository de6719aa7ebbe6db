"""Operations that reduce along axes."""

import torch

from .calls import Call, Message, Tensors


def reduction_call(op: Message, tensors: Tensors) -> Call:
    src, dst, axes = tensors["src"], tensors["dst"], op["axes"]
    common = {"dim": axes, "keepdim": True, "out": dst}
    one_axis = {**common, "dim": axes[0]} if len(axes) == 1 else {"out": dst.view(())} if dst.numel() == 1 else {}
    calls: dict[str, Call] = {
        "sum": lambda: torch.sum(src, dtype=dst.dtype, **common),
        "mean": lambda: torch.mean(src, dtype=dst.dtype, **common),
        "max": lambda: torch.amax(src, **common),
        "min": lambda: torch.amin(src, **common),
        "l1": lambda: torch.linalg.vector_norm(src, 1, dtype=dst.dtype, **common),
        "l2": lambda: torch.linalg.vector_norm(src, 2, dtype=dst.dtype, **common),
        "sum_of_squares": lambda: torch.linalg.vector_norm(src, 2, dtype=dst.dtype, **common).square_(),
        "mul": lambda: torch.prod(src, dtype=dst.dtype, **one_axis),
        "argmax": lambda: torch.argmax(src, **one_axis),
        "argmin": lambda: torch.argmin(src, **one_axis),
    }
    return calls[op["algorithm"]]


def softmax_call(op: Message, tensors: Tensors) -> Call:
    src, out, axis = tensors["src"], tensors[op["output"]], op["axis"]
    if "gradient" not in tensors:
        forward = torch._log_softmax if op["log"] else torch._softmax
        return lambda: forward(src, axis, False, out=out)
    if op["log"]:
        return lambda: torch._log_softmax_backward_data(tensors["gradient"], src, axis, out.dtype, out=out)
    return lambda: torch._softmax_backward_data(tensors["gradient"], src, axis, out.dtype, grad_input=out)


def norm_call(op: Message, tensors: Tensors) -> Call:
    src, scale, shift = tensors["src"], tensors.get("scale"), tensors.get("shift")
    if shift is not None and not op["centres"]:
        raise ValueError("its rms_norm has no shift")

    def call() -> Tensors:
        x = torch.add(src, tensors["residual"], out=tensors.get("sum")) if "residual" in tensors else src
        if op["centres"]:
            return {op["output"]: torch.layer_norm(x, x.shape[-1:], scale, shift, op["epsilon"])}
        return {op["output"]: torch.rms_norm(x, x.shape[-1:], scale, op["epsilon"])}

    return call
