"""Hands a plain function's call to its operator while PyTorch traces it. This module never imports PyTorch first."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar, cast

from primlet._imports import when_imported

Function = TypeVar("Function", bound=Callable[..., Any])


class TracedError(RuntimeError):
    """A tensor is being traced, so its elements must not be read."""


# The plain functions by name, without their wrappers.
functions: dict[str, Callable[..., Any]] = {}

# The module primlet._operators puts itself here, once PyTorch has been imported.
operators: Any = None


# Dynamo reads this code instead of running it. Other tracers run it, and the extension module notices their tensors.
_WRAPPER = """
def wrap(function):
    def {name}({parameters}):
        if operators is None or not operators.is_dynamo_compiling():
            try:
                return function({arguments})
            except TracedError:
                if operators is None:
                    raise
        result = operators.record("{name}", dict({keywords}))
        return function({arguments}) if result is NotImplemented else result
    return {name}
"""


def traceable(function: Function) -> Function:
    """The wrapper is generated with the function's own parameters, since *args would add a tenth to a small call."""
    name, code = function.__name__, function.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    positional, named = names[: code.co_argcount], names[code.co_argcount :]
    keywords = [f"{each}={each}" for each in names]
    source = _WRAPPER.format(
        name=name,
        parameters=", ".join([*positional, "*", *named] if named else positional),
        arguments=", ".join([*positional, *keywords[len(positional) :]]),
        keywords=", ".join(keywords),
    )
    made: dict[str, Any] = {}
    exec(compile(source, f"<primlet.{name}>", "exec"), globals(), made)
    wrapper = made["wrap"](function)
    wrapper.__defaults__, wrapper.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    functions[name] = function
    return cast(Function, functools.wraps(function)(wrapper))


def _register_operators(torch: ModuleType) -> None:
    # A program may use primlet on NumPy's arrays beside a PyTorch that is too old for the operators.
    if hasattr(getattr(torch, "library", None), "register_fake"):
        importlib.import_module("primlet._operators")


def register_operators_with_pytorch() -> None:
    """Registers them now or when PyTorch is imported, since a saved graph names them before any function is called."""
    when_imported("torch", _register_operators)
