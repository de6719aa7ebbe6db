"""The plain types that the functions and the classes share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias, TypeVar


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

# An entry for each spatial axis, or one for all.
PerAxis: TypeAlias = int | Sequence[int]
Factors: TypeAlias = float | Sequence[float]


@dataclass(frozen=True, eq=False)
class Nibbles:
    """A row-major tensor of "s4" or "u4". `data` is a 1-D uint8 array with two values a byte, the low nibble first."""

    data: Any
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Quantization:
    """real = scale * (stored - zero point). Arrays describe themselves, so one of these can serve both at creation
    and at execute. `groups` says how many elements along each axis share a value."""

    scales: Any = None
    zero_points: Any = None
    groups: Sequence[int] = ()
