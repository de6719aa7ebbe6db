"""The classes for functions of each element."""

from __future__ import annotations

from typing import Any

from primlet._core import Engine, Stream
from primlet._primitive import Primitive
from primlet._types import Array, Description, Function


class Eltwise(Primitive):
    """dst = function(src), such as "gelu_erf" or ("clip", 0, 6)."""

    def __init__(self, engine: Engine, *, src: Description, dst: Description = None, function: Function) -> None:
        super().__init__(engine, "eltwise", {"src": src, "dst": dst}, {"function": function})

    def execute(self, stream: Stream | None = None, *, src: Array, dst: Array | None = None) -> Any:
        return self._handle.execute(stream, {"src": src}, {"dst": dst})


class Binary(Primitive):
    """dst = function(src, operand), which is add, sub, mul, div, min, max or prelu."""

    def __init__(
        self, engine: Engine, *, src: Description, operand: Description, dst: Description = None, function: str = "add"
    ) -> None:
        super().__init__(engine, "binary", {"src": src, "operand": operand, "dst": dst}, {"function": function})

    def execute(
        self, stream: Stream | None = None, *, src: Array, operand: Array | float, dst: Array | None = None
    ) -> Any:
        return self._handle.execute(stream, {"src": src, "operand": operand}, {"dst": dst})


class GatedActivation(Primitive):
    """dst = function(gate) * src. The default is SwiGLU."""

    def __init__(
        self,
        engine: Engine,
        *,
        gate: Description,
        src: Description,
        dst: Description = None,
        function: Function = "swish",
    ) -> None:
        tensors = {"gate": gate, "src": src, "dst": dst}
        super().__init__(engine, "gated_activation", tensors, {"function": function})

    def execute(self, stream: Stream | None = None, *, gate: Array, src: Array, dst: Array | None = None) -> Any:
        return self._handle.execute(stream, {"gate": gate, "src": src}, {"dst": dst})
