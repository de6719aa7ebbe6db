"""The class for mixtures of experts."""

from __future__ import annotations

from typing import Any, Literal

from primlet._core import Engine, PackedWeights, Stream
from primlet._primitive import PrimitiveWithWeights, quantization_options, quantization_tensors
from primlet._products import arithmetic_options
from primlet._types import Array, Description, Function, MathMode, Quantization


class Experts(PrimitiveWithWeights):
    """For each token x, the sum over its experts of routing * ((function(x @ gate) * (x @ up)) @ down).

    `weights` are [E, H, 2I], with the gate's columns first, and `down_weights` are [E, I, H]. Or `gate` has the gate's
    apart, and it and `weights` are both [E, H, I]."""

    def __init__(
        self,
        engine: Engine,
        *,
        src: Description,
        weights: Description,
        down_weights: Description,
        indices: Description,
        routing: Description,
        gate: Description = None,
        dst: Description = None,
        function: Function = "swish",
        weights_quantization: Quantization | None = None,
        down_weights_quantization: Quantization | None = None,
        quantize_src: int | Literal["row"] = 0,
        math: MathMode = "strict",
    ) -> None:
        sides = {"weights": weights_quantization, "down_weights": down_weights_quantization}
        tensors = {"src": src, "weights": weights, "gate": gate, "down_weights": down_weights, "dst": dst}
        tensors |= {"indices": indices, "routing": routing} | quantization_tensors(**sides)
        options = {"function": function} | arithmetic_options(quantize_src, math) | quantization_options(**sides)
        super().__init__(engine, "experts", tensors, options)

    def pack_down_weights(
        self,
        stream: Stream | None,
        down_weights: Array,
        down_weights_quantization: Quantization | None = None,
        *,
        memory: object = None,
    ) -> PackedWeights:
        """What pack_weights is for `weights`."""
        return self._pack("down_weights", stream, down_weights, down_weights_quantization, memory)

    def packed_down_size(self, down_weights: Description, down_weights_quantization: Quantization | None = None) -> int:
        """What packed_size is for `weights`."""
        return self._packed_size("down_weights", down_weights, down_weights_quantization)

    def execute(
        self,
        stream: Stream | None = None,
        *,
        src: Array,
        weights: Array | PackedWeights,
        down_weights: Array | PackedWeights,
        indices: Array,
        routing: Array,
        gate: Array | PackedWeights | None = None,
        dst: Array | None = None,
        weights_quantization: Quantization | None = None,
        down_weights_quantization: Quantization | None = None,
    ) -> Any:
        """Returns dst. An index of -1 means no expert."""
        inputs = {"src": src, "weights": weights, "down_weights": down_weights, "indices": indices, "routing": routing}
        values = quantization_tensors(weights=weights_quantization, down_weights=down_weights_quantization)
        return self._handle.execute(stream, {**inputs, "gate": gate, **values}, {"dst": dst})
