"""Packs a convolution's weights where there is no primitive at hand."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from primlet import _core
from primlet._types import Array


def pack_for_convolution(
    engine: _core.Engine, op: str, options: Mapping[str, Any], weights: Array
) -> _core.PackedWeights:
    """The layout does not depend on src, so any that the weights can be multiplied with will do."""
    channels = weights.shape[1] * options["groups"] if op == "convolution" else weights.shape[0]
    src = weights.dtype, (None, channels, *[None] * (len(weights.shape) - 2))
    layer = _core.Primitive(engine, op, {"src": src, "weights": weights}, options, [])
    return layer.pack_weights(None, {"weights": weights})
