"""Turns a plan into a Python function that calls its segments and PyTorch's operations in turn."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

from torch.fx import Graph, GraphModule, Node

from primlet.torch import _report
from primlet.torch._nodes import is_pure, is_tensor, is_view, operation_of
from primlet.torch._segment import Segment
from primlet.torch._steps import Plan, Step
from primlet.torch._views import Buffer


def assemble(module: GraphModule, plan: Plan) -> Callable[..., Any]:
    work = [each for each in plan.work if isinstance(each, Step) or not _can_wait(each, plan)]
    runs = [list(run) for _, run in itertools.groupby(work, key=lambda each: isinstance(each, Step))]
    last_run = {view.buffer: place for place, run in enumerate(runs) for view in _views_in(run)}
    assembly = _Assembly(module, plan)
    for place, run in enumerate(runs):
        if isinstance(run[0], Step):
            kept = {
                view.buffer for view in _views_in(run) if view.buffer in plan.visible or last_run[view.buffer] > place
            }
            assembly.add_steps(run, kept)
        else:
            for node in run:
                assembly.copy_of(node)
    return _report.reporting(GraphModule(module, assembly.graph))


def _views_in(run: list[Any]) -> list[Any]:
    return [view for each in run if isinstance(each, Step) for view in each.tensors.values()]


def _can_wait(node: Node, plan: Plan) -> bool:
    """These cost next to nothing. They are added when they are first needed, so that they divide no segment."""
    is_number = is_pure(node) and not is_tensor(node) and not any(map(is_tensor, node.all_input_nodes))
    return node.op in ("placeholder", "get_attr") or node in plan.constants or is_view(node) or is_number


class _Assembly:
    def __init__(self, module: GraphModule, plan: Plan) -> None:
        self.graph = Graph()
        self._plan = plan
        self._copies = {node: self.graph.placeholder(node.name) for node in module.graph.find_nodes(op="placeholder")}
        self._results: dict[Buffer, Node] = {}
        self._add_constants(module)

    def copy_of(self, node: Node) -> Node:
        if (buffer := self._plan.buffers.get(node)) in self._results:
            return self._results[buffer]
        if node not in self._copies:
            copy = self._copies[node] = self.graph.node_copy(node, self.copy_of)
            is_work = node.op == "call_function" and operation_of(node) is node and not _can_wait(node, self._plan)
            copy.meta = {"reason": self._plan.reasons[node]} if is_work else {}
        return self._copies[node]

    def add_steps(self, steps: list[Step], read_later: set[Buffer]) -> None:
        segment = Segment(steps, read_later)
        symbols = [self.copy_of(self._plan.symbols[symbol]) for symbol in segment.symbols]
        inputs, parameters = (
            [self._results.get(buffer) or self.copy_of(buffer.node) for buffer in buffers]
            for buffers in (segment.inputs, segment.packs.sources)
        )
        call = self._call(segment.run, symbols, inputs, parameters)
        call.meta["segment"] = segment
        for place, buffer in enumerate(segment.outputs):
            self._results[buffer] = self.graph.call_function(operator.getitem, (call, place))

    def _add_constants(self, module: GraphModule) -> None:
        """What depends on sizes alone, such as a causal mask, is kept for as long as the sizes stay."""
        plan = self._plan
        nodes = [each for each in plan.work if each in plan.constants]
        read = {view.buffer.node for step in plan.steps for view in step.inputs.values()}
        read.update(
            *(each.all_input_nodes for each in plan.work if isinstance(each, Node) and each not in plan.constants)
        )
        results = [node for node in nodes if node in read and node.op != "placeholder"]
        if not results:
            return
        graph, copies = Graph(), dict[Node, Node]()
        for node in nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].meta = {}
        graph.output([copies[node] for node in results])
        compute = functools.lru_cache(maxsize=1)(GraphModule(module, graph).forward)
        call = self._call(compute, *(self._copies[node] for node in nodes if node.op == "placeholder"))
        call.meta |= {"operation": "constants", "reason": "they follow from the sizes, and are kept until those change"}
        for place, node in enumerate(results):
            self._copies[node] = self.graph.call_function(operator.getitem, (call, place))

    def _call(self, function: Callable[..., Any], *args: Any) -> Node:
        """FX looks a function up by its module and name, unless it cannot be found there."""

        def call(*given: Any) -> Any:
            return function(*given)

        return self.graph.call_function(call, args)
