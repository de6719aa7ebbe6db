"""What the create-once classes share."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import primlet
from primlet import _core, _pickles
from primlet._core import Engine, PackedWeights, Stream
from primlet._types import Array, Description, Function, Quantization, as_bytes


class _Recipe(NamedTuple):
    """What a primitive was created from, in plain values, so that it keeps no array alive and can be stored."""

    engine: Engine
    op: str
    tensors: Mapping[str, object]
    options: Mapping[str, Any]
    post_ops: tuple[Any, ...]


def _plain(value: Any) -> Any:
    """An option that the library has accepted is a string, a number of any kind, or a list of those."""
    if isinstance(value, (tuple, list)):
        return tuple(map(_plain, value))
    if value is None or isinstance(value, str):
        return value
    try:
        return operator.index(value)
    except TypeError:
        return float(value)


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
        described = {name: _core.describe(each, name) for name, each in tensors.items() if each is not None}
        self._handle = _core.Primitive(engine, op, described, options, list(post_ops))
        plain_options = {name: _plain(value) for name, value in options.items()}
        self._recipe = _Recipe(engine, op, described, plain_options, _plain(post_ops))

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self)
        name_or_class = kind.__name__ if getattr(primlet, kind.__name__, None) is kind else kind
        attributes = {name: value for name, value in vars(self).items() if name not in ("_handle", "_recipe")}
        return *_pickles.stored("primitive", name_or_class, *self._recipe), attributes or None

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


class PrimitiveWithWeights(Primitive):
    """One whose weights can be packed."""

    def pack_weights(
        self,
        stream: Stream | None,
        weights: Array,
        weights_quantization: Quantization | None = None,
        *,
        memory: object = None,
    ) -> PackedWeights:
        """A copy in the layout that the kernels read fastest. Any primitive of this class and engine takes it if it
        has such weights and groups, and, if it is a transposed convolution, this stride and dilation.

        Unless it is a convolution's, the pack also holds the values in `weights_quantization`. A call then passes none.

        With `memory`, a 1-D uint8 NumPy array or any writable buffer of `packed_size` bytes, the pack lies there and
        keeps it alive. Nothing else may write to it meanwhile."""
        return self._pack("weights", stream, weights, weights_quantization, memory)

    def packed_size(self, weights: Description, weights_quantization: Quantization | None = None) -> int:
        """The bytes of `memory` that pack_weights needs for these tensors, at any address."""
        return self._packed_size("weights", weights, weights_quantization)

    def _pack(
        self, name: str, stream: Stream | None, weights: Array, values: Quantization | None, memory: object = None
    ) -> PackedWeights:
        if hasattr(memory, "untyped_storage"):
            raise TypeError("memory is a PyTorch tensor, whose bytes can move; expected a NumPy array or a buffer")
        target = None if memory is None else as_bytes(memory)
        return self._handle.pack_weights(stream, _with_values(name, weights, values), target, (self._recipe, name))

    def _packed_size(self, name: str, weights: Description, values: Quantization | None) -> int:
        return self._handle.packed_size(_with_values(name, weights, values))


def _with_values(name: str, weights: object, values: Quantization | None) -> dict[str, object]:
    return {name: weights} | quantization_tensors(**{name: values})


def post_op_steps(post_ops: Sequence[Function]) -> list[tuple[Any, ...]]:
    """Each as a tuple that starts with its name."""
    if isinstance(post_ops, str):
        raise TypeError(f"post_ops is {post_ops!r}, expected a list")
    return [tuple(step) if isinstance(step, (tuple, list)) and step else (step,) for step in post_ops]


def quantization_tensors(**sides: Quantization | None) -> dict[str, object]:
    tensors: dict[str, object] = {}
    for name, side in sides.items():
        if isinstance(side, Quantization):
            tensors[f"{name}_scales"] = side.scales
            tensors[f"{name}_zero_points"] = side.zero_points
            tensors[f"{name}_offsets"] = side.offsets
        elif side is not None:
            raise TypeError(f"{name}_quantization is a {type(side).__name__}, expected a Quantization")
    return tensors


def quantization_options(**sides: Quantization | None) -> dict[str, object]:
    return {f"{name}_groups": side.groups for name, side in sides.items() if side is not None}
