"""Questions about the nodes of an ATen graph, and small additions to it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch._guards import detect_fake_mode
from torch.fx import Graph, Node, map_arg

from primlet.torch._sizes import Size, Sizes, Table, if_not_empty, normal

FLOATS = (torch.float32, torch.bfloat16, torch.float16)

# The operator in which transformers multiplies experts, where it does not use ATen's.
GROUPED_FALLBACK = "transformers.grouped_mm_fallback"

_VIEWS = {
    *("alias", "detach", "view", "_unsafe_view", "expand", "squeeze", "unsqueeze", "t", "transpose", "permute"),
    *("slice", "select", "split", "split_with_sizes", "unbind", "diagonal", "unfold"),
}


def value(node: Node) -> Any:
    """The fake tensor or the symbolic number that stands for the node's result."""
    return node.meta.get("val")


def is_tensor(argument: object) -> bool:
    return isinstance(argument, Node) and isinstance(value(argument), torch.Tensor)


def shape_of(node: Node) -> Sizes:
    return tuple(map(normal, value(node).shape))


def layout_of(node: Node) -> tuple[Sizes, Size]:
    """The strides, and the offset from the root's first element."""
    root = root_of(node)
    offset = normal(value(node).storage_offset()) - normal(value(root).storage_offset())
    *strides, offset = (if_not_empty(normal(each), shape_of(root)) for each in (*value(node).stride(), offset))
    return tuple(strides), offset


def name_of(argument: object) -> str:
    """ATen's name for a node's operation, such as "add". Any other operator's is "LIBRARY.NAME"."""
    if not isinstance(argument, Node) or not isinstance(argument.target, torch._ops.OpOverload):
        return ""
    name: str = argument.target.overloadpacket.__name__
    return name if argument.target.namespace == "aten" else f"{argument.target.namespace}.{name}"


def operation_of(node: Node) -> Node:
    """An operation with several results is followed by a node for each."""
    return node.args[0] if node.target is operator.getitem else node


def arguments_of(node: Node) -> dict[str, Any]:
    """All the arguments of an ATen operation, by the names of its schema."""
    schema = node.target._schema.arguments
    defaults = {each.name: each.default_value for each in schema}
    return defaults | dict(zip(defaults, node.args, strict=False)) | dict(node.kwargs)


def is_view(node: Node) -> bool:
    operation = operation_of(node)
    if name_of(operation) == "as_strided":
        return _steps_of(node) == _steps_of(node.args[0])
    return name_of(operation) in _VIEWS and operation.target is not torch.ops.aten.view.dtype


def _steps_of(node: Node) -> object:
    """The layout, but for the strides of axes of size 1. Global pooling sets those, to say that it is channels-last."""
    tensor = value(node)
    axes = zip(shape_of(node), tensor.stride(), strict=True)
    return [(size, size != 1 and normal(stride)) for size, stride in axes], normal(tensor.storage_offset())


def root_of(node: Node) -> Node:
    """The node that made the memory which `node` shows."""
    while is_view(node):
        node = node.args[0]
    return node


def returned_by(graph: Graph) -> set[Node]:
    """The nodes whose memory the caller gets. No other result and no later call may share it."""
    found = set(graph.output_node().all_input_nodes)
    for node in reversed(graph.nodes):
        if node in found and (
            operation_of(node) is not node or is_view(node) or getattr(node.target, "is_view", False)
        ):
            found.add(node.args[0])
    return found


def is_pure(node: Node) -> bool:
    """Whether the node only computes a result, and the same one each time."""
    if node.op != "call_function" or node.is_impure(impure_random=False):
        return False
    if not isinstance(node.target, torch._ops.OpOverload):
        return node.target is operator.getitem or isinstance(value(node), (int, *torch.types.py_sym_types))
    is_random = torch.Tag.nondeterministic_seeded in node.target.tags and arguments_of(node).get("dropout_p") != 0
    is_known = node.target.namespace in ("aten", "prims", "primlet") or name_of(node) == GROUPED_FALLBACK
    return is_known and not is_random and bool(node.target._schema.returns)


def is_cast(argument: Any) -> bool:
    """Whether it converts between floats."""
    return name_of(argument) == "_to_copy" and all(
        value(each).dtype in FLOATS and value(each).is_cpu for each in (argument, argument.args[0])
    )


def uncast(node: Node) -> Node:
    """The node before a conversion to f32, which primitives make as they read."""
    return node.args[0] if is_cast(node) and value(node).dtype == torch.float32 else node


def is_written(node: Node) -> bool:
    """Whether the graph changes this input."""
    return any(name_of(user).endswith("_") and user.args[0] is node for user in node.users)


def symbols_of(graph: Graph) -> dict[sympy.Symbol, Node]:
    """The inputs that give the graph's dynamic sizes."""
    numbers = [node for node in graph.find_nodes(op="placeholder") if isinstance(value(node), torch.SymInt)]
    return {normal(value(node)): node for node in numbers if isinstance(normal(value(node)), sympy.Symbol)}


def computation_of(size: Size, symbols: dict[sympy.Symbol, Node]) -> tuple[Callable[..., int], tuple[Node, ...]]:
    """The target and the arguments of a node that gives the size."""
    table = Table()
    place, sizes = table.place(size), table.evaluator()

    def compute_size(*values: int) -> int:
        return sizes(*values)[place]

    return compute_size, tuple(symbols[each] for each in table.symbols())


def insert(before: Node, target: Callable[..., Any], *args: Any, **kwargs: Any) -> Node:
    """Adds an operation for PyTorch to run, if a step turns out to need its result."""
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, args, kwargs)
    with detect_fake_mode():
        node.meta["val"] = target(*map_arg(args, value), **kwargs)
    return node
