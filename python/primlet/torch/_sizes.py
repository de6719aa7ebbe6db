"""Sizes that may depend on a call's shapes.

They are plain SymPy expressions. Comparing PyTorch's SymInts would add guards, and so more compilations.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import sympy
import torch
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

    def evaluator(self, symbols: Sequence[sympy.Symbol]) -> Callable[..., tuple[int, ...]]:
        """A function from the symbols' values to the table."""
        printed = {size: PythonPrinter().doprint(size) for size in set(self._sizes)}
        source = f"lambda {', '.join(map(str, symbols))}: ({''.join(printed[size] + ', ' for size in self._sizes)})"
        function: Any = eval(source, {"math": math, "torch": torch})
        return functools.lru_cache(maxsize=1)(function)
