"""What each operator would return, for tensors that have no elements and whose sizes may be symbols."""

from __future__ import annotations

from collections.abc import Callable, Sequence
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


# Any other result has the shape of the first argument.
_SHAPES: dict[str, Callable[[Any], Sequence[int]]] = {
    "attention": lambda call: (*call.q.shape[:-1], call.v.shape[-1]),
    "binary": lambda call: torch.broadcast_shapes(call.a.shape, call.b.shape),
    "gated_activation": lambda call: torch.broadcast_shapes(call.gate.shape, call.x.shape),
    "gather": lambda call: (*call.indices.shape, *call.table.shape[1:]),
    "masked_select": lambda call: [torch.library.get_ctx().new_dynamic_size()],
    "matmul": _matmul_shape,
    "reduce": _reduce_shape,
}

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


def fake_result(name: str, arguments: dict[str, Any]) -> Any:
    """`arguments` are all of the function's, by name. Like a real result, a fake one is row-major."""
    first = arguments[_tracing.functions[name].__code__.co_varnames[0]]
    dtype = _chosen_type(name, arguments) if name in _CHOOSE_THEIR_TYPE else arguments.get("dtype")
    shape = _SHAPES[name](SimpleNamespace(**arguments)) if name in _SHAPES else first.shape
    result = first.new_empty(shape, dtype=dtype)
    if name != "cast_transpose":
        return result
    return result, result.new_empty(shape[::-1]), *(first.new_empty((), dtype=torch.float32) for _ in range(2))
