"""Keeps a model's settings, such as a norm's epsilon, constant under torch.compile(dynamic=True).

That option makes every float an input of the graph, but patterns need their values, and primitives take them when they
are created. Without the option, Dynamo does so only for a float that has changed, and it stays an input.
"""

from __future__ import annotations

from typing import Any

import torch
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch._dynamo.source import DictGetItemSource, GetItemSource, LocalSource
from torch._dynamo.symbolic_convert import TensorifyState
from torch.fx import GraphModule, Node


def fix_settings(module: GraphModule) -> None:
    """Has Dynamo trace the function again, if it must."""
    if torch._dynamo.config.assume_static_by_default:
        return
    numbers = module.graph.find_nodes(op="call_method", target="item")
    names = [str(node.meta["example_value"].node.expr) for node in numbers if _is_setting(node)]
    if not all(map(TensorifyState.should_specialize, names)):
        for name in names:
            TensorifyState.specialize(name)
        raise TensorifyScalarRestartAnalysis


def _is_setting(number: Node) -> bool:
    """Whether it is a float that is not one of the call's arguments."""
    argument = number.args[0].meta.get("grapharg")
    if argument is None or argument.is_tensor or not isinstance(number.meta["example_value"], torch.SymFloat):
        return False
    source: Any = argument.source
    while isinstance(source, (GetItemSource, DictGetItemSource)):
        source = source.base
    return not (isinstance(source, LocalSource) and source.is_input)
