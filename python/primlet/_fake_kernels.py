"""What each operator would return, for tensors that have no elements and whose sizes may be symbols."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import torch

from primlet import _tracing


def _matmul_shape(call: Any) -> Sequence[int]:
    a, b = call.a.shape, call.b.shape
    return *torch.broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ())


def _reduce_shape(call: Any) -> Sequence[int]:
    rank = call.x.ndim
    axes = range(rank) if call.axis is None else [axis % rank for axis in call.axis]
    return [1 if axis in axes else size for axis, size in enumerate(call.x.shape) if call.keepdims or axis not in axes]


def _top_k_shape(call: Any) -> Sequence[int]:
    return [call.k if axis == call.axis % call.x.ndim else size for axis, size in enumerate(call.x.shape)]


def _per_axis(call: Any, name: str, default: Any = None) -> list[Any]:
    given = getattr(call, name)
    given = default if given is None else given
    values, axes = list(given) if isinstance(given, Sequence) else [given], call.x.ndim - 2
    if axes < 1 or len(values) not in (1, axes) or given is None:
        raise ValueError(f"{name} is {given}, expected one entry, or one for each spatial axis of {list(call.x.shape)}")
    return values * axes if len(values) == 1 else values


def _windows(call: Any, taps: Sequence[int], stride: Any = None) -> Iterator[tuple[int, int, int, int, int]]:
    """For each spatial axis: the size, the window's span, the stride, and the padding before and after."""
    spans = [(count - 1) * step + 1 for count, step in zip(taps, _per_axis(call, "dilation", 1), strict=True)]
    before = _per_axis(call, "padding", 0)
    after = _per_axis(call, "padding_end", before)
    return zip(call.x.shape[2:], spans, _per_axis(call, "stride", stride), before, after, strict=True)


def _convolution_shape(call: Any) -> Sequence[int]:
    windows = _windows(call, call.weights.shape[2:])
    sizes = [(size + before + after - span) // stride + 1 for size, span, stride, before, after in windows]
    return call.x.shape[0], call.weights.shape[0], *sizes


def _transposed_convolution_shape(call: Any) -> Sequence[int]:
    windows = zip(_windows(call, call.weights.shape[2:]), _per_axis(call, "output_padding"), strict=True)
    sizes = [
        (size - 1) * stride + span - before - after + more for (size, span, stride, before, after), more in windows
    ]
    return call.x.shape[0], call.weights.shape[1] * call.groups, *sizes


def _pooling_shape(call: Any) -> Sequence[int]:
    if call.output_size is not None:
        return *call.x.shape[:2], *_per_axis(call, "output_size")
    sizes = []
    for size, span, stride, before, after in _windows(call, _per_axis(call, "window"), call.window):
        last = (size + before + after - span + (stride - 1) * call.ceil_mode) // stride
        if call.ceil_mode:  # A last window that would start beyond the image is dropped.
            last = torch.sym_max(torch.sym_min(last, (size + before - 1) // stride), last - 1)
        sizes.append(last + 1)
    return *call.x.shape[:2], *sizes


def _resampling_shape(call: Any) -> Sequence[int]:
    if call.scale_factor is None:
        return *call.x.shape[:2], *_per_axis(call, "output_size")
    factors = zip(call.x.shape[2:], _per_axis(call, "scale_factor"), strict=True)
    sizes = [size * int(factor) if factor == int(factor) else torch.sym_int(size * factor) for size, factor in factors]
    return *call.x.shape[:2], *sizes


# Any other result has the shape of the first argument.
_SHAPES: dict[str, Callable[[Any], Sequence[int]]] = {
    "attention": lambda call: (*call.q.shape[:-1], call.v.shape[-1]),
    "binary": lambda call: torch.broadcast_shapes(call.a.shape, call.b.shape),
    "convolution": _convolution_shape,
    "gated_activation": lambda call: torch.broadcast_shapes(call.gate.shape, call.x.shape),
    "gather": lambda call: (*call.indices.shape, *call.table.shape[1:]),
    "grouped_matmul": lambda call: (call.x.shape[0], call.weights.shape[-1]),
    "masked_select": lambda call: [torch.library.get_ctx().new_dynamic_size()],
    "matmul": _matmul_shape,
    "pooling": _pooling_shape,
    "reduce": _reduce_shape,
    "resampling": _resampling_shape,
    "top_k": _top_k_shape,
    "transposed_convolution": _transposed_convolution_shape,
}

_CONVOLUTIONS = ("convolution", "transposed_convolution")
_OF_IMAGES = (*_CONVOLUTIONS, "group_norm", "pooling", "resampling")

# Any other result has the type that is asked for, or else that of the first argument.
_CHOOSE_THEIR_TYPE = ("binary", "gated_activation", "log_softmax_backward", "matmul", "reduce", "softmax_backward")


def _chosen_type(name: str, arguments: dict[str, Any]) -> torch.dtype:
    """Asks the function itself, with one real element in place of each tensor, so that its rules are stated once."""
    with torch.utils._python_dispatch._disable_current_modes(), torch._C.DisableTorchFunction():
        samples = {
            key: torch.zeros([1] * value.ndim, dtype=value.dtype, device="cpu")
            for key, value in arguments.items()
            if isinstance(value, torch.Tensor)
        }
        return _tracing.functions[name](**arguments | samples).dtype


def _result_type(name: str, arguments: dict[str, Any]) -> torch.dtype | None:
    if name in (*_CONVOLUTIONS, "grouped_matmul"):  # They follow matmul's rules.
        call = SimpleNamespace(**arguments)
        return _chosen_type("matmul", {"a": call.x, "b": call.weights, "bias": call.bias, "dtype": call.dtype})
    return _chosen_type(name, arguments) if name in _CHOOSE_THEIR_TYPE else arguments.get("dtype")


def _is_channels_last(image: torch.Tensor) -> bool:
    """As the extension module decides it."""
    return image.ndim > 2 and image.shape[1] > 1 and image.stride(1) == 1 and any(size > 1 for size in image.shape[2:])


def empty_log_sum_exp(query: torch.Tensor) -> torch.Tensor:
    return query.new_empty(query.shape[:-1], dtype=torch.float32)


def fake_result(name: str, arguments: dict[str, Any]) -> Any:
    """`arguments` are all of the function's, by name. A fake result has the layout of a real one."""
    if name == "scatter":
        return None
    first = arguments[_tracing.functions[name].__code__.co_varnames[0]]
    dtype = _result_type(name, arguments)
    shape = _SHAPES[name](SimpleNamespace(**arguments)) if name in _SHAPES else first.shape
    if name in _OF_IMAGES and _is_channels_last(first):
        order = 0, *range(2, len(shape)), 1
        return torch.empty_permuted(shape, order, dtype=dtype or first.dtype, device=first.device)
    result = first.new_empty(shape, dtype=dtype)
    if name == "top_k":
        return result, result.new_empty(shape, dtype=torch.int64)
    if name != "cast_transpose":
        return result
    return result, result.new_empty(shape[::-1]), *(first.new_empty((), dtype=torch.float32) for _ in range(2))
