"""How rules see the graph's tensors."""

from __future__ import annotations

from dataclasses import replace

import sympy
import torch
from torch.fx import Graph, Node

from primlet.torch._nodes import FLOATS, insert, is_tensor, root_of, shape_of, value
from primlet.torch._sizes import normal, symbols_in
from primlet.torch._steps import Refusal
from primlet.torch._views import Buffer, View


class Operands:
    def __init__(self, graph: Graph) -> None:
        self.buffers: dict[Node, Buffer] = {}
        self.symbols: dict[sympy.Symbol, Node] = {}
        self._views: dict[Node, View] = {}
        for node in graph.find_nodes(op="placeholder"):
            if isinstance(value(node), torch.SymInt) and isinstance(symbol := normal(value(node)), sympy.Symbol):
                self.symbols.setdefault(symbol, node)

    def view(self, node: Node) -> View:
        if node not in self._views:
            self._views[node] = self._view(node)
        return self._views[node]

    def floats(self, node: Node) -> View:
        view = self.view(node)
        if view.dtype not in FLOATS:
            raise Refusal(f"a tensor is {view.dtype}, expected float32, bfloat16 or float16")
        return view

    def number(self, number: float, before: Node) -> View:
        return self.view(
            insert(before, torch.ops.aten.scalar_tensor.default, number, dtype=torch.float32, device="cpu")
        )

    def _view(self, node: Node) -> View:
        if not is_tensor(node):
            raise Refusal("a number in it changes from call to call")
        tensor = value(node)
        if not tensor.is_cpu:
            raise Refusal(f"a tensor is on {tensor.device}, expected the CPU")
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg() or tensor.is_conj():
            raise Refusal("a tensor is not plainly strided")
        shape, strides = shape_of(node), tuple(map(normal, tensor.stride()))
        if (root := root_of(node)) is node:
            view = Buffer(tensor.dtype, shape, strides, node).whole
        else:
            offset = normal(normal(tensor.storage_offset()) - normal(value(root).storage_offset()))
            view = replace(self.view(root), shape=shape, strides=strides, offset=offset)
        if not symbols_in([*shape, *strides, view.offset]) <= self.symbols.keys():
            raise Refusal("a size depends on the data")
        self.buffers[root] = view.buffer
        return view
