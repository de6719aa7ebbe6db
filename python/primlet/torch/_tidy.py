"""Rewrites of the ATen graph that help whoever runs it."""

from __future__ import annotations

from typing import Any

import torch
from torch._higher_order_ops.auto_functionalize import auto_functionalized_v2, auto_functionalized_v2_dense
from torch.fx import Graph, Node

from primlet.torch._nodes import computation_of, is_pure, name_of, returned_by, symbols_of, value
from primlet.torch._sizes import normal, symbols_in

aten = torch.ops.aten

_IN_PLACE = {
    aten.index_copy.default: aten.index_copy_.default,
    aten.index_put.default: aten.index_put_.default,
}


def tidy(graph: Graph) -> None:
    graph.eliminate_dead_code(lambda node: not is_pure(node))
    _compute_sizes(graph)
    _merge_repeats(graph)
    _write_in_place(graph)
    _scatter_in_place(graph)


def _compute_sizes(graph: Graph) -> None:
    """A tensor need not exist only to be asked for a size that follows from the graph's inputs."""
    symbols = symbols_of(graph)
    for node in graph.nodes:
        is_query = name_of(node) in ("sym_size", "sym_stride", "sym_numel")
        if is_query and symbols.keys() >= symbols_in([size := normal(value(node))]):
            node.target, node.args = computation_of(size, symbols)


def _merge_repeats(graph: Graph) -> None:
    """Each layer of a model often makes the same mask, or casts the same input."""
    returned = returned_by(graph)
    first: dict[tuple[object, str], Node] = {}
    for node in list(graph.nodes):
        if is_pure(node) and node not in returned:
            # Text tells 1 from 1.0, and 0.0 from -0.0.
            earlier = first.setdefault((node.target, repr((node.args, node.kwargs))), node)
            if earlier is not node:
                node.replace_all_uses_with(earlier)
                graph.erase_node(node)


def _write_in_place(graph: Graph) -> None:
    """A functional graph changes a few rows of a cache by copying all of it twice."""
    returned = returned_by(graph)
    for write_back in graph.find_nodes(op="call_function", target=aten.copy_.default):
        cache, update = write_back.args[:2]
        readers = [user for user in cache.users if user is not write_back]
        is_only_reader = readers == [update] and update.args[0] is cache and cache not in update.args[1:]
        if update.target in _IN_PLACE and is_only_reader and update not in returned:
            update.target = _IN_PLACE[update.target]
            write_back.replace_all_uses_with(update)
            graph.erase_node(write_back)


def _scatter_in_place(graph: Graph) -> None:
    """The same for primlet's scatter, which is wrapped in a call that copies each tensor that it writes, or "base"."""
    inputs = {node: node for node in graph.find_nodes(op="placeholder")}  # The input whose memory a node shows.
    for call in graph.find_nodes(op="call_function", target=auto_functionalized_v2):
        bases = call.kwargs["_all_bases"]
        is_only_reader = all(user is call or _writes_to(user, base) for base in bases for user in base.users)
        if call.args[0] is torch.ops.primlet.scatter.default and inputs.keys() >= set(bases) and is_only_reader:
            call.target, call.args = scatter, ()
            inputs |= {result: inputs[bases[result.args[1] - 1]] for result in call.users if result.args[1] > 0}
    for write_back in graph.find_nodes(op="call_function", target=aten.copy_.default):
        cache, update = write_back.args[:2]
        if inputs.get(update) is cache:
            write_back.replace_all_uses_with(update)
            graph.erase_node(write_back)


def _writes_to(node: Node, cache: Node) -> bool:
    return node.target is aten.copy_.default and node.args[0] is cache


def scatter(**arguments: Any) -> Any:
    """That call, with no base to copy."""
    return auto_functionalized_v2_dense(torch.ops.primlet.scatter.default, (), **arguments)
