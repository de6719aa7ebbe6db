"""Runs neighbouring steps as one program of the extension module."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import torch

from primlet import _core
from primlet._types import MathMode
from primlet.torch._formulas import Kept
from primlet.torch._rooms import share_rooms
from primlet.torch._sizes import Table, normal
from primlet.torch._steps import CONVOLUTIONS, Step
from primlet.torch._views import Buffer, View
from primlet.torch._weights import Packs

_MODES: dict[str, MathMode] = {"tf32": "tf32", "bf16": "bf16"}

# From this size on, glibc maps fresh pages for every allocation.
_LEAST_LEASED_BYTES = 32 << 20

_empty_strided = torch._C._dynamo.guards._empty_strided_cpu


def _math_mode(kind: str) -> MathMode:
    """For "matmul", which torch.set_float32_matmul_precision sets, or "conv". A change does not recompile."""
    return _MODES.get(torch._C._get_fp32_precision_getter("mkldnn", kind), "relaxed")


class Segment:
    """A call takes the values of `symbols`, the tensors of `inputs` and the parameters of `packs.sources`, as three
    lists. It returns the tensors of `outputs`."""

    def __init__(self, steps: Sequence[Step], read_later: set[Buffer]) -> None:
        self.steps = steps
        written = dict.fromkeys(view.buffer for step in steps for view in step.outputs)
        alignments: dict[Buffer, int] = {}
        for view in (view for step in steps for view in step.tensors.values()):
            alignments[view.buffer] = max(alignments.get(view.buffer, 1), view.dtype.itemsize)
        kept = [buffer for buffer in alignments if isinstance(buffer, Kept)]
        self.packs = Packs([pack for step in steps for pack in step.packs.values()], kept)
        self.inputs = [buffer for buffer in alignments if buffer not in written and not isinstance(buffer, Kept)]
        self.outputs = [buffer for buffer in written if buffer in read_later]

        table = Table()
        given = [*self.inputs, *kept, *self.outputs]
        rooms = share_rooms(steps, written.keys() - read_later)
        places = {buffer: place for place, buffer in enumerate(given)}
        places |= {buffer: place for place, room in enumerate(rooms, len(given)) for buffer in room}

        def operand(name: str, view: View) -> tuple[str, int, object, int, int]:
            layout = table.place(normal(view.offset * view.dtype.itemsize), *view.shape, *view.strides)
            return name, places[view.buffer], view.dtype, view.rank, layout

        self._operands = [[operand(name, view) for name, view in step.tensors.items()] for step in steps]
        self._tensors = [(alignments[buffer], table.place(buffer.bytes)) for buffer in given]
        self._rooms = [sorted({table.place(buffer.bytes) for buffer in room}) for room in rooms]
        self._layouts = [
            (table.part(each.shape), table.part(each.strides), each.dtype, table.place(each.bytes))
            for each in self.outputs
        ]
        # Dynamo checks the strides of a graph's inputs, but an operation may not give those that were predicted.
        self._unchecked = [
            (place, table.part(buffer.strides))
            for place, buffer in enumerate(self.inputs)
            if buffer.node is not None and buffer.node.op != "placeholder"
        ]
        self.symbols = table.symbols()
        self._sizes = functools.lru_cache(maxsize=1)(table.evaluator())
        self._programs: dict[tuple[MathMode, MathMode], _core.Program] = {}
        self._convolves = any(step.op in CONVOLUTIONS for step in steps)

    def run(
        self, symbols: list[int], inputs: list[Any], parameters: list[Any], seconds: list[float] | None = None
    ) -> list[torch.Tensor]:
        """Each step's time is appended to `seconds`, if that is given."""
        sizes = self._sizes(*symbols)
        for place, strides in self._unchecked:
            if inputs[place].stride() != sizes[strides]:
                inputs[place] = _with_strides(inputs[place], sizes[strides])
        outputs = [
            _empty_strided(sizes[shape], sizes[strides], dtype)
            if sizes[size] < _LEAST_LEASED_BYTES
            else _leased(sizes[shape], sizes[strides], dtype, sizes[size])
            for shape, strides, dtype, size in self._layouts
        ]
        modes = _math_mode("matmul"), _math_mode("conv") if self._convolves else "strict"
        program = self._programs.get(modes) or self._programs.setdefault(modes, self._program(*modes))
        packs, kept = self.packs.of(parameters)
        try:
            times = program.run(sizes, inputs + kept + outputs, packs, seconds is not None)
        except ValueError as error:
            if str(error).startswith("gather: indices"):
                raise IndexError(str(error)) from None
            raise
        if seconds is not None:
            seconds += times
        return outputs

    def _program(self, mode: MathMode, convolutions_mode: MathMode) -> _core.Program:
        places = itertools.count()
        packs = {step: [(name, next(places)) for name in step.packs] for step in self.steps}
        steps = [
            (step.primitive(convolutions_mode if step.op in CONVOLUTIONS else mode), operands, packs[step])
            for step, operands in zip(self.steps, self._operands, strict=True)
        ]
        return _core.Program(self._tensors, self._rooms, steps)


def _leased(shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype, size: int) -> torch.Tensor:
    storage = torch.from_numpy(_core.lease(size)).untyped_storage()
    return _empty_strided((0,), (1,), dtype).set_(storage, 0, shape, strides)


def _with_strides(tensor: torch.Tensor, strides: tuple[int, ...]) -> torch.Tensor:
    if all(size == 1 or have == want for size, have, want in zip(tensor.shape, tensor.stride(), strides, strict=True)):
        return tensor
    return _empty_strided(tuple(tensor.shape), strides, tensor.dtype).copy_(tensor)
