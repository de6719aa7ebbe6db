"""The classes that multiply by weights."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal

from primlet._core import PER_ROW, Engine, PackedWeights, Stream
from primlet._primitive import PrimitiveWithWeights, post_op_steps, quantization_options, quantization_tensors
from primlet._types import Array, Description, Function, MathMode, PerAxis, Quantization

_WITH_OPERAND = ("add", "sub", "mul", "div", "min", "max", "prelu")


@functools.lru_cache
def _needs_of(steps: tuple[tuple[Any, ...], ...]) -> tuple[tuple[str, ...], bool]:
    """The names of the post-ops' operands, and whether one reads dst. Every call asks, so the answers are kept."""
    names = tuple(f"post_op{place}" for place, step in enumerate(steps) if step[0] in _WITH_OPERAND)
    return names, any(step[0] == "sum" for step in steps)


def arithmetic_options(quantize_src: int | Literal["row"], math: MathMode) -> dict[str, object]:
    return {"quantize_src": PER_ROW if quantize_src == "row" else quantize_src, "math": math}


class _Product(PrimitiveWithWeights):
    def __init__(
        self,
        engine: Engine,
        op: str,
        tensors: dict[str, object],
        options: dict[str, object],
        post_ops: Sequence[Function],
        **sides: Quantization | None,
    ) -> None:
        tensors = tensors | quantization_tensors(**sides)
        steps = post_op_steps(post_ops)
        for place, step in enumerate(steps):
            if step[0] in _WITH_OPERAND and len(step) == 2:
                steps[place], tensors[f"post_op{place}"] = step[:1], step[1]
        super().__init__(engine, op, tensors, options | quantization_options(**sides), steps)

    def execute(
        self,
        stream: Stream | None = None,
        *,
        src: Array,
        weights: Array | PackedWeights,
        bias: Array | None = None,
        dst: Array | None = None,
        post_ops: Sequence[Array | float] = (),
        src_quantization: Quantization | None = None,
        weights_quantization: Quantization | None = None,
        dst_quantization: Quantization | None = None,
        group_sizes: Array | None = None,
    ) -> Any:
        """Returns dst. `post_ops` holds the operands of those that have one, in order. Only a GroupedMatmul takes
        `group_sizes`."""
        inputs: dict[str, object] = {"src": src, "weights": weights, "bias": bias, "group_sizes": group_sizes}
        operand_names, reads_dst = _needs_of(self._recipe.post_ops)
        if dst is None and reads_dst:
            raise ValueError("dst is None, expected the array that the sum post-op adds")
        if len(post_ops) != len(operand_names):
            raise ValueError(f"post_ops has {len(post_ops)} operands, expected {len(operand_names)}")
        if operand_names:
            inputs.update(zip(operand_names, post_ops, strict=True))
        if src_quantization is not None or weights_quantization is not None or dst_quantization is not None:
            inputs |= quantization_tensors(src=src_quantization, weights=weights_quantization, dst=dst_quantization)
        return self._handle.execute(stream, inputs, {"dst": dst})


class _Matmul(_Product):
    _op: str

    def __init__(
        self,
        engine: Engine,
        *,
        src: Description,
        weights: Description,
        bias: Description = None,
        dst: Description = None,
        post_ops: Sequence[Function] = (),
        src_quantization: Quantization | None = None,
        weights_quantization: Quantization | None = None,
        dst_quantization: Quantization | None = None,
        quantize_src: int | Literal["row"] = 0,
        math: MathMode = "strict",
        group_sizes: Description = None,
    ) -> None:
        sides = {"src": src_quantization, "weights": weights_quantization, "dst": dst_quantization}
        tensors = {"src": src, "weights": weights, "group_sizes": group_sizes, "bias": bias, "dst": dst}
        super().__init__(engine, self._op, tensors, arithmetic_options(quantize_src, math), post_ops, **sides)


class Matmul(_Matmul):
    """dst = post_ops(src @ weights + bias). `math` says how much precision the product may give up for speed."""

    _op = "matmul"


class GroupedMatmul(_Matmul):
    """A Matmul of [M, K] by [G, K, N], in which each group of consecutive rows has its own weights and bias. It also
    takes `group_sizes`, which add up to M."""

    _op = "grouped_matmul"


class _Convolution(_Product):
    _op: str

    def __init__(
        self,
        engine: Engine,
        *,
        src: Description,
        weights: Description,
        bias: Description = None,
        dst: Description = None,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        padding: PerAxis = 0,
        padding_end: PerAxis | None = None,
        output_padding: PerAxis | None = None,
        groups: int = 1,
        post_ops: Sequence[Function] = (),
        src_quantization: Quantization | None = None,
        weights_quantization: Quantization | None = None,
        dst_quantization: Quantization | None = None,
        math: MathMode = "strict",
    ) -> None:
        sides = {"src": src_quantization, "weights": weights_quantization, "dst": dst_quantization}
        tensors = {"src": src, "weights": weights, "bias": bias, "dst": dst}
        options: dict[str, object] = {"stride": stride, "dilation": dilation, "groups": groups, "math": math}
        options |= {"padding": padding, "padding_end": padding_end, "output_padding": output_padding}
        super().__init__(engine, self._op, tensors, options, post_ops, **sides)


class Convolution(_Convolution):
    """dst = post_ops(src * weights + bias), on [N, C, spatial...] with weights of [OC, IC / groups, taps...]."""

    _op = "convolution"


class TransposedConvolution(_Convolution):
    """The transpose of a Convolution, with weights of [IC, OC / groups, taps...]. `output_padding` lengthens dst."""

    _op = "transposed_convolution"
