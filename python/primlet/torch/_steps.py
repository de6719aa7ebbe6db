"""A step is one call of a primitive. A plan is a graph's steps, among the nodes that are left to PyTorch."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import sympy
import torch
from torch.fx import Node

from primlet import _core
from primlet._types import Function, MathMode
from primlet.torch._compression import Compression
from primlet.torch._formulas import Formula
from primlet.torch._sizes import Sizes
from primlet.torch._views import Buffer, View

CPU = _core.Engine()

_OUTPUTS = ("dst", "sum", "log_sum_exp")
CONVOLUTIONS = ("convolution", "transposed_convolution")
_WITH_MATH = ("matmul", "experts", "attention", *CONVOLUTIONS)


class Refusal(Exception):
    """Says why a node is left to PyTorch."""


@dataclass(frozen=True)
class Pack:
    """Weights that are packed once: views of parameters, side by side along N, in this type or compressed."""

    parts: tuple[View, ...]
    dtype: torch.dtype
    compression: Compression | None
    op: str = "matmul"
    name: str = "weights"

    @property
    def shape(self) -> Sizes:
        return *self.parts[0].shape[:-1], sum(part.shape[-1] for part in self.parts)

    @property
    def sources(self) -> list[Buffer]:
        return [part.buffer for part in self.parts]

    def description(self) -> tuple[dict[str, object], dict[str, object]]:
        """The tensors and the options that a primitive of this pack is created with."""
        if self.compression is None:
            return {self.name: (self.dtype, self.shape)}, {}
        values = self.compression.quantization(self.shape)
        tensors: dict[str, object] = {
            self.name: (self.compression.codes, self.shape),
            f"{self.name}_scales": values.scales,
        }
        return tensors, {f"{self.name}_groups": values.groups}


@dataclass(frozen=True, eq=False)
class Filters:
    """A convolution's weights, which are packed once for that operation with those options."""

    formula: Formula
    dtype: torch.dtype
    shape: Sizes
    op: str
    options: Mapping[str, Any]

    @property
    def sources(self) -> list[Buffer]:
        return list(self.formula.sources)


@dataclass(frozen=True, eq=False)
class Step:
    """The operation, tensors, options and post-ops have the names that the library gives them."""

    op: str
    tensors: Mapping[str, View]
    options: Mapping[str, Any] = field(default_factory=dict)
    post_ops: tuple[Function, ...] = ()
    pack: Pack | Filters | None = None
    down_pack: Pack | None = None

    def __getitem__(self, name: str) -> View:
        return self.tensors[name]

    @property
    def inputs(self) -> dict[str, View]:
        return {name: view for name, view in self.tensors.items() if not self._writes(name)}

    @property
    def outputs(self) -> list[View]:
        return [view for name, view in self.tensors.items() if self._writes(name)]

    def _writes(self, name: str) -> bool:
        return name in _OUTPUTS or (self.op, name) == ("top_k", "indices")

    @property
    def packs(self) -> dict[str, Pack | Filters]:
        """By the name of the tensor that each stands for."""
        return {name: each for name, each in (("weights", self.pack), ("down_weights", self.down_pack)) if each}

    @property
    def label(self) -> str:
        return "+".join([self.op, *(each if isinstance(each, str) else each[0] for each in self.post_ops)])

    def having(self, **tensors: View) -> Step:
        return replace(self, tensors={**self.tensors, **tensors})

    def primitive(self, math: MathMode) -> _core.Primitive:
        """It raises ValueError or TypeError if the library refuses."""
        operands: dict[str, View | Pack | Filters] = {**self.tensors, **self.packs}
        descriptions: dict[str, object] = {
            name: (each.dtype, [size if isinstance(size, int) else None for size in each.shape])
            for name, each in operands.items()
        }
        options = {**({"math": math} if self.op in _WITH_MATH else {}), **self.options}
        for of_pack, options_of_pack in (each.description() for each in self.packs.values() if isinstance(each, Pack)):
            descriptions, options = descriptions | of_pack, options | options_of_pack
        return _core.Primitive(CPU, self.op, descriptions, options, list(self.post_ops))

    @functools.cached_property
    def objection(self) -> str | None:
        """The library's reason, if it cannot run this."""
        try:
            self.primitive("strict")
        except (TypeError, ValueError) as refusal:
            return str(refusal)
        return None


@dataclass
class Plan:
    """`work` is in an order that can run. Its nodes are those that PyTorch runs, the graph's output among them."""

    work: list[Step | Node]
    reasons: dict[Node, str]
    buffers: dict[Node, Buffer]
    visible: set[Buffer]  # PyTorch reads these, so they must stay as the graph has them.
    symbols: dict[sympy.Symbol, Node]
    constants: set[Node]  # These nodes depend on sizes alone.

    @property
    def steps(self) -> Iterator[Step]:
        return (each for each in self.work if isinstance(each, Step))

    def readers(self) -> dict[Buffer, list[Step]]:
        """A step is listed once for each input that shows the buffer."""
        found = defaultdict(list)
        for step in self.steps:
            for view in step.inputs.values():
                found[view.buffer].append(step)
        return found

    def writers(self) -> dict[Buffer, list[Step]]:
        found = defaultdict(list)
        for step in self.steps:
            for view in step.outputs:
                found[view.buffer].append(step)
        return found

    def substitute(self, changes: Mapping[Step, list[Step]]) -> None:
        self.work = [new for old in self.work for new in changes.get(old, [old])]
