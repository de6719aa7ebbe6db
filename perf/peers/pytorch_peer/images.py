"""Operations on images."""

import functools

import torch

from .calls import Call, Message, Tensors
from .functions import with_post_ops


def has_even_padding(op: Message, tensors: Tensors) -> bool:
    """Whether padding both ends alike gives the same windows."""
    sizes = (
        tensors["src"].shape[2:],
        tensors["dst"].shape[2:],
        op["window"],
        op["stride"],
        op["dilation"],
        op["padding"],
    )
    return all(
        (size + 2 * padding - (taps - 1) * dilation - 1) // stride + 1 == wanted
        for size, wanted, taps, stride, dilation, padding in zip(*sizes, strict=True)
    )


def convolution_call(op: Message, tensors: Tensors) -> Call:
    src, weights, padding, extra = tensors["src"], tensors["weights"], op["padding"], [0] * len(op["padding"])
    if any(name.endswith(("_scales", "_zero_points")) for name in tensors):
        raise ValueError("this peer takes no scales or zero points")
    if op["packed"] and src.stride(1) == 1:
        weights = weights.movedim(1, -1).contiguous().movedim(-1, 1)  # As a channels-last model keeps them.
    bias = tensors["bias"].to(src.dtype) if "bias" in tensors else None
    sides: list[int] = []
    if op["transposed"]:
        extra = [
            before - after + more
            for before, after, more in zip(padding, op["padding_end"], op["output_padding"], strict=True)
        ]
    elif not has_even_padding(op, tensors):
        sides = [side for pair in zip(padding[::-1], op["padding_end"][::-1], strict=True) for side in pair]
        padding = extra
    options = (op["stride"], padding, op["dilation"], op["transposed"], extra, op["groups"])
    return with_post_ops(
        op,
        tensors,
        lambda: torch.convolution(torch.nn.functional.pad(src, sides) if sides else src, weights, bias, *options),
    )


def pooling_call(op: Message, tensors: Tensors) -> Call:
    src, sizes, is_max = tensors["src"], tensors["dst"].shape[2:], op["algorithm"] == "max"
    name = f"{'max' if is_max else 'avg'}_pool{len(sizes)}d"
    if "window" not in op:
        adaptive = getattr(torch.nn.functional, f"adaptive_{name}")
        return lambda: {"dst": adaptive(src, sizes)}
    if not has_even_padding(op, tensors) or (not is_max and max(op["dilation"]) > 1):
        raise ValueError("it pads both ends alike, and only its max has a dilation")
    last = {"dilation": op["dilation"]} if is_max else {"count_include_pad": op["algorithm"] != "average"}
    pool = functools.partial(getattr(torch.nn.functional, name), src, op["window"], op["stride"], op["padding"], **last)
    return lambda: {"dst": pool()}


def resampling_call(op: Message, tensors: Tensors) -> Call:
    src, sizes, coordinates = tensors["src"], tensors["dst"].shape[2:], op["coordinates"]
    linear = ("linear", "bilinear", "trilinear")[len(sizes) - 1]
    modes = {
        ("nearest", "asymmetric"): ("nearest", None),
        ("nearest", "half_pixel"): ("nearest-exact", None),
        ("linear", "half_pixel"): (linear, False),
        ("linear", "align_corners"): (linear, True),
    }
    if (op["algorithm"], coordinates) not in modes:
        raise ValueError(f"its {op['algorithm']} has no {coordinates}")
    mode, aligned = modes[op["algorithm"], coordinates]
    return lambda: {"dst": torch.nn.functional.interpolate(src, sizes, mode=mode, align_corners=aligned)}


def group_norm_call(op: Message, tensors: Tensors) -> Call:
    src, scale, shift = tensors["src"], tensors.get("scale"), tensors.get("shift")
    return with_post_ops(op, tensors, lambda: torch.group_norm(src, op["groups"], scale, shift, op["epsilon"]))
