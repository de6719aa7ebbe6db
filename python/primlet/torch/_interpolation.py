"""Keeps F.interpolate whole. PyTorch would spell it out as lookups by index before a backend saw it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.fx import GraphModule
from torch.nn.functional import interpolate

from primlet._functions import resampling
from primlet._types import Coordinates
from primlet.torch._nodes import FLOATS
from primlet.torch._sizes import Size, normal, quotient
from primlet.torch._strides import laid_out_like

_NEAREST: dict[str, Coordinates] = {"nearest": "asymmetric", "nearest-exact": "half_pixel"}
_LINEAR = {3: "linear", 4: "bilinear", 5: "trilinear"}

# Up to this factor, PyTorch's reciprocal in f32 picks the exact pixels.
_LARGEST_EXACT_FACTOR = 32


def keep_interpolations(module: GraphModule) -> None:
    """Works on Dynamo's graph, whose calls have been checked."""
    calls = module.graph.find_nodes(op="call_function", target=interpolate)
    for node in calls:
        node.target = _interpolate
    if calls:
        module.recompile()


def _interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    """It has F.interpolate's parameters."""
    lengths = input.shape[2:]
    given = scale_factor if size is None else size
    entries = list(given) if isinstance(given, Sequence) else [given] * len(lengths)
    # Subclasses and torch.func's wrappers know PyTorch's operation, and not primlet's.
    is_plain = isinstance(input, (FunctionalTensor, FakeTensor)) and input.is_cpu and input.dtype in FLOATS
    has_numbers = all(isinstance(each, (int, float, int if size is None else torch.SymInt)) for each in entries)
    if is_plain and has_numbers and (mode in _NEAREST or mode == _LINEAR[input.ndim]) and not antialias:
        sizes, factors = (None, entries) if size is None else (entries, None)
        if factors and recompute_scale_factor and any(each != int(each) for each in factors):
            sizes, factors = [torch.sym_int(old * each) for old, each in zip(lengths, factors, strict=True)], None
        axes = zip(map(normal, lengths), factors or map(normal, sizes or ()), strict=True)
        if all(_agrees_with_pytorch(mode, old, *((None, new) if factors else (new, None))) for old, new in axes):
            coordinates = _NEAREST.get(mode, "align_corners" if align_corners else "half_pixel")
            op = "nearest" if mode in _NEAREST else "linear"
            return laid_out_like(torch.ops.primlet.resampling(input, op, sizes, factors, coordinates), input)
    return interpolate(input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias)


def _agrees_with_pytorch(mode: str, old: Size, new: Size | None, factor: float | None) -> bool:
    """Along one axis. PyTorch finds the nearest pixel in f32, and so at a few sizes takes the one before it."""
    if not isinstance(old, int) or not isinstance(new, int | None):
        ratio = factor or quotient(new, old)
        return mode not in _NEAREST or ratio in range(1, _LARGEST_EXACT_FACTOR + 1)
    ramp = np.arange(old, dtype=np.float32)[None, None]
    ours = resampling(ramp, "nearest", new, factor, coordinates=_NEAREST.get(mode, "half_pixel"))[0, 0]
    if factor and len(ours) in (old, 2 * old) and len(ours) != old * factor:
        return False  # Some of PyTorch's kernels then ignore the factor.
    scale = np.float32(1 / factor) if factor else np.float32(old) / np.float32(len(ours))
    places = np.arange(len(ours), dtype=np.float32) + np.float32(0.5 * (mode == "nearest-exact"))
    return mode not in _NEAREST or np.array_equal(ours, np.minimum(np.floor(places * scale), old - 1))
