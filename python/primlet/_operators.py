"""Registers each plain function as torch.ops.primlet.NAME, with a schema that follows from its signature.

This module loads with PyTorch, so it stays clear of primlet.torch and of Dynamo, which take seconds to import.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch

from primlet import _core, _tracing
from primlet._fake_kernels import empty_log_sum_exp, fake_result
from primlet._functions import named_causal
from primlet._pytorch import refuse_derivatives

is_dynamo_compiling = torch.compiler.is_dynamo_compiling

# A schema has no unions. `record` turns what else a function takes into these.
_SCHEMA_TYPES = {
    "Array": "Tensor",
    "ArrayT": "Tensor",
    "Axes": "int[1]?",
    "Causal": "str?",
    "Coordinates": "str",
    "DType": "ScalarType",
    "Factors": "float[]",
    "Interpolation": "str",
    "MathMode": "str",
    "None": "()",
    "Pairing": "str",
    "PerAxis": "SymInt[1]",
    "PoolingKind": "str",
    "tuple[ArrayT, ArrayT]": "(Tensor, Tensor)",
    "tuple[ArrayT, ArrayT, ArrayT, ArrayT]": "(Tensor, Tensor, Tensor, Tensor)",
}
_INDEX_PARAMETERS = ("indices", "positions", "group_sizes", "query_lengths", "key_lengths")

# Other operators change no argument. These are scatter's that it writes, each with the name of its alias set.
_WRITTEN = {"dst": "a", "found_scales": "b"}

# The outputs that a function writes to arrays that it is given, and that its operator returns instead.
_RETURNED = ("out", "log_sum_exp")
_NUMBERS = (int, float, torch.SymInt, torch.SymFloat)

_library = torch.library.Library("primlet", "DEF")

# The names of each function's parameters that take arrays.
_arrays: dict[str, tuple[str, ...]] = {}

# And of those that take a list, or one number in its place.
_lists: dict[str, tuple[str, ...]] = {}


def _dtypes_by_name() -> dict[str, torch.dtype]:
    found = {}
    for dtype in {each for each in vars(torch).values() if isinstance(each, torch.dtype)}:
        name = str(dtype).removeprefix("torch.")
        try:
            found[str(_core.describe(name, "dtype"))] = found[name] = dtype
        except TypeError:  # primlet lacks this type.
            continue
    return found


_DTYPES = _dtypes_by_name()


def _declaration(parameter: inspect.Parameter) -> str:
    first = parameter.annotation.split(" | ")[0]
    kind, default = _SCHEMA_TYPES.get(first, first), parameter.default
    if parameter.name in _WRITTEN:
        kind = f"Tensor({_WRITTEN[parameter.name]}!)"
    if default is parameter.empty:
        return f"{kind} {parameter.name}"
    if default is None or kind == "Tensor":
        return f"{kind.removesuffix('?')}? {parameter.name}=None"
    return f"{kind} {parameter.name}={default!r}"


def _define(name: str, function: Callable[..., Any], with_log_sum_exp: bool = False) -> None:
    signature = inspect.signature(function)
    parameters = [each for each in signature.parameters.values() if each.name not in _RETURNED]
    names = [each.name for each in parameters]
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    _arrays[name] = tuple(each.name for each in parameters if each.annotation.startswith("Array"))
    _lists[name] = tuple(each.name for each in parameters if each.annotation.startswith(("Axes", "Factors", "PerAxis")))

    def named(args: tuple[Any, ...]) -> dict[str, Any]:
        return {key: value for key, value in zip(names, args, strict=False) if value is not None}

    def run(*args: Any) -> Any:
        if not with_log_sum_exp:
            return function(**named(args))
        sums = empty_log_sum_exp(args[0])
        return function(**named(args), log_sum_exp=sums), sums

    def fake(*args: Any) -> Any:
        result = fake_result(name, defaults | named(args))
        return (result, empty_log_sum_exp(args[0])) if with_log_sum_exp else result

    # Without this kernel, PyTorch would only warn that a derivative is dropped.
    def refuse_or_run(keys: Any, *args: Any) -> Any:
        for key, value in zip(names, args, strict=False):
            if isinstance(value, torch.Tensor):
                refuse_derivatives(key, value)
        with torch._C._AutoDispatchBelowAutograd():
            return operator.redispatch(keys & torch._C._after_autograd_keyset, *args)

    tags = [torch.Tag.pt2_compliant_tag, *[torch.Tag.dynamic_output_shape] * (name == "masked_select")]
    declarations = ", ".join(map(_declaration, parameters))
    returned = "(Tensor, Tensor)" if with_log_sum_exp else _SCHEMA_TYPES[signature.return_annotation]
    # An overload with the same parameters would not do, since torch.jit cannot tell it from the first.
    full_name = f"{name}_with_log_sum_exp" if with_log_sum_exp else name
    _library.define(f"{full_name}({declarations}) -> {returned}", tags=tags)
    operator = getattr(torch.ops.primlet, full_name).default
    _library.impl(full_name, run, "CompositeExplicitAutograd")
    _library.impl(full_name, refuse_or_run, "Autograd", with_keyset=True)
    torch.library.register_fake(operator, fake, lib=_library)


def _torch_dtype(dtype: Any) -> torch.dtype | None:
    if isinstance(dtype, torch.dtype):
        return dtype
    return _DTYPES.get(dtype if isinstance(dtype, str) else getattr(dtype, "__name__", None) or dtype.name)


def _as_tensor(key: str, number: Any, beside: torch.Tensor) -> torch.Tensor:
    """A number is f32, except where the functions leave it the type that NumPy gives it."""
    if key == "mask" and isinstance(number, bool):  # torch.jit.trace cannot record a fill with a bool.
        return torch.full((), int(number), dtype=torch.bool, device=beside.device)
    keeps_type = key == "mask" or key in _INDEX_PARAMETERS
    return torch.full((), number, dtype=None if keeps_type else torch.float32, device=beside.device)


def record(name: str, given: dict[str, Any]) -> Any:
    """Makes a function's call through its operator. It returns NotImplemented if the operator cannot express the
    call, as with NumPy's arrays. Dynamo traces this function."""
    out, sums = given.pop("out", None), given.pop("log_sum_exp", None)
    operands = [key for key in _arrays[name] if given[key] is not None]
    tensors = [given[key] for key in operands if isinstance(given[key], torch.Tensor)]
    numbers = [key for key in operands if isinstance(given[key], _NUMBERS)]
    fills_tensors = all(each is None or isinstance(each, torch.Tensor) for each in (out, sums))
    if not tensors or len(tensors) + len(numbers) < len(operands) or not fills_tensors:
        return NotImplemented

    if given.get("dtype") is not None:
        given["dtype"] = _torch_dtype(given["dtype"])
        if given["dtype"] is None:
            return NotImplemented
    elif name == "reorder" and out is not None:
        given["dtype"] = out.dtype
    elif name in ("binary", "gated_activation") and numbers:  # A number has no say in the result's type.
        given["dtype"] = tensors[0].dtype
    if name == "attention":
        given["causal"] = named_causal(given["causal"], given["q"], given["k"], given)
    given |= {key: [given[key]] for key in _lists[name] if isinstance(given[key], (*_NUMBERS, torch.Tensor))}
    if given.get("output_size") is not None and torch.jit.is_tracing():  # Its sizes are tensors, which no list takes.
        given["output_size"] = [int(each) for each in given["output_size"]]
    given |= {key: _as_tensor(key, given[key], tensors[0]) for key in numbers}

    if sums is None:
        result = getattr(torch.ops.primlet, name).default(**given)
    else:
        result, found = torch.ops.primlet.attention_with_log_sum_exp.default(**given)
        _write(found, sums, "log_sum_exp")
    return result if out is None else _write(result, out, "out")


def _write(result: torch.Tensor, out: torch.Tensor, name: str) -> torch.Tensor:
    """A copy keeps the operators free of mutation, which every compiler and transform then follows."""
    if out.requires_grad:
        refuse_derivatives(name, out)
    if out.dtype != result.dtype or out.shape != result.shape:
        raise ValueError(f"{name} is {out.dtype} {list(out.shape)}, expected {result.dtype} {list(result.shape)}")
    return out.copy_(result)


for _name, _function in _tracing.functions.items():
    _define(_name, _function)
_define("attention", _tracing.functions["attention"], with_log_sum_exp=True)
_tracing.operators = sys.modules[__name__]
