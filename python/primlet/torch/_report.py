"""Says what ran on primlet, what did not and why, and how long each took."""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node


@dataclass
class Row:
    """All the calls of one operation. `reason` says why it was left to PyTorch, and is empty if it was lowered."""

    operation: str
    lowered: bool
    reason: str
    calls: int = 0
    seconds: float = 0.0


class Report:
    """What compiled graphs ran within `profile()`. Printing it gives a table."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], Row] = {}

    @property
    def rows(self) -> list[Row]:
        """The slowest come first."""
        return sorted(self._rows.values(), key=lambda row: -row.seconds)

    @property
    def lowered(self) -> Counter[str]:
        """The calls of each primitive."""
        return self._calls(lowered=True)

    @property
    def left(self) -> Counter[str]:
        """The calls of each operation that PyTorch ran."""
        return self._calls(lowered=False)

    def __str__(self) -> str:
        width = max([len("Operation"), *(len(row.operation) for row in self.rows)])
        lines = [f"{'Operation':{width}}  {'Calls':>6}  {'ms':>9}  Ran in"]
        for row in self.rows:
            place = "primlet" if row.lowered else f"PyTorch: {row.reason}"
            lines.append(f"{row.operation:{width}}  {row.calls:6}  {row.seconds * 1e3:9.3f}  {place}")
        return "\n".join(lines)

    def _calls(self, lowered: bool) -> Counter[str]:
        return sum((Counter({row.operation: row.calls}) for row in self.rows if row.lowered == lowered), Counter())

    def _add(self, operation: str, reason: str, seconds: float) -> None:
        row = self._rows.setdefault((operation, reason), Row(operation, not reason, reason))
        row.calls += 1
        row.seconds += seconds


_current: ContextVar[Report | None] = ContextVar("report", default=None)


@contextlib.contextmanager
def profile() -> Iterator[Report]:
    """Times each operation of the compiled graphs that this thread runs."""
    report = Report()
    token = _current.set(report)
    try:
        yield report
    finally:
        _current.reset(token)


def reporting(module: GraphModule) -> Callable[..., Any]:
    forward = module.forward

    def run(*args: Any) -> Any:
        report = _current.get()
        return forward(*args) if report is None else _Timer(module, report).run(*args)

    return run


def left_whole(forward: Callable[..., Any], reason: str) -> Callable[..., Any]:
    def run(*args: Any) -> Any:
        start = time.perf_counter()
        results = forward(*args)
        if (report := _current.get()) is not None:
            report._add("a whole graph", reason, time.perf_counter() - start)
        return results

    return run


class _Timer(Interpreter):
    def __init__(self, module: GraphModule, report: Report) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._report = report

    def run_node(self, node: Node) -> Any:
        if not node.meta.keys() & {"segment", "reason"}:
            return super().run_node(node)
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        if (segment := node.meta.get("segment")) is not None:
            seconds: list[float] = []
            results = segment.run(*map(list, args), seconds)
            for step, each in zip(segment.steps, seconds, strict=True):
                self._report._add(step.label, "", each)
            return results
        start = time.perf_counter()
        results = node.target(*args, **kwargs)
        self._report._add(*_described(node), time.perf_counter() - start)
        return results


def _described(node: Node) -> tuple[str, str]:
    """The operation, and why it was left to PyTorch."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return node.meta.get("operation", node.target.__name__), node.meta["reason"]
    if node.target.namespace == "primlet":
        return node.target.overloadpacket.__name__, ""
    return str(node.target.overloadpacket), node.meta["reason"]
