"""Covers a graph with steps.

Nodes are visited from the last to the first. A rule turns a node, and perhaps the nodes that lead to it, into steps.
The nodes that it passed over are then never asked for, unless something else reads them.
"""

from __future__ import annotations

import torch
from torch.fx import Graph, Node

from primlet.torch._nodes import is_pure, is_tensor, is_view, name_of, operation_of, returned_by, root_of, value
from primlet.torch._operands import Operands
from primlet.torch._rules import RULES
from primlet.torch._rules.selection import select_with_primlet
from primlet.torch._steps import Plan, Refusal, Step


def lower(graph: Graph, parameters: set[Node], state: set[Node]) -> Plan:
    """`parameters` are the inputs whose versions can be watched, and `state` all that the model holds."""
    operands = Operands(graph, parameters, state)
    from_floats = _from_floats(graph)
    work: list[Step | Node] = []
    reasons: dict[Node, str] = {}
    needed: set[Node] = set()
    read_by_pytorch: set[Node] = set()
    for node in reversed(graph.nodes):
        if node not in needed and is_pure(node):
            continue
        try:
            steps = _steps_for(node, operands, node in from_floats)
        except Refusal as refusal:
            select_with_primlet(node)
            work.append(node)
            reasons.setdefault(operation_of(node), str(refusal))
            needed.update(node.all_input_nodes)
            read_by_pytorch.update(map(root_of, node.all_input_nodes))
        else:
            work += reversed(steps)
            needed.update(view.buffer.node for step in steps for view in step.inputs.values())
    visible = {buffer for node, buffer in operands.buffers.items() if node in read_by_pytorch}
    return Plan(_without_repeats(work[::-1]), reasons, operands.buffers, visible, operands.symbols, _constants(graph))


def _steps_for(node: Node, operands: Operands, is_from_floats: bool) -> list[Step]:
    rules = RULES.get(name_of(operation_of(node)), []) if is_tensor(node) and not is_view(node) else []
    reason = "no primitive does this"
    if rules and not is_from_floats:
        # Such code, as for buckets of positions, often rounds its results, so their last bits must be PyTorch's.
        raise Refusal("it computes positions or masks")
    for rule in rules:
        try:
            steps = rule(node, operands)
        except Refusal as refusal:
            reason = str(refusal)
            continue
        if steps is not None:
            objection = next((step.objection for step in steps if step.objection), None)
            if objection is None:
                return steps
            reason = objection
    raise Refusal(reason)


def _without_repeats(work: list[Step | Node]) -> list[Step | Node]:
    """Several nodes may give one step, as the results of an operation do. The first of those stays."""
    firsts: dict[object, Step | Node] = {}
    for each in work:
        firsts.setdefault(tuple(each.outputs) if isinstance(each, Step) and len(each.outputs) > 1 else each, each)
    return list(firsts.values())


def _from_floats(graph: Graph) -> set[Node]:
    """The nodes that depend on a float input."""
    found = {node for node in graph.find_nodes(op="placeholder") if is_tensor(node) and value(node).is_floating_point()}
    for node in graph.nodes:
        if not found.isdisjoint(node.all_input_nodes):
            found.add(node)
    return found


def _constants(graph: Graph) -> set[Node]:
    """The nodes whose results follow from the call's sizes, and that the caller does not get."""
    returned = returned_by(graph)
    found = {node for node in graph.find_nodes(op="placeholder") if isinstance(value(node), torch.SymInt)}
    for node in graph.nodes:
        is_elsewhere = is_tensor(node) and not value(node).is_cpu  # Another device has streams to keep in order.
        if is_pure(node) and found.issuperset(node.all_input_nodes) and node not in returned and not is_elsewhere:
            found.add(node)
    return found
