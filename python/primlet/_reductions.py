"""The classes that work along axes."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from primlet._core import Engine, Stream
from primlet._primitive import Primitive
from primlet._types import Array, Axes, Description

_SoftmaxAlgorithm: TypeAlias = Literal["plain", "log", "inf_as_zero"]


class Reduction(Primitive):
    """`algorithm` is any `op` of reduce. Axes of None, or none at all, mean all."""

    def __init__(
        self,
        engine: Engine,
        *,
        src: Description,
        dst: Description = None,
        algorithm: str = "sum",
        axes: Axes = None,
        keep_dims: bool = False,
    ) -> None:
        tensors = {"src": src, "dst": dst}
        super().__init__(
            engine, "reduction", tensors, {"algorithm": algorithm, "axis": axes, "keep_dims": bool(keep_dims)}
        )

    def execute(self, stream: Stream | None = None, *, src: Array, dst: Array | None = None) -> Any:
        return self._handle.execute(stream, {"src": src}, {"dst": dst})


class Softmax(Primitive):
    """softmax or log-softmax along one axis."""

    def __init__(
        self,
        engine: Engine,
        *,
        src: Description,
        dst: Description = None,
        algorithm: _SoftmaxAlgorithm = "plain",
        axis: int = -1,
    ) -> None:
        super().__init__(engine, "softmax", {"src": src, "dst": dst}, {"algorithm": algorithm, "axis": (axis,)})

    def execute(self, stream: Stream | None = None, *, src: Array, dst: Array | None = None) -> Any:
        return self._handle.execute(stream, {"src": src}, {"dst": dst})


class SoftmaxBackward(Primitive):
    """diff_src, from the forward pass's output `dst` and its gradient `diff_dst`."""

    def __init__(
        self,
        engine: Engine,
        *,
        dst: Description,
        diff_dst: Description,
        diff_src: Description = None,
        algorithm: _SoftmaxAlgorithm = "plain",
        axis: int = -1,
    ) -> None:
        tensors = {"dst": dst, "diff_dst": diff_dst, "diff_src": diff_src}
        super().__init__(engine, "softmax_backward", tensors, {"algorithm": algorithm, "axis": (axis,)})

    def execute(
        self, stream: Stream | None = None, *, dst: Array, diff_dst: Array, diff_src: Array | None = None
    ) -> Any:
        return self._handle.execute(stream, {"dst": dst, "diff_dst": diff_dst}, {"diff_src": diff_src})


class _Norm(Primitive):
    """dst = normalise(src + residual) * scale + shift, over the last axis."""

    _op: str

    def __init__(
        self,
        engine: Engine,
        *,
        src: Description,
        residual: Description = None,
        scale: Description = None,
        shift: Description = None,
        dst: Description = None,
        sum: Description = None,
        epsilon: float = 1e-5,
    ) -> None:
        tensors = {"src": src, "residual": residual, "scale": scale, "shift": shift, "dst": dst, "sum": sum}
        super().__init__(engine, self._op, tensors, {"epsilon": epsilon})

    def execute(
        self,
        stream: Stream | None = None,
        *,
        src: Array,
        residual: Array | None = None,
        scale: Array | None = None,
        shift: Array | None = None,
        dst: Array | None = None,
        sum: Array | None = None,
    ) -> Any:
        """Returns dst. If `sum` is given, it receives src + residual."""
        inputs = {"src": src, "residual": residual, "scale": scale, "shift": shift}
        if sum is None:
            return self._handle.execute(stream, inputs, {"dst": dst})
        return self._handle.execute(stream, inputs, {"dst": dst, "sum": sum})[0]


class LayerNorm(_Norm):
    """With x = src + residual: (x - mean) / sqrt(variance + epsilon) * scale + shift."""

    _op = "layer_norm"


class RmsNorm(_Norm):
    """With x = src + residual: x / sqrt(mean(x * x) + epsilon) * scale + shift."""

    _op = "rms_norm"


class TopK(Primitive):
    """The k largest or smallest elements along an axis, the best first, and their indices."""

    def __init__(
        self,
        engine: Engine,
        *,
        src: Description,
        k: int,
        indices: Description = None,
        axis: int = -1,
        largest: bool = True,
    ) -> None:
        options = {"k": (k,), "axis": (axis,), "largest": bool(largest)}
        super().__init__(engine, "top_k", {"src": src, "indices": indices}, options)

    def execute(
        self, stream: Stream | None = None, *, src: Array, dst: Array | None = None, indices: Array | None = None
    ) -> Any:
        """Returns the values and the indices."""
        return self._handle.execute(stream, {"src": src}, {"dst": dst, "indices": indices})
