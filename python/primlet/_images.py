"""The classes for images of [N, C, spatial...] that have no weights to pack."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from primlet._core import Engine, Stream
from primlet._primitive import Primitive, post_op_steps
from primlet._types import Array, Coordinates, Description, Factors, Function, Interpolation, PerAxis, PoolingKind


class Pooling(Primitive):
    """The maximum or the average of each window. With `output_size` instead, the windows adapt to the image."""

    def __init__(
        self,
        engine: Engine,
        *,
        src: Description,
        dst: Description = None,
        kind: PoolingKind = "max",
        window: PerAxis | None = None,
        stride: PerAxis | None = None,
        dilation: PerAxis | None = None,
        padding: PerAxis | None = None,
        padding_end: PerAxis | None = None,
        output_size: PerAxis | None = None,
        ceil_mode: bool = False,
    ) -> None:
        options: dict[str, object] = {"algorithm": kind, "window": window, "stride": stride, "dilation": dilation}
        options |= {"padding": padding, "padding_end": padding_end, "output_size": output_size}
        super().__init__(engine, "pooling", {"src": src, "dst": dst}, options | {"ceil_mode": bool(ceil_mode)})

    def execute(self, stream: Stream | None = None, *, src: Array, dst: Array | None = None) -> Any:
        return self._handle.execute(stream, {"src": src}, {"dst": dst})


class Resampling(Primitive):
    """An image at another size, which either `output_size` or `scale_factor` gives."""

    def __init__(
        self,
        engine: Engine,
        *,
        src: Description,
        dst: Description = None,
        kind: Interpolation = "nearest",
        output_size: PerAxis | None = None,
        scale_factor: Factors | None = None,
        coordinates: Coordinates = "half_pixel",
    ) -> None:
        sizes = {"output_size": output_size, "scale_factor": scale_factor}
        options = {"algorithm": kind, "coordinates": coordinates, **sizes}
        super().__init__(engine, "resampling", {"src": src, "dst": dst}, options)

    def execute(self, stream: Stream | None = None, *, src: Array, dst: Array | None = None) -> Any:
        return self._handle.execute(stream, {"src": src}, {"dst": dst})


class GroupNorm(Primitive):
    """dst = post_ops(normalise(src) * scale + shift), over each group of channels. No post-op may have an operand."""

    def __init__(
        self,
        engine: Engine,
        *,
        src: Description,
        scale: Description = None,
        shift: Description = None,
        dst: Description = None,
        groups: int = 1,
        epsilon: float = 1e-5,
        post_ops: Sequence[Function] = (),
    ) -> None:
        tensors = {"src": src, "scale": scale, "shift": shift, "dst": dst}
        options = {"groups": groups, "epsilon": epsilon}
        super().__init__(engine, "group_norm", tensors, options, post_op_steps(post_ops))

    def execute(
        self,
        stream: Stream | None = None,
        *,
        src: Array,
        scale: Array | None = None,
        shift: Array | None = None,
        dst: Array | None = None,
    ) -> Any:
        return self._handle.execute(stream, {"src": src, "scale": scale, "shift": shift}, {"dst": dst})
