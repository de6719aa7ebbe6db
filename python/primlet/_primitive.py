"""What the create-once classes share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from primlet import _core
from primlet._core import Engine
from primlet._types import Description, Function, Quantization


class Primitive:
    """A validated operation. It is immutable, so any number of threads may execute it at once.

    `execute` allocates each output that it is not given. Without a Stream, it runs as the plain functions do.
    """

    def __init__(
        self,
        engine: Engine,
        op: str,
        tensors: Mapping[str, object],
        options: Mapping[str, object],
        post_ops: Sequence[Function] = (),
    ) -> None:
        self._handle = _core.Primitive(engine, op, tensors, options, list(post_ops))

    @property
    def implementation(self) -> str:
        """The kernels that will run, such as "gemm_f32:avx512"."""
        return self._handle.implementation

    def describe(self, name: str = "dst", /, **inputs: Description) -> tuple[str, tuple[int | None, ...]]:
        """The type and shape of a tensor, once `inputs` have filled in dynamic sizes."""
        return self._handle.describe(name, inputs)

    def scratch_size(self, threads: int, /, **largest: Description) -> int:
        """Bytes for Stream.reserve_scratch that are enough for inputs up to the largest shapes."""
        return self._handle.scratch_size(threads, largest)


def quantization_tensors(**sides: Quantization | None) -> dict[str, object]:
    tensors: dict[str, object] = {}
    for name, side in sides.items():
        if isinstance(side, Quantization):
            tensors |= {f"{name}_scales": side.scales, f"{name}_zero_points": side.zero_points}
        elif side is not None:
            raise TypeError(f"{name}_quantization is a {type(side).__name__}, expected a Quantization")
    return tensors


def quantization_options(**sides: Quantization | None) -> dict[str, object]:
    return {f"{name}_groups": side.groups for name, side in sides.items() if side is not None}
