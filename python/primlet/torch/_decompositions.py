"""ATen operations that are spelt out before lowering, because their parts have primitives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions

aten = torch.ops.aten

DECOMPOSITIONS: dict[Any, Callable[..., Any]] = dict(get_decompositions([aten.addcmul, aten.glu]))
