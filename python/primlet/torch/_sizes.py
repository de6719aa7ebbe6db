"""Sizes that may depend on a call's shapes.

They are plain SymPy expressions. Comparing PyTorch's SymInts would add guards, and so more compilations.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import TypeAlias

import sympy
import torch
from torch.utils._sympy.functions import Max
from torch.utils._sympy.printers import PythonPrinter

Size: TypeAlias = int | sympy.Expr
Sizes: TypeAlias = tuple[Size, ...]


@functools.lru_cache(maxsize=4096)
def _expanded(size: sympy.Expr) -> Size:
    expanded = sympy.expand(size)
    return int(expanded) if expanded.is_Integer else expanded


def normal(size: Size | torch.SymInt) -> Size:
    """The form in which equal sizes compare equal."""
    if isinstance(size, int):
        return size
    return _expanded(size.node.expr if isinstance(size, torch.SymInt) else size)


@functools.lru_cache(maxsize=4096)
def if_not_empty(stride: Size, shape: Sizes) -> Size:
    """PyTorch makes strides from max(1, size). Only an empty tensor needs that, and it hides that one is dense."""
    if isinstance(stride, int):
        return stride
    maxima = [each for each in stride.atoms(Max, sympy.Max) if len(each.args) == 2 and each.args[0] == 1]
    of_sizes = [each for each in maxima if normal(each.args[1]) in shape and not sympy.Tuple(*shape).has(each)]
    return normal(stride.xreplace({each: each.args[1] for each in of_sizes}))


def quotient(size: Size, divisor: Size) -> Size | None:
    """None unless the division is exact for every shape."""
    if isinstance(size, int) and isinstance(divisor, int):
        return size // divisor if divisor != 0 and size % divisor == 0 else None
    return _symbolic_quotient(size, divisor)


@functools.lru_cache(maxsize=4096)
def _symbolic_quotient(size: Size, divisor: Size) -> Size | None:
    result = normal(sympy.cancel(sympy.sympify(size) / divisor))
    return result if isinstance(result, int) or result.is_integer else None


def is_less(size: Size, bound: Size) -> bool:
    """False unless it holds for every shape."""
    room = normal(bound - size - 1)
    return room >= 0 if isinstance(room, int) else bool(room.is_nonnegative)


def symbols_in(sizes: Iterable[Size]) -> set[sympy.Symbol]:
    return {symbol for size in sizes if not isinstance(size, int) for symbol in size.free_symbols}


class Table:
    """All the sizes that one program needs, in a flat tuple. Equal layers share their entries."""

    def __init__(self) -> None:
        self._sizes: list[Size] = []
        self._places: dict[Sizes, int] = {}

    def place(self, *sizes: Size) -> int:
        if sizes not in self._places:
            self._places[sizes] = len(self._sizes)
            self._sizes += sizes
        return self._places[sizes]

    def part(self, sizes: Sizes) -> slice:
        start = self.place(*sizes)
        return slice(start, start + len(sizes))

    def symbols(self) -> list[sympy.Symbol]:
        return sorted(symbols_in(self._sizes), key=str)

    def evaluator(self) -> Callable[..., tuple[int, ...]]:
        """A function from the values of `symbols()` to the table."""
        printed = {size: PythonPrinter().doprint(size) for size in set(self._sizes)}
        entries = "".join(f"{printed[size]}, " for size in self._sizes)
        function: Callable[..., tuple[int, ...]] = eval(
            f"lambda {', '.join(map(str, self.symbols()))}: ({entries})", {"math": math, "torch": torch}
        )
        return function
