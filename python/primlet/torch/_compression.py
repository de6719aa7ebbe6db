"""The integer formats that `options={"weights": ...}` gives the packs of products."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from primlet._types import Quantization


class Compression(NamedTuple):
    codes: str
    scales: str
    group: int | None  # How many weights of a column share a scale, or None for all.

    def quantization(self, shape: tuple[int, ...]) -> Quantization:
        """For weights of [..., K, N]."""
        *stack, depth, columns = shape
        if self.group is None:
            return Quantization((self.scales, (*stack, 1, columns) if stack else (columns,)))
        groups = (*[1] * len(stack), self.group, 1)
        return Quantization((self.scales, (*stack, -(-depth // self.group), columns)), groups=groups)


_BY_NAME = {"int8": Compression("s8", "f32", None), "int4": Compression("s4", "f16", 32)}


def compression_in(options: Mapping[str, object] | None) -> Compression | None:
    name = (options or {}).get("weights")
    if name not in (None, *_BY_NAME):
        raise ValueError(f"the option 'weights' is {name!r}, expected 'int8', 'int4' or None")
    return _BY_NAME.get(str(name))
