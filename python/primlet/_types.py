"""The plain types that the functions and the classes share."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

import numpy


class UnsupportedError(ValueError, TypeError):
    """A valid request that this engine or release cannot run, such as a matmul of float64."""


class Array(Protocol):
    """A NumPy array or a PyTorch tensor."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> Any: ...


ArrayT = TypeVar("ArrayT", bound=Array)

# A dtype of NumPy, ml_dtypes or PyTorch, or a name such as "bf16" or "bfloat16".
DType: TypeAlias = object

# A type and a shape, with None for each dynamic size, or an array that has both. For an output, the type is enough.
Description: TypeAlias = tuple[DType, Sequence[int | None]] | Array | DType

# A name such as "gelu_erf", or a name with its parameters or its operand's description, such as ("clip", 0, 6).
Function: TypeAlias = str | tuple[Any, ...]

Axes: TypeAlias = int | Sequence[int] | None
Causal: TypeAlias = Literal["top_left", "bottom_right"] | None
Coordinates: TypeAlias = Literal["half_pixel", "align_corners", "asymmetric"]
Interpolation: TypeAlias = Literal["nearest", "linear"]
MathMode: TypeAlias = Literal["strict", "relaxed", "tf32", "bf16"]
Pairing: TypeAlias = Literal["half_split", "interleaved"]
PoolingKind: TypeAlias = Literal["max", "average", "average_with_padding"]
QuantizeRecipe: TypeAlias = Literal["range", "least_error"]

# An entry for each spatial axis, or one for all.
PerAxis: TypeAlias = int | Sequence[int]
Factors: TypeAlias = float | Sequence[float]

_EncodedT = TypeVar("_EncodedT", bound="_Encoded")


def as_bytes(data: Any) -> Any:
    """An array as it is, and a uint8 view of any other buffer, such as bytes or an mmap."""
    return data if hasattr(data, "dtype") else numpy.frombuffer(data, numpy.uint8)


@dataclass(frozen=True, eq=False)
class _Encoded:
    """A tensor whose type no array library has. It is row-major, or else the transpose of such a tensor."""

    data: Any
    dtype: str
    shape: tuple[int, ...]
    transposed: bool = field(default=False, kw_only=True)

    @property
    def T(self: _EncodedT) -> _EncodedT:  # noqa: N802
        """The same bytes, with the last two axes swapped."""
        if len(self.shape) < 2:
            return self
        *batch, rows, columns = self.shape
        return type(self)(self.data, self.dtype, (*batch, columns, rows), transposed=not self.transposed)


@dataclass(frozen=True, eq=False)
class Nibbles(_Encoded):
    """A row-major tensor of "s4" or "u4". `data` is a 1-D uint8 array with two values a byte, the low nibble first."""


@dataclass(frozen=True, eq=False)
class Blocks(_Encoded):
    """A row-major tensor of a GGUF type such as "q4_k", whose blocks run along the last axis. `shape` counts elements.
    `data` holds the bytes as a file does, in a dense uint8 array or tensor, or in any buffer. They are not copied."""

    def __post_init__(self) -> None:
        from primlet._core import describe  # That module imports this one.

        object.__setattr__(self, "data", as_bytes(self.data))
        object.__setattr__(self, "dtype", self.dtype.lower() if isinstance(self.dtype, str) else self.dtype)
        object.__setattr__(self, "shape", tuple(map(operator.index, self.shape)))
        describe(self, "Blocks")


@dataclass(frozen=True, eq=False)
class Quantization:
    """real = scale * (stored - zero point) + offset. Arrays describe themselves, so one of these can serve both at
    creation and at execute. `groups` says how many elements along each axis share a value. Only the integer weights of
    a matmul have offsets."""

    scales: Any = None
    zero_points: Any = None
    groups: Sequence[int] = ()
    offsets: Any = None
