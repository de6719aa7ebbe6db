"""Buffers, and strided views of them. A chain of PyTorch's view operations is one View, and costs nothing to run."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch.fx import Node

from primlet.torch._sizes import Size, Sizes, is_less, normal, quotient


@dataclass(eq=False)
class Buffer:
    """The elements of a node's result, or of a temporary if there is no node."""

    dtype: torch.dtype
    shape: Sizes
    strides: Sizes
    node: Node | None = None

    @staticmethod
    def dense(dtype: torch.dtype, shape: Sizes) -> Buffer:
        return Buffer(dtype, shape, dense_strides(shape))

    @property
    def whole(self) -> View:
        return View(self, self.dtype, self.shape, self.strides)

    @property
    def bytes(self) -> Size:
        return normal(_span(self.shape, self.strides) * self.dtype.itemsize)


@dataclass(frozen=True)
class View:
    buffer: Buffer
    dtype: torch.dtype
    shape: Sizes
    strides: Sizes
    offset: Size = 0

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def has_dense_rows(self) -> bool:
        return self.rank == 0 or self.strides[-1] == 1 or self.shape[-1] == 1

    @property
    def inner_axis(self) -> int | None:
        """The axis along which elements are neighbours."""
        return next((axis for axis in range(self.rank) if self.strides[axis] == 1 and self.shape[axis] != 1), None)

    @property
    def is_whole(self) -> bool:
        """Whether it has each element of its buffer once."""
        order = _memory_order(self.shape, self.strides)
        covers = _span(self.shape, self.strides) == _span(self.buffer.shape, self.buffer.strides)
        return order is not None and covers and self.offset == 0 and self.dtype == self.buffer.dtype

    def axes(self, order: Sequence[int]) -> View:
        """Those axes, in that order. Any other stays at its first index."""
        shape, strides = (tuple(sizes[axis] for axis in order) for sizes in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def transposed(self) -> View:
        return self.axes([*range(self.rank - 2), self.rank - 1, self.rank - 2])

    def unsqueezed(self, axis: int) -> View:
        shape, strides = ((*sizes[:axis], 1, *sizes[axis:]) for sizes in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def narrowed(self, axis: int, start: Size, length: Size) -> View:
        shape = list(self.shape)
        shape[axis] = length
        return replace(self, shape=tuple(shape), offset=normal(self.offset + start * self.strides[axis]))

    def expanded(self, shape: Sizes) -> View:
        kept = (0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=(*[0] * (len(shape) - self.rank), *kept))

    def unexpanded(self) -> View:
        """The least view that broadcasts to this one."""
        shape = tuple(1 if stride == 0 else size for size, stride in zip(self.shape, self.strides, strict=True))
        leading = next((axis for axis, size in enumerate(shape) if size != 1), self.rank)
        return replace(self, shape=shape[leading:], strides=self.strides[leading:])

    def reshaped(self, shape: Sizes) -> View | None:
        packed = Buffer.dense(self.dtype, self.shape).whole
        return through(replace(packed, shape=shape, strides=dense_strides(shape)), packed, self)

    def as_bytes(self) -> View:
        """The rows must be dense."""
        width = self.dtype.itemsize
        shape = (*self.shape[:-1], normal(self.shape[-1] * width))
        strides = (*(normal(stride * width) for stride in self.strides[:-1]), 1)
        return View(self.buffer, torch.uint8, shape, strides, normal(self.offset * width))


def dense_strides(shape: Sizes) -> Sizes:
    strides: list[Size] = [1]
    for size in reversed(shape):
        strides.append(normal(strides[-1] * size))
    return tuple(reversed(strides[:-1]))


def through(wanted: View, dense: View, twin: View) -> View | None:
    """The part of `twin` that `wanted` is of `dense`, or None if strides cannot express it.

    `dense` is a whole buffer, and `twin` has its shape. If one is a copy of the other, `wanted` can skip the copy.
    """
    if wanted.dtype != dense.dtype or not dense.is_whole:
        return None
    layout = _composed(wanted.shape, wanted.strides, wanted.offset, dense.shape, dense.strides, twin.strides)
    if layout is None:
        return None
    return View(twin.buffer, twin.dtype, wanted.shape, layout[0], normal(twin.offset + layout[1]))


class _Run(NamedTuple):
    """Neighbouring axes that act as one axis both in a dense view and in its twin."""

    size: Size
    stride: Size
    twin_stride: Size


@functools.lru_cache(maxsize=4096)
def _composed(
    shape: Sizes, strides: Sizes, offset: Size, dense_shape: Sizes, dense: Sizes, twin: Sizes
) -> tuple[Sizes, Size] | None:
    runs = _runs(dense_shape, dense, twin)
    reach: list[Size] = [0] * len(runs)

    def moved(distance: Size, times: Size) -> Size | None:
        """The twin's distance for one in the dense view, which lies along the outermost run that divides it."""
        if distance == 0 or times == 0:
            return 0
        for index, run in reversed(list(enumerate(runs))):
            if (count := quotient(distance, run.stride)) is not None:
                reach[index] += count * times
                return normal(count * run.twin_stride)
        return None

    twin_strides = tuple(moved(stride, normal(size - 1)) for size, stride in zip(shape, strides, strict=True))
    twin_offset = moved(offset, 1)
    # The outermost run cannot overflow, since the view lies within the buffer.
    stays_within = all(is_less(last, run.size) for last, run in zip(reach[:-1], runs, strict=False))
    if None in twin_strides or twin_offset is None or not stays_within:
        return None
    return twin_strides, twin_offset


def _runs(shape: Sizes, dense: Sizes, twin: Sizes) -> list[_Run]:
    """From the innermost to the outermost."""
    runs: list[_Run] = []
    for axis in _memory_order(shape, dense) or ():
        if runs and twin[axis] == normal(runs[-1].size * runs[-1].twin_stride):
            runs[-1] = runs[-1]._replace(size=normal(runs[-1].size * shape[axis]))
        else:
            runs.append(_Run(shape[axis], dense[axis], twin[axis]))
    return runs


@functools.lru_cache(maxsize=4096)
def _memory_order(shape: Sizes, strides: Sizes) -> tuple[int, ...] | None:
    """The axes whose size is not 1, from the innermost. None if the elements have gaps or overlap."""
    left = [axis for axis, size in enumerate(shape) if size != 1]
    order: list[int] = []
    stride: Size = 1
    while left:
        axis = next((axis for axis in left if strides[axis] == stride), None)
        if axis is None:
            return None
        left.remove(axis)
        order.append(axis)
        stride = normal(stride * shape[axis])
    return tuple(order)


@functools.lru_cache(maxsize=4096)
def _span(shape: Sizes, strides: Sizes) -> Size:
    if 0 in shape:
        return 0
    return normal(1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True)))
