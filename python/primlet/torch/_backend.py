"""Takes Dynamo's graph to a functional graph of ATen operations, and that to primitives."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch._functorch._aot_autograd.descriptors import PlainAOTInput
from torch._functorch.aot_autograd import aot_module_simplified, make_boxed_compiler
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from primlet.torch import _report
from primlet.torch._assembly import assemble
from primlet.torch._compression import Compression, compression_in
from primlet.torch._decompositions import DECOMPOSITIONS
from primlet.torch._fusion import fuse
from primlet.torch._interpolation import keep_interpolations
from primlet.torch._layouts import choose_layouts
from primlet.torch._lowering import lower
from primlet.torch._products import pack_and_join
from primlet.torch._settings import fix_settings
from primlet.torch._steps import Plan
from primlet.torch._strides import correct_strides
from primlet.torch._tidy import tidy
from primlet.torch._transformers import keep_experts_in_graphs

# The backend is first called after Dynamo has traced, which is too late for this.
keep_experts_in_graphs()


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: object = None,
    options: Mapping[str, object] | None = None,
) -> Callable[..., Any]:
    """Compiles one graph for Dynamo. The option "weights" may be "int8" or "int4", and "invariant" is attention's.
    torch.compile's `mode` and its other options are Inductor's, and change nothing."""
    compression, invariant = compression_in(options), (options or {}).get("invariant", False)
    if not isinstance(invariant, bool):
        raise ValueError(f"the option 'invariant' is {invariant!r}, expected True or False")
    # Otherwise Dynamo may not see that a parameter has another type or layout, and a program would misread it.
    torch._dynamo.config.skip_tensor_guards_with_matching_dict_tags = False
    torch._dynamo.config.use_recursive_dict_tags_for_guards = False
    if any(map(_records_gradient, module.graph.nodes)):
        _say_that_gradients_are_needed()
        return _report.left_whole(module.forward, "it needs gradients")
    fix_settings(module)
    keep_interpolations(module)
    correct_strides(module)
    # A tensor that was made in inference mode has no version, so a change to it could not be seen.
    parameters = {
        PlainAOTInput(place)
        for place, each in enumerate(example_inputs)
        if isinstance(each, torch.nn.Parameter) and not each.is_inference()
    }
    inputs = module.graph.find_nodes(op="placeholder")
    state = {PlainAOTInput(place) for place, node in enumerate(inputs) if _is_held_by_a_module(node)}
    compiled: Callable[..., Any] = aot_module_simplified(
        module,
        example_inputs,
        fw_compiler=make_boxed_compiler(lambda graph, _: graph.forward),
        inference_compiler=make_boxed_compiler(
            functools.partial(
                _compile, parameters=parameters, state=state, compression=compression, invariant=invariant
            )
        ),
        decompositions=DECOMPOSITIONS,
        keep_inference_input_mutations=True,
    )
    return compiled


def _compile(
    module: GraphModule,
    example_inputs: Sequence[Any],
    parameters: set[PlainAOTInput],
    state: set[PlainAOTInput],
    compression: Compression | None,
    invariant: bool,
) -> Callable[..., Any]:
    tidy(module.graph)
    inputs = module.graph.find_nodes(op="placeholder")
    watched, held = ({node for node in inputs if node.meta.get("desc") in each} for each in (parameters, state))
    plan = lower(module.graph, watched, held)
    if invariant:
        _make_invariant(plan)
    choose_layouts(plan)
    fuse(plan)
    pack_and_join(plan, watched, compression)
    return assemble(module, plan)


def _make_invariant(plan: Plan) -> None:
    calls = [step for step in plan.steps if step.op == "attention"]
    plan.substitute({step: [replace(step, options={**step.options, "invariant": True})] for step in calls})


def _is_held_by_a_module(placeholder: Node) -> bool:
    return bool(placeholder.meta.get("tensor_dict", {}).get("_dynamo_static_input_type"))


def _records_gradient(node: Node) -> bool:
    results = tree_leaves(node.meta.get("example_value")) if node.op != "placeholder" else []
    return any(isinstance(each, torch.Tensor) and each.grad_fn is not None for each in results)


@functools.cache
def _say_that_gradients_are_needed() -> None:
    warnings.warn(
        "primlet: a graph needs gradients, so PyTorch runs all of it. For inference, call it under torch.no_grad().",
        stacklevel=1,
    )
