"""Takes Dynamo's graph to a functional graph of ATen operations, and that to primitives."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.descriptors import PlainAOTInput
from torch._functorch.aot_autograd import make_boxed_compiler
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from primlet.torch import _report
from primlet.torch._assembly import assemble
from primlet.torch._decompositions import DECOMPOSITIONS
from primlet.torch._fusion import fuse
from primlet.torch._lowering import lower
from primlet.torch._products import pack_and_join
from primlet.torch._tidy import tidy


def backend(module: GraphModule, example_inputs: Sequence[Any], *, mode: str | None = None) -> Callable[..., Any]:
    """Compiles one graph for Dynamo. Every `mode` of torch.compile gives the same result."""
    if any(map(_records_gradient, module.graph.nodes)):
        _say_that_gradients_are_needed()
        return _report.left_whole(module.forward, "it needs gradients")
    _fix_settings(module)
    # A tensor that was made in inference mode has no version, so a change to it could not be seen.
    parameters = {
        PlainAOTInput(place)
        for place, each in enumerate(example_inputs)
        if isinstance(each, torch.nn.Parameter) and not each.is_inference()
    }
    compiler = aot_autograd(
        fw_compiler=make_boxed_compiler(lambda graph, _: graph.forward),
        inference_compiler=make_boxed_compiler(functools.partial(_compile, parameters=parameters)),
        decompositions=DECOMPOSITIONS,
        keep_inference_input_mutations=True,
    )
    compiled: Callable[..., Any] = compiler(module, example_inputs)
    return compiled


def _compile(module: GraphModule, example_inputs: Sequence[Any], parameters: set[PlainAOTInput]) -> Callable[..., Any]:
    tidy(module.graph)
    plan = lower(module.graph)
    fuse(plan)
    inputs = module.graph.find_nodes(op="placeholder")
    pack_and_join(plan, {node for node in inputs if node.meta.get("desc") in parameters})
    return assemble(module, plan)


def _records_gradient(node: Node) -> bool:
    results = tree_leaves(node.meta.get("example_value")) if node.op != "placeholder" else []
    return any(isinstance(each, torch.Tensor) and each.grad_fn is not None for each in results)


@functools.cache
def _say_that_gradients_are_needed() -> None:
    warnings.warn(
        "primlet: a graph needs gradients, so PyTorch runs all of it. For inference, call it under torch.no_grad().",
        stacklevel=1,
    )


def _fix_settings(module: GraphModule) -> None:
    """With dynamic=True, Dynamo turns even a module's floats into inputs, but primitives take them at creation."""
    for node in module.graph.find_nodes(op="call_method", target="item"):
        argument = node.args[0].meta.get("grapharg")
        if argument is not None and argument.pass_arg_as_tensor and "_modules" in repr(argument.source):
            setting = float(node.meta["example_value"])  # This adds a guard.
            for user in list(node.users):
                user.args, user.kwargs = torch.fx.map_arg(
                    (user.args, user.kwargs), lambda each, node=node, setting=setting: setting if each is node else each
                )
            module.graph.erase_node(node)
    module.recompile()
