"""How rules see the graph's tensors."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch.fx import Graph, Node

from primlet.torch._formulas import Formulas
from primlet.torch._nodes import (
    FLOATS,
    computation_of,
    insert,
    is_tensor,
    layout_of,
    root_of,
    shape_of,
    symbols_of,
    value,
)
from primlet.torch._sizes import Size, symbols_in
from primlet.torch._steps import Refusal, Step
from primlet.torch._views import Buffer, View


class Operands:
    def __init__(self, graph: Graph, parameters: set[Node], state: set[Node]) -> None:
        self.formulas = Formulas(parameters, state, self._buffer_if_plain)
        self.buffers: dict[Node, Buffer] = {}
        self.symbols = symbols_of(graph)
        self._views: dict[Node, View] = {}
        self._counts: dict[Size, View] = {}
        self._sums: dict[tuple[View, View], Step] = {}
        self._first = next(node for node in graph.nodes if node.op != "placeholder")

    def view(self, node: Node) -> View:
        if node not in self._views:
            self._views[node] = self._view(node)
        return self._views[node]

    def floats(self, node: Node) -> View:
        view = self.view(node)
        if view.dtype not in FLOATS:
            raise Refusal(f"a tensor is {view.dtype}, expected float32, bfloat16 or float16")
        return view

    def number(self, number: float) -> Node:
        return insert(self._first, torch.ops.aten.scalar_tensor.default, number, dtype=torch.float32, device="cpu")

    def count(self, length: Size) -> View:
        """0, 1 and so on."""
        if length not in self._counts:
            compute_length, symbols = computation_of(length, self.symbols)
            end = insert(self._first, compute_length, *symbols) if symbols else length
            self._counts[length] = self.view(insert(self._first, torch.ops.aten.arange.default, end, device="cpu"))
        return self._counts[length]

    def sum(self, first: View, second: View) -> Step:
        """The step that adds two views in f32. Every layer that asks gets the same step, which then runs once."""
        if (first, second) not in self._sums:
            rank = max(first.rank, second.rank)
            padded = ((1,) * (rank - each.rank) + each.shape for each in (first, second))
            total = Buffer.dense(torch.float32, tuple(a if a != 1 else b for a, b in zip(*padded, strict=True))).whole
            tensors = {"src": first, "operand": second, "dst": total}
            self._sums[first, second] = Step("binary", tensors, {"function": "add"})
        return self._sums[first, second]

    def _buffer_if_plain(self, node: Node) -> Buffer | None:
        try:
            return self.view(node).buffer
        except Refusal:
            return None

    def _view(self, node: Node) -> View:
        if not is_tensor(node):
            raise Refusal("a number in it changes from call to call")
        tensor = value(node)
        if not tensor.is_cpu:
            raise Refusal(f"a tensor is on {tensor.device}, expected the CPU")
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg() or tensor.is_conj():
            raise Refusal("a tensor is not plainly strided")
        shape, (strides, offset) = shape_of(node), layout_of(node)
        if (root := root_of(node)) is node:
            view = Buffer(tensor.dtype, shape, strides, node).whole
        else:
            view = replace(self.view(root), shape=shape, strides=strides, offset=offset)
        if not symbols_in([*shape, *strides, view.offset]) <= self.symbols.keys():
            raise Refusal("a size depends on the data")
        self.buffers[root] = view.buffer
        return view
