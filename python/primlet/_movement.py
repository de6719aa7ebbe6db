"""The classes that move and convert elements."""

from __future__ import annotations

from typing import Any

from primlet._core import PER_ROW, Engine, Stream
from primlet._primitive import Primitive, quantization_options, quantization_tensors
from primlet._types import Array, Description, Quantization, QuantizeRecipe


class Gather(Primitive):
    """dst = table[indices]."""

    def __init__(self, engine: Engine, *, table: Description, indices: Description, dst: Description = None) -> None:
        super().__init__(engine, "gather", {"table": table, "indices": indices, "dst": dst}, {})

    def execute(self, stream: Stream | None = None, *, table: Array, indices: Array, dst: Array | None = None) -> Any:
        return self._handle.execute(stream, {"table": table, "indices": indices}, {"dst": dst})


class Scatter(Primitive):
    """dst[indices] = src, where a slot counts through dst's leading axes and -1 is skipped. An 8-bit dst may have
    scales, which are given or, with `finds_scales`, written."""

    def __init__(
        self,
        engine: Engine,
        *,
        src: Description,
        indices: Description,
        dst: Description,
        dst_scales: Description = None,
        finds_scales: bool = False,
    ) -> None:
        tensors = {"src": src, "indices": indices, "dst": dst, "dst_scales": dst_scales}
        super().__init__(engine, "scatter", tensors, {"quantize_src": PER_ROW if finds_scales else 0})

    def execute(
        self,
        stream: Stream | None = None,
        *,
        src: Array,
        indices: Array,
        dst: Array,
        dst_scales: Array | float | None = None,
        found_scales: Array | None = None,
    ) -> None:
        finds_scales = self._recipe.options["quantize_src"]
        if finds_scales and dst_scales is not None:
            raise ValueError("dst_scales are given to a primitive that finds them, expected found_scales")
        if not finds_scales and found_scales is not None:
            raise ValueError("found_scales are given to a primitive without finds_scales, expected dst_scales")
        outputs = {"dst": dst} if found_scales is None else {"dst": dst, "dst_scales": found_scales}
        self._handle.execute(stream, {"src": src, "indices": indices, "dst_scales": dst_scales}, outputs)


class MaskedSelect(Primitive):
    """The elements of src whose mask is not zero, in row-major order."""

    def __init__(self, engine: Engine, *, src: Description, mask: Description) -> None:
        super().__init__(engine, "masked_select", {"src": src, "mask": mask}, {})

    def execute(
        self,
        stream: Stream | None = None,
        *,
        src: Array,
        mask: Array,
        dst: Array | None = None,
        count: Array | None = None,
    ) -> Any:
        """Writes as many as fit in the 1-D `dst`, if it is given. Returns the true count, as an int64 of rank 0."""
        if dst is None:
            return self._handle.execute(stream, {"src": src, "mask": mask}, {"count": count})
        return self._handle.execute(stream, {"src": src, "mask": mask}, {"count": count, "dst": dst})[0]


class CastTranspose(Primitive):
    """A matrix's scaled FP8 copy, that copy's transpose and its largest magnitude, in one pass."""

    def __init__(self, engine: Engine, *, src: Description, dst: Description = None, saturate: bool = True) -> None:
        super().__init__(engine, "cast_transpose", {"src": src, "dst": dst}, {"saturate": bool(saturate)})

    def execute(
        self,
        stream: Stream | None = None,
        *,
        src: Array,
        scale: Array | float | None = None,
        dst: Array | None = None,
        dst_transposed: Array | None = None,
        amax: Array | None = None,
        scale_inverse: Array | None = None,
    ) -> Any:
        """Returns the four outputs. An `amax` that is given becomes the larger of itself and max(abs(src))."""
        outputs = {"dst": dst, "dst_transposed": dst_transposed, "amax": amax, "scale_inverse": scale_inverse}
        return self._handle.execute(stream, {"src": src, "scale": scale}, outputs)


class Reorder(Primitive):
    """Copies to another layout and type, and can quantise or dequantise on the way."""

    def __init__(
        self,
        engine: Engine,
        *,
        src: Description,
        dst: Description = None,
        src_quantization: Quantization | None = None,
        dst_quantization: Quantization | None = None,
        saturate: bool = True,
    ) -> None:
        sides = {"src": src_quantization, "dst": dst_quantization}
        tensors = {"src": src, "dst": dst, **quantization_tensors(**sides)}
        super().__init__(engine, "reorder", tensors, {"saturate": bool(saturate), **quantization_options(**sides)})

    def execute(
        self,
        stream: Stream | None = None,
        *,
        src: Array,
        dst: Array | None = None,
        src_quantization: Quantization | None = None,
        dst_quantization: Quantization | None = None,
    ) -> Any:
        inputs = {"src": src, **quantization_tensors(src=src_quantization, dst=dst_quantization)}
        return self._handle.execute(stream, inputs, {"dst": dst})


class Quantize(Primitive):
    """Rounds float weights to s8, u8, s4 or u4, and finds the scales and zero points that a Matmul takes.

    The recipe "range" covers each group's range, and "least_error" searches for the least squared error.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        src: Description,
        dst: Description = "s8",
        dst_quantization: Quantization,
        recipe: QuantizeRecipe = "range",
    ) -> None:
        tensors = {"src": src, "dst": dst, **quantization_tensors(dst=dst_quantization)}
        super().__init__(
            engine, "quantize", tensors, {"algorithm": recipe, **quantization_options(dst=dst_quantization)}
        )

    def execute(
        self,
        stream: Stream | None = None,
        *,
        src: Array,
        dst: Array | None = None,
        scales: Array | None = None,
        zero_points: Array | None = None,
    ) -> tuple[Any, Quantization]:
        """Returns the codes, which are Nibbles if they have 4 bits, and the Quantization that goes with them."""
        outputs = {"dst": dst, "dst_scales": scales}
        if zero_points is not None or "dst_zero_points" in self._recipe.tensors:
            outputs["dst_zero_points"] = zero_points
        codes, scales, *rest = self._handle.execute(stream, {"src": src}, outputs)
        return codes, Quantization(scales, rest[0] if rest else None, self._recipe.options["dst_groups"])
