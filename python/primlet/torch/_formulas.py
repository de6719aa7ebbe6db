"""Tensors that follow from a model's weights alone, such as a batch norm's scale. They are kept until those change."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import torch
from torch.fx import Node
from torch.fx.node import map_aggregate

from primlet.torch._nodes import is_pure, is_tensor, is_written, operation_of, value
from primlet.torch._sizes import Sizes, symbols_in
from primlet.torch._views import Buffer, dense_strides

# A formula is a tree, so a result that is read twice counts twice.
_MOST_TERMS = 200

_MOST_BYTES_READ_WHOLE = 64 << 10


class Formula:
    """A call whose tensors are other formulas, or the buffers of a graph's inputs."""

    def __init__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self._function, self._arguments = function, (args, kwargs)
        self.sources: dict[Buffer, None] = {}
        self.terms = 1
        map_aggregate(self._arguments, self._count)

    def of(self, tensors: Mapping[Buffer, Any]) -> Any:
        args, kwargs = self._substituted(tensors, Formula.of)
        return self._function(*args, **kwargs)

    def spelt_out(self, names: Mapping[Buffer, Any]) -> object:
        """Nested tuples, whose text is the same in every graph that has this formula."""
        return self._function, self._substituted(names, Formula.spelt_out)

    def _substituted(self, leaves: Mapping[Buffer, Any], visit: Callable[..., Any]) -> Any:
        def substitute(each: Any) -> Any:
            if isinstance(each, Formula):
                return visit(each, leaves)
            return leaves[each] if isinstance(each, Buffer) else each

        return map_aggregate(self._arguments, substitute)

    def _count(self, argument: Any) -> None:
        if isinstance(argument, Formula):
            self.sources |= argument.sources
            self.terms += argument.terms
        elif isinstance(argument, Buffer):
            self.sources[argument] = None


Term: TypeAlias = Formula | Buffer


class Kept(Buffer):
    """A formula's result in f32."""

    def __init__(self, term: Term, shape: Sizes) -> None:
        super().__init__(torch.float32, shape, dense_strides(shape))
        self.formula = Formula(_own_copy, term)
        self.sources = list(self.formula.sources)


def _own_copy(tensor: torch.Tensor) -> torch.Tensor:
    """A view of a weight would keep that alive."""
    return tensor.to(torch.float32, copy=True, memory_format=torch.contiguous_format)


def is_read_whole(source: Buffer) -> bool:
    """PyTorch does not count the writes to running statistics, so all of a vector is compared at each call."""
    return sum(size != 1 for size in source.shape) <= 1 and source.bytes <= _MOST_BYTES_READ_WHOLE


class Formulas:
    """Finds the formulas of a graph's nodes."""

    def __init__(self, parameters: set[Node], state: set[Node], buffer_of: Callable[[Node], Buffer | None]) -> None:
        self._parameters, self._state, self._buffer_of = parameters, parameters | state, buffer_of
        self._terms: dict[Node, Term | None] = {}

    def of(self, node: Node) -> Term | None:
        """None unless the node follows from one or more weights whose changes would be seen."""
        term = self._term(node, _MOST_TERMS // 4)
        return None if isinstance(term, Formula) and not term.sources else term

    def _term(self, node: Node, depth: int) -> Term | None:
        if node not in self._terms:
            self._terms[node] = self._source(node) if node.op == "placeholder" else self._formula(node, depth)
        return self._terms[node]

    def _source(self, node: Node) -> Buffer | None:
        buffer = self._buffer_of(node) if node in self._state and not is_written(node) else None
        if buffer is None or symbols_in([*buffer.shape, *buffer.strides]):
            return None
        return buffer if node in self._parameters or is_read_whole(buffer) else None

    def _formula(self, node: Node, depth: int) -> Formula | None:
        is_here = value(node).is_cpu if is_tensor(node) else isinstance(value(node), (tuple, list))
        if depth == 0 or not is_here or not is_pure(node) or not is_pure(operation_of(node)):
            return None
        if any(self._term(each, depth - 1) is None for each in node.all_input_nodes):
            return None
        args, kwargs = map_aggregate(
            (node.args, node.kwargs), lambda each: self._terms[each] if isinstance(each, Node) else each
        )
        formula = Formula(node.target, *args, **kwargs)
        return formula if formula.terms <= _MOST_TERMS else None
